package rdmacm

import (
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/ib"
)

// EventType says what has happened to an ID.
type EventType uint32

// The event types have the values of Linux's enum rdma_cm_event_type.
const (
	AddrResolved EventType = iota
	AddrError
	RouteResolved
	RouteError
	ConnectRequest
	ConnectResponse
	ConnectError
	Unreachable
	Rejected
	Established
	Disconnected
	DeviceRemoval
	MulticastJoin
	MulticastError
	_ // ADDR_CHANGE is never raised
	TimeWaitExit
)

// Name returns the event's name in librdmacm, without the prefix RDMA_CM_EVENT_.
func (t EventType) Name() string {
	return [...]string{
		"ADDR_RESOLVED", "ADDR_ERROR", "ROUTE_RESOLVED", "ROUTE_ERROR",
		"CONNECT_REQUEST", "CONNECT_RESPONSE", "CONNECT_ERROR", "UNREACHABLE",
		"REJECTED", "ESTABLISHED", "DISCONNECTED", "DEVICE_REMOVAL",
		"MULTICAST_JOIN", "MULTICAST_ERROR", "ADDR_CHANGE", "TIMEWAIT_EXIT",
	}[t]
}

// Event is something that has happened to an ID, like Linux's rdma_cm_event.
type Event struct {
	Type EventType
	// Err is the cause of a failure, unless that is the peer's refusal.
	Err error
	// Status is the reason in the peer's REJ, or the status in its SIDR_REP.
	Status int
	// Params is what the peer has sent, with its responder resources and initiator depth swapped
	// so that they are what this end needs.
	Params ibcm.Params
	Path   ib.Path     // the address of a datagram service or a multicast group
	Child  *ID         // the new ID of a ConnectRequest
	Group  *Membership // the subject of a multicast event
}

// Handler is called with an ID's events.
type Handler func(Event)

// swapResources turns a peer's responder resources and initiator depth into this end's.
func swapResources(p ibcm.Params) ibcm.Params {
	p.Resources, p.Depth = p.Depth, p.Resources
	return p
}
