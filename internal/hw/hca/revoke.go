package hca

// This file ends grants, and hands their queues back to the transport.

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

func (qp *QP) revokeOutbound() {
	if qp.outbound != nil {
		qp.outbound.Revoke()
	}
}

func (qp *QP) revokeInbound() {
	switch len(qp.inbound) {
	case 0:
	case 1:
		qp.inbound[0].Revoke()
	default:
		for _, g := range slices.Clone(qp.inbound) {
			g.Revoke()
		}
	}
}

// receiveAmongGrants receives a datagram for a QP that other senders have grants to, and leaves those
// in force. It keeps them from the receive queue meanwhile, so that completions stay in its order.
func (qp *QP) receiveAmongGrants(port *fabric.Port, p *fabric.Packet, pkeyIndex uint16) {
	qp.Recvs.Hold()
	defer qp.Recvs.Release()
	// A grantee that was interrupted may have taken an earlier receive, which must complete first.
	if slices.ContainsFunc(qp.inbound, func(g *Grant) bool { return g.interrupted }) {
		qp.revokeInbound()
	}
	if pending := qp.pendingReceive(); pending != nil {
		qp.postponeDatagram(pending, port, p)
	} else if qp.attr.State != ib.StateError { // a revocation may have overrun a CQ
		qp.receiveDatagram(port, p, pkeyIndex)
	}
	if qp.resp.hasRecv { // the datagram has not used it, and it is for the next one
		qp.revokeInbound()
	}
}

// pendingReceive returns the pending revocation that has reserved one of the QP's receives, or nil.
func (qp *QP) pendingReceive() *pendingRevocation {
	for _, g := range qp.inbound {
		if g.pending != nil && g.pending.reserved != nil {
			return g.pending
		}
	}
	return nil
}

// postponeDatagram keeps a datagram until a reserved receive is free. It cannot take a later one,
// since the reserved one must complete first, and its sender may die without filling it.
func (qp *QP) postponeDatagram(pending *pendingRevocation, port *fabric.Port, p *fabric.Packet) {
	if posted, _ := qp.Recvs.Len(); len(pending.datagrams) >= posted {
		qp.count(ib.OutOfBuffer)
		port.Dropf(p, "%v, and a datagram does not wait for one", errNoReceive)
		return
	}
	payload := make([]byte, p.Payload.Len())
	if p.Payload.Read(payload) != nil {
		return // its sender fails, and says why
	}
	kept := &fabric.Packet{Headers: p.Headers, Payload: mem.Bytes(payload), MTU: p.MTU}
	pending.datagrams = append(pending.datagrams, kept)
}

// RevokeSoon is for a grantee that has stopped in the middle of the adapters' work. The grant is
// revoked once that work is done, or before its target receives anything.
func (g *Grant) RevokeSoon() {
	g.interrupted = true
	g.From.adapter.net.Defer(loop.Func(g.Revoke))
}

func (qp *QP) revokeGrants() {
	qp.revokeOutbound()
	qp.revokeInbound()
}

// Revoke ends the grant, unless it has ended, and brings the QPs and the counters up to date with
// what was done under it. If the grantee is busy, the revocation stays pending, and AfterEnd tells
// when it is over.
func (g *Grant) Revoke() {
	if g.From.outbound != g {
		return
	}
	if g.pending != nil {
		g.retryRevocation()
		return
	}
	report := g.grantee.Revoke()
	if report.Busy {
		g.pending = &pendingRevocation{copying: report.Copying, reserved: report.Reserved}
	} else {
		g.detach()
	}
	if !report.Copying {
		g.releaseAtomics()
	}
	g.advanceQPs(&report)
	g.countUpTo(report.Out, report.Back)
	g.countRequestsUpTo(report.Requests)
	g.addCompletions(&report)
	if !report.Busy && report.Reserved != nil {
		g.returnReceive(report.Reserved)
	}
	g.From.Doorbell()
}

// advanceQPs leaves the requester and the responder as packets would have left them.
func (g *Grant) advanceQPs(report *GrantReport) {
	req, resp := &g.From.req, &g.To.resp
	req.startAt(req.end + extendedPSN(report.PSNs))
	req.paused = report.ExecutionInDoubt || report.Copying
	if g.To.typ != ib.UD {
		g.To.advancePSN(report.PSNs)
		resp.msn += report.Messages
	}
	req.executed = nil
	if report.RequestsExecuted > 0 || req.paused {
		req.executed = &executedRequests{unstarted: report.RequestsExecuted, first: req.end.psn()}
	}
	resp.executed = req.executed
}

func (g *Grant) detach() {
	g.From.outbound = nil
	g.To.inbound = slices.DeleteFunc(g.To.inbound, func(other *Grant) bool { return other == g })
	g.From.adapter.net.RemoveGrant(g)
	g.releaseAtomics()
}

func (g *Grant) releaseAtomics() {
	if g.To.adapter.atomicsGrant == g {
		g.To.adapter.atomicsGrant = nil
	}
}

// addCompletions adds the completions, and raises the events, that the grantee has left.
func (g *Grant) addCompletions(report *GrantReport) {
	g.To.addPendingCompletion(g.To.config.RecvCQ, report.Recv)
	g.From.addPendingCompletion(g.From.config.SendCQ, report.Send)
}

func (qp *QP) addPendingCompletion(cq *CQ, pending PendingCompletion) {
	switch {
	case pending.Event:
		cq.raiseIf(Unarmed) // that is, however it is armed
	case pending.WC != nil && pending.Pushed:
		cq.notify(pending.Solicited)
	case pending.WC != nil:
		qp.complete(cq, pending.WC, pending.Solicited)
	}
}

