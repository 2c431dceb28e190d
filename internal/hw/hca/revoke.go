package hca

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

// pendingRevocation is the state of a lease that has been recalled while its borrower may be inside a
// copy. Nothing can cut that copy short, and the Loop must not wait for it. So the lease stays
// attached to its two QPs, and only what the copy could harm waits for its end:
//
//   - the send queue, since the request may or may not have taken effect;
//   - the receive request that the bytes go to, which no other message may get;
//   - error completions, which would give a program back a buffer that is still in use;
//   - the target adapter's atomics, if the lease has them.
type pendingRevocation struct {
	copying  bool
	reserved *ib.RecvWR
	returned bool // reserved is back with the responder, and has not been completed
	ending   bool // the borrower has finished
	withheld []withheldCompletion
	waiters  []func()
}

type withheldCompletion struct {
	qp        *QP
	cq        *CQ
	wc        ib.WC
	solicited bool
}

// AfterEnd runs f once the lease has ended, which for an overdue one is later.
func (l *Grant) AfterEnd(f func()) {
	if l.pending == nil {
		f()
		return
	}
	l.pending.waiters = append(l.pending.waiters, f)
}

// retryRevocation asks the borrower of an overdue lease whether it has finished.
func (l *Grant) retryRevocation() {
	if l.pending.ending {
		return
	}
	report := l.grantee.Revoke()
	if report.Busy {
		return
	}
	l.pending.ending = true
	l.addCompletions(report)
	// The caller may be in the middle of a packet, and ending may send some.
	l.From.adapter.net.Defer(loop.Func(func() { l.finishRevocation(report) }))
}

func (l *Grant) finishRevocation(report GrantReport) {
	o, from := l.pending, l.From
	if o.copying && from.req.paused {
		from.req.executed.setUnstarted(report.RequestsExecuted)
		from.req.paused = report.ExecutionInDoubt
	}
	if o.reserved != nil {
		l.returnReceive()
	}
	l.detach()
	l.pending = nil
	for _, c := range o.withheld {
		if !c.qp.destroyed() {
			c.qp.complete(c.cq, &c.wc, c.solicited)
		}
	}
	from.Doorbell()
	for _, waiter := range o.waiters {
		waiter()
	}
}

func (qp *QP) destroyed() bool { return qp.Sends == nil }

// returnReceive has the responder hold the reserved receive request for its next message.
func (l *Grant) returnReceive() {
	from, to := l.From, l.To
	if to.destroyed() || to.attr.State == ib.StateReset {
		return
	}
	if to.resp.hasRecv { // another sender's datagram took one, and could not be read
		to.completeRecv(&ib.WC{Status: ib.WCFlushErr}, false)
	}
	to.resp.recv, to.resp.hasRecv = *l.pending.reserved, true
	l.pending.returned = true
	switch {
	case to.attr.State == ib.StateError:
		to.completeRecv(&ib.WC{Status: ib.WCFlushErr}, false)
	case to.typ == ib.UD && !from.destroyed() && from.sending():
		// Other senders have used later receives, whose completions must follow this one's.
		from.runSends()
	}
}

// withhold keeps a completion until an overdue lease of the QP has ended, if that is needed.
func (qp *QP) withhold(cq *CQ, wc *ib.WC, solicited bool) bool {
	for _, l := range [...]*Grant{qp.outbound, qp.inbound} {
		if l == nil || l.pending == nil || !l.pending.copying {
			continue
		}
		o := l.pending
		followsReserved := qp == l.To && wc.Op >= ib.WCRecv && o.reserved != nil
		if wc.Status == ib.WCSuccess && !followsReserved {
			continue
		}
		at := len(o.withheld)
		if followsReserved && o.returned {
			at, o.returned = 0, false
		}
		o.withheld = slices.Insert(o.withheld, at, withheldCompletion{qp, cq, *wc, solicited})
		return true
	}
	return false
}

// postponeAtomic recalls the lease that has the adapter's atomics. If that is overdue, it has
// the requester send the packet again once the lease has ended, and reports true.
func (qp *QP) postponeAtomic(p *fabric.Packet) bool {
	l := qp.adapter.atomicsGrant
	if l == nil || qp.resp.executed.has(p.PSN) {
		return false
	}
	l.Revoke()
	if qp.adapter.atomicsGrant == nil {
		return false
	}
	requester, _ := qp.tracePeer(nil, new(wire.Headers))
	if requester == nil { // it is left to its ACK timeout
		qp.port().Dropf(p, "atomics on %v wait for one of %v to end", qp.adapter, l.From)
		return true
	}
	requester.rewind()
	requester.req.paused = true
	l.AfterEnd(func() {
		// Without a started request, it has been reset since and is paused for another reason.
		if requester.req.started.count > 0 {
			requester.Resume(0)
		}
	})
	return true
}
