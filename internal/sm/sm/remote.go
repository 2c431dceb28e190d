package sm

// This file is how the manager gets on with others (IBA 14.4.1). It never
// competes: while any other answers, it leaves the fabric alone.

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
	// maxMissedPolls is how many polls a manager may miss before it counts as dead.
	maxMissedPolls = 3
	// defaultSMKey is the key that opensm has unless it is given another.
	defaultSMKey = 1
)

// election is guarded by the Loop. Only the worker changes remotes.
type election struct {
	state     wire.SMState
	activity  uint32
	displaced bool // a program's manager runs on the same port
	remotes   []remoteSM
	poll      *loop.Timer
}

// remoteSM is another port that says it has a manager.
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

func (m *Manager) smRecords() []wire.SMRecord {
	all := []wire.SMRecord{{LID: m.port.LID(0), Info: m.info()}}
	for _, r := range m.remotes {
		r.info.Key = 0
		all = append(all, wire.SMRecord{LID: r.port.LID(), Info: r.info})
	}
	return all
}

// answerSMInfo takes any Set as a reason to look around. It shows the usual key,
// without which opensm would complain of it.
func (m *Manager) answerSMInfo(request *mad.Message) {
	data := (*wire.SMP)(request.MAD()).Data()
	m.activity++
	info := m.info()
	info.Key = defaultSMKey
	if wire.Pack(data[:], &info); request.MAD().Method() == wire.MethodSet {
		m.Sweep()
	}
	m.smps.Reply(request, wire.StatusOK)
}

func (m *Manager) setDisplaced(displaced bool) {
	if displaced {
		m.explainLocked("gives way to a program's manager on its own port: a port has only one")
	}
	m.displaced, m.state = displaced, wire.SMNotActive
	m.Sweep()
}

func (m *Manager) isDisplaced() (displaced bool) {
	m.net.Do(func() { displaced = m.displaced })
	return displaced
}

// pollRemote polls a rival, and reports whether its port still claims a manager.
func (m *Manager) pollRemote(r *remoteSM) (there bool) {
	data, err := m.call(r.port.Route, r.port.Info.MKey, wire.AttrSMInfo, 0, nil)
	switch _, refused := errors.AsType[statusError](err); {
	case err == nil:
		info := wire.Unpack[wire.SMInfo](data[:])
		if r.missedPolls > 0 || info.State != r.info.State {
			r.since = time.Now()
		}
		r.info, r.missedPolls = info, 0
	case refused: // its program has ended, or has yet to register
		data, err = m.call(r.port.Route, r.port.Info.MKey, wire.AttrPortInfo, uint32(r.port.Num), nil)
		if err == nil && wire.Unpack[wire.PortInfo](data[:]).Caps&ib.CapIsSM == 0 {
			return false
		}
		fallthrough
	default:
		r.missedPolls++
		switch r.missedPolls {
		case 1:
			r.since = time.Now()
		case maxMissedPolls:
			m.explain("counts the manager on port %v as dead: a manager must answer for SMInfo, and it missed %d polls",
				r.port.GUID, maxMissedPolls)
		}
	}
	return true
}

// elect finds the remotes among the other end ports, and reports whether this manager is master.
func (m *Manager) elect(others []*subnet.Port) (master bool) {
	var remotes []remoteSM
	for _, p := range others {
		if p.Info.Caps&ib.CapIsSM == 0 {
			continue
		}
		r := remoteSM{info: wire.SMInfo{GUID: p.GUID, State: wire.SMDiscovering}, since: time.Now()}
		if i := slices.IndexFunc(m.remotes, func(old remoteSM) bool { return old.port.GUID == p.GUID }); i >= 0 {
			r = m.remotes[i]
		}
		if r.port = p; m.pollRemote(&r) {
			remotes = append(remotes, r)
		}
	}
	if i := slices.IndexFunc(remotes, remoteSM.alive); i >= 0 {
		m.explain("leaves the fabric to the manager on port %v: it configures no port while another manager runs",
			remotes[i].port.GUID)
	}
	return m.chooseState(remotes)
}

// pollRemotes reports whether a sweep is needed.
func (m *Manager) pollRemotes() bool {
	remotes := slices.Clone(m.remotes)
	for i := range remotes {
		if wasAlive := remotes[i].alive(); !m.pollRemote(&remotes[i]) || remotes[i].alive() != wasAlive {
			m.net.Do(func() { m.remotes = remotes })
			return true
		}
	}
	m.chooseState(remotes)
	return false
}

func (m *Manager) chooseState(remotes []remoteSM) (master bool) {
	var best *remoteSM
	waiting := true // all of them, for a master
	for i, r := range remotes {
		if r.alive() {
			if waiting = waiting && r.info.State == wire.SMStandby; best == nil || r.info.Outranks(best.info) {
				best = &remotes[i]
			}
		}
	}
	var own wire.SMInfo
	m.net.Do(func() {
		switch m.remotes, own = remotes, m.info(); {
		case best == nil && !m.displaced:
			m.state, master = wire.SMMaster, true
		case best != nil && best.missedPolls == 0 && best.info.Outranks(own):
			m.state = wire.SMStandby
		default: // a master would hand over to a standby that outranks it
			m.state = wire.SMNotActive
		}
		if m.poll.Stop(); len(remotes) > 0 && m.ctx.Err() == nil {
			m.poll.Start(pollInterval)
		}
	})
	if best != nil && waiting {
		own.Key, own.State = defaultSMKey, wire.SMMaster
		if err := m.set(best.port, wire.AttrSMInfo, wire.SMHandover, &own); err != nil {
			m.explain("could not hand over to the standby manager on port %v, and will try again: %v",
				best.port.GUID, err)
		}
	}
	return master
}
