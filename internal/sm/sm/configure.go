package sm

import (
	"bytes"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// configure writes the ports' keys and settings, and arms the links that are new.
func (s *sweep) configure() {
	for _, p := range s.ports {
		if p.Info.State != ib.PortDown {
			s.configurePort(p)
		}
	}
}

func (s *sweep) configurePort(p *subnet.Port) {
	var changed bool
	if p == p.EndPort() {
		changed = s.found[p] != addressesOf(p)
		s.assignPKeys(p)
	} else {
		changed = s.enforcePartitions(p)
	}
	var step ib.PortState
	if far := p.Peer; far != nil {
		mtu := min(p.Info.MTUCap, far.Info.MTUCap)
		changed, p.Info.NeighborMTU = changed || p.Info.NeighborMTU != mtu, mtu
		if p.Info.State == ib.PortInit && p.LID() != 0 {
			step = ib.PortArmed
		}
	}
	if (changed || step != 0) && s.writePort(p, step, false) && step != 0 {
		p.Info.State = step
	}
}

// writePort takes a port to a state, unless that is 0.
func (s *sweep) writePort(p *subnet.Port, state ib.PortState, reregister bool) bool {
	info := p.Info
	info.State, info.Phys, info.Reregister = state, 0, reregister
	info.WidthsEnabled, info.SpeedsEnabled = 0, wire.SpeedFields{} // an administrator may be changing them
	err := s.set(p, wire.AttrPortInfo, uint32(p.Num), &info)
	if err != nil && state != 0 {
		// If a response was lost, the retry found the step already taken.
		if now, ok := get[wire.PortInfo](s, p.Route, wire.AttrPortInfo, uint32(p.Num)); ok && now.State == state {
			return true
		}
	}
	return s.ok(err)
}

// writeLFT writes those blocks of a switch's linear table that have changed.
func (s *sweep) writeLFT(n *subnet.Node) {
	own := n.Ports[0]
	var old []byte
	if before := s.previousIfOurs(own); before != nil && !before.Node.TablesUnknown {
		old, n.MFT = before.Node.LFT, before.Node.MFT
	}
	if n.SwitchInfo.StateChanged || s.found[own].smLID == 0 {
		s.unwatched = append(s.unwatched, n)
	}
	var err error
	if top := ib.LID(max(1, len(s.ByLID)) - 1); n.SwitchInfo.LinearTop != top || n.SwitchInfo.StateChanged {
		n.SwitchInfo.LinearTop = top
		err = s.set(own, wire.AttrSwitchInfo, 0, &n.SwitchInfo)
		n.SwitchInfo.StateChanged = false
	}
	for first := 0; err == nil && first < len(n.LFT); first += wire.LinearBlock {
		if block := (*wire.Block)(n.LFT[first:]); first >= len(old) || !bytes.HasPrefix(old[first:], block[:]) {
			err = s.set(own, wire.AttrLinearTable, uint32(first/wire.LinearBlock), block)
		}
	}
	if !s.ok(err) {
		n.LFT, n.TablesUnknown = nil, true
	}
}

// activate comes last, switches first, so that a port which becomes active can be
// used at once. It asks the ports that the administrator did not know to register again,
// sweep after sweep until they have heard.
func (s *sweep) activate() {
	for _, switches := range []bool{true, false} {
		for _, p := range s.ports {
			switch {
			case (p.Node.Switch != nil) != switches:
			case p.Info.State == ib.PortArmed && p.Peer != nil:
				if s.writePort(p, ib.PortActive, false) {
					s.net.Do(func() { p.Info.State = ib.PortActive })
				} else { // it may be active for all that, and the administrator forgets what it says
					p.NeedsReregister = true
				}
			case p.Info.State == ib.PortActive && s.mustReregister(p):
				p.NeedsReregister = !s.writePort(p, 0, true)
			}
		}
	}
}

func (s *sweep) mustReregister(p *subnet.Port) bool {
	if p.Info.Caps&ib.CapReregister == 0 {
		return false
	}
	before := s.previousIfOurs(p)
	return before == nil || before.NeedsReregister
}
