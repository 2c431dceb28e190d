package sm

// This file finds which links have changed since the last sweep. It changes nothing that the
// administrator reads: both ends of a link that has changed get new Ports, which stay staged.

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// survey walks the fabric breadth first, so that it has a working directed route to each
// switch. It reports whether all that it found makes sense as a set of link changes.
func (u *update) survey() bool {
	own := u.last.Ends[0]
	if !u.keepsItsAddresses(own.Node, nil) {
		return false
	}
	u.reach(own, nil)
	for i := 0; i != len(u.Switches); i++ { // the list grows
		n := u.Switches[i]
		if len(n.Ports[0].Route) == wire.MaxHops || !u.poll(n) {
			return false
		}
		for _, p := range u.portsOf(n)[1:] {
			if p.Peer == nil && p.Info.State != ib.PortDown && !u.explore(p) {
				return false
			}
			if p.Peer != nil {
				u.reach(p.Peer, p)
			}
		}
	}
	return u.err == nil && u.endsAgree()
}

// keepsItsAddresses reports whether a switch has been neither reset nor readdressed.
func (u *update) keepsItsAddresses(n *subnet.Node, to subnet.Route) bool {
	info, ok := get[wire.PortInfo](u.sweep, to, wire.AttrPortInfo, 0)
	return ok && addressesOf(&subnet.Port{Info: info}) == addressesOf(n.Ports[0])
}

// reach lists the node behind a switch's port, unless it is a switch that is listed already.
func (u *update) reach(entry, from *subnet.Port) {
	n := entry.Node
	first := n.Survey != u.surveys
	if !first && n.Switch != nil {
		return
	}
	if first {
		n.Survey = u.surveys
		u.Nodes = append(u.Nodes, n)
	}
	u.Ends = append(u.Ends, entry.End())
	if n.Switch != nil {
		u.Switches = append(u.Switches, n)
		u.entries = append(u.entries, entry)
	}
	if from == nil || leadsThrough(entry.End().Route, from) {
		return
	}
	to := beyond(from)
	entry.Route = to
	if n.Switch != nil {
		for _, p := range u.portsOf(n) {
			p.Route = to
		}
	}
}

// beyond returns the route to the far end of a port's cable.
func beyond(p *subnet.Port) subnet.Route { return append(slices.Clip(p.Route), p.Num) }

// leadsThrough reports whether a route equals beyond(p), without allocating.
func leadsThrough(to subnet.Route, p *subnet.Port) bool {
	last := len(to) - 1
	return last >= 0 && to[last] == p.Num && slices.Equal(to[:last], p.Route)
}

// poll stages those ports of a switch whose links have changed. It asks every switch for its
// PortStateChange bit, since traps get lost.
func (u *update) poll(n *subnet.Node) bool {
	if u.isNew(n) {
		return true
	}
	own := n.Ports[0]
	info, ok := get[wire.SwitchInfo](u.sweep, own.Route, wire.AttrSwitchInfo, 0)
	if !ok {
		return false
	}
	if !info.StateChanged && !u.suspects[own.LID()] {
		return true
	}
	// The bit is cleared first, so that a change or a reset after a port has been read sets it again.
	if !u.ok(u.set(own, wire.AttrSwitchInfo, 0, &info)) || !u.keepsItsAddresses(n, own.Route) {
		return false
	}
	for _, p := range n.Ports[1:] {
		if u.isStaged(n, p.Num) {
			continue
		}
		now, ok := get[wire.PortInfo](u.sweep, own.Route, wire.AttrPortInfo, uint32(p.Num))
		if !ok {
			return false
		}
		if now.State != p.Info.State || now.Phys != p.Info.Phys {
			u.stage(&subnet.Port{Node: n, Num: p.Num, Route: own.Route, Info: now})
		}
	}
	return true
}

// explore finds what is at the other end of a link that has come up.
func (u *update) explore(p *subnet.Port) bool {
	if !u.isStaged(p.Node, p.Num) {
		return false
	}
	to := beyond(p)
	info, ok := get[wire.NodeInfo](u.sweep, to, wire.AttrNodeInfo, 0)
	if !ok {
		return false
	}
	n := u.identify(info, to)
	if n == nil || info.LocalPort == 0 || int(info.LocalPort) >= len(n.Ports) {
		return false
	}
	if !u.isStaged(n, info.LocalPort) {
		now, ok := get[wire.PortInfo](u.sweep, to, wire.AttrPortInfo, uint32(info.LocalPort))
		if !ok {
			return false
		}
		if n.Switch != nil {
			to = n.Ports[0].Route // all of a switch's ports share that, and reach keeps it right
		}
		u.stage(&subnet.Port{Node: n, Num: info.LocalPort, Route: to, Info: now})
	}
	far := u.portsOf(n)[info.LocalPort]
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
func (u *update) identify(info wire.NodeInfo, to subnet.Route) *subnet.Node {
	if n := u.nodes[info.NodeGUID]; n != nil {
		return n
	}
	known := u.lastNodes[info.NodeGUID]
	if known != nil && (known.Switch == nil || known.Survey == u.surveys || u.keepsItsAddresses(known, to)) {
		return known
	}
	n := &subnet.Node{Info: info, Ports: make([]*subnet.Port, 1+int(info.Ports))}
	var ok bool
	if n.Description, ok = get[wire.Block](u.sweep, to, wire.AttrNodeDescription, 0); !ok {
		return nil
	}
	if info.Type == ib.NodeSwitch {
		if !u.readSwitch(n, to) {
			return nil
		}
		n.Ports[0].GUID = info.PortGUID
	}
	u.nodes[info.NodeGUID] = n
	for p := range n.Known() {
		u.stage(p)
	}
	return n
}

func (u *update) isNew(n *subnet.Node) bool { return u.nodes[n.Info.NodeGUID] == n }

// stage puts a port in the place of the one that its node has.
func (u *update) stage(p *subnet.Port) {
	if u.staged[p.Node] == nil {
		u.staged[p.Node] = slices.Clone(p.Node.Ports)
		u.touched = append(u.touched, p.Node)
	}
	u.staged[p.Node][p.Num] = p
	u.ports = append(u.ports, p)
}

// portsOf returns a node's ports as they are now.
func (u *update) portsOf(n *subnet.Node) []*subnet.Port {
	if ports := u.staged[n]; ports != nil {
		return ports
	}
	return n.Ports
}

func (u *update) isStaged(n *subnet.Node, num ib.PortNum) bool {
	p := u.portsOf(n)[num]
	return p != nil && (p != n.Ports[num] || u.isNew(n))
}

// endsAgree reports whether each link that has changed was seen to change at both ends, as far
// as those are switches that can be reached. That fails if it changed during the survey.
func (u *update) endsAgree() bool {
	for _, p := range u.ports {
		if u.nodes[p.Node.Info.NodeGUID] != nil && !u.isNew(p.Node) {
			return false // a switch was reached both as it was and as one that has been reset
		}
		old := p.Node.Ports[p.Num]
		if old == nil || old == p || old.Peer == nil {
			continue
		}
		far := old.Peer
		if far.Node.Switch != nil && far.Node.Survey == u.surveys && !u.isStaged(far.Node, far.Num) {
			return false
		}
	}
	return true
}
