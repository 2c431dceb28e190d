// Package loop serialises everything that happens on one fabric. A [Loop] is the one lock that the
// other packages mean by "the fabric's Loop", together with its deferred work and its timers.
//
// There is no event-loop thread. Whoever holds the Loop runs the work to completion: a send crosses
// the switches, lands and is acknowledged within one call. Work that must not run in the middle of
// that is deferred until the holder unlocks ([Loop.Defer]). Long work goes in slices, with a turn
// for everyone else in between ([Loop.Yield]). Timers run under the Loop too, in a fixed order, so
// that a run in simulated time (testing/synctest) can be replayed.
package loop

import (
	"sync"
	"time"
)

// Task is work that a Loop runs later.
type Task interface{ Run() }

// Func adapts a function to the Task interface.
type Func func()

// Run calls f.
func (f Func) Run() { f() }

// Loop is a fabric's lock, its deferred work and its timers. The zero value is ready to use. Methods
// other than Lock and Do need it held.
type Loop struct {
	// FineAlarm, if set, is asked to have FireTimers called after a short time. Go's own timers may be a
	// millisecond late.
	FineAlarm func(after time.Duration)

	mu      sync.Mutex
	tasks   []Task // deferred
	timers  timerHeap
	serial  uint64      // counts starts of timers, to order those that fall due together
	alarm   *time.Timer // calls FireTimers when the earliest timer is due
	wakeAt  time.Time   // when alarm goes off; zero while it is not set
	yielded yieldQueue
	closed  bool
}

// Lock takes the loop, waiting for it if need be.
func (l *Loop) Lock() {
	if !l.mu.TryLock() {
		l.lockWithTicket()
	}
}

// Unlock runs the deferred work and releases the loop.
func (l *Loop) Unlock() {
	l.Settle()
	l.mu.Unlock()
}

// Do runs f under the loop.
func (l *Loop) Do(f func()) {
	l.Lock()
	defer l.Unlock()
	f()
}

// Defer queues t to run before the loop is released.
func (l *Loop) Defer(t Task) { l.tasks = append(l.tasks, t) }

// Settle runs the deferred work now, including any that this defers in turn. Only the caller that
// took the loop may use it. Code further down must not, since it may be in the middle of the very
// work that something was deferred to avoid.
func (l *Loop) Settle() {
	for len(l.tasks) > 0 {
		n := len(l.tasks)
		for i := range n {
			l.tasks[i].Run()
		}
		left := copy(l.tasks, l.tasks[n:])
		clear(l.tasks[left:])
		l.tasks = l.tasks[:left]
	}
}

// Close stops every timer for good, and discards the work that has yielded.
func (l *Loop) Close() {
	l.closed = true
	l.yielded.tasks = nil
	for len(l.timers) > 0 {
		l.timers[0].Stop()
	}
	if l.alarm != nil {
		l.alarm.Stop()
	}
}
