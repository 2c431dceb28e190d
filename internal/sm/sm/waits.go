package sm

// This file says what the manager waits for, and why it does less than it might.

import (
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/wire"
)

const who = "the built-in subnet manager"

// waiting is guarded by the Loop.
type waiting struct {
	fault      error     // of the last sweep
	faultSince time.Time // when sweeps began to fail
}

// explain records a cause. It takes the Loop itself.
func (m *Manager) explain(format string, args ...any) {
	m.net.Do(func() { m.explainLocked(format, args...) })
}

func (m *Manager) explainLocked(format string, args ...any) {
	m.net.Causes.Addf("%s %s", who, fmt.Sprintf(format, args...))
}

// waits is the manager's cause.Source.
func (m *Manager) waits() (all []cause.Wait) {
	if m.ctx.Err() != nil {
		return nil
	}
	if m.fault != nil {
		what := fmt.Sprintf("a sweep that finishes, which ports need to become Active; the last one failed: %v", m.fault)
		all = append(all, cause.Wait{Who: who, For: what, Since: m.faultSince})
	}
	for _, r := range m.rivals {
		switch {
		case !r.alive():
		case r.silence > 0:
			what := fmt.Sprintf("an answer from the manager on port %v; it takes over after %d missed polls",
				r.port.GUID, maxSilence)
			all = append(all, cause.Wait{Who: who, For: what, Since: r.since})
		case r.info.State != wire.SMMaster && !m.hasMaster():
			what := fmt.Sprintf("the manager on port %v to become master; until then, no one activates ports",
				r.port.GUID)
			all = append(all, cause.Wait{Who: who, For: what, Since: r.since})
		}
	}
	return all
}

func (m *Manager) hasMaster() bool {
	for _, r := range m.rivals {
		if r.alive() && r.info.State == wire.SMMaster {
			return true
		}
	}
	return false
}
