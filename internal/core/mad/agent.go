package mad

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Methods is a set of methods, a bit each.
type Methods [2]uint64

// MethodsOf returns a set.
func MethodsOf(methods ...wire.Method) (set Methods) {
	for _, m := range methods {
		set[m/64] |= 1 << (m % 64)
	}
	return set
}

// Registration describes an agent. It gets the responses to its own requests, and
// the requests of the class, version and methods that it names, if any.
type Registration struct {
	QP      ib.QPN
	Class   wire.Class
	Version uint8
	OUI     uint32 // of a class that has one
	Methods Methods
	// RMPP has the layer split and join long messages. Without it, the agent sees their segments.
	RMPP bool
	// Fallback gives the requests to any other agent that wants them.
	Fallback bool
	// Receive takes a request, or a segment that ends no request of the agent's.
	Receive func(*Message)
}

func (r *Registration) check() error {
	const lastClass, lastVersion = 0x4f, 0x82
	switch {
	case r.QP > ib.QP1:
		return fmt.Errorf("MADs go by QP0 or QP1, not %v", r.QP)
	case r.Class == 0:
		return nil
	case r.Class > lastClass && r.Class != wire.ClassDirected || r.Version > lastVersion:
		return fmt.Errorf("there is no class %#x of version %d", uint8(r.Class), r.Version)
	case r.Class.IsSMP() != (r.QP == ib.QP0):
		return fmt.Errorf("class %#x does not belong on QP%d", uint8(r.Class), r.QP)
	case r.Class.HasOUI() && r.OUI == 0:
		return fmt.Errorf("class %#x needs a vendor's OUI", uint8(r.Class))
	case r.RMPP && !r.Class.HasRMPP():
		return fmt.Errorf("class %#x has no RMPP", uint8(r.Class))
	}
	return nil
}

func (r *Registration) overlaps(other *Registration) bool {
	return r.Class != 0 && r.Class == other.Class && r.Version == other.Version && (!r.Class.HasOUI() || r.OUI == other.OUI) &&
		r.Methods[0]&other.Methods[0]|r.Methods[1]&other.Methods[1] != 0
}

func (r *Registration) accepts(m *wire.MAD) bool {
	return r.overlaps(&Registration{Class: m.Class(), Version: m.ClassVersion(), OUI: m.OUI(), Methods: MethodsOf(m.Method())})
}

// agentID is the upper half of the transaction ids of an agent's requests.
type agentID uint32

// Endpoint is one user of a port's QP0 or QP1.
type Endpoint struct {
	Registration
	Port *Port

	id       agentID
	owner    device.Owner
	pool     *Buffers
	lastTID  uint32
	outgoing map[transactionKey]*outgoing
	incoming map[transactionKey]*incoming
	gone     bool
}

// Agent is an Endpoint as an object.
type Agent = device.Resource[*Endpoint]

// Register makes an agent on a port of the context's adapter.
func (p *Port) Register(ctx *device.Context, pool *Pool, r Registration) (*Agent, error) {
	return device.NewResource(ctx, device.KindAgent, func(adapter *hca.Adapter) (*Endpoint, error) {
		err := r.check()
		if adapter.Node != p.Node {
			err = fmt.Errorf("%v is no port of %v", p, adapter)
		}
		if slices.ContainsFunc(p.agents, func(a *Endpoint) bool { return a.Fallback == r.Fallback && a.overlaps(&r) }) {
			err = fmt.Errorf("another agent on %v takes these methods of class %#x", p, uint8(r.Class))
		}
		if err != nil {
			return nil, cause.Refuse("create MAD agent", syscall.EINVAL, "%v", err)
		}
		p.layer.lastAgent++
		a := &Endpoint{Registration: r, Port: p, id: p.layer.lastAgent, owner: ctx.Owner, pool: pool.HW()}
		p.agents = append(p.agents, a)
		return a, nil
	}, &pool.Object)
}

// RegisterOwn makes an agent with a pool to itself, which both last as long as the context.
func (p *Port) RegisterOwn(ctx *device.Context, r Registration) (*Endpoint, error) {
	const size = 64 << 20
	pool, err := NewPool(ctx, size)
	if err != nil {
		return nil, err
	}
	agent, err := p.Register(ctx, pool, r)
	if err != nil {
		return nil, errors.Join(err, pool.Destroy())
	}
	return agent.HW(), nil
}

// Destroy ends the agent. Its requests end with EIO.
func (a *Endpoint) Destroy() {
	if a.gone {
		return
	}
	a.gone = true
	a.Port.agents = slices.DeleteFunc(a.Port.agents, func(other *Endpoint) bool { return other == a })
	for _, w := range a.waits() {
		a.Port.net.Causes.Abandon(w)
	}
	for _, in := range a.incoming {
		in.release()
	}
	for _, out := range a.outgoing {
		out.finish(nil, a.errGone())
	}
}

func (a *Endpoint) errGone() error {
	return cause.Refuse(opSend, syscall.EIO, "the agent on %v has been closed, or its adapter removed", a.Port)
}

// TID returns a transaction id whose response comes back to this agent.
func (a *Endpoint) TID(low uint32) wire.TID { return wire.TID(a.id)<<32 | wire.TID(low) }

// NextTID returns such an id that is not in use.
func (a *Endpoint) NextTID() wire.TID {
	a.lastTID++
	return a.TID(a.lastTID)
}

// transactionKey names one direction of a transaction. An agent's own requests need no
// peer, as their ids are unique.
type transactionKey struct {
	tid      wire.TID
	class    wire.Class
	response bool
	lid      ib.LID
	qp       ib.QPN
}

func keyOf(m *Message, response, own bool) transactionKey {
	e := transactionKey{tid: m.MAD().TID(), class: m.MAD().Class(), response: response}
	if response || !own {
		e.lid, e.qp = m.Peer.DLID, m.Peer.QPN
	}
	return e
}

func (a *Endpoint) receive(m *Message) {
	header := m.MAD().RMPP()
	if header.Active && a.RMPP {
		if m = a.receiveSegment(m, header); m == nil {
			return
		}
	}
	response := m.MAD().Method().IsResponse()
	switch request := a.outgoing[keyOf(m, false, true)]; {
	case response && request != nil:
		request.finish(m, nil)
	case a.Receive != nil && (!response || header.Active && !a.RMPP):
		a.Receive(m)
	case response:
		a.Port.dropf(m, "%s has no request with that transaction id: it has been answered, has timed out, "+
			"or was sent without a timeout", a.who())
	default:
		a.Port.dropf(m, "%s does not receive requests", a.who())
	}
}
