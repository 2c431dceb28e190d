package verbs_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/verbena-ib/verbena/verbs"
)

func TestNewObjectsCheckTheirArguments(t *testing.T) {
	a, _ := newPair(t, verbs.QPConfig{})
	limits := a.device.Limits()
	for _, depth := range []int{-1, limits.Completions + 1} {
		want(t, errOf(a.device.NewCQ(depth)), syscall.EINVAL, "create CQ: the depth must be")
	}
	for _, c := range []verbs.SRQConfig{{Depth: -1}, {Depth: limits.Depth + 1}, {Spans: limits.Spans + 1}} {
		want(t, errOf(a.pd.NewSRQ(c)), syscall.EINVAL, "create SRQ: a queue has from 1 to")
	}
	for _, c := range []verbs.QPConfig{{SendDepth: -1}, {RecvDepth: limits.Depth + 1}, {Spans: -1}} {
		c.CQ = a.cq
		want(t, errOf(a.pd.NewQP(c)), syscall.EINVAL, "create QP: a queue has from 1 to")
	}
	for _, c := range []verbs.QPConfig{{}, {CQ: a.cq, Transport: verbs.UD + 1}, {CQ: a.cq, Inline: -1}} {
		want(t, errOf(a.pd.NewQP(c)), syscall.EINVAL, "it needs a CQ")
	}
	want(t, errOf(a.pd.NewQP(verbs.QPConfig{CQ: a.cq, Port: 9})), syscall.EINVAL, "no port 9")
	want(t, errOf(a.pd.NewAH(verbs.Path{})), syscall.EINVAL, "no port 0")
	want(t, errOf(a.pd.Register(make([]byte, 1), 1<<9)), syscall.EINVAL, "rights 0x200 are unknown")
	want(t, errOf(a.device.Port(0)), syscall.EINVAL, "no port 0")

	// The failures have left nothing that uses the CQ or the PD.
	check(errors.Join(a.qp.Close(), a.region.Close(), a.cq.Close(), a.pd.Close()))
}

func TestAQPGetsDefaults(t *testing.T) {
	a, _ := newPair(t, verbs.QPConfig{})
	defaults := verbs.QPConfig{CQ: a.cq, RecvCQ: a.cq, SendDepth: 64, RecvDepth: 64, Spans: 1, Port: 1}
	if got := a.qp.Config(); got != defaults || a.qp.Device() != a.device {
		t.Errorf("the configuration is %+v", got)
	}
	for transport, first := range map[verbs.Transport]verbs.Attr{
		verbs.RC: {State: verbs.StateInit, Rights: verbs.RemoteWrite | verbs.RemoteRead | verbs.RemoteAtomic},
		verbs.UC: {State: verbs.StateInit, Rights: verbs.RemoteWrite},
		verbs.UD: {State: verbs.StateRTS, QKey: 5},
	} {
		qp := must(a.pd.NewQP(verbs.QPConfig{Transport: transport, CQ: a.cq, QKey: 5}))
		got := must(qp.Query())
		if got.State != first.State || got.Rights != first.Rights || got.QKey != first.QKey {
			t.Errorf("a new %v QP has %+v", transport, got)
		}
	}
}

func TestModifyChecksItsArguments(t *testing.T) {
	a, _ := newPair(t, verbs.QPConfig{})
	want(t, a.qp.Modify(verbs.Attr{MTU: 1000}, verbs.AttrMTU), syscall.EINVAL, "not 1000")
	for _, mask := range []verbs.AttrMask{1 << 1, 1 << 19, 1 << 21} {
		want(t, a.qp.Modify(verbs.Attr{}, mask), syscall.EINVAL, "are unknown")
	}
}

func TestConnectNeedsAnActivePortAndTakesTheSmallerMTU(t *testing.T) {
	a, b := newPair(t, verbs.QPConfig{})
	peer := must(b.qp.Endpoint())
	peer.MTU = 512
	qp := must(a.pd.NewQP(verbs.QPConfig{CQ: a.cq}))
	check(qp.Connect(peer))
	if got := must(qp.Query()).MTU; got != 512 {
		t.Errorf("the MTU is %d", got)
	}
	check(a.fabric.LinkDown("node1/hca0"))
	qp = must(a.pd.NewQP(verbs.QPConfig{CQ: a.cq}))
	want(t, errOf(qp.Endpoint()), syscall.ENETDOWN, "port 1 of hca0 is Down")
	want(t, qp.Connect(peer), syscall.ENETDOWN, "port 1 of hca0 is Down")
}

// Whatever the order, Close fails exactly while an open object uses the one that is closed.
func TestObjectsCloseOnlyAfterTheirUsers(t *testing.T) {
	a, _ := newPair(t, verbs.QPConfig{})
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		pd := must(a.device.NewPD())
		sendCQ := must(a.device.NewCQ(1))
		recvCQ := must(a.device.NewCQ(1))
		srq := must(pd.NewSRQ(verbs.SRQConfig{}))
		qp := must(pd.NewQP(verbs.QPConfig{CQ: sendCQ, RecvCQ: recvCQ, SRQ: srq}))
		region := must(pd.Register(make([]byte, 1), 0))
		window := must(pd.NewWindow())
		ah := must(pd.NewAH(verbs.Path{Port: 1, LID: 1}))
		users := map[io.Closer][]io.Closer{pd: {srq, qp, region, window, ah}, sendCQ: {qp}, recvCQ: {qp}, srq: {qp}}
		open := []io.Closer{pd, sendCQ, recvCQ, srq, qp, region, window, ah}
		isOpen := func(c io.Closer) bool { return slices.Contains(open, c) }
		for len(open) > 0 {
			i := random.IntN(len(open))
			if slices.ContainsFunc(users[open[i]], isOpen) {
				want(t, open[i].Close(), syscall.EBUSY, "still uses it")
				continue
			}
			check(errors.Join(open[i].Close(), open[i].Close()))
			open = slices.Delete(open, i, i+1)
		}
	}
}

