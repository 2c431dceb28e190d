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

// badAccess is a way to spoil a request from a to b, and what must come of it.
type badAccess struct {
	cause  string
	ops    []ib.WROpcode
	status ib.WCStatus
	spoil  func(wr *ib.SendWR, a, b *end)
}

func badAccesses() []badAccess {
	all := []ib.WROpcode{ib.OpWrite, ib.OpRead, ib.OpFetchAdd}
	writeAndRead, readAndAtomic, atomic := all[:2], all[1:], all[2:]
	unknown := []ib.WROpcode{10, 14, 16, 1 << 31}
	return []badAccess{
		{
			"has no key", all, ib.WCRemoteAccessErr,
			func(wr *ib.SendWR, _, _ *end) { wr.RKey++ },
		},
		{
			"node2/hca1 has no key", all, ib.WCRemoteAccessErr,
			func(wr *ib.SendWR, a, _ *end) { wr.RKey = a.key },
		},
		{
			"in another PD", all, ib.WCRemoteAccessErr,
			func(wr *ib.SendWR, a, b *end) { wr.RKey = b.keyWith(a.pd, allRights) },
		},
		{
			"8 bytes past the end of MR", all, ib.WCRemoteAccessErr,
			func(wr *ib.SendWR, _, _ *end) { wr.RemoteAddr = bufferSize },
		},
		{
			"past the end", all, ib.WCRemoteAccessErr,
			func(wr *ib.SendWR, _, _ *end) { wr.RemoteAddr = 1<<64 - 8 },
		},
		{
			"lacks IBV_ACCESS_REMOTE", all, ib.WCRemoteAccessErr,
			func(wr *ib.SendWR, _, b *end) { wr.RKey = b.keyWith(b.pd, ib.AccessLocalWrite) },
		},
		{
			"access flags lack", all, ib.WCRemoteInvalidErr,
			func(_ *ib.SendWR, _, b *end) { b.modify(ib.QPAttr{State: ib.StateRTS}, ib.AttrAccess) },
		},
		{
			"not aligned", atomic, ib.WCRemoteInvalidErr,
			func(wr *ib.SendWR, _, _ *end) { wr.RemoteAddr = 4 },
		},
		{
			"node1/hca1 has no key", all, ib.WCLocalProtectionErr,
			func(wr *ib.SendWR, _, b *end) { wr.SGEs[0].LKey = b.key },
		},
		{
			"in another PD", all, ib.WCLocalProtectionErr,
			func(wr *ib.SendWR, a, b *end) { wr.SGEs[0].LKey = a.keyWith(b.pd, allRights) },
		},
		{
			"1 bytes past the end", all, ib.WCLocalProtectionErr,
			func(wr *ib.SendWR, _, _ *end) { wr.SGEs[0].Addr = bufferSize - 7 },
		},
		{
			"lacks IBV_ACCESS_LOCAL_WRITE", readAndAtomic, ib.WCLocalProtectionErr,
			func(wr *ib.SendWR, a, _ *end) { wr.SGEs[0].LKey = a.keyWith(a.pd, 0) },
		},
		{
			"its length is 9", atomic, ib.WCLocalLengthErr,
			func(wr *ib.SendWR, _, _ *end) { wr.SGEs[0].Len = 9 },
		},
		{
			"exceed the longest", writeAndRead, ib.WCLocalLengthErr,
			func(wr *ib.SendWR, _, _ *end) { wr.SGEs[0].Len = hca.MaxMessage + 1 },
		},
		{
			"cannot be inline", readAndAtomic, ib.WCLocalQPOpErr,
			func(wr *ib.SendWR, _, _ *end) { wr.Flags |= ib.SendInline },
		},
		{"cannot do that", unknown, ib.WCLocalQPOpErr, func(*ib.SendWR, *end, *end) {}},
	}
}

func TestEveryAccessIsChecked(t *testing.T) {
	for _, c := range badAccesses() {
		for _, op := range c.ops {
			simulate(t, fmt.Sprint(op, " ", c.cause), func(t *testing.T, r *rig) {
				a, b := r.pair(ib.RC)
				fill(a.buf, 1)
				bad := a.request(op, b, 8)
				bad.Flags = 0
				bad.CompareAdd = 1
				c.spoil(&bad, a, b)
				a.recv(0)
				b.recv(0)
				a.post(a.request(ib.OpSend, b, 0), bad, a.request(ib.OpWrite, b, 8))
				a.want(ib.WCSuccess, c.status, ib.WCFlushErr, ib.WCFlushErr)
				a.wantState(ib.StateError)
				switch c.status {
				case ib.WCRemoteAccessErr:
					b.wantState(ib.StateError, ib.EventQPAccessError)
				case ib.WCRemoteInvalidErr:
					b.wantState(ib.StateError, ib.EventQPRequestError)
				default:
					b.wantState(ib.StateRTS)
				}
				want := make([]byte, bufferSize)
				if op == ib.OpFetchAdd && c.status == ib.WCLocalProtectionErr {
					binary.NativeEndian.PutUint64(want, 1) // only the result had nowhere to go
				}
				r.wantCause(c.cause)
				if !bytes.Equal(b.buf, want) {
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

// Even a DLID of 0, or an unused one, shows only as RETRY_EXC_ERR, as it does on hardware.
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
		a.want(ib.WCSuccess)
		if a.port.LID(0) != lid || a.counters()[ib.LinkDowned] != 1 {
			t.Errorf("the LID went from %d to %d, and the port counted %+v", lid, a.port.LID(0), a.counters())
		}
	})
}
