package embedded

import (
	"context"
	"net/netip"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
)

// Host is one of a fabric's hosts, as a backend.Host. If the fabric has no host of that name,
// each call says so.
type Host struct {
	Fabric *Fabric
	Name   string
}

// withHost runs a function on the host, with the Loop held.
func (h Host) withHost(do func(*device.Host) error) error {
	return h.Fabric.Do(func() error {
		i, err := h.Fabric.HostIndex(h.Name)
		if err != nil {
			return err
		}
		return do(h.Fabric.Hosts[i])
	})
}

// withAdapter runs a function on one of the host's adapters, with the Loop held.
func (h Host) withAdapter(name string, do func(*device.Device) error) error {
	return h.withHost(func(host *device.Host) error {
		d := host.Device(name)
		if d == nil {
			return backend.NoAdapter(name, adaptersOf(host))
		}
		return do(d)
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
	err = h.withHost(func(host *device.Host) error {
		all = adaptersOf(host)
		changed = h.Fabric.adaptersChanged
		return nil
	})
	return all, changed, err
}

// Lookup implements backend.Host. A name is a place in the fabric, such as "node1/hca1", and
// stands for the address of the first port there.
func (h Host) Lookup(_ context.Context, name string) (addr netip.Addr, err error) {
	if name == "localhost" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	err = h.Fabric.Do(func() error {
		ports, err := h.Fabric.Ports(name)
		if err != nil {
			return err
		}
		addr, _ = h.Fabric.Addresses(ports[0])
		if !addr.IsValid() {
			return cause.Refuse("look up", syscall.EHOSTUNREACH, "%s has no address", name)
		}
		return nil
	})
	return addr, err
}
