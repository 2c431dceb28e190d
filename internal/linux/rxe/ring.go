//go:build linux

package rxe

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// The layout of struct rxe_queue_buf.
const (
	producerOffset = 128
	consumerOffset = 256
	HeaderSize     = 384
)

// Tag says who may move the index that the adapter's side of a ring owns. It
// lies in the padding after that index, so that one compare-and-swap both
// checks the tag and moves the index.
//
// A free ring has its own serial number there. Whoever was stopped while about
// to take it therefore cannot take another ring that has got its memory since.
type Tag uint32

const (
	// Held is set in the tags of those who hold a ring.
	Held      Tag = 1 << 31
	engineTag     = ^Tag(0)
)

// Geometry locates a ring for the preloaded library: struct vb_ring.
type Geometry struct {
	Offset Offset
	Free   Tag
	Mask   uint32
	Shift  uint32 // log2 of an entry's size
	SGEs   uint32
}

// Ring is what the three kinds of queue share.
type Ring struct {
	Geometry
	storage *Storage
	mem     []byte
	side    int // the offset of the adapter's index
	pin     *pin
}

func (s *Storage) newRing(depth, entrySize, side int) (Ring, error) {
	r := Ring{storage: s, side: side}
	r.Mask = 1<<bits.Len(uint(depth)) - 1 // one entry always stays empty
	r.Shift = uint32(bits.Len(uint(entrySize - 1)))
	var err error
	if r.Offset, r.mem, err = s.Arena.alloc(HeaderSize + int(r.Mask+1)<<r.Shift); err != nil {
		return r, err
	}
	s.rings++
	r.Free = (s.rings | Held>>1) &^ Held // unlike a small number or a zeroed page
	clear(r.mem[:HeaderSize])
	binary.NativeEndian.PutUint32(r.mem, r.Shift)
	binary.NativeEndian.PutUint32(r.mem[4:], r.Mask)
	r.commit(0)
	return r, nil
}

// Size returns the number of bytes to map.
func (r *Ring) Size() int { return len(r.mem) }

// Cap implements hca.Queue.
func (r *Ring) Cap() int { return int(r.Mask) }

// Close implements hca.Queue.
func (r *Ring) Close() {
	if r.pin != nil {
		// A late store may still come, so no other queue gets these pages.
		r.pin = nil
		return
	}
	r.storage.Arena.release(r.Offset, len(r.mem))
}

func (r *Ring) word32(offset int) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&r.mem[offset]))
}

// own returns the adapter's index, in the low half, and the tag.
func (r *Ring) own() *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(&r.mem[r.side])) }

func pack(index uint32, tag Tag) uint64 { return uint64(tag)<<32 | uint64(index) }

// setWatch publishes an SRQ's limit, in the word after the tag.
func (r *Ring) setWatch(v uint32) { r.word32(r.side + 8).Store(v) }

// Len implements hca.Queue.
func (r *Ring) Len() (int, error) {
	r.storage.Arena.step()
	consumer := r.word32(consumerOffset).Load()
	producer := r.word32(producerOffset).Load()
	if r.pin != nil {
		producer = r.pin.next
	}
	if producer > r.Mask || consumer > r.Mask {
		return 0, fmt.Errorf("its indexes are %d and %d, and it has %d entries", producer, consumer, r.Mask+1)
	}
	return int((producer - consumer) & r.Mask), nil
}

func (r *Ring) entry(index uint32) []byte {
	if r.pin != nil && index&r.Mask == r.pin.index {
		return r.pin.entry
	}
	return r.mem[HeaderSize+int(index&r.Mask)<<r.Shift:][:1<<r.Shift]
}

// hold takes the ring, from whoever has it, and returns the adapter's index.
func (r *Ring) hold() uint32 {
	const patience = 2000 // spins: longer than a running holder needs to add a completion
	var evicted Tag
	r.storage.Arena.step()
	for spins := 0; ; spins++ {
		if r.pin != nil {
			return r.pin.next
		}
		word := r.own().Load()
		switch tag := Tag(word >> 32); {
		case tag&Held == 0 || tag == evicted:
			if r.own().CompareAndSwap(word, pack(uint32(word), engineTag)) {
				return uint32(word) & r.Mask
			}
		case spins > patience:
			r.storage.Evict(tag)
			evicted = tag
		}
		if spins > 100*patience { // only a program that scribbles without pause gets here
			return uint32(word) & r.Mask
		}
	}
}

// commit sets the adapter's index and frees the ring.
func (r *Ring) commit(index uint32) {
	r.storage.Arena.step()
	if r.pin != nil {
		r.commitPinned(index & r.Mask)
		return
	}
	r.own().Store(pack(index&r.Mask, r.Free))
}

// FreeFrom frees the ring if holder has it, moving its index on by n. It reports
// whether it was this call that freed it.
func (r *Ring) FreeFrom(holder Tag, n uint32) bool {
	index, ok := r.seize(holder)
	if ok {
		r.commit(index + n)
	}
	return ok
}

// TakeFrom frees a receive queue if holder has it, and removes the request that holder was
// using. It returns that request, or nil.
func (r *Ring) TakeFrom(holder Tag) *ib.RecvWR {
	index, ok := r.seize(holder)
	if !ok {
		return nil
	}
	wr := new(ib.RecvWR)
	decodeRecv(r.entry(index), r.SGEs, wr)
	r.commit(index + 1)
	return wr
}

// seize takes the ring if holder has it, and returns the adapter's index.
func (r *Ring) seize(holder Tag) (index uint32, ok bool) {
	r.storage.Arena.step()
	word := r.own().Load()
	index = uint32(word) & r.Mask
	return index, r.pin == nil && Tag(word>>32) == holder && r.own().CompareAndSwap(word, pack(index, engineTag))
}

// Resize implements hca.RecvQueue and hca.CompletionQueue. The program holds its
// own lock on the queue meanwhile, and maps the new one afterwards.
func (r *Ring) Resize(depth int) error {
	bigger, err := r.storage.newRing(depth, 1<<r.Shift, r.side)
	if err != nil {
		return err
	}
	n, _ := r.Len()
	n = min(n, bigger.Cap())
	first := r.word32(consumerOffset).Load()
	for i := range uint32(n) {
		copy(bigger.entry(i), r.entry(first+i))
	}
	bigger.word32(producerOffset).Store(uint32(n))
	bigger.setWatch(r.word32(r.side + 8).Load())
	bigger.SGEs = r.SGEs
	r.Close()
	*r = bigger
	return nil
}

// RingOf returns the ring of a queue that a Storage made.
func RingOf(q hca.Queue) *Ring { return q.(interface{ ring() *Ring }).ring() }

func (r *Ring) ring() *Ring { return r }
