package hca

// This file has the send queue of a sanitized QP: who has posted each request, and which places are taken.

import (
	"fmt"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// post is a send request that a sanitized QP has admitted.
type post struct {
	ib.SendWR
	call
	checksum    checksum // of the bytes to send, as they were at the post
	hasChecksum bool
	overtaken   *post // an earlier read or atomic into those bytes, with no fence in between
	inspected   bool  // the adapter has begun to use its buffers
}

// sanitizedQP is the sanitizer's part of a QP. It is also the SendQueue that the requester works from:
// requests move here from the program's queue as they are posted.
type sanitizedQP struct {
	program *Program
	created call

	posts      ring[*post]
	released   int  // so many of posts may start
	results    int  // so many of posts are reads and atomics
	passedOver bool // see Program.Waits
	hasBacklog bool // AdmitAll has left requests in the program's queue
	completing call // the post of the request that was removed last

	// These count requests since the QP was made. Those that are admitted and not reclaimed have a place.
	admitted, removed, reclaimed uint64
	unpolled                     ring[sendCompletion]

	recvs                        postedRecvs // unless it has an SRQ
	rdAtomicSet, destRdAtomicSet call
}

// sendCompletion is a completion that gives places in a send queue back when it is polled.
type sendCompletion struct {
	position uint64 // among all that its CQ has had, from 1
	reclaims uint64 // the value of sanitizedQP.reclaimed from then on
}

// makeSanitizedQueue makes a send queue of just the size that was asked for. The program's own queue has
// room for more, so that it is the adapter that finds an overflow.
func (qp *QP) makeSanitizedQueue(storage Storage) (err error) {
	caps, program := &qp.config.Caps, qp.config.Program
	qp.Sends, err = storage.NewSendQueue(caps.SendWRs+1, caps.SendSGEs, caps.Inline)
	if err != nil {
		return err
	}
	qp.sanitized = &sanitizedQP{program: program, created: program.currentCall()}
	qp.sanitized.posts.limit = caps.SendWRs
	qp.sends = qp.sanitized
	return nil
}

func (s *sanitizedQP) Cap() int                  { return s.posts.limit }
func (s *sanitizedQP) Len() (int, error)         { return s.posts.count, nil }
func (s *sanitizedQP) Close()                    {}
func (s *sanitizedQP) Read(i int, wr *ib.SendWR) { copySendWR(wr, &s.at(i).SendWR) }
func (s *sanitizedQP) at(i int) *post            { return *s.posts.at(i) }

func (s *sanitizedQP) Pop() {
	if storesResult(s.at(0).Op) {
		s.results--
	}
	s.completing = s.at(0).call
	*s.posts.at(0) = nil
	s.posts.Pop()
	s.released = max(0, s.released-1)
	s.removed++
}

// IsSanitized reports whether the QP is a Program's, and so needs Admit in place of Doorbell.
func (qp *QP) IsSanitized() bool { return qp.sanitized != nil }

// Admission says what becomes of the requests of a post that do not all fit.
type Admission uint8

const (
	// AdmitSome refuses those from the first that does not fit, as ibv_post_send does.
	AdmitSome Admission = iota
	// AdmitAllOrNone refuses them all, as ibv_wr_complete does.
	AdmitAllOrNone
	// AdmitAll is for a post that has returned already. Those requests wait in the program's queue,
	// and a place comes back as soon as its request has completed.
	AdmitAll
)

// Admit takes the requests that the program has added to a sanitized QP's Sends. It returns how many it
// has refused, which are the last, and why.
func (qp *QP) Admit(admission Admission) (refused int, err error) {
	s := qp.sanitized
	posted, err := qp.Sends.Len()
	if err != nil {
		qp.fatal("the send queue is corrupt: " + err.Error())
		return 0, cause.Refuse("post send", syscall.EINVAL, "the send queue is corrupt: %v", err)
	}
	posting := s.program.currentCall()
	fitting := min(posted, qp.freePlaces(admission))
	if admission == AdmitAllOrNone && fitting < posted {
		fitting = 0
	}
	for range fitting {
		qp.admitNext(posting)
	}
	if !qp.sending() {
		qp.Doorbell() // which discards or flushes them
	} else if fitting > 0 {
		s.program.hold(qp, posting)
	}
	s.hasBacklog = admission == AdmitAll && fitting < posted
	if fitting == posted {
		return 0, nil
	}
	if s.hasBacklog {
		return 0, qp.reportOverflow(posting)
	}
	for range posted - fitting {
		qp.Sends.Pop()
	}
	return posted - fitting, qp.reportOverflow(posting)
}

// admitBacklog goes on with the requests that AdmitAll has had to leave.
func (qp *QP) admitBacklog() {
	if s := qp.sanitized; s != nil && s.hasBacklog && s.posts.count < s.posts.limit {
		_, _ = qp.Admit(AdmitAll) // the overflow has been reported
	}
}

// freePlaces returns how many more requests the send queue takes.
func (qp *QP) freePlaces(admission Admission) int {
	s := qp.sanitized
	polled := qp.config.SendCQ.polled()
	for s.unpolled.count > 0 && s.unpolled.at(0).position <= polled {
		s.reclaimed = s.unpolled.at(0).reclaims
		s.unpolled.Pop()
	}
	if admission == AdmitAll {
		return s.posts.limit - s.posts.count
	}
	return max(0, qp.config.Caps.SendWRs-int(s.admitted-s.reclaimed))
}

func (qp *QP) admitNext(posting call) {
	s := qp.sanitized
	p := &post{call: posting}
	qp.Sends.Read(0, &p.SendWR)
	qp.Sends.Pop()
	qp.recordBuffer(p)
	*s.posts.add() = p
	s.admitted++
	if storesResult(p.Op) {
		s.results++
		s.program.liberties[lateResult]++
	}
}

// reclaimAll gives back all the places of a send queue that has been emptied without completions.
func (qp *QP) reclaimAll() {
	s := qp.sanitized
	for left, _ := qp.Sends.Len(); left > 0 && s.hasBacklog; left-- {
		qp.Sends.Pop()
	}
	s.hasBacklog = false
	s.reclaimed = s.admitted
	s.unpolled.drop(s.unpolled.count)
	s.program.forget(qp)
}

// reportOverflow reports a post that has found the send queue full, and returns its error.
func (qp *QP) reportOverflow(posting call) error {
	s := qp.sanitized
	signalled := qp.config.SignalAll || s.unpolled.count > 0
	for i := range s.posts.count {
		signalled = signalled || s.at(i).Flags&ib.SendSignaled != 0
	}
	why := "none of the requests in it is signalled"
	if signalled {
		why = "the completions of the requests in it have not been polled"
	}
	full := fmt.Sprintf("the send queue of %v, with a max_send_wr of %d, has no room: %s",
		qp, qp.config.Caps.SendWRs, why)
	s.program.report(sanitizer.SendQueueOverflow, full, posting.as(rolePost), s.created.as("the QP was created"))
	return cause.Refuse("post send", syscall.ENOMEM, "%s", full)
}
