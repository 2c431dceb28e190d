package wire

import "github.com/verbena-ib/verbena/internal/ib"

// The SA's records of the ports' lane tables.
const (
	AttrSLToVLRecord      Attribute = 0x13
	AttrArbitrationRecord Attribute = 0x36
)

// SLToVLRecord is an SLtoVLMappingTableRecord. Only a switch's has port numbers.
type SLToVLRecord struct {
	LID     ib.LID
	In, Out ib.PortNum
	Table   SLToVLTable
}

// The components of an SLToVLRecord that follow its LID.
const (
	SLToVLIn ComponentMask = 2 << iota
	SLToVLOut
)

func (r *SLToVLRecord) layout(c *coder) {
	field(c, &r.LID, 16)
	field(c, &r.In, 8)
	field(c, &r.Out, 8)
	c.reserved(32)
	r.Table.layout(c)
}

// ArbitrationRecord is a VLArbitrationTableRecord: one block of a port's arbitration tables.
type ArbitrationRecord struct {
	LID   ib.LID
	Port  ib.PortNum
	Index uint8 // 1 and 2 are the low-priority table, and 3 and 4 the high-priority one
	Block ArbitrationBlock
}

// The components of an ArbitrationRecord that follow its LID.
const (
	ArbitrationPort ComponentMask = 2 << iota
	ArbitrationIndex
)

func (r *ArbitrationRecord) layout(c *coder) {
	field(c, &r.LID, 16)
	field(c, &r.Port, 8)
	field(c, &r.Index, 8)
	c.reserved(32)
	r.Block.layout(c)
}
