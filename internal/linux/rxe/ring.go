//go:build linux

package rxe

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hw/hca"
)

// The offsets in struct rxe_queue_buf, the header of a ring.
const (
	shiftOffset    = 0
	maskOffset     = 4
	producerOffset = 128
	consumerOffset = 256
	// HeaderSize is the offset of a ring's first entry.
	HeaderSize = 384
)

// Geometry locates a ring for the preloaded library. It is struct vb_ring.
type Geometry struct {
	Offset   Offset
	Unlocked Tag    // its tag while nobody has locked it
	Mask     uint32 // one less than its number of entries
	Shift    uint32 // log2 of an entry's size
	SGEs     uint32 // the most in a work request
}

// Ring is a circular buffer in an arena, which is what the three kinds of queue share. The program
// moves one of its two indexes. The adapter's side moves the other: the consumer index of a work
// queue, or the producer index of a completion queue.
type Ring struct {
	Geometry
	storage     *Storage
	mem         []byte
	adapterSide int // producerOffset or consumerOffset
	pin         *pin
}

func (s *Storage) newRing(depth, entrySize, adapterSide int) (Ring, error) {
	r := Ring{storage: s, adapterSide: adapterSide}
	r.Mask = 1<<bits.Len(uint(depth)) - 1 // one entry always stays empty
	r.Shift = uint32(bits.Len(uint(entrySize - 1)))
	var err error
	r.Offset, r.mem, err = s.Arena.alloc(HeaderSize + int(r.Mask+1)<<r.Shift)
	if err != nil {
		return r, err
	}
	r.Unlocked = s.newUnlockedTag()
	clear(r.mem[:HeaderSize])
	binary.NativeEndian.PutUint32(r.mem[shiftOffset:], r.Shift)
	binary.NativeEndian.PutUint32(r.mem[maskOffset:], r.Mask)
	r.unlock(0)
	return r, nil
}

// RingOf returns the ring of a queue that a Storage made.
func RingOf(q hca.Queue) *Ring { return q.(interface{ ring() *Ring }).ring() }

func (r *Ring) ring() *Ring { return r }

// Size returns the number of bytes that the program must map.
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

func (r *Ring) producer() *atomic.Uint32 { return r.word32(producerOffset) }
func (r *Ring) consumer() *atomic.Uint32 { return r.word32(consumerOffset) }

// srqLimit is where the library finds an SRQ's limit: in the padding after the lock word.
func (r *Ring) srqLimit() *atomic.Uint32 { return r.word32(r.adapterSide + lockWordSize) }

// Len implements hca.Queue.
func (r *Ring) Len() (int, error) {
	r.storage.Arena.step()
	consumer := r.consumer().Load()
	producer := r.producer().Load()
	if r.pin != nil {
		producer = r.pin.producer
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

// Resize implements hca.RecvQueue and hca.CompletionQueue. The program holds its own lock on the
// queue meanwhile, and maps the new one afterwards.
func (r *Ring) Resize(depth int) error { return r.resize(depth, 1<<r.Shift) }

func (r *Ring) resize(depth, entrySize int) error {
	resized, err := r.storage.newRing(depth, entrySize, r.adapterSide)
	if err != nil {
		return err
	}
	n, _ := r.Len() // a corrupt queue becomes an empty one
	n = min(n, resized.Cap())
	first := r.consumer().Load()
	for i := range uint32(n) {
		copy(resized.entry(i), r.entry(first+i))
	}
	resized.producer().Store(uint32(n))
	resized.srqLimit().Store(r.srqLimit().Load())
	resized.SGEs = r.SGEs
	r.Close()
	*r = resized
	return nil
}
