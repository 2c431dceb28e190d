package backend

import (
	"context"
	"net/netip"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
)

// ZeroValue returns the error for a nil pointer to a public type, or a pointer to its zero value.
func ZeroValue(typeName string) error {
	return cause.Refuse("", syscall.EINVAL, "the %s is nil, or a zero value that no call has returned", typeName)
}

// noHost is the back end of a nil or zero verbs.Host.
type noHost struct{}

func (noHost) refuse() error {
	return cause.Refuse("", syscall.EINVAL,
		"the Host is nil or zero; get one from a fabric's Host method, or from system.Host")
}

func (h noHost) Adapters() ([]Adapter, <-chan struct{}, error) { return nil, nil, h.refuse() }

func (h noHost) Open(string, func(Event)) (Device, error) { return nil, h.refuse() }

func (h noHost) Lookup(context.Context, string) (netip.Addr, error) {
	return netip.Addr{}, h.refuse()
}

func (h noHost) NewID(rdmacm.Space) (ID, error) { return nil, h.refuse() }

func (h noHost) NewAgent(string, ib.PortNum, mad.Registration) (Agent, error) {
	return nil, h.refuse()
}
