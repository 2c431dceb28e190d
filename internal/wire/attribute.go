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
	AttrSLToVLTable     Attribute = 0x17 // SLtoVLMappingTable
	AttrLFT             Attribute = 0x19 // LinearForwardingTable (LFT): a port for each unicast LID
	AttrMFT             Attribute = 0x1b // MulticastForwardingTable (MFT): a port mask for each MLID
	AttrSMInfo          Attribute = 0x20
	AttrFDR10Info       Attribute = 0xff90 // Mellanox's ExtendedPortInfo
)

// The number of entries in one block of the LFT, the MFT and the P_Key table.
const (
	LinearBlock    = 64
	MulticastBlock = 32
	PKeyBlock      = 32
)

// ClassPortInfo is the attribute that gives the capabilities of a class's agent. Verbena's agents
// never redirect, so the fields for that are left out.
type ClassPortInfo struct {
	Version      uint8      // ClassVersion
	Caps         uint16     // CapabilityMask
	Caps2        uint32     // CapabilityMask2
	ResponseTime ib.Timeout // RespTimeValue
}

func (i *ClassPortInfo) layout(c *coder) {
	c.number(baseVersion, 8)
	field(c, &i.Version, 8)
	field(c, &i.Caps, 16)
	field(c, &i.Caps2, 27)
	field(c, &i.ResponseTime, 5)
	c.bytes(make([]byte, 64)) // where requests and traps are redirected to
}

// NodeInfo is the attribute that describes a node, as seen through one of its ports.
type NodeInfo struct {
	Type         ib.NodeType
	Ports        ib.PortNum // NumPorts
	LocalPort    ib.PortNum // the port by which the SMP arrived
	SystemGUID   ib.GUID    // SystemImageGUID
	NodeGUID     ib.GUID
	PortGUID     ib.GUID
	PartitionCap uint16 // the entries in an end port's P_Key table
	Model        ib.Model
}

func (n *NodeInfo) layout(c *coder) {
	c.number(baseVersion, 8)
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

// SwitchInfo is the attribute that gives a switch's capacities and settings.
type SwitchInfo struct {
	LinearCap    uint16     // LinearFDBCap: the entries that the LFT can hold
	MulticastCap uint16     // MulticastFDBCap: the same for the MFT
	PartitionCap uint16     // PartitionEnforcementCap: the entries in an external port's P_Key table
	LinearTop    ib.LID     // LinearFDBTop: the highest LID that the LFT forwards
	MulticastTop ib.LID     // MulticastFDBTop: the same for the MFT
	Lifetime     ib.Timeout // LifeTimeValue
	// StateChanged is PortStateChange: a link has come up or gone down. Writing true clears it.
	StateChanged            bool
	EnforcesIn, EnforcesOut bool // whether its ports can check P_Keys, inbound and outbound
	EnhancedPort0           bool
	// OptimizedSLToVL is OptimizedSLtoVLMappingProgramming: 1 if a Set can name all ports at once.
	OptimizedSLToVL uint8
}

func (s *SwitchInfo) layout(c *coder) {
	field(c, &s.LinearCap, 16)
	c.reserved(16) // there is no random forwarding table
	field(c, &s.MulticastCap, 16)
	field(c, &s.LinearTop, 16)
	c.reserved(24) // and so no default port
	field(c, &s.Lifetime, 5)
	c.flag(&s.StateChanged)
	field(c, &s.OptimizedSLToVL, 2)
	c.reserved(16) // LIDsPerPort, which is for a random forwarding table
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

// The states of a subnet manager. A subnet has one master, which the standbys poll.
const (
	SMNotActive SMState = iota
	SMDiscovering
	SMStandby
	SMMaster
)

// The control packets between subnet managers: the attribute modifiers of a SubnSet(SMInfo).
const (
	SMHandover = iota + 1
	SMAcknowledge
	SMDisable
	SMGoStandby
	SMDiscover
)

// SMInfo is the attribute by which subnet managers find, poll and control each other.
type SMInfo struct {
	GUID     ib.GUID
	Key      ib.MKey // SM_Key
	Activity uint32  // ActCount, the heartbeat that standbys watch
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

// Outranks reports whether a subnet manager should be master rather than another: it has the
// higher priority or, with the same priority, the lower GUID.
func (i SMInfo) Outranks(other SMInfo) bool {
	return i.Priority > other.Priority || i.Priority == other.Priority && i.GUID < other.GUID
}

// FDR10Info is the part of Mellanox's ExtendedPortInfo that says whether a port can and does run
// at FDR10. PortInfo shows that speed as QDR.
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
