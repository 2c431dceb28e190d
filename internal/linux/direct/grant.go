//go:build linux

package direct

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/fabric"
	"github.com/verbena-ib/verbena/internal/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// grant is a lease in the library's hands.
type grant struct {
	qp      *QP
	peer    *Device
	lease   *hca.Lease
	journal *journal
	tag     rxe.Tag

	sends, sendCQ, recvs, recvCQ *rxe.Ring
	cqs                          [2]*CQ // in the order of totals.Events

	stopped bool
	report  hca.Report
}

// Surrender implements hca.Borrower.
func (g *grant) Surrender() hca.Report {
	g.stop()
	own := g.qp.device
	if g.qp.grant = nil; g.report.InDoubt {
		g.qp.doubt = g
	}
	delete(own.manager.grants, g.tag)
	delete(own.grants, g)
	delete(g.peer.grants, g)
	own.manager.carried += uint64(g.report.Messages)
	return g.report
}

// stop takes the grant away, wherever its owner is, and frees the rings that it
// holds. It calls nothing in the adapters, so it can run in the middle of their work.
func (g *grant) stop() {
	if g.stopped {
		return
	}
	g.stopped = true
	j := g.journal
	g.qp.slot.Tag.Store(0)
	// From here on the owner cannot change the stage. All that it can still do is
	// the system call of this stage, and compare-and-swaps on the rings.
	s := state(j.State.And(^uint64(granted)))
	at := s.stage()
	if s.owner() != 0 && at != idle && at != copied && at != recvDone {
		j.IOV[0].Len.Or(poison)
		j.IOV[1].Len.Or(poison)
		j.Event.Or(poison)
		g.awaitCall(procmem.Thread(s.owner()))
	}

	t := j.Totals[s&totalsBit/totalsBit]
	g.report = hca.Report{
		Messages: uint32(t.Messages), PSNs: int(t.PSNs & uint64(ib.MaxPSN)),
		Out:  fabric.Traffic{Packets: t.OutPackets, Words: t.OutWords},
		Back: fabric.Traffic{Packets: t.BackPackets, Words: t.BackWords},
	}
	var done uint32
	if at >= copied {
		done = 1
	}
	g.sends.FreeFrom(g.tag, done*j.Landed.Load())
	g.recvs.FreeFrom(g.tag, done)
	if at == copying && j.OnlyOnce != 0 {
		g.report.Placed, g.report.InDoubt = g.outcome()
	}
	for i, notifying := range [...]stage{notifyingRecv, notifyingSend} {
		if *g.cqs[i].raised += uint32(t.Events[i]); at != notifying {
			continue
		} else if g.cqs[i].delivered(j.Event.Load()) {
			*g.cqs[i].raised++
		} else {
			*[...]*hca.Owed{&g.report.Recv, &g.report.Send}[i] = hca.Owed{Event: true}
		}
	}
	// The two CQs may be one, so each is asked only in its own stage.
	if j.OwesRecv != 0 && (at == copied || at == pushingRecv) {
		g.report.Recv = owed(g.lease.Recv, j.Recv, at == pushingRecv && !g.recvCQ.FreeFrom(g.tag, 0))
		g.report.Recv.Solicited = j.Solicited != 0
	}
	if j.OwesSend != 0 && at >= copied && at != notifyingSend {
		g.report.Send = owed(hca.WC{}, j.Send, at == pushingSend && !g.sendCQ.FreeFrom(g.tag, 0))
	}
}

// owed takes from a journal's completion only what a sender has a say in.
func owed(wc hca.WC, from rxe.WC, pushed bool) hca.Owed {
	wc.ID, wc.Op, wc.Len, wc.Imm, wc.Flags = from.ID, from.Op, from.Len, from.Imm, from.Flags&hca.WithImm
	return hca.Owed{WC: &wc, Pushed: pushed}
}

// outcome says what became of the requests that were being copied when the grant
// stopped. A thread that is stopped as its call returns has not said so yet.
func (g *grant) outcome() (placed int, inDoubt bool) {
	owner := procmem.Thread(g.journal.state().owner())
	if placed = int(min(g.journal.Landed.Load(), hca.MaxSGEs)); placed > 0 {
		return placed, false
	}
	return 0, owner != 0 && !owner.Status(g.qp.device.process.PID).Dead()
}

// longestCall is more CPU time than any one of the library's copies can take.
// A thread that has run for longer, in a signal handler say, is in none that
// began before.
const longestCall = time.Second

// awaitCall returns once a thread is in no copy that began before the poison.
func (g *grant) awaitCall(t procmem.Thread) {
	const spin = 20 * time.Microsecond
	released := func() bool { return g.journal.state().owner() != int(t) }
	for start := time.Now(); time.Since(start) < spin; {
		if released() {
			return
		}
	}
	pid := g.qp.device.process.PID
	first := t.Status(pid)
	for now := first; !released() && !outsideCopy(t, now) && now.CPU-first.CPU < longestCall; now = t.Status(pid) {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(spin))), nil) // leaves it the core
	}
}

func outsideCopy(t procmem.Thread, s procmem.Status) bool {
	switch s.State {
	case 'R':
		return false
	case 'T', 't', 'Z', 'X':
		return true
	}
	call, err := t.BlockedIn()
	return err == nil && !slices.Contains([]int{unix.SYS_SPLICE, unix.SYS_PREADV, unix.SYS_PWRITEV, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV}, call)
}
