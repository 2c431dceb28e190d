package ib

import "fmt"

// WROpcode says what a send request does. Like the other enumerations here, it
// has the values that Linux's verbs give it.
type WROpcode uint32

// The opcodes.
const (
	OpWrite WROpcode = iota
	OpWriteImm
	OpSend
	OpSendImm
	OpRead
	OpCompareSwap
	OpFetchAdd
	OpLocalInvalidate
	OpBind
	OpSendInvalidate
	OpAtomicWrite WROpcode = 15
)

func (op WROpcode) String() string {
	switch op {
	case OpWrite:
		return "RDMA write"
	case OpWriteImm:
		return "RDMA write with immediate"
	case OpSend:
		return "send"
	case OpSendImm:
		return "send with immediate"
	case OpSendInvalidate:
		return "send with invalidate"
	case OpRead:
		return "RDMA read"
	case OpCompareSwap:
		return "compare and swap"
	case OpFetchAdd:
		return "fetch and add"
	case OpAtomicWrite:
		return "atomic write"
	case OpLocalInvalidate:
		return "local invalidate"
	case OpBind:
		return "bind"
	}
	return fmt.Sprintf("opcode %d", uint32(op))
}

// IsAtomic reports whether the opcode is one of the two atomics that return a value.
func (op WROpcode) IsAtomic() bool { return op == OpCompareSwap || op == OpFetchAdd }

// SendFlags modify a send request.
type SendFlags uint32

// The flags.
const (
	SendFence SendFlags = 1 << iota
	SendSignaled
	SendSolicited
	SendInline
)

// SGE is one scatter/gather element.
type SGE struct {
	Addr Addr
	Len  uint32
	LKey Key
}

// WRID is the caller's name for a work request.
type WRID uint64

// SendWR is a request on a send queue.
type SendWR struct {
	ID     WRID
	Op     WROpcode
	Flags  SendFlags
	SGEs   []SGE
	Inline []byte // the data, in place of SGEs, with the Inline flag or OpAtomicWrite
	Imm    Immediate

	RemoteAddr Addr
	RKey       Key // also the key to invalidate, and a window's new key
	CompareAdd uint64
	Swap       uint64

	To   Destination   // for a datagram
	Bind WindowBinding // for OpBind

	// Malformed says why the queue's entry could not be decoded, if it could not.
	Malformed error
}

// Destination addresses a datagram.
type Destination struct {
	AH        AddressHandle
	QPN       QPN
	QKey      QKey
	PKeyIndex uint16 // used on QP1 only
}

// WindowBinding is the part of a region that a window is to open.
type WindowBinding struct {
	Window Key // any key that the window has had
	Region Key
	Addr   Addr
	Len    uint64
	Access Access
}

// RecvWR is a request on a receive queue.
type RecvWR struct {
	ID        WRID
	SGEs      []SGE
	Malformed error
}

// Len returns the number of bytes that the request's SGEs and inline data hold.
func (wr *SendWR) Len() uint64 { return TotalLength(wr.SGEs) + uint64(len(wr.Inline)) }

// TotalLength returns the number of bytes in a scatter/gather list.
func TotalLength(sges []SGE) (n uint64) {
	for _, s := range sges {
		n += uint64(s.Len)
	}
	return n
}

// Immediate is the four bytes of immediate data, in the order sent.
type Immediate [4]byte
