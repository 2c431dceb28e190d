package hca

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Opcode says what a send request does. Like the other enumerations here, it
// has the values that Linux's verbs give it.
type Opcode uint32

// The opcodes.
const (
	OpWrite Opcode = iota
	OpWriteImm
	OpSend
	OpSendImm
	OpRead
	OpCompareSwap
	OpFetchAdd
	OpLocalInvalidate
	OpBind
	OpSendInvalidate
	OpAtomicWrite Opcode = 15
)

func (op Opcode) String() string {
	if facts := op.facts(); facts.name != "" {
		return facts.name
	}
	return fmt.Sprintf("opcode %d", uint32(op))
}

// SendFlags modify a send request.
type SendFlags uint32

// The flags.
const (
	Fence SendFlags = 1 << iota
	Signaled
	Solicited
	Inline
)

// SGE is one scatter/gather element.
type SGE struct {
	Addr ib.Addr
	Len  uint32
	LKey ib.Key
}

// WRID is the caller's name for a work request.
type WRID uint64

// SendWR is a request on a send queue.
type SendWR struct {
	ID     WRID
	Op     Opcode
	Flags  SendFlags
	SGEs   []SGE
	Inline []byte // the data, in place of SGEs, with the Inline flag or OpAtomicWrite
	Imm    ib.Immediate

	RemoteAddr ib.Addr
	RKey       ib.Key // also the key to invalidate, and a window's new key
	CompareAdd uint64
	Swap       uint64

	To   Destination // for a datagram
	Bind Binding     // for OpBind

	// Malformed says why the queue's entry could not be decoded, if it could not.
	Malformed error
}

// Destination addresses a datagram.
type Destination struct {
	AH        *AH
	QPN       ib.QPN
	QKey      ib.QKey
	PKeyIndex uint16 // used on QP1 only
}

// Binding is the part of a region that a window is to open.
type Binding struct {
	Window ib.Key // any key that the window has had
	Region ib.Key
	Addr   ib.Addr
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
func (wr *SendWR) Len() uint64 { return totalLength(wr.SGEs) + uint64(len(wr.Inline)) }

func totalLength(sges []SGE) (n uint64) {
	for _, s := range sges {
		n += uint64(s.Len)
	}
	return n
}

// Status is the outcome of a work request.
type Status uint32

// The statuses.
const (
	Success          Status = 0
	LocalLength      Status = 1
	LocalQPOp        Status = 2
	LocalProtection  Status = 4
	Flushed          Status = 5
	BindError        Status = 6
	BadResponse      Status = 7
	LocalAccess      Status = 8
	RemoteInvalid    Status = 9
	RemoteAccess     Status = 10
	RemoteOp         Status = 11
	RetryExceeded    Status = 12
	RNRRetryExceeded Status = 13
	Fatal            Status = 19
	ResponseTimeout  Status = 20
	GeneralError     Status = 21
)

func (s Status) String() string {
	return [...]string{
		Success: "SUCCESS", LocalLength: "LOC_LEN_ERR", LocalQPOp: "LOC_QP_OP_ERR", LocalProtection: "LOC_PROT_ERR",
		Flushed: "WR_FLUSH_ERR", BindError: "MW_BIND_ERR", BadResponse: "BAD_RESP_ERR",
		RemoteInvalid: "REM_INV_REQ_ERR", RemoteAccess: "REM_ACCESS_ERR", RemoteOp: "REM_OP_ERR",
		RetryExceeded: "RETRY_EXC_ERR", RNRRetryExceeded: "RNR_RETRY_EXC_ERR",
		LocalAccess: "LOC_ACCESS_ERR", Fatal: "FATAL_ERR", ResponseTimeout: "RESP_TIMEOUT_ERR", GeneralError: "GENERAL_ERR",
	}[s]
}

// WCOpcode says what kind of request completed.
type WCOpcode uint32

// The kinds of completion.
const (
	WCSend WCOpcode = iota
	WCWrite
	WCRead
	WCCompareSwap
	WCFetchAdd
	WCBind
	WCLocalInvalidate
	WCAtomicWrite  WCOpcode = 9
	WCRecv         WCOpcode = 128
	WCRecvWriteImm WCOpcode = 129
)

// WCFlags say which optional parts a completion has.
type WCFlags uint32

// The flags.
const (
	WithGRH        WCFlags = 1
	WithImm        WCFlags = 2
	WithInvalidate WCFlags = 8
)

// WC is a work completion.
type WC struct {
	ID          WRID
	Status      Status
	Op          WCOpcode
	Len         uint32
	Imm         ib.Immediate
	Invalidated ib.Key
	QP, SrcQP   ib.QPN
	Flags       WCFlags
	PKeyIndex   uint16
	SLID        ib.LID
	SL          ib.SL
	PathBits    uint8
	Port        ib.PortNum
}
