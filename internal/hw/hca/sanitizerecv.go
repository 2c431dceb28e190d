package hca

// This file remembers which call has posted each receive of a sanitized QP or SRQ.

// postedRecvs has the calls that have posted a receive queue's requests, oldest first.
type postedRecvs struct{ runs ring[recvRun] }

// recvRun is the receives that are left of one call.
type recvRun struct {
	call
	count int
}

// change records that a call is about to post some receives or, for a negative count, that so many of
// the last have not been posted after all.
func (r *postedRecvs) change(p *Program, count int) {
	if count > 0 {
		*r.runs.spare() = recvRun{call: p.currentCall(), count: count}
		r.runs.count++
	}
	for count < 0 && r.runs.count > 0 {
		last := r.runs.at(r.runs.count - 1)
		taken := min(-count, last.count)
		last.count -= taken
		count += taken
		if last.count == 0 {
			r.runs.count--
		}
	}
}

// take returns the call that has posted the oldest receive, and forgets that receive.
func (r *postedRecvs) take() call {
	if r.runs.count == 0 {
		return call{}
	}
	first := r.runs.at(0)
	first.count--
	if first.count == 0 {
		r.runs.Pop()
	}
	return first.call
}

// NoteRecvs tells a sanitized QP that its program is about to post some receives. A negative count takes
// back those that it has then failed to post.
func (qp *QP) NoteRecvs(count int) { qp.sanitized.recvs.change(qp.sanitized.program, count) }

// NoteRecvs is QP.NoteRecvs for the SRQ of a Program.
func (s *SRQ) NoteRecvs(count int) { s.posted.change(s.config.Program, count) }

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
