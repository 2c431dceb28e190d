package hca

// This file puts a requester's retries and failures into words, for the fabric's log of causes.

import (
	"errors"
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// logInterval is the least time between two causes of one kind for a QP's retries. Retrying is
// part of a working connection, and must not push failures out of the log.
const logInterval = 10 * time.Second

// mayLog reports whether logInterval has passed since *last, and starts another if so.
func mayLog(last *time.Time) bool {
	if time.Since(*last) < logInterval {
		return false
	}
	*last = time.Now()
	return true
}

// noteNotReady records an RNR NAK that will be retried. One wait gets one cause, however long.
func (qp *QP) noteNotReady() {
	r, s := &qp.req, qp.req.stalled()
	s.lastRNR = time.Now()
	if !s.notReady.set(r.acked) || !mayLog(&s.rnrLogged) {
		return
	}
	limit := "for ever"
	if qp.attr.RNRRetries != ib.RetryForever {
		limit = fmt.Sprintf("at most %d times", qp.attr.RNRRetries)
	}
	qp.causef("%v on %v got an RNR NAK: it needs a receive, and none is posted on %s; "+
		"it is retried %s (rnr_retry %d)",
		r.started.at(0).Op, qp, qp.receiverName(), limit, qp.attr.RNRRetries)
}

// noteResend records that the QP goes back to its oldest unacknowledged packet.
func (qp *QP) noteResend(why string) {
	r, s := &qp.req, qp.req.stalled()
	s.notReady = stall{}
	if mayLog(&s.resendLogged) {
		qp.causef("%v on %v is retried, at most %d times (retry_cnt): %s",
			r.started.at(0).Op, qp, qp.attr.Retries, r.withPacketFate(why))
	}
}

// withPacketFate adds what became of the last packet, if that is known.
func (r *requester) withPacketFate(text string) string {
	if r.lastPacketFate == "" {
		return text
	}
	return text + ": " + r.lastPacketFate
}

// destination returns the QP that a connected QP is addressed to, or nil if there is none. It goes
// by the number and the address, whether or not packets could get there.
func (qp *QP) destination() *QP {
	peer := qp.adapter.ids.qps[qp.attr.DestQP]
	if peer == nil || peer.port() == nil || !peer.port().IsEndOf(&qp.attr.Path) {
		return nil
	}
	return peer
}

func (qp *QP) destinationName() string {
	if peer := qp.destination(); peer != nil {
		return peer.String()
	}
	return qp.DescribePeer()
}

// DescribePeer gives the number and the address that a connected QP is addressed to.
func (qp *QP) DescribePeer() string {
	return fmt.Sprintf("QP %v at %s", qp.attr.DestQP, qp.adapter.Node.EndPorts()[0].DescribeEnd(&qp.attr.Path))
}

// receiverName names the queue from which the QP's sends take their receives.
func (qp *QP) receiverName() string {
	if peer := qp.destination(); peer != nil && peer.config.SRQ != nil {
		return "the SRQ of " + peer.String()
	}
	return qp.destinationName()
}

// withRemoteReason adds what became of the last packet to a failure that the far end caused.
func (qp *QP) withRemoteReason(status ib.WCStatus, why error) error {
	isRemote := status >= ib.WCRemoteInvalidErr && status <= ib.WCRetryExceededErr
	if !isRemote || qp.req.lastPacketFate == "" {
		return why
	}
	return fmt.Errorf("%w: %s", why, qp.req.lastPacketFate)
}

// noteFailure records that a send request has failed. That is a program's misuse unless the fabric
// or an injected fault could be the cause.
func (qp *QP) noteFailure(w *wqe, status ib.WCStatus, why error) {
	misuse := status < ib.WCRetryExceededErr && !errors.Is(why, errInjected) && !qp.config.Internal
	qp.adapter.net.Causes.Logf(misuse, "%v on %v failed with %v: %v", w.Op, qp, status, why)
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

// noteAbandoned records that send requests will never complete, and what they were waiting for.
func (qp *QP) noteAbandoned(how string) {
	if n, _ := qp.sends.Len(); n == 0 || qp.config.Internal {
		return
	}
	text := fmt.Sprintf("%v was %s with send requests outstanding, which therefore never complete", qp, how)
	qp.causef("%s%s%s", text, qp.lastWait(), qp.heldBack())
}

// lastWait says what the oldest request was waiting for, as the end of a cause, or returns "".
func (qp *QP) lastWait() string {
	waits := qp.waits()
	if len(waits) == 0 {
		return ""
	}
	return fmt.Sprintf("; it had waited %s for %s", cause.Span(time.Since(waits[0].Since)), waits[0].For)
}

// noteFlush records that a move to Error will flush send requests. That it flushes receives is
// how every connection ends, and needs no cause.
func (qp *QP) noteFlush() {
	if n, _ := qp.sends.Len(); n == 0 || qp.config.Internal || qp.attr.State == ib.StateError {
		return
	}
	qp.req.flushLogged = true
	qp.causef("%v was moved to ERR with send requests outstanding, which complete with %v%s%s",
		qp, ib.WCFlushErr, qp.lastWait(), qp.heldBack())
}

// noteLateSend records, once, that a request is flushed without having started.
func (qp *QP) noteLateSend() {
	if qp.req.flushLogged || qp.config.Internal {
		return
	}
	qp.req.flushLogged = true
	how := "was moved to"
	if qp.failure != nil {
		how = "has failed and is in"
	}
	qp.causef("%v completes send requests with %v: it %s state %v, where none is carried out",
		qp, ib.WCFlushErr, how, qp.attr.State)
}
