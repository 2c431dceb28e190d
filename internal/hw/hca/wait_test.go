package hca_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// wantWaits checks that exactly these waits are listed, each by a part of its sentence.
func (r *rig) wantWaits(parts ...string) {
	r.Helper()
	var all []string
	r.Net.Do(func() {
		for _, wait := range r.Net.Causes.Waits() {
			all = append(all, wait.At(time.Now()))
		}
	})
	text := strings.Join(all, "\n")
	missing := slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	if missing || len(all) != len(parts) {
		r.Fatalf("the waits are\n%s\nwant %q", text, parts)
	}
}

func (r *rig) causes() (entries []cause.Entry) {
	r.Net.Do(func() { entries = r.Net.Causes.Entries() })
	return entries
}

func TestAWaitForAReceive(t *testing.T) {
	simulate(t, "is listed while it lasts, and has one cause", func(t *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		a.post(a.request(ib.OpSend, b, 8), a.request(ib.OpSend, b, 8))
		elapse(23 * time.Second)
		r.wantWaits(fmt.Sprintf("%v has waited 23 s for a receive on %v", a.qp, b.qp))
		r.wantCause("retried for ever (rnr_retry 7)")
		if log := r.causes(); len(log) != 1 || log[0].Count != 1 {
			t.Errorf("the log is %v", log)
		}
		b.recv(0, b.sge(0, 8))
		elapse(1500 * time.Millisecond)
		r.wantWaits("has waited 1 s for a receive")
		b.recv(0, b.sge(0, 8))
		elapse(time.Second)
		r.wantWaits()
	})
	simulate(t, "names an SRQ", func(_ *testing.T, r *rig) {
		a := r.newEnd(0, ib.RC)
		b := r.newEnd(1, ib.RC, func(e *end, config *hca.QPConfig) {
			config.SRQ, _ = e.adapter.NewSRQ(hca.Local{}, hca.SRQConfig{PD: e.pd, Depth: 1})
		})
		connect(a, b)
		a.post(a.request(ib.OpWriteImm, b, 8))
		r.wantWaits(fmt.Sprintf("a receive on the SRQ of %v", b.qp))
	})
	simulate(t, "ends with its receiver", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC, func(a, _ *ib.QPAttr) { a.Timeout = 0 })
		a.post(a.request(ib.OpSend, b, 8))
		elapse(2 * time.Second)
		r.Net.Do(b.qp.Destroy)
		elapse(time.Second)
		r.wantWaits("3 s for an ACK of its send from QP")
	})
	simulate(t, "is remembered when its QP goes", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		a.post(a.request(ib.OpSend, b, 8))
		elapse(2 * time.Second)
		r.Net.Do(a.qp.Destroy)
		r.wantWaits()
		r.wantCause("which therefore never complete; it had waited 2 s for a receive")
	})
}

func TestOtherWaits(t *testing.T) {
	// unanswered returns a connection on which nothing is ever answered.
	unanswered := func(r *rig) (a, b *end) {
		a, b = r.pair(ib.RC, func(a, _ *ib.QPAttr) { a.Timeout, a.RdAtomic = 0, 1 })
		b.modify(ib.QPAttr{State: ib.StateError}, 0)
		return a, b
	}
	simulate(t, "an ACK", func(_ *testing.T, r *rig) {
		a, b := unanswered(r)
		a.post(a.request(ib.OpWrite, b, 8))
		elapse(time.Minute)
		r.wantWaits(fmt.Sprintf("60 s for an ACK of its RDMA write from %v, and never retries since its timeout is 0: "+
			"node2/hca1/1 dropped it: the QP is in state ERR", b.qp))
		a.modify(ib.QPAttr{State: ib.StateError}, 0)
		r.wantWaits()
		r.wantCause("which complete with WR_FLUSH_ERR; it had waited 60 s")
	})
	simulate(t, "retries do not restart the clock", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC, func(a, _ *ib.QPAttr) { a.Path.DLID = 99 })
		a.post(a.request(ib.OpWrite, b, 8))
		elapse(300 * time.Millisecond)
		r.wantWaits("300 ms for an ACK")
		r.wantCause("is retried, at most 7 times (retry_cnt): no answer came")
	})
	simulate(t, "a fence", func(_ *testing.T, r *rig) {
		a, b := unanswered(r)
		a.post(a.request(ib.OpRead, b, 8))
		elapse(time.Second)
		a.post(ib.SendWR{Op: ib.OpSend, Flags: ib.SendFence})
		elapse(time.Second)
		r.wantWaits("2 s for the response to its RDMA read", "1 s for its reads and atomics to complete")
	})
	simulate(t, "the limit of reads", func(_ *testing.T, r *rig) {
		a, b := unanswered(r)
		a.post(a.request(ib.OpFetchAdd, b, 8), a.request(ib.OpRead, b, 8))
		r.wantWaits("the response to its fetch and add", "max_rd_atomic allows only 1")
	})
	simulate(t, "SQD", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.UC)
		a.modify(ib.QPAttr{State: ib.StateSQD}, 0)
		elapse(time.Second)
		r.wantWaits()
		a.post(a.request(ib.OpWrite, b, 8))
		elapse(time.Second)
		r.wantWaits("1 s for a move back to RTS")
		a.modify(ib.QPAttr{State: ib.StateRTS}, 0)
		r.wantWaits()
	})
	simulate(t, "a stopped sender", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		a.post(a.request(ib.OpWrite, b, 8))
		a.grantTo(&fakeGrantee{report: hca.GrantReport{ExecutionInDoubt: true}})
		a.post(a.request(ib.OpWrite, b, 8))
		elapse(time.Second)
		r.wantWaits("1 s for its sending thread to run again")
		r.Net.Do(func() { a.qp.Resume(0) })
		r.wantWaits()
	})
}

