package sm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// discover walks the fabric breadth first.
func (s *sweep) discover() {
	if own := s.visit(nil); own != nil && own.Node.Switch == nil {
		s.exploreLink(own)
	}
	for i := 0; i != len(s.Switches); i++ { // the list grows
		for _, p := range s.Switches[i].Ports[1:] {
			s.exploreLink(p)
		}
	}
	for _, n := range s.Nodes {
		s.ports = slices.AppendSeq(s.ports, n.KnownPorts())
	}
}

// exploreLink finds what is at the other end of a port's cable.
func (s *sweep) exploreLink(p *subnet.Port) {
	if p.Peer != nil || p.Info.State == ib.PortDown {
		return
	}
	if len(p.Route) == wire.MaxHops {
		s.partial = true
		s.explain("leaves what is behind port %d of %v in Initializing: a directed route has at most %d hops",
			p.Num, p.Node.Info.NodeGUID, wire.MaxHops)
		return
	}
	to, earlier := routeThrough(p), s.err
	far := s.visit(to)
	if old := s.previous(p); far == nil && old != nil && old.Peer != nil && p.Info.State == ib.PortActive {
		s.explain("keeps the routes to %v as they were: its link is Active, but it does not answer SMPs "+
			"(it may have an M_Key, or the link may lose them)", old.Peer.Node.Info.NodeGUID)
		far, s.err = s.assumeUnchanged(old.Peer, to), earlier
	}
	switch {
	case far == nil:
	case far.Peer != nil || far.Num == 0:
		s.ok(fmt.Errorf("two cables lead to port %d of %v; two nodes may share that GUID", far.Num, far.Node.Info.NodeGUID))
	default:
		p.Peer, far.Peer = far, p
	}
}

// visit records the node at the end of a route, and returns the port that the
// route enters by, or nil.
func (s *sweep) visit(to subnet.DirectedRoute) *subnet.Port {
	info, ok := get[wire.NodeInfo](s, to, wire.AttrNodeInfo, 0)
	if !ok {
		return nil
	}
	n, known := s.nodes[info.NodeGUID]
	if !known {
		n = &subnet.Node{Info: info, Ports: make([]*subnet.Port, 1+int(info.Ports))}
		if n.Description, ok = get[wire.Block](s, to, wire.AttrNodeDescription, 0); !ok {
			return nil
		}
	}
	switch entry := info.LocalPort; {
	case int(entry) >= len(n.Ports):
		s.ok(fmt.Errorf("node %v has no port %d; two nodes may share that GUID", info.NodeGUID, entry))
		return nil
	case n.Ports[entry] != nil:
		return n.Ports[entry]
	case info.Type == ib.NodeSwitch && !s.readSwitch(n, to), info.Type != ib.NodeSwitch && !s.readPort(n, entry, to):
		return nil
	}
	return s.addEndPort(n.Ports[info.LocalPort], info.PortGUID)
}

// addEndPort records the port by which an end port has been found.
func (s *sweep) addEndPort(entry *subnet.Port, guid ib.GUID) *subnet.Port {
	n, end := entry.Node, entry.EndPort()
	if s.nodes[n.Info.NodeGUID] == nil {
		s.nodes[n.Info.NodeGUID], s.Nodes = n, append(s.Nodes, n)
	}
	if n.Switch != nil {
		if n.Index, s.Switches = len(s.Switches), append(s.Switches, n); n.Index > 0 {
			n.Upstream = entry
		}
	}
	end.GUID, s.ByGUID[guid], s.EndPorts = guid, end, append(s.EndPorts, end)
	return entry
}

// assumeUnchanged takes a node to be as it was. That keeps the routes of one that has
// stopped answering, as for an M_Key, while its link stays active.
func (s *sweep) assumeUnchanged(old *subnet.Port, to subnet.DirectedRoute) *subnet.Port {
	n := cmp.Or(s.nodes[old.Node.Info.NodeGUID], &subnet.Node{Info: old.Node.Info, Description: old.Node.Description, Ports: make([]*subnet.Port, len(old.Node.Ports))})
	if len(n.Ports) != len(old.Node.Ports) {
		return nil
	} else if n.Ports[old.Num] != nil {
		return n.Ports[old.Num]
	}
	for p := range old.Node.KnownPorts() {
		if p.EndPort() == old.EndPort() {
			n.Ports[p.Num] = &subnet.Port{Node: n, Num: p.Num, Route: to, Info: p.Info}
		}
	}
	if old.Node.Switch != nil {
		n.Switch = &subnet.Switch{SwitchInfo: old.Node.SwitchInfo}
		s.partial = true
	}
	return s.addEndPort(n.Ports[old.Num], old.EndPort().GUID)
}

func (s *sweep) readSwitch(n *subnet.Node, to subnet.DirectedRoute) bool {
	info, ok := get[wire.SwitchInfo](s, to, wire.AttrSwitchInfo, 0)
	for num := 0; ok && num < len(n.Ports); num++ {
		ok = s.readPort(n, ib.PortNum(num), to)
	}
	if ok {
		n.Switch = &subnet.Switch{SwitchInfo: info}
	}
	return ok
}

func (s *sweep) readPort(n *subnet.Node, num ib.PortNum, to subnet.DirectedRoute) bool {
	info, ok := get[wire.PortInfo](s, to, wire.AttrPortInfo, uint32(num))
	if ok {
		n.Ports[num] = &subnet.Port{Node: n, Num: num, Route: to, Info: info}
	}
	return ok
}
