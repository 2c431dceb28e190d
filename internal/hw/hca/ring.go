package hca

import "slices"

// ring is a queue that grows on demand and reuses its slots. It implements Queue.
type ring[T any] struct {
	slots       []T // their number is 0 or a power of two
	head, count int
	limit       int // how many entries add allows
}

func (r *ring[T]) Cap() int          { return r.limit }
func (r *ring[T]) Len() (int, error) { return r.count, nil }
func (r *ring[T]) Close()            { *r = ring[T]{} }

func (r *ring[T]) Resize(n int) error {
	r.limit = n
	return nil
}

func (r *ring[T]) Pop() { r.drop(1) }

// at returns the i'th oldest entry.
func (r *ring[T]) at(i int) *T { return &r.slots[(r.head+i)&(len(r.slots)-1)] }

// drop removes the n oldest entries.
func (r *ring[T]) drop(n int) {
	r.head = (r.head + n) & (len(r.slots) - 1)
	r.count -= n
}

// spare returns the slot after the last, with whatever it held before. Raising count adds it to the
// queue.
func (r *ring[T]) spare() *T {
	if r.count == len(r.slots) {
		grown := make([]T, max(1, 2*r.count))
		n := copy(grown, r.slots[r.head:])
		copy(grown[n:], r.slots[:r.head])
		r.slots = grown
		r.head = 0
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

// take removes at most n entries, and returns their slots.
func (r *ring[T]) take(n int) []T {
	n = min(n, r.count)
	if r.head+n > len(r.slots) {
		// They wrap around, so rotate the head to slot 0. That happens at most once a lap.
		slices.Reverse(r.slots[:r.head])
		slices.Reverse(r.slots[r.head:])
		slices.Reverse(r.slots)
		r.head = 0
	}
	taken := r.slots[r.head:][:n]
	r.drop(n)
	return taken
}
