// Package embedded is the back end of a fabric in this process. A device's lock is the fabric's Loop.
package embedded

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/core/device"
)

// Fabric is a cluster, and what a program has open on it.
type Fabric struct {
	*cluster.Cluster
	open    map[handle]struct{}
	changed chan struct{}
	closed  bool
}

// handle is something that a program must close.
type handle interface {
	fmt.Stringer
	Close()
}

// New wraps a cluster.
func New(c *cluster.Cluster) *Fabric {
	f := &Fabric{Cluster: c, open: map[handle]struct{}{}, changed: make(chan struct{})}
	c.Net.Do(func() { c.OnPlug = f.wakeWatchers })
	return f
}

// Do runs a function under the Loop, unless the fabric has been closed.
func (f *Fabric) Do(do func() error) error {
	f.Net.Lock()
	defer f.Net.Unlock()
	if f.closed {
		return fmt.Errorf("the fabric: %w", backend.ErrClosed)
	}
	return do()
}

func (f *Fabric) wakeWatchers() {
	close(f.changed)
	f.changed = make(chan struct{})
}

// Close ends the fabric, and returns what had been left open.
func (f *Fabric) Close() (leaked []string) {
	var left []handle
	if f.Do(func() error {
		for _, h := range slices.Collect(maps.Keys(f.open)) {
			left, leaked = append(left, h), append(leaked, h.String())
		}
		f.closed = true
		f.wakeWatchers()
		return nil
	}) != nil {
		return nil
	}
	f.Cluster.Close()
	for _, h := range left {
		h.Close()
	}
	slices.Sort(leaked)
	return leaked
}

// Host is a backend.Host. If the fabric has none of its name, its calls say so.
type Host struct {
	Fabric *Fabric
	Name   string
}

func (h Host) do(do func(*device.Host) error) error {
	return h.Fabric.Do(func() error {
		i, err := h.Fabric.HostIndex(h.Name)
		if err != nil {
			return err
		}
		return do(h.Fabric.Hosts[i])
	})
}

func (h Host) on(adapter string, do func(*device.Device) error) error {
	return h.do(func(host *device.Host) error {
		if d := host.Device(adapter); d != nil {
			return do(d)
		}
		return backend.NoAdapter(adapter, adaptersOf(host))
	})
}

func adaptersOf(h *device.Host) (all []backend.Adapter) {
	for _, d := range h.Devices() {
		all = append(all, backend.Adapter{Name: d.Name, GUID: d.Adapter.Node.GUID, Arrival: d.ID})
	}
	return all
}

// Adapters implements backend.Host.
func (h Host) Adapters() (all []backend.Adapter, changed <-chan struct{}, err error) {
	err = h.do(func(host *device.Host) error {
		all, changed = adaptersOf(host), h.Fabric.changed
		return nil
	})
	return all, changed, err
}

// Lookup takes a place for the name of its first port.
func (h Host) Lookup(_ context.Context, name string) (a netip.Addr, err error) {
	if name == "localhost" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	err = h.Fabric.Do(func() error {
		ports, err := h.Fabric.Ports(name)
		if err == nil {
			a, _ = h.Fabric.Addresses(ports[0])
		}
		if err == nil && !a.IsValid() {
			err = cause.Refuse("look up", syscall.EHOSTUNREACH, "%s has no address", name)
		}
		return err
	})
	return a, err
}
