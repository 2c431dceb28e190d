//go:build linux

package direct

// This file ends a grant, and works out from the journal what its owner has left undone. It follows
// the table of stages in docs/direct-path.md.

import (
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// Revoke implements hca.Grantee.
func (g *grant) Revoke() hca.GrantReport {
	g.stop()
	if g.pending != nil {
		g.checkPending()
	}
	if g.report.Busy {
		return g.report
	}
	g.qp.grant = nil
	if g.report.ExecutionInDoubt {
		g.qp.inDoubt = g
	}
	delete(g.qp.device.manager.grants, g.tag)
	delete(g.qp.device.grants, g)
	delete(g.peer.grants, g)
	return g.report
}

// stop takes the grant away, wherever its owner is, and unlocks the rings that it has locked. It
// does not wait, and calls nothing in the adapters, so it can run in the middle of their work.
func (g *grant) stop() {
	if g.stopped {
		return
	}
	g.stopped = true
	if g.watchdog != nil {
		g.watchdog.timer.Stop()
	}
	g.qp.slot.Tag.Store(0)
	// From here on the owner cannot change the stage. All that it can still do is the system call
	// of this stage, and compare-and-swaps on the rings.
	s := state(g.journal.State.And(^uint64(grantedBit)))
	g.stage = s.stage()
	g.reportTotals(g.journal.totalsAt(s))
	if s.mayBeInSystemCall() {
		g.journal.poisonArguments()
		g.checkOwner(s.owner())
	}
	g.report.Busy = g.pending != nil
	g.stopOtherSenders()
	g.unlockWorkQueues()
	g.reportCompletions()
	if !g.report.Busy {
		g.reportLastCall()
	}
}

// reportTotals starts the report with all that the owner has committed.
func (g *grant) reportTotals(t totals) {
	g.meter.advance(t)
	g.qp.device.manager.carried += g.meter.messages
	g.report = hca.GrantReport{
		Messages: uint32(t.Messages),
		PSNs:     int(t.PSNs & uint32(ib.MaxPSN)),
		Out:      g.meter.out,
		Back:     g.meter.back,
		Requests: g.meter.requests,
	}
	*g.recvCQ.events += t.RecvEvents
	*g.sendCQ.events += t.SendEvents
}

// stopOtherSenders stops the other grants to a UD QP if the owner has taken a receive whose completion
// is left to the engine. Theirs would overtake it once the receive queue is unlocked ("Receive order").
func (g *grant) stopOtherSenders() {
	isUnfinished := g.stage == copied || g.stage == pushingRecv || g.report.Busy && g.stage == copying
	if !isUnfinished || g.hw.To.Config().Type != ib.UD {
		return
	}
	for other := range g.peer.grants {
		if other.hw.To == g.hw.To && !other.stopped {
			other.stop()
			other.hw.RevokeSoon()
		}
	}
}

// unlockWorkQueues also removes from them what the owner has committed and not yet removed.
func (g *grant) unlockWorkQueues() {
	if g.stage >= copied {
		g.sends.ForceUnlock(g.tag, min(g.journal.Executed.Load(), maxBatch))
		g.recvs.ForceUnlock(g.tag, 1)
		g.recvs.ForceUnlock(g.tag|rxe.Advanced, 0)
		return
	}
	g.report.Copying = g.report.Busy
	g.sends.ForceUnlock(g.tag, 0)
	// A send may be filling its receive. If it has done so, an SRQ must not give that to another connection.
	sharesReceives := g.hw.To.Config().SRQ != nil && g.hw.To.Config().Type != ib.UD
	if (g.report.Copying || g.stage == copying && sharesReceives) && !g.journal.isAtMostOnce() {
		g.report.Reserved = g.recvs.ForceTake(g.tag)
	} else {
		g.recvs.ForceUnlock(g.tag, 0)
	}
}

// reportCompletions reports those of the last request that the owner has not seen through. The two
// CQs may be the same one, so each is looked at only in its own stage.
func (g *grant) reportCompletions() {
	j := g.journal
	if j.NeedsRecvWC != 0 && (g.stage == copied || g.stage == pushingRecv) {
		cqe := j.RecvCQE
		pushed := g.stage == pushingRecv && g.takeOverPush(g.recvCQ, &cqe)
		g.report.Recv = pendingCompletion(g.hw.Recv, cqe.WC, pushed)
		if !pushed {
			g.deliverFromJournal(&cqe, g.report.Recv.WC)
		}
		g.report.Recv.Solicited = j.Solicited != 0
	}
	if j.NeedsSendWC != 0 && g.stage >= copied && g.stage != notifyingSend {
		pushed := g.stage == pushingSend && g.takeOverPush(g.sendCQ, &rxe.CQE{WC: j.SendWC})
		g.report.Send = pendingCompletion(ib.WC{}, j.SendWC, pushed)
	}
}

// takeOverPush takes a CQ from an owner that was adding a completion, and reports whether the
// completion is in it.
func (g *grant) takeOverPush(cq grantCQ, cqe *rxe.CQE) (pushed bool) {
	if g.pending != nil {
		g.pending.pinned = cq.ring.Pin(g.tag, cqe)
		return true
	}
	wasLocked := cq.ring.ForceUnlock(g.tag, 0)
	return !wasLocked
}

// pendingCompletion fills in wc from a journal's completion, taking only what a sender has a say in.
func pendingCompletion(wc ib.WC, from rxe.WC, pushed bool) hca.PendingCompletion {
	wc.ID = from.ID
	wc.Op = from.Op
	wc.Len = from.Len
	wc.Imm = from.Imm
	wc.Flags = from.Flags & ib.WCWithImm
	return hca.PendingCompletion{WC: &wc, Pushed: pushed}
}

// reportLastCall reports what has come of the owner's last system call, which has ended.
func (g *grant) reportLastCall() {
	switch {
	case g.stage == copying && g.journal.isAtMostOnce():
		g.report.RequestsExecuted, g.report.ExecutionInDoubt = g.executedRequests()
	case g.stage == notifyingRecv:
		g.report.Recv = g.takeOverEvent(g.recvCQ)
	case g.stage == notifyingSend:
		g.report.Send = g.takeOverEvent(g.sendCQ)
	}
}

// takeOverEvent counts the event that the owner was raising, or else leaves it to the adapter.
func (g *grant) takeOverEvent(cq grantCQ) hca.PendingCompletion {
	if cq.delivered(g.journal.EventOffset.Load()) {
		*cq.events++
		return hca.PendingCompletion{}
	}
	return hca.PendingCompletion{Event: cq.exists()}
}

// executedRequests says how many of the requests that were being copied when the grant stopped have
// taken effect. An owner that is stopped with no result recorded may be before its call or after it,
// which leaves them in doubt ("At most once").
func (g *grant) executedRequests() (executed int, inDoubt bool) {
	s := g.journal.state() // first, since an owner records the result before it lets go
	executed = int(min(g.journal.Executed.Load(), maxBatch))
	if executed > 0 {
		return executed, false
	}
	return 0, s.hasOwner() && !g.statusOf(s.owner()).Dead()
}
