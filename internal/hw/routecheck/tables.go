// Package routecheck finds what is wrong with a subnet's unicast routes: pairs of ports that cannot
// reach each other, credit loops, and the links that most routes share. It reads the switches' own
// tables, so it does not matter which manager wrote them.
//
// [Copy] needs the fabric's Loop held. [Tables.Check], which takes much longer, does not.
package routecheck

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Tables is a copy of a subnet's links, forwarding tables and SL-to-VL tables.
type Tables struct {
	ends  []*port // those between which routes are checked
	ports []*port // all that have been copied
}

// node is the copy of a switch.
type node struct {
	ports []*port // by number
	table []ib.PortNum
}

// port is the copy of a port.
type port struct {
	real  *fabric.Port
	index int // in Tables.ports
	num   ib.PortNum
	node  *node // nil on an adapter
	peer  *port // nil without a cable
	lid   ib.LID
	lmc   ib.LMC
	lanes []wire.SLToVLTable // see fabric.Port.DataLanes
}

// Copy copies what the cabling connects to some end ports, which must be of one subnet.
func Copy(ends []*fabric.Port) *Tables {
	t := new(Tables)
	copies := map[*fabric.Port]*port{}
	for _, end := range ends {
		t.ends = append(t.ends, t.copyOf(end, copies))
	}
	for i := 0; i != len(t.ports); i++ { // the list grows
		p := t.ports[i]
		if far := p.real.Peer(); far != nil {
			p.peer = t.copyOf(far, copies)
		}
	}
	return t
}

// copyOf returns a port's copy. A switch's ports are all copied with the first.
func (t *Tables) copyOf(p *fabric.Port, copies map[*fabric.Port]*port) *port {
	switch {
	case copies[p] != nil:
	case p.Node.Switch == nil:
		copies[p] = t.add(p, nil)
	default:
		n := &node{table: p.Node.Switch.Table()}
		for _, each := range p.Node.AllPorts() {
			copies[each] = t.add(each, n)
			n.ports = append(n.ports, copies[each])
		}
	}
	return copies[p]
}

func (t *Tables) add(p *fabric.Port, n *node) *port {
	settings := p.Settings()
	added := &port{
		real: p, index: len(t.ports), num: p.Num, node: n,
		lid: settings.LID, lmc: settings.LMC, lanes: p.DataLanes(),
	}
	t.ports = append(t.ports, added)
	return added
}

// DropsAnSL reports whether a link that carries data drops the packets of some SL.
func (t *Tables) DropsAnSL() bool {
	drops := func(table wire.SLToVLTable) bool { return slices.Contains(table[:], wire.ManagementVL) }
	return slices.ContainsFunc(t.ports, func(p *port) bool { return slices.ContainsFunc(p.lanes, drops) })
}

// isActive reports whether an end port has an address, and can send.
func (p *port) isActive() bool { return p.lid != 0 && p.lanes != nil }

// joinsSwitches reports whether the port's link works, and has a switch at both ends.
func (p *port) joinsSwitches() bool {
	return p.node != nil && p.lanes != nil && p.peer != nil && p.peer.node != nil
}

// table returns the SL-to-VL table for the packets that have come in by a port. The port's link
// must carry data.
func (p *port) table(in ib.PortNum) *wire.SLToVLTable {
	if len(p.lanes) == 1 {
		return &p.lanes[0]
	}
	return &p.lanes[in]
}

// egress returns the port that a switch forwards a LID to, or nil.
func (n *node) egress(lid ib.LID) *port {
	if own := n.ports[0]; own.lid == lid&^own.lmc.Mask() {
		return own
	}
	if int(lid) >= len(n.table) || n.table[lid] == 0 || int(n.table[lid]) >= len(n.ports) {
		return nil
	}
	return n.ports[n.table[lid]]
}
