package fabric

import (
	"encoding/binary"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// NoRoute is the entry of the linear forwarding table for a LID that has no route.
const NoRoute ib.PortNum = 255

// MulticastCap is the number of multicast LIDs that a switch can route.
const MulticastCap = 1024

// MaxSwitches is how many switches a packet may pass. It stands in for the lifetime limits that end a
// looping packet on hardware. A route that avoids credit loops may go most of the way round a ring.
const MaxSwitches = 255

// PortSet is a set of a switch's ports, in the groups of 16 that SMPs carry.
type PortSet [16]uint16

// Add puts a port in the set.
func (s *PortSet) Add(port ib.PortNum) { s[port/16] |= 1 << (port % 16) }

// Has reports whether the port is in the set.
func (s *PortSet) Has(port ib.PortNum) bool { return s[port/16]>>(port%16)&1 != 0 }

// Switch holds a switch's forwarding tables: the linear one for unicast LIDs, and the multicast
// one.
type Switch struct {
	// MulticastTop, unless it is 0, is the highest multicast LID that is forwarded.
	MulticastTop ib.LID
	// StateChanged is SwitchInfo's PortStateChange: a link has come up or gone down.
	StateChanged bool

	node        *Node
	top         ib.LID
	linear      []ib.PortNum // by LID; grows as it is written
	multicast   map[ib.LID]PortSet
	replicating bool // a multicast packet is being sent out, so one that arrives has looped
}

// Top returns LinearFDBTop, the highest unicast LID that the switch forwards.
func (s *Switch) Top() ib.LID { return s.top }

// SetTop sets LinearFDBTop.
func (s *Switch) SetTop(top ib.LID) {
	if top != s.top {
		s.node.Net.RevokeGrants()
		s.notifyObserver()
	}
	s.top = top
	s.linear = slices.Grow(s.linear, max(0, int(top)+wire.LinearBlock-len(s.linear)))
}

// Route returns the output port that the linear table has for a LID.
func (s *Switch) Route(lid ib.LID) ib.PortNum {
	if int(lid) >= len(s.linear) {
		return NoRoute
	}
	return s.linear[lid]
}

// SetRoutes writes the output ports of consecutive LIDs to the linear table.
func (s *Switch) SetRoutes(first ib.LID, ports []ib.PortNum) {
	s.node.Net.RevokeGrants()
	for len(s.linear) < int(first)+len(ports) {
		s.linear = append(s.linear, NoRoute)
	}
	if !slices.Equal(s.linear[first:][:len(ports)], ports) {
		s.notifyObserver()
	}
	copy(s.linear[first:], ports)
}

// Group returns the ports that a multicast LID goes out by.
func (s *Switch) Group(lid ib.LID) PortSet { return s.multicast[lid] }

// SetGroup sets the ports that a multicast LID goes out by.
func (s *Switch) SetGroup(lid ib.LID, ports PortSet) {
	if ports != s.multicast[lid] {
		s.notifyObserver()
	}
	if ports == (PortSet{}) {
		delete(s.multicast, lid)
		return
	}
	if s.multicast == nil {
		s.multicast = map[ib.LID]PortSet{}
	}
	s.multicast[lid] = ports
}

// egress returns the port that leads to a unicast LID, or nil.
func (s *Switch) egress(lid ib.LID) *Port {
	if own := s.node.ports[0]; own.Owns(lid) {
		return own
	}
	if lid == 0 || lid > s.top {
		return nil
	}
	return s.node.Port(s.Route(lid))
}

// forward relays a packet that has come in by a port, or delivers it to the switch's own port 0.
func (s *Switch) forward(in *Port, p *Packet) {
	p.hops++
	switch out := s.egress(p.DLID); {
	case p.isDirectedSMP():
		s.node.Endpoint.Receive(in, p)
	case out != nil && out.Owns(p.DLID):
		if out.assignLane(in, p) {
			s.node.Endpoint.Receive(in, p)
		}
	case p.hops > MaxSwitches, p.DLID.IsMulticast() && s.replicating:
		s.dropUnroutable(in, p, ib.LoopingErrors, "the forwarding tables make a loop")
	case p.DLID.IsMulticast():
		s.replicate(in, p)
	case out == in && in.Num != 0:
		s.dropUnroutable(in, p, ib.LoopingErrors,
			"the switch's route to that LID is the port that it came by, and no packet may turn back")
	case out == nil || out.Num == 0:
		s.dropUnroutable(in, p, ib.DLIDMappingErrors, "the switch has no route to that LID")
	default:
		out.transmitOnLane(in, p)
	}
	p.hops--
}

// dropUnroutable drops a packet that the switch cannot relay, and counts it at the port that it
// came by.
func (s *Switch) dropUnroutable(in *Port, p *Packet, detail ib.Counter, why string) {
	in.countError(detail, p.Count())
	in.Dropf(p, "%s", why)
}

// isIPGroup reports whether a multicast GID has IPoIB's signature for IPv4 or IPv6 (RFC 4391).
func isIPGroup(gid ib.GID) bool {
	const ipv4Signature, ipv6Signature = 0x401b, 0x601b
	signature := binary.BigEndian.Uint16(gid[2:])
	return signature == ipv4Signature || signature == ipv6Signature
}

// replicate sends a multicast packet out by every port of its group but the one that it came by.
func (s *Switch) replicate(in *Port, p *Packet) {
	ports, ok := s.multicast[p.DLID]
	routed := ok && (s.MulticastTop == 0 || p.DLID <= s.MulticastTop)
	if !routed && isIPGroup(p.DGID) {
		// IP stacks announce themselves to groups that nobody is in, and opensm gives those no
		// route. That is no failure; an ARP request that is lost so gets a cause when it is repeated.
		in.countError(ib.DLIDMappingErrors, p.Count())
		return
	}
	if !routed {
		s.dropUnroutable(in, p, ib.DLIDMappingErrors,
			"the switch has no route to that group, which gets one only when ports have joined it")
		return
	}
	s.replicating = true
	for _, out := range s.node.ports[1:] {
		if out != in && ports.Has(out.Num) {
			out.transmitOnLane(in, p)
		}
	}
	s.replicating = false
}
