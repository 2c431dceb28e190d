package hca

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// handleResponse is an RC requester's side of IBA 9.7.6. It often runs inside
// the transmit that it answers, so it sends nothing itself.
func (qp *QP) handleResponse(p *fabric.Packet) {
	r := &qp.req
	at := r.acked + extendedPSN(p.PSN.Since(r.acked.psn()))
	if !qp.sending() || at >= r.end {
		qp.port().Dropf(p, "it answers no request that is outstanding; it is late, or a duplicate")
		return
	}
	if p.Op == wire.Acknowledge && p.Syndrome.IsACK() {
		at++
	}
	r.lastPacketFate = qp.explainNAK(p)
	wait, isRNR := p.Syndrome.RNRTimer()
	switch {
	case !qp.acknowledge(at):
		qp.resend("a response was lost")
	case !qp.sending() || r.started.count == 0:
	case p.Op != wire.Acknowledge:
		qp.storeResponse(r.started.at(0), p)
	case p.Syndrome.IsACK():
	case isRNR:
		qp.handleRNRNAK(wait)
	case p.Syndrome == wire.NAKSequence:
		qp.resend(fmt.Sprintf("the peer expects PSN %d next", p.PSN))
	default:
		qp.failSend(r.started.at(0), statusOfNAK(p.Syndrome), fmt.Errorf("QP %v at LID %d refused it", qp.attr.DestQP, p.SLID))
	}
	qp.retire()
	if !qp.running {
		qp.Doorbell()
	}
}

func statusOfNAK(s wire.Syndrome) ib.WCStatus {
	switch s {
	case wire.NAKInvalidRequest:
		return ib.WCRemoteInvalidErr
	case wire.NAKRemoteAccess:
		return ib.WCRemoteAccessErr
	case wire.NAKRemoteOp:
		return ib.WCRemoteOpErr
	default:
		return ib.WCBadResponseErr
	}
}

// explainNAK returns the responder's reason for a NAK that ends the connection, if it can be found.
// No packet carries it, so it serves only to explain the failure.
func (qp *QP) explainNAK(p *fabric.Packet) string {
	if p.Op != wire.Acknowledge || statusOfNAK(p.Syndrome) == ib.WCBadResponseErr {
		return ""
	}
	peer := qp.destination()
	if peer == nil || peer.attr.DestQP != qp.num {
		return ""
	}
	return peer.resp.nakReason
}

// acknowledge takes it that the responder has every packet before upTo. It
// fails at a read or an atomic whose own response has not come.
func (qp *QP) acknowledge(upTo extendedPSN) bool {
	r := &qp.req
	for r.acked < upTo && r.started.count > 0 && qp.sending() {
		w := r.started.at(0)
		if factsOf(w.Op).kind == readOrAtomicOp {
			return false
		}
		qp.markAcknowledged(w, min(upTo, w.end))
		qp.retire()
	}
	return true
}

// markAcknowledged notes that the oldest request is acknowledged up to a packet.
func (qp *QP) markAcknowledged(w *wqe, upTo extendedPSN) {
	r := &qp.req
	r.acked, r.sent = upTo, max(r.sent, upTo)
	r.retries, r.rnrRetries, r.resending, r.rnrWait = 0, 0, false, false
	qp.timer.Stop()
	if upTo == w.end {
		w.done = true
		if factsOf(w.Op).kind == readOrAtomicOp {
			r.readsAndAtomics--
		}
	}
}

// storeResponse takes the next part of the response to the oldest request, a read or an atomic.
func (qp *QP) storeResponse(w *wqe, p *fabric.Packet) {
	r, mtu := &qp.req, qp.attr.MTU
	offset := int(r.acked-w.first) * mtu.Bytes()
	if !w.expects(p, offset, mtu) {
		qp.failSend(w, ib.WCBadResponseErr,
			errors.New("the response does not fit it; the two QPs' MTUs may differ"))
		return
	}
	if storesResult(w.Op) && !w.executed {
		if err := qp.scatterResponse(w, offset, p); err != nil {
			qp.failSend(w, ib.WCLocalProtectionErr, err)
			return
		}
	}
	if p.Payload.ReadErr() == nil { // otherwise the responder sends a NAK next
		qp.markAcknowledged(w, r.acked+extendedPSN(p.Count()))
	}
}

