package verbs_test

import (
	"errors"
	"math"
	"slices"
	"syscall"
	"testing"

	"github.com/verbena-ib/verbena/verbs"
)

// wantPosted checks how many requests of a post that has failed were accepted.
func wantPosted(t *testing.T, err error, posted int) {
	t.Helper()
	if e, ok := errors.AsType[*verbs.Error](err); !ok || e.Posted != posted {
		t.Errorf("got %#v; want an error after %d requests", err, posted)
	}
}

func TestSpansMustLieWithinTheirRegion(t *testing.T) {
	a, _ := newPair(t, verbs.QPConfig{})
	for _, s := range [][2]int{{-1, 1}, {0, -1}, {0, memorySize + 1}, {memorySize + 1, 0}, {math.MaxInt, math.MaxInt}} {
		err := a.qp.PostRecv(verbs.Recv{}, verbs.Recv{Spans: a.spans(s[0], s[1])})
		want(t, err, syscall.EINVAL, "do not lie within")
		wantPosted(t, err, 1)
	}
	check(a.qp.PostRecv(verbs.Recv{Spans: a.spans(0, memorySize)}, verbs.Recv{Spans: a.spans(memorySize, 0)}))
	check(a.region.Close())
	want(t, a.qp.PostRecv(verbs.Recv{Spans: a.spans(0, 1)}), verbs.ErrClosed, "region")
}

func TestARegionsBytesCannotGrowPastIt(t *testing.T) {
	a, _ := newPair(t, verbs.QPConfig{})
	if b := must(a.pd.Register(make([]byte, 8, 64), 0)).Bytes(); len(b) != 8 || cap(b) != 8 {
		t.Errorf("the length is %d, and the capacity %d", len(b), cap(b))
	}
}

func TestEachTransportHasItsOperations(t *testing.T) {
	for transport, firstMissing := range map[verbs.Transport]verbs.Op{
		verbs.UD: verbs.OpWrite,
		verbs.UC: verbs.OpRead,
		verbs.RC: verbs.OpSendInvalidate + 1,
	} {
		a, _ := newPair(t, verbs.QPConfig{Transport: transport})
		want(t, a.qp.PostSend(verbs.Send{Op: firstMissing}), syscall.EINVAL, transport.String()+" QP has no operation")
	}
}

func TestOperationsCheckTheirOperands(t *testing.T) {
	a, _ := newPair(t, verbs.QPConfig{Inline: 8})
	w := must(a.pd.NewWindow())
	for _, c := range []struct {
		send  verbs.Send
		words string
	}{
		{verbs.Send{Op: verbs.OpRead, Spans: a.spans(0, 8), Inline: true}, "only sends and writes"},
		{verbs.Send{Op: verbs.OpCompareSwap, Spans: a.spans(0, 4)}, "one span of 8 bytes"},
		{verbs.Send{Op: verbs.OpBind, Window: w, Spans: a.spans(0, 0)}, "a bind needs"},
		{verbs.Send{Op: verbs.OpBind, Window: w, Spans: a.spans(0, 8), Rights: verbs.LocalWrite}, "a bind needs"},
	} {
		want(t, a.qp.PostSend(c.send), syscall.EINVAL, c.words)
	}
	ud, _ := newPair(t, verbs.QPConfig{Transport: verbs.UD})
	want(t, ud.qp.PostSend(verbs.Send{}), syscall.EINVAL, "needs an address handle")

	srq := must(a.pd.NewSRQ(verbs.SRQConfig{}))
	sharing := must(a.pd.NewQP(verbs.QPConfig{CQ: a.cq, SRQ: srq}))
	want(t, sharing.PostRecv(verbs.Recv{}), syscall.EINVAL, "from an SRQ")
	want(t, srq.SetLimit(-1), syscall.EINVAL, "beyond the queue's depth")
}

func TestUnsignalledRequestsHoldTheirPlaces(t *testing.T) {
	const depth = 4
	a, b := newPair(t, verbs.QPConfig{SendDepth: depth})
	signalled := a.writeTo(b)
	unsignalled := signalled
	unsignalled.Unsignaled = true
	run := slices.Repeat([]verbs.Send{unsignalled}, depth-1)
	for range 3 {
		check(a.qp.PostSend(run...))
		// A request that is refused neither takes a place nor frees any.
		want(t, a.qp.PostSend(verbs.Send{Op: verbs.OpFetchAdd, Unsignaled: true}), syscall.EINVAL, "")
		check(a.qp.PostSend(signalled))
	}
	if n := len(a.pollAll()); n != 3 {
		t.Errorf("there are %d completions", n)
	}

	check(a.qp.PostSend(run...))
	err := a.qp.PostSend(unsignalled, signalled)
	want(t, err, syscall.ENOMEM, "full of unsignalled")
	wantPosted(t, err, 1)

	// Only a reset gets the queue out of that.
	const toInit = verbs.AttrState | verbs.AttrPort | verbs.AttrPKeyIndex | verbs.AttrRights
	for _, qp := range []*verbs.QP{a.qp, b.qp} {
		check(qp.Modify(verbs.Attr{State: verbs.StateReset}, verbs.AttrState))
		check(qp.Modify(verbs.Attr{State: verbs.StateInit, Port: 1, Rights: verbs.RemoteWrite}, toInit))
	}
	connect(a.qp, b.qp)
	check(a.qp.PostSend(append(run, signalled)...))
	must(a.cq.Next(a.ctx))
}

