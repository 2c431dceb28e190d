package fabric

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Send sends a packet from an end port.
func (p *Port) Send(pkt *Packet) {
	switch {
	case p.Num == 0:
		p.Node.Switch.forward(p, pkt)
	case p.Owns(pkt.DLID) && p.whyCannotSend(pkt.VL, pkt.maxPayload()) == "":
		p.tap(pkt)
		p.Node.Endpoint.Receive(p, pkt)
	default:
		p.Transmit(pkt)
	}
}

// whyCannotSend says why the port cannot send a packet, or nothing if it can.
func (p *Port) whyCannotSend(vl wire.VL, payload int) string {
	switch s := &p.settings; {
	case s.State == ib.PortDown:
		return "the port is Down, and sends nothing without a link"
	case s.State != ib.PortActive && vl != wire.ManagementVL:
		return "the port is " + s.State.String() + ", and sends only SMPs until a subnet manager activates it"
	case payload > s.MTU.Bytes():
		return fmt.Sprintf("%d bytes exceed the link's MTU of %d", payload, s.MTU.Bytes())
	}
	return ""
}

// Transmit puts a packet on the port's cable, whatever its address.
func (p *Port) Transmit(pkt *Packet) {
	traffic := pkt.traffic()
	if why := p.whyCannotSend(pkt.VL, pkt.maxPayload()); why != "" {
		p.counters[ib.SendDiscards] += traffic.Packets
		p.Dropf(pkt, "%s", why)
		return
	}
	if pkt.VL != wire.ManagementVL && !p.admitsOutbound(pkt.PKey) {
		p.dropForPKey(pkt, ib.SendConstraintErrors)
		return
	}
	p.count(ib.SentWords, traffic, pkt.DLID)
	p.tap(pkt)
	p.link.Carry(pkt)
}

// count adds traffic to the counters of one direction, which words names.
func (p *Port) count(words ib.Counter, t Traffic, to ib.LID) {
	kind := ib.SentUnicast
	if to.IsMulticast() {
		kind = ib.SentMulticast
	}
	direction := words - ib.SentWords
	p.counters[words] += t.Words
	p.counters[ib.SentPackets+direction] += t.Packets
	p.counters[kind+direction] += t.Packets
}

// discard counts a packet that Transmit took for sent as one that found no room on the link.
func (p *Port) discard(pkt *Packet) {
	t := pkt.traffic()
	p.count(ib.SentWords, Traffic{Packets: -t.Packets, Words: -t.Words}, pkt.DLID)
	p.counters[ib.SendDiscards] += t.Packets
}

// admitsInbound also keeps a limited member from passing for a full one.
func (p *Port) admitsInbound(key ib.PKey) bool {
	if !p.settings.EnforceIn {
		return true
	}
	i, found := p.PKeyIndex(key)
	return found && p.PKey(i) >= key
}

// admitsOutbound leaves the rule about two limited members to the receiver.
func (p *Port) admitsOutbound(key ib.PKey) bool {
	if !p.settings.EnforceOut {
		return true
	}
	_, found := p.PKeyIndex(key)
	return found
}

func (p *Port) dropForPKey(pkt *Packet, counter ib.Counter) {
	p.counters[counter] += uint64(pkt.Count())
	if _, member := p.PKeyIndex(pkt.PKey); member {
		p.Dropf(pkt, "the switch enforces partitions, and a limited member may not send P_Key %v", pkt.PKey)
	} else {
		p.Dropf(pkt, "the switch enforces partitions, and the port does not have P_Key %v", pkt.PKey)
	}
	p.Node.Endpoint.Violated(p, pkt, wire.TrapBadSwitchPKey)
}

// canReceive reports whether the port's state lets it take packets on a lane.
func (p *Port) canReceive(vl wire.VL) bool {
	return p.settings.State >= ib.PortArmed || p.settings.State == ib.PortInit && vl == wire.ManagementVL
}

// arrive takes a packet off the cable.
func (p *Port) arrive(pkt *Packet) {
	if !p.canReceive(pkt.VL) {
		p.Dropf(pkt, "the port is %v, and takes data only when Armed or Active", p.settings.State)
		return
	}
	p.count(ib.ReceivedWords, pkt.traffic(), pkt.DLID)
	p.tap(pkt)
	switch {
	case pkt.VL != wire.ManagementVL && !p.admitsInbound(pkt.PKey):
		p.dropForPKey(pkt, ib.ReceiveConstraintErrors)
	case p.Node.Switch != nil:
		p.Node.Switch.forward(p, pkt)
	case p.Owns(pkt.DLID) || pkt.DLID.IsMulticast() || pkt.DLID == ib.PermissiveLID && pkt.VL == wire.ManagementVL:
		p.Node.Endpoint.Receive(p, pkt)
	default:
		p.counters[ib.ReceiveErrors] += uint64(pkt.Count())
		p.Dropf(pkt, "an adapter's port takes only packets for its own LID, which is %d", p.settings.LID)
	}
}
