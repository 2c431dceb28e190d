package hca

// This file keeps the counters of the transport, which Linux calls hw_counters.

import (
	"errors"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// HWCounters returns an end port's counters, including what has been done under grants.
func (a *Adapter) HWCounters(port ib.PortNum) ib.HWCounters {
	a.net.CountGrants()
	return a.hwCounters[port]
}

// SetHWCounter gives one of an end port's counters a value, from which it counts on.
func (a *Adapter) SetHWCounter(port ib.PortNum, c ib.HWCounter, value uint32) {
	a.net.CountGrants()
	a.hwCounters[port][c] = value
}

// ClearHWCounters zeroes those of every port. The adapter must have no QPs.
func (a *Adapter) ClearHWCounters() { clear(a.hwCounters) }

// RDMARequests counts the requests that a responder has carried out, modulo 2^32.
type RDMARequests struct{ Writes, Reads, Atomics uint32 }

// Since returns how many there have been since an earlier count.
func (r RDMARequests) Since(earlier RDMARequests) RDMARequests {
	return RDMARequests{
		Writes:  r.Writes - earlier.Writes,
		Reads:   r.Reads - earlier.Reads,
		Atomics: r.Atomics - earlier.Atomics,
	}
}

// Total returns the number of all kinds.
func (r RDMARequests) Total() uint64 { return uint64(r.Writes) + uint64(r.Reads) + uint64(r.Atomics) }

// countRequestsUpTo adds to the responder's counters the part of the grant's requests that they lack.
func (g *Grant) countRequestsUpTo(requests RDMARequests) {
	more := requests.Since(g.countedRequests)
	g.countedRequests = requests
	counters := &g.To.adapter.hwCounters[g.Recv.Port]
	counters[ib.RxWriteRequests] += more.Writes
	counters[ib.RxReadRequests] += more.Reads
	counters[ib.RxAtomicRequests] += more.Atomics
}

func (qp *QP) hwCounters() *ib.HWCounters { return &qp.adapter.hwCounters[qp.attr.Port] }

func (qp *QP) count(c ib.HWCounter) { qp.hwCounters()[c]++ }

// countRetry counts a reason to send again, unless it has ended the request instead.
func (qp *QP) countRetry(c ib.HWCounter) {
	if qp.req.started.at(0).status == ib.WCSuccess {
		qp.count(c)
	}
}

// countFault counts a request that the responder could not carry out.
func (qp *QP) countFault(f *fault) {
	switch {
	case processGone(f.why): // the QP is as good as destroyed
	case errors.Is(f.why, errNoReceive):
		qp.count(ib.OutOfBuffer)
	case f.status == ib.WCLocalLengthErr:
		qp.count(ib.RespLocalLengthError)
	case f.nak == wire.NAKRemoteAccess:
		qp.count(ib.RespRemoteAccessErrors)
	}
}

// countErrorCompletion counts a completion whose status is not success.
func (qp *QP) countErrorCompletion(wc *ib.WC) {
	if wc.Op >= ib.WCRecv {
		qp.count(ib.RespCQEError)
		if wc.Status == ib.WCFlushErr {
			qp.count(ib.RespCQEFlushError)
		}
		return
	}
	qp.count(ib.ReqCQEError)
	switch wc.Status {
	case ib.WCFlushErr:
		qp.count(ib.ReqCQEFlushError)
	case ib.WCRemoteInvalidErr:
		qp.count(ib.ReqRemoteInvalidRequest)
	case ib.WCRemoteAccessErr:
		qp.count(ib.ReqRemoteAccessErrors)
	case ib.WCRetryExceededErr:
		qp.count(ib.ReqRetriesExceeded)
	case ib.WCRNRRetryExceededErr:
		qp.count(ib.ReqRNRRetriesExceeded)
	default:
	}
}
