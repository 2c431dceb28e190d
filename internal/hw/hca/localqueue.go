package hca

import (
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Local is the Storage for users in this process. Its queues are of the types
// *LocalSends, *LocalRecvs and *LocalCompletions.
type Local struct{}

// NewSendQueue implements Storage.
func (Local) NewSendQueue(depth, sges, inline int) (SendQueue, error) {
	return &LocalSends{ring[ib.SendWR]{limit: depth}, sges, inline}, nil
}

// NewRecvQueue implements Storage.
func (Local) NewRecvQueue(depth, sges int) (RecvQueue, error) {
	return &LocalRecvs{ring[ib.RecvWR]{limit: depth}, sges}, nil
}

// NewCompletionQueue implements Storage.
func (Local) NewCompletionQueue(depth int) (CompletionQueue, error) {
	return &LocalCompletions{ring: ring[ib.WC]{limit: depth}}, nil
}

// Silent implements Storage.
func (Local) Silent() bool { return false }

// ring is a queue that grows on demand and reuses its slots.
type ring[T any] struct {
	slots       []T
	head, count int
	limit       int
}

func (r *ring[T]) Cap() int           { return r.limit }
func (r *ring[T]) Len() (int, error)  { return r.count, nil }
func (r *ring[T]) Close()             { *r = ring[T]{} }
func (r *ring[T]) Resize(n int) error { r.limit = n; return nil }
func (r *ring[T]) at(i int) *T        { return &r.slots[(r.head+i)&(len(r.slots)-1)] }
func (r *ring[T]) Pop()               { r.head, r.count = (r.head+1)&(len(r.slots)-1), r.count-1 }

// spare returns the slot after the last, with whatever it held before. Raising
// count adds it to the queue.
func (r *ring[T]) spare() *T {
	if r.count == len(r.slots) {
		slots := make([]T, max(1, 2*r.count))
		copy(slots[copy(slots, r.slots[r.head:]):], r.slots[:r.head])
		r.slots, r.head = slots, 0
	}
	return r.at(r.count)
}

// add returns a new last slot, or nil if the ring is full.
func (r *ring[T]) add() *T {
	if r.count >= r.limit {
		return nil
	}
	slot := r.spare()
	r.count++
	return slot
}

func copySendWR(wr, from *ib.SendWR) {
	sges, inline := wr.SGEs[:0], wr.Inline[:0]
	*wr = *from
	sges, inline = append(sges, from.SGEs...), append(inline, from.Inline...)
	wr.SGEs, wr.Inline = sges, inline
}

// LocalSends is a send queue in this process.
type LocalSends struct {
	ring[ib.SendWR]
	sges, inline int
}

// fits reports whether an entry of the queue has room for the request.
func (q *LocalSends) fits(wr *ib.SendWR) bool {
	return len(wr.SGEs) <= q.sges && len(wr.Inline) <= max(q.inline, atomicSize)
}

// Post copies a request to the queue. The QP's Doorbell starts it.
func (q *LocalSends) Post(wr *ib.SendWR) error {
	const op = "post send"
	if !q.fits(wr) {
		return cause.Refuse(op, syscall.EINVAL, "the queue takes at most %d SGEs or %d inline bytes", q.sges, q.inline)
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
	slot.ID, slot.SGEs = id, append(slot.SGEs[:0], sges...)
	return nil
}

// Take implements RecvQueue.
func (q *LocalRecvs) Take(wr *ib.RecvWR) bool {
	if q.count == 0 {
		return false
	}
	*wr, *q.at(0) = *q.at(0), *wr
	q.Pop()
	return true
}

// SetLimit implements RecvQueue.
func (*LocalRecvs) SetLimit(int) {}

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
func (q *LocalCompletions) Take(n int) []ib.WC {
	if n = min(n, q.count); q.head+n > len(q.slots) { // at most once a lap
		slices.Reverse(q.slots[:q.head])
		slices.Reverse(q.slots[q.head:])
		slices.Reverse(q.slots)
		q.head = 0
	}
	taken := q.slots[q.head:][:n]
	q.head, q.count = (q.head+len(taken))&(len(q.slots)-1), q.count-len(taken)
	return taken
}

// Poll removes the oldest completion, if there is one.
func (q *LocalCompletions) Poll() (wc ib.WC, ok bool) {
	if ok = q.count > 0; ok {
		wc = *q.at(0)
		q.Pop()
	}
	return wc, ok
}