// Resume restarts a send queue after a report of ExecutionInDoubt, given how many requests turn out
// to have been executed, or after postponeAtomic.
// It does nothing if the queue has been flushed since.
func (qp *QP) Resume(executed int) {
	if qp.req.paused {
		qp.req.paused = false
		qp.req.executed.setUnstarted(executed)
		qp.Doorbell()
	}
}

// pendingRevocation is the state of a grant that has been revoked while its grantee may be inside a
// copy. Nothing can cut that copy short, and the Loop must not wait for it. So the grant stays
// attached to its two QPs, and only what the copy could harm waits for its end:
//
//   - the send queue, since the request may or may not have taken effect;
//   - the receive request that the bytes go to, which no other message may get, and other
//     senders' datagrams;
//   - error completions, which would give a program back a buffer that is still in use;
//   - the target adapter's atomics, if the grant has them.
type pendingRevocation struct {
	copying   bool       // see GrantReport.Copying
	reserved  *ib.RecvWR // see GrantReport.Reserved
	returned  bool       // reserved is back with the responder, and has not been completed
	ending    bool       // the grantee has finished, and finishRevocation is on its way
	withheld  []withheldCompletion
	datagrams []*fabric.Packet // see postponeDatagram
	waiters   []func()         // see AfterEnd
}

// withheldCompletion holds the arguments of a call of QP.complete that has been put off.
type withheldCompletion struct {
	qp        *QP
	cq        *CQ
	wc        ib.WC
	solicited bool
}

// AfterEnd runs f once a revoked grant has ended: at once, unless its revocation is pending.
func (g *Grant) AfterEnd(f func()) {
	if g.pending == nil {
		f()
		return
	}
	g.pending.waiters = append(g.pending.waiters, f)
}

// retryRevocation asks a grantee that was busy whether it has finished.
func (g *Grant) retryRevocation() {
	if g.pending.ending {
		return
	}
	report := g.grantee.Revoke()
	if report.Busy {
		return
	}
	g.pending.ending = true
	g.addCompletions(&report)
	// The caller may be in the middle of a packet, and finishing may send some.
	g.From.adapter.net.Defer(loop.Func(func() { g.finishRevocation(report) }))
}

// finishRevocation releases all that has waited for a busy grantee, given its last report.
func (g *Grant) finishRevocation(report GrantReport) {
	pending, req := g.pending, &g.From.req
	if pending.copying && req.paused {
		req.executed.setUnstarted(report.RequestsExecuted)
		req.paused = report.ExecutionInDoubt
	}
	if pending.reserved != nil {
		g.returnReceive(pending.reserved)
	}
	g.detach()
	g.pending = nil
	for _, c := range pending.withheld {
		if !c.qp.destroyed() {
			c.qp.complete(c.cq, &c.wc, c.solicited)
		}
	}
	for _, p := range pending.datagrams {
		if !g.To.destroyed() && g.To.attr.State != ib.StateReset {
			g.To.receive(g.To.port(), p)
		}
	}
	g.From.Doorbell()
	for _, waiter := range pending.waiters {
		waiter()
	}
}

// returnReceive makes the reserved receive request the responder's current one.
func (g *Grant) returnReceive(reserved *ib.RecvWR) {
	to := g.To
	if to.destroyed() || to.attr.State == ib.StateReset {
		return
	}
	to.resp.recv = *reserved
	to.resp.hasRecv = true
	if g.pending != nil {
		g.pending.returned = true
	}
	if to.attr.State == ib.StateError {
		to.failRecv(ib.WCFlushErr)
	}
}

// withhold puts a completion off until a grantee's copy has ended, and reports whether it did. That
// is needed for an error, and for a receive that must not overtake the reserved one.
func (qp *QP) withhold(cq *CQ, wc *ib.WC, solicited bool) bool {
	if qp.outbound != nil && qp.outbound.withhold(qp, cq, wc, solicited) {
		return true
	}
	for _, g := range qp.inbound {
		if g.withhold(qp, cq, wc, solicited) {
			return true
		}
	}
	return false
}

func (g *Grant) withhold(qp *QP, cq *CQ, wc *ib.WC, solicited bool) bool {
	pending := g.pending
	if pending == nil || !pending.copying {
		return false
	}
	isOrderedRecv := qp == g.To && wc.Op >= ib.WCRecv && pending.reserved != nil
	if wc.Status == ib.WCSuccess && !isOrderedRecv {
		return false
	}
	at := len(pending.withheld)
	if isOrderedRecv && pending.returned { // it is the reserved one's, which goes first
		at = 0
		pending.returned = false
	}
	completion := withheldCompletion{qp: qp, cq: cq, wc: *wc, solicited: solicited}
	pending.withheld = slices.Insert(pending.withheld, at, completion)
	return true
}

// postponeAtomic revokes the grant that has the adapter's atomics, so that the responder may carry
// one out. If the grantee is in the middle of a copy, it reports true, and has the requester send
// the packet again once that has ended.
func (qp *QP) postponeAtomic(p *fabric.Packet) bool {
	g := qp.adapter.atomicsGrant
	if g == nil || qp.resp.executed.has(p.PSN) {
		return false
	}
	g.Revoke()
	if qp.adapter.atomicsGrant == nil {
		return false
	}
	sender, _ := qp.tracePeer(nil, new(wire.Headers))
	if sender == nil { // it is left to its ACK timeout
		qp.port().Dropf(p, "atomics on %v wait for one of %v to end", qp.adapter, g.From)
		return true
	}
	sender.rewind()
	sender.req.paused = true
	g.AfterEnd(func() {
		// Without a started request, it has been reset since and is paused for another reason.
		if sender.req.started.count > 0 {
			sender.Resume(0)
		}
	})
	return true
}
