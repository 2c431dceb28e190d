package sm

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
)

// plan is the cabling that the last heavy sweep found, the routes that it chose, and which
// parts of that cabling are up now.
//
// The entry for a LID is the planned one while updown.go allows that, and otherwise a
// detour that depends only on what is up. So faults leave no trace once they are repaired.
type plan struct {
	switches []plannedSwitch
	byGUID   map[ib.GUID]*plannedSwitch
	central  []*plannedSwitch // the most central first
}

// plannedSwitch is a switch of a plan.
type plannedSwitch struct {
	node  *subnet.Node // nil while it is away
	index int          // in plan.switches
	ports []plannedPort
	lft   []byte // the planned linear forwarding table

	centrality int          // its place in plan.central
	links      []switchLink // those that work
	parent     ib.PortNum   // the port to its highest neighbour above it; 0 if it has the first rank
	distances  []distance   // from each switch to this one, by index; stale while it is away

	// For the light sweep that is under way:
	arrived bool       // node is new, so that no one else reads its table yet
	edits   []lftEntry // what is to change in node's table otherwise
	listed  bool       // it is in a switchSet
	queued  bool       // its distance is to be checked
}

// plannedPort leads to another switch, to an end port, or nowhere.
type plannedPort struct {
	to  *plannedSwitch
	lid ib.LID // the end port's base LID, or 0
	lmc ib.LMC
	up  bool
}

// lftEntry is an entry of a linear forwarding table.
type lftEntry struct {
	lid  ib.LID
	port ib.PortNum
}

// newPlan returns a plan that has a subnet's cabling, and as yet no routes.
func newPlan(s *subnet.Subnet) *plan {
	p := &plan{
		switches: make([]plannedSwitch, len(s.Switches)),
		byGUID:   make(map[ib.GUID]*plannedSwitch, len(s.Switches)),
	}
	for i, n := range s.Switches {
		p.switches[i] = plannedSwitch{node: n, index: i, distances: make([]distance, len(s.Switches))}
		p.byGUID[n.Info.NodeGUID] = &p.switches[i]
	}
	for i, n := range s.Switches {
		ports := make([]plannedPort, len(n.Ports))
		for num, port := range n.Ports {
			ports[num] = p.describe(port)
		}
		p.switches[i].ports = ports
	}
	return p
}

// describe returns where a switch's port leads now.
func (p *plan) describe(port *subnet.Port) plannedPort {
	far := port.Peer
	switch {
	case port.Num == 0:
		return plannedPort{lid: port.Info.LID, lmc: port.Info.LMC, up: true}
	case far == nil:
		return plannedPort{}
	case far.Node.Switch == nil:
		return plannedPort{lid: far.Info.LID, lmc: far.Info.LMC, up: true}
	default:
		return plannedPort{to: p.byGUID[far.Node.Info.NodeGUID], up: true}
	}
}

// covers reports whether the plan has a switch, and all the links that are up on its ports.
func (p *plan) covers(n *subnet.Node, ports []*subnet.Port) bool {
	sw := p.byGUID[n.Info.NodeGUID]
	if sw == nil || len(sw.ports) != len(ports) {
		return false
	}
	for num, port := range ports {
		now := p.describe(port)
		planned := sw.ports[num]
		planned.up = true
		if now.up && now != planned {
			return false
		}
	}
	return true
}

// isSwitchLink reports whether the port's link is up and leads to a switch.
func (p plannedPort) isSwitchLink() bool { return p.up && p.to != nil }

// adapters returns how many of the switch's ports lead to end ports.
func (sw *plannedSwitch) adapters() (count int) {
	for _, port := range sw.ports[1:] {
		if port.lid != 0 {
			count++
		}
	}
	return count
}

// setUpstream gives the switch's node its place in the spanning tree.
func (sw *plannedSwitch) setUpstream() {
	sw.node.Upstream = nil
	if sw.parent != 0 {
		sw.node.Upstream = sw.node.Ports[sw.parent]
	}
}

// setRoute has the switch's LFT send a LID out of a port. The SA may be reading that table, so the
// change waits in edits, unless the switch has just arrived.
func (sw *plannedSwitch) setRoute(lid ib.LID, port ib.PortNum) {
	switch {
	case sw.arrived:
		sw.node.LFT[lid] = byte(port)
	case sw.node.LFT[lid] != byte(port):
		sw.edits = append(sw.edits, lftEntry{lid: lid, port: port})
	}
}

// emptyLFT returns a linear forwarding table with no routes.
func emptyLFT(size int) []byte { return slices.Repeat([]byte{byte(fabric.NoRoute)}, size) }
