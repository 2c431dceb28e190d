// Package backend is what the public packages ask of a machine, embedded or real.
// They check their callers' arguments and keep objects alive while they are in
// use, so a back end may trust what it is given.
package backend

import (
	"context"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Host is a machine. Its methods do their own locking.
type Host interface {
	// Adapters lists those that are present. The channel is closed when that may have changed.
	Adapters() ([]Adapter, <-chan struct{}, error)
	// Open calls onEvent with the device locked.
	Open(adapter string, onEvent func(Event)) (Device, error)
	// Lookup finds the address of a name.
	Lookup(ctx context.Context, name string) (netip.Addr, error)
	NewID() (ID, error)
	// NewAgent ignores the registration's Receive.
	NewAgent(adapter string, port ib.PortNum, r mad.Registration) (Agent, error)
}

// Adapter is one that is present.
type Adapter struct {
	Name string
	GUID ib.GUID
	// Arrival tells an adapter that has come back from its former self.
	Arrival uint32
}

// Ref is the underlying type of verbs.Host. The packages that may import this one
// convert between the two, and so reach a back end that users cannot.
type Ref struct{ host Host }

// NewRef wraps a host.
func NewRef(h Host) *Ref { return &Ref{h} }

// Host unwraps it.
func (r *Ref) Host() Host { return r.host }

// Agent sends and receives MADs. Its methods do their own locking.
type Agent interface {
	// Call gives a request a transaction id, and waits for its response.
	Call(ctx context.Context, request *mad.Message, p mad.RetryPolicy) (*mad.Message, error)
	Send(m *mad.Message) error
	// Requests ends when the agent does.
	Requests() *Queue[*mad.Message]
	Close()
}
