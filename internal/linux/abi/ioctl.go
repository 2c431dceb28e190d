package abi

import "github.com/verbena-ib/verbena/internal/ib"

// VerbsIoctl is RDMA_VERBS_IOCTL, the one ioctl of uverbsN. Its argument is an IoctlHeader,
// followed by as many Attrs as the header says.
const VerbsIoctl = 0xc0181b01

// Method selects what an ioctl does: a type of object, and one of its methods.
type Method struct {
	Object uint16 `c:"object_id"`
	ID     uint16 `c:"method_id"`
}

// These are the objects (UVERBS_OBJECT_*) and methods (UVERBS_METHOD_*) that Verbena serves.
const (
	ObjectDevice        = 0
	MethodInvokeWrite   = 0
	MethodGetContext    = 3
	MethodQueryGIDTable = 5
	MethodQueryGIDEntry = 6

	ObjectMR       = 7
	MethodAdviseMR = 2

	ObjectAsyncEvent      = 16
	MethodAllocAsyncEvent = 0
)

// IoctlHeader is struct ib_uverbs_ioctl_hdr.
type IoctlHeader struct {
	Length    uint16 `c:"length"`
	Method    Method
	Attrs     uint16 `c:"num_attrs"`
	Reserved1 uint64 `c:"reserved1"`
	Driver    uint32 `c:"driver_id"`
	Reserved2 uint32 `c:"reserved2"`
}

// AttrID identifies an attribute, which is an argument or a result, within its method.
type AttrID uint16

// These are the attributes of MethodInvokeWrite. The core parts of a command and its response are
// the same for all drivers. The driver parts (UVERBS_ATTR_UHW_IN and _OUT) are rxe's own.
const (
	AttrCoreIn AttrID = iota
	AttrCoreOut
	AttrWriteCommand
	AttrDriverIn  AttrID = 0x1000
	AttrDriverOut AttrID = 0x1001
)

// These are the attributes of MethodGetContext.
const (
	AttrCompVectors AttrID = iota
	AttrCoreSupport
)

// SupportsOptionalMRAccess is a bit of AttrCoreSupport. It has libibverbs pass on the optional access flags of a
// region, such as relaxed ordering.
const SupportsOptionalMRAccess = 1

// AttrAsyncEventFD is the attribute of MethodAllocAsyncEvent, whose Data becomes a new descriptor.
const AttrAsyncEventFD AttrID = 0

// These are the attributes of MethodQueryGIDEntry.
const (
	AttrGIDPort AttrID = iota
	AttrGIDIndex
	AttrGIDFlags
	AttrGIDEntry
)

// These are the attributes of MethodQueryGIDTable.
const (
	AttrTableEntrySize AttrID = iota
	AttrTableFlags
	AttrTableEntries
	AttrTableCount
)

// These are the attributes of MethodAdviseMR.
const (
	AttrAdvisePD AttrID = iota
	AttrAdvice
	AttrAdviseFlags
	AttrAdviseSGEs
)

// AttrMandatory is UVERBS_ATTR_F_MANDATORY: a kernel that does not know the attribute must
// refuse the ioctl.
const AttrMandatory = 1

// Attr is struct ib_uverbs_attr. Data points to Len bytes, except that an input of up to eight
// bytes is held in Data itself.
type Attr struct {
	ID    AttrID `c:"attr_id"`
	Len   uint16 `c:"len"`
	Flags uint16 `c:"flags"`
	_     uint16 // attr_data
	Data  uint64 `c:"data"`
}

// GIDEntry is struct ib_uverbs_gid_entry.
type GIDEntry struct {
	GID       ib.GID `c:"gid"`
	Index     uint32 `c:"gid_index"`
	Port      uint32 `c:"port_num"`
	Type      uint32 `c:"gid_type"` // 0 for InfiniBand
	Interface uint32 `c:"netdev_ifindex"`
}

// AsyncEvent is struct ib_uverbs_async_event_desc.
type AsyncEvent struct {
	Element Cookie `c:"element"` // or a port number
	Type    uint32 `c:"event_type"`
	_       uint32
}

// MapInfo is rxe's struct mminfo, which tells the provider what to mmap to reach a queue.
type MapInfo struct {
	Offset uint64 `c:"offset"`
	Size   uint32 `c:"size"`
	_      uint32
}
