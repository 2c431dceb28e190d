package backend

import (
	"context"
	"sync"
)

// Queue is a first-in, first-out queue of events. Readers wait, but the source never does, so it
// may hold any lock. The zero value is an empty queue.
type Queue[T any] struct {
	mu      sync.Mutex
	items   []T
	err     error         // set once the queue has ended
	changed chan struct{} // closed to wake readers; nil while nobody waits
}

// maxQueued bounds a queue that nobody reads. It is more than Backlog, so that no connection
// request is dropped.
const maxQueued = 4 * Backlog

// Put adds an item. If there are too many, it drops the oldest and reports that.
func (q *Queue[T]) Put(item T) (dropped bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err != nil {
		return false
	}
	dropped = len(q.items) == maxQueued
	if dropped {
		q.items = q.items[1:]
	}
	q.items = append(q.items, item)
	q.wake()
	return dropped
}

func (q *Queue[T]) wake() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// Len returns how many items are waiting.
func (q *Queue[T]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.items)
}

// End stops the queue from taking items. Get returns err once those in it have been read.
func (q *Queue[T]) End(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err == nil {
		q.err = err
	}
	q.wake()
}

// Close empties the queue, so that Get returns err at once. It returns the unread items.
func (q *Queue[T]) Close(err error) (unread []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	unread = q.items
	q.items = nil
	q.err = err
	q.wake()
	return unread
}

// Get removes the oldest item, waiting for one if the queue is empty.
func (q *Queue[T]) Get(ctx context.Context) (item T, err error) {
	for {
		q.mu.Lock()
		if len(q.items) > 0 {
			item = q.items[0]
			q.items = q.items[1:]
			q.mu.Unlock()
			return item, nil
		}
		if err := q.err; err != nil {
			q.mu.Unlock()
			return item, err
		}
		if q.changed == nil {
			q.changed = make(chan struct{})
		}
		changed := q.changed
		q.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return item, ctx.Err()
		}
	}
}
