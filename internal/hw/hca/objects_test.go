package hca_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

func TestCQEvents(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		for i, step := range []struct {
			arm   hca.Arm
			flags ib.SendFlags
			size  int
			total int
		}{
			{hca.Unarmed, ib.SendSolicited, 1, 0},
			{hca.ArmNext, 0, 1, 1},
			{hca.Unarmed, 0, 1, 1},
			{hca.ArmSolicited, 0, 1, 1},
			{hca.Unarmed, ib.SendSolicited, 1, 2},
			{hca.ArmSolicited, 0, 2, 3}, // an error
		} {
			r.Net.Do(func() { b.cq.Arm(step.arm) })
			b.recv(0, b.sge(0, 1))
			wr := a.request(ib.OpSend, b, step.size)
			wr.Flags = step.flags
			a.post(wr)
			if b.completions != step.total {
				t.Errorf("after step %d there were %d events, want %d", i, b.completions, step.total)
			}
		}
	})
}

func TestCQResizesAndOverruns(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		write := a.request(ib.OpWrite, b, 1)
		a.post(write, write)
		if err := r.try(func() error { return a.cq.Resize(1) }); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("resizing below the contents gave %v", err)
		}
		r.do(func() error { return a.cq.Resize(3) })
		a.post(write)
		a.wantState(ib.StateRTS)
		a.post(write)
		a.wantState(ib.StateError, ib.EventCQError, ib.EventQPFatal)
		a.want(ib.WCSuccess, ib.WCSuccess, ib.WCSuccess)
	})
}

func TestSRQ(t *testing.T) {
	simulate(t, "two QPs", func(t *testing.T, r *rig) {
		var srq *hca.SRQ
		first := r.newEnd(1, ib.RC, func(e *end, c *hca.QPConfig) {
			var err error
			srq, err = e.adapter.NewSRQ(hca.Local{}, hca.SRQConfig{PD: e.pd, Depth: 4, SGEs: 1, OnEvent: e.note})
			r.must(err)
			c.SRQ = srq
		})
		second := r.newEnd(1, ib.RC, func(_ *end, c *hca.QPConfig) { c.SRQ = srq })
		a, b := r.newEnd(0, ib.RC), r.newEnd(0, ib.RC)
		connect(a, first)
		connect(b, second)
		for id := range ib.WRID(4) {
			first.recv(id, first.sge(int(id), 1))
		}
		r.do(func() error { return srq.Modify(hca.SRQChange{Limit: new(3), Depth: new(8)}) })
		a.post(a.request(ib.OpSend, first, 1))
		first.wantState(ib.StateRTS)
		b.post(b.request(ib.OpSend, second, 1))
		first.wantState(ib.StateRTS, ib.EventSRQLimit)
		one := first.want(ib.WCSuccess)[0]
		two := second.want(ib.WCSuccess)[0]
		if one.ID != 0 || two.ID != 1 || srq.Limit() != 0 {
			t.Errorf("received %+v and %+v, and the limit is %d", one, two, srq.Limit())
		}

		second.modify(ib.QPAttr{State: ib.StateError}, 0)
		second.wantState(ib.StateError, ib.EventLastWQE)
		second.want()
		a.post(a.request(ib.OpSend, first, 1))
		first.want(ib.WCSuccess)
		first.wantState(ib.StateRTS)
	})
}

func (e *end) newWindow(typ ib.WindowType) (mw *hca.MW) {
	e.do(func() (err error) {
		mw, err = e.adapter.NewWindow(e.pd, typ)
		return err
	})
	return mw
}

// bind binds bytes 100 to 199 of an end's buffer.
func (e *end) bind(mw *hca.MW, access ib.Access, want ib.WCStatus) ib.Key {
	e.Helper()
	key := mw.Key() + 1
	binding := ib.WindowBinding{Window: mw.Key(), Region: e.key, Addr: 100, Len: 100, Access: access}
	e.post(ib.SendWR{Op: ib.OpBind, Flags: ib.SendSignaled, RKey: key, Bind: binding})
	e.want(want)
	return key
}

