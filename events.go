package verbena

import (
	"context"
	"iter"
	"time"

	"github.com/verbena-ib/verbena/internal/service"
)

// EventKind says what an [Event] is about.
type EventKind string

// The kinds of event are those of `verbena events`.
const (
	// PortEvent reports a change of a port's state, LID, P_Keys, rate or impairment.
	PortEvent = EventKind(service.PortEvent)
	// RouteEvent reports that a switch's forwarding tables have changed in the last 100 ms.
	RouteEvent = EventKind(service.RouteEvent)
	// ObjectEvent reports that the program has created an object, or that one is gone.
	ObjectEvent = EventKind(service.ObjectEvent)
	// CauseEvent reports a new entry of [Fabric.Causes]. Its repeats make one event in 100 ms.
	CauseEvent = EventKind(service.CauseEvent)
	// TrafficEvent reports each second's traffic while there is any, and the first idle second.
	TrafficEvent = EventKind(service.TrafficEvent)
	// TopologyEvent reports that a host, a switch or a cable has been added, removed or moved.
	TopologyEvent = EventKind(service.TopologyEvent)
	// LostEvent stands for the events that were dropped because 65,536 had not been read. It
	// comes whichever kinds were asked for.
	LostEvent = EventKind(service.LostEvent)
)

// Event is something that has happened on a fabric.
type Event struct {
	Kind EventKind
	Time time.Time
	// Text says what has happened, for people. For a CauseEvent it is the cause.
	Text string
	// Place is the port of a PortEvent, the switch of a RouteEvent, the adapter of an ObjectEvent, or
	// what the change of a TopologyEvent has named first.
	Place string

	// Port is the new state of the port of a PortEvent.
	Port Port
	// Object is the [Object.Name] of the object of an ObjectEvent.
	Object string
	// Destroyed says that the object is gone, and not new.
	Destroyed bool
	// Traffic has the ports that have carried something in the second of a TrafficEvent.
	Traffic []Traffic
}

// String returns the event's Text.
func (e Event) String() string { return e.Text }

// Traffic is what one port has carried in the second of a [TrafficEvent].
type Traffic struct {
	Place string
	// SentBytes and ReceivedBytes include headers.
	SentBytes, ReceivedBytes uint64
}

func eventOf(e service.Event) Event {
	event := Event{Kind: EventKind(e.Kind), Time: e.Time, Text: e.String()}
	switch {
	case e.Port != nil:
		event.Place = e.Port.Place
		event.Port = portOf(*e.Port)
	case e.Route != nil:
		event.Place = e.Route.Switch
	case e.Object != nil:
		event.Place = e.Object.Adapter
		event.Object = e.Object.Name
		event.Destroyed = e.Object.Destroyed
	case e.Topology != nil:
		event.Place = e.Topology.Place
	case e.Traffic != nil:
		for _, p := range e.Traffic.Ports {
			event.Traffic = append(event.Traffic, Traffic{Place: p.Place, SentBytes: p.Sent, ReceivedBytes: p.Received})
		}
	}
	return event
}

// Events subscribes to the events of some kinds or, given none, of all. A place leaves out other
// places' events, but not the causes, which have no place.
//
// Events are queued from this call on, so a test can subscribe, act and then read. The sequence
// can be read once. It ends with the context's error, or with [verbs.ErrClosed] after the fabric's
// last event.
func (f *Fabric) Events(ctx context.Context, place string, kinds ...EventKind) (iter.Seq2[Event, error], error) {
	filter := service.EventFilter{Place: place}
	for _, kind := range kinds {
		filter.Kinds = append(filter.Kinds, service.EventKind(kind))
	}
	events, err := f.running().Events(ctx, filter)
	if err != nil {
		return nil, err
	}
	return func(yield func(Event, error) bool) {
		for e, err := range events {
			if !yield(eventOf(e), err) {
				return
			}
		}
	}, nil
}
