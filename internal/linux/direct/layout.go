//go:build linux

package direct

import (
	"sync/atomic"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// The types here mirror lib/shared.h, and a test holds the two together.

// version changes with every change to what the engine and the library share.
const version = 4

// Serial identifies an open device among those of a fabric. It is never 0.
type Serial uint32

// Handle is a QP's or a CQ's uverbs handle. Its low bits number it within its device.
type Handle uint32

func (h Handle) slot() int { return int(h % hca.MaxQPs) }

// The first window of an arena holds four tables. The library maps only as much of each as is
// in use, so that a program that locks its memory pays for no more.
const (
	slotsOffset    rxe.Offset = 0       // read-only to the library
	keysOffset     rxe.Offset = 8 << 20 // likewise
	signalsOffset  rxe.Offset = 16 << 20
	journalsOffset rxe.Offset = 32 << 20
)

// tables is the start of an arena.
type tables struct {
	Errno atomic.Int32  // that every doorbell gives, once the adapter is gone
	Open  atomic.Uint32 // 0 once the device has been closed
	_     [62]uint32
	Slots [hca.MaxQPs]slot
}

type (
	keys     [hca.KeySlots]key
	signals  [hca.MaxCQs]signal
	journals [hca.MaxQPs]journal
)

// signal is how a CQ is armed. Its owner and all its senders can write there.
type signal struct {
	Arming atomic.Uint64 // see rxe.CompletionQueue
	Cookie abi.Cookie    // its event, which is spliced from here
	Lent   atomic.Uint32 // its handle, while the library may arm it
	_      [11]uint32
}

// notice says where a CQ's events are raised.
type notice struct {
	CQ      uint32  // among the signals
	Channel Channel // 0 leaves them to the engine
	// The sender's descriptors that an event is spliced from and to, or noDescriptor.
	Arena, Pipe atomic.Int32
}

// slot describes a QP. What follows Expected is written only while nobody owns the journal,
// except that a descriptor may take the place of noDescriptor.
type slot struct {
	Handle atomic.Uint32
	Errno  atomic.Int32  // that its doorbell gives
	Tag    atomic.Uint32 // the grant's rxe.Tag, or 0
	// Expected says that a grant is likely to follow the engine's next turn.
	Expected atomic.Uint32

	// Memory is the sender's descriptor of the peer's /proc/PID/mem, or noDescriptor.
	Memory atomic.Int32

	Peer               Serial
	PD, PeerPD, RecvPD hca.PD
	Rights             ib.Access
	QPN                ib.QPN
	Port               ib.PortNum
	MTUShift           uint8
	Reliable           bool
	SignalAll          bool
	OutOverhead        uint32
	BackOverhead       uint32
	// The destination of a UD QP's datagrams.
	AH     rxe.AHNumber
	ToQPN  ib.QPN
	ToQKey ib.QKey

	SendNotice, RecvNotice notice

	Sends, SendCQ, Recvs, RecvCQ rxe.Geometry
	Recv                         rxe.WC
}

func (s *slot) tag() rxe.Tag { return rxe.Tag(s.Tag.Load()) }

// key describes a memory region. It counts while Key is not 0.
type key struct {
	Key        atomic.Uint32
	PD         hca.PD
	Access     ib.Access
	_          uint32
	IOVA, Addr ib.Addr
	Len        uint64
	_          [3]uint64 // to a cache line
}

// stage says how far the owner of a journal is with a request.
type stage uint64

const (
	idle          stage = iota
	copying             // it holds the work queues, and may be in the copy
	copied              // the request counts as done; the work queues may still be held
	pushingRecv         // it held the peer's CQ: if it does no more, the entry is in
	notifyingRecv       // it may have disarmed that CQ, and may be raising its event
	recvDone
	pushingSend // likewise for its own CQ
	notifyingSend
)

// state is a journal's first word.
type state uint64

const (
	stageMask state = 7
	granted   state = 1 << 3
	// These bits count the commits, and wrap. The lowest says which of the two totals is current.
	oneCommit   state = 1 << 4
	commitsMask state = 1<<32 - oneCommit
)

func (s state) stage() stage { return stage(s & stageMask) }
func (s state) owner() int   { return int(s >> 32) }
func (s state) commits() int { return int((s & commitsMask) / oneCommit) }

// totals is what has been done under a grant.
type totals struct {
	Messages, PSNs                               uint64
	OutPackets, OutWords, BackPackets, BackWords uint64
	Events                                       [2]uint64 // of the peer's CQ, and of its own
}

// iovec is struct iovec.
type iovec struct {
	Base uint64
	Len  atomic.Uint64
}

// poison, in an iovec's length or a splice's offset, makes the whole system call fail.
const poison = 1 << 63

// journal is where the library records its progress with a send queue. The
// program can write anything there.
type journal struct {
	State                         atomic.Uint64
	Landed                        atomic.Uint32 // the requests whose copy has succeeded
	OnlyOnce                      uint8         // it is a write or an atomic
	OwesRecv, OwesSend, Solicited uint8
	Totals                        [2]totals
	Recv, Send                    rxe.WC
	Operand                       uint64
	Event                         atomic.Uint64          // the offset that an event is spliced from
	IOV                           [1 + hca.MaxSGEs]iovec // a call starts at the first or at the second
	_                             [6]uint64              // to a whole number of cache lines
}

func (j *journal) state() state { return state(j.State.Load()) }

// AttachRequest is the number of the library's ioctl, whose argument is an Attachment.
const AttachRequest = 0xc0001bf0 | uint32(unsafe.Sizeof(Attachment{}))<<16

// attachOp is what the library asks for.
type attachOp uint32

const (
	// attachOwn announces the library, with its Canary. It gives what attachArena gives,
	// the fabric's PID, and whether the process may use the Direct path.
	attachOwn attachOp = iota
	// attachArena gives the FD of the arena of Peer, or of the device itself, to be mapped
	// and closed. For a peer it also gives its PID and Canary.
	attachArena
	// attachBorrow asks for the descriptor that a Slot has a Need of. If it gives an FD, the
	// library moves that to a private number, and says which with attachKeep.
	attachBorrow
	attachKeep
	// attachReturn gives the private numbers that are Held, for the library to close.
	attachReturn
)

// Attachment is a request of the library, and its answer.
type Attachment struct {
	Version uint32
	Op      attachOp
	Peer    Serial
	Slot    uint32
	Need    need
	FD      int32
	PID     int32
	Direct  uint32
	Canary  ib.Addr
	Held    [privateCount]bool
}
