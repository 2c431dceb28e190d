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
	drawn atomic.Uint64 // the last ticket that was drawn; the loop guards all other fields

	served    uint64     // how many holders of tickets have had the loop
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

// lockWithTicket takes the loop when another goroutine holds it.
func (l *Loop) lockWithTicket() {
	q := &l.yielded
	ticket := q.drawn.Add(1)
	l.mu.Lock()
	q.served++
	if ticket > q.last {
		return
	}
	q.ahead--
	if q.ahead == 0 {
		q.noneAhead.Signal()
	}
}

// runYielded runs one task a turn, so that nobody waits for more than one slice.
func (l *Loop) runYielded() {
	q := &l.yielded
	for {
		// Goroutines that are ready to run may need this processor to get as far as the lock.
		runtime.Gosched()
		l.Lock()
		l.waitForEarlierTickets()
		if len(q.tasks) == 0 {
			q.running = false
			l.Unlock()
			return
		}
		task := q.tasks[0]
		q.tasks[0] = nil
		q.tasks = q.tasks[1:]
		task.Run()
		l.Unlock()
	}
}

// waitForEarlierTickets releases the loop until every goroutine that is waiting for it now has had
// it.
func (l *Loop) waitForEarlierTickets() {
	q := &l.yielded
	if q.noneAhead == nil {
		q.noneAhead = sync.NewCond(&l.mu)
	}
	q.last = q.drawn.Load()
	q.ahead = q.last - q.served
	for q.ahead > 0 {
		q.noneAhead.Wait()
	}
}
