// Package mad sends and receives management datagrams (MADs), as libibumad and libibmad do.
//
// A [Client] sends requests, and has typed queries for nodes, ports, counters and paths. A
// [Server] answers the requests of one management class. On a real machine both need the right
// to open /dev/infiniband/umad*. Errors are of the type *verbs.Error.
package mad

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
	coremad "github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
	"github.com/verbena-ib/verbena/verbs"
)

type (
	// Class is a management class, which says what kind of agent a datagram is for.
	Class uint8
	// Method is the operation that a datagram asks for. A response has the bit 0x80 set.
	Method uint8
	// Attribute identifies what a datagram gets or sets. Its meaning depends on the class.
	Attribute uint16
	// Status is the status field of a response. Every value but 0 is an error.
	Status uint16
)

// These are the usual classes and methods. Any other value may be used too.
const (
	ClassSubnet      Class = 0x01 // subnet management, routed by LID
	ClassAdmin       Class = 0x03 // subnet administration
	ClassPerformance Class = 0x04 // performance management

	Get Method = 0x01
	Set Method = 0x02
)

// Error gives the status in hexadecimal.
func (s Status) Error() string { return fmt.Sprintf("the response has status %#x", uint16(s)) }

// Datagram is a MAD: the fields of its common header, and its data. The package takes care of
// the transaction id.
type Datagram struct {
	Class         Class
	Version       uint8 // the class version; 0 means 1
	Method        Method
	Status        Status
	ClassSpecific uint16
	Attribute     Attribute
	Modifier      uint32 // the attribute modifier
	// Data is all that follows the common header, including the class's own header. It has at
	// most 232 bytes, except in a table from the subnet administrator, which arrives whole.
	Data []byte
}

// These are offsets in the common MAD header.
const (
	classVersionOffset  = 2
	statusOffset        = 4
	classSpecificOffset = 6
)

func (d *Datagram) encode() (*wire.MAD, error) {
	m := wire.NewMAD(wire.Class(d.Class), wire.Method(d.Method), wire.Attribute(d.Attribute), d.Modifier)
	m[classVersionOffset] = cmp.Or(d.Version, 1)
	binary.BigEndian.PutUint16(m[statusOffset:], uint16(d.Status))
	binary.BigEndian.PutUint16(m[classSpecificOffset:], d.ClassSpecific)
	data := m[wire.MADHeaderSize:]
	if len(d.Data) > len(data) {
		return nil, cause.Refuse("", syscall.EMSGSIZE,
			"a datagram has room for %d bytes, not %d", len(data), len(d.Data))
	}
	copy(data, d.Data)
	return m, nil
}

func decode(message *coremad.Message) Datagram {
	m := message.MAD()
	dataStart := min(wire.MADHeaderSize, len(message.Bytes))
	return Datagram{
		Class:         Class(m.Class()),
		Version:       m.ClassVersion(),
		Method:        Method(m.Method()),
		Status:        Status(m.Status()),
		ClassSpecific: binary.BigEndian.Uint16(m[classSpecificOffset:]),
		Attribute:     Attribute(m.Attribute()),
		Modifier:      m.Modifier(),
		Data:          slices.Clone(message.Bytes[dataStart:]),
	}
}

// failed wraps an error in a *verbs.Error. It returns nil for nil.
func failed(op string, err error) error {
	if err == nil {
		return nil
	}
	why, kind := backend.Explain(err)
	return &verbs.Error{Op: op, Cause: why, Err: kind}
}

func backendOf(host *verbs.Host) backend.Host { return (*backend.Ref)(host).Host() }

// qpOf returns the QP that carries a class: QP0 for subnet management, and QP1 for the rest.
func qpOf(class wire.Class) ib.QPN {
	if class.IsSMP() {
		return ib.QP0
	}
	return ib.QP1
}
