package hca

// This file remembers which call has posted each receive of a sanitized QP or SRQ.

// postedRecvs has the calls that have posted a receive queue's requests.
type postedRecvs struct {
	earlier ring[recvRun] // oldest first
	counted int           // the requests of those
	latest  call          // which has posted all the others
}

// recvRun is the receives that are left of one call.
type recvRun struct {
	call
	count int
}

// begin records that the queue's next requests are posted by a call.
func (r *postedRecvs) begin(posting call, queue RecvQueue) {
	held, _ := queue.Len() // a corrupt queue counts as empty
	if held > r.counted {
		*r.earlier.spare() = recvRun{call: r.latest, count: held - r.counted}
		r.earlier.count++
		r.counted = held
	}
	r.latest = posting
}

// take returns the call that has posted the oldest receive, and forgets that receive.
func (r *postedRecvs) take() call {
	if r.earlier.count == 0 {
		return r.latest
	}
	first := r.earlier.at(0)
	first.count--
	r.counted--
	if first.count == 0 {
		r.earlier.Pop()
	}
	return first.call
}

// NoteRecvs tells a sanitized QP that its program's current call posts the receives that come next.
func (qp *QP) NoteRecvs() { qp.sanitized.recvs.begin(qp.sanitized.program.currentCall(), qp.Recvs) }

// NoteRecvs is QP.NoteRecvs for the SRQ of a Program.
func (s *SRQ) NoteRecvs() { s.posted.begin(s.config.Program.currentCall(), s.Queue) }

// noteRecvTaken finds the call that has posted the receive which the QP has just taken.
func (qp *QP) noteRecvTaken() {
	if qp.sanitized == nil {
		return
	}
	posted := &qp.sanitized.recvs
	if srq := qp.config.SRQ; srq != nil {
		posted = &srq.posted
	}
	qp.resp.recvPosted = posted.take()
	qp.resp.recvInspected = false
}
