package hca

// This file is the requester's handling of responses, which rxe calls the completer: ACKs, NAKs, the
// data of reads and atomics, retries, and the completion of send requests.

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// handleResponse takes a response to an RC requester (IBA 9.7.6). It often runs inside the transmit
// that it answers, so it sends nothing itself.
func (qp *QP) handleResponse(p *fabric.Packet) {
	r := &qp.req
	psn := r.acked + extendedPSN(p.PSN.Since(r.acked.psn()))
	if !qp.sending() || psn >= r.end {
		qp.port().Dropf(p, "it answers no request that is outstanding; it is late, or a duplicate")
		return
	}
	r.lastPacketFate = qp.explainNAK(p)

	// Every response acknowledges the packets before its PSN, and an ACK that PSN too.
	isACK := p.Op == wire.Acknowledge && p.Syndrome.IsACK()
	upTo := psn
	if isACK {
		upTo++
	}
	switch {
	case !qp.acknowledge(upTo):
		if !r.resending && !r.rnrWait {
			qp.count(ib.ImpliedNAKSeqErr)
		}
		qp.resend("a response was lost")
	case isACK || !qp.sending() || r.started.count == 0:
		// There is no more to do, or no request left to do it for.
	case p.Op == wire.Acknowledge:
		qp.handleNAK(p)
	default:
		qp.storeResponse(r.started.at(0), p)
	}
	qp.retire()
	if !qp.running {
		qp.Doorbell()
	}
}

