package verbs

import (
	"context"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// EventType is the kind of an asynchronous event. It has the values of ibv_event_type.
type EventType uint32

// These are the asynchronous events.
const (
	EventCQError            EventType = iota // a CQ has overrun or failed
	EventQPFatal                             // a QP has failed, and no completion can say so
	EventQPRequestError                      // a QP has failed on a peer's invalid request
	EventQPAccessError                       // a QP has failed on a peer's access violation
	EventEstablished                         // a QP in StateRTR has received its first packet
	EventDrained                             // a QP in StateSQD has no more sends under way
	EventPathMigrated                        // a QP has switched to its alternate path
	EventPathMigrationError                  // a QP could not switch to its alternate path
	EventRemoved                             // the adapter has been unplugged, or has failed for good
	EventPortActive                          // a port has become active
	EventPortDown                            // a port is no longer active
	EventLIDChange                           // a port has a new LID
	EventPKeyChange                          // a port's P_Key table has changed
	EventSMChange                            // a port has a new subnet manager
	EventSRQError                            // an SRQ has failed
	EventSRQLimit                            // an SRQ has fallen below the limit of SRQ.SetLimit
	EventLastReceive                         // a failed QP will take no more requests from its SRQ
	EventReregister                          // the subnet manager asks clients to register again
	EventGIDChange                           // a port's GID table has changed
)

// Event is an asynchronous event (an ibv_async_event). At most one of Port, QP, CQ and SRQ is
// set, and names what the event is about. If none is, it is about the whole device.
type Event struct {
	Type EventType
	Port PortNum
	QP   *QP
	CQ   *CQ
	SRQ  *SRQ
}

// NextEvent waits for the next asynchronous event. The device keeps the last 4,096 that have
// not been read. Events need no acknowledgement.
func (d *Device) NextEvent(ctx context.Context) (Event, error) {
	if d.isZero() {
		return Event{}, failed("wait for an event", backend.ZeroValue("Device"))
	}
	e, err := d.events.Get(ctx)
	return e, failed("wait for an event", err)
}

// onEvent takes an event of a port or of the device. The back end has locked the device.
func (d *Device) onEvent(e backend.Event) {
	if e.Type > ib.EventGIDChange || d.err != nil {
		return
	}
	d.events.Put(Event{Type: EventType(e.Type), Port: PortNum(e.Port)})
	if e.Type != ib.EventDeviceFatal {
		return
	}
	d.err = ErrRemoved
	d.events.End(ErrRemoved)
	for o := range d.objects {
		o.wakeWaiters()
	}
}

// eventHandler returns a handler that queues the events of the object that e names.
func (d *Device) eventHandler(e Event) ib.EventHandler {
	return func(t ib.EventType) {
		e.Type = EventType(t)
		d.events.Put(e)
	}
}
