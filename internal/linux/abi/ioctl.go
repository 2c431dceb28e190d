// Package abi has the layouts of Linux's uverbs interface. Each type names its
// C original, and is encoded with encoding/binary in the machine's byte order.
package abi

import "github.com/verbena-ib/verbena/internal/ib"

// VerbsIoctl is RDMA_VERBS_IOCTL.
const VerbsIoctl = 0xc0181b01

// Method is an object id and a method id.
type Method struct{ Object, ID uint16 }

// The objects, and their methods, that are served.
const (
	ObjectDevice        = 0
	MethodInvokeWrite   = 0
	MethodQueryGIDTable = 5
	MethodQueryGIDEntry = 6

	ObjectMR       = 7
	MethodAdviseMR = 2
)

// IoctlHeader is struct ib_uverbs_ioctl_hdr.
type IoctlHeader struct {
	Length    uint16
	Method    Method
	Attrs     uint16
	Reserved1 uint64
	Driver    uint32
	Reserved2 uint32
}

// AttrID numbers the attributes of one method.
type AttrID uint16

// The attributes of MethodInvokeWrite.
const (
	AttrCoreIn AttrID = iota
	AttrCoreOut
	AttrWriteCommand
	AttrDriverIn  AttrID = 0x1000
	AttrDriverOut AttrID = 0x1001
)

// The attributes of the query of one GID.
const (
	AttrGIDPort AttrID = iota
	AttrGIDIndex
	AttrGIDFlags
	AttrGIDEntry
)

// The attributes of the query of the GID table.
const (
	AttrTableEntrySize AttrID = iota
	AttrTableFlags
	AttrTableEntries
	AttrTableCount
)

// The attributes of MethodAdviseMR.
const (
	AttrAdvisePD AttrID = iota
	AttrAdvice
	AttrAdviseFlags
	AttrAdviseSGEs
)

// AttrMandatory is the flag of an attribute that may not be ignored.
const AttrMandatory = 1

// Attr is struct ib_uverbs_attr. An input of up to eight bytes lies in Data itself.
type Attr struct {
	ID         AttrID
	Len, Flags uint16
	_          uint16
	Data       uint64
}

// GIDEntry is struct ib_uverbs_gid_entry. Type 0 is InfiniBand.
type GIDEntry struct {
	GID                          ib.GID
	Index, Port, Type, Interface uint32
}

// AsyncEvent is struct ib_uverbs_async_event_desc.
type AsyncEvent struct {
	Element Cookie // or a port number
	Type    uint32
	_       uint32
}

// MapInfo is the rxe provider's struct mminfo: where to map a queue from.
type MapInfo struct {
	Offset uint64
	Size   uint32
	_      uint32
}
