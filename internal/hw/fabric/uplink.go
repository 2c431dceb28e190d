package fabric

// This file joins Ethernet ports to a network outside the fabric. Such a port is cabled to a switch like any other,
// so its counters, captures and faults work as usual, and that switch stands for the outside.

import (
	"net/netip"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Uplink takes the RoCE v2 packets that an adapter's port sends to addresses which no port of the fabric has.
type Uplink interface {
	Link
	// Join asks the network for the packets of a multicast group, until Leave.
	Join(group ib.GID) error
	Leave(group ib.GID)
	// SourceFor returns the address from which the machine would send to another.
	SourceFor(to netip.Addr) (netip.Addr, error)
	// ReceiveBuffer returns how many bytes can wait to be received, as Linux counts them for a socket.
	ReceiveBuffer() int
}

// IsOutside reports whether the port's packets for a GID leave by its Uplink.
func (p *Port) IsOutside(gid ib.GID) bool { return p.Uplink != nil && p.Neighbour(gid) == nil }

// ReceiveFromOutside sends a packet that has come by an adapter's Uplink along the port's cable. Strangers may have
// written it, so it must be for the port, and of the management classes only the CM's is open to them.
func (p *Port) ReceiveFromOutside(pkt *Packet) {
	pkt.from = p.peer
	if !pkt.ToGroup() {
		pkt.to = p
	}
	switch {
	case !pkt.ToGroup() && !p.HasGID(pkt.DGID):
		p.Dropf(pkt, "that address is not in the port's GID table")
	case pkt.DestQP <= ib.QP1 && !pkt.isForCM():
		p.Dropf(pkt, "the only management datagrams that are taken from a real network are the CM's")
	case pkt.ToGroup():
		p.peer.Transmit(pkt)
	case p.Neighbour(pkt.SGID) != nil:
		p.Dropf(pkt, "it has come from outside, with one of this machine's own addresses as its source")
	default:
		p.peer.Transmit(pkt)
	}
}

func (pkt *Packet) isForCM() bool {
	var mad wire.MAD
	return pkt.DestQP == ib.QP1 && pkt.Payload.Len() == len(mad) && pkt.Payload.Peek(mad[:]) == nil &&
		mad.Class() == wire.ClassCM
}

// DropDamaged records that a datagram from outside was no packet that the port could take.
func (p *Port) DropDamaged(from netip.Addr, why error) {
	p.countError(ib.MalformedPackets, 1)
	p.Node.Net.Causes.Addf("%v dropped a datagram from %v: %v", p, from, why)
}
