package conformance

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/verbs"
)

func TestSendsAndWrites(t *testing.T) {
	r := newRig(t)
	for _, transport := range []verbs.Transport{verbs.RC, verbs.UC} {
		a, b := r.pair(transport)
		for _, op := range []verbs.Op{verbs.OpSend, verbs.OpSendImm, verbs.OpWriteImm} {
			for _, n := range []int{0, 20, 9000} {
				checkTransfer(a, b, op, n)
			}
		}
	}
}

// checkTransfer moves n bytes from two spans of a to offset 5 of b, inline if they fit.
func checkTransfer(a, b *end, op verbs.Op, n int) {
	const recvID, sendID, imm, offset = 1, 2, 0x01020304, 5
	rand.Read(a.memory[:n])
	sent := bytes.Clone(a.memory[:n])
	send := verbs.Send{
		ID:     sendID,
		Op:     op,
		Spans:  append(a.span(0, n/2), a.span(n/2, n/2)...),
		Remote: b.region.Remote().Add(offset),
		Imm:    imm,
		Inline: n > 0 && n <= maxInline,
	}
	b.ok(b.PostRecv(verbs.Recv{ID: recvID, Spans: append(b.span(offset, 10), b.span(offset+10, 9000)...)}))
	a.ok(a.PostSend(send))
	if send.Inline {
		clear(a.memory)
	}

	what := fmt.Sprintf("%v %v of %d bytes", a.Config().Transport, op, n)
	got := b.next()
	rightRequest := got.ID == recvID && got.QP == b.Num() && got.Received
	rightImm := (got.Imm == imm) == (op != verbs.OpSend)
	if !rightRequest || !rightImm || got.Op != op || got.Len != n {
		b.Errorf("%s: the receiver has got %+v", what, got)
	}
	completesAs := verbs.OpSend
	if op == verbs.OpWriteImm {
		completesAs = verbs.OpWrite
	}
	if done := a.next(); done.ID != sendID || done.Received || done.Op != completesAs {
		a.Errorf("%s: the sender has got %+v", what, done)
	}
	if !bytes.Equal(b.memory[offset:][:n], sent) {
		b.Errorf("%s: the bytes are wrong", what)
	}
}

func TestReadsAndAtomics(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.RC)
	binary.NativeEndian.PutUint64(a.memory, 40)
	at := b.region.Remote().Add(64)
	r.ok(a.PostSend(
		verbs.Send{Op: verbs.OpWrite, Spans: a.span(0, 8), Remote: at, Unsignaled: true},
		verbs.Send{Op: verbs.OpFetchAdd, Spans: a.span(8, 8), Remote: at, Add: 2},
		verbs.Send{Op: verbs.OpCompareSwap, Spans: a.span(16, 8), Remote: at, Compare: 42, Swap: 9, Fence: true},
		verbs.Send{Op: verbs.OpRead, Spans: a.span(24, 70000), Remote: at, Fence: true},
	))
	for i, want := range []struct {
		op    verbs.Op
		value uint64
	}{{op: verbs.OpFetchAdd, value: 40}, {op: verbs.OpCompareSwap, value: 42}, {op: verbs.OpRead, value: 9}} {
		op := a.next().Op
		if value := binary.NativeEndian.Uint64(a.memory[8+8*i:]); op != want.op || value != want.value {
			t.Errorf("operation %d gave %d, not %+v", op, value, want)
		}
	}
}

func TestDatagrams(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.UD)
	ah := Must(a.pd.NewAH(Must(a.PathTo(Must(b.Endpoint())))))
	copy(a.memory, "hello")
	send := verbs.Send{Spans: a.span(0, 5), To: verbs.Destination{AH: ah, QP: b.Num(), QKey: qkey}}
	r.ok(b.PostRecv(verbs.Recv{Spans: b.span(0, 100)}), a.do(send))
	c := b.next()
	rightSender := c.FromQP == a.Num() && c.FromLID == Must(a.Endpoint()).LID
	if !rightSender || c.Len != 45 || string(b.memory[40:45]) != "hello" {
		t.Errorf("%+v", c)
	}
	r.ok(ah.Close())
	r.want(a.PostSend(send), verbs.ErrClosed, "AH")
}

