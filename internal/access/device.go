// Package access stands between adapters and their users. It knows which
// adapter each object is on and who holds it, so that objects of two adapters
// cannot be mixed, nothing in use is freed, and everything is freed once.
// Everything here needs the fabric's Loop held.
package access

import (
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hca"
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
	// Fault, if set, is asked before each call and can make it fail.
	Fault func(d *Device, op string) error

	clients []Client
	devices []*Device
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
	Host    *Host
	Name    string
	Index   int // the lowest that was free on the host
	Adapter *hca.Adapter

	detach   []func()
	contexts []*Context
	counts   [kinds]int
	reserved [kinds]int // what the clients made, which the limits leave out
	removed  bool
}

// Add makes an adapter present and attaches the clients, all or none.
func (h *Host) Add(name string, adapter *hca.Adapter) (*Device, error) {
	if h.Device(name) != nil {
		return nil, cause.Refuse("add adapter", syscall.EEXIST, "%s already has %s", h.Name, name)
	}
	d := &Device{Host: h, Name: name, Adapter: adapter}
	for d.Index < len(h.devices) && h.devices[d.Index].Index == d.Index {
		d.Index++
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
	d.reserved = d.counts
	return d, nil
}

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
			c.onEvent(hca.EventDeviceFatal, 0)
		}
	}
	d.Adapter.OnPortEvent, d.reserved = nil, [kinds]int{}
}

// Objects returns the number of objects on the adapter, but for those that the
// clients made as they attached.
func (d *Device) Objects() (n int) {
	for kind, count := range d.counts {
		n += count - d.reserved[kind]
	}
	return n
}

func (d *Device) broadcast(event hca.EventType, port ib.PortNum) {
	for _, c := range d.contexts {
		if c.onEvent != nil {
			c.onEvent(event, port)
		}
	}
}

// check refuses a call on an adapter that is gone, or that a fault is set for.
func (d *Device) check(op string) error {
	if d.removed {
		return cause.Refuse(op, syscall.EIO, "%v has been removed", d)
	}
	if d.Host.Fault != nil {
		return d.Host.Fault(d, op)
	}
	return nil
}

// Context is one user's session with one adapter.
type Context struct {
	Device *Device
	Owner  string // names the user in causes, such as "pid 412"

	storage hca.Storage
	onEvent hca.PortHandler
	objects map[*Object]struct{}
	serial  uint64
	closed  bool
}

// Open starts a context whose queues come from storage. onEvent may be nil.
func (d *Device) Open(owner string, storage hca.Storage, onEvent hca.PortHandler) (*Context, error) {
	if err := d.check("open device"); err != nil {
		return nil, err
	}
	c := &Context{Device: d, Owner: owner, storage: storage, onEvent: onEvent, objects: map[*Object]struct{}{}}
	d.contexts = append(d.contexts, c)
	return c, nil
}

// Check refuses a call on a context that can take none.
func (c *Context) Check(op string) error {
	if c.closed && !c.Device.removed {
		return cause.Refuse(op, syscall.EBADF, "the context is closed")
	}
	return c.Device.check(op)
}

// Close destroys all of the context's objects. Closing it again does nothing.
func (c *Context) Close() {
	c.closed = true
	// An object is always newer than those that it uses.
	for _, o := range slices.SortedFunc(maps.Keys(c.objects), newestFirst) {
		o.release()
	}
	c.Device.contexts = slices.DeleteFunc(c.Device.contexts, func(other *Context) bool { return other == c })
}
