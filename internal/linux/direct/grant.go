//go:build linux

package direct

import (
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// grant is a lease in the library's hands.
type grant struct {
	qp      *QP
	peer    *Device
	lease   *hca.Grant
	journal *journal
	tag     rxe.Tag

	sends, sendCQ, recvs, recvCQ *rxe.Ring
	cqs                          [2]*CQ // by side

	meter meter

	stopped  bool
	stage    stage // at which it stopped
	report   hca.GrantReport
	overdue  *overdue
	watchdog *watchdog
}

// side is one of a request's two completions, in the order of totals.Events.
type side int

const (
	recvSide side = iota
	sendSide
)

// Revoke implements hca.Borrower.
func (g *grant) Revoke() hca.GrantReport {
	g.stop()
	own := g.qp.device
	if g.overdue != nil {
		g.checkOverdue()
	}
	if g.report.Busy {
		return g.report
	}
	g.qp.grant = nil
	if g.report.ExecutionInDoubt {
		g.qp.doubt = g
	}
	delete(own.manager.grants, g.tag)
	delete(own.grants, g)
	delete(g.peer.grants, g)
	return g.report
}

// inSystemCall reports whether the owner may be in a call that stores something.
func (s state) inSystemCall() bool {
	at := s.stage()
	return s.owner() != 0 && at != idle && at != copied && at != recvDone
}

// stop takes the grant away, wherever its owner is, and frees the rings that it holds. It does
// not wait, and calls nothing in the adapters, so it can run in the middle of their work.
func (g *grant) stop() {
	if g.stopped {
		return
	}
	g.stopped = true
	if g.watchdog != nil {
		g.watchdog.timer.Stop()
	}
	j := g.journal
	g.qp.slot.Tag.Store(0)
	// From here on the owner cannot change the stage. All that it can still do is
	// the system call of this stage, and compare-and-swaps on the rings.
	s := state(j.State.And(^uint64(granted)))
	g.stage = s.stage()
	g.book(j.totalsAt(s))
	if s.inSystemCall() {
		// This stops a call that has not begun. One that has cannot be stopped.
		j.IOV[0].Len.Or(poison)
		j.IOV[1].Len.Or(poison)
		j.Event.Or(poison)
		g.checkOwner(procmem.Thread(s.owner()))
	}
	g.report.Busy = g.overdue != nil
	g.freeWorkQueues()
	g.oweCompletions()
	if !g.report.Busy {
		g.readResult()
	}
}

// book starts the report with all that was done before the last request.
func (g *grant) book(t totals) {
	g.meter.advance(t)
	g.qp.device.manager.carried += g.meter.messages
	g.report = hca.GrantReport{
		Messages: uint32(t.Messages),
		PSNs:     int(t.PSNs & uint64(ib.MaxPSN)),
		Out:      g.meter.out,
		Back:     g.meter.back,
	}
	for i, cq := range g.cqs {
		*cq.raised += uint32(t.Events[i])
	}
}

func (g *grant) freeWorkQueues() {
	if g.stage >= copied {
		g.sends.FreeFrom(g.tag, g.journal.Landed.Load())
		g.recvs.FreeFrom(g.tag, 1)
		return
	}
	g.report.Copying = g.report.Busy
	g.sends.FreeFrom(g.tag, 0)
	if g.report.Copying && g.journal.OnlyOnce == 0 { // a send, which may be filling its receive
		g.report.Reserved = g.recvs.TakeFrom(g.tag)
	} else {
		g.recvs.FreeFrom(g.tag, 0)
	}
}

// oweCompletions reports those of the last request that the owner has not seen through. The two
// CQs may be one, so each is asked only in its own stage.
func (g *grant) oweCompletions() {
	j, at := g.journal, g.stage
	if j.OwesRecv != 0 && (at == copied || at == pushingRecv) {
		g.report.Recv = owed(g.lease.Recv, j.Recv, at == pushingRecv && g.pushed(g.recvCQ, j.Recv))
		g.report.Recv.Solicited = j.Solicited != 0
	}
	if j.OwesSend != 0 && at >= copied && at != notifyingSend {
		g.report.Send = owed(ib.WC{}, j.Send, at == pushingSend && g.pushed(g.sendCQ, j.Send))
	}
}

// pushed takes a CQ from an owner that was adding a completion, and reports whether that is in.
func (g *grant) pushed(cq *rxe.Ring, wc rxe.WC) bool {
	if g.overdue == nil {
		return !cq.FreeFrom(g.tag, 0)
	}
	g.overdue.pinned = cq.Pin(g.tag, wc)
	return true
}

// owed takes from a journal's completion only what a sender has a say in.
func owed(wc ib.WC, from rxe.WC, pushed bool) hca.PendingCompletion {
	wc.ID, wc.Op, wc.Len, wc.Imm, wc.Flags = from.ID, from.Op, from.Len, from.Imm, from.Flags&ib.WCWithImm
	return hca.PendingCompletion{WC: &wc, Pushed: pushed}
}

// readResult reports what has come of the owner's last system call, which has ended.
func (g *grant) readResult() {
	switch {
	case g.stage == copying && g.journal.OnlyOnce != 0:
		g.report.RequestsExecuted, g.report.ExecutionInDoubt = g.outcome()
	case g.stage == notifyingRecv:
		g.report.Recv = g.owedEvent(g.cqs[recvSide])
	case g.stage == notifyingSend:
		g.report.Send = g.owedEvent(g.cqs[sendSide])
	}
}

// owedEvent counts the event that the owner was raising, or else leaves it to the adapter.
func (g *grant) owedEvent(cq *CQ) hca.PendingCompletion {
	if cq.delivered(g.journal.Event.Load()) {
		*cq.raised++
		return hca.PendingCompletion{}
	}
	return hca.PendingCompletion{Event: cq.exists()}
}

func (cq *CQ) exists() bool { return cq.device.manager.cqs[cq.hw] == cq }

// outcome says what became of the requests that were being copied when the grant
// stopped. A thread that is stopped as its call returns has not said so yet.
func (g *grant) outcome() (placed int, inDoubt bool) {
	owner := procmem.Thread(g.journal.state().owner())
	placed = int(min(g.journal.Landed.Load(), hca.MaxSGEs))
	if placed > 0 {
		return placed, false
	}
	return 0, owner != 0 && !owner.Status(g.qp.device.process.PID).Dead()
}
