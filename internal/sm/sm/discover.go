package sm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// sweep is one pass over the fabric.
type sweep struct {
	*Manager
	*subnet.Subnet
	partitions partition.Policy
	nodes      map[ib.GUID]*subnet.Node
	found      map[*subnet.Port]addresses // what the end ports had
	ports      []*subnet.Port             // those that it configures
	unwatched  []*subnet.Node             // the switches on which a link change may have left no sign
	partial    bool                       // a switch did not answer, or a directed route could not reach all
	err        error                      // the first
}

func (m *Manager) newSweep() *sweep {
	return &sweep{
		Manager: m,
		Subnet:  &subnet.Subnet{ByGUID: map[ib.GUID]*subnet.Port{}},
		nodes:   map[ib.GUID]*subnet.Node{},
		found:   map[*subnet.Port]addresses{},
	}
}

// ok keeps a fault, and reports whether there was none.
func (s *sweep) ok(err error) bool {
	s.err = cmp.Or(s.err, err)
	return err == nil
}

// get reads an attribute.
func get[T any, P interface {
	*T
	wire.Record
}](s *sweep, to subnet.Route, attr wire.Attribute, modifier uint32) (value T, ok bool) {
	data, err := s.call(to, 0, attr, modifier, nil)
	if !s.ok(err) {
		return value, false
	}
	return wire.Unpack[T, P](data[:]), true
}

// discover walks the fabric breadth first.
func (s *sweep) discover() {
	if own := s.visit(nil); own != nil && own.Node.Switch == nil {
		s.cross(own)
	}
	for i := 0; i != len(s.Switches); i++ { // the list grows
		for _, p := range s.Switches[i].Ports[1:] {
			s.cross(p)
		}
	}
	for _, n := range s.Nodes {
		s.ports = slices.AppendSeq(s.ports, n.Known())
	}
}

// cross finds what is at the other end of a port's cable.
func (s *sweep) cross(p *subnet.Port) {
	if p.Peer != nil || p.Info.State == ib.PortDown {
		return
	}
	if len(p.Route) == wire.MaxHops {
		s.partial = true
		s.explain("leaves what is behind port %d of %v in Initializing: a directed route has at most %d hops",
			p.Num, p.Node.Info.NodeGUID, wire.MaxHops)
		return
	}
	to, earlier := beyond(p), s.err
	far := s.visit(to)
	if old := s.previous(p); far == nil && old != nil && old.Peer != nil && p.Info.State == ib.PortActive {
		s.explain("keeps the routes to %v as they were: its link is Active, but it does not answer SMPs "+
			"(it may have an M_Key, or the link may lose them)", old.Peer.Node.Info.NodeGUID)
		far, s.err = s.recall(old.Peer, to), earlier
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
func (s *sweep) visit(to subnet.Route) *subnet.Port {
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
	return s.adopt(n.Ports[info.LocalPort], info.PortGUID)
}

// adopt records the port by which an end port has been found.
func (s *sweep) adopt(entry *subnet.Port, guid ib.GUID) *subnet.Port {
	n, end := entry.Node, entry.End()
	if s.nodes[n.Info.NodeGUID] == nil {
		s.nodes[n.Info.NodeGUID], s.Nodes = n, append(s.Nodes, n)
	}
	if n.Switch != nil {
		if n.Index, s.Switches = len(s.Switches), append(s.Switches, n); n.Index > 0 {
			n.Up = entry
		}
	}
	end.GUID, s.ByGUID[guid], s.Ends = guid, end, append(s.Ends, end)
	return entry
}

// recall takes a node to be as it was. That keeps the routes of one that has
// stopped answering, as for an M_Key, while its link stays active.
func (s *sweep) recall(old *subnet.Port, to subnet.Route) *subnet.Port {
	n := cmp.Or(s.nodes[old.Node.Info.NodeGUID], &subnet.Node{Info: old.Node.Info, Description: old.Node.Description, Ports: make([]*subnet.Port, len(old.Node.Ports))})
	if len(n.Ports) != len(old.Node.Ports) {
		return nil
	} else if n.Ports[old.Num] != nil {
		return n.Ports[old.Num]
	}
	for p := range old.Node.Known() {
		if p.End() == old.End() {
			n.Ports[p.Num] = &subnet.Port{Node: n, Num: p.Num, Route: to, Info: p.Info}
		}
	}
	if old.Node.Switch != nil {
		n.Switch = &subnet.Switch{SwitchInfo: old.Node.SwitchInfo}
		s.partial = true
	}
	return s.adopt(n.Ports[old.Num], old.End().GUID)
}

func (s *sweep) readSwitch(n *subnet.Node, to subnet.Route) bool {
	info, ok := get[wire.SwitchInfo](s, to, wire.AttrSwitchInfo, 0)
	for num := 0; ok && num < len(n.Ports); num++ {
		ok = s.readPort(n, ib.PortNum(num), to)
	}
	if ok {
		n.Switch = &subnet.Switch{SwitchInfo: info}
	}
	return ok
}

func (s *sweep) readPort(n *subnet.Node, num ib.PortNum, to subnet.Route) bool {
	info, ok := get[wire.PortInfo](s, to, wire.AttrPortInfo, uint32(num))
	if ok {
		n.Ports[num] = &subnet.Port{Node: n, Num: num, Route: to, Info: info}
	}
	return ok
}

// lookAgain finds the links that have changed since they were read, on switches that did not yet
// know where to send the trap or whose PortStateChange bit has been cleared since. Links that
// were armed just now are as they seem, or else activating them will fail.
func (s *sweep) lookAgain() {
	for _, n := range s.unwatched {
		if slices.ContainsFunc(n.Ports, s.hasChanged) {
			s.net.Do(func() { s.suspect(n.Ports[0].LID()) })
		}
	}
}

func (s *sweep) hasChanged(p *subnet.Port) bool {
	if p.Info.State == ib.PortArmed || s.err != nil { // after a fault, there is another sweep anyway
		return false
	}
	now, ok := get[wire.PortInfo](s, p.Route, wire.AttrPortInfo, uint32(p.Num))
	wasReset := p.Num == 0 && now.SMLID != p.Info.SMLID
	return ok && (now.State != p.Info.State || wasReset)
}

// before is previous, unless the port has been reset or has had another manager since.
func (s *sweep) before(p *subnet.Port) *subnet.Port {
	if s.last == nil || s.found[p.End()].manager != s.last.Ends[0].LID() {
		return nil
	}
	return s.previous(p)
}

// previous returns a port as the last sweep left it, or nil.
func (s *sweep) previous(p *subnet.Port) *subnet.Port {
	end := p.End()
	if s.last == nil || s.last.ByGUID[end.GUID] == nil {
		return nil
	}
	if ports := s.last.ByGUID[end.GUID].Node.Ports; int(p.Num) < len(ports) {
		return ports[p.Num]
	}
	return nil
}
