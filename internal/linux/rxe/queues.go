//go:build linux

package rxe

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// AHNumber is how a send request names an address handle. It is never 0.
type AHNumber uint32

// Storage is the hca.Storage of one open uverbs device. Its queues are of the
// types *SendQueue, *RecvQueue and *CompletionQueue.
type Storage struct {
	Arena *Arena
	// AH returns the address handle of a number, or nil.
	AH func(AHNumber) *hca.AH
	// Evict returns once the holder of a tag can no longer change a ring that it holds.
	Evict func(Tag)

	rings Tag
}

// Silent implements hca.Storage: the provider rings no doorbell for a receive.
func (*Storage) Silent() bool { return true }

// SendQueue is a ring of struct rxe_send_wqe.
type SendQueue struct {
	Ring
	lastAH AHNumber
}

// NewSendQueue implements hca.Storage.
func (s *Storage) NewSendQueue(depth, sges, inline int) (hca.SendQueue, error) {
	r, err := s.newRing(depth, sendData+max(sges*sgeSize, inline), consumerOffset)
	r.SGEs = uint32(sges)
	return &SendQueue{Ring: r}, err
}

// Read implements hca.SendQueue.
func (q *SendQueue) Read(i int, wr *ib.SendWR) {
	decodeSend(q.entry(q.word32(consumerOffset).Load()+uint32(i)), q.SGEs, wr, func(number AHNumber) *hca.AH {
		q.lastAH = number
		return q.storage.AH(number)
	})
}

// NumberOf returns what the last request called an address handle, or 0 for none.
func (q *SendQueue) NumberOf(ah ib.AddressHandle) (number AHNumber, ok bool) {
	if ah == nil {
		return 0, true
	}
	return q.lastAH, q.storage.AH(q.lastAH) == ah
}

// Pop implements hca.SendQueue.
func (q *SendQueue) Pop() { q.commit(q.hold() + 1) }

// RecvQueue is a ring of struct rxe_recv_wqe.
type RecvQueue struct{ Ring }

// NewRecvQueue implements hca.Storage.
func (s *Storage) NewRecvQueue(depth, sges int) (hca.RecvQueue, error) {
	r, err := s.newRing(depth, recvData+sges*sgeSize, consumerOffset)
	r.SGEs = uint32(sges)
	return &RecvQueue{r}, err
}

// Take implements hca.RecvQueue.
func (q *RecvQueue) Take(wr *ib.RecvWR) bool {
	index := q.hold()
	found := index != q.word32(producerOffset).Load()
	if found {
		decodeRecv(q.entry(index), q.SGEs, wr)
		index++
	}
	q.commit(index)
	return found
}

// SetLimit implements hca.RecvQueue.
func (q *RecvQueue) SetLimit(n int) { q.setWatch(uint32(n)) }

// CompletionQueue is a ring of WC.
type CompletionQueue struct {
	Ring
	// Arming has the bits of hca.Arm, below a count of the events. Because of the count, a
	// sender that was stopped before it could disarm the queue cannot do so later.
	Arming *atomic.Uint64
}

// NewCompletionQueue implements hca.Storage.
func (s *Storage) NewCompletionQueue(depth int) (hca.CompletionQueue, error) {
	r, err := s.newRing(depth, int(unsafe.Sizeof(WC{})), producerOffset)
	return &CompletionQueue{r, new(atomic.Uint64)}, err
}

// Push implements hca.CompletionQueue.
func (q *CompletionQueue) Push(wc *ib.WC) bool {
	index := q.hold()
	consumer := q.word32(consumerOffset).Load()
	fits := consumer <= q.Mask && (index+1)&q.Mask != consumer
	if fits {
		*(*WC)(unsafe.Pointer(&q.entry(index)[0])) = EncodeWC(wc)
		index++
	}
	q.commit(index)
	return fits
}

// Arm implements hca.CompletionQueue.
func (q *CompletionQueue) Arm(arm hca.Arm) { q.Arming.Or(uint64(arm)) }

// Disarm implements hca.CompletionQueue.
func (q *CompletionQueue) Disarm(least hca.Arm) bool {
	const mask, patience = uint64(hca.ArmSolicited | hca.ArmNext), 1000
	for range patience { // only a program that scribbles without pause outlasts it
		if word := q.Arming.Load(); word&mask < uint64(least) {
			return false
		} else if q.Arming.CompareAndSwap(word, (word|mask)+1) {
			break
		}
	}
	return true
}

// WC is struct ib_uverbs_wc.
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
		ID: wc.ID, Status: wc.Status, Op: wc.Op, Len: wc.Len, Imm: wc.Imm, QP: wc.QP, SrcQP: wc.SrcQP,
		Flags: wc.Flags, PKeyIndex: wc.PKeyIndex, SLID: wc.SLID, SL: wc.SL, PathBits: wc.PathBits, Port: wc.Port,
	}
	if wc.Flags&ib.WCWithInvalidate != 0 {
		binary.NativeEndian.PutUint32(out.Imm[:], uint32(wc.Invalidated))
	}
	return out
}
