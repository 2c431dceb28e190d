//go:build linux

package direct

import (
	"time"

	"github.com/verbena-ib/verbena/internal/loop"
)

// A sender that is stopped between disarming a CQ and raising its event leaves the CQ's reader
// asleep, whatever other senders add: they find the CQ unarmed, so none of them rings. Only
// looking can tell. A grant that can raise events is therefore recalled if its owner makes no
// progress from one look to the next. An unused one is recalled too, to leave an idle fabric idle.
const (
	watchInterval = 250 * time.Millisecond
	idleLooks     = 8
)

type watchdog struct {
	timer *loop.Timer
	state state // at the last look
	quiet int   // how many looks in a row have found those unchanged
}

// startWatchdog does nothing for a grant that can raise no event.
func (g *grant) startWatchdog() {
	if g.cqs[recvSide].channel == 0 && g.cqs[sendSide].channel == 0 {
		return
	}
	g.watchdog = &watchdog{timer: g.qp.device.manager.net.NewTimer(g.look)}
	g.watchdog.start()
}

// start rounds the time, so that one wake-up serves all grants.
func (w *watchdog) start() {
	w.timer.Start(watchInterval - time.Duration(time.Now().UnixNano())%watchInterval)
}

func (g *grant) look() {
	w, s := g.watchdog, g.journal.state()
	if s == w.state {
		w.quiet++
	} else {
		w.state, w.quiet = s, 0
	}
	if w.quiet >= idleLooks || w.quiet > 0 && s.stage() != idle {
		g.lease.Revoke()
		return
	}
	w.start()
}
