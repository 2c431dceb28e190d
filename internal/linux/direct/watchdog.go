//go:build linux

package direct

// This file revokes a grant whose owner makes no progress ("Watchdog"). Nothing but polling can
// tell: such an owner rings no doorbell, and neither do other senders to its CQs. An unused grant
// is revoked too, so that an idle fabric has no timer.

import (
	"time"

	"github.com/verbena-ib/verbena/internal/loop"
)

const (
	watchdogInterval = 250 * time.Millisecond
	// maxIdleIntervals is how long an unused grant lasts.
	maxIdleIntervals = 8
)

type watchdog struct {
	timer     *loop.Timer
	state     state // at the last check; every commit changes it
	unchanged int   // how many checks in a row have found that state
}

// startWatchdog does nothing for a grant that can raise no event.
func (g *grant) startWatchdog() {
	if g.recvCQ.channel == 0 && g.sendCQ.channel == 0 {
		return
	}
	g.watchdog = &watchdog{timer: g.qp.device.manager.net.NewTimer(g.checkProgress)}
	g.watchdog.start()
}

// start rounds the time, so that one wake-up serves all grants.
func (w *watchdog) start() {
	w.timer.Start(watchdogInterval - time.Duration(time.Now().UnixNano())%watchdogInterval)
}

func (g *grant) checkProgress() {
	w := g.watchdog
	s := g.journal.state()
	if s == w.state {
		w.unchanged++
	} else {
		w.state = s
		w.unchanged = 0
	}
	stuck := w.unchanged > 0 && s.stage() != idle
	if stuck || w.unchanged >= maxIdleIntervals {
		g.hw.Revoke()
		return
	}
	w.start()
}
