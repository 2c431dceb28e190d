package fabric

// This file is Ethernet: where its addresses are, and how its switches forward.
//
// Nothing manages those switches. They take a shortest path to each port, as a routed network does, and know
// at once where every address is, so there is no ARP for RoCE and no flooding of unknown addresses.

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Netdev is the network interface of an adapter's Ethernet port, which takes all frames but RoCE's.
type Netdev interface {
	Name() string
	Index() int
	// Deliver takes a frame, which is valid only during the call.
	Deliver(frame []byte)
	SetCarrier(on bool)
	// Refresh brings the port up to date with the changes that programs have made to the interface.
	Refresh()
}

// Interface returns the name and the index of an Ethernet port's network interface. Without a Netdev, the
// port's addresses are on the loopback interface.
func (p *Port) Interface() (name string, index int) {
	if p.Netdev == nil {
		return "lo", 1
	}
	return p.Netdev.Name(), p.Netdev.Index()
}

// Refresh brings the port up to date with its Netdev, if it has one. That also happens by itself, soon after a change.
func (p *Port) Refresh() {
	if p.Netdev != nil {
		p.Netdev.Refresh()
	}
}

// ethernet is what the Ethernet nodes of a fabric know. The zero value is ready.
type ethernet struct {
	byMAC map[ib.MAC]*Port
	byGID map[ib.GID][]*Port // of several, the first that took an address has it
	// trees has, for a switch, the port by which each other switch reaches it. They are made when they are
	// first needed, and dropped when a link changes.
	trees map[*Node]map[*Node]*Port
}

// add gives an adapter's port a MAC, which has the start and the end of its GUID, and its link-local GID.
func (e *ethernet) add(p *Port) {
	if e.byMAC == nil {
		e.byMAC = map[ib.MAC]*Port{}
		e.byGID = map[ib.GID][]*Port{}
	}
	guid := p.GUID.Bytes()
	p.MAC = ib.MAC{guid[0] &^ 1, guid[1], guid[2], guid[5], guid[6], guid[7]}
	for e.byMAC[p.MAC] != nil {
		binary.BigEndian.PutUint32(p.MAC[2:], binary.BigEndian.Uint32(p.MAC[2:])+1)
	}
	e.byMAC[p.MAC] = p
	p.gids = []ib.GID{p.MAC.LinkLocal()}
	e.moveGIDs(p, nil, p.gids)
}

// moveGIDs notes that a port's table has changed.
func (e *ethernet) moveGIDs(p *Port, old, now []ib.GID) {
	for _, gid := range old {
		if slices.Contains(now, gid) {
			continue
		}
		e.byGID[gid] = slices.DeleteFunc(e.byGID[gid], func(holder *Port) bool { return holder == p })
		if len(e.byGID[gid]) == 0 {
			delete(e.byGID, gid)
		}
	}
	for _, gid := range now {
		if gid != (ib.GID{}) && !slices.Contains(old, gid) {
			e.byGID[gid] = append(e.byGID[gid], p)
		}
	}
}

// Neighbour returns the Ethernet port that this one would find at a GID, whether or not it can reach it, or nil.
func (p *Port) Neighbour(gid ib.GID) *Port {
	if p.HasGID(gid) {
		return p
	}
	if holders := p.Node.Net.ethernet.byGID[gid]; len(holders) > 0 {
		return holders[0]
	}
	return nil
}

// Reaches reports whether links that are up lead from an adapter's Ethernet port to another.
func (p *Port) Reaches(other *Port) bool {
	switch {
	case !p.isUp():
		return false
	case p == other, p.peer == other:
		return true
	}
	return p.peer.Node.Switch != nil && p.peer.Node.Switch.towards(other) != nil
}

func (p *Port) isUp() bool { return p.settings.State == ib.PortActive }

// towards returns the port of an Ethernet switch that leads to an adapter's, or nil.
func (s *Switch) towards(to *Port) *Port {
	switch {
	case !to.isUp() || to.peer.Node.Switch == nil:
		return nil
	case to.peer.Node == s.node:
		return to.peer
	}
	return s.node.Net.ethernet.treeOf(to.peer.Node)[s.node]
}

