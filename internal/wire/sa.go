package wire

import "github.com/verbena-ib/verbena/internal/ib"

// The class version of subnet administration (IBA 15.2), and the length of all the headers before
// the records.
const (
	SAVersion    = 2
	SAHeaderSize = 56
)

// The methods of subnet administration.
const (
	MethodGetTable Method = 0x12
	MethodGetTrace Method = 0x13
	MethodGetMulti Method = 0x14
	MethodDelete   Method = 0x15
)

// The statuses of subnet administration, which lie in the class-specific byte of a MAD's status.
const (
	StatusNoResources Status = (iota + 1) << 8
	StatusInvalidRequest
	StatusNoRecords
	StatusTooManyRecords
	StatusInvalidGID
	StatusTooFewComponents
	StatusDenied
)

// The attributes of subnet administration, which are called records.
const (
	AttrNodeRecord       Attribute = 0x11
	AttrPortInfoRecord   Attribute = 0x12
	AttrSwitchInfoRecord Attribute = 0x14
	AttrLFTRecord        Attribute = 0x15 // LinearForwardingTableRecord
	AttrMFTRecord        Attribute = 0x17 // MulticastForwardingTableRecord
	AttrSMInfoRecord     Attribute = 0x18
	AttrLinkRecord       Attribute = 0x20
	AttrGUIDInfoRecord   Attribute = 0x30
	AttrServiceRecord    Attribute = 0x31
	AttrPKeyRecord       Attribute = 0x33
	AttrPathRecord       Attribute = 0x35
	AttrMCMemberRecord   Attribute = 0x38
	AttrInformInfoRecord Attribute = 0xf3
)

// SAHeader is the SA header, which follows the RMPP header.
type SAHeader struct {
	Key        ib.MKey // SM_Key
	Stride     uint16  // AttributeOffset: from record to record, in units of 8 bytes
	Components ComponentMask
}

func (h *SAHeader) layout(c *coder) {
	field(c, &h.Key, 64)
	field(c, &h.Stride, 16)
	c.reserved(16)
	field(c, &h.Components, 64)
}

// NewQuery returns a request to the SA, about the records that match the template in the chosen
// components.
func NewQuery(method Method, attr Attribute, template Record, chosen ComponentMask) *MAD {
	m := NewMAD(ClassSA, method, attr, 0)
	m[classVersionAt] = SAVersion
	Pack(m[RMPPEnd:], &SAHeader{Components: chosen})
	Pack(m[SAHeaderSize:], template)
	return m
}

// ByLID is the first component of the records that describe a port or a switch.
const ByLID ComponentMask = 1

// NodeRecord is the SA record of a node's NodeInfo and NodeDescription. There is one for each end
// port.
type NodeRecord struct {
	LID ib.LID
	NodeInfo
	Description Block
}

func (r *NodeRecord) layout(c *coder) {
	field(c, &r.LID, 16)
	c.reserved(16)
	r.NodeInfo.layout(c)
	c.bytes(r.Description[:])
}

// PortInfoRecord is the SA record of a port's PortInfo.
type PortInfoRecord struct {
	LID  ib.LID
	Port ib.PortNum
	Info PortInfo
}

// PortRecordCaps is the component of PortInfo's CapabilityMask. It matches the ports that have all
// of the query's bits.
const PortRecordCaps ComponentMask = 1 << 7

func (r *PortInfoRecord) layout(c *coder) {
	field(c, &r.LID, 16)
	field(c, &r.Port, 8)
	c.reserved(8)
	r.Info.layout(c)
}

// SwitchInfoRecord is the SA record of a switch's SwitchInfo.
type SwitchInfoRecord struct {
	LID  ib.LID
	Info SwitchInfo
}

func (r *SwitchInfoRecord) layout(c *coder) {
	field(c, &r.LID, 16)
	c.chosen = 0 // only the LID is matched
	c.reserved(16)
	r.Info.layout(c)
}

// SMInfoRecord is the SA record of a subnet manager's SMInfo.
type SMInfoRecord struct {
	LID  ib.LID
	Info SMInfo
}

func (r *SMInfoRecord) layout(c *coder) {
	field(c, &r.LID, 16)
	c.reserved(16)
	r.Info.layout(c)
}

// LinkRecord is the SA record of one direction of a link.
type LinkRecord struct {
	From, To         ib.LID
	FromPort, ToPort ib.PortNum
}

func (r *LinkRecord) layout(c *coder) {
	field(c, &r.From, 16)
	field(c, &r.FromPort, 8)
	field(c, &r.ToPort, 8)
	field(c, &r.To, 16)
}

// TableRecord is a LinearForwardingTableRecord or a P_KeyTableRecord, which have the same layout:
// one block of a switch's LFT, or of a port's P_Key table.
type TableRecord struct {
	LID   ib.LID
	Index uint16
	Port  ib.PortNum // of a P_Key table
	Block Block
}

func (r *TableRecord) layout(c *coder) {
	field(c, &r.LID, 16)
	field(c, &r.Index, 16)
	field(c, &r.Port, 8)
	c.reserved(24)
	c.bytes(r.Block[:])
}

// MFTRecord is a MulticastForwardingTableRecord: one block of a switch's MFT, for the
// 16 ports that Position chooses.
type MFTRecord struct {
	LID      ib.LID
	Position uint8
	Index    uint16
	Block    Block
}

func (r *MFTRecord) layout(c *coder) {
	field(c, &r.LID, 16)
	field(c, &r.Position, 4)
	c.reserved(3)
	field(c, &r.Index, 9)
	c.reserved(32)
	c.bytes(r.Block[:])
}

// GUIDInfoRecord is the SA record of one block of a port's GUIDInfo.
type GUIDInfoRecord struct {
	LID   ib.LID
	Index uint8
	GUIDs [8]ib.GUID
}

func (r *GUIDInfoRecord) layout(c *coder) {
	field(c, &r.LID, 16)
	field(c, &r.Index, 8)
	c.reserved(8)
	c.reserved(32)
	for i := range r.GUIDs {
		field(c, &r.GUIDs[i], 64)
	}
}

// ServiceRecord is the SA record by which a port advertises a service.
type ServiceRecord struct {
	ID    ib.ServiceID
	GID   ib.GID
	PKey  ib.PKey
	Lease uint32 // ServiceLease, in seconds
	Key   [16]byte
	Name  Block
	Data  Block
}

// The components of a ServiceRecord.
const (
	ServiceID ComponentMask = 1 << iota
	ServiceGID
	ServicePKey
	_
	ServiceLease
	ServiceKey
)

func (r *ServiceRecord) layout(c *coder) {
	field(c, &r.ID, 64)
	c.bytes(r.GID[:])
	field(c, &r.PKey, 16)
	c.reserved(16)
	field(c, &r.Lease, 32)
	c.bytes(r.Key[:])
	c.bytes(r.Name[:])
	// The data is 16 bytes each of components of 1, 2, 4 and 8 bytes.
	for at := 0; at < len(r.Data); {
		size := 1 << (at / 16)
		c.bytes(r.Data[at : at+size])
		at += size
	}
}

// InformInfoRecord is the SA record of a subscription to notices: an InformInfo and its subscriber.
type InformInfoRecord struct {
	Subscriber ib.GID
	Index      uint16
	Info       InformInfo
}

func (r *InformInfoRecord) layout(c *coder) {
	c.bytes(r.Subscriber[:])
	field(c, &r.Index, 16)
	c.reserved(48)
	r.Info.layout(c)
}
