package wire

import (
	"encoding/binary"

	"github.com/verbena-ib/verbena/internal/ib"
)

// directionBit is the direction bit of a directed-route SMP.
const directionBit Status = 0x8000

// MaxHops is the length of the longest directed route.
const MaxHops = 63

// SMP is a subnet management packet (IBA 14.2.1). The fields of the route have
// meaning only in ClassDirected.
type SMP MAD

// NewDirectedSMP returns a request that leaves by the given ports in turn, of
// which there may be MaxHops.
func NewDirectedSMP(method Method, attr Attribute, modifier uint32, path []ib.PortNum) *SMP {
	s := (*SMP)(NewMAD(ClassDirected, method, attr, modifier))
	s[7] = uint8(len(path))
	binary.BigEndian.PutUint16(s[32:], uint16(ib.PermissiveLID))
	binary.BigEndian.PutUint16(s[34:], uint16(ib.PermissiveLID))
	for i, port := range path {
		s[129+i] = uint8(port)
	}
	return s
}

// MAD returns the same datagram, for its common header.
func (s *SMP) MAD() *MAD { return (*MAD)(s) }

// Data returns the attribute.
func (s *SMP) Data() *Block { return (*Block)(s[64:]) }

// MKey returns the management key.
func (s *SMP) MKey() ib.MKey { return ib.MKey(binary.BigEndian.Uint64(s[24:])) }

// SetMKey sets the management key.
func (s *SMP) SetMKey(key ib.MKey) { binary.BigEndian.PutUint64(s[24:], uint64(key)) }

// Returning reports whether the SMP is on its way back.
func (s *SMP) Returning() bool { return Status(s[4])<<8&directionBit != 0 }

// HopPointer returns how far along its route the SMP is.
func (s *SMP) HopPointer() int { return int(s[6]) }

// SetHopPointer moves the SMP along its route.
func (s *SMP) SetHopPointer(hop int) { s[6] = uint8(hop) }

// HopCount returns the length of the route.
func (s *SMP) HopCount() int { return int(s[7]) }

// DirectedSLID is permissive unless the route begins with a LID-routed part.
func (s *SMP) DirectedSLID() ib.LID { return ib.LID(binary.BigEndian.Uint16(s[32:])) }

// DirectedDLID is permissive unless the route ends with a LID-routed part.
func (s *SMP) DirectedDLID() ib.LID { return ib.LID(binary.BigEndian.Uint16(s[34:])) }

// OutPort returns the port by which a hop, from 1 to MaxHops, leaves.
func (s *SMP) OutPort(hop int) ib.PortNum { return ib.PortNum(s[128+hop]) }

// InPort returns the port by which a hop arrived.
func (s *SMP) InPort(hop int) ib.PortNum { return ib.PortNum(s[192+hop]) }

// SetInPort records the port by which a hop arrived.
func (s *SMP) SetInPort(hop int, port ib.PortNum) { s[192+hop] = uint8(port) }
