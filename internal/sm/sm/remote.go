package sm

// This file is the manager's part in choosing the master SM (IBA 14.4.1). It never competes: while
// any remote manager answers, it leaves the fabric alone.

import (
	"errors"
	"slices"
	"time"

	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	pollInterval = time.Second
	// maxMissedPolls is how many polls in a row a remote manager misses before it counts as dead.
	maxMissedPolls = 3
	// defaultSMKey is the SM_Key that opensm has unless it is given another.
	defaultSMKey = 1
)

// election is the manager's state among the subnet's managers. The Loop guards it, and only the
// worker changes remotes.
type election struct {
	state     wire.SMState
	activity  uint32 // SMInfo's ActCount
	displaced bool   // a program's manager runs on the same port
	remotes   []remoteSM
	poll      *loop.Timer
}

// remoteSM is a manager on another port, which has IsSM in its CapabilityMask.
type remoteSM struct {
	port        *subnet.Port
	info        wire.SMInfo
	missedPolls int       // the polls in a row that it has missed
	since       time.Time // when it was found, last changed its state, or fell silent
}

func (r remoteSM) alive() bool {
	return r.missedPolls < maxMissedPolls && r.info.State != wire.SMNotActive
}

func (m *Manager) info() wire.SMInfo {
	return wire.SMInfo{GUID: m.port.GUID, Activity: m.activity, State: m.state}
}

// smRecords returns the SA's record of each manager, without SM_Keys.
func (m *Manager) smRecords() []wire.SMInfoRecord {
	all := []wire.SMInfoRecord{{LID: m.port.LID(0), Info: m.info()}}
	for _, r := range m.remotes {
		r.info.Key = 0
		all = append(all, wire.SMInfoRecord{LID: r.port.LID(), Info: r.info})
	}
	return all
}

// answerSMInfo answers a Get or a Set of SMInfo. Any Set, such as a handover, is taken as a reason
// to sweep. The answer has the default SM_Key, without which opensm would complain.
func (m *Manager) answerSMInfo(request *mad.Message) {
	data := (*wire.SMP)(request.MAD()).Data()
	m.activity++
	info := m.info()
	info.Key = defaultSMKey
	wire.Pack(data[:], &info)
	if request.MAD().Method() == wire.MethodSet {
		m.Sweep()
	}
	m.smps.Reply(request, wire.StatusOK)
}

// setDisplaced is told when a program opens or closes the issm device of the manager's port.
func (m *Manager) setDisplaced(displaced bool) {
	if displaced {
		m.explainLocked("gives way to a program's manager on its own port: a port has only one")
	}
	m.displaced = displaced
	m.state = wire.SMNotActive
	m.Sweep()
}

// isDisplaced reports whether a program's manager runs on the same port. It takes the Loop itself.
func (m *Manager) isDisplaced() (displaced bool) {
	m.net.Do(func() { displaced = m.displaced })
	return displaced
}

// pollRemote reads a remote manager's SMInfo, and reports whether its port still has IsSM set.
func (m *Manager) pollRemote(r *remoteSM) (present bool) {
	data, err := m.call(r.port.Route, r.port.Info.MKey, wire.AttrSMInfo, 0, nil)
	if err == nil {
		info := wire.Unpack[wire.SMInfo](data[:])
		if r.missedPolls > 0 || info.State != r.info.State {
			r.since = time.Now()
		}
		r.info = info
		r.missedPolls = 0
		return true
	}
	// A port refuses the request if its program has ended, or has yet to register.
	if _, refused := errors.AsType[statusError](err); refused && m.hasClearedIsSM(r.port) {
		return false
	}
	r.missedPolls++
	switch r.missedPolls {
	case 1:
		r.since = time.Now()
	case maxMissedPolls:
		m.explain("counts the manager on port %v as dead: "+
			"a manager must answer for SMInfo, and it missed %d polls", r.port.GUID, maxMissedPolls)
	}
	return true
}

