package hca_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// simulateUnlike runs a test on two hosts, of which the second's adapter has more keys.
func simulateUnlike(t *testing.T, name, keys string, test func(*testing.T, *rig)) {
	description, err := topology.Parse("test", []byte(`
version: 1
hosts: [{name: a, adapters: [{name: x}]}, {name: b, adapters: [{name: x, `+keys+`}]}]
switches: [{name: s}]
cables: [[a/x, s/1], [b/x, s/2]]`))
	if err != nil {
		t.Fatal(err)
	}
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newRigOf(t, description)) })
	})
}

func (r *rig) wantPastLimit(limit string, call func() error) {
	r.Helper()
	err := r.try(call)
	if !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), "the "+limit+" of b/x") {
		r.Fatalf("got %v, want EINVAL for %s", err, limit)
	}
}

func (e *end) isOfferedGrant() (offered bool) {
	e.Net.Do(func() { offered = e.qp.OfferGrant() != nil })
	return offered
}

func TestSizesPastALimitAreRefused(t *testing.T) {
	const keys = "limits: {max_qp_wr: 300, max_sge: 5, max_inline_data: 70, " +
		"max_cqe: 2000, max_srq_wr: 10, max_srq_sge: 2}"
	simulateUnlike(t, "QP", keys, func(t *testing.T, r *rig) {
		most := ib.QPCaps{SendWRs: 300, RecvWRs: 300, SendSGEs: 5, RecvSGEs: 5, Inline: 70}
		e := r.newEnd(1, ib.RC, func(_ *end, c *hca.QPConfig) { c.Caps = most })
		if got := e.qp.Config().Caps; got != most {
			t.Errorf("the QP has %+v, want %+v", got, most)
		}
		for caps, limit := range map[ib.QPCaps]string{
			{SendWRs: 301}: "max_qp_wr",
			{RecvWRs: 301}: "max_qp_wr",
			{SendSGEs: 6}:  "max_sge",
			{RecvSGEs: 6}:  "max_sge",
			{Inline: 71}:   "max_inline_data",
		} {
			r.wantPastLimit(limit, func() error {
				config := hca.QPConfig{Type: ib.RC, PD: e.pd, SendCQ: e.cq, RecvCQ: e.cq, Caps: caps}
				_, err := e.adapter.NewQP(hca.Local{}, config)
				return err
			})
		}
	})
	simulateUnlike(t, "CQ", keys, func(_ *testing.T, r *rig) {
		e := r.newEnd(1, ib.RC)
		r.do(func() error { return e.cq.Resize(2000) })
		r.wantPastLimit("max_cqe", func() error { return e.cq.Resize(2001) })
		r.wantPastLimit("max_cqe", func() error {
			_, err := e.adapter.NewCQ(hca.Local{}, hca.CQConfig{Depth: 2001})
			return err
		})
	})
	simulateUnlike(t, "SRQ", keys, func(_ *testing.T, r *rig) {
		e := r.newEnd(1, ib.RC)
		var srq *hca.SRQ
		create := func(depth, sges int) func() error {
			return func() (err error) {
				config := hca.SRQConfig{PD: e.pd, Depth: depth, SGEs: sges}
				srq, err = e.adapter.NewSRQ(hca.Local{}, config)
				return err
			}
		}
		r.wantPastLimit("max_srq_wr", create(11, 2))
		r.wantPastLimit("max_srq_sge", create(10, 3))
		r.do(create(10, 2))
		r.wantPastLimit("max_srq_wr", func() error { return srq.Modify(hca.SRQChange{Depth: new(11)}) })
	})
}

func TestReadsInFlightHaveALimitEachWay(t *testing.T) {
	const keys = "limits: {max_qp_init_rd_atom: 2, max_qp_rd_atom: 3}"
	simulateUnlike(t, "RC", keys, func(_ *testing.T, r *rig) {
		e := r.newEnd(1, ib.RC)
		attr := e.attrTo(r.newEnd(0, ib.RC))
		e.raise(attr, ib.StateInit)
		move := func() error {
			return e.qp.Modify(attr, ib.AttrState|steps(ib.RC)[attr.State-ib.StateInit])
		}
		attr.State = ib.StateRTR
		attr.DestRdAtomic = 4
		r.wantPastLimit("max_qp_rd_atom", move)
		attr.DestRdAtomic = 3
		r.do(move)

		attr.State = ib.StateRTS
		attr.RdAtomic = 3
		r.wantPastLimit("max_qp_init_rd_atom", move)
		attr.RdAtomic = 2
		r.do(move)
	})
}

func TestAnAdapterWithoutAtomicsNeitherSendsNorServesThem(t *testing.T) {
	const keys = "limits: {atomics: false}"
	for _, op := range []ib.WROpcode{ib.OpFetchAdd, ib.OpCompareSwap, ib.OpAtomicWrite} {
		simulateUnlike(t, op.String(), keys, func(_ *testing.T, r *rig) {
			request := func(from, to *end) ib.SendWR {
				wr := from.request(op, to, 8)
				wr.Inline = make([]byte, 8) // where an atomic write has its data
				return wr
			}
			a, b := r.pair(ib.RC)
			b.post(request(b, a))
			b.want(ib.WCLocalQPOpErr)
			r.wantCause("b/x has no atomic operations")

			a, b = r.pair(ib.RC)
			a.post(request(a, b))
			a.want(ib.WCRemoteInvalidErr)
		})
	}
}

func TestAPathMTUAboveALinksLosesTheLargePackets(t *testing.T) {
	const (
		keys     = "mtu: 512"
		atSwitch = "1024 bytes exceed the MTU of 512 on the link to b/x/1; the sender uses an MTU of 1024"
		atSource = "1024 bytes exceed the MTU of 512 on the link to s/2; the sender uses an MTU of 1024"
	)
	for op, reason := range map[ib.WROpcode]string{ib.OpWrite: atSwitch, ib.OpRead: atSource} {
		simulateUnlike(t, op.String(), keys, func(t *testing.T, r *rig) {
			a, b := r.pair(ib.RC)
			a.post(a.request(op, b, 512))
			a.want(ib.WCSuccess)
			if a.isOfferedGrant() {
				t.Error("there is a grant for packets that a link would drop")
			}
			a.post(a.request(op, b, 3000))
			elapse(time.Second)
			a.want(ib.WCRetryExceededErr)
			r.wantCause(reason)
		})
	}
	simulateUnlike(t, "within it", keys, func(t *testing.T, r *rig) {
		a, b := r.pair(ib.RC, func(a, b *ib.QPAttr) { a.MTU, b.MTU = ib.MTU512, ib.MTU512 })
		a.post(a.request(ib.OpWrite, b, 3000))
		a.want(ib.WCSuccess)
		if !a.isOfferedGrant() {
			t.Error("there is no grant")
		}
	})
	simulateUnlike(t, "UD", keys, func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.UD)
		b.recv(1, b.sge(0, 1024))
		a.post(a.request(ib.OpSend, b, 513))
		a.want(ib.WCSuccess)
		b.want()
		r.wantCause("513 bytes exceed the MTU of 512 on the link to b/x/1")
		a.post(a.request(ib.OpSend, b, 512))
		b.want(ib.WCSuccess)

		b.post(b.request(ib.OpSend, a, 513))
		b.want(ib.WCLocalLengthErr)
	})
}
