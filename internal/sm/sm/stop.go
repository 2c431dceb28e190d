package sm

// Stop ends the manager for good, and clears its port's IsSM bit. The ports and the tables stay as
// they are. Settled waits for a sweep that was under way to end.
func (m *Manager) Stop() {
	m.stop()
	m.retry.Stop()
	m.poll.Stop()
	m.removeWaits()
	m.port.CloseStandbyISSM()
	if m.opened != nil {
		m.opened.Close()
	}
}

// Idle reports whether the manager has nothing to do.
func (m *Manager) Idle() bool { return m.idle == nil }
