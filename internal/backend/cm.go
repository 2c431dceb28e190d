package backend

import (
	"net/netip"
	"time"

	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
)

// These are the settings of every connection, whether package verbs or package cm makes it.
const (
	// Retries is both the retry count and the RNR retry count. For RNR it means for ever.
	Retries = 7
	// MaxReads is the most RDMA reads and atomics that may be outstanding in each direction.
	MaxReads = 16
	// RNRWait is how long a sender is told to wait when no receive is posted.
	RNRWait = 80 * time.Microsecond
)

// Backlog is how many unanswered connection requests a listener holds.
const Backlog = 1024

// ID is an RDMA CM identifier (an rdma_cm_id). It has no QP of its own: its user moves one
// through its states with Attr. Its methods do their own locking. Those that involve the
// network only start the work, and the outcome arrives as an event.
type ID interface {
	// ResolveAddr binds the id to the port that leads to an address. from may be the zero Addr.
	ResolveAddr(from netip.Addr, to netip.AddrPort, within time.Duration) error
	ResolveRoute(within time.Duration) error
	// Listen binds the id to an address, and listens there.
	Listen(on netip.AddrPort) error
	Connect(ConnParams) error
	Accept(ConnParams) error
	// Establish answers a ConnectResponse with an RTU, as rdma_establish does.
	Establish() error
	Reject(data []byte) error
	Disconnect() error
	// Join joins a multicast group, until the id is closed. An id joins at most one.
	Join(group netip.Addr) error
	// Attr returns the attributes that take a QP to a state, as rdma_init_qp_attr does.
	Attr(to ib.QPState) (ib.QPAttr, error)
	Route() Route
	// Events returns the id's queue of events, which ends when the id is closed.
	Events() *Queue[CMEvent]
	// Close destroys the id, and the ids of the connection requests that have not been read.
	Close()
}

// Route holds the adapter, the partition and the addresses that an id is bound to.
type Route struct {
	Adapter       string
	PKey          ib.PKey
	Local, Remote netip.AddrPort
}

// ConnParams is what one end of a connection tells the other (an rdma_conn_param).
type ConnParams struct {
	QPN ib.QPN
	// These are the responder resources and the initiator depth. In an event they have been
	// swapped, and so are from the receiving end's point of view.
	ReadsIn, ReadsOut uint8
	SRQ               bool
	Data              []byte // the private data
}

// CMEvent is an event of an id (an rdma_cm_event).
type CMEvent struct {
	Type   rdmacm.EventType
	Status int   // the reason that the peer gave for a rejection
	Err    error // the cause of a failure
	ConnParams
	Child ID // the new id of a connection request

	// These describe the group of a MulticastJoin.
	Path ib.Path
	QKey ib.QKey
}

// CloseChildren closes an id's queue of events, and the ids of the requests that are in it.
func CloseChildren(events *Queue[CMEvent]) {
	for _, e := range events.Close(ErrClosed) {
		if e.Child != nil {
			e.Child.Close()
		}
	}
}
