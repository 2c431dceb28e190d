// Package backend defines what the public packages verbs, cm and mad need of a machine. It has
// two implementations: embedded, for a fabric in this process, and native, for rdma-core's
// libraries. Start reading at [Host].
//
// [Device] corresponds to libibverbs, [ID] to librdmacm and [Agent] to libibumad. Each says
// which lock it needs. The public packages check their callers' arguments and keep objects
// alive while they are in use, so a back end may trust what it is given.
package backend

import (
	"context"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Host is a machine with adapters. Its methods do their own locking.
type Host interface {
	// Adapters lists the adapters that are present. The channel is closed when the list may
	// have changed.
	Adapters() ([]Adapter, <-chan struct{}, error)
	// Open opens an adapter. It calls onEvent with the device locked.
	Open(adapter string, onEvent func(Event)) (Device, error)
	// Lookup finds the IP address of a host name.
	Lookup(ctx context.Context, name string) (netip.Addr, error)
	// NewID creates an RDMA CM identifier: for RC in SpaceTCP, and for UD in SpaceUDP.
	NewID(rdmacm.Space) (ID, error)
	// NewAgent registers a MAD agent on a port. It ignores the registration's Receive.
	NewAgent(adapter string, port ib.PortNum, r mad.Registration) (Agent, error)
}

// Adapter identifies an adapter that is present.
type Adapter struct {
	Name string
	GUID ib.GUID
	// Arrival is the kernel's index of the device, which is new each time that it is plugged in.
	Arrival uint32
}

// FindAdapter returns the name of the adapter that a user means: the host's first if the name
// is empty.
func FindAdapter(h Host, name string) (string, error) {
	present, _, err := h.Adapters()
	if err != nil {
		return "", err
	}
	for _, a := range present {
		if name == "" || a.Name == name {
			return a.Name, nil
		}
	}
	return "", NoAdapter(name, present)
}

// Ref is the underlying type of verbs.Host. The packages that may import this one convert
// between the two, and so reach a back end that users cannot.
type Ref struct{ host Host }

// NewRef wraps a host.
func NewRef(h Host) *Ref { return &Ref{host: h} }

// Host returns the host that r wraps. If r is nil or zero, all calls on the result fail.
func (r *Ref) Host() Host {
	if r == nil || r.host == nil {
		return noHost{}
	}
	return r.host
}

// Agent sends and receives MADs on one port. Its methods do their own locking.
type Agent interface {
	// Call gives a request a transaction id, sends it, and waits for the response.
	Call(ctx context.Context, request *mad.Message, p mad.RetryPolicy) (*mad.Message, error)
	// Send sends a MAD that expects no response.
	Send(m *mad.Message) error
	// Requests returns the queue of incoming requests, which ends when the agent does.
	Requests() *Queue[*mad.Message]
	Close()
}
