package service

// This file has the events. Their JSON is what `verbena events` prints, so fields can be added
// but never changed.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
)

// EventKind says what an event is about.
type EventKind string

// The kinds of event.
const (
	// PortEvent reports a change of a port's state, addresses, P_Keys, rate or impairment.
	PortEvent EventKind = "port"
	// RouteEvent reports that a switch's forwarding tables have changed.
	RouteEvent EventKind = "route"
	// ObjectEvent reports that a program has created an object, or that one is gone.
	ObjectEvent EventKind = "object"
	// CauseEvent reports why a call was refused, a packet dropped or a request failed.
	CauseEvent EventKind = "cause"
	// TrafficEvent reports each second's traffic while there is any, and the first idle second.
	TrafficEvent EventKind = "traffic"
	// TopologyEvent reports that a host, a switch or a cable has been added, removed or moved.
	TopologyEvent EventKind = "topology"
	// LostEvent stands for the events that a subscriber was too slow to take. Every subscriber
	// may get it.
	LostEvent EventKind = "lost"
)

// EventKinds returns the kinds that a filter can name.
func EventKinds() []EventKind {
	return []EventKind{PortEvent, RouteEvent, ObjectEvent, CauseEvent, TrafficEvent, TopologyEvent}
}

// Event is something that has happened on a fabric. Of the fields after Time, only those of its
// kind are set. Subscribers share what those point to, and must not change it.
type Event struct {
	Kind EventKind `json:"kind"`
	Time time.Time `json:"time"`

	// Port is the port's new state, and Changed says what is new about it.
	Port    *Port        `json:"port,omitempty"`
	Changed []PortChange `json:"changed,omitempty"`

	Route  *RouteChange  `json:"route,omitempty"`
	Object *ObjectChange `json:"object,omitempty"`
	// Cause counts how often the same cause has come up so far.
	Cause   *cause.Entry `json:"cause,omitempty"`
	Traffic *Traffic     `json:"traffic,omitempty"`
	// Topology comes ahead of the port events that its change causes.
	Topology *TopologyChange `json:"topology,omitempty"`
	// Lost is the number of events that are missing here.
	Lost int `json:"lost,omitempty"`
}

// PortChange is something about a port that can change.
type PortChange string

// These are the changes that make a PortEvent.
const (
	StateChanged      PortChange = "state"
	LIDChanged        PortChange = "lid"
	SMLIDChanged      PortChange = "sm_lid"
	RateChanged       PortChange = "rate"
	PKeysChanged      PortChange = "pkeys"
	ImpairmentChanged PortChange = "impairment"
)

// RouteChange names a switch whose unicast or multicast forwarding table has changed.
type RouteChange struct {
	Switch string `json:"switch"`
}

// ObjectChange is the creation or the end of a program's object.
type ObjectChange struct {
	// Adapter is the place of the object's adapter.
	Adapter string `json:"adapter"`
	// PID is the object's owner, or 0 for the fabric's own process.
	PID int `json:"pid"`
	// Name is the object's kind and number, as in "QP 0x12".
	Name string `json:"name"`
	// Destroyed is false for an object that has been created.
	Destroyed bool `json:"destroyed"`
}

// Traffic is what ports have carried in an interval. Idle ports are left out.
type Traffic struct {
	Seconds float64       `json:"seconds"`
	Ports   []PortTraffic `json:"ports"`
}

// PortTraffic is the bytes that one port has carried in an interval, headers included.
type PortTraffic struct {
	Place    string `json:"place"`
	Sent     uint64 `json:"sent_bytes"`
	Received uint64 `json:"received_bytes"`
}

// String returns what has happened, in one line without the time.
func (e Event) String() string {
	switch {
	case e.Port != nil:
		return portNews(e.Port, e.Changed)
	case e.Route != nil:
		return e.Route.Switch + " has new routes"
	case e.Object != nil:
		return objectNews(e.Object)
	case e.Cause != nil:
		return e.Cause.String()
	case e.Traffic != nil:
		return trafficNews(e.Traffic)
	case e.Topology != nil:
		return e.Topology.String()
	case e.Lost > 0:
		return fmt.Sprintf("%d events were lost, as they were not read in time", e.Lost)
	}
	return string(e.Kind) // of a newer fabric
}

func portNews(p *Port, changed []PortChange) string {
	if !p.Present {
		return p.Place + " is " + p.Condition()
	}
	text := fmt.Sprintf("%s is %v (%s), LID %d, %s", p.Place, p.State, p.Physical, p.LID, p.Rate)
	if p.Degraded {
		text += " (could be " + p.SupportedRate + ")"
	}
	if slices.Contains(changed, SMLIDChanged) {
		text += fmt.Sprintf(", SM LID %d", p.SMLID)
	}
	if slices.Contains(changed, PKeysChanged) {
		text += ", new P_Keys"
	}
	if p.Impaired {
		text += ", impaired"
	}
	return text
}

func objectNews(o *ObjectChange) string {
	verb := "created"
	if o.Destroyed {
		verb = "destroyed"
	}
	text := fmt.Sprintf("%s was %s on %s", o.Name, verb, o.Adapter)
	if o.PID != 0 {
		text += fmt.Sprintf(" (pid %d)", o.PID)
	}
	return text
}

func trafficNews(t *Traffic) string {
	const most = 4
	if len(t.Ports) == 0 {
		return "none"
	}
	var parts []string
	for _, p := range t.Ports[:min(most, len(t.Ports))] {
		parts = append(parts, fmt.Sprintf("%s sent %d and received %d bytes", p.Place, p.Sent, p.Received))
	}
	if others := len(t.Ports) - most; others > 0 {
		parts = append(parts, fmt.Sprintf("and %d more ports", others))
	}
	return strings.Join(parts, "; ")
}

// EventFilter chooses among a fabric's events. The zero value takes all of them.
type EventFilter struct {
	// Kinds are those that are wanted, if not all are.
	Kinds []EventKind
	// Place keeps only the events of its ports, and of the adapters and switches that those are
	// on. Causes have no place, and are always kept.
	Place string
}

func (f EventFilter) check() error {
	for _, kind := range f.Kinds {
		if !slices.Contains(EventKinds(), kind) && kind != LostEvent {
			const kinds = "port, route, object, cause, traffic and topology"
			return fmt.Errorf("there is no kind of event %q; the kinds are %s", kind, kinds)
		}
	}
	return nil
}

func (f EventFilter) takes(kind EventKind) bool {
	return len(f.Kinds) == 0 || slices.Contains(f.Kinds, kind)
}
