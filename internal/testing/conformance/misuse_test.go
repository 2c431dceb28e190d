package conformance

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/verbena-ib/verbena"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/verbs"
)

func TestClosing(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.RC)
	r.want(a.cq.Close(), syscall.EBUSY, "QP "+a.Num().String())
	r.ok(a.Close(), a.Close(), a.cq.Close())
	r.want(a.pd.Close(), syscall.EBUSY, "region")
	r.want(a.PostRecv(verbs.Recv{}), verbs.ErrClosed, "QP")
	r.want(second(a.pd.NewQP(verbs.QPConfig{CQ: a.cq})), verbs.ErrClosed, "CQ")

	var waiters sync.WaitGroup
	for range 2 {
		waiters.Go(func() { r.want(second(b.cq.Next(r.ctx)), verbs.ErrClosed, "") })
		waiters.Go(func() { r.want(second(b.device.NextEvent(r.ctx)), verbs.ErrClosed, "") })
		waiters.Go(func() {
			for !errors.Is(b.PostRecv(verbs.Recv{Spans: b.span(0, 1)}), verbs.ErrClosed) {
				time.Sleep(time.Microsecond)
			}
		})
	}
	r.ok(b.device.Close(), b.device.Close(), b.region.Close())
	waiters.Wait()
	r.want(second(b.device.NewPD()), verbs.ErrClosed, "")
}

func TestMistakesAreRefused(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.RC)
	for words, send := range map[string]verbs.Send{
		"do not lie within":       {Spans: a.span(size-1, 2), Inline: true},
		"at offset -1":            {Spans: a.span(-1, 1)},
		"no region":               {Spans: make([]verbs.Span, 1)},
		"not made on this device": {Spans: b.span(0, 1)},
		"3 spans":                 {Spans: make([]verbs.Span, maxSpans+1)},
		"32 bytes inline":         {Spans: a.span(0, maxInline+1), Inline: true},
		"no operation 99":         {Op: 99},
		"8 bytes":                 {Op: verbs.OpFetchAdd},
		"needs a window":          {Op: verbs.OpBind},
	} {
		err := a.PostSend(verbs.Send{Op: verbs.OpWrite, Remote: b.region.Remote()}, send)
		r.want(err, syscall.EINVAL, words)
		if e, _ := errors.AsType[*verbs.Error](err); e.Posted != 1 {
			t.Errorf("%#v", err)
		}
		a.next()
	}
	r.want(a.PostRecv(make([]verbs.Recv, 1000)...), syscall.ENOMEM, "")
	tooMany := slices.Repeat([]verbs.Send{{Op: verbs.OpWrite, Unsignaled: true}}, b.Config().SendDepth+1)
	r.want(b.PostSend(tooMany...), syscall.ENOMEM, "unsignalled")
	r.want(a.Connect(verbs.Endpoint{}), syscall.EINVAL, "only a new")
	r.want(a.Modify(verbs.Attr{State: verbs.StateInit}, verbs.AttrState), syscall.EINVAL, "")
	r.want(Must(a.pd.NewQP(verbs.QPConfig{CQ: a.cq})).PostSend(verbs.Send{}), syscall.EINVAL, "not connected")
	r.want(second(a.pd.NewQP(verbs.QPConfig{CQ: b.cq})), syscall.EINVAL, "not made on this device")
	r.want(second(a.pd.NewQP(verbs.QPConfig{CQ: a.cq, PKey: 0x77})), syscall.ENOENT, "not in partition")
	r.want(second(a.pd.Register(nil, 0)), syscall.EINVAL, "one byte")
	r.want(second(a.pd.Register(a.memory, verbs.RemoteWrite)), syscall.EINVAL, "")
	r.want(second(a.device.Port(9)), syscall.EINVAL, "no port 9")
	r.want(second(r.host.Open("none")), syscall.ENODEV, r.adapters[0].Name)
	ctx, cancel := context.WithTimeout(r.ctx, time.Millisecond)
	defer cancel()
	r.want(second(b.cq.Next(ctx)), context.DeadlineExceeded, "")
}

func TestErrorsCompleteAndFlush(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.RC)
	pastTheEnd := verbs.Send{Op: verbs.OpWrite, Spans: a.span(0, 8), Remote: b.region.Remote().Add(size)}
	r.ok(a.PostSend(pastTheEnd, verbs.Send{}))
	cause := "" // only an embedded fabric gives one
	if r.fabric != nil {
		cause = "8 bytes past the end"
	}
	r.want(second(a.cq.Next(r.ctx)), verbs.RemoteAccessError, cause)
	r.want(second(a.cq.Next(r.ctx)), verbs.Flushed, "")
}

func TestPortsAndAdaptersComeAndGo(t *testing.T) {
	r := newRig(t)
	a, _ := r.pair(verbs.RC)
	r.change("link down", (*verbena.Fabric).LinkDown)
	e := a.event(verbs.EventPortDown)
	if port := Must(a.device.Port(1)); e.Port != 1 || port.State != verbs.PortDown {
		t.Errorf("%+v and %+v", e, port)
	}
	r.change("link up", (*verbena.Fabric).LinkUp)
	a.event(verbs.EventPortActive)

	next, stop := iter.Pull2(r.host.Watch(r.ctx))
	defer stop()
	wantChange := func(adapter int, present bool) {
		if change, err, _ := next(); change != (verbs.Change{Adapter: r.adapters[adapter], Present: present}) {
			t.Fatal(change, err)
		}
	}
	wantChange(0, true)
	wantChange(1, true)
	r.change("hca disable", (*verbena.Fabric).Disable)
	r.want(second(a.cq.Next(r.ctx)), verbs.ErrRemoved, "")
	a.event(verbs.EventRemoved)
	r.want(a.PostSend(verbs.Send{}), syscall.EIO, "removed")
	r.ok(a.Close(), a.cq.Close())
	r.change("hca enable", (*verbena.Fabric).Enable)
	wantChange(0, false)
	wantChange(0, true)
	a, b := r.pair(verbs.RC)
	r.ok(a.do(verbs.Send{Op: verbs.OpRead, Spans: a.span(0, 8), Remote: b.region.Remote()}))
}
