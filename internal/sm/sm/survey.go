package sm

// This file is the first half of a light sweep, which finds the links that have changed. It changes
// nothing that the SA reads: both ends of such a link get new Ports, which are staged until the
// sweep commits them.

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// survey walks the fabric breadth first, so that it has a working directed route to each
// switch. It reports whether all that it found makes sense as a set of link changes.
func (s *lightSweep) survey() bool {
	own := s.last.EndPorts[0]
	if !s.keepsItsAddresses(own.Node, nil) {
		return false
	}
	s.reach(own, nil)
	for i := 0; i != len(s.Switches); i++ { // the list grows
		n := s.Switches[i]
		if len(n.Ports[0].Route) == wire.MaxHops || !s.pollSwitch(n) {
			return false
		}
		for _, p := range s.portsOf(n)[1:] {
			if p.Peer == nil && p.Info.State != ib.PortDown && !s.explore(p) {
				return false
			}
			if p.Peer != nil {
				s.reach(p.Peer, p)
			}
		}
	}
	return s.err == nil && s.endsAgree()
}

// keepsItsAddresses reports whether a switch has been neither reset nor readdressed.
func (s *lightSweep) keepsItsAddresses(n *subnet.Node, to subnet.DirectedRoute) bool {
	info, ok := get[wire.PortInfo](s.sweep, to, wire.AttrPortInfo, 0)
	return ok && addressesOf(&subnet.Port{Info: info}) == addressesOf(n.Ports[0])
}

// reach lists the node that the survey enters by a port, unless it is a switch that is listed
// already, and keeps its directed route up to date. The survey comes from the port from, which is
// nil for the manager's own node.
func (s *lightSweep) reach(entry, from *subnet.Port) {
	n := entry.Node
	first := !s.hasReached(n)
	if !first && n.Switch != nil {
		return
	}
	if first {
		n.Survey = s.surveys
		s.Nodes = append(s.Nodes, n)
	}
	s.EndPorts = append(s.EndPorts, entry.EndPort())
	if n.Switch != nil {
		s.Switches = append(s.Switches, n)
	}
	if from == nil || leadsThrough(entry.EndPort().Route, from) {
		return
	}
	to := routeThrough(from)
	entry.Route = to
	if n.Switch != nil {
		for _, p := range s.portsOf(n) {
			p.Route = to
		}
	}
}

// pollSwitch stages those ports of a switch whose links have changed. It asks every switch for its
// PortStateChange bit, since traps get lost.
func (s *lightSweep) pollSwitch(n *subnet.Node) bool {
	if s.isNew(n) {
		return true
	}
	own := n.Ports[0]
	info, ok := get[wire.SwitchInfo](s.sweep, own.Route, wire.AttrSwitchInfo, 0)
	if !ok {
		return false
	}
	if !info.StateChanged && !s.trapSources[own.LID()] {
		return true
	}
	// The bit is cleared first, so that a change or a reset after a port is read sets it again.
	if !s.ok(s.set(own, wire.AttrSwitchInfo, 0, &info)) || !s.keepsItsAddresses(n, own.Route) {
		return false
	}
	for _, p := range n.Ports[1:] {
		if s.isStaged(n, p.Num) {
			continue
		}
		now, ok := get[wire.PortInfo](s.sweep, own.Route, wire.AttrPortInfo, uint32(p.Num))
		if !ok {
			return false
		}
		if now.State != p.Info.State || now.Phys != p.Info.Phys {
			s.stage(&subnet.Port{Node: n, Num: p.Num, Route: own.Route, Info: now})
		}
	}
	return true
}

// explore finds what is at the other end of a link that has come up, and stages that port. It
// reports false if the answers do not fit what is known.
func (s *lightSweep) explore(p *subnet.Port) bool {
	if !s.isStaged(p.Node, p.Num) {
		return false
	}
	to := routeThrough(p)
	info, ok := get[wire.NodeInfo](s.sweep, to, wire.AttrNodeInfo, 0)
	if !ok {
		return false
	}
	n := s.identify(info, to)
	if n == nil || info.LocalPort == 0 || int(info.LocalPort) >= len(n.Ports) {
		return false
	}
	if !s.isStaged(n, info.LocalPort) {
		now, ok := get[wire.PortInfo](s.sweep, to, wire.AttrPortInfo, uint32(info.LocalPort))
		if !ok {
			return false
		}
		if n.Switch != nil {
			to = n.Ports[0].Route // all of a switch's ports share that, and reach keeps it right
		}
		s.stage(&subnet.Port{Node: n, Num: info.LocalPort, Route: to, Info: now})
	}
	far := s.portsOf(n)[info.LocalPort]
	if far.Peer != nil || far.Info.State == ib.PortDown {
		return false
	}
	if n.Switch == nil {
		far.GUID = info.PortGUID
	}
	p.Peer, far.Peer = far, p
	return true
}

// identify returns the node that has answered, or nil if it does not answer again.
// One that was away, or a switch that has been reset, gets a new Node.
func (s *lightSweep) identify(info wire.NodeInfo, to subnet.DirectedRoute) *subnet.Node {
	if n := s.nodes[info.NodeGUID]; n != nil {
		return n
	}
	if known := s.lastNodes[info.NodeGUID]; known != nil {
		if known.Switch == nil || s.hasReached(known) || s.keepsItsAddresses(known, to) {
			return known
		}
	}
	n := s.readNode(info, to)
	if n == nil {
		return nil
	}
	if info.Type == ib.NodeSwitch {
		if !s.readSwitch(n, to) {
			return nil
		}
		n.Ports[0].GUID = info.PortGUID
	}
	s.nodes[info.NodeGUID] = n
	for p := range n.KnownPorts() {
		s.stage(p)
	}
	return n
}

// hasReached reports whether this sweep's survey has reached a node.
func (s *lightSweep) hasReached(n *subnet.Node) bool { return n.Survey == s.surveys }

// isNew reports whether this sweep has made the Node.
func (s *lightSweep) isNew(n *subnet.Node) bool { return s.nodes[n.Info.NodeGUID] == n }

// stage notes a port that is to replace the one that its node has.
func (s *lightSweep) stage(p *subnet.Port) {
	if s.staged[p.Node] == nil {
		s.staged[p.Node] = slices.Clone(p.Node.Ports)
		s.touched = append(s.touched, p.Node)
	}
	s.staged[p.Node][p.Num] = p
	s.ports = append(s.ports, p)
}

// portsOf returns a node's ports, with the staged ones in their places.
func (s *lightSweep) portsOf(n *subnet.Node) []*subnet.Port {
	if ports := s.staged[n]; ports != nil {
		return ports
	}
	return n.Ports
}

func (s *lightSweep) isStaged(n *subnet.Node, num ib.PortNum) bool {
	p := s.portsOf(n)[num]
	return p != nil && (p != n.Ports[num] || s.isNew(n))
}

// endsAgree reports whether each link that has changed was seen to change at both ends, as far
// as those are switches that can be reached. That fails if it changed during the survey.
func (s *lightSweep) endsAgree() bool {
	for _, p := range s.ports {
		if s.nodes[p.Node.Info.NodeGUID] != nil && !s.isNew(p.Node) {
			return false // a switch was reached both as it was and as one that has been reset
		}
		old := p.Node.Ports[p.Num]
		if old == nil || old == p || old.Peer == nil {
			continue
		}
		far := old.Peer
		if far.Node.Switch != nil && s.hasReached(far.Node) && !s.isStaged(far.Node, far.Num) {
			return false
		}
	}
	return true
}