// handleNAK acts on a NAK of the oldest request. An RNR NAK or a sequence error has it sent again,
// and any other fails it.
func (qp *QP) handleNAK(p *fabric.Packet) {
	wait, isRNR := p.Syndrome.RNRTimer()
	switch {
	case isRNR:
		qp.handleRNRNAK(wait)
		qp.countRetry(ib.RNRNAKRetryErr)
	case p.Syndrome == wire.NAKSequence:
		qp.resend(fmt.Sprintf("the peer expects PSN %d next", p.PSN))
		qp.countRetry(ib.PacketSeqErr)
	default:
		why := fmt.Errorf("QP %v at %s refused it", qp.attr.DestQP, p.Source())
		qp.failSend(qp.req.started.at(0), statusOfNAK(p.Syndrome), why)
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

// acknowledge records that the responder has every packet before upTo, and completes the requests
// that this covers. It stops and reports false at a read or an atomic, which only its own response
// can complete: that response must have been lost.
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

// markAcknowledged records progress on the oldest request, which resets the retry counts.
func (qp *QP) markAcknowledged(w *wqe, upTo extendedPSN) {
	r := &qp.req
	r.window.widen(int(upTo-r.acked), qp.attr.MTU)
	r.acked = upTo
	r.sent = max(r.sent, upTo)
	r.retries, r.rnrRetries = 0, 0
	r.resending, r.rnrWait = false, false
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
	limit := min(w.length, int(r.endOfResponse(w)-w.first)*mtu.Bytes())
	if !w.expects(p, offset, limit, mtu) {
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

// expects reports whether a packet can be the part of a request's response that starts at offset. The response
// ends at limit.
func (w *wqe) expects(p *fabric.Packet, offset, limit int, mtu ib.MTU) bool {
	switch {
	case w.Op.IsAtomic():
		return p.Op == wire.AtomicAcknowledge
	case w.Op == ib.OpAtomicWrite:
		return p.Op == wire.ReadResponseOnly && p.Payload.Len() == 0
	case w.Op == ib.OpRead && p.Op != wire.AtomicAcknowledge:
		end := offset + p.Payload.Len()
		isLast := p.Op.Traits().Has(wire.Ends)
		return matchesMTU(p, mtu) && end <= limit && isLast == (end == limit)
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

// rewind makes the oldest packet that is not acknowledged the next to send.
func (qp *QP) rewind() {
	qp.req.sent = qp.req.acked
	qp.req.cursor = 0
	qp.timer.Stop()
}

// resend uses up one retry to go back after a loss. When none is left, the QP migrates to its
// alternate path if that is armed, and otherwise the request fails.
func (qp *QP) resend(why string) {
	r := &qp.req
	if r.resending || r.rnrWait {
		return // every packet that was sent beyond a gap reports it again, and only the first counts
	}
	r.retries++
	if r.retries > qp.attr.Retries {
		if qp.attr.Migration != ib.Armed {
			err := fmt.Errorf("its retry_cnt of %d ran out: %s", qp.attr.Retries, why)
			qp.failSend(r.started.at(0), ib.WCRetryExceededErr, err)
			return
		}
		qp.causef("%v migrated to its alternate path, since its retry_cnt ran out: %s",
			qp, r.withPacketFate(why))
		qp.migrate()
		r.retries = 0
	}
	qp.noteResend(why)
	r.window.narrow()
	r.resending = true
	qp.rewind()
}

// handleRNRNAK goes back after the wait that a receiver-not-ready NAK asks for, if rnr_retry
// allows.
func (qp *QP) handleRNRNAK(wait ib.RNRTimer) {
	r := &qp.req
	if r.rnrWait {
		return
	}
	if qp.attr.RNRRetries != ib.RetryForever {
		r.rnrRetries++
		if r.rnrRetries > qp.attr.RNRRetries {
			why := fmt.Errorf("its rnr_retry of %d ran out: %s has no receive posted",
				qp.attr.RNRRetries, qp.receiverName())
			qp.failSend(r.started.at(0), ib.WCRNRRetryExceededErr, why)
			return
		}
	}
	qp.noteNotReady()
	qp.inspectAgain()
	qp.rewind()
	r.rnrWait = true
	r.retries = 0
	qp.timer.Start(wait.Duration())
}

// sendTimeout runs when the QP's timer ends an RNR wait, or a wait for an ACK.
func (qp *QP) sendTimeout() {
	r := &qp.req
	r.resending = false
	if r.rnrWait {
		r.rnrWait = false
	} else if r.started.count > 0 && !qp.awaitsPausedRead() {
		qp.resend("no answer came from " + qp.DescribePeer())
		qp.countRetry(ib.LocalAckTimeoutErr)
		qp.retire()
	}
	qp.Doorbell()
}

// failSend records a request's error. Its completion waits for those of all earlier requests.
func (qp *QP) failSend(w *wqe, status ib.WCStatus, why error) {
	why = qp.withRemoteReason(status, why)
	qp.noteFailure(w, status, why)
	w.done = true
	w.status = status
	qp.req.halted = true
	qp.failure = cmp.Or(qp.failure, why)
}

// retire completes the requests that are done, in order. An error takes an RC QP to the error
// state, and any other to SQE, in which it still receives.
func (qp *QP) retire() {
	r := &qp.req
	for r.started.count > 0 && r.started.at(0).done && qp.sending() {
		status := r.started.at(0).status
		qp.completeSend(status)
		if status == ib.WCSuccess {
			continue
		}
		if qp.typ == ib.RC {
			qp.enterError()
		} else if qp.attr.State != ib.StateError {
			qp.attr.State = ib.StateSQE
			qp.Doorbell()
		}
	}
}

// completeSend removes the oldest started request and reports it.
func (qp *QP) completeSend(status ib.WCStatus) {
	r := &qp.req
	w := r.started.at(0)
	r.started.Pop()
	r.cursor = max(0, r.cursor-1)
	if qp.sanitized != nil {
		qp.checkCompletedSend(status)
	}
	qp.sends.Pop()
	qp.reportSend(&w.SendWR, w.length, status)
}

// reportSend adds a send request's completion to the CQ, if the request is signalled or has failed.
func (qp *QP) reportSend(wr *ib.SendWR, length int, status ib.WCStatus) {
	signalled := qp.config.SignalAll || wr.Flags&ib.SendSignaled != 0
	if status == ib.WCSuccess && !signalled {
		return
	}
	wc := &qp.req.wc
	*wc = ib.WC{ID: wr.ID, Status: status, Op: factsOf(wr.Op).completion, Len: uint32(length)}
	qp.complete(qp.config.SendCQ, wc, false)
}

// flushSends completes every request on the send queue with a flush error.
func (qp *QP) flushSends() {
	r := &qp.req
	for n, _ := qp.sends.Len(); n > 0; n-- {
		if r.started.count == 0 {
			qp.noteLateSend()
			w := r.started.spare()
			qp.sends.Read(0, &w.SendWR)
			w.length = 0
			r.started.count = 1
		}
		qp.completeSend(ib.WCFlushErr)
	}
	if qp.sanitized != nil {
		qp.sanitized.program.forget(qp)
	}
	r.started.count = 0
	r.executed.setUnstarted(0)
	end := r.end
	qp.chargeWindow(0)
	*r = requester{started: r.started, executed: r.executed, flushLogged: r.flushLogged}
	r.startAt(end)
}
