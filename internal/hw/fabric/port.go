package fabric

import (
	"cmp"
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	// PKeyTableSize is the number of entries in an end port's P_Key table.
	PKeyTableSize = 128
	// SwitchPKeys is the number of entries in the P_Key table of a switch's physical port.
	SwitchPKeys = 32
	// GIDTableSize is the number of entries in an InfiniBand port's GID table. Only the first is filled.
	GIDTableSize = 8
)

// Settings is the part of a port that a subnet manager writes.
type Settings struct {
	State         ib.PortState
	Prefix        ib.SubnetPrefix
	LID, SMLID    ib.LID
	LMC           ib.LMC
	SMSL          ib.SL
	MTU           ib.MTU
	SubnetTimeout ib.Timeout
	VLs           wire.DataVLs // OperationalVLs
	VLHighLimit   uint8
	// Services are the capabilities that software has added, such as ib.CapIsSM.
	Services ib.PortCaps
	// EnforceIn and EnforceOut have a switch's port drop packets of other partitions.
	EnforceIn, EnforceOut bool
	// PKeys is never changed in place. Nil stands for the table that a port
	// starts with, which holds only the default key.
	PKeys *PKeyTable
	// GIDVersion counts the changes of an Ethernet port's GID table.
	GIDVersion uint32
}

// Violations counts the packets that an end port refused for their keys.
type Violations struct{ PKey, QKey uint16 }

// Port is one port of a node. An end port is one that has addresses: any port of an adapter, or
// port 0 of a switch.
type Port struct {
	Node       *Node
	Num        ib.PortNum
	GUID       ib.GUID
	Violations Violations
	Thresholds Thresholds

	// These are for an adapter's Ethernet port. Netdev is nil unless its host has a network namespace, or it is on
	// one of the machine's interfaces, and then it has an Uplink too.
	MAC    ib.MAC
	Netdev Netdev
	Uplink Uplink

	// Enabled limits the widths and speeds that the link may choose when it next trains.
	Enabled Abilities

	best       ib.Rate // the highest that it supports
	rate       ib.Rate
	mtuCap     ib.MTU
	mtuLimit   ib.MTU   // on Ethernet, the largest that fits in a frame of its interface, or 0
	gids       []ib.GID // on Ethernet, those of each two entries of its table
	disabled   bool
	cut        bool // its cable is broken
	settings   Settings
	stateSince time.Time
	counters   ib.Counters
	link       Link        // nil without a cable
	peer       *Port       // the cable's other end
	backlog    *backlog    // nil until the link is first impaired
	lanes      *laneTables // nil until one of them is written

	bySL *slCounters // nil until data first passes

	faults  *cableFaults // nil unless its cable is impaired
	runs    errorRuns
	presets *ib.Counters // what its counters were set to, and count on from; nil until one is set

	// clearedSent and clearedReceived are what resets have taken from the data counters.
	clearedSent, clearedReceived uint64
}

func newPort(node *Node, num ib.PortNum, spec PortSpec) *Port {
	mtu := cmp.Or(spec.MTU, ib.MTU4096)
	p := &Port{
		Node: node, Num: num, GUID: spec.GUID,
		Enabled:    abilitiesUpTo(spec.Rate),
		Thresholds: Thresholds{PhysErrors: defaultThreshold, Overruns: defaultThreshold},
		best:       spec.Rate,
		rate:       spec.Rate,
		mtuCap:     mtu,
		settings: Settings{
			State: ib.PortDown, Prefix: ib.LinkLocal, MTU: mtu, LID: spec.LID, LMC: spec.LMC,
		},
	}
	p.settings.VLs = p.VLCap()
	return p
}

func (p *Port) String() string { return fmt.Sprintf("%s/%d", p.Node.Name, p.Num) }

// Settings returns the port's settings.
func (p *Port) Settings() Settings { return p.settings }

// MTUCap returns the largest MTU that the port supports. That of its link is in its settings.
func (p *Port) MTUCap() ib.MTU { return p.mtuCap }

// StateSince returns when the port entered its state, or the zero time if it has always been in it.
func (p *Port) StateSince() time.Time { return p.stateSince }

// Configure changes the port's settings. A change revokes every grant, and is reported to the
// Observer and to the node's Endpoint.
func (p *Port) Configure(s Settings) {
	old := p.settings
	if s == old {
		return
	}
	p.Node.Net.RevokeGrants()
	p.settings = s
	if s.State != old.State {
		p.stateSince = time.Now()
	}
	if p.IsEthernet() && s.State != old.State {
		p.Node.Net.ethernet.trees = nil
		if p.Netdev != nil {
			p.Netdev.SetCarrier(p.isUp())
		}
	}
	p.notifyObserver()
	p.Node.Endpoint.PortChanged(p, old)
}

// Caps returns the port's CapabilityMask.
func (p *Port) Caps() ib.PortCaps {
	const everyPort = ib.CapSystemGUID | ib.CapExtendedSpeeds | ib.CapMask2 | ib.CapTraps | ib.CapCapsTrap
	if p.IsEthernet() {
		return ib.CapIPBasedGIDs | p.settings.Services
	}
	caps := everyPort | ib.CapSLMapping | p.settings.Services
	if p.Node.Switch != nil {
		return caps | ib.CapMulticastTop | ib.CapSwitchPKeyTrap
	}
	return caps | ib.CapAutoMigration | ib.CapReregister
}

// SetCapability adds a service to the capability mask, or takes it out.
func (p *Port) SetCapability(service ib.PortCaps, offered bool) {
	s := p.settings
	s.Services &^= service
	if offered {
		s.Services |= service
	}
	p.Configure(s)
}

// End returns the end port that speaks for this one: itself on an adapter, and port 0 on a switch.
func (p *Port) End() *Port {
	if p.Node.Switch != nil {
		return p.Node.ports[0]
	}
	return p
}

// LID returns the port's base LID plus the given path bits, of which the LMC says how many count.
func (p *Port) LID(pathBits uint8) ib.LID {
	return p.settings.LID | ib.LID(pathBits)&p.settings.LMC.Mask()
}

// PathBits returns the low bits of one of the port's LIDs, as many as its LMC gives.
func (p *Port) PathBits(lid ib.LID) uint8 { return uint8(lid & p.settings.LMC.Mask()) }

// Owns reports whether lid is one of the 2^LMC LIDs of the port.
func (p *Port) Owns(lid ib.LID) bool {
	return p.settings.LID != 0 && lid&^p.settings.LMC.Mask() == p.settings.LID
}
