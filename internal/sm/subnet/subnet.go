// Package subnet is a subnet manager's model of its subnet: the nodes, ports and forwarding tables
// that it has learnt and written through SMPs. It corresponds to opensm's osm_subn_t. Start with
// Subnet.
//
// The manager builds a Subnet in each sweep, which may share nodes and ports with the one before,
// and publishes it to the subnet administrator (SA). What the SA reads of them, the manager
// changes only with the fabric's Loop held.
package subnet

import (
	"iter"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Subnet is everything that can be reached from the manager's port.
type Subnet struct {
	Nodes    []*Node // nearest first
	Switches []*Node // likewise
	// EndPorts are the ports that have addresses: those of adapters and routers, and port 0 of each
	// switch. The manager's own is first.
	EndPorts []*Port
	ByGUID   map[ib.GUID]*Port // the end ports
	ByLID    []*Port           // nil for a LID that no port has
}

// DirectedRoute lists the ports that an SMP leaves by, hop by hop, from the manager's port on.
type DirectedRoute []ib.PortNum

// Node is an adapter, a router or a switch.
type Node struct {
	Info        wire.NodeInfo
	Description wire.Block
	Ports       []*Port // by number; nil for an adapter's ports that were not reached
	*Switch             // nil for others
	// Survey is the number of the last light sweep whose survey reached the node.
	Survey uint64
}

// Switch is the part of a Node that only a switch has, with its linear and multicast forwarding
// tables (LFT and MFT).
type Switch struct {
	SwitchInfo wire.SwitchInfo
	Upstream   *Port                     // to its parent in the spanning tree; nil for the root
	LFT        []byte                    // the port for each unicast LID, in whole blocks
	MFT        map[MFTBlockID]wire.Block // the blocks that have been written
	// TablesUnknown is set once a write to the LFT or the MFT has failed, so that there is no
	// telling what the switch holds.
	TablesUnknown bool
}

// MFTBlockID addresses one block of a multicast forwarding table.
type MFTBlockID struct {
	Index    uint16 // which 32 multicast LIDs
	Position uint8  // which 16 ports
}

// Port is a port of a node: an end port, or an external port of a switch.
type Port struct {
	Node      *Node
	Num       ib.PortNum
	GUID      ib.GUID       // of an end port
	Route     DirectedRoute // to its node
	Info      wire.PortInfo
	PKeys     []ib.PKey // the start of its P_Key table
	PKeySlots []ib.PKey // the partition that each of those entries is, or was last, for
	Peer      *Port     // the other end of its link, or nil
	// NeedsReregister is set while the port has yet to receive a ClientReregister.
	NeedsReregister bool
}

// EndPort returns the port that has this port's addresses: port 0 on a switch, and otherwise the
// port itself.
func (p *Port) EndPort() *Port {
	if p.Node.Switch != nil {
		return p.Node.Ports[0]
	}
	return p
}

// LID returns the base LID of the port's end port.
func (p *Port) LID() ib.LID { return p.EndPort().Info.LID }

// NumLIDs returns how many LIDs an end port has, which is 2^LMC.
func (p *Port) NumLIDs() int { return 1 << p.Info.LMC }

// GID returns an end port's GID.
func (p *Port) GID() ib.GID { return ib.NewGID(p.Info.Prefix, p.GUID) }

// PKey returns the port's P_Key for a partition, or 0 if it is no member. If its table has both
// keys, the full member's wins.
func (p *Port) PKey(partition ib.PKey) (key ib.PKey) {
	for _, k := range p.PKeys {
		if k.Partition() == partition.Partition() && k.Partition() != 0 {
			key = max(key, k)
		}
	}
	return key
}

// SharesPartition reports whether two end ports have a partition in which they may communicate.
func (p *Port) SharesPartition(other *Port) bool {
	return p == other ||
		slices.ContainsFunc(p.PKeys, func(k ib.PKey) bool { return k.Admits(other.PKey(k)) })
}

// KnownPorts yields the node's ports that discovery has reached.
func (n *Node) KnownPorts() iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		for _, p := range n.Ports {
			if p != nil && !yield(p) {
				return
			}
		}
	}
}

// PortByLID returns the end port that has a LID, or nil.
func (s *Subnet) PortByLID(lid ib.LID) *Port {
	if int(lid) >= len(s.ByLID) {
		return nil
	}
	return s.ByLID[lid]
}

// PortByGID returns the end port that has a GID, or nil.
func (s *Subnet) PortByGID(gid ib.GID) *Port {
	if p := s.ByGUID[gid.GUID()]; p != nil && p.GID() == gid {
		return p
	}
	return nil
}

// PathLimits is the smallest MTU and the lowest rate along a path.
type PathLimits struct {
	MTU  ib.MTU
	Gbps float64
}

// Meet returns the limits of a path that is made of two parts.
func (l PathLimits) Meet(other PathLimits) PathLimits {
	return PathLimits{MTU: min(l.MTU, other.MTU), Gbps: min(l.Gbps, other.Gbps)}
}

// Limits returns the MTU and the rate of the port's link.
func (p *Port) Limits() PathLimits {
	return PathLimits{MTU: p.Info.NeighborMTU, Gbps: p.Info.Rate().Gbps()}
}

// maxSwitchesOnARoute is more than a directed route can pass, since a route that avoids credit
// loops may go most of the way round a ring.
const maxSwitchesOnARoute = 255

// Trace follows the LFTs from an end port to a LID, and returns the limits of that path.
func (s *Subnet) Trace(from *Port, lid ib.LID) (limits PathLimits, reached bool) {
	target := s.PortByLID(lid)
	limits = from.Limits()
	if from == target {
		limits.MTU = from.Info.MTUCap // a loopback takes no link
		return limits, true
	}
	at := from
	for range maxSwitchesOnARoute + 2 {
		if at.EndPort() == target {
			// A switch's port 0 has no link, but it has an MTU.
			limits.MTU = min(limits.MTU, from.Info.MTUCap, target.Info.MTUCap)
			return limits, true
		}
		out := at.Node.outPort(lid)
		if out == nil && at == from {
			out = from // an adapter sends by its own port
		}
		if out == nil || out.Peer == nil {
			break
		}
		at = out.Peer
		if from.Node.Switch != nil && out.Node == from.Node {
			limits = at.Limits() // port 0 has no link to slow it
		}
		limits = limits.Meet(at.Limits())
	}
	return limits, false
}

// outPort returns the port to which a switch's LFT forwards a LID. It returns nil if there is no
// route, or if the node is no switch.
func (n *Node) outPort(lid ib.LID) *Port {
	if n.Switch == nil || int(lid) >= len(n.LFT) || int(n.LFT[lid]) >= len(n.Ports) {
		return nil
	}
	return n.Ports[n.LFT[lid]]
}

// Group is what the manager needs to know of a multicast group in order to route it.
type Group struct {
	LID     ib.LID
	Members map[ib.GUID]wire.JoinState
}
