//go:build linux

package rxe

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// CompletionQueue is a ring of WC.
type CompletionQueue struct {
	Ring
	// Arming has the bits of hca.Arm, below a count of the events. See "One event" in
	// docs/direct-path.md.
	Arming *atomic.Uint64

	// These are set by MoveAway.
	decoy     *Ring // the ring that the provider has mapped, which stays empty
	published *Location
}

// Location tells the preloaded library where a completion queue is that it polls itself.
type Location struct {
	Ring Geometry
	// Tag is the ring's unlocked tag while it exists, and else 0.
	Tag atomic.Uint32
}

// NewCompletionQueue implements hca.Storage.
func (s *Storage) NewCompletionQueue(depth int) (hca.CompletionQueue, error) {
	r, err := s.newRing(depth, int(unsafe.Sizeof(WC{})), producerOffset)
	return &CompletionQueue{Ring: r, Arming: new(atomic.Uint64)}, err
}

// MoveAway moves a queue that has never had a completion to a ring that only the preloaded library
// polls, and says where. The provider is left with a ring that stays empty, so a thread that is inside
// the provider's poll just then can take nothing. The new ring has room for payloads.
func (q *CompletionQueue) MoveAway(published *Location) error {
	ring, err := q.storage.newRing(q.Cap(), cqeSize(q.Cap()), producerOffset)
	if err != nil {
		return err
	}
	q.decoy = new(q.Ring)
	q.Ring = ring
	q.published = published
	q.publish()
	return nil
}

// cqeSize returns the size of an entry of a queue that has been moved. The deepest would not fit a
// window with room for payloads.
func cqeSize(depth int) int {
	const wide = int(unsafe.Sizeof(CQE{}))
	if depth < int(WindowSize)/2/wide {
		return wide
	}
	return int(unsafe.Sizeof(WC{}))
}

func (q *CompletionQueue) publish() {
	q.published.Ring = q.Geometry
	q.published.Tag.Store(uint32(q.Unlocked))
}

// IsMoved reports whether MoveAway has moved the queue.
func (q *CompletionQueue) IsMoved() bool { return q.decoy != nil }

// ProvidersRing returns the ring that the provider is to map.
func (q *CompletionQueue) ProvidersRing() *Ring {
	if q.IsMoved() {
		return q.decoy
	}
	return &q.Ring
}

// MaxPayload returns how many bytes a sender may put beside a completion.
func (q *CompletionQueue) MaxPayload() int {
	if q.IsMoved() && 1<<q.Shift == unsafe.Sizeof(CQE{}) {
		return MaxPayload
	}
	return 0
}

// Resize implements hca.CompletionQueue. The payloads of a queue that has been moved must have been
// delivered.
func (q *CompletionQueue) Resize(depth int) error {
	if !q.IsMoved() {
		return q.Ring.Resize(depth)
	}
	q.published.Tag.Store(0)
	defer q.publish()
	return q.resize(depth, cqeSize(depth))
}

// Close implements hca.Queue.
func (q *CompletionQueue) Close() {
	if q.IsMoved() {
		q.published.Tag.Store(0)
		q.decoy.Close()
	}
	q.Ring.Close()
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
	ID     ib.WRID
	Status ib.WCStatus
	Op     ib.WCOpcode
	// PayloadLength, in the place of vendor_err, is that of the payload that follows; see CQE.
	PayloadLength uint32
	Len           uint32
	Imm           ib.Immediate // or the invalidated key
	QP, SrcQP     ib.QPN
	Flags         ib.WCFlags
	PKeyIndex     uint16
	SLID          ib.LID
	SL            ib.SL
	PathBits      uint8
	Port          ib.PortNum
	_             uint8
}

// MaxPayload is the most bytes that travel beside a completion.
const MaxPayload = 200

// CQE is a receive's completion with the bytes of its message, which the preloaded library copies to
// their Buffer when it polls the completion. mlx5 calls that scatter to CQE.
type CQE struct {
	WC      WC
	Buffer  ib.Addr
	Payload [MaxPayload]byte
}

// bytes returns as much of the entry as is in use.
func (e *CQE) bytes() []byte {
	size := unsafe.Sizeof(e.WC)
	if e.WC.PayloadLength > 0 {
		size = unsafe.Offsetof(e.Payload) + uintptr(min(e.WC.PayloadLength, MaxPayload))
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(e)), size)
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
