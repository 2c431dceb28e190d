package wire

import "github.com/verbena-ib/verbena/internal/ib"

// AttrVLArbitrationTable is the subnet management attribute whose blocks are ArbitrationBlocks.
const AttrVLArbitrationTable Attribute = 0x18

// NumSLs is the number of service levels.
const NumSLs = int(ib.MaxSL) + 1

// DataVLs is a number of data VLs, as PortInfo's VLCap and OperationalVLs encode it.
type DataVLs uint8

// The numbers of data VLs that Verbena's ports can operate.
const (
	OneVL DataVLs = iota + 1
	TwoVLs
	FourVLs
	EightVLs
)

// Last returns the highest of the VLs, for a value from OneVL to EightVLs.
func (n DataVLs) Last() VL { return 1<<(n-1) - 1 }

// SLToVLTable is the attribute SLtoVLMappingTable (IBA 14.2.5.8): the VL of each SL.
type SLToVLTable [NumSLs]VL

func (t *SLToVLTable) layout(c *coder) {
	for sl := range t {
		field(c, &t[sl], 4)
	}
}

// ArbitrationEntry gives a VL a turn on the link.
type ArbitrationEntry struct {
	VL     VL
	Weight uint8 // in units of 64 bytes; an entry with 0 is skipped
}

// ArbitrationBlock is one block of the attribute VLArbitrationTable (IBA 14.2.5.9).
type ArbitrationBlock [32]ArbitrationEntry

func (b *ArbitrationBlock) layout(c *coder) {
	for i := range b {
		c.reserved(4)
		field(c, &b[i].VL, 4)
		field(c, &b[i].Weight, 8)
	}
}
