//go:build linux

package rxe

import (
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
	// Those who read an entry measure its room in SGEs, for inline data too. The provider holds
	// requests to the QP's own capabilities.
	room := max(sges, (inline+sgeSize-1)/sgeSize)
	r, err := s.newRing(depth, sendData+room*sgeSize, consumerOffset)
	r.SGEs = uint32(room)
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
type RecvQueue struct {
	Ring
	held bool // the engine keeps it locked
}

// NewRecvQueue implements hca.Storage.
func (s *Storage) NewRecvQueue(depth, sges int) (hca.RecvQueue, error) {
	r, err := s.newRing(depth, recvData+sges*sgeSize, consumerOffset)
	r.SGEs = uint32(sges)
	return &RecvQueue{Ring: r}, err
}

// Take implements hca.RecvQueue.
func (q *RecvQueue) Take(wr *ib.RecvWR) bool {
	if !q.held {
		q.Hold()
		defer q.Release()
	}
	index := q.consumer().Load() & q.Mask
	if index == q.producer().Load() {
		return false
	}
	decodeRecv(q.entry(index), q.SGEs, wr)
	q.lockWord().Store(pack((index+1)&q.Mask, EngineTag))
	return true
}

// Hold implements hca.RecvQueue.
func (q *RecvQueue) Hold() {
	q.lock()
	q.held = true
}

// Release implements hca.RecvQueue.
func (q *RecvQueue) Release() {
	q.held = false
	q.unlock(q.consumer().Load())
}

// SetLimit implements hca.RecvQueue.
func (q *RecvQueue) SetLimit(n int) { q.srqLimit().Store(uint32(n)) }
