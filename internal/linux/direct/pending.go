//go:build linux

package direct

// This file finishes a revocation that finds the owner possibly inside a system call.

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/loop"
)

const (
	// ownerSpin is how long a revocation watches the journal for a running owner to let go. It is
	// all the waiting that is done under the Loop ("No waiting").
	ownerSpin = 20 * time.Microsecond
	// An owner that goes on rings a doorbell. These pace the polling for one that stops instead.
	firstPollInterval = 200 * time.Microsecond
	maxPollInterval   = 20 * time.Millisecond
	// longestCall is more CPU time than any one of the library's copies can take. A thread that
	// has run for longer, in a signal handler say, is in none that began before.
	longestCall = time.Second
)

// pendingRevocation is the state of a grant that has stopped while its owner may be inside a system
// call that began before the poison: it has no core, or waits for a page, or cannot be looked at.
// The fabric goes on meanwhile. Package hca, and rxe.Ring.Pin, hold back what the call could harm.
type pendingRevocation struct {
	owner   procmem.Thread
	cpuTime time.Duration // that the owner had used when the grant stopped
	// shared is the real journal. That goes when its QP does, so the grant works on a copy.
	shared   *journal
	pinned   bool // the CQ that the owner was pushing to has a pinned entry
	reported bool // Revoke has returned its first report

	timer      *loop.Timer
	interval   time.Duration
	removeWait func() // takes it out of what `verbena why` lists
}

func (g *grant) statusOf(t procmem.Thread) procmem.Status {
	return t.Status(g.qp.device.process.PID)
}

// checkOwner makes the revocation pending, unless the owner is seen to be outside its call.
func (g *grant) checkOwner(owner procmem.Thread) {
	hasLetGo := func() bool { return g.journal.state().owner() != owner }
	for start := time.Now(); time.Since(start) < ownerSpin; {
		if hasLetGo() {
			return
		}
	}
	status := g.statusOf(owner)
	if !outsideCall(owner, status) && !hasLetGo() {
		g.startPending(owner, status.CPU)
	}
}

func (g *grant) startPending(owner procmem.Thread, cpuTime time.Duration) {
	net := g.qp.device.manager.net
	p := &pendingRevocation{owner: owner, cpuTime: cpuTime, shared: g.journal, interval: firstPollInterval}
	wait := cause.Wait{
		Who:   g.qp.hw.String(),
		For:   fmt.Sprintf("its thread %d to finish a copy, for which it needs CPU time or a page of memory", owner),
		Since: time.Now(),
	}
	p.removeWait = net.Causes.AddSource(func() []cause.Wait { return []cause.Wait{wait} })
	p.timer = net.NewTimer(func() {
		p.interval = min(2*p.interval, maxPollInterval)
		p.timer.Start(p.interval)
		g.hw.Revoke()
	})
	p.timer.Start(p.interval)
	g.pending = p
	g.journal = new(journal)
	g.copyJournal()
}

// outsideCall reports whether a thread is certainly in none of the library's system calls.
func outsideCall(t procmem.Thread, status procmem.Status) bool {
	switch status.State {
	case 'R': // runnable, so it may have lost its core anywhere
		return false
	case 'T', 't', 'Z', 'X': // stopped, traced or dead
		return true
	}
	if t.Frozen() {
		return true
	}
	libraryCalls := []int{
		unix.SYS_SPLICE, unix.SYS_PREADV, unix.SYS_PWRITEV,
		unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV,
	}
	call, err := t.BlockedIn()
	return err == nil && !slices.Contains(libraryCalls, call)
}

// copyJournal brings the grant's copy of the journal up to date, for as long as there is a real
// one. The state comes first, so that a copy without an owner has all that the owner wrote.
func (g *grant) copyJournal() {
	if !g.qp.exists() {
		return
	}
	from := g.pending.shared
	to := g.journal
	to.State.Store(from.State.Load())
	to.Executed.Store(from.Executed.Load())
	to.EventOffset.Store(from.EventOffset.Load())
	to.AtMostOnce = from.AtMostOnce
	to.NeedsRecvWC = from.NeedsRecvWC
	to.NeedsSendWC = from.NeedsSendWC
	to.Solicited = from.Solicited
	to.RecvCQE = from.RecvCQE
	to.SendWC = from.SendWC
}

// checkPending brings the report up to date. The first one is what stop has left.
func (g *grant) checkPending() {
	m := g.qp.device.manager
	if g.pending.reported {
		g.report = hca.GrantReport{Busy: !g.callHasEnded()}
	}
	g.pending.reported = true
	if !g.report.Busy {
		g.finishPending()
	} else if !slices.Contains(m.pending, g) {
		m.pending = append(m.pending, g)
	}
}

func (g *grant) callHasEnded() bool {
	p := g.pending
	g.copyJournal()
	if g.journal.state().owner() != p.owner {
		return true
	}
	status := g.statusOf(p.owner)
	return outsideCall(p.owner, status) || status.CPU-p.cpuTime >= longestCall
}

func (g *grant) finishPending() {
	p := g.pending
	m := g.qp.device.manager
	m.pending = slices.DeleteFunc(m.pending, func(other *grant) bool { return other == g })
	p.timer.Stop()
	p.removeWait()
	if g.qp.exists() {
		g.journal = p.shared
	}
	g.reportLastCall()
	switch {
	case p.pinned && g.stage == pushingRecv:
		g.report.Recv = g.unpin(g.recvCQ)
	case p.pinned:
		g.report.Send = g.unpin(g.sendCQ)
	}
}

// unpin unlocks a CQ. If the pin has hidden completions, the adapter has to raise their event.
func (g *grant) unpin(cq grantCQ) hca.PendingCompletion {
	if !cq.exists() {
		return hca.PendingCompletion{}
	}
	hidden := cq.ring.Unpin(g.tag)
	if !hidden {
		return hca.PendingCompletion{}
	}
	// The completion is a placeholder: Pushed means that only the event is raised.
	return hca.PendingCompletion{WC: new(ib.WC), Pushed: true, Solicited: true}
}

// ForgetRevocations is called before each command, so that its answer waits only for the
// revocations that it has caused itself; see AfterRevocations.
func (m *Manager) ForgetRevocations() { m.pending = nil }

// AfterRevocations reports whether any revocation of a grant from or to the device, since
// ForgetRevocations, is still pending. If so, done is called when all of those have finished.
func (d *Device) AfterRevocations(done func()) bool {
	left := 0
	for _, g := range d.manager.pending {
		if g.qp.device != d && g.peer != d {
			continue
		}
		left++
		g.hw.AfterEnd(func() {
			left--
			if left == 0 {
				done()
			}
		})
	}
	return left > 0
}
