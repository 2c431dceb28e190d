package wire

import (
	"encoding/binary"
	"fmt"
)

// MADSize is the length of every management datagram.
const MADSize = 256

// Class is a management class (MgmtClass), which decides the agent that a MAD goes to.
type Class uint8

// The management classes that Verbena implements.
const (
	ClassSubnet      Class = 0x01 // Subn: subnet management, routed by LID
	ClassDirected    Class = 0x81 // Subn: subnet management, by directed route
	ClassSA          Class = 0x03 // SubnAdm: subnet administration
	ClassPerformance Class = 0x04 // Perf: performance management
	ClassCM          Class = 0x07 // ComMgt: communication management
)

// IsSMP reports whether the class's MADs are subnet management packets, which go to QP0.
func (c Class) IsSMP() bool { return c == ClassSubnet || c == ClassDirected }

// Method is the operation that a MAD performs on its attribute.
type Method uint8

// The methods that all classes share.
const (
	MethodGet     Method = 0x01
	MethodSet     Method = 0x02
	MethodSend    Method = 0x03
	MethodTrap    Method = 0x05
	MethodReport  Method = 0x06
	MethodRepress Method = 0x07 // TrapRepress, the answer to a trap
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
	StatusBadVersion   Status = 1 << 2 // the class or its version is not supported
	StatusBadMethod    Status = 2 << 2 // the method is not supported
	StatusBadAttribute Status = 3 << 2 // the method is not supported for this attribute
	StatusBadValue     Status = 7 << 2 // a field of the attribute, or the modifier, is invalid
)

// Attribute is an AttributeID, which names the structure that a MAD carries. Each class has its
// own numbers.
type Attribute uint16

// TID is a transaction ID, which ties a response to its request.
type TID uint64

// MAD is a management datagram (IBA 13.4.2). A *MAD aliases its buffer.
type MAD [MADSize]byte

// The offsets of the fields in the common MAD header.
const (
	baseVersionAt  = 0
	classAt        = 1
	classVersionAt = 2
	methodAt       = 3
	statusAt       = 4
	tidAt          = 8
	attributeAt    = 16
	modifierAt     = 20
)

// baseVersion is the only version of the MAD format that InfiniBand has.
const baseVersion = 1

// ParseMAD checks a datagram's length and base version.
func ParseMAD(b []byte) (*MAD, error) {
	if len(b) != MADSize {
		return nil, fmt.Errorf("a MAD has %d bytes, not %d", MADSize, len(b))
	}
	if b[baseVersionAt] != baseVersion {
		return nil, fmt.Errorf("MAD base version %d is unknown", b[baseVersionAt])
	}
	return (*MAD)(b), nil
}

// NewMAD returns a request of class version 1.
func NewMAD(class Class, method Method, attr Attribute, modifier uint32) *MAD {
	m := &MAD{
		baseVersionAt:  baseVersion,
		classAt:        uint8(class),
		classVersionAt: 1,
		methodAt:       uint8(method),
	}
	binary.BigEndian.PutUint16(m[attributeAt:], uint16(attr))
	binary.BigEndian.PutUint32(m[modifierAt:], modifier)
	return m
}

// Class returns the management class.
func (m *MAD) Class() Class { return Class(m[classAt]) }

// ClassVersion returns the version of the class.
func (m *MAD) ClassVersion() uint8 { return m[classVersionAt] }

// Method returns the method.
func (m *MAD) Method() Method { return Method(m[methodAt]) }

// SetMethod sets the method.
func (m *MAD) SetMethod(method Method) { m[methodAt] = uint8(method) }

// Status returns the status, without a directed-route SMP's direction bit.
func (m *MAD) Status() Status {
	s := Status(binary.BigEndian.Uint16(m[statusAt:]))
	if m.Class() == ClassDirected {
		s &^= directionBit
	}
	return s
}

// TID returns the transaction id.
func (m *MAD) TID() TID { return TID(binary.BigEndian.Uint64(m[tidAt:])) }

// SetTID sets the transaction id.
func (m *MAD) SetTID(id TID) { binary.BigEndian.PutUint64(m[tidAt:], uint64(id)) }

// Attribute returns the attribute id.
func (m *MAD) Attribute() Attribute { return Attribute(binary.BigEndian.Uint16(m[attributeAt:])) }

// SetAttribute sets the AttributeID.
func (m *MAD) SetAttribute(attr Attribute) { binary.BigEndian.PutUint16(m[attributeAt:], uint16(attr)) }

// Modifier returns the attribute modifier, whose meaning the attribute gives.
func (m *MAD) Modifier() uint32 { return binary.BigEndian.Uint32(m[modifierAt:]) }

// Answer turns a request into its response, in place.
func (m *MAD) Answer(s Status) {
	if m.Class() == ClassDirected {
		s |= directionBit
	}
	m.SetMethod(m.Method().response())
	binary.BigEndian.PutUint16(m[statusAt:], uint16(s))
}
