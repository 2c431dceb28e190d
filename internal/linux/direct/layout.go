//go:build linux

package direct

import (
	"sync/atomic"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// The types here mirror lib/shared.h, and a test holds the two together.

// version changes with every change to what the engine and the library share.
const version = 1

// Serial identifies an open device among those of a fabric. It is never 0.
type Serial uint32

// Handle is a QP's uverbs handle. Its low bits number the QP within its device.
type Handle uint32

func (h Handle) slot() int { return int(h % hca.MaxQPs) }

// tables is the start of an arena, which the library maps read-only.
type tables struct {
	Errno atomic.Int32 // that every doorbell gives, once the adapter is gone
	_     [63]uint32
	Slots [hca.MaxQPs]slot
	Keys  [hca.KeySlots]key
}

// journalsOffset is where the journals start.
const journalsOffset = rxe.WindowSize

type journals [hca.MaxQPs]journal

// slot describes a QP. What follows Expected is written only while nobody owns the journal.
type slot struct {
	Handle atomic.Uint32
	Errno  atomic.Int32  // that its doorbell gives
	Tag    atomic.Uint32 // the grant's rxe.Tag, or 0
	// Expected says that a grant is likely to follow the engine's next turn.
	Expected atomic.Uint32

	Peer               Serial
	PD, PeerPD, RecvPD hca.PD
	Rights             hca.Access
	QPN                ib.QPN
	Port               ib.PortNum
	MTUShift           uint8
	Reliable           bool
	SignalAll          bool
	OutOverhead        uint32
	BackOverhead       uint32
	_                  uint32

	Sends, SendCQ, Recvs, RecvCQ rxe.Geometry
	Recv                         rxe.WC
}

// key describes a memory region. It counts while Key is not 0.
type key struct {
	Key        atomic.Uint32
	PD         hca.PD
	Access     hca.Access
	_          uint32
	IOVA, Addr ib.Addr
	Len        uint64
}

// stage says how far the owner of a journal is with a request.
type stage uint64

const (
	idle        stage = iota
	copying           // it holds the work queues, and may be in the copy
	copied            // the request counts as done; the work queues may still be held
	pushingRecv       // it held the peer's CQ: if it does no more, the entry is in
	recvPushed
	pushingSend // likewise for its own CQ
)

// state is a journal's first word.
type state uint64

const (
	stageMask state = 7
	totalsBit state = 1 << 3 // which of the two totals counts
	granted   state = 1 << 4
)

func (s state) stage() stage { return stage(s & stageMask) }
func (s state) owner() int   { return int(s >> 32) }

// totals is what has been done under a grant.
type totals struct {
	Messages, PSNs                               uint64
	OutPackets, OutWords, BackPackets, BackWords uint64
}

// iovec is struct iovec.
type iovec struct {
	Base uint64
	Len  atomic.Uint64
}

// poison, in an iovec's length, makes the whole system call fail.
const poison = 1 << 63

// journal is where the library records its progress with a send queue. The
// program can write anything there.
type journal struct {
	State                         atomic.Uint64
	Landed                        atomic.Uint32 // the copy succeeded
	IsWrite                       uint8
	OwesRecv, OwesSend, Solicited uint8
	Totals                        [2]totals
	Recv, Send                    rxe.WC
	IOV                           [hca.MaxSGEs]iovec
	_                             [6]uint64 // to a whole number of cache lines
}

func (j *journal) state() state { return state(j.State.Load()) }

// AttachRequest is the number of the library's ioctl, whose argument is an Attachment.
const AttachRequest = 0xc0001bf0 | uint32(unsafe.Sizeof(Attachment{}))<<16

// Attachment asks for the descriptors that reach a device's arena and process.
type Attachment struct {
	Version uint32
	Peer    Serial // 0 for the device that the ioctl is made on
	Arena   int32
	Memory  int32 // only for a peer, and only if it is -1 in the request
	PID     int32 // the peer's or, for the device itself, the fabric's
	Direct  uint32
}
