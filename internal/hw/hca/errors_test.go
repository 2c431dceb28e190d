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
	type spoiler func(wr *hca.SendWR, a, b *end)
	const atomic = hca.OpFetchAdd
	remote := []hca.WROpcode{hca.OpWrite, hca.OpRead, atomic}
	for _, c := range []struct {
		cause  string
		ops    []hca.WROpcode
		spoil  spoiler
		status hca.WCStatus
		event  hca.EventType // at the responder, if the error is remote
	}{
		{"has no key", remote, func(wr *hca.SendWR, _, _ *end) { wr.RKey++ }, hca.WCRemoteAccessErr, hca.EventQPAccessError},
		{"node2/hca1 has no key", remote, func(wr *hca.SendWR, a, _ *end) { wr.RKey = a.key }, hca.WCRemoteAccessErr, hca.EventQPAccessError},
		{"in another PD", remote, func(wr *hca.SendWR, a, b *end) { wr.RKey = b.keyWith(a.pd, allRights) }, hca.WCRemoteAccessErr, hca.EventQPAccessError},
		{"8 bytes past the end of MR", remote, func(wr *hca.SendWR, _, _ *end) { wr.RemoteAddr = bufferSize }, hca.WCRemoteAccessErr, hca.EventQPAccessError},
		{"past the end", remote, func(wr *hca.SendWR, _, _ *end) { wr.RemoteAddr = 1<<64 - 8 }, hca.WCRemoteAccessErr, hca.EventQPAccessError},
		{"lacks IBV_ACCESS_REMOTE", remote, func(wr *hca.SendWR, _, b *end) { wr.RKey = b.keyWith(b.pd, hca.AccessLocalWrite) }, hca.WCRemoteAccessErr, hca.EventQPAccessError},
		{"access flags lack", remote, func(_ *hca.SendWR, _, b *end) { b.modify(hca.QPAttr{State: hca.StateRTS}, hca.AttrAccess) }, hca.WCRemoteInvalidErr, hca.EventQPRequestError},
		{"not aligned", remote[2:], func(wr *hca.SendWR, _, _ *end) { wr.RemoteAddr = 4 }, hca.WCRemoteInvalidErr, hca.EventQPRequestError},
		{"node1/hca1 has no key", remote, func(wr *hca.SendWR, _, b *end) { wr.SGEs[0].LKey = b.key }, hca.WCLocalProtectionErr, 0},
		{"in another PD", remote, func(wr *hca.SendWR, a, b *end) { wr.SGEs[0].LKey = a.keyWith(b.pd, allRights) }, hca.WCLocalProtectionErr, 0},
		{"1 bytes past the end", remote, func(wr *hca.SendWR, _, _ *end) { wr.SGEs[0].Addr = bufferSize - 7 }, hca.WCLocalProtectionErr, 0},
		{"lacks IBV_ACCESS_LOCAL_WRITE", remote[1:], func(wr *hca.SendWR, a, _ *end) { wr.SGEs[0].LKey = a.keyWith(a.pd, 0) }, hca.WCLocalProtectionErr, 0},
		{"its length is 9", remote[2:], func(wr *hca.SendWR, _, _ *end) { wr.SGEs[0].Len = 9 }, hca.WCLocalLengthErr, 0},
		{"exceed the longest", remote[:2], func(wr *hca.SendWR, _, _ *end) { wr.SGEs[0].Len = hca.MaxMessage + 1 }, hca.WCLocalLengthErr, 0},
		{"cannot be inline", remote[1:], func(wr *hca.SendWR, _, _ *end) { wr.Flags |= hca.SendInline }, hca.WCLocalQPOpErr, 0},
		{"cannot do that", []hca.WROpcode{10, 14, 16, 1 << 31}, func(*hca.SendWR, *end, *end) {}, hca.WCLocalQPOpErr, 0},
	} {
		for _, op := range c.ops {
			simulate(t, fmt.Sprint(op, " ", c.cause), func(t *testing.T, r *rig) {
				a, b := r.pair(hca.RC)
				fill(a.buf, 1)
				bad := a.request(op, b, 8)
				bad.Flags, bad.CompareAdd = 0, 1
				c.spoil(&bad, a, b)
				a.recv(0)
				b.recv(0)
				a.post(a.request(hca.OpSend, b, 0), bad, a.request(hca.OpWrite, b, 8))
				a.want(hca.WCSuccess, c.status, hca.WCFlushErr, hca.WCFlushErr)
				a.wantState(hca.StateError)
				if c.event != 0 {
					b.wantState(hca.StateError, c.event)
				} else {
					b.wantState(hca.StateRTS)
				}
				want := make([]byte, bufferSize)
				if op == atomic && c.status == hca.WCLocalProtectionErr {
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
		a, b := r.pair(hca.RC)
		b.recv(0, b.sge(0, 7))
		b.recv(1, b.sge(0, 8))
		a.post(a.request(hca.OpSend, b, 8))
		a.want(hca.WCRemoteInvalidErr)
		b.want(hca.WCLocalLengthErr, hca.WCFlushErr)
		b.wantState(hca.StateError)
	})
	simulate(t, "a bad key", func(_ *testing.T, r *rig) {
		a, b := r.pair(hca.RC)
		b.recv(0, hca.SGE{Len: 8, LKey: a.key})
		a.post(a.request(hca.OpSend, b, 8))
		a.want(hca.WCRemoteOpErr)
		b.want(hca.WCLocalProtectionErr)
	})
	simulate(t, "another MTU", func(_ *testing.T, r *rig) {
		a, b := r.pair(hca.RC, func(_, b *hca.QPAttr) { b.MTU = ib.MTU256 })
		a.post(a.request(hca.OpWrite, b, 1000))
		a.want(hca.WCRemoteInvalidErr)
		r.wantCause("do not fit the QP's MTU of 256")
	})
}

// This includes case 8: LID 0 and an unused LID end in RETRY_EXC_ERR.
func TestUnansweredRequestsRunOutOfRetries(t *testing.T) {
	for cause, spoil := range map[string]tweak{
		"to LID 0, QP":          func(a, _ *hca.QPAttr) { a.Path.DLID = 0 },
		"no route to that LID":  func(a, _ *hca.QPAttr) { a.Path.DLID = 99 },
		"has no such QP":        func(a, _ *hca.QPAttr) { a.DestQP = 0x999 },
		"node2/hca0 has no":     func(a, _ *hca.QPAttr) { a.Path.DLID-- },
		"is connected to LID 1": func(_, b *hca.QPAttr) { b.Path.DLID = 1 },
		"its P_Key is 0x0000":   func(a, _ *hca.QPAttr) { a.PKeyIndex = 1 },
		"it is for GID":         func(a, _ *hca.QPAttr) { a.Path.Global = true },
		"the QP expects":        func(a, _ *hca.QPAttr) { a.SendPSN = 100 },
	} {
		simulate(t, cause, func(_ *testing.T, r *rig) {
			a, b := r.pair(hca.RC, spoil, func(a, _ *hca.QPAttr) { a.Retries = 2 })
			a.post(a.request(hca.OpWrite, b, 8), a.request(hca.OpWrite, b, 8))
			elapse(3*ackTimeout.Duration() - 1)
			a.want()
			elapse(1)
			a.want(hca.WCRetryExceededErr, hca.WCFlushErr)
			r.wantCause(cause)
		})
	}
}

func TestReceiverNotReady(t *testing.T) {
	const wait = 640 * time.Microsecond
	simulate(t, "runs out", func(_ *testing.T, r *rig) {
		a, b := r.pair(hca.RC, func(a, _ *hca.QPAttr) { a.RNRRetries = 3 })
		a.post(a.request(hca.OpSend, b, 8))
		elapse(3*wait - 1)
		a.want()
		elapse(1)
		a.want(hca.WCRNRRetryExceededErr)
		b.wantState(hca.StateRTS)
	})
	simulate(t, "waits for ever", func(_ *testing.T, r *rig) {
		a, b := r.pair(hca.RC)
		a.post(a.request(hca.OpWriteImm, b, 5000), a.request(hca.OpWrite, b, 8))
		elapse(time.Second)
		a.want()
		b.recv(0)
		elapse(wait)
		a.want(hca.WCSuccess, hca.WCSuccess)
		b.want(hca.WCSuccess)
	})
}

func TestAPeerThatIsLateIsRetried(t *testing.T) {
	simulate(t, "RC", func(_ *testing.T, r *rig) {
		a, b := r.newEnd(0, hca.RC), r.newEnd(1, hca.RC)
		a.raise(a.attrTo(b), hca.StateRTS)
		a.post(a.request(hca.OpWrite, b, 8))
		r.wantCause("the QP is in state RESET")
		b.raise(b.attrTo(a), hca.StateRTR)
		elapse(ackTimeout.Duration())
		a.want(hca.WCSuccess)
		b.wantState(hca.StateRTR, hca.EventEstablished)
	})
}

func TestACableThatIsPulledAndPutBack(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		a, b := r.pair(hca.RC)
		lid := a.port.LID(0)
		r.Net.Do(func() { a.port.SetCut(true) })
		a.post(a.request(hca.OpWrite, b, 8))
		r.wantCause("the port is Down")
		r.Net.Do(func() { a.port.SetCut(false) })
		r.must(r.Settled(t.Context()))
		elapse(ackTimeout.Duration())
		if a.want(hca.WCSuccess); a.port.LID(0) != lid || a.counters()[ib.LinkDowned] != 1 {
			t.Errorf("the LID went from %d to %d, and the port counted %+v", lid, a.port.LID(0), a.counters())
		}
	})
}
