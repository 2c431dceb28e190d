package hca

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Local is the Storage for users in this process. Its queues are of the types
// *LocalSends, *LocalRecvs and *LocalCompletions.
type Local struct{}

// NewSendQueue implements Storage.
func (Local) NewSendQueue(depth, sges, inline int) (SendQueue, error) {
	return &LocalSends{ring: ring[ib.SendWR]{limit: depth}, sges: sges, inline: inline}, nil
}

// NewRecvQueue implements Storage.
func (Local) NewRecvQueue(depth, sges int) (RecvQueue, error) {
	return &LocalRecvs{ring: ring[ib.RecvWR]{limit: depth}, sges: sges}, nil
}

// NewCompletionQueue implements Storage.
func (Local) NewCompletionQueue(depth int) (CompletionQueue, error) {
	return &LocalCompletions{ring: ring[ib.WC]{limit: depth}}, nil
}

// Silent implements Storage.
func (Local) Silent() bool { return false }

// copySendWR makes a deep copy of a request, reusing to's slices.
func copySendWR(to, from *ib.SendWR) {
	to.SGEs = append(to.SGEs[:0], from.SGEs...)
	to.Inline = append(to.Inline[:0], from.Inline...)
	sges, inline := to.SGEs, to.Inline
	*to = *from
	to.SGEs, to.Inline = sges, inline
}

// LocalSends is a send queue in this process.
type LocalSends struct {
	ring[ib.SendWR]
	sges, inline int
}

// fits reports whether an entry of the queue has room for the request.
func (q *LocalSends) fits(wr *ib.SendWR) bool {
	room := q.inline
	if wr.Op == ib.OpAtomicWrite {
		room = max(room, atomicSize)
	}
	return len(wr.SGEs) <= q.sges && len(wr.Inline) <= room
}

// Post copies a request to the queue. The QP's Doorbell starts it.
func (q *LocalSends) Post(wr *ib.SendWR) error {
	const op = "post send"
	if !q.fits(wr) {
		return cause.Refuse(op, syscall.EINVAL,
			"the queue takes at most %d SGEs or %d inline bytes", q.sges, q.inline)
	}
	slot := q.add()
	if slot == nil {
		return cause.Refuse(op, syscall.ENOMEM, "the queue is full")
	}
	copySendWR(slot, wr)
	return nil
}

// Read implements SendQueue.
func (q *LocalSends) Read(i int, wr *ib.SendWR) { copySendWR(wr, q.at(i)) }

// LocalRecvs is a receive queue in this process.
type LocalRecvs struct {
	ring[ib.RecvWR]
	sges int
}

// Post copies a request to the queue.
func (q *LocalRecvs) Post(id ib.WRID, sges ...ib.SGE) error {
	const op = "post receive"
	if len(sges) > q.sges {
		return cause.Refuse(op, syscall.EINVAL, "the queue takes at most %d SGEs", q.sges)
	}
	slot := q.add()
	if slot == nil {
		return cause.Refuse(op, syscall.ENOMEM, "the queue is full")
	}
	slot.ID = id
	slot.SGEs = append(slot.SGEs[:0], sges...)
	return nil
}

// Take implements RecvQueue.
func (q *LocalRecvs) Take(wr *ib.RecvWR) bool {
	if q.count == 0 {
		return false
	}
	*wr, *q.at(0) = *q.at(0), *wr // the slot gets wr's slice to reuse
	q.Pop()
	return true
}

// SetLimit implements RecvQueue.
func (*LocalRecvs) SetLimit(int) {}

// Hold implements RecvQueue. Grantees in this process need the Loop, which the caller has.
func (*LocalRecvs) Hold() {}

// Release implements RecvQueue.
func (*LocalRecvs) Release() {}

// LocalCompletions is a completion queue in this process.
type LocalCompletions struct {
	ring[ib.WC]
	arm Arm
}

// Push implements CompletionQueue.
func (q *LocalCompletions) Push(wc *ib.WC) bool {
	slot := q.add()
	if slot != nil {
		*slot = *wc
	}
	return slot != nil
}

// Arm implements CompletionQueue.
func (q *LocalCompletions) Arm(arm Arm) { q.arm = max(q.arm, arm) }

// Disarm implements CompletionQueue.
func (q *LocalCompletions) Disarm(least Arm) bool {
	armed := q.arm >= least
	if armed {
		q.arm = Unarmed
	}
	return armed
}

// Take removes at most n completions. They are valid until the next Push.
func (q *LocalCompletions) Take(n int) []ib.WC { return q.take(n) }

// Poll removes the oldest completion, if there is one.
func (q *LocalCompletions) Poll() (wc ib.WC, ok bool) {
	if q.count == 0 {
		return ib.WC{}, false
	}
	return q.take(1)[0], true
}
