//go:build linux

package direct

// This file and journal.go define what the engine shares with the library. They mirror
// preload/lib/shared.h, and a test holds the two together.

import (
	"sync/atomic"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// version changes with every change to what the engine and the library share.
const version = 7

// Serial identifies an open device among those of a fabric. It is never 0.
type Serial uint32

// Handle is the uverbs handle of a QP or a CQ. Its low bits number it within its device.
type Handle uint32

func (h Handle) slot() int { return int(h % hca.MaxQPs) }

// The first window of an arena holds four tables. The library maps only as much of each as is in
// use, so that a program that locks its memory pays for no more.
const (
	slotsOffset    rxe.Offset = 0       // read-only to the library
	keysOffset     rxe.Offset = 8 << 20 // likewise
	cqStatesOffset rxe.Offset = 16 << 20
	journalsOffset rxe.Offset = 32 << 20
)

// tables is the start of an arena.
type tables struct {
	Errno  atomic.Int32  // that every doorbell gives, once the adapter is gone
	Open   atomic.Uint32 // reads 0 once closing the device has emptied its arena
	Checks atomic.Uint32 // see calls.go
	Serial Serial
	_      [60]uint32
	Slots  [hca.MaxQPs]slot
}

type (
	keys     [hca.KeySlots]key
	cqStates [hca.MaxCQs]cqState
	journals [hca.MaxQPs]journal
)

// slot describes a QP and its grant. What follows GrantExpected is written only while the journal
// has no owner, except that a descriptor may take the place of noDescriptor.
type slot struct {
	Handle atomic.Uint32
	Errno  atomic.Int32  // that its doorbell gives
	Tag    atomic.Uint32 // the grant's rxe.Tag, or 0
	// GrantExpected is 1 if the engine is likely to give a grant after the next doorbell.
	GrantExpected atomic.Uint32

	// Memory is the sender's descriptor of the peer's /proc/PID/mem, or noDescriptor.
	Memory atomic.Int32

	Peer               Serial
	PD, PeerPD, RecvPD hca.PD    // that lkeys, rkeys and the lkeys of receives must be in
	Rights             ib.Access // the remote accesses that the grant allows
	QPN                ib.QPN
	Port               ib.PortNum
	MTUShift           uint8 // log2 of the MTU in bytes
	Reliable           bool
	SignalAll          bool
	OutOverhead        uint32 // see hca.Grant
	BackOverhead       uint32

	// These are the destination of a UD QP's datagrams. AH is 0 for a connected QP.
	AH     rxe.AHNumber
	ToQPN  ib.QPN
	ToQKey ib.QKey

	// MaxPayload is the longest send whose bytes may travel beside its receive's completion.
	MaxPayload uint32
	_          uint32

	SendEvents, RecvEvents       eventRoute
	Sends, SendCQ, Recvs, RecvCQ rxe.Geometry
	RecvWC                       rxe.WC // the fields that are the same in every receive completion
}

func (s *slot) tag() rxe.Tag { return rxe.Tag(s.Tag.Load()) }

// eventRoute tells a sender how to raise a CQ's events.
type eventRoute struct {
	CQ      uint32  // its index in cqStates
	Channel Channel // 0 leaves them to the engine
	// These are the sender's descriptors that an event is spliced from and to, or noDescriptor.
	Arena, Pipe atomic.Int32
}

// key describes a memory region. It is valid while Key is not 0.
type key struct {
	Key        atomic.Uint32
	PD         hca.PD
	Access     ib.Access
	_          uint32
	IOVA, Addr ib.Addr // its start, in work requests and in the process
	Len        uint64
	_          [3]uint64 // to a cache line
}

// cqState says how a CQ is armed. Its own process and all that send to it can write there.
type cqState struct {
	Arming  atomic.Uint64 // see rxe.CompletionQueue
	Cookie  abi.Cookie    // the contents of its events, which are spliced from here
	Armable atomic.Uint32 // its handle, while the library may arm it
	// Wrapped is set by the library if it will poll the CQ in the provider's place.
	Wrapped atomic.Uint32
	rxe.Location
	_ [2]uint32
}

// AttachRequest is the number of the library's ioctl, whose argument is an Attachment. It is
// _IOWR(RDMA_IOCTL_MAGIC, 0xf0, Attachment).
const AttachRequest = 0xc0001bf0 | uint32(unsafe.Sizeof(Attachment{}))<<16

// attachOp is what the library asks for.
type attachOp uint32

const (
	// attachOwn announces the library, with its Canary. It gives what attachArena gives, the
	// fabric's PID, and whether the process may use the Direct path.
	attachOwn attachOp = iota
	// attachArena gives the FD of the arena of Peer, or of the device itself, to be mapped and
	// closed. For a peer it also gives its PID and Canary.
	attachArena
	// attachOpenFD asks for the descriptor that the grant of a Slot uses in a Role. If it gives an
	// FD, the library moves that to a private number, and says which with attachRegisterFD.
	attachOpenFD
	attachRegisterFD
	// attachReleaseFDs ends the use of all private descriptors, and gives their numbers in
	// Released, for the library to close.
	attachReleaseFDs
	// attachDeliver copies Length bytes from a Payload to a receive Buffer that the program cannot
	// write itself. If that fails, the QP of the QPN goes to the error state.
	attachDeliver
	// attachRefusePayloads has senders copy every message to the device themselves from now on.
	attachRefusePayloads
)

// Attachment is a request of the library to the engine, and its answer.
type Attachment struct {
	Version         uint32
	Op              attachOp
	Peer            Serial
	Slot            uint32
	Role            fdRole
	FD              int32
	PID             int32
	Direct          uint32
	Canary          ib.Addr
	Payload, Buffer ib.Addr
	Length          uint32
	QPN             ib.QPN
	Released        [privateCount]bool
}
