package fabric

import (
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// What every port can do.
const (
	MTUCap        = ib.MTU4096
	PKeyTableSize = 128
	// SwitchPKeys is the size of the table of a switch's port that takes a cable.
	SwitchPKeys  = 32
	GIDTableSize = 8 // of which only the first entry is filled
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
	SubnetTimeout ib.Timeout
	// Services are the capabilities that software has added, such as ib.CapIsSM.
	Services ib.PortCaps
	// EnforceIn and EnforceOut have a switch's port drop packets of other partitions.
	EnforceIn, EnforceOut bool
	// PKeys is never changed in place. Nil stands for the table that a port
	// starts with, which holds only the default key.
	PKeys *PKeyTable
}

// Violations counts the packets that an end port refused for their keys.
type Violations struct{ PKey, QKey uint16 }

// Port is one port of a node.
type Port struct {
	Node       *Node
	Num        ib.PortNum
	GUID       ib.GUID
	Violations Violations

	// Enabled limits what the link settles on when it next trains.
	Enabled Abilities

	best, rate    ib.Rate
	disabled, cut bool
	settings      Settings
	counters      ib.Counters
	link          Link      // nil without a cable
	peer          *Port     // the cable's other end
	backlog       *backlog  // nil until the link is first impaired
	stateSince    time.Time // when it entered its state
}

func newPort(node *Node, num ib.PortNum, spec PortSpec) *Port {
	return &Port{
		Node: node, Num: num, GUID: spec.GUID, best: spec.Rate, rate: spec.Rate,
		Enabled:  Abilities{spec.Rate.Width.AndLess(), spec.Rate.Speed.AndLess()},
		settings: Settings{State: ib.PortDown, Prefix: ib.LinkLocal, MTU: MTUCap, LID: spec.LID, LMC: spec.LMC},
	}
}

func (p *Port) String() string { return fmt.Sprintf("%s/%d", p.Node.Name, p.Num) }

// Settings returns the port's settings.
func (p *Port) Settings() Settings { return p.settings }

// StateSince returns when the port entered its state, or the zero time if it has always been in it.
func (p *Port) StateSince() time.Time { return p.stateSince }

// Configure changes the port's settings.
func (p *Port) Configure(s Settings) {
	if old := p.settings; s != old {
		p.Node.Net.RevokeGrants()
		p.settings = s
		if s.State != old.State {
			p.stateSince = time.Now()
		}
		p.notifyObserver()
		p.Node.Endpoint.PortChanged(p, old)
	}
}

// Caps returns the capability mask.
func (p *Port) Caps() ib.PortCaps {
	caps := ib.CapSystemGUID | ib.CapExtendedSpeeds | ib.CapMask2 | ib.CapTraps | ib.CapCapsTrap | p.settings.Services
	if p.Node.Switch != nil {
		return caps | ib.CapMulticastTop | ib.CapSwitchPKeyTrap
	}
	return caps | ib.CapAutoMigration | ib.CapReregister
}

// SetCapability adds a service to the capability mask, or takes it out.
func (p *Port) SetCapability(service ib.PortCaps, offered bool) {
	s := p.settings
	if s.Services &^= service; offered {
		s.Services |= service
	}
	p.Configure(s)
}

// End returns the port whose address stands for this one: on a switch, port 0.
func (p *Port) End() *Port {
	if p.Node.Switch != nil {
		return p.Node.ports[0]
	}
	return p
}

// Counters returns the counters, which include the traffic that has gone under grants.
func (p *Port) Counters() ib.Counters {
	p.Node.Net.CountGrants()
	return p.counters
}

// CountedSoFar returns the counters as of the network's last CountGrants. It is for reading
// many ports at once.
func (p *Port) CountedSoFar() ib.Counters { return p.counters }

// ResetCounters zeroes some of the counters.
func (p *Port) ResetCounters(which wire.CounterSet) {
	p.Node.Net.CountGrants()
	for c := range ib.NumCounters {
		if which.Has(c) {
			p.counters[c] = 0
		}
	}
}

// GID returns the first entry of the port's GID table.
func (p *Port) GID() ib.GID { return ib.NewGID(p.settings.Prefix, p.GUID) }

// LID returns the LID that the given path bits choose.
func (p *Port) LID(pathBits uint8) ib.LID {
	return p.settings.LID | ib.LID(pathBits)&p.settings.LMC.Mask()
}

// PathBits returns the low bits of one of the port's LIDs, as many as its LMC gives.
func (p *Port) PathBits(lid ib.LID) uint8 { return uint8(lid & p.settings.LMC.Mask()) }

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

// PKeyIndex returns the index of a key of a partition, that of a full member if
// the table has both kinds.
func (p *Port) PKeyIndex(partition ib.PKey) (index uint16, found bool) {
	for i := range uint16(PKeyTableSize) {
		switch key := p.PKey(i); {
		case key.Partition() != partition.Partition() || key.Partition() == 0:
		case key == key.Full():
			return i, true
		case !found:
			index, found = i, true
		}
	}
	return index, found
}
