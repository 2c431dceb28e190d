package wire

import (
	"math"

	"github.com/verbena-ib/verbena/internal/ib"
)

// The performance management attributes for service levels, and for the unit of PortXmitWait.
const (
	AttrPortSamplesControl Attribute = 0x10
	AttrXmitDataSL         Attribute = 0x36
	AttrRcvDataSL          Attribute = 0x37
)

// SLSet is a set of service levels, with SL 0 in its lowest bit.
type SLSet uint16

// Has reports whether an SL is in the set.
func (s SLSet) Has(sl ib.SL) bool { return s>>sl&1 != 0 }

// WordsBySL holds an amount of data for each SL, in words of four bytes.
type WordsBySL [NumSLs]uint64

// DataSL is the attribute PortXmitDataSL or PortRcvDataSL, whose fields saturate at 32 bits.
type DataSL struct {
	Port   ib.PortNum
	Select SLSet // what a Set resets
	Words  WordsBySL
}

func (d *DataSL) layout(c *coder) {
	c.reserved(8)
	field(c, &d.Port, 8)
	field(c, &d.Select, 16)
	for sl, words := range d.Words {
		words = c.number(min(words, math.MaxUint32), 32)
		if c.mode == unpacking {
			d.Words[sl] = words
		}
	}
}

// SamplesControl is the start of the attribute PortSamplesControl. The rest is for taking samples.
type SamplesControl struct {
	Port ib.PortNum
	Tick uint8 // see ib.Speed.TickCode
}

func (s *SamplesControl) layout(c *coder) {
	c.reserved(8) // OpCode
	field(c, &s.Port, 8)
	field(c, &s.Tick, 8)
}
