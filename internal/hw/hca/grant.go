package hca

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Grant lends one direction of a healthy, idle connection to a borrower, who
// then carries out plain requests without the adapters. For a UD QP, that is the way
// to the one destination that it keeps sending to. The
// lease is recalled before either adapter touches anything that it covers.
type Grant struct {
	From, To *QP
	Port     ib.PortNum // From's
	MTU      ib.MTU
	// Rights are the remote accesses that the two QPs allow. Only one lease on an
	// adapter has RemoteAtomic, which is what keeps atomics apart.
	Rights      ib.Access
	Destination ib.Destination
	RecvPD      PD
	// Recv has the fields that are the same in every receive completion.
	Recv ib.WC
	// OutOverhead and BackOverhead are the bytes in a packet that has no
	// payload and no extended header.
	OutOverhead, BackOverhead int

	grantee   Grantee
	out, back fabric.Route
	pending   *pendingRevocation
	// countedOut and countedBack are the traffic that the ports' counters already have.
	countedOut, countedBack fabric.Traffic
}

// Grantee holds a lease.
type Grantee interface {
	// Revoke stops the borrower, and must not block. Unless the report is Busy, the borrower
	// will move no more bytes. Otherwise every later recall calls Revoke again, and the
	// borrower sees to it that one comes. Only the first report counts traffic.
	Revoke() GrantReport
	// Traffic returns what the grantee has carried since the grant was accepted, to the peer and
	// back, and leaves it running. It may lag, but is never more than Revoke will report.
	Traffic() (out, back fabric.Traffic)
}

// GrantReport is what a borrower did.
type GrantReport struct {
	Messages  uint32
	PSNs      int
	Out, Back fabric.Traffic
	// Recv and Send are the completions of the last message that are left to the adapters.
	Recv, Send PendingCompletion
	// RequestsExecuted counts the writes and atomics, at the head of the send queue, that have taken
	// effect. The target may have seen that, so they must not do so again.
	RequestsExecuted int
	// ExecutionInDoubt means that only the borrower can tell, and is stopped. The send queue waits for Resume.
	ExecutionInDoubt bool
	// Busy means that the borrower may be inside a system call that began before the recall.
	// Copying adds that this call moves a request's bytes.
	Busy, Copying bool
	// Reserved is the receive request that those bytes go to. It is no longer in its queue.
	Reserved *ib.RecvWR
}

// PendingCompletion is a completion that a borrower did not see through.
type PendingCompletion struct {
	WC        *ib.WC // nil if nothing is owed
	Pushed    bool   // it is in the CQ, and only the event is owed
	Solicited bool
	// Event is set alone, for a borrower that may have disarmed the CQ and has raised no event.
	Event bool
}

// tracePeer returns the QP that a QP's packets would reach unharmed and at
// once, or nil. It appends their way to route.
func (qp *QP) tracePeer(route fabric.Route, h *wire.Headers) (*QP, fabric.Route) {
	if qp.initHeaders(h); qp.transport == wire.UD {
		qp.addressDatagram(h, &qp.req.lastDestination)
	}
	route, port := qp.port().Trace(route, h.DLID, qp.mtu(), h.PKey)
	if port == nil {
		return nil, nil
	}
	far, local := port.Node.Endpoint.(*Adapter)
	if !local {
		return nil, nil
	}
	peer := far.qps[qpAddress{num: h.DestQP}]
	if peer == nil {
		return nil, nil
	}
	if _, rejected := peer.validate(port, h); rejected != nil {
		return nil, nil
	}
	return peer, route
}

// OfferGrant returns a lease on the QP's send queue, or nil if the adapters must
// see the next message themselves. It holds only once it is accepted.
func (qp *QP) OfferGrant() *Grant {
	if l := new(Grant); qp.prepareGrant(l) {
		return l
	}
	return nil
}

// prepareGrant fills in a lease that has ended.
func (qp *QP) prepareGrant(l *Grant) bool {
	r := &qp.req
	if qp.transport == wire.UD && !qp.keepsToOneDestination() || qp.attr.State != ib.StateRTS || qp.outbound != nil || qp.attr.Migration == ib.Rearm ||
		r.started.count > 0 || r.paused || r.executed.anyUnstarted() || qp.config.SendCQ.overrun || qp.adapter.sendFault != nil {
		return false
	}
	var h wire.Headers
	peer, out := qp.tracePeer(l.out[:0], &h)
	if peer == nil || peer.typ != qp.typ || peer.inbound != nil || peer.attr.MTU != qp.attr.MTU || peer.attr.Migration != qp.attr.Migration ||
		peer.config.RecvCQ.overrun || peer.resp.hasRecv || qp.typ != ib.UD && !peer.resp.idleAt(r.end.psn()) {
		return false
	}
	*l = Grant{
		From: qp, To: peer, Port: qp.attr.Port, MTU: qp.mtu(), Rights: peer.attr.Access & ib.AccessRemoteWrite, RecvPD: peer.recvPD(),
		Recv:        ib.WC{QP: peer.num, Port: peer.attr.Port, SrcQP: peer.attr.DestQP, PKeyIndex: peer.attr.PKeyIndex},
		OutOverhead: h.Overhead(wire.SendOnly), out: out, back: l.back[:0],
	}
	setSource(&l.Recv, peer.port(), &h)
	if qp.typ == ib.UD {
		l.Destination, l.Recv.SrcQP = r.lastDestination, qp.num
	}
	if qp.typ == ib.RC {
		var answered *QP
		if answered, l.back = peer.tracePeer(l.back, &h); answered != qp {
			return false
		}
		l.BackOverhead = h.Overhead(wire.SendOnly)
		if qp.attr.RdAtomic > 0 && peer.attr.DestRdAtomic > 0 {
			if l.Rights |= peer.attr.Access & ib.AccessRemoteRead; r.usesAtomics && peer.adapter.atomicsGrant == nil {
				l.Rights |= peer.attr.Access & ib.AccessRemoteAtomic
			}
		}
	}
	return true
}

