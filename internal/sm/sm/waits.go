package sm

// This file says what the manager waits for, and why it does less than it might.

import (
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/wire"
)

const causeName = "the built-in subnet manager"

// sweepFailure says why sweeps fail, if they do. The Loop guards it.
type sweepFailure struct {
	lastFailure  error     // of the last sweep
	failingSince time.Time // when sweeps began to fail
	hasAssumed   bool      // the last heavy sweep has met links that did not answer
}

// explain records why the manager does something, in the fabric's log of causes. It takes the Loop
// itself.
func (m *Manager) explain(format string, args ...any) {
	m.net.Do(func() { m.explainLocked(format, args...) })
}

func (m *Manager) explainLocked(format string, args ...any) {
	m.net.Causes.Addf("%s %s", causeName, fmt.Sprintf(format, args...))
}

// waits lists what the manager is waiting for. It is the manager's cause.Source.
func (m *Manager) waits() (all []cause.Wait) {
	if m.ctx.Err() != nil {
		return nil
	}
	if m.lastFailure != nil {
		what := fmt.Sprintf("a sweep that finishes, which ports need to become Active; "+
			"the last one failed: %v", m.lastFailure)
		all = append(all, cause.Wait{Who: causeName, For: what, Since: m.failingSince})
	}
	for _, r := range m.remotes {
		switch {
		case !r.alive():
		case r.missedPolls > 0:
			what := fmt.Sprintf("an answer from the manager on port %v; "+
				"it takes over after %d missed polls", r.port.GUID, maxMissedPolls)
			all = append(all, cause.Wait{Who: causeName, For: what, Since: r.since})
		case r.info.State != wire.SMMaster && !m.hasMaster():
			what := fmt.Sprintf("the manager on port %v to become master; "+
				"until then, no one activates ports", r.port.GUID)
			all = append(all, cause.Wait{Who: causeName, For: what, Since: r.since})
		}
	}
	return all
}

// hasMaster reports whether a remote manager is the master.
func (m *Manager) hasMaster() bool {
	for _, r := range m.remotes {
		if r.alive() && r.info.State == wire.SMMaster {
			return true
		}
	}
	return false
}
