package loop

import (
	"container/heap"
	"time"
)

// Timer runs a function under its Loop. It costs nothing while it is stopped.
type Timer struct {
	loop   *Loop
	fire   func()
	due    time.Time
	serial uint64 // the loop's, when the timer was started
	index  int    // in loop.timers, or -1 while stopped
}

// NewTimer returns a stopped timer that calls fire.
func (l *Loop) NewTimer(fire func()) *Timer { return &Timer{loop: l, fire: fire, index: -1} }

// Running reports whether the timer is waiting to fire.
func (t *Timer) Running() bool { return t.index >= 0 }

// Start makes the timer fire once, after d, whether or not it was running.
func (t *Timer) Start(d time.Duration) {
	l := t.loop
	t.Stop()
	if l.closed {
		return
	}
	l.serial++
	t.serial = l.serial
	t.due = time.Now().Add(d)
	heap.Push(&l.timers, t)
	l.setAlarm()
}

// Stop keeps the timer from firing.
func (t *Timer) Stop() {
	if t.Running() {
		heap.Remove(&t.loop.timers, t.index)
	}
}

// coarseWait is the shortest for which a Loop does without its FineAlarm.
const coarseWait = 5 * time.Millisecond

// setAlarm makes sure that the alarm goes off no later than the earliest timer is due. It never
// postpones the alarm: going off early is harmless, and cheaper than moving it on every Stop.
func (l *Loop) setAlarm() {
	if len(l.timers) == 0 {
		return
	}
	due := l.timers[0].due
	if !l.wakeAt.IsZero() && !due.Before(l.wakeAt) {
		return
	}
	l.wakeAt = due
	wait := time.Until(due)
	switch {
	case l.FineAlarm != nil && wait < coarseWait:
		l.FineAlarm(wait)
	case l.alarm == nil:
		l.alarm = time.AfterFunc(wait, l.FireTimers)
	default:
		l.alarm.Reset(wait)
	}
}

// StopFineAlarm goes back to Go's timers.
func (l *Loop) StopFineAlarm() {
	l.FineAlarm = nil
	l.wakeAt = time.Time{}
	l.setAlarm()
}

// FireTimers takes the loop, and calls FireDueTimers.
func (l *Loop) FireTimers() { l.Do(l.FireDueTimers) }

// FireDueTimers fires the timers that are due. The work that each defers runs before the next fires.
func (l *Loop) FireDueTimers() {
	now := time.Now()
	for len(l.timers) > 0 && !l.timers[0].due.After(now) {
		t := l.timers[0]
		t.Stop()
		t.fire()
		l.Settle()
	}
	l.wakeAt = time.Time{}
	l.setAlarm()
}

// timerHeap is a heap.Interface of running timers, ordered by when they are due and then by when
// they were started.
type timerHeap []*Timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	if order := h[i].due.Compare(h[j].due); order != 0 {
		return order < 0
	}
	return h[i].serial < h[j].serial
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index = i
	h[j].index = j
}

func (h *timerHeap) Push(x any) {
	t := x.(*Timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	t.index = -1
	return t
}
