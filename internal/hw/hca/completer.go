package hca

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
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
	r.lastPacketFate = p.DropReason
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

// storeResponse stores the next part of what the oldest request asked for.
func (qp *QP) storeResponse(w *wqe, p *fabric.Packet) {
	r, a, mtu := &qp.req, qp.adapter, qp.attr.MTU
	offset, n := int(r.acked-w.first)*mtu.Bytes(), p.Payload.Len()
	fits := false
	switch {
	case w.Op.IsAtomic():
		fits = p.Op == wire.AtomicAcknowledge
	case w.Op == ib.OpAtomicWrite:
		fits = p.Op == wire.ReadResponseOnly && n == 0
	case w.Op == ib.OpRead && p.Op != wire.AtomicAcknowledge:
		fits = matchesMTU(p, mtu) && offset+n <= w.length && p.Op.Traits().Has(wire.Ends) == (offset+n == w.length)
	}
	if !fits {
		qp.failSend(w, ib.WCBadResponseErr, errors.New("the response does not fit it; the two QPs' MTUs may differ"))
		return
	}
	if w.Op != ib.OpAtomicWrite && !w.placed {
		into, err := a.localView(&a.scatter, qp.pd, w.SGEs, ib.AccessLocalWrite)
		if err == nil {
			err = a.store(into.Slice(offset, w.length-offset), p)
		}
		if err != nil {
			qp.failSend(w, ib.WCLocalProtectionErr, err)
			return
		}
	}
	if p.Unreadable == nil {
		qp.markAcknowledged(w, r.acked+extendedPSN(p.Count()))
	}
}

// store copies what a packet brings. It returns the destination's error, and
// leaves the source's in the packet.
func (a *Adapter) store(into mem.View, p *fabric.Packet) (err error) {
	if p.Op == wire.AtomicAcknowledge {
		binary.NativeEndian.PutUint64(a.operand[:], p.Original)
		return into.Write(a.operand[:])
	}
	p.Unreadable, err = a.net.Copier.Copy(into, p.Payload)
	return err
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