func TestWindows(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.RC)
	w := Must(b.pd.NewWindow())
	bind := verbs.Send{Op: verbs.OpBind, Window: w, Spans: b.span(100, 8), Rights: verbs.RemoteWrite}
	copy(a.memory, "windowed")
	r.ok(b.do(bind))
	r.ok(b.do(verbs.Send{Op: verbs.OpInvalidate, Remote: w.Remote()}))
	r.ok(b.do(bind))
	r.ok(b.PostRecv(verbs.Recv{}))
	write := verbs.Send{Op: verbs.OpWrite, Spans: a.span(0, 8), Remote: w.Remote()}
	r.ok(a.do(write), a.do(verbs.Send{Op: verbs.OpSendInvalidate, Remote: w.Remote()}))
	// Soft-RoCE marks an invalidation with the kernel's flag, which is not libibverbs'.
	softRoCE := strings.HasPrefix(b.device.Name(), "rxe")
	c := b.next()
	rightKey := c.Invalidated == w.Remote().Key || softRoCE
	if !rightKey || string(b.memory[100:108]) != "windowed" {
		t.Errorf("%+v, and %q", c, b.memory[100:108])
	}
	r.want(a.do(write), verbs.RemoteAccessError, "")
}

func TestSharedReceives(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.UD)
	srq := Must(b.pd.NewSRQ(verbs.SRQConfig{}))
	r.ok(srq.PostRecv(verbs.Recv{ID: 0}, verbs.Recv{ID: 1}, verbs.Recv{ID: 2}), srq.SetLimit(2))
	for id := range uint64(2) {
		a.QP = Must(a.pd.NewQP(verbs.QPConfig{CQ: a.cq}))
		b.QP = Must(b.pd.NewQP(verbs.QPConfig{CQ: b.cq, SRQ: srq}))
		r.connect(a.QP, b.QP)
		r.ok(a.do(verbs.Send{}))
		if c := b.next(); c.ID != id || c.QP != b.Num() {
			t.Errorf("%+v", c)
		}
	}
	if e := b.event(verbs.EventSRQLimit); e.SRQ != srq {
		t.Errorf("%+v", e)
	}
}

func TestModifyAndQuery(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.RC)
	r.ok(a.Modify(verbs.Attr{State: verbs.StateRTS, RNRWait: time.Millisecond}, verbs.AttrState|verbs.AttrRNRWait))
	got := Must(a.Query())
	peer := Must(b.Endpoint())
	rightPeer := got.PeerQP == peer.QP && got.RecvPSN == peer.PSN && got.MTU == peer.MTU && got.Path.LID == peer.LID
	rightTimes := got.RNRWait == 1280*time.Microsecond && got.Timeout.Milliseconds() == 67
	if got.State != verbs.StateRTS || !rightPeer || !rightTimes || got.ReadsOut != 16 {
		t.Errorf("%+v", got)
	}
	r.ok(a.PostRecv(verbs.Recv{}), a.Modify(verbs.Attr{State: verbs.StateError}, verbs.AttrState))
	r.want(second(a.cq.Next(r.ctx)), verbs.Flushed, "")
}

func TestPostingAndPollingDoNotAllocate(t *testing.T) {
	r := newRig(t)
	if r.fabric != nil && sanitizing() {
		t.Skip("the sanitizer records the stack of each post")
	}
	a, b := r.pair(verbs.RC)
	n := testing.AllocsPerRun(200, func() {
		var c [2]verbs.Completion
		_ = b.PostRecv(verbs.Recv{Spans: []verbs.Span{b.region.Span(0, 8)}})
		_ = a.PostSend(verbs.Send{Spans: []verbs.Span{a.region.Span(0, 8)}})
		for _, cq := range []*verbs.CQ{a.cq, b.cq} {
			for Must(cq.Poll(c[:])) == 0 {
				continue
			}
		}
	})
	if n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestGoroutinesShareQueues(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.RC)
	const workers, each = 4, 100
	var all sync.WaitGroup
	for i := range workers {
		all.Go(func() {
			add := verbs.Send{Op: verbs.OpFetchAdd, Add: 1, Spans: a.span(8*i, 8), Remote: b.region.Remote()}
			for range each {
				if err := a.do(add); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
	if sum := binary.NativeEndian.Uint64(b.memory); sum != workers*each {
		t.Errorf("the sum is %d", sum)
	}
}
