package wire

import "github.com/verbena-ib/verbena/internal/ib"

// The attributes that all classes share (IBA 13.4.8).
const (
	AttrClassPortInfo Attribute = 0x01
	AttrNotice        Attribute = 0x02
	AttrInformInfo    Attribute = 0x03
)

// The subnet management attributes (IBA 14.2.5).
const (
	AttrNodeDescription Attribute = 0x10
	AttrNodeInfo        Attribute = 0x11
	AttrSwitchInfo      Attribute = 0x12
	AttrGUIDInfo        Attribute = 0x14
	AttrPortInfo        Attribute = 0x15
	AttrPKeyTable       Attribute = 0x16
	AttrLaneMap         Attribute = 0x17
	AttrLinearTable     Attribute = 0x19
	AttrMulticastTable  Attribute = 0x1b
	AttrSMInfo          Attribute = 0x20
	AttrFDR10Info       Attribute = 0xff90 // Mellanox's ExtendedPortInfo
)

// The entries in one block of each table.
const (
	LinearBlock    = 64
	MulticastBlock = 32
	PKeyBlock      = 32
)

// ClassPortInfo says what a class's agent can do. Verbena's never redirect.
type ClassPortInfo struct {
	Version      uint8
	Caps         uint16
	Caps2        uint32
	ResponseTime ib.Timeout
}

func (i *ClassPortInfo) layout(c *coder) {
	c.number(1, 8)
	field(c, &i.Version, 8)
	field(c, &i.Caps, 16)
	field(c, &i.Caps2, 27)
	field(c, &i.ResponseTime, 5)
	c.bytes(make([]byte, 64))
}

// NodeInfo describes a node, as seen through one of its ports.
type NodeInfo struct {
	Type                           ib.NodeType
	Ports, LocalPort               ib.PortNum
	SystemGUID, NodeGUID, PortGUID ib.GUID
	PartitionCap                   uint16
	Model                          ib.Model
}

func (n *NodeInfo) layout(c *coder) {
	c.number(1, 8) // the base version
	c.number(1, 8) // the class version
	field(c, &n.Type, 8)
	field(c, &n.Ports, 8)
	field(c, &n.SystemGUID, 64)
	field(c, &n.NodeGUID, 64)
	field(c, &n.PortGUID, 64)
	field(c, &n.PartitionCap, 16)
	field(c, &n.Model.Device, 16)
	c.number(0, 32) // the revision
	field(c, &n.LocalPort, 8)
	field(c, &n.Model.Vendor, 24)
}

// SwitchInfo describes a switch.
type SwitchInfo struct {
	LinearCap, MulticastCap, PartitionCap uint16
	LinearTop, MulticastTop               ib.LID
	Lifetime                              ib.Timeout
	// StateChanged says that a link has come or gone. Setting it clears it.
	StateChanged            bool
	EnforcesIn, EnforcesOut bool // whether its ports can check P_Keys
	EnhancedPort0           bool
}

func (s *SwitchInfo) layout(c *coder) {
	field(c, &s.LinearCap, 16)
	c.reserved(16) // there is no random forwarding table
	field(c, &s.MulticastCap, 16)
	field(c, &s.LinearTop, 16)
	c.reserved(24) // and so no default port
	field(c, &s.Lifetime, 5)
	c.flag(&s.StateChanged)
	c.reserved(18)
	field(c, &s.PartitionCap, 16)
	c.flag(&s.EnforcesIn)
	c.flag(&s.EnforcesOut)
	c.reserved(2)
	c.flag(&s.EnhancedPort0)
	c.reserved(11)
	field(c, &s.MulticastTop, 16)
}

// SMState is the state of a subnet manager (IBA 14.4.1).
type SMState uint8

// The states.
const (
	SMNotActive SMState = iota
	SMDiscovering
	SMStandby
	SMMaster
)

// The modifiers of a Set of SMInfo.
const (
	SMHandover = iota + 1
	SMAcknowledge
	SMDisable
	SMGoStandby
	SMDiscover
)

// SMInfo describes a subnet manager.
type SMInfo struct {
	GUID     ib.GUID
	Key      ib.MKey
	Activity uint32
	Priority uint8
	State    SMState
}

func (i *SMInfo) layout(c *coder) {
	field(c, &i.GUID, 64)
	field(c, &i.Key, 64)
	field(c, &i.Activity, 32)
	field(c, &i.Priority, 4)
	field(c, &i.State, 4)
}

// Outranks reports whether a manager has a better claim to be master than another.
func (i SMInfo) Outranks(other SMInfo) bool {
	return i.Priority > other.Priority || i.Priority == other.Priority && i.GUID < other.GUID
}

// FDR10Info says whether a port can and does run at FDR10, which PortInfo shows as QDR.
type FDR10Info struct {
	Supported, Enabled, Active bool
}

func (i *FDR10Info) layout(c *coder) {
	c.reserved(32)
	for _, bit := range []*bool{&i.Supported, &i.Enabled, &i.Active} {
		c.reserved(31)
		c.flag(bit)
	}
}
