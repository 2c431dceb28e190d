package sm

import (
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// silentLink is a link that was Active in the last sweep and still is, but whose far end does not answer.
type silentLink struct {
	near *subnet.Port
	// far is as the last sweep left it.
	far *subnet.Port
	err error
}

// discover walks the fabric breadth first, by directed route. It leaves the silent links until it has reached
// all that it can without them, so that no directed route crosses one needlessly.
func (s *sweep) discover() {
	if own := s.visit(nil); own != nil && own.Node.Switch == nil {
		s.exploreLink(own)
	}
	for explored, settled := 0, 0; explored < len(s.Switches) || settled < len(s.silent); { // the lists grow
		if explored == len(s.Switches) {
			s.settle(s.silent[settled])
			settled++
			continue
		}
		for _, p := range s.Switches[explored].Ports[1:] {
			s.exploreLink(p)
		}
		explored++
	}
	for _, n := range s.Nodes {
		s.ports = slices.AppendSeq(s.ports, n.KnownPorts())
	}
}

// exploreLink finds what is at the other end of a port's link.
func (s *sweep) exploreLink(p *subnet.Port) {
	if p.Peer != nil || p.Info.State == ib.PortDown {
		return
	}
	if len(p.Route) == wire.MaxHops {
		s.partial = true
		s.explain("leaves what is behind port %d of %v in Initializing: "+
			"a directed route has at most %d hops", p.Num, p.Node.Info.NodeGUID, wire.MaxHops)
		return
	}
	earlierErr := s.err
	far := s.visit(routeThrough(p))
	old := s.previous(p)
	wasLinked := old != nil && old.Peer != nil
	if far == nil && wasLinked && p.Info.State == ib.PortActive {
		s.silent = append(s.silent, silentLink{near: p, far: old.Peer, err: s.err})
		s.err = earlierErr
		return
	}
	s.join(p, far)
}

// settle takes a silent link for dead if the switch at its far end has answered by another. It is then left
// out of the routes, and the sweep fails, so that the next one tries it again.
func (s *sweep) settle(link silentLink) {
	if link.near.Peer != nil {
		return
	}
	guid := link.far.Node.Info.NodeGUID
	if n := s.nodes[guid]; n != nil && n.Switch != nil && !s.assumed[n] && !s.assumed[link.near.Node] {
		s.explain("routes around port %d of %v: its link is Active, but loses the SMPs for %v",
			link.near.Num, link.near.Node.Info.NodeGUID, guid)
		s.ok(link.err)
		return
	}
	s.explain("keeps the routes to %v as they were: "+
		"it does not answer SMPs, although its link was last seen Active "+
		"(it may have an M_Key, or a link may lose them)", guid)
	s.join(link.near, s.assumeUnchanged(link.far, routeThrough(link.near)))
}

// join records the link between two ports, unless far is nil.
func (s *sweep) join(p, far *subnet.Port) {
	switch {
	case far == nil:
	case far.Peer != nil || far.Num == 0:
		s.ok(fmt.Errorf("two cables lead to port %d of %v; two nodes may share that GUID",
			far.Num, far.Node.Info.NodeGUID))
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
	n := s.nodes[info.NodeGUID]
	if n == nil {
		n = s.readNode(info, to)
	}
	if n == nil {
		return nil
	}
	entry := info.LocalPort
	if int(entry) >= len(n.Ports) {
		s.ok(fmt.Errorf("node %v has no port %d; two nodes may share that GUID",
			info.NodeGUID, entry))
		return nil
	}
	if n.Ports[entry] != nil {
		return n.Ports[entry]
	}
	if info.Type == ib.NodeSwitch {
		ok = s.readSwitch(n, to)
	} else {
		ok = s.readPort(n, entry, to)
	}
	if !ok {
		return nil
	}
	s.addEndPort(n.Ports[entry], info.PortGUID)
	return n.Ports[entry]
}

// readNode returns a new Node with its NodeDescription and as yet no ports, or nil.
func (s *sweep) readNode(info wire.NodeInfo, to subnet.DirectedRoute) *subnet.Node {
	description, ok := get[wire.Block](s, to, wire.AttrNodeDescription, 0)
	if !ok {
		return nil
	}
	return &subnet.Node{
		Info:        info,
		Description: description,
		Ports:       make([]*subnet.Port, 1+int(info.Ports)),
	}
}

// addEndPort adds to the subnet the end port, and the node, that discovery has entered by a port.
func (s *sweep) addEndPort(entry *subnet.Port, guid ib.GUID) {
	n := entry.Node
	if s.nodes[n.Info.NodeGUID] == nil {
		s.nodes[n.Info.NodeGUID] = n
		s.Nodes = append(s.Nodes, n)
	}
	if n.Switch != nil {
		s.Switches = append(s.Switches, n)
	}
	end := entry.EndPort()
	end.GUID = guid
	s.ByGUID[guid] = end
	s.EndPorts = append(s.EndPorts, end)
}

// assumeUnchanged is like visit, but copies the node from the last sweep. That keeps the routes of
// a node that has stopped answering, as for an M_Key, while its link stays active.
func (s *sweep) assumeUnchanged(old *subnet.Port, to subnet.DirectedRoute) *subnet.Port {
	n := s.nodes[old.Node.Info.NodeGUID]
	if n == nil {
		n = &subnet.Node{
			Info:        old.Node.Info,
			Description: old.Node.Description,
			Ports:       make([]*subnet.Port, len(old.Node.Ports)),
		}
	}
	if len(n.Ports) != len(old.Node.Ports) {
		return nil
	}
	if n.Ports[old.Num] != nil {
		return n.Ports[old.Num]
	}
	for p := range old.Node.KnownPorts() {
		if p.EndPort() == old.EndPort() {
			n.Ports[p.Num] = &subnet.Port{Node: n, Num: p.Num, Route: to, Info: p.Info}
		}
	}
	if old.Node.Switch != nil {
		n.Switch = &subnet.Switch{SwitchInfo: old.Node.SwitchInfo}
		s.assumed[n] = true
		s.partial = true
	}
	s.addEndPort(n.Ports[old.Num], old.EndPort().GUID)
	return n.Ports[old.Num]
}

// readSwitch reads a switch's SwitchInfo and every port's PortInfo, and reports whether it could.
func (s *sweep) readSwitch(n *subnet.Node, to subnet.DirectedRoute) bool {
	info, ok := get[wire.SwitchInfo](s, to, wire.AttrSwitchInfo, 0)
	if !ok {
		return false
	}
	for num := range n.Ports {
		if !s.readPort(n, ib.PortNum(num), to) {
			return false
		}
	}
	n.Switch = &subnet.Switch{SwitchInfo: info}
	return true
}

// readPort reads one port's PortInfo, and reports whether it could.
func (s *sweep) readPort(n *subnet.Node, num ib.PortNum, to subnet.DirectedRoute) bool {
	info, ok := get[wire.PortInfo](s, to, wire.AttrPortInfo, uint32(num))
	if ok {
		n.Ports[num] = &subnet.Port{Node: n, Num: num, Route: to, Info: info}
	}
	return ok
}
