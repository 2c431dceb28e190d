package hca_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tester is what *testing.T and *rapid.T have in common.
type tester interface {
	Helper()
	Cleanup(func())
	Context() context.Context
	Fatalf(format string, args ...any)
}

const (
	allRights = ib.AccessLocalWrite | ib.AccessRemoteWrite | ib.AccessRemoteRead |
		ib.AccessRemoteAtomic | ib.AccessWindowBind
	bufferSize = 1 << 19
	testQKey   = 0x1234
	firstPSN   = ib.MaxPSN - 2 // just short of wrapping
	ackTimeout = ib.AckTimeout(14)
)

// rig is two hosts with two adapters each, on one switch.
type rig struct {
	tester
	*cluster.Cluster
}

func newRig(t tester) *rig {
	description, err := topology.FatTree(2, 2)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return newRigOf(t, description)
}

func newRigOf(t tester, description *topology.Fabric) *rig {
	c, err := cluster.Start(t.Context(), description, cluster.Options{})
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(c.Close)
	return &rig{t, c}
}

// simulate runs a test in simulated time.
func simulate(t *testing.T, name string, test func(*testing.T, *rig)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) }) })
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v", err)
	}
}

// do makes a call under the Loop, which must succeed.
func (r *rig) do(f func() error) {
	r.Helper()
	r.must(r.try(f))
}

func (r *rig) try(f func() error) (err error) {
	r.Net.Do(func() { err = f() })
	return err
}

func (r *rig) wantCause(part string) {
	r.Helper()
	var all []string
	r.Net.Do(func() {
		for _, e := range r.Net.Causes.Entries() {
			all = append(all, e.Text)
		}
	})
	if log := strings.Join(all, "\n"); !strings.Contains(log, part) {
		r.Fatalf("no cause says %q:\n%s", part, log)
	}
}

// end is a QP with a CQ and a registered buffer.
type end struct {
	*rig
	adapter *hca.Adapter
	port    *fabric.Port
	pd      hca.PD
	buf     []byte
	key     ib.Key
	mr      *hca.MR
	cq      *hca.CQ
	qp      *hca.QP

	events      []ib.EventType
	completions int // how many completion events there have been
}

// newEnd makes an end on a host's second adapter.
func (r *rig) newEnd(host int, typ ib.QPType, adjust ...func(*end, *hca.QPConfig)) *end {
	e := &end{rig: r, buf: make([]byte, bufferSize)}
	r.do(func() (err error) {
		devices := r.Hosts[host].Devices()
		e.adapter = devices[len(devices)-1].Adapter
		e.port = e.adapter.Port(1)
		e.pd = e.adapter.NewPD()
		e.mr = e.register(e.pd, allRights)
		e.key = e.mr.Key()
		e.cq = e.newCQ(1024)
		config := hca.QPConfig{
			Type: typ, PD: e.pd, SendCQ: e.cq, RecvCQ: e.cq, OnEvent: e.note, Owner: "test",
			Caps: ib.QPCaps{SendWRs: 256, RecvWRs: 256, SendSGEs: 4, RecvSGEs: 4, Inline: 64},
		}
		for _, f := range adjust {
			f(e, &config)
		}
		e.qp, err = e.adapter.NewQP(hca.Local{}, config)
		return err
	})
	return e
}

func (e *end) note(event ib.EventType) { e.events = append(e.events, event) }

func (e *end) newCQ(depth int) *hca.CQ {
	config := hca.CQConfig{Depth: depth, OnEvent: e.note, OnCompletion: func() { e.completions++ }}
	cq, err := e.adapter.NewCQ(hca.Local{}, config)
	e.must(err)
	return cq
}

// register registers the buffer again. It needs the Loop held.
func (e *end) register(pd hca.PD, access ib.Access) *hca.MR {
	mr, err := e.adapter.Register(hca.Region{PD: pd, Space: &mem.Buffer{B: e.buf}, Len: bufferSize, Access: access})
	e.must(err)
	return mr
}

func (e *end) keyWith(pd hca.PD, access ib.Access) (key ib.Key) {
	e.Net.Do(func() { key = e.register(pd, access).Key() })
	return key
}

func (e *end) pathTo(peer *end) ib.Path { return ib.Path{Port: 1, DLID: peer.port.LID(0)} }

func (e *end) modify(attr ib.QPAttr, set ib.QPAttrMask) {
	e.Helper()
	e.do(func() error { return e.qp.Modify(attr, set|ib.AttrState) })
}

// steps returns the attributes that a QP needs for Init, RTR and RTS.
func steps(typ ib.QPType) [3]ib.QPAttrMask {
	const (
		init = ib.AttrPKeyIndex | ib.AttrPort
		rtr  = ib.AttrPath | ib.AttrMTU | ib.AttrDestQP | ib.AttrRecvPSN
	)
	switch typ {
	case ib.UD:
		return [3]ib.QPAttrMask{init | ib.AttrQKey, 0, ib.AttrSendPSN}
	case ib.UC:
		return [3]ib.QPAttrMask{init | ib.AttrAccess, rtr, ib.AttrSendPSN}
	default:
		return [3]ib.QPAttrMask{
			init | ib.AttrAccess,
			rtr | ib.AttrDestRdAtomic | ib.AttrRNRTimer,
			ib.AttrSendPSN | ib.AttrTimeout | ib.AttrRetries | ib.AttrRNRRetries | ib.AttrRdAtomic,
		}
	}
}