func TestARegionStaysWhileAWindowIsBoundToIt(t *testing.T) {
	a, _ := newPair(t, verbs.QPConfig{})
	window := must(a.pd.NewWindow())
	unbound := window.Remote()
	check(a.qp.PostSend(verbs.Send{Op: verbs.OpBind, Window: window, Spans: a.spans(16, 8), Rights: verbs.RemoteRead}))
	if c := must(a.cq.Next(a.ctx)); c.Op != verbs.OpBind {
		t.Errorf("%+v", c)
	}
	if bound := window.Remote(); bound.Key == unbound.Key || bound.Addr != a.region.Remote().Add(16).Addr {
		t.Errorf("the window was %+v, and is %+v", unbound, bound)
	}
	want(t, a.region.Close(), syscall.EBUSY, "MW")
	check(errors.Join(window.Close(), a.region.Close()))
}

// everyCall makes each kind of call on a node's objects, and returns the errors.
func everyCall(n *node, srq *verbs.SRQ) []error {
	return []error{
		errOf(n.device.Port(1)),
		errOf(n.device.NewPD()),
		errOf(n.device.NewCQ(0)),
		errOf(n.pd.Register(make([]byte, 1), 0)),
		errOf(n.pd.NewWindow()),
		errOf(n.pd.NewAH(verbs.Path{Port: 1})),
		errOf(n.pd.NewSRQ(verbs.SRQConfig{})),
		errOf(n.pd.NewQP(verbs.QPConfig{CQ: n.cq})),
		errOf(n.cq.Poll(make([]verbs.Completion, 1))),
		errOf(n.cq.Next(n.ctx)),
		errOf(n.qp.Endpoint()),
		errOf(n.qp.PathTo(verbs.Endpoint{})),
		errOf(n.qp.PathBack(verbs.Completion{}, nil)),
		errOf(n.qp.Query()),
		n.qp.Connect(verbs.Endpoint{}),
		n.qp.Modify(verbs.Attr{}, verbs.AttrState),
		n.qp.PostSend(verbs.Send{}),
		n.qp.PostRecv(verbs.Recv{}),
		n.qp.Attach(verbs.GID{0xff}, 0xc000),
		n.qp.Detach(verbs.GID{0xff}),
		srq.PostRecv(verbs.Recv{}),
		srq.SetLimit(1),
	}
}

func TestEveryCallFailsOnceTheDeviceIsClosedOrRemoved(t *testing.T) {
	closed, removed := newPair(t, verbs.QPConfig{})
	closedSRQ := must(closed.pd.NewSRQ(verbs.SRQConfig{}))
	removedSRQ := must(removed.pd.NewSRQ(verbs.SRQConfig{}))
	check(closed.device.Close())
	check(removed.fabric.Disable("node2/hca0"))
	for _, err := range everyCall(closed, closedSRQ) {
		want(t, err, verbs.ErrClosed, "")
	}
	for _, err := range everyCall(removed, removedSRQ) {
		want(t, err, verbs.ErrRemoved, "")
		want(t, err, syscall.EIO, "")
	}
	removed.event(verbs.EventRemoved)
	want(t, errOf(removed.device.NextEvent(removed.ctx)), verbs.ErrRemoved, "")
	for _, o := range []io.Closer{removed.qp, removedSRQ, removed.region, removed.cq, removed.pd, closed.pd} {
		check(o.Close())
	}
}

func TestEveryWaiterIsWoken(t *testing.T) {
	for _, why := range []error{verbs.ErrClosed, verbs.ErrRemoved, context.Canceled} {
		synctest.Test(t, func(t *testing.T) {
			a, _ := newPair(t, verbs.QPConfig{})
			ctx, cancel := context.WithCancel(a.ctx)
			defer cancel()
			const waiters = 3
			errs := make(chan error)
			for range waiters {
				go func() { errs <- errOf(a.cq.Next(ctx)) }()
			}
			synctest.Wait()
			switch {
			case errors.Is(why, verbs.ErrClosed):
				check(errors.Join(a.qp.Close(), a.cq.Close()))
			case errors.Is(why, verbs.ErrRemoved):
				check(a.fabric.Disable("node1/hca0"))
			default:
				cancel()
			}
			for range waiters {
				want(t, <-errs, why, "")
			}
		})
	}
}

func TestWatchEndsWithItsContext(t *testing.T) {
	a, _ := newPair(t, verbs.QPConfig{})
	ctx, cancel := context.WithCancel(a.ctx)
	cancel()
	var names []string
	var last error
	for change, err := range a.fabric.Host("node1").Watch(ctx) {
		names = append(names, change.Name)
		last = err
	}
	want(t, last, context.Canceled, "watch adapters")
	if !slices.Equal(names, []string{"hca0", "hca1", ""}) {
		t.Errorf("it has yielded %q", names)
	}
}
