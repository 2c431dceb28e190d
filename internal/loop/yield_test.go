package loop

import (
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestEveryWaiterGoesBeforeTheNextSlice(t *testing.T) {
	const waiters, rounds = 4, 50
	var l Loop
	var group sync.WaitGroup
	var started, passed int
	done := make(chan struct{})
	var slice Func
	slice = func() {
		if passed != started {
			t.Errorf("a slice ran when %d of %d waiters had had the loop", passed, started)
		}
		if started == waiters*rounds {
			close(done)
			return
		}
		// Start more goroutines, and keep the loop until each of them has drawn a ticket.
		want := l.yielded.drawn.Load() + waiters
		for range waiters {
			started++
			group.Go(func() { l.Do(func() { passed++ }) })
		}
		for l.yielded.drawn.Load() < want {
			runtime.Gosched()
		}
		l.Yield(slice)
	}
	l.Do(func() { l.Yield(slice) })
	<-done
	group.Wait()
}

func TestYieldedWorkTakesTurnsInNoSimulatedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Loop
		var got []string
		begin := time.Now()
		twice := func(name string) Func {
			return func() {
				got = append(got, name+"1")
				l.Yield(Func(func() { got = append(got, name+"2") }))
			}
		}
		l.Do(func() {
			l.Yield(twice("a"))
			l.Yield(twice("b"))
			l.Defer(Func(func() { got = append(got, "deferred") }))
		})
		synctest.Wait()
		l.Do(func() {
			l.Yield(twice("closed"))
			l.Close()
		})
		synctest.Wait()
		want := []string{"deferred", "a1", "b1", "a2", "b2"}
		if !slices.Equal(got, want) || time.Since(begin) != 0 {
			t.Errorf("ran %v in %v, want %v at once", got, time.Since(begin), want)
		}
	})
}