// idleAt reports whether the responder is at rest, with psn next.
func (r *responder) idleAt(psn ib.PSN) bool {
	return r.established && r.expected == psn && r.kind == 0 && !r.nakSent
}

// Accept starts the lease. Nothing may have happened since it was offered.
func (l *Grant) Accept(b Grantee) {
	l.grantee, l.From.outbound, l.To.inbound = b, l, l
	l.From.adapter.net.AddGrant(l)
	if l.Rights&ib.AccessRemoteAtomic != 0 {
		l.To.adapter.atomicsGrant = l
	}
	if ah := handleOf(&l.Destination); ah != nil {
		ah.granted = true
	}
}

// Revoke ends the lease, unless it has ended, and books what was done under it. If the
// borrower is busy, the lease is overdue instead, and AfterEnd tells when it has ended.
func (l *Grant) Revoke() {
	from, to := l.From, l.To
	if from.outbound != l {
		return
	}
	if l.pending != nil {
		l.retryRevocation()
		return
	}
	report := l.grantee.Revoke()
	if report.Busy {
		l.pending = &pendingRevocation{copying: report.Copying, reserved: report.Reserved}
	} else {
		l.detach()
	}
	if !report.Copying {
		l.releaseAtomics()
	}
	from.req.startAt(from.req.end + extendedPSN(report.PSNs))
	from.req.paused = report.ExecutionInDoubt || report.Copying
	if to.typ != ib.UD {
		to.advancePSN(report.PSNs)
		to.resp.msn += report.Messages
	}
	var executed *executedRequests
	if report.RequestsExecuted > 0 || from.req.paused {
		executed = &executedRequests{unstarted: report.RequestsExecuted, first: from.req.end.psn()}
	}
	from.req.executed, to.resp.executed = executed, executed
	l.countUpTo(report.Out, report.Back)
	l.addCompletions(report)
	from.Doorbell()
}

// CountTraffic implements fabric.Grant.
func (l *Grant) CountTraffic() {
	if l.pending == nil {
		l.countUpTo(l.grantee.Traffic())
	}
}

// countUpTo adds to the ports' counters the part of the grant's traffic that they lack.
func (l *Grant) countUpTo(out, back fabric.Traffic) {
	out, back = out.Beyond(l.countedOut), back.Beyond(l.countedBack)
	l.out.Count(out)
	l.back.Count(back)
	l.countedOut, l.countedBack = l.countedOut.Plus(out), l.countedBack.Plus(back)
}

func (l *Grant) detach() {
	l.From.outbound, l.To.inbound = nil, nil
	l.From.adapter.net.RemoveGrant(l)
	l.releaseAtomics()
}

func (l *Grant) releaseAtomics() {
	if l.To.adapter.atomicsGrant == l {
		l.To.adapter.atomicsGrant = nil
	}
}

// addCompletions adds the completions, and raises the events, that the borrower has left.
func (l *Grant) addCompletions(report GrantReport) {
	l.To.addPendingCompletion(l.To.config.RecvCQ, report.Recv)
	l.From.addPendingCompletion(l.From.config.SendCQ, report.Send)
}

func (qp *QP) addPendingCompletion(cq *CQ, owed PendingCompletion) {
	switch {
	case owed.Event:
		cq.raiseIf(Unarmed)
	case owed.WC == nil:
	case owed.Pushed:
		cq.notify(owed.Solicited)
	default:
		qp.complete(cq, owed.WC, owed.Solicited)
	}
}

// Resume settles the requests that were in doubt, unless they have been flushed since.
func (qp *QP) Resume(executed int) {
	if qp.req.paused {
		qp.req.paused = false
		qp.req.executed.setUnstarted(executed)
		qp.Doorbell()
	}
}

func (qp *QP) revokeOutbound() {
	if qp.outbound != nil {
		qp.outbound.Revoke()
	}
}

func (qp *QP) revokeInbound() {
	if qp.inbound != nil {
		qp.inbound.Revoke()
	}
}

func (qp *QP) revokeGrants() {
	qp.revokeOutbound()
	qp.revokeInbound()
}
