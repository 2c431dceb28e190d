package backend

import (
	"context"
	"sync"
)

// Queue carries events to readers, and never makes their source wait. The zero value is ready.
type Queue[T any] struct {
	mu      sync.Mutex
	items   []T
	err     error
	changed chan struct{} // nil while nobody waits
}

// maxQueued bounds a queue that nobody reads. It is more than Backlog, so that no request is dropped.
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

// End has Get give an error once the items have been read.
func (q *Queue[T]) End(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err == nil {
		q.err = err
	}
	q.wake()
}

// Close has Get give an error at once, and returns the items that were not read.
func (q *Queue[T]) Close(err error) (unread []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	unread, q.items, q.err = q.items, nil, err
	q.wake()
	return unread
}

// Get waits for an item.
func (q *Queue[T]) Get(ctx context.Context) (item T, err error) {
	for {
		q.mu.Lock()
		if len(q.items) > 0 {
			item, q.items = q.items[0], q.items[1:]
			q.mu.Unlock()
			return item, nil
		}
		if q.changed == nil {
			q.changed = make(chan struct{})
		}
		changed, err := q.changed, q.err
		if q.mu.Unlock(); err != nil {
			return item, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return item, ctx.Err()
		}
	}
}
