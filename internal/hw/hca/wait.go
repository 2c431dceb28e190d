package hca

// This file says what send queues are waiting for. A request that completes at once, as all do on
// a healthy fabric, runs none of it.

import (
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

// stall records when a send queue stopped, and at which PSN. It applies only while the queue is at
// that PSN, so progress need not clear it.
type stall struct {
	since time.Time
	at    extendedPSN
}

func (s *stall) isAt(at extendedPSN) bool { return !s.since.IsZero() && s.at == at }

// set records a stop at a PSN, and reports whether it is a new one.
func (s *stall) set(at extendedPSN) bool {
	if s.isAt(at) {
		return false
	}
	*s = stall{since: time.Now(), at: at}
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

// stalled returns the requester's stalls, which it makes on first use.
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
		s.held = stall{}
		s.heldBy = reason
	}
	s.held.set(r.end)
}

// forgetHold ends a hold that may have passed without the PSN moving.
func (r *requester) forgetHold() {
	if r.stalls != nil {
		r.stalls.held = stall{}
	}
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
	if r.started.count > 0 {
		if r.awaitsReceive() {
			add(s.notReady, "a receive on "+qp.receiverName())
		} else if s.unanswered.isAt(r.acked) {
			add(s.unanswered, qp.awaitedAnswer())
		}
	}
	if what := qp.awaitedRelease(); what != "" && s.held.isAt(r.end) {
		add(s.held, what)
	}
	return all
}

// awaitsReceive reports whether the oldest request is held up by RNR NAKs: it is waiting out one's
// timer, or its retry is on the way and is not known to have been dropped.
func (r *requester) awaitsReceive() bool {
	s := r.stalls
	retrying := r.lastPacketFate == "" && time.Since(s.lastRNR) < rnrMemory
	return s.notReady.isAt(r.acked) && (r.rnrWait || retrying)
}

func (qp *QP) awaitedAnswer() string {
	r := &qp.req
	op := r.started.at(0).Op
	answer := "an ACK of"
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
		return fmt.Sprintf("a read or an atomic to complete: max_rd_atomic allows only %d at a time",
			qp.attr.RdAtomic)
	}
	return ""
}

func (qp *QP) awaitedResume() string {
	switch {
	case qp.req.started.count > 0:
		return "another QP's atomic to end: " +
			"an adapter carries out one at a time, and that one's thread is held up"
	case qp.outbound != nil:
		return "" // the grantee of a pending revocation lists the wait itself
	}
	return "its sending thread to run again: " +
		"it was stopped in a write or an atomic, which must not land twice"
}
