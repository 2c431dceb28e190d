//go:build linux

package rxe

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// AHNumber is the number by which a send request names an address handle. It is never 0.
type AHNumber uint32

// Storage is the hca.Storage of one open uverbs device. Its queues are of the
// types *SendQueue, *RecvQueue and *CompletionQueue.
type Storage struct {
	Arena *Arena
	// AH returns the address handle of a number, or nil.
	AH func(AHNumber) *hca.AH
	// Evict returns once the holder of a tag can no longer change a ring that it has locked.
	Evict func(Tag)

	lastRing Tag // see newUnlockedTag
}

// Silent implements hca.Storage: the provider rings no doorbell for a receive.
func (*Storage) Silent() bool { return true }

// SendQueue is a ring of struct rxe_send_wqe.
type SendQueue struct {
	Ring
	lastAH AHNumber // of the last datagram that was read
}

// NewSendQueue implements hca.Storage.
func (s *Storage) NewSendQueue(depth, sges, inline int) (hca.SendQueue, error) {
	r, err := s.newRing(depth, sendData+max(sges*sgeSize, inline), consumerOffset)
	r.SGEs = uint32(sges)
	return &SendQueue{Ring: r}, err
}

// Read implements hca.SendQueue.
func (q *SendQueue) Read(i int, wr *ib.SendWR) {
	wqe := q.entry(q.consumer().Load() + uint32(i))
	decodeSend(wqe, q.SGEs, wr, func(number AHNumber) *hca.AH {
		q.lastAH = number
		return q.storage.AH(number)
	})
}

// NumberOf returns the number of an address handle, or 0 for nil. It knows only the handle of the
// last datagram that was read, and reports false for any other.
func (q *SendQueue) NumberOf(ah ib.AddressHandle) (number AHNumber, ok bool) {
	if ah == nil {
		return 0, true
	}
	return q.lastAH, q.storage.AH(q.lastAH) == ah
}

// Pop implements hca.SendQueue.
func (q *SendQueue) Pop() { q.unlock(q.lock() + 1) }

// RecvQueue is a ring of struct rxe_recv_wqe.
type RecvQueue struct{ Ring }

// NewRecvQueue implements hca.Storage.
func (s *Storage) NewRecvQueue(depth, sges int) (hca.RecvQueue, error) {
	r, err := s.newRing(depth, recvData+sges*sgeSize, consumerOffset)
	r.SGEs = uint32(sges)
	return &RecvQueue{Ring: r}, err
}

// Take implements hca.RecvQueue.
func (q *RecvQueue) Take(wr *ib.RecvWR) bool {
	index := q.lock()
	found := index != q.producer().Load()
	if found {
		decodeRecv(q.entry(index), q.SGEs, wr)
		index++
	}
	q.unlock(index)
	return found
}

// SetLimit implements hca.RecvQueue.
func (q *RecvQueue) SetLimit(n int) { q.srqLimit().Store(uint32(n)) }

// CompletionQueue is a ring of WC.
type CompletionQueue struct {
	Ring
	// Arming has the bits of hca.Arm, below a count of the events. See "One event" in
	// docs/direct-path.md.
	Arming *atomic.Uint64
}

// NewCompletionQueue implements hca.Storage.
func (s *Storage) NewCompletionQueue(depth int) (hca.CompletionQueue, error) {
	r, err := s.newRing(depth, int(unsafe.Sizeof(WC{})), producerOffset)
	return &CompletionQueue{Ring: r, Arming: new(atomic.Uint64)}, err
}

func (r *Ring) completion(index uint32) *WC { return (*WC)(unsafe.Pointer(&r.entry(index)[0])) }

// Push implements hca.CompletionQueue.
func (q *CompletionQueue) Push(wc *ib.WC) bool {
	index := q.lock()
	consumer := q.consumer().Load()
	fits := consumer <= q.Mask && (index+1)&q.Mask != consumer
	if fits {
		*q.completion(index) = EncodeWC(wc)
		index++
	}
	q.unlock(index)
	return fits
}

// Arm implements hca.CompletionQueue.
func (q *CompletionQueue) Arm(arm hca.Arm) { q.Arming.Or(uint64(arm)) }

// Disarm implements hca.CompletionQueue.
func (q *CompletionQueue) Disarm(least hca.Arm) bool {
	const (
		armBits = uint64(hca.ArmSolicited | hca.ArmNext)
		tries   = 1000 // only a program that scribbles without pause uses them up
	)
	for range tries {
		word := q.Arming.Load()
		if word&armBits < uint64(least) {
			return false
		}
		// The carry clears the bits, and adds one to the count.
		if q.Arming.CompareAndSwap(word, (word|armBits)+1) {
			break
		}
	}
	return true
}

// WC is a work completion as programs see it: struct ib_uverbs_wc.
type WC struct {
	ID        ib.WRID
	Status    ib.WCStatus
	Op        ib.WCOpcode
	_         uint32
	Len       uint32
	Imm       ib.Immediate // or the invalidated key
	QP, SrcQP ib.QPN
	Flags     ib.WCFlags
	PKeyIndex uint16
	SLID      ib.LID
	SL        ib.SL
	PathBits  uint8
	Port      ib.PortNum
	_         uint8
}

// EncodeWC returns a completion as programs see it.
func EncodeWC(wc *ib.WC) WC {
	out := WC{
		ID:        wc.ID,
		Status:    wc.Status,
		Op:        wc.Op,
		Len:       wc.Len,
		Imm:       wc.Imm,
		QP:        wc.QP,
		SrcQP:     wc.SrcQP,
		Flags:     wc.Flags,
		PKeyIndex: wc.PKeyIndex,
		SLID:      wc.SLID,
		SL:        wc.SL,
		PathBits:  wc.PathBits,
		Port:      wc.Port,
	}
	if wc.Flags&ib.WCWithInvalidate != 0 {
		binary.NativeEndian.PutUint32(out.Imm[:], uint32(wc.Invalidated))
	}
	return out
}
