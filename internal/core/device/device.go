// Package device stands between adapters and their users, as device.c, verbs.c and rdma_core.c do
// in Linux's RDMA core. It knows which adapter each object is on and who holds it, so that objects
// of two adapters cannot be mixed, nothing in use is freed, and everything is freed exactly once.
//
// A Host has a Device for each adapter. A user opens a Context on a Device, and creates objects in
// it: PDs, MRs, QPs and so on. Start with Host.Add, and then read Context.create in object.go.
//
// Everything here needs the fabric's Loop held.
package device

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Client is a service that runs on every adapter of a host, like Linux's ib_client.
type Client interface {
	// Attach starts the service on an adapter, whatever state its ports are in. If it fails, it
	// leaves nothing behind.
	Attach(d *Device) (detach func(), err error)
}

// Host is a machine with its adapters, and the clients that run on them.
type Host struct {
	Name string
	// Down says that it has crashed and not been started again, and Crashes how often it has crashed.
	Down    bool
	Crashes int
	// Fault, if set, is called before each operation, and fails it by returning an error. d is
	// nil for an operation that is tied to no adapter.
	Fault func(d *Device, owner Owner, op string) error
	// FailsDataPath says that Fault wants to be called for posts and polls too.
	FailsDataPath bool
	// OnObject, if set, is called after a program's object has been created or destroyed.
	OnObject func(*Context, *Object)

	clients []Client
	devices []*Device // sorted by Index
	nextID  uint32
}

// NewHost returns a host with no adapters. The clients attach to each adapter in the given order,
// and detach in reverse.
func NewHost(name string, clients ...Client) *Host { return &Host{Name: name, clients: clients} }

// Devices returns the adapters that are present, sorted by Index.
func (h *Host) Devices() []*Device { return slices.Clone(h.devices) }

// Device returns the adapter with the given name, or nil.
func (h *Host) Device(name string) *Device {
	if i := slices.IndexFunc(h.devices, func(d *Device) bool { return d.Name == name }); i >= 0 {
		return h.devices[i]
	}
	return nil
}

// Device is an adapter while it is present in a host, like Linux's ib_device. An adapter that is
// removed and added again gets a new Device.
type Device struct {
	Host *Host
	Name string
	// Index is the lowest number that was free on the host, as in uverbsN.
	Index int
	// ID is never used again on the host, which is how libraries tell that an adapter has gone
	// and come back.
	ID uint32
	// FirstPort numbers the adapter's ports among all of the host's, as in umadN. It starts the
	// lowest run of numbers that was free.
	FirstPort int
	Adapter   *hca.Adapter
	// CounterLifespans has the lifespan of each port's hardware counters, where a program has set it.
	CounterLifespans map[ib.PortNum]time.Duration

	detach   []func() // of the clients, in the order that they attached
	contexts []*Context
	counts   [numKinds]int // programs' objects; the stack's own are not counted
	serial   uint64        // the last one given to a context or an object
	removed  bool
	orderly  bool // its removal is
}

// Add plugs an adapter into the host and attaches the clients. If one fails, the others are
// detached and the adapter is removed again.
func (h *Host) Add(name string, adapter *hca.Adapter) (*Device, error) {
	if h.Device(name) != nil {
		return nil, cause.Refuse("add adapter", syscall.EEXIST, "%s already has %s", h.Name, name)
	}
	d := &Device{
		Host:      h,
		Name:      name,
		Index:     h.freeIndex(),
		ID:        h.nextID,
		FirstPort: h.freePortNumbers(len(adapter.Node.EndPorts())),
		Adapter:   adapter,
	}
	h.nextID++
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

// freeIndex returns the lowest Index that no device has.
func (h *Host) freeIndex() int {
	for i, d := range h.devices {
		if d.Index != i {
			return i
		}
	}
	return len(h.devices)
}

// freePortNumbers returns the start of the lowest run of n port numbers that no device has.
func (h *Host) freePortNumbers(n int) int {
	devices := h.Devices()
	slices.SortFunc(devices, func(a, b *Device) int { return a.FirstPort - b.FirstPort })
	first := 0
	for _, d := range devices {
		if first+n > d.FirstPort {
			first = d.FirstPort + len(d.Ports())
		}
	}
	return first
}

// Ports returns the adapter's end ports.
func (d *Device) Ports() []*fabric.Port { return d.Adapter.Node.EndPorts() }

// Contexts returns the contexts that are open, oldest first.
func (d *Device) Contexts() []*Context { return slices.Clone(d.contexts) }

// String names the adapter by its place.
func (d *Device) String() string { return d.Adapter.String() }

// Remove unplugs the adapter without waiting for anyone. Contexts that are still open lose their
// objects and get EventDeviceFatal. From then on, every call but Destroy and Close fails with EIO.
func (d *Device) Remove() {
	if d.removed {
		return
	}
	d.unlist()
	for _, detach := range slices.Backward(d.detach) {
		detach()
	}
	d.finishRemoval()
}

// RemoveInOrder is Remove as unloading a driver does it. Programs lose their objects first, and each
// client goes while those below it still work. So they all send what they do on closing, such as DREQs,
// though nobody waits for an answer. Only the caller that took the Loop may use it.
func (d *Device) RemoveInOrder() {
	if d.removed {
		return
	}
	d.unlist()
	d.orderly = true
	for _, c := range slices.Backward(d.Contexts()) {
		if !c.Owner.isStack() {
			c.disassociate()
		}
	}
	for _, detach := range slices.Backward(d.detach) {
		d.Adapter.Node.Net.Settle()
		detach()
	}
	d.finishRemoval()
}

// IsUnloading reports whether the context is the stack's own, on an adapter that is being removed in order.
func (c *Context) IsUnloading() bool { return c.Device.orderly && c.Owner.isStack() }

func (d *Device) unlist() {
	d.removed = true
	h := d.Host
	h.devices = slices.DeleteFunc(h.devices, func(other *Device) bool { return other == d })
}

func (d *Device) finishRemoval() {
	for _, c := range slices.Backward(d.Contexts()) {
		c.disassociate()
	}
	d.Adapter.OnPortEvent = nil
	d.Adapter.ClearHWCounters()
}

// disassociate closes the context of an adapter that is going, and tells its user.
func (c *Context) disassociate() {
	c.Close()
	if c.onEvent != nil {
		c.onEvent(ib.EventDeviceFatal, 0)
	}
}

// Objects returns how many objects programs have on the adapter.
func (d *Device) Objects() (n int) {
	for _, count := range d.counts {
		n += count
	}
	return n
}

// broadcast passes a port event to every context.
func (d *Device) broadcast(event ib.EventType, port ib.PortNum) {
	for _, c := range d.contexts {
		if c.onEvent != nil {
			c.onEvent(event, port)
		}
	}
}

// check fails an operation if the adapter is gone, or if a fault is set for it.
func (d *Device) check(owner Owner, op string) error {
	if d.removed {
		return cause.Refuse(op, syscall.EIO, "%v has been removed", d)
	}
	return d.Host.Check(d, owner, op)
}

// Check returns the error that the host's Fault hook has for an operation, if any. d may be nil.
func (h *Host) Check(d *Device, owner Owner, op string) error {
	if h.Fault == nil {
		return nil
	}
	return h.Fault(d, owner, op)
}
