package sm

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// lightSweep is a sweep of only those links that have changed. Its Subnet shares the unchanged
// nodes and ports with the last one, and the nodes and ports of its sweep are only the new ones.
type lightSweep struct {
	*sweep
	trapSources map[ib.LID]bool                 // the switches whose ports it reads in any case
	staged      map[*subnet.Node][]*subnet.Port // what will replace a node's Ports
	touched     []*subnet.Node                  // the keys of staged, in order
	gone        []*subnet.Port                  // the last sweep's end ports that are no more
}

// tryLightSweep adapts the subnet to links that have gone down or come back. It reports false,
// having configured nothing, if that takes a heavy sweep.
func (m *Manager) tryLightSweep(trapSources map[ib.LID]bool) (done bool, err error) {
	var alone bool
	m.net.Do(func() { alone = m.IsMaster() && len(m.remotes) == 0 })
	if !alone || m.plan == nil {
		return false, nil
	}
	m.surveys++
	s := &lightSweep{
		sweep:       m.newSweep(),
		trapSources: trapSources,
		staged:      map[*subnet.Node][]*subnet.Port{},
	}
	s.partitions = m.lastPolicy
	s.Nodes = make([]*subnet.Node, 0, len(m.last.Nodes))
	s.EndPorts = make([]*subnet.Port, 0, len(m.last.EndPorts))
	if !s.survey() {
		return false, nil
	}
	if len(s.ports) == 0 {
		return true, nil
	}
	if !s.readdress() || !s.isPlanned() {
		return false, nil
	}
	s.configure()
	s.reroute()
	s.writeRoutes()
	s.recheckLinks()
	m.net.Do(s.commit)
	err = m.writeGroups(s.Subnet, nil)
	s.activate()
	m.last = s.Subnet
	return true, cmp.Or(s.err, err)
}

// readdress takes out the end ports that have gone, and gives those that have returned the LIDs
// that they had. It reports false if one is unknown, has other LIDs or runs a manager.
func (s *lightSweep) readdress() bool {
	s.ByGUID = maps.Clone(s.last.ByGUID)
	s.ByLID = slices.Clone(s.last.ByLID)
	for _, p := range s.last.EndPorts {
		if s.hasGone(p) {
			s.gone = append(s.gone, p)
			delete(s.ByGUID, p.GUID)
			clear(s.ByLID[p.LID():][:p.NumLIDs()])
		}
	}
	for _, p := range s.ports {
		end := p.EndPort()
		if _, seen := s.found[end]; !seen {
			s.found[end] = addressesOf(end)
		}
		if p != end {
			continue
		}
		lid := s.lids[p.GUID]
		readdressed := p.Info.LID != 0 && p.Info.LID != lid
		isSM := p.Info.Caps&ib.CapIsSM != 0
		if readdressed || isSM || s.ByGUID[p.GUID] != nil || !s.claimLIDs(p, lid) {
			return false
		}
		s.ByGUID[p.GUID] = p
		s.setSubnetSettings(p)
	}
	return true
}

// hasGone reports whether an end port of the last sweep was not reached, or has been replaced.
func (s *lightSweep) hasGone(end *subnet.Port) bool {
	if end.Node.Switch != nil {
		return !s.hasReached(end.Node)
	}
	near := end.Peer
	return !s.hasReached(near.Node) || s.portsOf(near.Node)[near.Num] != near
}

// isPlanned reports whether the last heavy sweep saw all the links that are up now.
func (s *lightSweep) isPlanned() bool {
	return !slices.ContainsFunc(s.touched, func(n *subnet.Node) bool {
		return n.Switch != nil && !s.plan.covers(n, s.staged[n])
	})
}

// reroute works out which LFT entries the changes affect.
func (s *lightSweep) reroute() {
	r := newRerouter(s.plan)
	for _, p := range s.gone {
		if p.Node.Switch != nil {
			r.remove(p.Node)
		}
	}
	for _, n := range s.touched {
		if n.Switch != nil {
			r.observe(n, s.staged[n])
		}
	}
	r.reroute()
}

// writeRoutes writes the tables of the switches that have returned, and the edits of the others.
func (s *lightSweep) writeRoutes() {
	for i := range s.plan.switches {
		sw := &s.plan.switches[i]
		if sw.arrived {
			s.writeLFT(sw.node)
		} else if !s.ok(s.writeEdits(sw)) {
			sw.node.TablesUnknown = true
		}
	}
}

// writeEdits writes each block of a switch's table that has edits.
func (s *lightSweep) writeEdits(sw *plannedSwitch) error {
	slices.SortFunc(sw.edits, func(a, b lftEntry) int { return cmp.Compare(a.lid, b.lid) })
	for edits := sw.edits; len(edits) > 0; {
		index := edits[0].lid / wire.LinearBlock
		block := wire.Block(sw.node.LFT[index*wire.LinearBlock:])
		for len(edits) > 0 && edits[0].lid/wire.LinearBlock == index {
			block[edits[0].lid%wire.LinearBlock] = byte(edits[0].port)
			edits = edits[1:]
		}
		if err := s.set(sw.node.Ports[0], wire.AttrLFT, uint32(index), &block); err != nil {
			return err
		}
	}
	return nil
}

// commit shows the SA the links and the routes in one step, so that it never misses a path between
// two ports that have one. It needs the Loop held.
func (s *lightSweep) commit() {
	for n, ports := range s.staged {
		n.Ports = ports
	}
	for _, p := range s.gone {
		n := p.Node
		if !s.hasReached(n) {
			delete(s.lastNodes, n.Info.NodeGUID)
		} else if n.Ports[p.Num] == p { // of an adapter that has another port left
			n.Ports[p.Num] = nil
		}
	}
	maps.Copy(s.lastNodes, s.nodes)
	for i := range s.plan.switches {
		sw := &s.plan.switches[i]
		for _, edit := range sw.edits {
			sw.node.LFT[edit.lid] = byte(edit.port)
		}
		if sw.node != nil {
			sw.setUpstream()
		}
		sw.edits = nil
		sw.arrived = false
	}
	s.admin.Publish(s.Subnet, s.partitions, false)
}
