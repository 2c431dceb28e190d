package loop

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// yieldQueue lets long work go in slices, with a turn for everyone else between two of them.
//
// Releasing a sync.Mutex and taking it again is not enough: the goroutine that is running wins
// against those that have to be woken. So a goroutine that finds the loop taken draws a ticket,
// and the next slice waits until every ticket that was drawn before it has been served.
type yieldQueue struct {
	drawn atomic.Uint64 // the last ticket; all else is guarded by the loop

	served    uint64     // how many tickets have had the loop
	last      uint64     // the last ticket that goes before the next slice
	ahead     uint64     // how many tickets up to last have not been served
	noneAhead *sync.Cond // signalled when ahead falls to 0
	tasks     []Task
	running   bool // a goroutine is in runYielded
}

// Yield queues t to run once the loop has been released and every goroutine that was waiting for
// it has had it. Tasks run in order, on a goroutine that lives only while there are some, and may
// yield again. No simulated time passes meanwhile. Close discards those that have not run.
func (l *Loop) Yield(t Task) {
	if l.closed {
		return
	}
	l.yielded.tasks = append(l.yielded.tasks, t)
	if !l.yielded.running {
		l.yielded.running = true
		go l.runYielded()
	}
}

// lockWithTicket takes the loop, which someone else holds.
func (l *Loop) lockWithTicket() {
	t := &l.yielded
	ticket := t.drawn.Add(1)
	l.mu.Lock()
	t.served++
	if ticket > t.last {
		return
	}
	t.ahead--
	if t.ahead == 0 {
		t.noneAhead.Signal()
	}
}

// runYielded runs one task a turn, so that nobody waits for more than one slice.
func (l *Loop) runYielded() {
	t := &l.yielded
	for {
		// Goroutines that are ready to run may need this processor to get as far as the lock.
		runtime.Gosched()
		l.Lock()
		l.waitForEarlierTickets()
		if len(t.tasks) == 0 {
			t.running = false
			l.Unlock()
			return
		}
		task := t.tasks[0]
		t.tasks[0] = nil
		t.tasks = t.tasks[1:]
		task.Run()
		l.Unlock()
	}
}

// waitForEarlierTickets releases the loop until those who wait for it now have had it.
func (l *Loop) waitForEarlierTickets() {
	t := &l.yielded
	if t.noneAhead == nil {
		t.noneAhead = sync.NewCond(&l.mu)
	}
	t.last = t.drawn.Load()
	t.ahead = t.last - t.served
	for t.ahead > 0 {
		t.noneAhead.Wait()
	}
}
