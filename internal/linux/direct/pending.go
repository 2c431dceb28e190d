//go:build linux

package direct

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
	"github.com/verbena-ib/verbena/internal/loop"
)

const (
	// spin is how long a recall looks at the journal for an owner that is running. It is all
	// the waiting that is done under the Loop.
	spin = 20 * time.Microsecond
	// An owner that goes on rings a doorbell. These pace the looks for one that stops instead.
	firstLook   = 200 * time.Microsecond
	slowestLook = 20 * time.Millisecond
	// longestCall is more CPU time than any one of the library's copies can take. A thread that
	// has run for longer, in a signal handler say, is in none that began before.
	longestCall = time.Second
)

// overdue is the state of a grant that has stopped while its owner may be inside a system call
// that began before the poison: it has no core, or waits for a page, or cannot be looked at.
// The fabric goes on meanwhile. hca's overdue lease and rxe's pin say what has to wait.
type overdue struct {
	thread procmem.Thread
	cpu    time.Duration // that the thread had used by then
	// shared is the real journal. It goes with its QP, so the grant works on a copy.
	shared   *journal
	pinned   bool // the CQ of the stage is
	reported bool // the first report has been given

	timer    *loop.Timer
	interval time.Duration
	unlist   func() // from what is waiting
}

// checkOwner makes the grant overdue, unless its owner is seen to be outside its call.
func (g *grant) checkOwner(t procmem.Thread) {
	for start := time.Now(); time.Since(start) < spin; {
		if g.journal.state().owner() != int(t) {
			return
		}
	}
	status := t.Status(g.qp.device.process.PID)
	if outsideCall(t, status) || g.journal.state().owner() != int(t) {
		return
	}
	net := g.qp.device.manager.net
	o := &overdue{thread: t, cpu: status.CPU, shared: g.journal, interval: firstLook}
	wait := cause.Wait{
		Who: g.qp.hw.String(), Since: time.Now(),
		For: fmt.Sprintf("its thread %d to finish a copy, for which it needs CPU time or a page of memory", t),
	}
	o.unlist = net.Causes.AddSource(func() []cause.Wait { return []cause.Wait{wait} })
	o.timer = net.NewTimer(func() {
		o.interval = min(2*o.interval, slowestLook)
		o.timer.Start(o.interval)
		g.lease.Revoke()
	})
	o.timer.Start(o.interval)
	g.overdue, g.journal = o, new(journal)
	g.copyJournal()
}

// outsideCall reports whether a thread is certainly in none of the library's system calls.
func outsideCall(t procmem.Thread, s procmem.Status) bool {
	switch s.State {
	case 'R': // it may have lost its core anywhere
		return false
	case 'T', 't', 'Z', 'X':
		return true
	}
	if t.Frozen() {
		return true
	}
	calls := []int{
		unix.SYS_SPLICE, unix.SYS_PREADV, unix.SYS_PWRITEV, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV,
	}
	call, err := t.BlockedIn()
	return err == nil && !slices.Contains(calls, call)
}

func (qp *QP) exists() bool { return qp.device.manager.qps[qp.hw] == qp }

// copyJournal brings an overdue grant's journal up to date, for as long as there is a real one.
// The state comes first, so that a copy without an owner has all that the owner wrote.
func (g *grant) copyJournal() {
	if !g.qp.exists() {
		return
	}
	from, to := g.overdue.shared, g.journal
	to.State.Store(from.State.Load())
	to.Landed.Store(from.Landed.Load())
	to.Event.Store(from.Event.Load())
	to.OnlyOnce, to.OwesRecv, to.OwesSend, to.Solicited = from.OnlyOnce, from.OwesRecv, from.OwesSend, from.Solicited
	to.Recv, to.Send = from.Recv, from.Send
}

// checkOverdue brings the report up to date.
func (g *grant) checkOverdue() {
	o, m := g.overdue, g.qp.device.manager
	if o.reported {
		g.report = hca.GrantReport{Busy: !g.callHasEnded()}
	}
	o.reported = true
	if g.report.Busy {
		if !slices.Contains(m.unfinished, g) {
			m.unfinished = append(m.unfinished, g)
		}
		return
	}
	m.unfinished = slices.DeleteFunc(m.unfinished, func(other *grant) bool { return other == g })
	o.timer.Stop()
	o.unlist()
	if g.qp.exists() {
		g.journal = o.shared
	}
	g.readResult()
	switch {
	case o.pinned && g.stage == pushingRecv:
		g.report.Recv = g.unpin(g.cqs[recvSide], g.recvCQ)
	case o.pinned:
		g.report.Send = g.unpin(g.cqs[sendSide], g.sendCQ)
	}
}

func (g *grant) callHasEnded() bool {
	o := g.overdue
	g.copyJournal()
	if g.journal.state().owner() != int(o.thread) {
		return true
	}
	status := o.thread.Status(g.qp.device.process.PID)
	return outsideCall(o.thread, status) || status.CPU-o.cpu >= longestCall
}

// unpin frees a CQ. If it has hidden completions, their event is owed.
func (g *grant) unpin(cq *CQ, ring *rxe.Ring) hca.PendingCompletion {
	if !cq.exists() || !ring.Unpin(g.tag) {
		return hca.PendingCompletion{}
	}
	return hca.PendingCompletion{WC: new(ib.WC), Pushed: true, Solicited: true}
}

// ForgetRevocations starts afresh the recalls that AfterRecalls waits for.
func (m *Manager) ForgetRevocations() { m.unfinished = nil }

// AfterRevocations reports whether any recall of a grant from or to the device has been left
// unfinished since ForgetRecalls. If so, it has done run when all of those grants have ended.
func (d *Device) AfterRevocations(done func()) bool {
	left := 0
	for _, g := range d.manager.unfinished {
		if g.qp.device != d && g.peer != d {
			continue
		}
		left++
		g.lease.AfterEnd(func() {
			left--
			if left == 0 {
				done()
			}
		})
	}
	return left > 0
}
