//go:build linux

package direct

// The types here mirror preload/lib/shared.h, as those of layout.go do.

import (
	"sync/atomic"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// stage says how far the owner of a journal is with a request. docs/direct-path.md has a table.
type stage uint64

const (
	idle stage = iota
	copying
	copied
	pushingRecv
	notifyingRecv
	recvDone
	pushingSend
	notifyingSend
)

// state is a journal's first word. Its upper half is the owner's thread id, or 0.
type state uint64

const (
	stageMask  state = 7
	grantedBit state = 1 << 3
	// These bits count the commits, and wrap. The lowest says which of the two totals is current.
	oneCommit   state = 1 << 4
	commitsMask state = 1<<ownerShift - oneCommit
	ownerShift        = 32
)

func (s state) stage() stage          { return stage(s & stageMask) }
func (s state) granted() bool         { return s&grantedBit != 0 }
func (s state) commits() int          { return int((s & commitsMask) / oneCommit) }
func (s state) owner() procmem.Thread { return procmem.Thread(s >> ownerShift) }
func (s state) hasOwner() bool        { return s.owner() != 0 }

// mayBeInSystemCall reports whether there is an owner, in a stage whose call stores something.
func (s state) mayBeInSystemCall() bool {
	switch s.stage() {
	case idle, copied, recvDone:
		return false
	default:
		return s.hasOwner()
	}
}

// totals is what has been done under a grant. Out is to the peer, and Back from it. Every request
// copies it, so it is kept to 64 bytes.
type totals struct {
	Messages               uint64
	OutPackets, OutWords   uint64
	BackPackets, BackWords uint64
	// These wrap.
	PSNs                   uint32
	RecvEvents, SendEvents uint32 // raised on the two CQs
	Writes, Reads, Atomics uint32
}

// iovec is struct iovec.
type iovec struct {
	Base uint64
	Len  atomic.Uint64
}

// maxBatch is the most requests that the library copies with one call.
const maxBatch = hca.MaxSGEs

// journal is where the library records its progress with a send queue. The program can write
// anything there.
type journal struct {
	State    atomic.Uint64
	Executed atomic.Uint32 // how many requests the last copy has carried out

	// These describe the last request. They are bools in C.
	AtMostOnce               uint8 // it is a write or an atomic
	NeedsRecvWC, NeedsSendWC uint8 // it has those completions
	Solicited                uint8

	Totals  [2]totals
	RecvCQE rxe.CQE
	SendWC  rxe.WC
	Operand uint64 // an atomic's value, on its way from or to the peer

	// These are the arguments of the owner's next system call.
	EventOffset atomic.Uint64          // in the arena, that an event is spliced from
	IOV         [1 + hca.MaxSGEs]iovec // a call starts at the first or at the second

	_ [4]uint64 // to a whole number of cache lines
}

func (j *journal) state() state       { return state(j.State.Load()) }
func (j *journal) isAtMostOnce() bool { return j.AtMostOnce != 0 }

// poison, in an iovec's length or a splice's offset, makes the whole system call fail.
const poison = 1 << 63

// poisonArguments stops a system call that has not begun. One that has cannot be stopped.
func (j *journal) poisonArguments() {
	j.IOV[0].Len.Or(poison)
	j.IOV[1].Len.Or(poison)
	j.EventOffset.Or(poison)
}
