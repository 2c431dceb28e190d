package verbs

import (
	"encoding/binary"
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Completion is a work completion (an ibv_wc): the outcome of one request. If the request has
// failed, only ID, QP and Status are valid.
type Completion struct {
	ID     uint64 // the request's ID
	QP     QPN    // the local QP
	Status Status
	// Received is set if the request was a receive.
	Received bool
	// Op is, for a receive, the operation that the peer posted. Otherwise it is the request's
	// own without its immediate data or invalidation, so OpSendImm completes as OpSend.
	Op Op
	// Len is, for a receive, the number of bytes that were received or that the peer has written.
	// On a UD QP it includes the GRHSize bytes that the buffer starts with.
	Len         int
	Imm         uint32 // the immediate data of a received OpSendImm or OpWriteImm
	Invalidated RKey   // the key that a received OpSendInvalidate has invalidated
	FromLID     LID    // the port that sent a datagram
	FromQP      QPN    // the QP that sent a datagram; see also QP.ReplyTo

	// These are the rest of what PathBack needs.
	sl       ib.SL
	pathBits uint8
	hasGRH   bool

	cause string // of a failure, if the back end knows it
}

// Err returns nil if the request has succeeded, and otherwise an [*Error] that wraps its Status.
func (c *Completion) Err() error {
	if c.Status == Success {
		return nil
	}
	why := c.Status.Error()
	if c.cause != "" {
		why += ": " + c.cause
	}
	return &Error{Op: fmt.Sprintf("request %d on QP %v", c.ID, c.QP), Cause: why, Err: c.Status}
}

// set converts a back end's completion.
func (c *Completion) set(wc *ib.WC) {
	*c = Completion{ID: uint64(wc.ID), QP: QPN(wc.QP), Status: Status(wc.Status)}
	if wc.Op < ib.WCRecv {
		c.Op = completedOp(wc.Op)
		return
	}
	c.Received = true
	c.Len = int(wc.Len)
	c.FromLID = LID(wc.SLID)
	c.FromQP = QPN(wc.SrcQP)
	c.sl = wc.SL
	c.pathBits = wc.PathBits
	c.hasGRH = wc.Flags&ib.WCWithGRH != 0
	switch {
	case wc.Flags&ib.WCWithInvalidate != 0:
		c.Op = OpSendInvalidate
		c.Invalidated = RKey(wc.Invalidated)
	case wc.Op == ib.WCRecvWriteImm:
		c.Op = OpWriteImm
		c.Imm = binary.BigEndian.Uint32(wc.Imm[:])
	case wc.Flags&ib.WCWithImm != 0:
		c.Op = OpSendImm
		c.Imm = binary.BigEndian.Uint32(wc.Imm[:])
	}
}

// completedOp converts the opcode of a send queue's completion.
func completedOp(op ib.WCOpcode) Op {
	switch op {
	case ib.WCWrite:
		return OpWrite
	case ib.WCRead:
		return OpRead
	case ib.WCCompareSwap:
		return OpCompareSwap
	case ib.WCFetchAdd:
		return OpFetchAdd
	case ib.WCBind:
		return OpBind
	case ib.WCLocalInvalidate:
		return OpInvalidate
	default:
		return OpSend
	}
}

// Status is the status of a completion. Every value but Success is an error.
type Status uint32

// These are the usual statuses. They have the values of ibv_wc_status, and an adapter may give
// any other of those.
const (
	Success               Status = 0
	LocalLengthError      Status = 1  // the message is too long for the buffer or the port
	LocalQPError          Status = 2  // the request is not valid on this QP
	LocalProtectionError  Status = 4  // a span's region does not allow the access
	Flushed               Status = 5  // the QP had already failed
	BindError             Status = 6  // the window could not be bound
	RemoteInvalidRequest  Status = 9  // the peer found the request invalid, or too long for its buffer
	RemoteAccessError     Status = 10 // the R_Key, the range or the access rights are wrong
	RemoteOperationError  Status = 11 // the peer could not carry the request out
	RetriesExceeded       Status = 12 // the peer did not answer
	ReceiverNotReadyError Status = 13 // the peer had no receive posted, and the RNR retries ran out
)

// Error returns the status's name in libibverbs, without the prefix IBV_WC_.
func (s Status) Error() string {
	if status := ib.WCStatus(s); status <= ib.WCGeneralErr && status.String() != "" {
		return status.String()
	}
	return fmt.Sprintf("status %d", uint32(s))
}
