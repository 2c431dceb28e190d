package hca

// This file says what send queues are waiting for. A request that completes at once, as all do on
// a healthy fabric, runs none of it.

import (
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

// stall is when a send queue came to a stop. It holds only while the queue is at the same PSN, so
// progress need not clear it.
type stall struct {
	since time.Time
	at    extendedPSN
}

func (m *stall) isAt(at extendedPSN) bool { return !m.since.IsZero() && m.at == at }

// set reports whether the stop is a new one.
func (m *stall) set(at extendedPSN) bool {
	if m.isAt(at) {
		return false
	}
	*m = stall{since: time.Now(), at: at}
	return true
}

// holdReason is why the next request of a send queue may not start.
type holdReason uint8

const (
	heldInSQD holdReason = iota
	heldByFence
	heldByReadLimit
	heldByPause // see requester.paused
)

// stalls are the waits of one send queue.
type stalls struct {
	unanswered stall // at requester.acked
	notReady   stall // at requester.acked: the last answer was an RNR NAK
	held       stall // at requester.end
	heldBy     holdReason

	lastRNR                 time.Time
	rnrLogged, resendLogged time.Time
}

// rnrMemory is how long after an RNR NAK a retry that is still on its way counts as waiting for
// a receive. The longest RNR timer is 655 ms.
const rnrMemory = 2 * time.Second

func (r *requester) stalled() *stalls {
	if r.stalls == nil {
		r.stalls = new(stalls)
	}
	return r.stalls
}

// awaitAnswer notes that packets are unacknowledged. After RNR NAKs they have been so since the first.
func (r *requester) awaitAnswer() {
	s := r.stalled()
	if s.unanswered.set(r.acked) && s.notReady.isAt(r.acked) {
		s.unanswered = s.notReady
	}
}

// hold notes that the next request may not start.
func (r *requester) hold(reason holdReason) {
	s := r.stalled()
	if s.heldBy != reason {
		s.held, s.heldBy = stall{}, reason
	}
	s.held.set(r.end)
}

// forgetHold ends a hold that may have passed without the PSN moving.
func (r *requester) forgetHold() {
	if r.stalls != nil {
		r.stalls.held = stall{}
	}
}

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
	qp.causef("%v on %v got an RNR NAK: it needs a receive, and none is posted on %s; it is retried %s (rnr_retry %d)",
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

// destination returns the QP that a connected QP is addressed to, or nil if there is none.
func (qp *QP) destination() *QP {
	peer := qp.adapter.ids.qps[qp.attr.DestQP]
	if peer == nil || peer.port() == nil || !peer.port().Owns(qp.attr.Path.DLID) {
		return nil
	}
	return peer
}

func (qp *QP) destinationName() string {
	if peer := qp.destination(); peer != nil {
		return peer.String()
	}
	return fmt.Sprintf("QP %v at LID %d", qp.attr.DestQP, qp.attr.Path.DLID)
}

// receiverName names the queue from which the QP's sends take their receives.
func (qp *QP) receiverName() string {
	if peer := qp.destination(); peer != nil && peer.config.SRQ != nil {
		return "the SRQ of " + peer.String()
	}
	return qp.destinationName()
}

// waits is the adapter's cause.Source.
func (a *Adapter) waits() []cause.Wait {
	var all []cause.Wait
	for _, qp := range a.qps {
		all = append(all, qp.waits()...)
	}
	return all
}

// waits returns what the oldest request waits for, and then what the next to start does.
func (qp *QP) waits() []cause.Wait {
	r, s := &qp.req, qp.req.stalls
	if s == nil || !qp.sending() {
		return nil
	}
	var all []cause.Wait
	add := func(m stall, what string) {
		all = append(all, cause.Wait{Who: qp.String(), For: what, Since: m.since})
	}
	switch {
	case r.started.count == 0:
	case s.notReady.isAt(r.acked) && (r.rnrWait || r.lastPacketFate == "" && time.Since(s.lastRNR) < rnrMemory):
		add(s.notReady, "a receive on "+qp.receiverName())
	case s.unanswered.isAt(r.acked):
		add(s.unanswered, qp.awaitedAnswer())
	}
	if what := qp.awaitedRelease(); what != "" && s.held.isAt(r.end) {
		add(s.held, what)
	}
	return all
}

func (qp *QP) awaitedAnswer() string {
	r := &qp.req
	op, answer := r.started.at(0).Op, "an ACK of"
	if factsOf(op).kind == readOrAtomicOp {
		answer = "the response to"
	}
	what := fmt.Sprintf("%s its %v from %s", answer, op, qp.destinationName())
	if qp.attr.Timeout == 0 {
		what += ", and never retries since its timeout is 0"
	}
	return r.withPacketFate(what)
}

// awaitedRelease says what would end the last hold, or nothing if that has happened.
func (qp *QP) awaitedRelease() string {
	switch r := &qp.req; {
	case r.stalls.heldBy == heldByPause && r.paused:
		return qp.awaitedResume()
	case r.stalls.heldBy == heldInSQD && qp.attr.State == ib.StateSQD:
		return "a move back to RTS: no send request starts in SQD"
	case r.stalls.heldBy == heldByFence && r.readsAndAtomics > 0:
		return "its reads and atomics to complete: the next request has IBV_SEND_FENCE"
	case r.stalls.heldBy == heldByReadLimit && r.readsAndAtomics > 0:
		return fmt.Sprintf("a read or an atomic to complete: max_rd_atomic allows only %d at a time", qp.attr.RdAtomic)
	}
	return ""
}

func (qp *QP) awaitedResume() string {
	switch {
	case qp.req.started.count > 0:
		return "another QP's atomic to end: an adapter carries out one at a time, and that one's thread is held up"
	case qp.outbound != nil:
		return "" // the borrower of an overdue lease lists the wait itself
	}
	return "its sending thread to run again: it was stopped in a write or an atomic, which must not land twice"
}

// noteAbandoned records that send requests will never complete, and what they were waiting for.
func (qp *QP) noteAbandoned(how string) {
	if n, _ := qp.Sends.Len(); n == 0 || qp.config.Own {
		return
	}
	text := fmt.Sprintf("%v was %s with send requests outstanding, which therefore never complete", qp, how)
	qp.causef("%s%s", text, qp.lastWait())
}

// lastWait is the end of a cause for requests that are given up.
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
	if n, _ := qp.Sends.Len(); n == 0 || qp.config.Own || qp.attr.State == ib.StateError {
		return
	}
	qp.req.flushLogged = true
	qp.causef("%v was moved to ERR with send requests outstanding, which complete with %v%s", qp, ib.WCFlushErr, qp.lastWait())
}

// noteLateSend records, once, that a request is flushed without having started.
func (qp *QP) noteLateSend() {
	if qp.req.flushLogged || qp.config.Own {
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
