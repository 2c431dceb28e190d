package hca_test

import (
	"maps"
	"math"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// counts are the hardware counters that are not zero.
type counts map[ib.HWCounter]uint32

func (e *end) wantCounts(want counts) {
	e.Helper()
	got := counts{}
	e.Net.Do(func() {
		for c, n := range e.adapter.HWCounters(1) {
			if n != 0 {
				got[ib.HWCounter(c)] = n
			}
		}
	})
	if !maps.Equal(got, want) {
		e.Fatalf("%v has counted %v, want %v", e.adapter, got, want)
	}
}

// lossy is an adapter that loses the next packets to arrive.
type lossy struct {
	fabric.Endpoint
	left int
}

func (l *lossy) Receive(in *fabric.Port, p *fabric.Packet) {
	if l.left > 0 {
		l.left--
		return
	}
	l.Endpoint.Receive(in, p)
}

func (e *end) loseNext(packets int) {
	e.Net.Do(func() { e.adapter.Node.Endpoint = &lossy{Endpoint: e.adapter, left: packets} })
}

func TestHardwareCounters(t *testing.T) {
	withoutKey := func(wr ib.SendWR) ib.SendWR {
		wr.RKey++
		return wr
	}
	for name, test := range map[string]struct {
		typ                  ib.QPType
		run                  func(a, b *end)
		requester, responder counts
	}{
		"each request counts once, whatever its length": {
			typ: ib.RC,
			run: func(a, b *end) {
				b.recv(1, b.sge(0, 8))
				b.recv(2)
				a.post(a.request(ib.OpSend, b, 8), a.request(ib.OpWriteImm, b, 0),
					a.request(ib.OpWrite, b, bufferSize), a.request(ib.OpRead, b, bufferSize),
					a.request(ib.OpFetchAdd, b, 8), a.request(ib.OpCompareSwap, b, 8))
			},
			responder: counts{ib.RxWriteRequests: 2, ib.RxReadRequests: 1, ib.RxAtomicRequests: 2},
		},
		"no receive, until the retries run out": {
			typ:       ib.RC,
			run:       func(a, b *end) { a.post(a.request(ib.OpSend, b, 8)) },
			requester: counts{ib.RNRNAKRetryErr: 3, ib.ReqRNRRetriesExceeded: 1, ib.ReqCQEError: 1},
			responder: counts{ib.OutOfBuffer: 4},
		},
		"no receive for UC": {
			typ:       ib.UC,
			run:       func(a, b *end) { a.post(a.request(ib.OpSend, b, bufferSize)) },
			responder: counts{ib.OutOfBuffer: 1},
		},
		"no receive for a datagram, and then a short one": {
			typ: ib.UD,
			run: func(a, b *end) {
				a.post(a.request(ib.OpSend, b, 8))
				b.recv(1, b.sge(0, 8))
				a.post(a.request(ib.OpSend, b, 8))
			},
			responder: counts{ib.OutOfBuffer: 1, ib.RespLocalLengthError: 1},
		},
		"a lost request": {
			typ: ib.RC,
			run: func(a, b *end) {
				b.loseNext(1)
				a.post(a.request(ib.OpWrite, b, 8), a.request(ib.OpWrite, b, 8))
			},
			requester: counts{ib.PacketSeqErr: 1},
			responder: counts{ib.OutOfSequence: 1, ib.RxWriteRequests: 2},
		},
		"a lost ACK": {
			typ: ib.RC,
			run: func(a, b *end) {
				a.loseNext(1)
				a.post(a.request(ib.OpWrite, b, 3*ib.MTU1024.Bytes()))
			},
			requester: counts{ib.LocalAckTimeoutErr: 1},
			responder: counts{ib.DuplicateRequest: 3, ib.RxWriteRequests: 1},
		},
		"a lost response to a read": {
			typ: ib.RC,
			run: func(a, b *end) {
				a.loseNext(1)
				a.post(a.request(ib.OpRead, b, 8), a.request(ib.OpWrite, b, 8))
			},
			requester: counts{ib.ImpliedNAKSeqErr: 1},
			responder: counts{ib.DuplicateRequest: 2, ib.RxReadRequests: 1, ib.RxWriteRequests: 1},
		},
		"no answer at all": {
			typ: ib.RC,
			run: func(a, b *end) {
				b.loseNext(math.MaxInt)
				a.post(a.request(ib.OpWrite, b, 8))
			},
			requester: counts{ib.LocalAckTimeoutErr: 7, ib.ReqRetriesExceeded: 1, ib.ReqCQEError: 1},
		},
		"a wrong rkey, which flushes both ends": {
			typ: ib.RC,
			run: func(a, b *end) {
				b.recv(1, b.sge(0, 8))
				a.post(withoutKey(a.request(ib.OpWrite, b, 8)), a.request(ib.OpWrite, b, 8))
			},
			requester: counts{ib.ReqRemoteAccessErrors: 1, ib.ReqCQEFlushError: 1, ib.ReqCQEError: 2},
			responder: counts{ib.RespRemoteAccessErrors: 1, ib.RespCQEFlushError: 1, ib.RespCQEError: 1},
		},
		"a short receive": {
			typ: ib.RC,
			run: func(a, b *end) {
				b.recv(1, b.sge(0, 4))
				a.post(a.request(ib.OpSend, b, 8))
			},
			requester: counts{ib.ReqRemoteInvalidRequest: 1, ib.ReqCQEError: 1},
			responder: counts{ib.RespLocalLengthError: 1, ib.RespCQEError: 1},
		},
		"a counter wraps at 32 bits": {
			typ: ib.RC,
			run: func(a, b *end) {
				b.Net.Do(func() { b.adapter.SetHWCounter(1, ib.RxWriteRequests, math.MaxUint32) })
				a.post(a.request(ib.OpWrite, b, 8), a.request(ib.OpWrite, b, 8))
			},
			responder: counts{ib.RxWriteRequests: 1},
		},
	} {
		simulate(t, name, func(_ *testing.T, r *rig) {
			a, b := r.pair(test.typ, func(a, _ *ib.QPAttr) { a.RNRRetries = 3 })
			test.run(a, b)
			elapse(time.Minute)
			a.wantCounts(test.requester)
			b.wantCounts(test.responder)
		})
	}
}
