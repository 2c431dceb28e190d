package hca_test

import (
	"bytes"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/mem"
)

// sink is memory of any size that keeps nothing, and counts what is written to it.
type sink struct{ written int }

func (*sink) Read([]byte, ib.Addr) error { return nil }

func (s *sink) Write(p []byte, _ ib.Addr) error {
	s.written += len(p)
	return nil
}

// useSpace makes a space the end's registered memory.
func (e *end) useSpace(space mem.Space, size int) {
	e.do(func() (err error) {
		e.mr, err = e.adapter.Register(hca.Region{PD: e.pd, Space: space, Len: uint64(size), Access: allRights})
		return err
	})
	e.key = e.mr.Key()
}

// postLocked posts requests for a caller that holds the Loop.
func (e *end) postLocked(wrs ...ib.SendWR) {
	for _, wr := range wrs {
		e.must(e.qp.Sends.(*hca.LocalSends).Post(&wr))
	}
	e.qp.Doorbell()
}

// longestTurn runs start, and returns the most bytes that landed between two turns of someone else.
func (r *rig) longestTurn(memory *sink, start func()) (longest int) {
	var seen int
	var look loop.Func
	look = func() {
		if memory.written > seen {
			longest = max(longest, memory.written-seen)
			seen = memory.written
			r.Net.Yield(look)
		}
	}
	r.Net.Do(func() {
		r.Net.Yield(look)
		start()
	})
	synctest.Wait()
	return longest
}

func TestLongWorkYields(t *testing.T) {
	// A read's last slice takes in a short remainder, and shares its turn with the next request's first.
	const most = 3 * hca.SliceBytes
	for _, c := range []struct {
		name        string
		typ         ib.QPType
		op          ib.WROpcode
		size, count int
	}{
		{"RC send", ib.RC, ib.OpSend, hca.MaxMessage, 1},
		{"RC write", ib.RC, ib.OpWrite, hca.MaxMessage, 1},
		{"RC read", ib.RC, ib.OpRead, hca.MaxMessage, 1},
		{"UC send", ib.UC, ib.OpSend, hca.MaxMessage, 1},
		{"UC write", ib.UC, ib.OpWrite, hca.MaxMessage, 1},
		{"many writes", ib.RC, ib.OpWrite, 1 << 20, 200},
		{"many reads", ib.RC, ib.OpRead, 1 << 20, 200},
		{"long reads", ib.RC, ib.OpRead, 3*hca.SliceBytes + 1, 5},
	} {
		simulate(t, c.name, func(t *testing.T, r *rig) {
			a, b := r.pair(c.typ)
			memory := new(sink)
			a.useSpace(memory, c.size)
			b.useSpace(memory, c.size)
			b.recv(0, b.sge(0, c.size))
			wrs := slices.Repeat([]ib.SendWR{a.request(c.op, b, c.size)}, c.count)
			longest := r.longestTurn(memory, func() { a.postLocked(wrs...) })
			a.want(make([]ib.WCStatus, c.count)...)
			if longest > most || memory.written != c.size*c.count {
				t.Errorf("%d bytes landed, %d of them in one turn", memory.written, longest)
			}
		})
	}
}

func TestQPsThatRingTogetherShareASlice(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		const size = hca.SliceBytes / 2
		memory := new(sink)
		var pairs [8][2]*end
		for i := range pairs {
			a, b := r.pair(ib.RC)
			a.useSpace(memory, size)
			b.useSpace(memory, size)
			pairs[i] = [2]*end{a, b}
		}
		r.Net.Lock()
		for _, p := range pairs {
			p[0].postLocked(p[0].request(ib.OpWrite, p[1], size))
		}
		r.Net.Settle()
		first := memory.written
		r.Net.Unlock()
		synctest.Wait()
		for _, p := range pairs {
			p[0].want(ib.WCSuccess)
		}
		if first != hca.SliceBytes {
			t.Errorf("%d bytes landed before the Loop was released", first)
		}
	})
}

// longPair is connected ends whose buffers take several slices.
func (r *rig) longPair(tweaks ...tweak) (a, b *end) {
	const size = 3*hca.SliceBytes + 5
	a, b = r.pair(ib.RC, tweaks...)
	for _, e := range []*end{a, b} {
		e.buf = make([]byte, size)
		e.useSpace(&mem.Buffer{B: e.buf}, size)
	}
	return a, b
}