// expects reports whether a packet can be the part of a request's response that starts at offset.
func (w *wqe) expects(p *fabric.Packet, offset int, mtu ib.MTU) bool {
	switch {
	case w.Op.IsAtomic():
		return p.Op == wire.AtomicAcknowledge
	case w.Op == ib.OpAtomicWrite:
		return p.Op == wire.ReadResponseOnly && p.Payload.Len() == 0
	case w.Op == ib.OpRead && p.Op != wire.AtomicAcknowledge:
		end := offset + p.Payload.Len()
		isLast := p.Op.Traits().Has(wire.Ends)
		return matchesMTU(p, mtu) && end <= w.length && isLast == (end == w.length)
	}
	return false
}

// scatterResponse copies a read's bytes, or the value that an atomic found, to the request's SGEs.
func (qp *QP) scatterResponse(w *wqe, offset int, p *fabric.Packet) error {
	a := qp.adapter
	into, err := a.localView(&a.scatter, qp.pd, w.SGEs, ib.AccessLocalWrite)
	if err != nil {
		return err
	}
	into = into.Slice(offset, w.length-offset)
	if p.Op == wire.AtomicAcknowledge {
		binary.NativeEndian.PutUint64(a.operand[:], p.Original)
		return into.Write(a.operand[:])
	}
	return a.storePayload(into, p)
}

// rewind goes back to the oldest packet that is not acknowledged.
func (qp *QP) rewind() {
	qp.req.sent, qp.req.cursor = qp.req.acked, 0
	qp.timer.Stop()
}

// resend answers a gap. All that was sent beyond a gap reports it again, so
// only the first report counts.
func (qp *QP) resend(why string) {
	r := &qp.req
	if r.resending || r.rnrWait {
		return
	}
	if r.retries++; r.retries > qp.attr.Retries {
		if qp.attr.Migration != ib.Armed {
			err := fmt.Errorf("its retry_cnt of %d ran out: %s", qp.attr.Retries, why)
			qp.failSend(r.started.at(0), ib.WCRetryExceededErr, err)
			return
		}
		qp.causef("%v migrated to its alternate path, since its retry_cnt ran out: %s", qp, r.withPacketFate(why))
		qp.migrate()
		r.retries = 0
	}
	qp.noteResend(why)
	r.resending = true
	qp.rewind()
}

func (qp *QP) handleRNRNAK(wait ib.RNRTimer) {
	r := &qp.req
	if r.rnrWait {
		return
	}
	if qp.attr.RNRRetries != ib.RetryForever {
		if r.rnrRetries++; r.rnrRetries > qp.attr.RNRRetries {
			why := fmt.Errorf("its rnr_retry of %d ran out: %s has no receive posted",
				qp.attr.RNRRetries, qp.receiverName())
			qp.failSend(r.started.at(0), ib.WCRNRRetryExceededErr, why)
			return
		}
	}
	qp.noteNotReady()
	qp.rewind()
	r.rnrWait, r.retries = true, 0
	qp.timer.Start(wait.Duration())
}

// sendTimeout ends an RNR wait, or a wait for an ACK.
func (qp *QP) sendTimeout() {
	r := &qp.req
	r.resending = false
	if r.rnrWait {
		r.rnrWait = false
	} else if r.started.count > 0 && !qp.awaitsPausedRead() {
		qp.resend(fmt.Sprintf("no answer came from QP %v at LID %d", qp.attr.DestQP, qp.attr.Path.DLID))
		qp.retire()
	}
	qp.Doorbell()
}
