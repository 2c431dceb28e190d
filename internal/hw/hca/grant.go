package hca

// This file makes grants, and revoke.go ends them. docs/direct-path.md describes the protocol.

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Grant lets a Grantee carry out the requests of one QP's send queue itself, by copying straight to
// the peer's memory, with no packets. It covers one direction of a healthy, idle connection or, for
// a UD QP, the way to the one destination that it keeps sending to. It is revoked before either
// adapter touches anything that it covers.
type Grant struct {
	// From is the requester, whose send queue is granted, and To is the responder.
	From, To *QP
	// Port is From's port, and MTU that of its packets.
	Port ib.PortNum
	MTU  ib.MTU
	// Rights are the remote accesses that the two QPs' attributes allow. Each key must allow them
	// too. Of all grants to one adapter only one has RemoteAtomic, which keeps atomics apart.
	Rights ib.Access
	// Destination is the only one that a UD QP's requests may name.
	Destination ib.Destination
	// RecvPD is the PD that the keys of To's receive requests must be in.
	RecvPD PD
	// Recv has the fields that are the same in every receive completion at To.
	Recv ib.WC
	// OutOverhead and BackOverhead are the bytes of a request and of a response packet that has no
	// payload and no extended header, for counting traffic.
	OutOverhead, BackOverhead int

	grantee       Grantee
	out, back     fabric.Route       // the ways of requests and of responses
	outSL, backSL ib.SL              // their service levels
	pending       *pendingRevocation // nil unless the grantee was busy when it was revoked
	interrupted   bool               // see RevokeSoon
	// countedOut and countedBack are the traffic that the ports' counters already have.
	countedOut, countedBack fabric.Traffic
	countedRequests         RDMARequests
}

// Grantee carries out requests under a Grant.
type Grantee interface {
	// Revoke stops the grantee, and must not block. Unless the report says Busy, the grantee will
	// move no more bytes. Otherwise every later revocation calls Revoke again, and the grantee must
	// itself call Grant.Revoke until it is no longer Busy.
	// Messages, PSNs, traffic and requests count only in the first report.
	Revoke() GrantReport
	// Traffic returns what the grantee has carried since the grant was accepted, to the peer and
	// back, and leaves it running. It may lag, but is never more than Revoke will report.
	Traffic() (out, back fabric.Traffic)
	// Requests returns the RDMA requests that are among the traffic which it has last returned.
	Requests() RDMARequests
}

// GrantReport tells the adapters what a grantee did under its grant, and what it left unfinished.
type GrantReport struct {
	// Messages is how many requests it carried out and took off the send queue, and PSNs is how many
	// PSNs their packets would have used, modulo 2^24.
	Messages uint32
	PSNs     int
	// Out and Back are the request and the response packets that those would have made.
	Out, Back fabric.Traffic
	// Requests are the messages that were writes, reads and atomics.
	Requests RDMARequests
	// Recv and Send are the last message's completions, at To and at From, if it did not finish them.
	Recv, Send PendingCompletion
	// RequestsExecuted counts the writes and atomics that are still at the head of the send queue,
	// but have taken effect. The target may have seen that, so they must not take effect again.
	RequestsExecuted int
	// ExecutionInDoubt means that only the grantee's thread can tell that count, and it is stopped.
	// The send queue waits for Resume.
	ExecutionInDoubt bool
	// Busy means that the grantee may be inside a system call that began before the revocation.
	// Copying adds that this call moves a request's bytes.
	Busy, Copying bool
	// Reserved is the receive request that those bytes go to, or that an unfinished send has filled. It
	// is no longer in its queue.
	Reserved *ib.RecvWR
}

// PendingCompletion is a completion that a grantee left for the adapter to add or to announce.
type PendingCompletion struct {
	// WC is the completion, or nil if none is pending.
	WC *ib.WC
	// Pushed means that it is in the CQ already, and only its event is pending.
	Pushed    bool
	Solicited bool
	// Event asks for an event with no completion, and WC is then nil. The grantee may have disarmed
	// the CQ, and has raised no event.
	Event bool
}

// OfferGrant returns a grant of the QP's send queue, or nil if the adapters must see the next
// message themselves. The grant is in force only once it is accepted.
func (qp *QP) OfferGrant() *Grant {
	g := new(Grant)
	if !qp.prepareGrant(g) {
		return nil
	}
	return g
}

// prepareGrant fills in a grant that is new or has ended, and reports false if none can be made.
func (qp *QP) prepareGrant(g *Grant) bool {
	if !qp.canGrant() {
		return false
	}
	var request wire.Headers
	peer, out := qp.tracePeer(g.out[:0], &request)
	if peer == nil || !peer.canServeGrantOf(qp) {
		return false
	}
	*g = Grant{
		From: qp, To: peer, Port: qp.attr.Port, MTU: qp.mtu(),
		Rights: qp.grantableRights(peer),
		RecvPD: peer.recvPD(),
		Recv: ib.WC{
			QP: peer.num, Port: peer.attr.Port, SrcQP: peer.attr.DestQP, PKeyIndex: peer.attr.PKeyIndex,
		},
		OutOverhead: request.Overhead(wire.SendOnly),
		out:         out,
		outSL:       request.SL,
		back:        g.back[:0],
	}
	setSource(&g.Recv, peer.port(), &request)
	if qp.typ == ib.UD {
		g.Destination = qp.req.lastDestination
		g.Recv.SrcQP = qp.num
	}
	if qp.typ != ib.RC {
		return true
	}
	var response wire.Headers
	answered, back := peer.tracePeer(g.back, &response)
	g.back = back
	g.backSL = response.SL
	g.BackOverhead = response.Overhead(wire.SendOnly)
	return answered == qp
}