// interrupt posts requests, and runs between once their first slice has gone.
func (e *end) interrupt(between func(), wrs ...ib.SendWR) {
	e.Net.Do(func() {
		e.Net.Yield(loop.Func(between))
		e.postLocked(wrs...)
	})
	synctest.Wait()
}

func TestWhatHappensBetweenSlices(t *testing.T) {
	for _, op := range []ib.WROpcode{ib.OpWrite, ib.OpRead} {
		simulate(t, op.String()+" and another message", func(t *testing.T, r *rig) {
			a, b := r.longPair()
			c, d := r.pair(ib.RC)
			if op == ib.OpRead {
				fill(b.buf, 1)
			} else {
				fill(a.buf, 1)
			}
			var short, long int
			a.interrupt(func() {
				d.postLocked(d.request(ib.OpWrite, c, 8))
				r.Net.Settle()
				short, _ = d.cq.Queue.Len()
				long, _ = a.cq.Queue.Len()
			}, a.request(op, b, len(a.buf)), a.request(ib.OpWrite, b, 0))
			a.want(ib.WCSuccess, ib.WCSuccess)
			if short != 1 || long != 0 || !bytes.Equal(a.buf, b.buf) {
				t.Errorf("%d short and %d long requests completed first, or the bytes are wrong", short, long)
			}
		})
		simulate(t, op.String()+" and deregistration", func(_ *testing.T, r *rig) {
			a, b := r.longPair()
			a.interrupt(b.mr.Destroy, a.request(op, b, len(a.buf)))
			a.want(ib.WCRemoteAccessErr)
			b.wantState(ib.StateError, ib.EventQPAccessError)
		})
		simulate(t, op.String()+" and the end of the responder", func(_ *testing.T, r *rig) {
			a, b := r.longPair()
			a.interrupt(b.qp.Destroy, a.request(op, b, len(a.buf)))
			elapse(time.Second)
			a.want(ib.WCRetryExceededErr)
		})
		simulate(t, op.String()+" and the end of the requester", func(t *testing.T, r *rig) {
			a, b := r.longPair()
			fill(b.buf, 1)
			a.interrupt(a.qp.Destroy, a.request(op, b, len(a.buf)))
			if last := len(a.buf) - 1; a.buf[last] == b.buf[last] {
				t.Error("bytes landed after the QP was destroyed")
			}
		})
	}
}

func TestAQueueCanBeGrantedBetweenSlices(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		a, b := r.longPair()
		var offered []bool
		a.qp.Continue = func() {
			offered = append(offered, a.qp.OfferGrant() != nil)
			a.qp.Doorbell()
		}
		a.post(slices.Repeat([]ib.SendWR{a.request(ib.OpWrite, b, hca.SliceBytes*3/4)}, 5)...)
		synctest.Wait()
		a.want(make([]ib.WCStatus, 5)...)
		if want := []bool{true, true}; !slices.Equal(offered, want) {
			t.Errorf("between slices a grant was offered: %v, want %v", offered, want)
		}
	})
}

func TestAPausedReadDoesNotTimeOut(t *testing.T) {
	simulate(t, "RC", func(_ *testing.T, r *rig) {
		a, b := r.longPair(func(a, _ *ib.QPAttr) { a.Retries = 0 })
		a.interrupt(a.qp.ExpireTimer, a.request(ib.OpRead, b, len(a.buf)))
		a.want(ib.WCSuccess)
	})
}

func TestALongReadSurvivesLoss(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		a, b := r.longPair(func(a, b *ib.QPAttr) { a.MTU, b.MTU = ib.MTU4096, ib.MTU4096 })
		fill(b.buf, 1)
		a.interrupt(func() {
			b.port.Impair(fabric.Impairment{Delay: time.Hour})
			r.Net.Yield(loop.Func(func() { b.port.Impair(fabric.Impairment{}) }))
		}, a.request(ib.OpRead, b, len(a.buf)), a.request(ib.OpFetchAdd, b, 8))
		elapse(time.Second)
		a.want(ib.WCSuccess, ib.WCSuccess)
		r.wantCause("RDMA read on QP")
		if !bytes.Equal(a.buf, b.buf) {
			t.Error("the bytes are wrong")
		}
	})
}
