package loop

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// fineLoop is a Loop whose FineAlarm only notes what it is asked for.
type fineLoop struct {
	Loop
	asked []time.Duration
	fired []time.Duration // the times that the timers were started with
}

func newFineLoop(timers ...time.Duration) *fineLoop {
	l := new(fineLoop)
	l.FineAlarm = func(after time.Duration) { l.asked = append(l.asked, after) }
	l.Do(func() {
		for _, d := range timers {
			l.NewTimer(func() { l.fired = append(l.fired, d) }).Start(d)
		}
	})
	return l
}

// wantAfter lets some time pass, and checks all that has been asked for and has fired.
func (l *fineLoop) wantAfter(t *testing.T, d time.Duration, asked, fired []time.Duration) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	l.Do(func() {
		if !slices.Equal(l.asked, asked) || !slices.Equal(l.fired, fired) {
			t.Errorf("it has asked for %v and fired %v, want %v and %v", l.asked, l.fired, asked, fired)
		}
	})
}

func TestTheFineAlarmTakesOnlyShortWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const first, second, long = 30 * time.Microsecond, 100 * time.Microsecond, time.Second
		type times = []time.Duration
		l := newFineLoop(first, second, long)
		l.wantAfter(t, first, times{first}, nil)
		l.FireTimers()
		asked := times{first, second - first}
		l.wantAfter(t, second-first, asked, times{first})
		l.FireTimers()
		l.wantAfter(t, long, asked, times{first, second, long})
	})
}

func TestAFineAlarmThatGoesOffEarlyIsSetAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newFineLoop(3 * time.Millisecond)
		time.Sleep(time.Millisecond)
		l.FireTimers()
		l.wantAfter(t, 0, []time.Duration{3 * time.Millisecond, 2 * time.Millisecond}, nil)
	})
}

func TestStoppingTheFineAlarmLosesNoTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timers := []time.Duration{time.Millisecond}
		l := newFineLoop(timers...)
		l.Do(l.StopFineAlarm)
		l.wantAfter(t, time.Millisecond, timers, timers)
	})
}
