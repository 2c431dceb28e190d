// Package device stands between adapters and their users. It knows which
// adapter each object is on and who holds it, so that objects of two adapters
// cannot be mixed, nothing in use is freed, and everything is freed once.
// Everything here needs the fabric's Loop held.
package device

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Client is a service that runs on every adapter of a host.
type Client interface {
	// Attach starts the service, whatever state the ports are in. If it fails
	// it leaves nothing behind.
	Attach(d *Device) (detach func(), err error)
}

// Host is a machine: its adapters, and the clients that run on them.
type Host struct {
	Name string
	// Fault, if set, is asked before each call and can make it fail. The device is
	// nil for a call that is tied to none.
	Fault func(d *Device, owner Owner, op string) error
	// OnObject, if set, is called when a program's object has been created, and when it is gone.
	OnObject func(*Context, *Object)

	clients []Client
	devices []*Device
	added   uint32
}

// NewHost returns a host with no adapters. The clients attach to each adapter
// in this order, and detach in reverse.
func NewHost(name string, clients ...Client) *Host { return &Host{Name: name, clients: clients} }

// Devices returns the adapters that are present, by index.
func (h *Host) Devices() []*Device { return slices.Clone(h.devices) }

// Device returns the adapter of a name, or nil.
func (h *Host) Device(name string) *Device {
	if i := slices.IndexFunc(h.devices, func(d *Device) bool { return d.Name == name }); i >= 0 {
		return h.devices[i]
	}
	return nil
}

// Device is an adapter that is present in a host.
type Device struct {
	Host  *Host
	Name  string
	Index int // the lowest that was free on the host
	// ID is never used again on the host, which is how libraries tell an adapter that has come back.
	ID uint32
	// FirstPort numbers its ports among the host's: the lowest run that was free.
	FirstPort int
	Adapter   *hca.Adapter

	detach   []func()
	contexts []*Context
	counts   [numKinds]int // but for the stack's own objects
	serial   uint64
	removed  bool
}

// Add makes an adapter present and attaches the clients, all or none.
func (h *Host) Add(name string, adapter *hca.Adapter) (*Device, error) {
	if h.Device(name) != nil {
		return nil, cause.Refuse("add adapter", syscall.EEXIST, "%s already has %s", h.Name, name)
	}
	d := &Device{Host: h, Name: name, Adapter: adapter, ID: h.added}
	h.added++
	for d.Index < len(h.devices) && h.devices[d.Index].Index == d.Index {
		d.Index++
	}
	for _, other := range slices.SortedFunc(slices.Values(h.devices), func(a, b *Device) int { return a.FirstPort - b.FirstPort }) {
		if d.FirstPort+len(d.Ports()) > other.FirstPort {
			d.FirstPort = other.FirstPort + len(other.Ports())
		}
	}
	h.devices = slices.Insert(h.devices, d.Index, d)
	adapter.OnPortEvent = d.broadcast
	for _, client := range h.clients {
		detach, err := client.Attach(d)
		if err != nil {
			d.Remove()
			return nil, fmt.Errorf("start %v: %w", d, err)
		}
		d.detach = append(d.detach, detach)
	}
	return d, nil
}

// Ports returns the adapter's end ports.
func (d *Device) Ports() []*fabric.Port { return d.Adapter.Node.EndPorts() }

// Contexts returns the contexts that are open, oldest first.
func (d *Device) Contexts() []*Context { return slices.Clone(d.contexts) }

func (d *Device) String() string { return d.Adapter.String() }

// Remove takes the adapter away without waiting for anyone. Contexts that are
// still open lose their objects and get EventDeviceFatal; from then on they can
// only destroy.
func (d *Device) Remove() {
	if d.removed {
		return
	}
	d.removed = true
	d.Host.devices = slices.DeleteFunc(d.Host.devices, func(other *Device) bool { return other == d })
	for _, detach := range slices.Backward(d.detach) {
		detach()
	}
	for _, c := range slices.Backward(slices.Clone(d.contexts)) {
		c.Close()
		if c.onEvent != nil {
			c.onEvent(ib.EventDeviceFatal, 0)
		}
	}
	d.Adapter.OnPortEvent = nil
}

// Objects returns the number of objects on the adapter, but for the stack's own.
func (d *Device) Objects() (n int) {
	for _, count := range d.counts {
		n += count
	}
	return n
}

func (d *Device) broadcast(event ib.EventType, port ib.PortNum) {
	for _, c := range d.contexts {
		if c.onEvent != nil {
			c.onEvent(event, port)
		}
	}
}

// check refuses a call on an adapter that is gone, or that a fault is set for.
func (d *Device) check(owner Owner, op string) error {
	if d.removed {
		return cause.Refuse(op, syscall.EIO, "%v has been removed", d)
	}
	return d.Host.Check(d, owner, op)
}

// Check refuses a call that a fault is set for.
func (h *Host) Check(d *Device, owner Owner, op string) error {
	if h.Fault == nil {
		return nil
	}
	return h.Fault(d, owner, op)
}
