//go:build linux

package rxe

import "slices"

// pin guards an entry of a completion queue that the owner of a revoked grant may yet store to.
// See "Pinned entry" in docs/direct-path.md.
//
// The late store does no harm until the ring comes round to that entry again. The engine keeps the
// ring locked meanwhile, so that all completions go through it. From the second lap on it adds
// them without showing them to the program.
type pin struct {
	holder   Tag
	index    uint32 // of the entry
	entry    []byte // stands in for it
	producer uint32 // the true producer index
	lapped   bool   // the producer index that the program sees has stopped at the entry
}

// Pin adds the completion that holder is adding to a completion queue, and guards its entry until
// Unpin. It does nothing, and reports false, unless holder has locked the ring.
func (r *Ring) Pin(holder Tag, cqe *CQE) bool {
	index, ok := r.stealLock(holder)
	if !ok {
		return false
	}
	copy(r.entry(index), cqe.bytes())
	r.pin = &pin{
		holder:   holder,
		index:    index,
		entry:    slices.Clone(r.entry(index)),
		producer: (index + 1) & r.Mask,
	}
	r.lockWord().Store(pack(r.pin.producer, EngineTag))
	return true
}

// advancePinned sets the producer index of a pinned ring, and leaves the ring locked.
func (r *Ring) advancePinned(producer uint32) {
	p := r.pin
	if p.producer == p.index && producer != p.producer {
		p.lapped = true
	}
	p.producer = producer
	if !p.lapped {
		r.lockWord().Store(pack(producer, EngineTag))
	}
}

// Unpin unlocks a ring once holder can store nothing more. It reports whether completions may have
// been hidden, in which case their event has come too early.
func (r *Ring) Unpin(holder Tag) (hidden bool) {
	p := r.pin
	if p == nil || p.holder != holder { // it has been resized
		return true
	}
	r.pin = nil
	if p.lapped {
		copy(r.entry(p.index), p.entry)
	}
	r.unlock(p.producer)
	return p.lapped
}
