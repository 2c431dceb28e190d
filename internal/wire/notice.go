package wire

import "github.com/verbena-ib/verbena/internal/ib"

// Trap is the TrapNumber of a generic notice (IBA 14.2.5.1, 14.4).
type Trap uint16

// The traps. The SA issues those below 128 itself, and nodes send the others to the master SM.
const (
	TrapPortAppeared  Trap = 64 // a GID is in service
	TrapPortVanished  Trap = 65 // a GID is out of service
	TrapGroupCreated  Trap = 66
	TrapGroupDeleted  Trap = 67
	TrapLinkChanged   Trap = 128 // the state of a switch's port has changed
	TrapLinkIntegrity Trap = 129 // a port has exceeded its LocalPhyErrors threshold
	TrapBufferOverrun Trap = 130 // a port has exceeded its OverrunErrors threshold
	TrapFlowControl   Trap = 131 // the flow control update watchdog of a switch's port has expired
	TrapCapsChanged   Trap = 144 // a port's CapabilityMask, or its node's description, has changed
	TrapBadMKey       Trap = 256
	TrapBadPKey       Trap = 257
	TrapBadQKey       Trap = 258
	TrapBadSwitchPKey Trap = 259    // a switch's external port has enforced a partition
	AnyTrap           Trap = 0xffff // the wildcard in an InformInfo
)

// IsLinkError reports whether the trap is about the errors on a link that is still up.
func (t Trap) IsLinkError() bool { return t >= TrapLinkIntegrity && t <= TrapFlowControl }

// NoticeType is the category of a notice.
type NoticeType uint16

// The notice types, and the wildcard for them in an InformInfo.
const (
	NoticeUrgent   NoticeType = 1
	NoticeSecurity NoticeType = 2
	NoticeSubnet   NoticeType = 3
	NoticeInfo     NoticeType = 4
	AnyNoticeType  NoticeType = 0xffff
)

// Producer is a notice's ProducerType: an ib.NodeType, or ClassManager.
type Producer uint32

// The producer type that is no node type, and the wildcard in an InformInfo.
const (
	ClassManager Producer = 4
	AnyProducer  Producer = 0xffffff
)

// Notice is the attribute that a trap or a report carries. The fields after Issuer are its
// DataDetails, of which each trap number has its own few.
type Notice struct {
	Generic  bool // IsGeneric: the specification defines it, and not a vendor
	Type     NoticeType
	Producer Producer
	Trap     Trap
	Issuer   ib.LID

	GID       ib.GID // of the port or the group; of a bad packet's source
	LID       ib.LID // of the port that changed; of a bad packet's source
	Caps      ib.PortCaps
	Method    Method // of an SMP with a bad M_Key
	Attribute Attribute
	Modifier  uint32
	MKey      ib.MKey
	DLID      ib.LID // of a packet with a bad P_Key or Q_Key
	Key       uint32
	SL        ib.SL
	SrcQP     ib.QPN
	DestQP    ib.QPN
	DGID      ib.GID
	Port      ib.PortNum // of the switch that dropped it; the one whose link has errors

	DescriptionChanged bool // the one of trap 144's ChangeFlags that nodes here set
}

func (n *Notice) layout(c *coder) {
	end := c.offset + 8*len(Block{})
	c.flag(&n.Generic)
	field(c, &n.Type, 7)
	field(c, &n.Producer, 24)
	field(c, &n.Trap, 16)
	field(c, &n.Issuer, 16)
	c.reserved(16)
	switch n.Trap {
	case TrapPortAppeared, TrapPortVanished, TrapGroupCreated, TrapGroupDeleted:
		c.reserved(48)
		c.bytes(n.GID[:])
	case TrapLinkChanged:
		field(c, &n.LID, 16)
	case TrapLinkIntegrity, TrapBufferOverrun, TrapFlowControl:
		c.reserved(16)
		field(c, &n.LID, 16)
		field(c, &n.Port, 8)
	case TrapCapsChanged:
		c.reserved(16)
		field(c, &n.LID, 16)
		c.reserved(15)
		c.flag(new(n.DescriptionChanged)) // OtherLocalChanges
		field(c, &n.Caps, 32)
		c.reserved(15)
		c.flag(&n.DescriptionChanged)
	case TrapBadMKey:
		c.reserved(16)
		field(c, &n.LID, 16)
		c.reserved(16)
		field(c, &n.Method, 8)
		c.reserved(8)
		field(c, &n.Attribute, 16)
		field(c, &n.Modifier, 32)
		field(c, &n.MKey, 64)
	case TrapBadPKey, TrapBadQKey, TrapBadSwitchPKey:
		n.badPacket(c)
	default:
	}
	c.bytes(make([]byte, (end-c.offset)/8))
}

// badPacket codes the details of a P_Key or Q_Key violation.
func (n *Notice) badPacket(c *coder) {
	if n.Trap == TrapBadSwitchPKey {
		c.number(0xff00, 16) // all of the details are valid
	} else {
		c.reserved(16)
	}
	field(c, &n.LID, 16)
	field(c, &n.DLID, 16)
	if n.Trap == TrapBadSwitchPKey {
		field(c, &n.Key, 16)
	} else {
		field(c, &n.Key, 32)
	}
	field(c, &n.SL, 4)
	c.reserved(4)
	field(c, &n.SrcQP, 24)
	c.reserved(8)
	field(c, &n.DestQP, 24)
	c.bytes(n.GID[:])
	c.bytes(n.DGID[:])
	if n.Trap == TrapBadSwitchPKey {
		field(c, &n.Issuer, 16)
		field(c, &n.Port, 8)
	}
}

// Report is a Notice as the SA forwards it to subscribers, with the IssuerGID for which an SMP has
// no room.
type Report struct {
	Notice
	IssuerGID ib.GID
}

func (r *Report) layout(c *coder) {
	r.Notice.layout(c)
	c.bytes(r.IssuerGID[:])
}

// InformInfo is the attribute that subscribes to notices (IBA 13.4.8.3): those about a GID or, if
// that is zero, a range of LIDs.
type InformInfo struct {
	GID               ib.GID
	FirstLID, LastLID ib.LID // a permissive first means all
	Generic           uint8  // IsGeneric: 1 for generic notices, 0 for a vendor's
	Subscribe         uint8  // 1 to subscribe, 0 to unsubscribe
	Type              NoticeType
	Trap              Trap
	QP                ib.QPN
	ResponseTime      ib.Timeout
	Producer          Producer
}

func (i *InformInfo) layout(c *coder) {
	c.bytes(i.GID[:])
	field(c, &i.FirstLID, 16)
	field(c, &i.LastLID, 16)
	c.reserved(16)
	field(c, &i.Generic, 8)
	field(c, &i.Subscribe, 8)
	field(c, &i.Type, 16)
	field(c, &i.Trap, 16)
	field(c, &i.QP, 24)
	c.reserved(3)
	field(c, &i.ResponseTime, 5)
	c.reserved(8)
	field(c, &i.Producer, 24)
}
