package sm

import (
	"bytes"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// keepState is the PortState by which a SubnSet(PortInfo) asks for no change of state.
const keepState ib.PortState = 0

// configure writes the ports' P_Key tables and PortInfo, and arms the links that are new.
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
	next := keepState
	if far := p.Peer; far != nil {
		mtu := min(p.Info.MTUCap, far.Info.MTUCap)
		changed = changed || p.Info.NeighborMTU != mtu
		p.Info.NeighborMTU = mtu
		if p.Info.State == ib.PortInit && p.LID() != 0 {
			next = ib.PortArmed
		}
	}
	if !changed && next == keepState {
		return
	}
	written := s.writePort(p, next, false)
	if written && next != keepState {
		p.Info.State = next
	}
}

// writePort writes a port's PortInfo, with a new state or keepState, and reports whether it could.
func (s *sweep) writePort(p *subnet.Port, state ib.PortState, reregister bool) bool {
	info := p.Info
	info.State = state
	info.Reregister = reregister
	// Zeros leave these as they are. An operator may be changing them.
	info.Phys = 0
	info.WidthsEnabled = 0
	info.SpeedsEnabled = wire.SpeedFields{}

	err := s.set(p, wire.AttrPortInfo, uint32(p.Num), &info)
	if err != nil && state != keepState {
		// If a response was lost, the retry found the port already in the state, and was refused.
		now, ok := get[wire.PortInfo](s, p.Route, wire.AttrPortInfo, uint32(p.Num))
		if ok && now.State == state {
			return true
		}
	}
	return s.ok(err)
}

// writeLFT brings a switch's SwitchInfo and LFT up to date.
func (s *sweep) writeLFT(n *subnet.Node) {
	port0 := n.Ports[0]
	var old []byte
	if before := s.previousIfOurs(port0); before != nil && !before.Node.TablesUnknown {
		old = before.Node.LFT
		n.MFT = before.Node.MFT
	}
	if n.SwitchInfo.StateChanged || s.found[port0].smLID == 0 {
		s.unwatched = append(s.unwatched, n)
	}
	if !s.ok(s.writeSwitchInfo(n)) || !s.ok(s.writeChangedBlocks(n, old)) {
		n.LFT = nil
		n.TablesUnknown = true
	}
}

// writeSwitchInfo sets a switch's LinearFDBTop and clears its PortStateChange bit, if need be.
func (s *sweep) writeSwitchInfo(n *subnet.Node) error {
	top := ib.LID(max(1, len(s.ByLID)) - 1)
	if n.SwitchInfo.LinearTop == top && !n.SwitchInfo.StateChanged {
		return nil
	}
	n.SwitchInfo.LinearTop = top
	err := s.set(n.Ports[0], wire.AttrSwitchInfo, 0, &n.SwitchInfo)
	n.SwitchInfo.StateChanged = false
	return err
}

// writeChangedBlocks writes those blocks of a switch's LFT that differ from the old one.
func (s *sweep) writeChangedBlocks(n *subnet.Node, old []byte) error {
	for first := 0; first < len(n.LFT); first += wire.LinearBlock {
		block := (*wire.Block)(n.LFT[first:])
		if first < len(old) && bytes.HasPrefix(old[first:], block[:]) {
			continue
		}
		index := uint32(first / wire.LinearBlock)
		if err := s.set(n.Ports[0], wire.AttrLFT, index, block); err != nil {
			return err
		}
	}
	return nil
}

// activate takes the armed ports to Active. It comes last, and does switches first, so that a port
// which becomes active can be used at once.
func (s *sweep) activate() {
	for _, p := range s.ports {
		if p.Node.Switch != nil {
			s.activatePort(p)
		}
	}
	for _, p := range s.ports {
		if p.Node.Switch == nil {
			s.activatePort(p)
		}
	}
}

// activatePort activates an armed port. An active one that the SA did not know gets a
// ClientReregister instead, in sweep after sweep until it has arrived.
func (s *sweep) activatePort(p *subnet.Port) {
	switch {
	case p.Info.State == ib.PortArmed && p.Peer != nil:
		if s.writePort(p, ib.PortActive, false) {
			s.net.Do(func() { p.Info.State = ib.PortActive })
		} else {
			// It may be active for all that, and the SA will forget what it registers.
			p.NeedsReregister = true
		}
	case p.Info.State == ib.PortActive && s.mustReregister(p):
		p.NeedsReregister = !s.writePort(p, keepState, true)
	}
}

func (s *sweep) mustReregister(p *subnet.Port) bool {
	if p.Info.Caps&ib.CapReregister == 0 {
		return false
	}
	before := s.previousIfOurs(p)
	return before == nil || before.NeedsReregister
}
