package verbs

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Device is an open adapter.
type Device struct {
	name    string
	back    backend.Device
	limits  Limits
	events  backend.Queue[Event]
	objects map[*object]struct{}
	serial  uint64
	err     error // once it is closed or removed
}

// Limits is what a device can do.
type Limits struct {
	Ports       int
	Depth       int // of a send or receive queue
	Completions int // in a CQ
	Spans       int // in a request
	Reads       int // and atomics, that a QP can have under way
	Atomics     bool
	Windows     bool
}

// Open opens an adapter or, given no name, the first.
func (h *Host) Open(adapter string) (*Device, error) {
	all, _, err := h.back().Adapters()
	i := slices.IndexFunc(all, func(a backend.Adapter) bool { return adapter == "" || a.Name == adapter })
	if i < 0 {
		return nil, failed("open", cmp.Or(err, backend.NoAdapter(adapter, all)))
	}
	d := &Device{name: all[i].Name, objects: map[*object]struct{}{}}
	if d.back, err = h.back().Open(d.name, d.onEvent); err != nil {
		return nil, failed("open "+d.name, err)
	}
	d.back.Lock()
	limits, err := d.back.Limits()
	if d.back.Unlock(); err != nil {
		d.back.Close()
		return nil, failed("open "+d.name, err)
	}
	d.limits = Limits(limits)
	return d, nil
}

// Name returns the adapter's.
func (d *Device) Name() string { return d.name }

// Limits returns what the device can do.
func (d *Device) Limits() Limits { return d.limits }

// Close closes the device and all that is on it.
func (d *Device) Close() error {
	d.back.Lock()
	if errors.Is(d.err, ErrClosed) {
		d.back.Unlock()
		return nil
	}
	d.err = ErrClosed
	for _, o := range d.usersFirst() {
		_ = o.back.Destroy() // closing the device frees what is left
		o.forget()
	}
	d.back.Unlock()
	d.back.Close()
	d.events.Close(ErrClosed)
	return nil
}

// Port is a port's state.
type Port struct {
	State      PortState
	Ethernet   bool // it is RoCE, which has no LIDs
	LID, SMLID LID  // its own, and its subnet manager's
	GID        GID
	GIDIndex   uint8 // of GID. On RoCE that is an IPv4 one of version 2, if the port has one
	MTU        MTU
	Gbps       float64
	PKeys      []PKey // by index
}

// Port returns a port's state.
func (d *Device) Port(num PortNum) (Port, error) {
	d.back.Lock()
	defer d.back.Unlock()
	p, err := d.port(num)
	return p, failed("query port", err)
}

func (d *Device) port(num PortNum) (Port, error) {
	if num < 1 || int(num) > d.limits.Ports || d.err != nil {
		return Port{}, cmp.Or(d.err, invalid("%s has no port %d", d.name, num))
	}
	p, err := d.back.Port(ib.PortNum(num))
	port := Port{PortState(p.State), p.Ethernet, LID(p.LID), LID(p.SMLID), GID(p.GID), p.GIDIndex, mtuOf(p.MTU), p.Gbps, nil}
	for _, key := range p.PKeys {
		port.PKeys = append(port.PKeys, PKey(key))
	}
	return port, err
}

// EventType is what has happened, with the values of ibv_event_type.
type EventType uint32

// The events.
const (
	EventCQError EventType = iota
	EventQPFatal
	EventQPRequestError
	EventQPAccessError
	EventEstablished
	EventDrained
	EventPathMigrated
	EventPathMigrationError
	EventRemoved // the adapter has been unplugged, or has failed for good
	EventPortActive
	EventPortDown
	EventLIDChange
	EventPKeyChange
	EventSMChange
	EventSRQError
	EventSRQLimit
	EventLastReceive
	EventReregister
	EventGIDChange
)

// Event is something that has happened to a device, or to whichever of its parts is set.
type Event struct {
	Type EventType
	Port PortNum
	QP   *QP
	CQ   *CQ
	SRQ  *SRQ
}

// NextEvent waits for an event. The device keeps the last 4,096, and none needs acknowledging.
func (d *Device) NextEvent(ctx context.Context) (Event, error) {
	e, err := d.events.Get(ctx)
	return e, failed("wait for an event", err)
}

func (d *Device) onEvent(e backend.Event) {
	if e.Type > ib.EventGIDChange || d.err != nil {
		return
	}
	if d.events.Put(Event{Type: EventType(e.Type), Port: PortNum(e.Port)}); e.Type != ib.EventDeviceFatal {
		return
	}
	d.err = ErrRemoved
	d.events.End(ErrRemoved)
	for o := range d.objects {
		if o.ended != nil {
			o.ended(ErrRemoved)
		}
	}
}

// handler returns what queues the events of one object.
func (d *Device) handler(e Event) ib.EventHandler {
	return func(t ib.EventType) {
		e.Type = EventType(t)
		d.events.Put(e)
	}
}
