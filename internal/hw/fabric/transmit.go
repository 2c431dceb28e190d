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
	case p.Owns(pkt.DLID) && p.refusal(pkt.VL, pkt.largest()) == "":
		p.show(pkt)
		p.Node.Endpoint.Receive(p, pkt)
	default:
		p.Transmit(pkt)
	}
}

// refusal says why the port cannot send a packet, or nothing if it can.
func (p *Port) refusal(vl wire.VL, payload int) string {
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
	if why := p.refusal(pkt.VL, pkt.largest()); why != "" {
		p.counters[ib.SendDiscards] += traffic.Packets
		p.Dropf(pkt, "%s", why)
		return
	}
	if pkt.VL != wire.ManagementVL && !p.letsOut(pkt.PKey) {
		p.confine(pkt, ib.SendConstraintErrors)
		return
	}
	p.count(ib.SentWords, traffic, pkt.DLID)
	p.show(pkt)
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

// letsIn also keeps a limited member from passing for a full one.
func (p *Port) letsIn(key ib.PKey) bool {
	if !p.settings.EnforceIn {
		return true
	}
	i, found := p.PKeyIndex(key)
	return found && p.PKey(i) >= key
}

// letsOut leaves the rule about two limited members to the receiver.
func (p *Port) letsOut(key ib.PKey) bool {
	if !p.settings.EnforceOut {
		return true
	}
	_, found := p.PKeyIndex(key)
	return found
}

func (p *Port) confine(pkt *Packet, counter ib.Counter) {
	p.counters[counter] += uint64(pkt.Count())
	if _, member := p.PKeyIndex(pkt.PKey); member {
		p.Dropf(pkt, "the switch enforces partitions, and a limited member may not send P_Key %v", pkt.PKey)
	} else {
		p.Dropf(pkt, "the switch enforces partitions, and the port does not have P_Key %v", pkt.PKey)
	}
	p.Node.Endpoint.Violated(p, pkt, wire.TrapBadSwitchPKey)
}

// listens reports whether the port's state lets it take packets on a lane.
func (p *Port) listens(vl wire.VL) bool {
	return p.settings.State >= ib.PortArmed || p.settings.State == ib.PortInit && vl == wire.ManagementVL
}

// arrive takes a packet off the cable.
func (p *Port) arrive(pkt *Packet) {
	if !p.listens(pkt.VL) {
		p.Dropf(pkt, "the port is %v, and takes data only when Armed or Active", p.settings.State)
		return
	}
	p.count(ib.ReceivedWords, pkt.traffic(), pkt.DLID)
	p.show(pkt)
	switch {
	case pkt.VL != wire.ManagementVL && !p.letsIn(pkt.PKey):
		p.confine(pkt, ib.ReceiveConstraintErrors)
	case p.Node.Switch != nil:
		p.Node.Switch.forward(p, pkt)
	case p.Owns(pkt.DLID) || pkt.DLID.IsMulticast() || pkt.DLID == ib.PermissiveLID && pkt.VL == wire.ManagementVL:
		p.Node.Endpoint.Receive(p, pkt)
	default:
		p.counters[ib.ReceiveErrors] += uint64(pkt.Count())
		p.Dropf(pkt, "an adapter's port takes only packets for its own LID, which is %d", p.settings.LID)
	}
}