func TestHealthyTrafficHasNoCauseAndNoWait(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		a.impair(fabric.Impairment{Delay: time.Millisecond})
		b.recv(0, b.sge(0, bufferSize))
		b.recv(1)
		a.post(a.request(ib.OpSend, b, bufferSize), a.request(ib.OpRead, b, bufferSize))
		elapse(time.Second)
		a.want(ib.WCSuccess, ib.WCSuccess)
		r.wantWaits()
		b.modify(ib.QPAttr{State: ib.StateError}, 0)
		r.Net.Do(a.qp.Destroy)
		if log := r.causes(); len(log) > 0 {
			t.Errorf("the log is %v", log)
		}
	})
}

func TestWhatIsDiscardedHasACause(t *testing.T) {
	simulate(t, "a PSN that is behind", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC, func(a, b *ib.QPAttr) { a.SendPSN, b.RecvPSN = 10, 500 })
		a.post(a.request(ib.OpWrite, b, 8))
		elapse(time.Second)
		a.want(ib.WCRetryExceededErr)
		r.wantCause("its PSN is 10 and the QP expects 500; the sender's sq_psn must equal the receiver's rq_psn")
		r.wantCause("it answers no request that is outstanding")
	})
	simulate(t, "a duplicate", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		b.impair(fabric.Impairment{Delay: 100 * time.Millisecond})
		a.post(a.request(ib.OpWrite, b, 8))
		elapse(time.Second)
		r.wantCause("it is a duplicate, which is answered but takes no effect again")
	})
	simulate(t, "answers that go astray", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC, func(_, b *ib.QPAttr) { b.DestQP = 0x999 })
		a.post(a.request(ib.OpWrite, b, 8))
		elapse(time.Second)
		a.want(ib.WCRetryExceededErr)
		r.wantCause("carried it out, but sends its answers to QP 0x999")
	})
	simulate(t, "a UC message with no receive", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.UC)
		a.post(a.request(ib.OpSend, b, 8))
		r.wantCause("no receive is posted; UC discards")
	})
	simulate(t, "a UC message with no end", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.UC)
		first := fabric.Packet{MTU: ib.MTU1024, Payload: mem.Bytes(make([]byte, 1024))}
		first.LRH = wire.LRH{SLID: a.port.LID(0), DLID: b.port.LID(0)}
		first.BTH = wire.BTH{Transport: wire.UC, Op: wire.SendFirst, PKey: ib.DefaultPKey, DestQP: b.qp.Num()}
		b.recv(0, b.sge(0, 4096))
		r.Net.Do(func() { a.port.Send(&first) })
		a.post(a.request(ib.OpSend, b, 8))
		b.want(ib.WCSuccess)
		r.wantCause("discarded a message whose last packet never came")
	})
	simulate(t, "a send after an error", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		a.modify(ib.QPAttr{State: ib.StateError}, 0)
		a.post(a.request(ib.OpSend, b, 8))
		r.wantCause("completes send requests with WR_FLUSH_ERR: it was moved to state ERR")
	})
	simulate(t, "a send before RTS with no doorbell", func(_ *testing.T, r *rig) {
		a := r.newEnd(0, ib.UD)
		a.raise(a.attrTo(a), ib.StateRTR)
		a.do(func() error { return a.qp.Sends.(*hca.LocalSends).Post(new(ib.SendWR)) })
		a.modify(ib.QPAttr{State: ib.StateRTS}, ib.AttrSendPSN)
		r.wantCause("posted in state RTR: a QP takes none before RTS")
	})
}
