package sm

import (
	"fmt"
	"slices"
	"time"

	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// smpRetryPolicy retries often enough for a link that loses a good part of its packets.
func smpRetryPolicy() mad.RetryPolicy {
	return mad.RetryPolicy{Timeout: 50 * time.Millisecond, Retries: 7}
}

// call sends a directed-route SubnGet or, given a value, a SubnSet, and waits for the attribute in
// the response. It takes the Loop itself.
func (m *Manager) call(
	to subnet.DirectedRoute, key ib.MKey, attr wire.Attribute, modifier uint32, value wire.Record,
) (*wire.Block, error) {
	smp := wire.NewDirectedSMP(wire.MethodGet, attr, modifier, to)
	smp.SetMKey(key)
	if value != nil {
		smp.MAD().SetMethod(wire.MethodSet)
		wire.Pack(smp.Data()[:], value)
	}
	response, err := m.smps.Call(m.ctx, mad.Single(smp.MAD(), mad.Directed()), smpRetryPolicy())
	if err != nil {
		return nil, fmt.Errorf("a node must answer each SMP, but that at directed route %v did not, "+
			"for attribute %#x: %w", to, uint16(attr), err)
	}
	if status := response.MAD().Status(); status != wire.StatusOK {
		return nil, fmt.Errorf("the node at directed route %v %w",
			to, statusError{attr: attr, status: status})
	}
	return (*wire.SMP)(response.MAD()).Data(), nil
}

// read sends a SubnGet for the SA, with the Loop held. It goes by LID, since directed routes are the
// worker's.
func (m *Manager) read(end *subnet.Port, attr wire.Attribute, modifier uint32, done func(*wire.Block, error)) {
	request := wire.NewMAD(wire.ClassSubnet, wire.MethodGet, attr, modifier)
	(*wire.SMP)(request).SetMKey(end.Info.MKey)
	to := mad.Peer{Path: ib.Path{DLID: end.LID()}}
	m.smps.Request(mad.Single(request, to), smpRetryPolicy(), func(response *mad.Message, err error) {
		switch {
		case err != nil:
			done(nil, err)
		case response.MAD().Status() != wire.StatusOK:
			done(nil, statusError{attr: attr, status: response.MAD().Status()})
		default:
			done((*wire.SMP)(response.MAD()).Data(), nil)
		}
	})
}

// set sets an attribute of a port's node, with the M_Key that the node has shown.
func (m *Manager) set(
	p *subnet.Port, attr wire.Attribute, modifier uint32, value wire.Record,
) error {
	_, err := m.call(p.Route, p.EndPort().Info.MKey, attr, modifier, value)
	return err
}

// statusError is a response whose status is not zero.
type statusError struct {
	attr   wire.Attribute
	status wire.Status
}

func (r statusError) Error() string {
	reason := "it does not take the request"
	switch r.status {
	case wire.StatusBadValue:
		reason = "a value is not valid in its state, as when the link has changed since it was read"
	case wire.StatusBadAttribute:
		reason = "it has no such attribute"
	}
	return fmt.Sprintf("refused attribute %#x with status %#x: %s",
		uint16(r.attr), uint16(r.status), reason)
}

// get reads an attribute. If that fails, the sweep keeps the error.
func get[T any, P interface {
	*T
	wire.Record
}](s *sweep, to subnet.DirectedRoute, attr wire.Attribute, modifier uint32) (value T, ok bool) {
	data, err := s.call(to, 0, attr, modifier, nil)
	if !s.ok(err) {
		return value, false
	}
	return wire.Unpack[T, P](data[:]), true
}

// routeThrough returns the directed route to the far end of a port's link.
func routeThrough(p *subnet.Port) subnet.DirectedRoute { return append(slices.Clip(p.Route), p.Num) }

// leadsThrough reports whether a route equals routeThrough(p), without allocating.
func leadsThrough(to subnet.DirectedRoute, p *subnet.Port) bool {
	last := len(to) - 1
	return last >= 0 && to[last] == p.Num && slices.Equal(to[:last], p.Route)
}
