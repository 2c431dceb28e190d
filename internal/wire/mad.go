package wire

import (
	"encoding/binary"
	"fmt"
)

// MADSize is the length of every management datagram.
const MADSize = 256

// Class is a management class.
type Class uint8

// The classes.
const (
	ClassSubnet      Class = 0x01
	ClassDirected    Class = 0x81
	ClassAdmin       Class = 0x03
	ClassPerformance Class = 0x04
	ClassConnection  Class = 0x07
)

// IsSMP reports whether the class belongs to QP0.
func (c Class) IsSMP() bool { return c == ClassSubnet || c == ClassDirected }

// Method says what a datagram asks.
type Method uint8

// The methods that all classes share.
const (
	MethodGet     Method = 0x01
	MethodSet     Method = 0x02
	MethodSend    Method = 0x03
	MethodTrap    Method = 0x05
	MethodReport  Method = 0x06
	MethodRepress Method = 0x07
	MethodGetResp Method = 0x81
	// ResponseBit is set in the method of a response.
	ResponseBit Method = 0x80
)

// IsResponse reports whether the method answers a request.
func (m Method) IsResponse() bool { return m&ResponseBit != 0 || m == MethodRepress }

// response returns the method that answers m.
func (m Method) response() Method {
	switch m {
	case MethodSet:
		return MethodGetResp
	case MethodTrap:
		return MethodRepress
	default:
		return m | ResponseBit
	}
}

// Status is the outcome of a request (IBA 13.4.7).
type Status uint16

// The statuses that all classes share.
const (
	StatusOK           Status = 0
	StatusBadVersion   Status = 1 << 2
	StatusBadMethod    Status = 2 << 2
	StatusBadAttribute Status = 3 << 2
	StatusBadValue     Status = 7 << 2
)

// Attribute says what a datagram is about.
type Attribute uint16

// TID ties a response to its request.
type TID uint64

// MAD is a management datagram (IBA 13.4.2). A *MAD aliases its buffer.
type MAD [MADSize]byte

// ParseMAD checks a datagram's length and base version.
func ParseMAD(b []byte) (*MAD, error) {
	if len(b) != MADSize {
		return nil, fmt.Errorf("a MAD has %d bytes, not %d", MADSize, len(b))
	}
	if b[0] != 1 {
		return nil, fmt.Errorf("MAD base version %d is unknown", b[0])
	}
	return (*MAD)(b), nil
}

// NewMAD returns a request of class version 1.
func NewMAD(class Class, method Method, attr Attribute, modifier uint32) *MAD {
	m := &MAD{1, uint8(class), 1, uint8(method)}
	binary.BigEndian.PutUint16(m[16:], uint16(attr))
	binary.BigEndian.PutUint32(m[20:], modifier)
	return m
}

// Class returns the management class.
func (m *MAD) Class() Class { return Class(m[1]) }

// ClassVersion returns the version of the class.
func (m *MAD) ClassVersion() uint8 { return m[2] }

// Method returns the method.
func (m *MAD) Method() Method { return Method(m[3]) }

// SetMethod sets the method.
func (m *MAD) SetMethod(method Method) { m[3] = uint8(method) }

// Status returns the status, without a directed-route SMP's direction bit.
func (m *MAD) Status() Status {
	s := Status(binary.BigEndian.Uint16(m[4:]))
	if m.Class() == ClassDirected {
		s &^= directionBit
	}
	return s
}

// TID returns the transaction id.
func (m *MAD) TID() TID { return TID(binary.BigEndian.Uint64(m[8:])) }

// SetTID sets the transaction id.
func (m *MAD) SetTID(id TID) { binary.BigEndian.PutUint64(m[8:], uint64(id)) }

// Attribute returns the attribute id.
func (m *MAD) Attribute() Attribute { return Attribute(binary.BigEndian.Uint16(m[16:])) }

// Modifier returns the attribute modifier, whose meaning the attribute gives.
func (m *MAD) Modifier() uint32 { return binary.BigEndian.Uint32(m[20:]) }

// Answer turns a request into its response.
func (m *MAD) Answer(s Status) {
	if m.Class() == ClassDirected {
		s |= directionBit
	}
	m.SetMethod(m.Method().response())
	binary.BigEndian.PutUint16(m[4:], uint16(s))
}
