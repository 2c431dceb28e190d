package hca_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// callSite is a stack of one function.
type callSite string

func (s callSite) Key() string               { return string(s) }
func (s callSite) Frames() []sanitizer.Frame { return []sanitizer.Frame{{Function: string(s)}} }

const sanitizedDepth = 4 // of each send queue

// sanitizedRig is a rig whose ends belong to one sanitized program.
type sanitizedRig struct {
	*rig
	t       *testing.T
	program *hca.Program
	site    callSite // of the program's next calls
}

// sanitize runs a test in simulated time.
func sanitize(t *testing.T, seed uint64, test func(*sanitizedRig)) {
	synctest.Test(t, func(t *testing.T) {
		description, err := topology.FatTree(2, 1)
		if err != nil {
			t.Fatal(err)
		}
		c, err := cluster.Start(t.Context(), description, cluster.Options{Seed: seed, Reports: sanitizer.NewLog(nil)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(c.Close)
		r := &sanitizedRig{rig: &rig{t, c}, t: t, site: "main"}
		c.Net.Do(func() { r.program = c.Sanitizer.NewProgram(func() sanitizer.Stack { return r.site }) })
		test(r)
	})
}

func (r *sanitizedRig) pair(typ ib.QPType, tweaks ...tweak) (a, b *end) {
	adopt := func(e *end, c *hca.QPConfig) {
		cq, err := e.adapter.NewCQ(hca.Local{}, hca.CQConfig{Depth: 16, Program: r.program})
		r.must(err)
		e.cq = cq
		c.SendCQ = cq
		c.RecvCQ = cq
		c.Program = r.program
		c.Caps.SendWRs = sanitizedDepth
	}
	a = r.newEnd(0, typ, adopt)
	b = r.newEnd(1, typ, adopt)
	connect(a, b, tweaks...)
	return a, b
}

// offer makes one post of some requests.
func (e *end) offer(admission hca.Admission, wrs ...ib.SendWR) (refused int, err error) {
	e.Net.Do(func() {
		for _, wr := range wrs {
			e.must(e.qp.Sends.(*hca.LocalSends).Post(&wr))
		}
		refused, err = e.qp.Admit(admission)
	})
	return refused, err
}

// admit makes one post, which must succeed.
func (e *end) admit(wrs ...ib.SendWR) {
	e.Helper()
	_, err := e.offer(hca.AdmitSome, wrs...)
	e.must(err)
}

func (r *sanitizedRig) wait() { r.Net.Do(func() { r.program.Waits() }) }

func (r *sanitizedRig) wantReports(want ...sanitizer.Kind) []sanitizer.Report {
	r.Helper()
	reports := r.Sanitizer.Log.Reports()
	isOfKind := func(report sanitizer.Report, kind sanitizer.Kind) bool { return report.Kind == kind }
	if !slices.EqualFunc(reports, want, isOfKind) {
		r.Fatalf("the reports are %v, want %v", reports, want)
	}
	return reports
}

// hasTaken reports whether one of the liberties that have been taken has some words.
func (r *sanitizedRig) hasTaken(words string) (taken bool) {
	r.Net.Do(func() { taken = strings.Contains(strings.Join(r.Sanitizer.Liberties(), "\n"), words) })
	return taken
}

// delayOf posts a write, and returns how long it takes to complete, rounded up to a step.
func delayOf(a, b *end, step time.Duration) (delay time.Duration) {
	a.admit(a.request(ib.OpWrite, b, 8))
	for ; a.poll() == nil; delay += step {
		elapse(step)
	}
	return delay
}

func TestARequestStartsWhenItsProgramWaits(t *testing.T) {
	for name, start := range map[string]func(*sanitizedRig, *end){
		"waiting":         func(r *sanitizedRig, _ *end) { r.wait() },
		"querying the QP": func(r *sanitizedRig, e *end) { r.Net.Do(func() { e.qp.Query() }) },
		"using the CQ":    func(r *sanitizedRig, e *end) { r.Net.Do(e.cq.StartHeld) },
	} {
		sanitize(t, 1, func(r *sanitizedRig) {
			a, b := r.pair(ib.RC)
			b.buf[0] = 7
			a.admit(a.request(ib.OpRead, b, 8))
			elapse(time.Millisecond)
			if a.poll() != nil || a.buf[0] != 0 {
				r.t.Errorf("the read has not waited for %s", name)
			}
			start(r, a)
			if a.poll() == nil || a.buf[0] != 7 {
				r.t.Errorf("%s has not started the read", name)
			}
			r.wantReports()
		})
	}
}

func TestTheDelayShrinksWhileItRunsOutAndGrowsBack(t *testing.T) {
	sanitize(t, 1, func(r *sanitizedRig) {
		a, b := r.pair(ib.RC)
		wantDelay := func(when string, least, step time.Duration) {
			if got := delayOf(a, b, step); got < least || got > least*5/4+step {
				r.t.Errorf("%s the delay is %v, want %v and up to a quarter more", when, got, least)
			}
		}
		wantDelay("at first", 50*time.Millisecond, time.Millisecond)
		if second := delayOf(a, b, time.Millisecond); second > 32*time.Millisecond {
			r.t.Errorf("the second delay is %v", second)
		}
		for range 30 {
			delayOf(a, b, 100*time.Microsecond)
		}
		wantDelay("in the end", 30*time.Microsecond, time.Microsecond)
		elapse(time.Minute)
		wantDelay("after a rest", 50*time.Millisecond, time.Millisecond)
	})
}

func TestOnlyACallThatIsOftenDelayedSkipsDelays(t *testing.T) {
	sanitize(t, 1, func(r *sanitizedRig) {
		a, b := r.pair(ib.RC)
		countDelayed := func(posts int) (delayed int) {
			for range posts {
				if delayOf(a, b, time.Millisecond) > 0 {
					delayed++
				}
			}
			return delayed
		}
		if n := countDelayed(200); n != 200 {
			r.t.Errorf("%d of the first 200 posts are delayed", n)
		}
		if n := countDelayed(1000); n < 200 || n > 300 {
			r.t.Errorf("%d of the next 1000 are delayed, want one in four", n)
		}
		r.site = "elsewhere"
		if n := countDelayed(100); n != 100 {
			r.t.Errorf("%d of a new call's first 100 are delayed", n)
		}
		r.wait()
		if n := countDelayed(100); n != 100 {
			r.t.Errorf("%d of the 100 after a wait are delayed", n)
		}
	})
}

func TestTheQPThatWasPostedToLastGoesFirst(t *testing.T) {
	for name, pass := range map[string]func(*sanitizedRig){
		"waits":  (*sanitizedRig).wait,
		"sleeps": func(*sanitizedRig) { elapse(63 * time.Millisecond) }, // one delay, but not two
	} {
		t.Run(name, func(t *testing.T) {
			sanitize(t, 1, func(r *sanitizedRig) {
				data, dataPeer := r.pair(ib.RC)
				flag, flagPeer := r.pair(ib.RC)
				data.admit(data.request(ib.OpWrite, dataPeer, 8))
				flag.admit(flag.request(ib.OpWrite, flagPeer, 8))
				pass(r)
				flag.want(ib.WCSuccess)
				data.want()
				pass(r)
				data.want(ib.WCSuccess)
				if !r.hasTaken("earlier on another QP") {
					r.t.Error("the liberty is not listed")
				}
			})
		})
	}
}

func TestAWriteOvertakesAReadUnlessItHasAFence(t *testing.T) {
	const old, written = 1, 2
	for flags, want := range map[ib.SendFlags]byte{0: written, ib.SendFence: old} {
		sanitize(t, 1, func(r *sanitizedRig) {
			a, b := r.pair(ib.RC)
			b.buf[0] = old
			a.buf[8] = written
			write := a.request(ib.OpWrite, b, 8)
			write.SGEs[0].Addr = 8
			write.Flags |= flags
			a.admit(a.request(ib.OpRead, b, 8), write)
			r.wait()
			a.want(ib.WCSuccess, ib.WCSuccess)
			if a.buf[0] != want || r.hasTaken("overtake") != (want == written) {
				r.t.Errorf("with the flags %#x the read has fetched %d, want %d", flags, a.buf[0], want)
			}
			r.wantReports() // nothing proves which the program wanted
		})
	}
}

func TestSendingWhatAReadFetchesNeedsAFence(t *testing.T) {
	for name, c := range map[string]struct {
		between, own ib.SendFlags
		fetched      byte
		arrives      byte
		reports      []sanitizer.Kind
	}{
		"no fence":                    {fetched: 7, reports: []sanitizer.Kind{sanitizer.MissingFence}},
		"its own fence":               {own: ib.SendFence, fetched: 7, arrives: 7},
		"a fence in between":          {between: ib.SendFence, fetched: 7, arrives: 7},
		"a read that changes nothing": {},
	} {
		t.Run(name, func(t *testing.T) {
			sanitize(t, 1, func(r *sanitizedRig) {
				a, b := r.pair(ib.RC)
				b.buf[0] = c.fetched
				write := a.request(ib.OpWrite, b, 8)
				write.RemoteAddr = 8
				write.Flags |= c.own
				a.admit(a.request(ib.OpRead, b, 8), ib.SendWR{Op: ib.OpWrite, Flags: c.between}, write)
				r.wait()
				a.want(ib.WCSuccess, ib.WCSuccess)
				if b.buf[8] != c.arrives {
					r.t.Errorf("%d has arrived, want %d", b.buf[8], c.arrives)
				}
				r.wantReports(c.reports...)
			})
		})
	}
}

func TestReadsBeyondTheRespondersLimitFail(t *testing.T) {
	sanitize(t, 1, func(r *sanitizedRig) {
		a, b := r.pair(ib.RC, func(_, b *ib.QPAttr) { b.DestRdAtomic = 2 })
		read := a.request(ib.OpRead, b, 8)
		a.admit(read, read)
		r.wait()
		a.want(ib.WCSuccess, ib.WCSuccess)
		a.admit(read, read, read)
		r.wait()
		a.want(ib.WCSuccess, ib.WCSuccess, ib.WCRemoteInvalidErr)
		r.wantReports(sanitizer.TooManyReads)
	})
}

func TestTheEndOfAWriteLandsFirstOnlyWithRelaxedOrdering(t *testing.T) {
	const size = 4096
	for _, relaxed := range []bool{false, true} {
		sanitize(t, 1, func(r *sanitizedRig) {
			a, b := r.pair(ib.RC)
			r.do(func() (err error) {
				b.mr, err = b.adapter.Register(hca.Region{
					PD: b.pd, Space: &mem.Buffer{B: b.buf}, Len: size, Access: allRights, Relaxed: relaxed,
				})
				return err
			})
			b.key = b.mr.Key()
			fill(a.buf, 1)
			a.admit(a.request(ib.OpWrite, b, size))
			r.wait()
			hasStart := b.buf[0] == a.buf[0]
			hasEnd := b.buf[size-1] == a.buf[size-1]
			if !hasEnd || hasStart == relaxed {
				r.t.Errorf("relaxed: %v; the start has landed: %v, and the end: %v", relaxed, hasStart, hasEnd)
			}
			r.wait()
			a.want(ib.WCSuccess)
			if !bytes.Equal(b.buf[:size], a.buf[:size]) {
				r.t.Error("the bytes differ after the completion")
			}
		})
	}
}

func TestAPlaceComesBackWhenALaterCompletionIsPolled(t *testing.T) {
	sanitize(t, 1, func(r *sanitizedRig) {
		a, b := r.pair(ib.RC)
		quiet := ib.SendWR{Op: ib.OpWrite}
		wantRoom := func(when string, room int, why string) {
			refused, err := a.offer(hca.AdmitSome, slices.Repeat([]ib.SendWR{quiet}, room+1)...)
			if refused != 1 || !errors.Is(err, syscall.ENOMEM) || !strings.Contains(err.Error(), why) {
				r.t.Errorf("%s, %d of %d are refused: %v", when, refused, room+1, err)
			}
		}
		a.admit(quiet, quiet, a.request(ib.OpWrite, b, 8), quiet)
		r.wait()
		wantRoom("before the poll", 0, "have not been polled")
		a.want(ib.WCSuccess)
		wantRoom("after the poll", 3, "none of the requests in it is signalled")
		r.wait()
		wantRoom("once all have been carried out", 0, "none of the requests in it is signalled")
		r.wantReports(sanitizer.SendQueueOverflow)

		a.modify(ib.QPAttr{State: ib.StateReset}, 0)
		a.raise(a.attrTo(b), ib.StateRTS)
		wantRoom("after a reset", sanitizedDepth, "has no room")
	})
}

func TestWhatBecomesOfAPostThatDoesNotFit(t *testing.T) {
	const posted = sanitizedDepth + 1
	for admission, completed := range map[hca.Admission]int{
		hca.AdmitSome:      sanitizedDepth,
		hca.AdmitAllOrNone: 0,
		hca.AdmitAll:       posted,
	} {
		sanitize(t, 1, func(r *sanitizedRig) {
			a, b := r.pair(ib.RC)
			refused, err := a.offer(admission, slices.Repeat([]ib.SendWR{a.request(ib.OpWrite, b, 8)}, posted)...)
			if refused != posted-completed || !errors.Is(err, syscall.ENOMEM) {
				r.t.Errorf("admission %d refuses %d: %v", admission, refused, err)
			}
			elapse(time.Second)
			a.want(slices.Repeat([]ib.WCStatus{ib.WCSuccess}, completed)...)
			r.wantReports(sanitizer.SendQueueOverflow)
		})
	}
}

// deregister destroys an end's region, as its verb does.
func (r *sanitizedRig) deregister(e *end) {
	r.Net.Do(func() {
		r.program.NoteDestroy(e.mr)
		e.mr.Destroy()
	})
}

func TestOnlyAnObjectThatGoesAfterThePostIsDestroyedInFlight(t *testing.T) {
	sanitize(t, 1, func(r *sanitizedRig) {
		a, b := r.pair(ib.RC)
		r.deregister(b)
		a.admit(a.request(ib.OpWrite, b, 8))
		r.wait()
		a.want(ib.WCRemoteAccessErr)
		r.wantReports()

		a, b = r.pair(ib.RC)
		a.admit(a.request(ib.OpWrite, b, 8))
		r.deregister(b)
		r.wait()
		a.want(ib.WCRemoteAccessErr)
		r.wantReports(sanitizer.DestroyedInFlight)
	})
}

func TestAReportNamesTheCallThatPostedItsReceive(t *testing.T) {
	sanitize(t, 1, func(r *sanitizedRig) {
		a, b := r.pair(ib.RC)
		for _, c := range []struct {
			site callSite
			sges []ib.SGE
		}{{"first", nil}, {"second", []ib.SGE{b.sge(0, 8)}}, {"third", nil}} {
			r.site = c.site
			r.Net.Do(b.qp.NoteRecvs)
			b.recv(0, c.sges...)
		}
		r.deregister(b)
		a.admit(ib.SendWR{Op: ib.OpSend}, a.request(ib.OpSend, b, 8))
		r.wait()
		if place, _ := r.wantReports(sanitizer.DestroyedInFlight)[0].Place(); place.Function != "second" {
			r.t.Errorf("the receive was posted by %v", place)
		}
	})
}

func TestOnlyUndefinedFieldsAreScrambled(t *testing.T) {
	const size, grhSize = 8, 40
	imm := ib.Immediate{1, 2, 3, 4}
	for seed := range uint64(5) {
		sanitize(t, seed, func(r *sanitizedRig) {
			exchange := func(typ ib.QPType, op ib.WROpcode) (a *end, sent, got ib.WC) {
				a, b := r.pair(typ)
				b.recv(1, b.sge(0, size+grhSize))
				wr := a.request(op, b, size)
				wr.Imm = imm
				a.admit(wr)
				r.wait()
				return a, a.want(ib.WCSuccess)[0], b.want(ib.WCSuccess)[0]
			}
			a, sent, got := exchange(ib.RC, ib.OpSend)
			if sent.Op != ib.WCSend || sent.QP != a.qp.Num() || sent.Len == size {
				r.t.Errorf("a send completes as %+v", sent)
			}
			namesSender := got.SLID == a.port.LID(0) || got.SrcQP == a.qp.Num()
			if got.ID != 1 || got.Len != size || got.Imm == (ib.Immediate{}) || namesSender || got.PKeyIndex == 0 {
				r.t.Errorf("a connected receive completes as %+v", got)
			}
			a, _, got = exchange(ib.UD, ib.OpSendImm)
			if got.Len != size+grhSize || got.Imm != imm || got.SLID != a.port.LID(0) || got.SrcQP != a.qp.Num() {
				r.t.Errorf("a datagram's receive completes as %+v", got)
			}
		})
	}
}

func TestAFailedCompletionKeepsOnlyItsIDStatusAndQP(t *testing.T) {
	sanitize(t, 1, func(r *sanitizedRig) {
		a, b := r.pair(ib.RC)
		a.recv(1)
		send := a.request(ib.OpSend, b, 8)
		send.ID = 2
		a.admit(send)
		a.modify(ib.QPAttr{State: ib.StateError}, 0)
		for _, wc := range a.want(ib.WCFlushErr, ib.WCFlushErr) {
			looksLikeRecv := wc.Op >= ib.WCRecv
			if wc.QP != a.qp.Num() || looksLikeRecv != (wc.ID == 2) || wc.Len == 0 {
				r.t.Errorf("a request is flushed as %+v", wc)
			}
		}
	})
}

func TestASeedDecidesDelaysAndScrambledValues(t *testing.T) {
	choices := func(seed uint64) (all []string) {
		sanitize(t, seed, func(r *sanitizedRig) {
			a, b := r.pair(ib.RC)
			for range 4 {
				delay := delayOf(a, b, 100*time.Microsecond)
				a.admit(a.request(ib.OpWrite, b, 8))
				r.wait()
				all = append(all, fmt.Sprint(delay, a.poll()))
			}
		})
		return all
	}
	first := choices(1)
	if again := choices(1); !slices.Equal(again, first) {
		t.Errorf("one seed gives both\n%v\nand\n%v", first, again)
	}
	if slices.Equal(choices(2), first) {
		t.Errorf("two seeds give %v", first)
	}
}
