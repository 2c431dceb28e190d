package fabric

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Send sends a packet from an end port. A switch's port 0 hands it to the switch, and an adapter
// loops back what is addressed to the port itself.
func (p *Port) Send(pkt *Packet) {
	switch {
	case p.IsEthernet():
		p.sendRoCE(pkt)
	case p.Num == 0:
		p.Node.Switch.forward(p, pkt)
	case p.Owns(pkt.DLID) && p.whyCannotSend(pkt.VL) == "":
		p.loopBack(pkt)
	default:
		p.transmitOnLane(nil, pkt)
	}
}

// loopBack delivers a packet to the port that sends it. That takes no link, so only the port's
// own MTU bounds it.
func (p *Port) loopBack(pkt *Packet) {
	if pkt.maxPayload() > p.mtuCap.Bytes() {
		p.countError(ib.NeighborMTUDiscards, pkt.Count())
		p.Dropf(pkt, "%d bytes exceed the port's MTU of %d; the sender uses an MTU of %d",
			pkt.maxPayload(), p.mtuCap.Bytes(), pkt.MTU.Bytes())
		return
	}
	p.tap(pkt)
	p.Node.Endpoint.Receive(p, pkt)
}

// whyCannotSend says why the port cannot send on a VL, or returns "" if it can.
func (p *Port) whyCannotSend(vl wire.VL) string {
	switch s := &p.settings; {
	case s.State == ib.PortDown:
		return "the port is Down, and sends nothing without a link"
	case s.State != ib.PortActive && vl != wire.ManagementVL:
		return "the port is " + s.State.String() + ", and sends only SMPs until a subnet manager activates it"
	}
	return ""
}

// whyCannotTransmit says why the port cannot put a packet on its cable, and what that counts as. The
// reason is "" if it can.
func (p *Port) whyCannotTransmit(pkt *Packet) (why string, discard ib.Counter) {
	if why := p.whyCannotSend(pkt.VL); why != "" {
		return why, ib.InactiveDiscards
	}
	if mtu := p.settings.MTU.Bytes(); pkt.maxPayload() > mtu {
		return fmt.Sprintf("%d bytes exceed the MTU of %d on the link to %v; "+
			"the sender uses an MTU of %d", pkt.maxPayload(), mtu, p.peer, pkt.MTU.Bytes()), ib.NeighborMTUDiscards
	}
	return "", 0
}

// Transmit puts a packet on the port's cable, whatever its address.
func (p *Port) Transmit(pkt *Packet) {
	traffic := pkt.traffic()
	if why, discard := p.whyCannotTransmit(pkt); why != "" {
		p.countError(discard, int(traffic.Packets))
		p.Dropf(pkt, "%s", why)
		return
	}
	if !pkt.isManagement() && !p.admitsOutbound(pkt.PKey) {
		p.dropForPKey(pkt, ib.SendConstraintErrors)
		return
	}
	p.countSent(traffic, pkt.isMulticast())
	p.countPacketBySL(Sent, pkt, traffic)
	p.tap(pkt)
	p.link.Carry(pkt)
}

// canReceive reports whether the port's state lets it take packets on a VL.
func (p *Port) canReceive(vl wire.VL) bool {
	if p.settings.State == ib.PortInit {
		return vl == wire.ManagementVL
	}
	return p.settings.State >= ib.PortArmed
}

// arrive takes a packet off the port's cable, and forwards or delivers it.
func (p *Port) arrive(pkt *Packet) {
	if !p.canReceive(pkt.VL) {
		p.Dropf(pkt, "the port is %v, and takes data only when Armed or Active", p.settings.State)
		return
	}
	traffic := pkt.traffic()
	p.countReceived(traffic, pkt.isMulticast())
	p.countPacketBySL(Received, pkt, traffic)
	p.tap(pkt)
	switch {
	case p.IsEthernet():
		p.arriveOnEthernet(pkt)
	case !pkt.isManagement() && !p.operates(pkt.VL):
		p.dropForLane(pkt)
	case !pkt.isManagement() && !p.admitsInbound(pkt.PKey):
		p.dropForPKey(pkt, ib.ReceiveConstraintErrors)
	case p.Node.Switch != nil:
		p.Node.Switch.forward(p, pkt)
	case p.Owns(pkt.DLID) || pkt.DLID.IsMulticast() || pkt.isDirectedSMP():
		p.Node.Endpoint.Receive(p, pkt)
	default:
		p.countError(ib.MalformedPackets, pkt.Count())
		p.Dropf(pkt, "an adapter's port takes only packets for its own LID, which is %d", p.settings.LID)
	}
}

// Dropf records why the port, or the node behind it, dropped a packet. The reason goes to the
// network's causes and to the packet's DropReason.
func (p *Port) Dropf(pkt *Packet, format string, args ...any) {
	if pkt.frame != nil { // IP stacks send much that nobody waits for
		return
	}
	if p.Node.Net.takeForgone(pkt) {
		return
	}
	why := fmt.Sprintf(format, args...)
	p.Node.Net.Causes.Addf("%v dropped a packet from %s to %s, QP %v: %s",
		p, pkt.Source(), pkt.Destination(), pkt.DestQP, why)
	pkt.DropReason = fmt.Sprintf("%v dropped it: %s", p, why)
}
