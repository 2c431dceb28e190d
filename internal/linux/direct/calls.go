//go:build linux

package direct

// This file defines the calls of the data path that the library passes to the engine: all of them on a
// sanitized fabric, and those for which a fault may be set. Its other half is preload/lib/calls.h.

import (
	"unsafe"

	"github.com/verbena-ib/verbena/internal/ib"
)

// checks says which calls the engine wants to hear of.
type checks uint32

const (
	faultsSet checks = 1 << iota
	sanitized
)

// SetFaults says whether posts and polls are to ask the engine if they fail.
func (d *Device) SetFaults(set bool) {
	if set {
		d.tables.Checks.Or(uint32(faultsSet))
	} else {
		d.tables.Checks.And(^uint32(faultsSet))
	}
}

// SetSanitized has the library tell of every post and wait. It must come before the library attaches.
func (d *Device) SetSanitized() { d.tables.Checks.Or(uint32(sanitized)) }

// CallRequest is the number of the library's ioctl whose argument is a Call. It is
// _IOWR(RDMA_IOCTL_MAGIC, 0xf1, Call). The system call's next argument is the device's Serial.
const CallRequest = 0xc0001bf1 | uint32(unsafe.Sizeof(Call{}))<<16

// CallOp is what a program is doing.
type CallOp uint32

// These are the calls.
const (
	// CallStart announces the library to the sanitizer. Data is the address of a memcheck.Tools.
	CallStart CallOp = iota
	// CallPostSend and CallPollCQ only ask whether the call is to fail.
	CallPostSend
	// CallPostRecv and CallPostSRQRecv ask that too, and have the stack of the next receives that are
	// posted to the queue of a Handle.
	CallPostRecv
	CallPostSRQRecv
	CallPollCQ
	// CallAdmitSome and CallAdmitAllOrNone are the doorbell of a sanitized QP. They give the Count of
	// requests that have been refused.
	CallAdmitSome
	CallAdmitAllOrNone
	// CallWait says that the thread waits for completions. It gives a Count of 1 if the next wait is
	// wanted too, even without a post before it.
	CallWait
	// CallUnmapped has the stack of the call during which the thread got UnmappedSignal. Its Count is
	// that call's errno, or 0.
	CallUnmapped
	// CallWritten gives the Count of memcheck.Ranges, at most MaxRanges, that it has stored at Data.
	CallWritten
	// CallArmedLate says that the CQ of a Handle may have had a completion between its last poll and its arming.
	CallArmedLate
)

// These limit a Call.
const (
	MaxFrames = 32
	MaxRanges = 64
)

// Call is one of a program's calls.
type Call struct {
	Op     CallOp
	Handle Handle
	Count  int32
	Depth  uint32 // so many of Frames are return addresses
	Data   ib.Addr
	Frames [MaxFrames]ib.Addr
}

// CountOffset is where a Call has its only answer.
const CountOffset = ib.Addr(unsafe.Offsetof(Call{}.Count))

// Stack returns the call's return addresses, innermost first.
func (c *Call) Stack() []ib.Addr { return c.Frames[:min(c.Depth, MaxFrames)] }

// envelope is what goes with each of libibverbs' commands. Only the stack of its Call counts.
type envelope struct {
	Notice Notice
	Call   Call
}

// CallOffset is where a command's Call is, from the address of its Notice.
const CallOffset = ib.Addr(unsafe.Offsetof(envelope{}.Call))
