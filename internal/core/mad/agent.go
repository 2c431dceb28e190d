package mad

// This file registers agents, and gives each the MADs that are for it.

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

// Methods is a set of methods, with one bit for each, like the method mask of a umad registration.
type Methods [2]uint64

// MethodsOf returns the set of the given methods.
func MethodsOf(methods ...wire.Method) (set Methods) {
	for _, m := range methods {
		set[m/64] |= 1 << (m % 64)
	}
	return set
}

func (m Methods) intersects(other Methods) bool {
	return m[0]&other[0] != 0 || m[1]&other[1] != 0
}

// Registration describes an agent. Every agent receives the responses to its own requests. One
// that names a class also receives the requests of that class, version and methods.
type Registration struct {
	QP      ib.QPN
	Class   wire.Class
	Version uint8
	OUI     uint32 // for a vendor class that has one
	Methods Methods
	// RMPP has the layer segment and reassemble long messages. Without it, the agent sends and
	// receives the segments itself.
	RMPP bool
	// Fallback lets another agent register for the same requests, and take them over.
	Fallback bool
	// Receive is called with each request and, unless RMPP is set, with each RMPP segment that
	// completes none of the agent's own requests. It may be nil.
	Receive func(*Message)
}

// check returns an error if the registration makes no sense on any port.
func (r *Registration) check() error {
	const (
		lastClass   = 0x4f // but for the class of directed-route SMPs
		lastVersion = 0x82
	)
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

// overlaps reports whether some request matches both registrations.
func (r *Registration) overlaps(other *Registration) bool {
	if r.Class == 0 || r.Class != other.Class || r.Version != other.Version {
		return false
	}
	if r.Class.HasOUI() && r.OUI != other.OUI {
		return false
	}
	return r.Methods.intersects(other.Methods)
}

// accepts reports whether a request matches the registration.
func (r *Registration) accepts(m *wire.MAD) bool {
	return r.overlaps(&Registration{
		Class:   m.Class(),
		Version: m.ClassVersion(),
		OUI:     m.OUI(),
		Methods: MethodsOf(m.Method()),
	})
}

// agentID is the upper half of the transaction IDs of an agent's requests, by which their
// responses find it. Linux calls it hi_tid.
type agentID uint32

// Endpoint is a MAD agent, like Linux's ib_mad_agent: one user of a port's QP0 or QP1.
type Endpoint struct {
	Registration
	Port *Port

	id       agentID
	ctx      *device.Context
	pool     *Buffers
	lastTID  uint32
	outgoing map[transactionKey]*outgoing // sends that wait for a response or an RMPP ACK
	incoming map[transactionKey]*incoming // RMPP messages that are being reassembled
	gone     bool
}

// Agent is an Endpoint as an object of a context.
type Agent = device.Resource[*Endpoint]

// Register creates an agent on the port, which must belong to the context's adapter.
func (p *Port) Register(ctx *device.Context, pool *Pool, r Registration) (*Agent, error) {
	build := func(adapter *hca.Adapter) (*Endpoint, error) {
		if r.QP == ib.QP0 && p.IsEthernet() {
			return nil, cause.Refuse("create MAD agent", syscall.EPROTONOSUPPORT,
				"%v is a RoCE port, which has no QP0 and no subnet manager", p)
		}
		if err := p.checkRegistration(adapter, &r); err != nil {
			return nil, cause.Refuse("create MAD agent", syscall.EINVAL, "%v", err)
		}
		p.layer.lastAgent++
		a := &Endpoint{
			Registration: r,
			Port:         p,
			id:           p.layer.lastAgent,
			ctx:          ctx,
			pool:         pool.HW(),
		}
		p.agents = append(p.agents, a)
		return a, nil
	}
	return device.NewResource(ctx, device.KindAgent, build, &pool.Object)
}

func (p *Port) checkRegistration(adapter *hca.Adapter, r *Registration) error {
	for _, a := range p.agents {
		if a.Fallback == r.Fallback && a.overlaps(r) {
			return fmt.Errorf("another agent on %v takes these methods of class %#x",
				p, uint8(r.Class))
		}
	}
	if adapter.Node != p.Node {
		return fmt.Errorf("%v is no port of %v", p, adapter)
	}
	return r.check()
}

// RegisterOwn creates an agent with a pool of its own. Both last as long as the context.
func (p *Port) RegisterOwn(ctx *device.Context, r Registration) (*Endpoint, error) {
	const poolSize = 64 << 20
	pool, err := NewPool(ctx, poolSize)
	if err != nil {
		return nil, err
	}
	agent, err := p.Register(ctx, pool, r)
	if err != nil {
		return nil, errors.Join(err, pool.Destroy())
	}
	return agent.HW(), nil
}

// Destroy unregisters the agent. Its outstanding sends end with EIO.
func (a *Endpoint) Destroy() {
	if a.gone {
		return
	}
	a.gone = true
	p := a.Port
	p.agents = slices.DeleteFunc(p.agents, func(other *Endpoint) bool { return other == a })
	if a.ctx.IsUnloading() {
		a.forgoResponses()
	}
	for _, w := range a.waits() {
		p.net.Causes.Abandon(w)
	}
	for _, in := range a.incoming {
		in.release()
	}
	for _, out := range a.outgoing {
		out.finish(nil, a.errGone())
	}
}

// forgoResponses withdraws the agent's requests. They have been sent, and an orderly removal waits for no
// answer, so neither the end of the wait nor the loss of the answer is a cause.
func (a *Endpoint) forgoResponses() {
	for key, out := range a.outgoing {
		if !key.response {
			a.Port.net.ForgoResponse(a.Port.Settings().LID, key.tid)
			out.finish(nil, cause.Refuse(opSend, syscall.ECANCELED, "%v is being removed", a.Port))
		}
	}
}

func (a *Endpoint) errGone() error {
	return cause.Refuse(opSend, syscall.EIO,
		"the agent on %v has been closed, or its adapter removed", a.Port)
}

// TID returns the transaction ID with the given lower half whose response comes back to this agent.
func (a *Endpoint) TID(low uint32) wire.TID { return wire.TID(a.id)<<32 | wire.TID(low) }

// NextTID returns a new transaction ID whose response comes back to this agent.
func (a *Endpoint) NextTID() wire.TID {
	a.lastTID++
	return a.TID(a.lastTID)
}

// transactionKey identifies the request or the response of one transaction.
type transactionKey struct {
	tid      wire.TID
	class    wire.Class
	response bool
	// The peer is zero for the agent's own requests, whose IDs are unique without it.
	lid ib.LID
	gid ib.GID // if there is no LID, as on RoCE
	qp  ib.QPN
}

// requestKey identifies the agent's own request in the transaction that m is part of.
func requestKey(m *Message) transactionKey {
	return transactionKey{tid: m.MAD().TID(), class: m.MAD().Class()}
}

// responseKey identifies the agent's own response in the transaction that m is part of.
func responseKey(m *Message) transactionKey {
	key := messageKey(m)
	key.response = true
	return key
}

// messageKey identifies m itself, together with its peer.
func messageKey(m *Message) transactionKey {
	key := transactionKey{
		tid:      m.MAD().TID(),
		class:    m.MAD().Class(),
		response: m.isResponse(),
		lid:      m.Peer.DLID,
		qp:       m.Peer.QPN,
	}
	if m.Peer.isRoCE() {
		key.gid = m.Peer.DGID
	}
	return key
}

// receive takes a MAD that the port has found to be for this agent.
func (a *Endpoint) receive(m *Message) {
	rmpp := m.MAD().RMPP()
	if rmpp.Active && a.RMPP {
		m = a.receiveSegment(m, rmpp)
		if m == nil {
			return
		}
	}
	if !m.isResponse() {
		if a.Receive == nil {
			a.Port.dropf(m, "%s does not receive requests", a.who())
			return
		}
		a.Receive(m)
		return
	}
	if request := a.outgoing[requestKey(m)]; request != nil {
		request.finish(m, nil)
		return
	}
	// An agent that does RMPP itself needs the later segments too, after the first one has
	// completed its request.
	if rmpp.Active && !a.RMPP && a.Receive != nil {
		a.Receive(m)
		return
	}
	a.Port.dropf(m, "%s has no request with that transaction id: "+
		"it has been answered, has timed out, or was sent without a timeout", a.who())
}