// treeOf searches breadth first from a switch.
func (e *ethernet) treeOf(root *Node) map[*Node]*Port {
	if tree := e.trees[root]; tree != nil {
		return tree
	}
	tree := map[*Node]*Port{root: nil}
	for queue := []*Node{root}; len(queue) > 0; queue = queue[1:] {
		ports := queue[0].Ports()
		for i := range ports {
			// Each root starts at another port, which spreads the traffic over the paths of equal length.
			p := ports[(i+root.serial)%len(ports)]
			if !p.isUp() || p.peer.Node.Switch == nil {
				continue
			}
			if _, seen := tree[p.peer.Node]; !seen {
				tree[p.peer.Node] = p.peer
				queue = append(queue, p.peer.Node)
			}
		}
	}
	if e.trees == nil {
		e.trees = map[*Node]map[*Node]*Port{}
	}
	e.trees[root] = tree
	return tree
}

// sendRoCE is Send for an Ethernet port.
func (p *Port) sendRoCE(pkt *Packet) {
	pkt.from = p
	pkt.to = p.Neighbour(pkt.DGID)
	switch {
	case pkt.RoCE == ib.NotRoCE:
		p.Dropf(pkt, "the entry of the GID table that its path starts at has been removed")
	case pkt.to == nil && !pkt.ToGroup() && p.Uplink == nil:
		p.Dropf(pkt, "no port has that address any more")
	case pkt.to == p && p.isUp():
		p.loopBack(pkt)
	default:
		p.Transmit(pkt)
	}
}

// SendFrame sends a frame of the port's Netdev. One for an address that no port has is dropped.
func (p *Port) SendFrame(frame []byte) {
	if len(frame) < wire.EthernetHeaderSize {
		return
	}
	to := ib.MAC(frame)
	pkt := &Packet{frame: frame, from: p, to: p.Node.Net.ethernet.byMAC[to]}
	if pkt.to != nil || to.IsGroup() {
		p.Transmit(pkt)
	}
}

// arriveOnEthernet forwards or delivers a frame.
func (p *Port) arriveOnEthernet(pkt *Packet) {
	switch {
	case p.Node.Switch != nil:
		p.Node.Switch.forwardFrame(p, pkt)
	case pkt.to != nil && pkt.to != p:
		p.Dropf(pkt, "that address is %v's, which is not on this cable", pkt.to)
	case pkt.frame == nil:
		p.Node.Endpoint.Receive(p, pkt)
	case p.Netdev != nil:
		p.Netdev.Deliver(pkt.frame)
	}
}

func (s *Switch) forwardFrame(in *Port, pkt *Packet) {
	pkt.hops++
	defer func() { pkt.hops-- }()
	switch {
	case pkt.hops > MaxSwitches:
		s.dropUnroutable(in, pkt, ib.LoopingErrors, "it has passed too many switches")
	case pkt.to == nil && pkt.from.Uplink != nil:
		pkt.from.Uplink.Carry(pkt)
	case pkt.to == nil:
		s.flood(in, pkt)
	case s.towards(pkt.to) == nil:
		s.dropUnroutable(in, pkt, ib.DLIDMappingErrors,
			"no links that are up lead from the switch to "+pkt.to.String())
	default:
		s.towards(pkt.to).Transmit(pkt)
	}
}

// flood sends a multicast frame to every adapter once, along the tree that leads to its sender.
func (s *Switch) flood(in *Port, pkt *Packet) {
	for _, out := range s.node.Ports() {
		if out == in || !out.isUp() {
			continue
		}
		if next := out.peer.Node.Switch; next == nil || next.towards(pkt.from) == out.peer {
			out.Transmit(pkt)
		}
	}
}

// encodeFrame returns one packet as it would be on an Ethernet cable, with its frame check sequence.
func (pkt *Packet) encodeFrame(payload []byte) []byte {
	frame := slices.Clone(pkt.frame)
	if frame == nil {
		var to ib.MAC // that of a port outside the fabric is not known
		if pkt.to != nil {
			to = pkt.to.MAC
		} else if pkt.ToGroup() {
			to = ib.GroupMAC(pkt.DGID)
		}
		frame = pkt.EncodeFrame(pkt.from.MAC, to, payload)
	}
	return binary.LittleEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame))
}

// decodeFrame undoes encodeFrame, for a packet that is RoCE's or is not.
func (pkt *Packet) decodeFrame(b []byte, isRoCE bool) error {
	frame := b[:len(b)-crc32.Size]
	if binary.LittleEndian.Uint32(b[len(frame):]) != crc32.ChecksumIEEE(frame) {
		return wire.ErrCRC
	}
	if !isRoCE {
		pkt.frame = frame
		return nil
	}
	headers, payload, err := wire.DecodeFrame(frame)
	pkt.Headers = headers
	pkt.Payload = mem.Bytes(payload)
	return err
}