// hasClearedIsSM reports whether a port answers that it has no manager.
func (m *Manager) hasClearedIsSM(p *subnet.Port) bool {
	data, err := m.call(p.Route, p.Info.MKey, wire.AttrPortInfo, uint32(p.Num), nil)
	return err == nil && wire.Unpack[wire.PortInfo](data[:]).Caps&ib.CapIsSM == 0
}

// elect polls the managers on the other end ports, and reports whether this one is the master.
func (m *Manager) elect(others []*subnet.Port) (master bool) {
	var remotes []remoteSM
	for _, p := range others {
		if p.Info.Caps&ib.CapIsSM == 0 {
			continue
		}
		r := m.remoteOn(p)
		if m.pollRemote(&r) {
			remotes = append(remotes, r)
		}
	}
	if i := slices.IndexFunc(remotes, remoteSM.alive); i >= 0 {
		m.explain("leaves the fabric to the manager on port %v: "+
			"it configures no port while another manager runs", remotes[i].port.GUID)
	}
	return m.chooseState(remotes)
}

// remoteOn returns what is known of the manager on a port. A new one counts as discovering.
func (m *Manager) remoteOn(p *subnet.Port) remoteSM {
	for _, known := range m.remotes {
		if known.port.GUID == p.GUID {
			known.port = p
			return known
		}
	}
	return remoteSM{
		port:  p,
		info:  wire.SMInfo{GUID: p.GUID, State: wire.SMDiscovering},
		since: time.Now(),
	}
}

// pollRemotes polls the known remote managers. It calls for a sweep if one has gone, died or come
// back to life.
func (m *Manager) pollRemotes() (needSweep bool) {
	remotes := slices.Clone(m.remotes)
	for i := range remotes {
		r := &remotes[i]
		wasAlive := r.alive()
		present := m.pollRemote(r)
		if !present || r.alive() != wasAlive {
			m.net.Do(func() { m.remotes = remotes })
			return true
		}
	}
	m.chooseState(remotes)
	return false
}

// chooseState sets the manager's state from those of the remote managers, and reports whether it is
// the master. If they are all standbys, it hands the subnet over to the best of them.
func (m *Manager) chooseState(remotes []remoteSM) (master bool) {
	best, allStandby := bestAlive(remotes)
	var own wire.SMInfo
	m.net.Do(func() {
		m.remotes = remotes
		own = m.info()
		switch {
		case best == nil && !m.displaced:
			m.state = wire.SMMaster
		case best != nil && best.missedPolls == 0 && best.info.Outranks(own):
			m.state = wire.SMStandby
		default: // a master would hand over to a standby that outranks it
			m.state = wire.SMNotActive
		}
		master = m.IsMaster()
		m.poll.Stop()
		if len(remotes) > 0 && m.ctx.Err() == nil {
			m.poll.Start(pollInterval)
		}
	})
	if best != nil && allStandby {
		own.Key = defaultSMKey
		own.State = wire.SMMaster
		if err := m.set(best.port, wire.AttrSMInfo, wire.SMHandover, &own); err != nil {
			m.explain("could not hand over to the standby manager on port %v, "+
				"and will try again: %v", best.port.GUID, err)
		}
	}
	return master
}

// bestAlive returns the living manager that outranks the others, or nil, and reports whether all
// living ones are standbys.
func bestAlive(remotes []remoteSM) (best *remoteSM, allStandby bool) {
	allStandby = true
	for i, r := range remotes {
		if !r.alive() {
			continue
		}
		if r.info.State != wire.SMStandby {
			allStandby = false
		}
		if best == nil || r.info.Outranks(best.info) {
			best = &remotes[i]
		}
	}
	return best, allStandby
}

// IsMaster reports whether the manager is the subnet's master SM.
func (m *Manager) IsMaster() bool { return m.state == wire.SMMaster }
