package ib

import "fmt"

// WROpcode says what a send work request does (enum ibv_wr_opcode).
type WROpcode uint32

// The opcodes of send work requests. OpLocalInvalidate and OpBind send no packet.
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

// String names the operation in words.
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

// SendFlags modify a send work request (enum ibv_send_flags).
type SendFlags uint32

// The send flags.
const (
	SendFence     SendFlags = 1 << iota // start only after earlier RDMA reads and atomics complete
	SendSignaled                        // make a completion on success too
	SendSolicited                       // raise a solicited event at the receiver
	SendInline                          // copy the data at once, so it needs no L_Key
)

// SGE is a scatter/gather element (struct ibv_sge): a range of a local memory region.
type SGE struct {
	Addr Addr
	Len  uint32
	LKey Key
}

// WRID is a wr_id: a value of the consumer's choice, which the request's completion returns.
type WRID uint64

// SendWR is a work request on a send queue (struct ibv_send_wr).
type SendWR struct {
	ID     WRID
	Op     WROpcode
	Flags  SendFlags
	SGEs   []SGE
	Inline []byte // the data, in place of SGEs, with SendInline or OpAtomicWrite
	Imm    Immediate

	RemoteAddr Addr
	RKey       Key    // also the key to invalidate, and a window's new key
	CompareAdd uint64 // what OpCompareSwap compares with, or OpFetchAdd adds
	Swap       uint64

	To   Destination   // for a datagram
	Bind WindowBinding // for OpBind

	// Malformed says why the queue's entry could not be decoded, if it could not.
	Malformed error
}

// Destination addresses a datagram: the wr.ud part of struct ibv_send_wr.
type Destination struct {
	AH        AddressHandle
	QPN       QPN
	QKey      QKey
	PKeyIndex uint16 // used on QP1 only
}

// WindowBinding is the range of a memory region that a window is to be bound to, with the access
// that it gives (struct ibv_mw_bind_info).
type WindowBinding struct {
	Window Key // any key that the window has had
	Region Key
	Addr   Addr
	Len    uint64
	Access Access
}

// RecvWR is a work request on a receive queue or an SRQ (struct ibv_recv_wr).
type RecvWR struct {
	ID        WRID
	SGEs      []SGE
	Malformed error // as in SendWR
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

// Immediate is the four bytes of immediate data that a send or an RDMA write can deliver in the
// receiver's completion, in the order sent.
type Immediate [4]byte
