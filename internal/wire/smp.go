package wire

import (
	"encoding/binary"

	"github.com/verbena-ib/verbena/internal/ib"
)

// directionBit is the D bit in the status of a directed-route SMP. It is set on the way back.
const directionBit Status = 0x8000

// MaxHops is the length of the longest directed route.
const MaxHops = 63

// SMP is a subnet management packet (IBA 14.2.1). One of ClassSubnet is routed by LID, like any
// packet. One of ClassDirected lists the ports that it is to leave by, so it needs no LIDs and no
// forwarding tables. The fields of the route have meaning only in that class.
type SMP MAD

// The offsets of an SMP's own fields.
const (
	hopPointerAt  = 6
	hopCountAt    = 7
	mkeyAt        = 24
	drSLIDAt      = 32
	drDLIDAt      = 34
	smpDataAt     = 64
	initialPathAt = 128 // a port for each hop; entry 0 is unused
	returnPathAt  = 192 // likewise
)

// NewDirectedSMP returns a request that leaves by the given ports in turn, at most MaxHops of
// them.
func NewDirectedSMP(method Method, attr Attribute, modifier uint32, path []ib.PortNum) *SMP {
	s := (*SMP)(NewMAD(ClassDirected, method, attr, modifier))
	s[hopCountAt] = uint8(len(path))
	binary.BigEndian.PutUint16(s[drSLIDAt:], uint16(ib.PermissiveLID))
	binary.BigEndian.PutUint16(s[drDLIDAt:], uint16(ib.PermissiveLID))
	for i, port := range path {
		s[initialPathAt+1+i] = uint8(port)
	}
	return s
}

// MAD returns the same datagram, for its common header.
func (s *SMP) MAD() *MAD { return (*MAD)(s) }

// Data returns the 64 bytes that hold the attribute.
func (s *SMP) Data() *Block { return (*Block)(s[smpDataAt:]) }

// MKey returns the management key.
func (s *SMP) MKey() ib.MKey { return ib.MKey(binary.BigEndian.Uint64(s[mkeyAt:])) }

// SetMKey sets the management key.
func (s *SMP) SetMKey(key ib.MKey) { binary.BigEndian.PutUint64(s[mkeyAt:], uint64(key)) }

// Returning reports whether the SMP is on its way back.
func (s *SMP) Returning() bool { return Status(s[statusAt])<<8&directionBit != 0 }

// HopPointer returns how far along its route the SMP is.
func (s *SMP) HopPointer() int { return int(s[hopPointerAt]) }

// SetHopPointer moves the SMP along its route.
func (s *SMP) SetHopPointer(hop int) { s[hopPointerAt] = uint8(hop) }

// HopCount returns the length of the route.
func (s *SMP) HopCount() int { return int(s[hopCountAt]) }

// DirectedSLID returns DrSLID, which is the permissive LID unless the route begins with a
// LID-routed part.
func (s *SMP) DirectedSLID() ib.LID { return ib.LID(binary.BigEndian.Uint16(s[drSLIDAt:])) }

// DirectedDLID returns DrDLID, which is the permissive LID unless the route ends with a LID-routed
// part.
func (s *SMP) DirectedDLID() ib.LID { return ib.LID(binary.BigEndian.Uint16(s[drDLIDAt:])) }

// OutPort returns the port by which a hop, from 1 to MaxHops, leaves: its entry in InitialPath.
func (s *SMP) OutPort(hop int) ib.PortNum { return ib.PortNum(s[initialPathAt+hop]) }

// InPort returns the port by which a hop arrived: its entry in ReturnPath.
func (s *SMP) InPort(hop int) ib.PortNum { return ib.PortNum(s[returnPathAt+hop]) }

// SetInPort records the port by which a hop arrived.
func (s *SMP) SetInPort(hop int, port ib.PortNum) { s[returnPathAt+hop] = uint8(port) }