// canGrant reports whether the QP's requester is healthy and idle.
func (qp *QP) canGrant() bool {
	r := &qp.req
	switch {
	case qp.attr.State != ib.StateRTS, qp.outbound != nil, qp.config.SendCQ.overrun:
		return false
	case r.started.count > 0, r.paused, r.executed.anyUnstarted():
		return false
	case qp.attr.Migration == ib.Rearm: // only a packet can arm it
		return false
	case qp.adapter.sendFault != nil, qp.sanitized != nil: // those must see every request
		return false
	}
	return qp.transport != wire.UD || qp.keepsToOneDestination()
}

// canServeGrantOf reports whether the QP's responder is idle, and agrees with a requester.
func (qp *QP) canServeGrantOf(from *QP) bool {
	switch {
	case qp.typ != from.typ, qp.attr.MTU != from.attr.MTU, qp.attr.Migration != from.attr.Migration:
		return false
	case !qp.takesAnotherGrant(), qp.config.RecvCQ.overrun, qp.resp.hasRecv:
		return false
	}
	return qp.typ == ib.UD || qp.resp.idleAt(from.req.end.psn())
}

// takesAnotherGrant reports whether one more send queue may be granted its way to the QP. The senders
// to a UD QP keep its receives in order by the lock of its receive queue.
func (qp *QP) takesAnotherGrant() bool {
	isEnding := func(g *Grant) bool { return g.pending != nil || g.interrupted }
	return len(qp.inbound) == 0 || qp.typ == ib.UD && !slices.ContainsFunc(qp.inbound, isEnding)
}

// idleAt reports whether the responder is between messages, and expects psn next.
func (r *responder) idleAt(psn ib.PSN) bool {
	return r.established && r.expected == psn && r.kind == 0 && !r.nakSent
}

// grantableRights returns the remote accesses that a grant from the QP to its peer can include.
func (qp *QP) grantableRights(peer *QP) ib.Access {
	rights := ib.AccessRemoteWrite
	if qp.typ == ib.RC && qp.attr.RdAtomic > 0 && peer.attr.DestRdAtomic > 0 {
		rights |= ib.AccessRemoteRead
		bothHaveAtomics := qp.adapter.Limits.Atomics && peer.adapter.Limits.Atomics
		if bothHaveAtomics && qp.req.usesAtomics && peer.adapter.atomicsGrant == nil {
			rights |= ib.AccessRemoteAtomic
		}
	}
	return rights & peer.attr.Access
}

// tracePeer returns the QP that this one's packets would reach unharmed and at once, and that would
// accept them, or nil. It sets h to their headers, and appends their way to route.
func (qp *QP) tracePeer(route fabric.Route, h *wire.Headers) (*QP, fabric.Route) {
	qp.initHeaders(h)
	if qp.transport == wire.UD {
		qp.addressDatagram(h, &qp.req.lastDestination)
	}
	route, port := qp.port().TraceHeaders(route, h, qp.mtu())
	if port == nil {
		return nil, nil
	}
	far, isAdapter := port.Node.Endpoint.(*Adapter)
	if !isAdapter {
		return nil, nil
	}
	peer := far.QP(h.DestQP)
	if peer == nil {
		return nil, nil
	}
	if _, rejected := peer.validate(port, h); rejected != nil {
		return nil, nil
	}
	return peer, route
}

// Accept puts the grant in force. The Loop must have been held, and nothing changed, since the offer.
func (g *Grant) Accept(grantee Grantee) {
	g.grantee = grantee
	g.From.outbound = g
	g.To.inbound = append(g.To.inbound, g)
	g.From.adapter.net.AddGrant(g)
	if g.Rights&ib.AccessRemoteAtomic != 0 {
		g.To.adapter.atomicsGrant = g
	}
	if ah := handleOf(&g.Destination); ah != nil {
		ah.granted = true
	}
}

// CountTraffic implements fabric.Grant.
func (g *Grant) CountTraffic() {
	if g.pending == nil {
		g.countUpTo(g.grantee.Traffic())
		g.countRequestsUpTo(g.grantee.Requests())
	}
}

// countUpTo adds to the ports' counters the part of the grant's traffic that they lack.
func (g *Grant) countUpTo(out, back fabric.Traffic) {
	out = out.Beyond(g.countedOut)
	g.out.Count(g.outSL, out)
	g.countedOut = g.countedOut.Plus(out)

	back = back.Beyond(g.countedBack)
	g.back.Count(g.backSL, back)
	g.countedBack = g.countedBack.Plus(back)
}
