// Package subnet is what a subnet manager has learnt of the fabric by SMPs. The
// manager builds one in each sweep, which may share nodes and ports with the one before. What its
// administrator reads of them, the manager changes only under the fabric's Loop.
package subnet

import (
	"iter"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Subnet is all that can be reached from the manager's port.
type Subnet struct {
	Nodes    []*Node // nearest first
	Switches []*Node // likewise
	EndPorts []*Port // the ports that have addresses; the manager's own is first
	ByGUID   map[ib.GUID]*Port
	ByLID    []*Port // nil for a LID that no port has
}

// DirectedRoute is a directed route.
type DirectedRoute []ib.PortNum

// Node is an adapter, a router or a switch.
type Node struct {
	Info        wire.NodeInfo
	Description wire.Block
	Ports       []*Port // by number; nil for an adapter's ports that were not reached
	*Switch             // nil for others
	// Survey numbers the manager's last survey of the links that reached the node.
	Survey uint64
}

// Switch is what only a switch has.
type Switch struct {
	SwitchInfo wire.SwitchInfo
	Index      int    // in Switches, during a full sweep
	Upstream   *Port  // that by which it was found; nil for the first
	LFT        []byte // the port for each LID, in whole blocks
	MFT        map[MFTBlockID]wire.Block
	// TablesUnknown is set once a write to a table has failed, so that there is no telling what it holds.
	TablesUnknown bool
}

// MFTBlockID names a block of a multicast table, for one group of 16 ports.
type MFTBlockID struct {
	Index    uint16
	Position uint8
}

// Port is a port.
type Port struct {
	Node      *Node
	Num       ib.PortNum
	GUID      ib.GUID // of an end port
	Route     DirectedRoute
	Info      wire.PortInfo
	PKeys     []ib.PKey // the start of its table
	PKeySlots []ib.PKey // the partition that each of those entries is, or was last, for
	Peer      *Port
	// NeedsReregister is set while the port has yet to hear that it must register again.
	NeedsReregister bool
}

// EndPort returns the port whose address stands for this one.
func (p *Port) EndPort() *Port {
	if p.Node.Switch != nil {
		return p.Node.Ports[0]
	}
	return p
}

// LID returns the first of the LIDs that stand for the port.
func (p *Port) LID() ib.LID { return p.EndPort().Info.LID }

// NumLIDs returns how many NumLIDs an end port has.
func (p *Port) NumLIDs() int { return 1 << p.Info.LMC }

// GID returns an end port's GID.
func (p *Port) GID() ib.GID { return ib.NewGID(p.Info.Prefix, p.GUID) }

// PKey returns the port's key of a partition, as a full member if it has both, or 0.
func (p *Port) PKey(partition ib.PKey) (key ib.PKey) {
	for _, k := range p.PKeys {
		if k.Partition() == partition.Partition() && k.Partition() != 0 {
			key = max(key, k)
		}
	}
	return key
}

// SharesPartition reports whether two end ports share a partition in which they may talk.
func (p *Port) SharesPartition(other *Port) bool {
	return p == other || slices.ContainsFunc(p.PKeys, func(k ib.PKey) bool { return k.Admits(other.PKey(k)) })
}

// KnownPorts yields the ports that were reached.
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

// PathLimits is the least MTU and rate along a route.
type PathLimits struct {
	MTU  ib.MTU
	Gbps float64
}

// Meet returns what two ways allow together.
func (w PathLimits) Meet(other PathLimits) PathLimits {
	return PathLimits{min(w.MTU, other.MTU), min(w.Gbps, other.Gbps)}
}

// Limits returns what the port's link allows.
func (p *Port) Limits() PathLimits { return PathLimits{p.Info.NeighborMTU, p.Info.Rate().Gbps()} }

// Trace follows the forwarding tables from an end port to a LID.
func (s *Subnet) Trace(from *Port, lid ib.LID) (way PathLimits, reached bool) {
	at, to := from, s.PortByLID(lid)
	way = from.Limits()
	for range wire.MaxHops + 2 {
		if at.EndPort() == to {
			return way, true
		}
		if sw := at.Node.Switch; sw != nil && int(lid) < len(sw.LFT) && int(sw.LFT[lid]) < len(at.Node.Ports) {
			at = at.Node.Ports[sw.LFT[lid]]
		} else if at != from {
			break
		}
		if at.Peer == nil {
			break
		}
		if at = at.Peer; from.Node.Switch != nil && at.Peer.Node == from.Node {
			way = at.Limits() // port 0 has no link to slow it
		}
		way = way.Meet(at.Limits())
	}
	return way, false
}

// Group is a multicast group, as far as switches need to know it.
type Group struct {
	LID     ib.LID
	Members map[ib.GUID]wire.JoinState
}
