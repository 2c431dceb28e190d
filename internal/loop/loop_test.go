package loop

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestDeferredWorkRunsInOrderBeforeRelease(t *testing.T) {
	var l Loop
	var got []int
	note := func(n int) Func { return func() { got = append(got, n) } }
	l.Do(func() {
		l.Defer(Func(func() {
			note(2)()
			l.Defer(note(4))
		}))
		l.Defer(note(3))
		note(1)()
	})
	if want := []int{1, 2, 3, 4}; !slices.Equal(got, want) {
		t.Errorf("ran %v, want %v", got, want)
	}
}

func TestTimersFireByDeadlineThenByStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Loop
		var got []string
		begin := time.Now()
		start := func(name string, d time.Duration) *Timer {
			timer := l.NewTimer(func() { got = append(got, name+time.Since(begin).String()) })
			timer.Start(d)
			return timer
		}
		l.Do(func() {
			start("c", 3*time.Second)
			start("a", 2*time.Second)
			start("b", 2*time.Second)
			start("stopped", time.Second).Stop()
			start("closed", time.Hour)
		})
		time.Sleep(time.Minute)
		l.Do(l.Close)
		time.Sleep(2 * time.Hour)
		l.Do(func() {
			if want := []string{"a2s", "b2s", "c3s"}; !slices.Equal(got, want) {
				t.Errorf("fired %v, want %v", got, want)
			}
		})
	})
}
