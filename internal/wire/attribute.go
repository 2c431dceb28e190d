package wire

import (
	"encoding/binary"

	"github.com/verbena-ib/verbena/internal/ib"
)

// The subnet management attributes (IBA 14.2.5).
const (
	AttrNodeDescription Attribute = 0x10
	AttrNodeInfo        Attribute = 0x11
	AttrSwitchInfo      Attribute = 0x12
	AttrPortInfo        Attribute = 0x15
	AttrPKeyTable       Attribute = 0x16
	AttrLinearTable     Attribute = 0x19
	AttrMulticastTable  Attribute = 0x1b
)

// SMPData is the attribute that an SMP carries.
type SMPData [64]byte

// The entries in one block of each table.
const (
	LinearBlock    = 64
	MulticastBlock = 32
	PKeyBlock      = 32
)

// Word returns entry i of a table of 16-bit entries.
func (d *SMPData) Word(i int) uint16 { return binary.BigEndian.Uint16(d[2*i:]) }

// SetWord sets entry i of a table of 16-bit entries.
func (d *SMPData) SetWord(i int, v uint16) { binary.BigEndian.PutUint16(d[2*i:], v) }

// NodeInfo describes a node, as seen through one of its ports.
type NodeInfo struct {
	Type                           ib.NodeType
	Ports, LocalPort               ib.PortNum
	SystemGUID, NodeGUID, PortGUID ib.GUID
	PartitionCap, DeviceID         uint16
	VendorID                       uint32
}

// Put encodes the attribute.
func (n *NodeInfo) Put(d *SMPData) {
	be := binary.BigEndian
	*d = SMPData{1, 1, uint8(n.Type), uint8(n.Ports)}
	be.PutUint64(d[4:], uint64(n.SystemGUID))
	be.PutUint64(d[12:], uint64(n.NodeGUID))
	be.PutUint64(d[20:], uint64(n.PortGUID))
	be.PutUint16(d[28:], n.PartitionCap)
	be.PutUint16(d[30:], n.DeviceID)
	be.PutUint32(d[36:], uint32(n.LocalPort)<<24|n.VendorID)
}

// NodeInfo decodes the attribute.
func (d *SMPData) NodeInfo() NodeInfo {
	be := binary.BigEndian
	return NodeInfo{
		Type: ib.NodeType(d[2]), Ports: ib.PortNum(d[3]), LocalPort: ib.PortNum(d[36]),
		SystemGUID: ib.GUID(be.Uint64(d[4:])), NodeGUID: ib.GUID(be.Uint64(d[12:])), PortGUID: ib.GUID(be.Uint64(d[20:])),
		PartitionCap: be.Uint16(d[28:]), DeviceID: be.Uint16(d[30:]), VendorID: be.Uint32(d[36:]) & 0xffffff,
	}
}

// SwitchInfo describes a switch's forwarding tables.
type SwitchInfo struct {
	LinearCap, MulticastCap uint16
	LinearTop               ib.LID
}

// Put encodes the attribute.
func (s *SwitchInfo) Put(d *SMPData) {
	*d = SMPData{}
	d.SetWord(0, s.LinearCap)
	d.SetWord(2, s.MulticastCap)
	d.SetWord(3, uint16(s.LinearTop))
}

// SwitchInfo decodes the attribute.
func (d *SMPData) SwitchInfo() SwitchInfo {
	return SwitchInfo{LinearCap: d.Word(0), MulticastCap: d.Word(2), LinearTop: ib.LID(d.Word(3))}
}

// PortInfo is a port's state and settings. In a Set, a zero State leaves the
// state as it is.
type PortInfo struct {
	Prefix                         ib.SubnetPrefix
	LID, SMLID                     ib.LID
	LMC                            ib.LMC
	SMSL                           ib.SL
	Caps                           ib.PortCaps
	LocalPort                      ib.PortNum
	Rate                           ib.Rate // encoded only
	State                          ib.PortState
	Phys                           ib.PhysState
	NeighborMTU, MTUCap            ib.MTU
	PKeyViolations, QKeyViolations uint16
	GUIDCap, SubnetTimeout         uint8
}

// Put encodes the attribute, with the active width and speed as the only ones
// supported and enabled, and one data VL.
func (p *PortInfo) Put(d *SMPData) {
	be := binary.BigEndian
	*d = SMPData{}
	be.PutUint64(d[8:], uint64(p.Prefix))
	be.PutUint16(d[16:], uint16(p.LID))
	be.PutUint16(d[18:], uint16(p.SMLID))
	be.PutUint32(d[20:], uint32(p.Caps))
	var width, speed, extended uint8
	if p.Rate != (ib.Rate{}) {
		width, speed = p.Rate.Width.Code(), min(p.Rate.Speed, ib.QDR).Code()
		extended = p.Rate.Speed.Code() >> ib.FDR
	}
	d[28], d[29], d[30], d[31] = uint8(p.LocalPort), width, width, width
	d[32] = speed<<4 | uint8(p.State)
	d[33] = uint8(p.Phys)<<4 | uint8(ib.PhysPolling)
	d[34] = uint8(p.LMC)
	d[35] = speed<<4 | speed
	d[36] = uint8(p.NeighborMTU)<<4 | uint8(p.SMSL)
	d[37], d[43] = 1<<4, 1<<4
	d[41] = uint8(p.MTUCap)
	be.PutUint16(d[46:], p.PKeyViolations)
	be.PutUint16(d[48:], p.QKeyViolations)
	d[50], d[51] = p.GUIDCap, p.SubnetTimeout
	d[62], d[63] = extended<<4|extended, extended
}

// PortInfo decodes the attribute.
func (d *SMPData) PortInfo() PortInfo {
	be := binary.BigEndian
	return PortInfo{
		Prefix: ib.SubnetPrefix(be.Uint64(d[8:])),
		LID:    ib.LID(be.Uint16(d[16:])), SMLID: ib.LID(be.Uint16(d[18:])), LMC: ib.LMC(d[34] & 7), SMSL: ib.SL(d[36] & 0xf),
		Caps: ib.PortCaps(be.Uint32(d[20:])), LocalPort: ib.PortNum(d[28]),
		State: ib.PortState(d[32] & 0xf), Phys: ib.PhysState(d[33] >> 4),
		NeighborMTU: ib.MTU(d[36] >> 4), MTUCap: ib.MTU(d[41] & 0xf),
		PKeyViolations: be.Uint16(d[46:]), QKeyViolations: be.Uint16(d[48:]),
		GUIDCap: d[50], SubnetTimeout: d[51] & 0x1f,
	}
}
