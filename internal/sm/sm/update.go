package sm

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// update is a sweep of only those links that have changed. Its Subnet shares the unchanged nodes
// and ports with the last one, and its sweep's nodes and ports are only the new ones.
type update struct {
	*sweep
	suspects map[ib.LID]bool                 // the switches whose ports it reads in any case
	staged   map[*subnet.Node][]*subnet.Port // what will replace a node's Ports
	touched  []*subnet.Node                  // the keys of staged, in order
	entries  []*subnet.Port                  // the port by which each switch was reached
	gone     []*subnet.Port                  // the last sweep's end ports that are no more
}

// followLinks adapts the subnet to links that have gone down or come back. It reports false,
// having configured nothing, if that takes a full sweep.
func (m *Manager) followLinks(suspects map[ib.LID]bool) (done bool, err error) {
	var alone bool
	m.net.Do(func() { alone = m.IsMaster() && len(m.rivals) == 0 })
	if !alone || m.plan == nil {
		return false, nil
	}
	m.surveys++
	u := &update{sweep: m.newSweep(), suspects: suspects, staged: map[*subnet.Node][]*subnet.Port{}}
	u.partitions = m.lastPolicy
	u.Nodes = make([]*subnet.Node, 0, len(m.last.Nodes))
	u.Ends = make([]*subnet.Port, 0, len(m.last.Ends))
	if !u.survey() {
		return false, nil
	}
	if len(u.ports) == 0 {
		return true, nil
	}
	if !u.readdress() || !u.isPlanned() {
		return false, nil
	}
	u.configure()
	u.reroute()
	u.writeRoutes()
	u.lookAgain()
	m.net.Do(u.commit)
	err = m.writeGroups(u.Subnet, nil)
	u.activate()
	m.last = u.Subnet
	return true, cmp.Or(u.err, err)
}

// readdress takes out the end ports that have gone, and gives those that have returned the LIDs
// that they had. It reports false if one is a stranger, has other LIDs or runs a manager.
func (u *update) readdress() bool {
	u.ByGUID, u.ByLID = maps.Clone(u.last.ByGUID), slices.Clone(u.last.ByLID)
	for _, p := range u.last.Ends {
		if u.hasGone(p) {
			u.gone = append(u.gone, p)
			delete(u.ByGUID, p.GUID)
			clear(u.ByLID[p.LID():][:p.LIDs()])
		}
	}
	for _, p := range u.ports {
		end := p.End()
		if _, seen := u.found[end]; !seen {
			u.found[end] = addressesOf(end)
		}
		if p != end {
			continue
		}
		lid := u.lids[p.GUID]
		readdressed := p.Info.LID != 0 && p.Info.LID != lid
		if readdressed || p.Info.Caps&ib.CapIsSM != 0 || u.ByGUID[p.GUID] != nil || !u.claim(p, lid) {
			return false
		}
		u.ByGUID[p.GUID] = p
		u.adoptPort(p)
	}
	return true
}

// hasGone reports whether an end port of the last sweep was not reached, or has been replaced.
func (u *update) hasGone(end *subnet.Port) bool {
	if end.Node.Switch != nil {
		return end.Node.Survey != u.surveys
	}
	near := end.Peer
	return near.Node.Survey != u.surveys || u.portsOf(near.Node)[near.Num] != near
}

// isPlanned reports whether the last full sweep saw all the links that are up now.
func (u *update) isPlanned() bool {
	return !slices.ContainsFunc(u.touched, func(n *subnet.Node) bool {
		return n.Switch != nil && !u.plan.covers(n, u.staged[n])
	})
}

func (u *update) reroute() {
	r := newRerouter(u.plan)
	for _, p := range u.gone {
		if p.Node.Switch != nil {
			r.remove(p.Node)
		}
	}
	for _, n := range u.touched {
		if n.Switch != nil {
			r.observe(n, u.staged[n])
		}
	}
	r.reroute()
}

// writeRoutes writes the tables of the switches that have returned, and the edits of the others.
func (u *update) writeRoutes() {
	for i := range u.plan.switches {
		sw := &u.plan.switches[i]
		if sw.arrived {
			u.writeTable(sw.node)
		} else if !u.ok(u.writeEdits(sw)) {
			sw.node.Unsure = true
		}
	}
}

// writeEdits writes each block of a switch's table that has edits.
func (u *update) writeEdits(sw *plannedSwitch) error {
	slices.SortFunc(sw.edits, func(a, b route) int { return cmp.Compare(a.lid, b.lid) })
	for edits := sw.edits; len(edits) > 0; {
		index := edits[0].lid / wire.LinearBlock
		block := wire.Block(sw.node.Linear[index*wire.LinearBlock:])
		for len(edits) > 0 && edits[0].lid/wire.LinearBlock == index {
			block[edits[0].lid%wire.LinearBlock] = byte(edits[0].port)
			edits = edits[1:]
		}
		if err := u.set(sw.node.Ports[0], wire.AttrLinearTable, uint32(index), &block); err != nil {
			return err
		}
	}
	return nil
}

// commit shows the administrator the links and the routes in one step, so that it never misses
// a path between two ports that have one. It needs the Loop held.
func (u *update) commit() {
	for n, ports := range u.staged {
		n.Ports = ports
	}
	for _, p := range u.gone {
		n := p.Node
		if n.Survey != u.surveys {
			delete(u.lastNodes, n.Info.NodeGUID)
		} else if n.Ports[p.Num] == p { // of an adapter that has another port left
			n.Ports[p.Num] = nil
		}
	}
	maps.Copy(u.lastNodes, u.nodes)
	for i, n := range u.Switches[1:] {
		n.Up = u.entries[1+i]
	}
	for i := range u.plan.switches {
		sw := &u.plan.switches[i]
		for _, edit := range sw.edits {
			sw.node.Linear[edit.lid] = byte(edit.port)
		}
		sw.edits, sw.arrived = nil, false
	}
	u.admin.Publish(u.Subnet, u.partitions, false)
}
