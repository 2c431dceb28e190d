// Package loop serialises everything that happens on one fabric.
//
// The engine has no thread of its own. Whoever holds the Loop runs the work to
// completion: a send crosses the switches, lands and is acknowledged within one
// call. Work that must not run in the middle of that is deferred until the
// holder lets go. Timers run under the Loop too, in a fixed order, so that a
// run in simulated time (testing/synctest) can be replayed.
package loop

import (
	"sync"
	"time"
)

// Task is deferred work.
type Task interface{ Run() }

// Func makes a function a Task.
type Func func()

// Run calls f.
func (f Func) Run() { f() }

// Loop is a fabric's lock, its deferred work and its timers. The zero value is
// ready. Methods other than Lock and Do need it held.
type Loop struct {
	mu      sync.Mutex
	tasks   []Task
	timers  timerHeap
	serial  uint64      // orders timers that fall due together
	alarm   *time.Timer // wakes the loop for the earliest timer
	wakeAt  time.Time   // when alarm rings; zero while it is idle
	yielded yieldQueue
	closed  bool
}

// Lock takes the loop.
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

// Settle runs the deferred work now. Only the caller that took the loop may use
// it, never code that the engine calls.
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
