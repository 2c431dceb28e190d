package backend

import (
	"net/netip"
	"time"

	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
)

// ID is one of rdma_cm's, for RC. It has no QP of its own. Its methods do their own locking.
type ID interface {
	ResolveAddr(to netip.AddrPort, within time.Duration) error
	ResolveRoute(within time.Duration) error
	Listen(on netip.AddrPort) error
	Connect(Offer) error
	Accept(Offer) error
	// Confirm answers a ConnectResponse.
	Confirm() error
	Reject(data []byte) error
	Disconnect() error
	// Attr returns what takes a QP to a state.
	Attr(to ib.QPState) (ib.QPAttr, error)
	Route() Route
	// Events ends when the id does.
	Events() *Queue[CMEvent]
	// Close also closes the children whose requests have not been taken.
	Close()
}

// Route is what an id is bound to.
type Route struct {
	Adapter       string
	Local, Remote netip.AddrPort
}

// Offer is what one end tells the other. In an event, the reads are as this end sees them.
type Offer struct {
	QPN               ib.QPN
	ReadsIn, ReadsOut uint8
	SRQ               bool
	Data              []byte
}

// Retries is how often a connection's QPs try again. For RNR, that means for ever.
const Retries = 7

// Backlog is how many requests a listener holds.
const Backlog = 1024

// CMEvent is something that has happened to an id.
type CMEvent struct {
	Type rdmacm.EventType
	// Status is the peer's reason for rejecting.
	Status int
	Err    error
	Offer
	Child ID
}

// CloseChildren ends an id's events, and the requests among them.
func CloseChildren(events *Queue[CMEvent]) {
	for _, e := range events.Close(ErrClosed) {
		if e.Child != nil {
			e.Child.Close()
		}
	}
}
