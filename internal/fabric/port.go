package fabric

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// What every port can do.
const (
	MTUCap        = ib.MTU4096
	PKeyTableSize = 128
	GIDTableSize  = 8 // of which only the first entry is filled
)

// PKeyTable is a port's partition keys.
type PKeyTable [PKeyTableSize]ib.PKey

// Settings is the part of a port that a subnet manager writes.
type Settings struct {
	State         ib.PortState
	Prefix        ib.SubnetPrefix
	LID, SMLID    ib.LID
	LMC           ib.LMC
	SMSL          ib.SL
	MTU           ib.MTU
	SubnetTimeout uint8
	IsSM          bool
	// PKeys is never changed in place. Nil stands for the table that a port
	// starts with, which holds only the default key.
	PKeys *PKeyTable
}

// Counters count what has passed a port, and what has not.
type Counters struct {
	Sent, Received Traffic
	ReceiveErrors  uint64 // damaged or malformed packets
	SendDiscards   uint64 // the port was not active, or the packet too long
	RelayErrors    uint64 // a switch had no route
	LinkDowned     uint64
}

// Violations counts the packets that an end port refused for their keys.
type Violations struct{ PKey, QKey uint16 }

// Port is one port of a node.
type Port struct {
	Node       *Node
	Num        ib.PortNum
	GUID       ib.GUID
	Violations Violations

	best, rate ib.Rate
	settings   Settings
	counters   Counters
	link       Link  // nil without a cable
	peer       *Port // the cable's other end
}

func newPort(node *Node, num ib.PortNum, spec PortSpec) *Port {
	return &Port{
		Node: node, Num: num, GUID: spec.GUID, best: spec.Rate, rate: spec.Rate,
		settings: Settings{State: ib.PortDown, Prefix: ib.LinkLocal, MTU: MTUCap},
	}
}

func (p *Port) String() string { return fmt.Sprintf("%s/%d", p.Node.Name, p.Num) }

// Settings returns the port's settings.
func (p *Port) Settings() Settings { return p.settings }

// Configure changes the port's settings.
func (p *Port) Configure(s Settings) {
	if old := p.settings; s != old {
		p.Node.Net.RecallShortcuts()
		p.settings = s
		p.Node.Endpoint.PortChanged(p, old)
	}
}

// Rate returns the rate of the link, or the port's best if it has none.
func (p *Port) Rate() ib.Rate { return p.rate }

// Phys returns the physical state.
func (p *Port) Phys() ib.PhysState {
	if p.settings.State == ib.PortDown {
		return ib.PhysPolling
	}
	return ib.PhysLinkUp
}

// Caps returns the capability mask.
func (p *Port) Caps() ib.PortCaps {
	caps := ib.CapSystemGUID | ib.CapExtendedSpeeds
	if p.Node.Switch == nil {
		caps |= ib.CapAutoMigration
	}
	if p.settings.IsSM {
		caps |= ib.CapIsSM
	}
	return caps
}

// Counters returns the counters, with all that shortcuts have carried.
func (p *Port) Counters() Counters {
	p.Node.Net.RecallShortcuts()
	return p.counters
}

// GID returns the first entry of the port's GID table.
func (p *Port) GID() ib.GID { return ib.NewGID(p.settings.Prefix, p.GUID) }

// LID returns the LID that the given path bits choose.
func (p *Port) LID(pathBits uint8) ib.LID {
	return p.settings.LID | ib.LID(pathBits)&p.settings.LMC.Mask()
}

// Owns reports whether lid is one of the port's.
func (p *Port) Owns(lid ib.LID) bool {
	return p.settings.LID != 0 && lid&^p.settings.LMC.Mask() == p.settings.LID
}

// PKey returns an entry of the P_Key table.
func (p *Port) PKey(index uint16) ib.PKey {
	switch {
	case p.settings.PKeys != nil:
		return p.settings.PKeys[index]
	case index == 0:
		return ib.DefaultPKey
	}
	return 0
}

// Send sends a packet from an end port.
func (p *Port) Send(pkt *Packet) {
	switch {
	case p.Num == 0:
		p.Node.Switch.forward(p, pkt)
	case p.Owns(pkt.DLID) && p.refusal(pkt.VL, pkt.largest()) == "":
		p.Node.Endpoint.Receive(p, pkt)
	default:
		p.Transmit(pkt)
	}
}

// refusal says why the port cannot send a packet, or nothing if it can.
func (p *Port) refusal(vl wire.VL, payload int) string {
	switch s := &p.settings; {
	case s.State == ib.PortDown || s.State != ib.PortActive && vl != wire.ManagementVL:
		return "the port is " + s.State.String()
	case payload > s.MTU.Bytes():
		return fmt.Sprintf("%d bytes exceed the link's MTU of %d", payload, s.MTU.Bytes())
	}
	return ""
}

// Transmit puts a packet on the port's cable, whatever its address.
func (p *Port) Transmit(pkt *Packet) {
	traffic := pkt.traffic()
	if why := p.refusal(pkt.VL, pkt.largest()); why != "" {
		p.counters.SendDiscards += traffic.Packets
		p.Dropf(pkt, "%s", why)
		return
	}
	p.counters.Sent.Add(traffic)
	p.link.Carry(pkt)
}

// listens reports whether the port's state lets it take packets on a lane.
func (p *Port) listens(vl wire.VL) bool {
	return p.settings.State >= ib.PortArmed || p.settings.State == ib.PortInit && vl == wire.ManagementVL
}

// arrive takes a packet off the cable.
func (p *Port) arrive(pkt *Packet) {
	if !p.listens(pkt.VL) {
		p.Dropf(pkt, "the port is %v", p.settings.State)
		return
	}
	p.counters.Received.Add(pkt.traffic())
	switch {
	case p.Node.Switch != nil:
		p.Node.Switch.forward(p, pkt)
	case p.Owns(pkt.DLID) || pkt.DLID.IsMulticast() || pkt.DLID == ib.PermissiveLID && pkt.VL == wire.ManagementVL:
		p.Node.Endpoint.Receive(p, pkt)
	default:
		p.counters.ReceiveErrors += uint64(pkt.Count())
		p.Dropf(pkt, "the port's LID is %d", p.settings.LID)
	}
}
