package hca_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

func TestEveryAccessIsChecked(t *testing.T) {
	type spoiler func(wr *ib.SendWR, a, b *end)
	const atomic = ib.OpFetchAdd
	remote := []ib.WROpcode{ib.OpWrite, ib.OpRead, atomic}
	for _, c := range []struct {
		cause  string
		ops    []ib.WROpcode
		spoil  spoiler
		status ib.WCStatus
		event  ib.EventType // at the responder, if the error is remote
	}{
		{"has no key", remote, func(wr *ib.SendWR, _, _ *end) { wr.RKey++ }, ib.WCRemoteAccessErr, ib.EventQPAccessError},
		{"node2/hca1 has no key", remote, func(wr *ib.SendWR, a, _ *end) { wr.RKey = a.key }, ib.WCRemoteAccessErr, ib.EventQPAccessError},
		{"in another PD", remote, func(wr *ib.SendWR, a, b *end) { wr.RKey = b.keyWith(a.pd, allRights) }, ib.WCRemoteAccessErr, ib.EventQPAccessError},
		{"8 bytes past the end of MR", remote, func(wr *ib.SendWR, _, _ *end) { wr.RemoteAddr = bufferSize }, ib.WCRemoteAccessErr, ib.EventQPAccessError},
		{"past the end", remote, func(wr *ib.SendWR, _, _ *end) { wr.RemoteAddr = 1<<64 - 8 }, ib.WCRemoteAccessErr, ib.EventQPAccessError},
		{"lacks IBV_ACCESS_REMOTE", remote, func(wr *ib.SendWR, _, b *end) { wr.RKey = b.keyWith(b.pd, ib.AccessLocalWrite) }, ib.WCRemoteAccessErr, ib.EventQPAccessError},
		{"access flags lack", remote, func(_ *ib.SendWR, _, b *end) { b.modify(ib.QPAttr{State: ib.StateRTS}, ib.AttrAccess) }, ib.WCRemoteInvalidErr, ib.EventQPRequestError},
		{"not aligned", remote[2:], func(wr *ib.SendWR, _, _ *end) { wr.RemoteAddr = 4 }, ib.WCRemoteInvalidErr, ib.EventQPRequestError},
		{"node1/hca1 has no key", remote, func(wr *ib.SendWR, _, b *end) { wr.SGEs[0].LKey = b.key }, ib.WCLocalProtectionErr, 0},
		{"in another PD", remote, func(wr *ib.SendWR, a, b *end) { wr.SGEs[0].LKey = a.keyWith(b.pd, allRights) }, ib.WCLocalProtectionErr, 0},
		{"1 bytes past the end", remote, func(wr *ib.SendWR, _, _ *end) { wr.SGEs[0].Addr = bufferSize - 7 }, ib.WCLocalProtectionErr, 0},
		{"lacks IBV_ACCESS_LOCAL_WRITE", remote[1:], func(wr *ib.SendWR, a, _ *end) { wr.SGEs[0].LKey = a.keyWith(a.pd, 0) }, ib.WCLocalProtectionErr, 0},
		{"its length is 9", remote[2:], func(wr *ib.SendWR, _, _ *end) { wr.SGEs[0].Len = 9 }, ib.WCLocalLengthErr, 0},
		{"exceed the longest", remote[:2], func(wr *ib.SendWR, _, _ *end) { wr.SGEs[0].Len = hca.MaxMessage + 1 }, ib.WCLocalLengthErr, 0},
		{"cannot be inline", remote[1:], func(wr *ib.SendWR, _, _ *end) { wr.Flags |= ib.SendInline }, ib.WCLocalQPOpErr, 0},
		{"cannot do that", []ib.WROpcode{10, 14, 16, 1 << 31}, func(*ib.SendWR, *end, *end) {}, ib.WCLocalQPOpErr, 0},
	} {
		for _, op := range c.ops {
			simulate(t, fmt.Sprint(op, " ", c.cause), func(t *testing.T, r *rig) {
				a, b := r.pair(ib.RC)
				fill(a.buf, 1)
				bad := a.request(op, b, 8)
				bad.Flags, bad.CompareAdd = 0, 1
				c.spoil(&bad, a, b)
				a.recv(0)
				b.recv(0)
				a.post(a.request(ib.OpSend, b, 0), bad, a.request(ib.OpWrite, b, 8))
				a.want(ib.WCSuccess, c.status, ib.WCFlushErr, ib.WCFlushErr)
				a.wantState(ib.StateError)
				if c.event != 0 {
					b.wantState(ib.StateError, c.event)
				} else {
					b.wantState(ib.StateRTS)
				}
				want := make([]byte, bufferSize)
				if op == atomic && c.status == ib.WCLocalProtectionErr {
					binary.NativeEndian.PutUint64(want, 1) // only the result had nowhere to go
				}
				if r.wantCause(c.cause); !bytes.Equal(b.buf, want) {
					t.Error("bytes landed")
				}
			})
		}
	}
}

