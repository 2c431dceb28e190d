//go:build linux

package rxe

// This file locks the adapter's side of a ring, which the engine shares with the senders of the
// direct path. See "Ring tags" in docs/direct-path.md.

import (
	"sync/atomic"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Tag says who has locked a ring. It lies in the padding after the adapter's index, so that one
// compare-and-swap both checks the tag and moves the index.
type Tag uint32

const (
	// Locked is set in the tag of whoever locks a ring, and clear in that of an unlocked ring.
	Locked Tag = 1 << 31
	// Advanced is added to the tag of a holder that has moved the index on, and keeps the ring locked.
	Advanced Tag = 1 << 30
	// EngineTag is that of the engine.
	EngineTag = ^Tag(0)
)

// newUnlockedTag returns a tag of a new ring's own, which is unlike a small number or a zeroed page.
func (s *Storage) newUnlockedTag() Tag {
	s.lastRing++
	return (s.lastRing | Locked>>1) &^ Locked
}

const lockWordSize = 8

// lockWord returns the word that has the adapter's index in its low half, and the tag above it.
func (r *Ring) lockWord() *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&r.mem[r.adapterSide]))
}

func pack(index uint32, tag Tag) uint64          { return uint64(tag)<<32 | uint64(index) }
func unpack(word uint64) (index uint32, tag Tag) { return uint32(word), Tag(word >> 32) }

// lock locks the ring for the engine, evicting any holder that is slow, and returns the adapter's
// index.
func (r *Ring) lock() uint32 {
	const (
		evictAfter  = 2000             // spins: longer than a running holder needs to add a completion
		giveUpAfter = 100 * evictAfter // only a program that scribbles without pause gets so far
	)
	var evicted Tag
	r.storage.Arena.step()
	for spins := 0; ; spins++ {
		if r.pin != nil { // the engine keeps a pinned ring locked, and eviction may pin it
			return r.pin.producer
		}
		word := r.lockWord().Load()
		index, tag := unpack(word)
		switch {
		case tag&Locked == 0 || tag == evicted:
			if r.lockWord().CompareAndSwap(word, pack(index, EngineTag)) {
				return index & r.Mask
			}
		case spins > evictAfter:
			r.storage.Evict(tag)
			evicted = tag
		}
		if spins > giveUpAfter {
			return index & r.Mask
		}
	}
}

// unlock sets the adapter's index and unlocks the ring.
func (r *Ring) unlock(index uint32) {
	r.storage.Arena.step()
	if r.pin != nil {
		r.advancePinned(index & r.Mask)
		return
	}
	r.lockWord().Store(pack(index&r.Mask, r.Unlocked))
}

// stealLock locks the ring for the engine if holder has locked it, and returns the adapter's index.
func (r *Ring) stealLock(holder Tag) (index uint32, ok bool) {
	r.storage.Arena.step()
	word := r.lockWord().Load()
	index, tag := unpack(word)
	if r.pin != nil || tag != holder {
		return 0, false
	}
	index &= r.Mask
	return index, r.lockWord().CompareAndSwap(word, pack(index, EngineTag))
}

// ForceUnlock unlocks the ring if holder has locked it, and moves its index on by n. It reports
// whether it did.
func (r *Ring) ForceUnlock(holder Tag, n uint32) bool {
	index, ok := r.stealLock(holder)
	if ok {
		r.unlock(index + n)
	}
	return ok
}

// ForceTake unlocks a receive queue if holder has locked it, and removes the request that holder
// was using. It returns that request, or nil.
func (r *Ring) ForceTake(holder Tag) *ib.RecvWR {
	index, ok := r.stealLock(holder)
	if !ok {
		return nil
	}
	wr := new(ib.RecvWR)
	decodeRecv(r.entry(index), r.SGEs, wr)
	r.unlock(index + 1)
	return wr
}
