package hca

// This file has the receive requests of every transport: taking, filling, completing and flushing.

import (
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// takeRecv makes sure that the responder has a current receive request, and reports false if none
// is posted. One that an unfinished message took serves the next.
func (qp *QP) takeRecv() bool {
	r := &qp.resp
	if r.hasRecv {
		return true
	}
	if _, err := qp.Recvs.Len(); err != nil {
		qp.fatal("the receive queue is corrupt: " + err.Error())
		return false
	}
	r.hasRecv = qp.Recvs.Take(&r.recv)
	if !r.hasRecv {
		return false
	}
	qp.noteRecvTaken()
	if qp.config.SRQ != nil {
		qp.config.SRQ.checkLimit()
	}
	return true
}

// recvPD returns the PD that the keys of receive requests must be in.
func (qp *QP) recvPD() PD {
	if srq := qp.config.SRQ; srq != nil {
		return srq.config.PD
	}
	return qp.pd
}

// checkRecv checks that the current receive request is well formed and has room for length bytes.
func (qp *QP) checkRecv(length int) *fault {
	recv := &qp.resp.recv
	if recv.Malformed != nil {
		return &fault{nak: wire.NAKRemoteOp, status: ib.WCLocalQPOpErr, inRecv: true, why: recv.Malformed}
	}
	room := ib.TotalLength(recv.SGEs)
	if uint64(length) <= min(room, MaxMessage) {
		return nil
	}
	why := fmt.Errorf("%d bytes do not fit a receive of %d, and a message takes only one", length, room)
	if qp.transport == wire.UD {
		why = fmt.Errorf("%w, whose first %d bytes are kept for the GRH", why, wire.GRHSize)
	}
	return &fault{nak: wire.NAKInvalidRequest, status: ib.WCLocalLengthErr, inRecv: true, why: why}
}

// storeInRecv copies a packet's payload to an offset in the current receive request's buffers.
func (qp *QP) storeInRecv(offset int, p *fabric.Packet) *fault {
	if f := qp.checkRecv(offset + p.Payload.Len()); f != nil {
		return f
	}
	a := qp.adapter
	into, err := a.localView(&a.scatter, qp.recvPD(), qp.resp.recv.SGEs, ib.AccessLocalWrite)
	if err != nil {
		qp.checkFailedRecv()
		return recvViolation(err)
	}
	qp.inspectRecv()
	if err := a.storePayload(into.Slice(offset, p.Payload.Len()), p); err != nil {
		return recvViolation(err)
	}
	return payloadFault(p)
}

// setSource fills in the fields of a receive completion that come from the last packet's headers.
func setSource(wc *ib.WC, port *fabric.Port, h *wire.Headers) {
	wc.SLID = h.SLID
	wc.SL = h.ReceivedSL()
	wc.PathBits = port.PathBits(h.DLID)
	if h.Op.Traits().Has(wire.HasImm) {
		wc.Flags |= ib.WCWithImm
		wc.Imm = h.Imm
	}
}

// completeRecv completes the current receive request. It fills in the ID, and the opcode unless wc
// has one of a receive.
func (qp *QP) completeRecv(wc *ib.WC, solicited bool) {
	r := &qp.resp
	r.hasRecv = false
	r.wc = *wc
	r.wc.ID = r.recv.ID
	r.wc.Op = max(wc.Op, ib.WCRecv)
	qp.complete(qp.config.RecvCQ, &r.wc, solicited)
}

// failRecv completes the current receive request with an error.
func (qp *QP) failRecv(status ib.WCStatus) { qp.completeRecv(&ib.WC{Status: status}, false) }

// Receives that are posted in the error state without a doorbell are found by polling, quickly at
// first and then seldom enough to leave an idle fabric idle.
const (
	firstPoll   = time.Millisecond
	slowestPoll = 32 * time.Millisecond
)

// flushRecvs completes the QP's receive requests with a flush error. Those of an SRQ stay for its
// other QPs, and the Last WQE Reached event says that this one will take no more.
func (qp *QP) flushRecvs() {
	isFirstFlush := qp.pollEvery == 0
	qp.pollEvery = min(max(firstPoll, qp.pollEvery+qp.pollEvery/4), slowestPoll)
	if qp.resp.hasRecv {
		qp.failRecv(ib.WCFlushErr)
	}
	if qp.config.SRQ != nil {
		if isFirstFlush {
			qp.config.OnEvent.Raise(ib.EventLastWQE)
		}
		return
	}
	for n, _ := qp.Recvs.Len(); n > 0 && qp.takeRecv(); n-- {
		qp.failRecv(ib.WCFlushErr)
		qp.pollEvery = firstPoll
	}
	if qp.pollsRecvs {
		// Round the time up, so that one wake-up serves many QPs.
		wait := qp.pollEvery - time.Duration(time.Now().UnixNano())%qp.pollEvery
		qp.timer.Start(wait)
	}
}