func TestAFullQueueSaysHowMuchWasPosted(t *testing.T) {
	const depth, tried = 4, 100
	a, b := newPair(t, verbs.QPConfig{SendDepth: depth, RecvDepth: depth})
	err := a.qp.PostRecv(make([]verbs.Recv, tried)...)
	want(t, err, syscall.ENOMEM, "post a receive")
	wantPosted(t, err, depth)

	err = a.qp.PostSend(make([]verbs.Send, tried)...) // they wait, since the peer has no receives
	want(t, err, syscall.ENOMEM, "post a send")
	wantPosted(t, err, depth)
	check(b.qp.PostRecv(make([]verbs.Recv, depth)...))
	for range depth {
		must(a.cq.Next(a.ctx))
	}
	check(a.qp.PostSend(a.writeTo(b)))
}

func TestPollKeepsWhatDoesNotFit(t *testing.T) {
	a, b := newPair(t, verbs.QPConfig{})
	for id := range uint64(3) {
		write := a.writeTo(b)
		write.ID = id
		check(a.qp.PostSend(write))
	}
	var two [2]verbs.Completion
	if n := must(a.cq.Poll(two[:])); n != 2 || two[0].ID != 0 || two[1].ID != 1 {
		t.Errorf("there are %d: %+v", n, two)
	}
	last := verbs.Completion{ID: 2, QP: a.qp.Num(), Op: verbs.OpWrite}
	if rest := a.pollAll(); !slices.Equal(rest, []verbs.Completion{last}) {
		t.Errorf("the rest is %+v", rest)
	}
}

func TestAnOverrunCQFailsAfterWhatItHolds(t *testing.T) {
	a, b := newPair(t, verbs.QPConfig{})
	small := must(a.device.NewCQ(1))
	a.qp = must(a.pd.NewQP(verbs.QPConfig{CQ: small}))
	connect(a.qp, must(b.pd.NewQP(verbs.QPConfig{CQ: b.cq})))
	check(a.qp.PostSend(slices.Repeat([]verbs.Send{a.writeTo(b)}, 8)...))
	if e := a.event(verbs.EventCQError); e.CQ != small {
		t.Errorf("%+v", e)
	}
	_, err := small.Next(a.ctx)
	check(err)
	for err == nil {
		_, err = small.Next(a.ctx)
	}
	want(t, err, syscall.EOVERFLOW, "has overrun")
}

func TestAFailedRequestNamesItselfAndItsCause(t *testing.T) {
	a, b := newPair(t, verbs.QPConfig{})
	write := a.writeTo(b)
	write.ID = 77
	write.Remote = must(b.pd.Register(make([]byte, 8), verbs.RemoteRead)).Remote()
	check(a.qp.PostSend(write))
	c, err := a.cq.Next(a.ctx)
	want(t, err, verbs.RemoteAccessError, "request 77 on QP "+a.qp.Num().String()+": REM_ACCESS_ERR: ")
	want(t, c.Err(), verbs.RemoteAccessError, "lacks IBV_ACCESS_REMOTE_WRITE")
	if e := b.event(verbs.EventQPAccessError); e.QP != b.qp {
		t.Errorf("%+v", e)
	}
}

func TestAReplyUsesTheQKeyThatTheQPHasNow(t *testing.T) {
	const qkey = 9
	a, b := newPair(t, verbs.QPConfig{Transport: verbs.UD, QKey: 1})
	check(b.qp.Modify(verbs.Attr{QKey: qkey}, verbs.AttrQKey))
	check(b.qp.PostRecv(verbs.Recv{Spans: b.spans(0, verbs.GRHSize)}))
	ah := must(a.pd.NewAH(must(a.qp.PathTo(must(b.qp.Endpoint())))))
	check(a.qp.PostSend(verbs.Send{To: verbs.Destination{AH: ah, QP: b.qp.Num(), QKey: qkey}}))
	to := must(b.qp.ReplyTo(must(b.cq.Next(b.ctx)), b.region.Bytes()))
	if to.QKey != qkey || to.QP != a.qp.Num() {
		t.Errorf("%+v", to)
	}
}

func TestSendsAndWritesDoNotAllocate(t *testing.T) {
	a, b := newPair(t, verbs.QPConfig{Inline: 8})
	recv := verbs.Recv{Spans: b.spans(0, 8)}
	for name, send := range map[string]verbs.Send{
		"a send":         {Spans: a.spans(0, 8)},
		"an inline send": {Spans: a.spans(0, 8), Inline: true},
		"a write":        a.writeTo(b),
	} {
		var c [1]verbs.Completion
		allocations := testing.AllocsPerRun(100, func() {
			if send.Op == verbs.OpSend {
				check(b.qp.PostRecv(recv))
			}
			check(a.qp.PostSend(send))
			must(a.cq.Wait(a.ctx, c[:]))
			check(c[0].Err())
			must(b.cq.Poll(c[:]))
		})
		if allocations != 0 {
			t.Errorf("%s makes %v allocations", name, allocations)
		}
	}
}