// attrTo returns ordinary attributes.
func (e *end) attrTo(peer *end) ib.QPAttr {
	return ib.QPAttr{
		Port: 1, Access: allRights, QKey: testQKey, Path: e.pathTo(peer), MTU: ib.MTU1024, DestQP: peer.qp.Num(),
		RecvPSN: firstPSN, SendPSN: firstPSN, RdAtomic: 4, DestRdAtomic: 4,
		Timeout: ackTimeout, Retries: 7, RNRRetries: ib.RetryForever, RNRTimer: 12,
	}
}

// raise takes a QP from Reset up to a state.
func (e *end) raise(attr ib.QPAttr, to ib.QPState) {
	e.Helper()
	for attr.State = ib.StateInit; attr.State <= to; attr.State++ {
		e.modify(attr, steps(e.qp.Config().Type)[attr.State-ib.StateInit])
	}
}

// tweak changes the attributes of two ends before they connect.
type tweak func(a, b *ib.QPAttr)

func connect(a, b *end, tweaks ...tweak) {
	attrA, attrB := a.attrTo(b), b.attrTo(a)
	for _, f := range tweaks {
		f(&attrA, &attrB)
	}
	a.raise(attrA, ib.StateRTS)
	b.raise(attrB, ib.StateRTS)
}

func (r *rig) pair(typ ib.QPType, tweaks ...tweak) (a, b *end) {
	a, b = r.newEnd(0, typ), r.newEnd(1, typ)
	connect(a, b, tweaks...)
	return a, b
}

func (e *end) sge(at, n int) ib.SGE { return ib.SGE{Addr: ib.Addr(at), Len: uint32(n), LKey: e.key} }

// request returns a signalled request for n bytes at the start of both buffers.
func (e *end) request(op ib.WROpcode, peer *end, n int) ib.SendWR {
	wr := ib.SendWR{Op: op, Flags: ib.SendSignaled, SGEs: []ib.SGE{e.sge(0, n)}, RKey: peer.key}
	if e.qp.Config().Type == ib.UD {
		wr.To = ib.Destination{AH: e.newAH(e.pathTo(peer)), QPN: peer.qp.Num(), QKey: testQKey}
	}
	return wr
}

func (e *end) newAH(path ib.Path) (ah *hca.AH) {
	e.do(func() (err error) {
		ah, err = e.adapter.NewAH(e.pd, path)
		return err
	})
	return ah
}

// post posts requests with one doorbell.
func (e *end) post(wrs ...ib.SendWR) {
	e.Helper()
	e.do(func() error {
		defer e.qp.Doorbell()
		for _, wr := range wrs {
			if err := e.qp.Sends.(*hca.LocalSends).Post(&wr); err != nil {
				return err
			}
		}
		return nil
	})
}

func (e *end) recv(id ib.WRID, sges ...ib.SGE) {
	e.Helper()
	e.do(func() error {
		e.qp.Doorbell()
		return e.qp.Recvs.(*hca.LocalRecvs).Post(id, sges...)
	})
}

func (e *end) poll() (all []ib.WC) {
	queue := e.cq.Queue.(*hca.LocalCompletions)
	e.Net.Do(func() { all = append(all, queue.Take(queue.Cap())...) })
	return all
}

// want checks that exactly so many completions are there, with these statuses.
func (e *end) want(statuses ...ib.WCStatus) []ib.WC {
	e.Helper()
	got := e.poll()
	for i := range max(len(got), len(statuses)) {
		if len(got) != len(statuses) || got[i].Status != statuses[i] {
			e.Fatalf("%v completed %+v, want %v", e.qp, got, statuses)
		}
	}
	return got
}

func (e *end) wantState(want ib.QPState, events ...ib.EventType) {
	e.Helper()
	var state ib.QPState
	var got []ib.EventType
	e.Net.Do(func() {
		state = e.qp.State()
		got = e.events
		e.events = nil
	})
	if state != want || !slices.Equal(got, events) {
		e.Fatalf("%v is in %v with events %v, want %v with %v", e.qp, state, got, want, events)
	}
}

func (e *end) counters() (c ib.Counters) {
	e.Net.Do(func() { c = e.port.Counters() })
	return c
}

func (e *end) impair(faults fabric.Impairment) { e.Net.Do(func() { e.port.Impair(faults) }) }

// fill gives a buffer contents that do not repeat at any packet size.
func fill(b []byte, seed byte) {
	for i := range b {
		b[i] = seed + byte(i%251) + byte(i>>16)
	}
}

// elapse lets simulated time pass, and all that falls due in it happen.
func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