func TestBadReceives(t *testing.T) {
	simulate(t, "too short", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		b.recv(0, b.sge(0, 7))
		b.recv(1, b.sge(0, 8))
		a.post(a.request(ib.OpSend, b, 8))
		a.want(ib.WCRemoteInvalidErr)
		b.want(ib.WCLocalLengthErr, ib.WCFlushErr)
		b.wantState(ib.StateError)
	})
	simulate(t, "a bad key", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		b.recv(0, ib.SGE{Len: 8, LKey: a.key})
		a.post(a.request(ib.OpSend, b, 8))
		a.want(ib.WCRemoteOpErr)
		b.want(ib.WCLocalProtectionErr)
	})
	simulate(t, "another MTU", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC, func(_, b *ib.QPAttr) { b.MTU = ib.MTU256 })
		a.post(a.request(ib.OpWrite, b, 1000))
		a.want(ib.WCRemoteInvalidErr)
		r.wantCause("do not fit the QP's MTU of 256")
	})
}

// This includes case 8: LID 0 and an unused LID end in RETRY_EXC_ERR.
func TestUnansweredRequestsRunOutOfRetries(t *testing.T) {
	for cause, spoil := range map[string]tweak{
		"to LID 0, QP":          func(a, _ *ib.QPAttr) { a.Path.DLID = 0 },
		"no route to that LID":  func(a, _ *ib.QPAttr) { a.Path.DLID = 99 },
		"has no such QP":        func(a, _ *ib.QPAttr) { a.DestQP = 0x999 },
		"node2/hca0 has no":     func(a, _ *ib.QPAttr) { a.Path.DLID-- },
		"is connected to LID 1": func(_, b *ib.QPAttr) { b.Path.DLID = 1 },
		"its P_Key is 0x0000":   func(a, _ *ib.QPAttr) { a.PKeyIndex = 1 },
		"it is for GID":         func(a, _ *ib.QPAttr) { a.Path.Global = true },
		"the QP expects":        func(a, _ *ib.QPAttr) { a.SendPSN = 100 },
	} {
		simulate(t, cause, func(_ *testing.T, r *rig) {
			a, b := r.pair(ib.RC, spoil, func(a, _ *ib.QPAttr) { a.Retries = 2 })
			a.post(a.request(ib.OpWrite, b, 8), a.request(ib.OpWrite, b, 8))
			elapse(3*ackTimeout.Duration() - 1)
			a.want()
			elapse(1)
			a.want(ib.WCRetryExceededErr, ib.WCFlushErr)
			r.wantCause(cause)
		})
	}
}

func TestReceiverNotReady(t *testing.T) {
	const wait = 640 * time.Microsecond
	simulate(t, "runs out", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC, func(a, _ *ib.QPAttr) { a.RNRRetries = 3 })
		a.post(a.request(ib.OpSend, b, 8))
		elapse(3*wait - 1)
		a.want()
		elapse(1)
		a.want(ib.WCRNRRetryExceededErr)
		b.wantState(ib.StateRTS)
	})
	simulate(t, "waits for ever", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		a.post(a.request(ib.OpWriteImm, b, 5000), a.request(ib.OpWrite, b, 8))
		elapse(time.Second)
		a.want()
		b.recv(0)
		elapse(wait)
		a.want(ib.WCSuccess, ib.WCSuccess)
		b.want(ib.WCSuccess)
	})
}

func TestAPeerThatIsLateIsRetried(t *testing.T) {
	simulate(t, "RC", func(_ *testing.T, r *rig) {
		a, b := r.newEnd(0, ib.RC), r.newEnd(1, ib.RC)
		a.raise(a.attrTo(b), ib.StateRTS)
		a.post(a.request(ib.OpWrite, b, 8))
		r.wantCause("the QP is in state RESET")
		b.raise(b.attrTo(a), ib.StateRTR)
		elapse(ackTimeout.Duration())
		a.want(ib.WCSuccess)
		b.wantState(ib.StateRTR, ib.EventEstablished)
	})
}

func TestACableThatIsPulledAndPutBack(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		lid := a.port.LID(0)
		r.Net.Do(func() { a.port.SetCut(true) })
		a.post(a.request(ib.OpWrite, b, 8))
		r.wantCause("the port is Down")
		r.Net.Do(func() { a.port.SetCut(false) })
		r.must(r.Settled(t.Context()))
		elapse(ackTimeout.Duration())
		if a.want(ib.WCSuccess); a.port.LID(0) != lid || a.counters()[ib.LinkDowned] != 1 {
			t.Errorf("the LID went from %d to %d, and the port counted %+v", lid, a.port.LID(0), a.counters())
		}
	})
}