func TestWindows(t *testing.T) {
	write := func(a *end, key ib.Key, at ib.Addr, want ib.WCStatus) {
		a.Helper()
		a.buf[0] = 1
		a.post(ib.SendWR{
			Op: ib.OpWrite, Flags: ib.SendSignaled, SGEs: []ib.SGE{a.sge(0, 1)}, RKey: key, RemoteAddr: at,
		})
		a.want(want)
	}
	with := func(name string, typ ib.WindowType, test func(a, b *end, mw *hca.MW)) {
		simulate(t, name, func(_ *testing.T, r *rig) {
			a, b := r.pair(ib.RC)
			test(a, b, b.newWindow(typ))
		})
	}
	// sibling connects another QP in b's PD.
	sibling := func(b *end) *end {
		other := b.newEnd(0, ib.RC)
		connect(other, b.newEnd(1, ib.RC, func(_ *end, c *hca.QPConfig) { c.PD = b.pd }))
		return other
	}
	with("unbound", ib.WindowType1, func(a, _ *end, mw *hca.MW) {
		write(a, mw.Key(), 0, ib.WCRemoteAccessErr)
	})
	with("bounds", ib.WindowType1, func(a, b *end, mw *hca.MW) {
		key := b.bind(mw, ib.AccessRemoteWrite, ib.WCSuccess)
		write(sibling(b), key, 199, ib.WCSuccess)
		write(a, key, 200, ib.WCRemoteAccessErr)
	})
	with("rights", ib.WindowType1, func(a, b *end, mw *hca.MW) {
		write(a, b.bind(mw, ib.AccessRemoteRead, ib.WCSuccess), 100, ib.WCRemoteAccessErr)
	})
	with("bound again", ib.WindowType1, func(a, b *end, mw *hca.MW) {
		old := b.bind(mw, ib.AccessRemoteWrite, ib.WCSuccess)
		write(a, b.bind(mw, ib.AccessRemoteWrite, ib.WCSuccess), 100, ib.WCSuccess)
		write(a, old, 100, ib.WCRemoteAccessErr)
	})
	with("a region without the right", ib.WindowType1, func(_, b *end, mw *hca.MW) {
		b.key = b.keyWith(b.pd, ib.AccessLocalWrite)
		b.bind(mw, ib.AccessRemoteWrite, ib.WCBindErr)
	})
	with("zero-based, for one QP", ib.WindowType2, func(a, b *end, mw *hca.MW) {
		key := b.bind(mw, ib.AccessRemoteWrite|ib.AccessZeroBased, ib.WCSuccess)
		write(a, key, 5, ib.WCSuccess)
		if b.buf[105] != 1 {
			a.Fatalf("the byte went elsewhere")
		}
		write(sibling(b), key, 5, ib.WCRemoteAccessErr)
		b.bind(mw, ib.AccessRemoteWrite, ib.WCBindErr)
	})
	with("invalidated locally", ib.WindowType2, func(a, b *end, mw *hca.MW) {
		key := b.bind(mw, ib.AccessRemoteWrite, ib.WCSuccess)
		b.post(ib.SendWR{Op: ib.OpLocalInvalidate, RKey: key})
		write(a, key, 100, ib.WCRemoteAccessErr)
	})
	with("invalidated on another QP", ib.WindowType2, func(a, b *end, mw *hca.MW) {
		key := b.bind(mw, ib.AccessRemoteWrite, ib.WCSuccess)
		invalidate := func(want ib.WCStatus) {
			other := b.newEnd(1, ib.RC, func(_ *end, c *hca.QPConfig) { c.PD = b.pd })
			connect(other, b.newEnd(0, ib.RC))
			other.post(ib.SendWR{Op: ib.OpLocalInvalidate, Flags: ib.SendSignaled, RKey: key})
			other.want(want)
		}
		invalidate(ib.WCBindErr)
		write(a, key, 100, ib.WCSuccess)
		b.Net.Do(b.qp.Destroy)
		invalidate(ib.WCSuccess)
	})
	with("invalidated by a send", ib.WindowType2, func(a, b *end, mw *hca.MW) {
		key := b.bind(mw, ib.AccessRemoteWrite, ib.WCSuccess)
		b.recv(0, b.sge(0, 3000))
		a.post(ib.SendWR{Op: ib.OpSendInvalidate, SGEs: []ib.SGE{a.sge(0, 3000)}, RKey: key})
		if wc := b.want(ib.WCSuccess)[0]; wc.Flags != ib.WCWithInvalidate || wc.Invalidated != key {
			a.Fatalf("received %+v", wc)
		}
		write(a, key, 100, ib.WCRemoteAccessErr)
	})
}
