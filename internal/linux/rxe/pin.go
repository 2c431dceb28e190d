//go:build linux

package rxe

import (
	"slices"
	"unsafe"
)

// pin guards an entry of a completion queue that an evicted holder may yet store to.
//
// The engine stores the same bytes there itself, so the late store does no harm until the ring
// comes round to that entry again. It keeps the ring meanwhile, so that all completions go
// through it. From the second lap on it adds them without showing them to the program.
type pin struct {
	holder Tag
	index  uint32 // of the entry
	entry  []byte // stands in for it
	next   uint32 // the true producer index
	lapped bool   // the program's producer index has stopped at the entry
}

// Pin adds the completion that holder is adding to a completion queue, and guards its entry
// until Unpin. It does nothing, and reports false, unless holder has the ring.
func (r *Ring) Pin(holder Tag, wc WC) bool {
	index, ok := r.seize(holder)
	if !ok {
		return false
	}
	entry := r.entry(index)
	*(*WC)(unsafe.Pointer(&entry[0])) = wc
	r.pin = &pin{holder: holder, index: index, entry: slices.Clone(entry), next: (index + 1) & r.Mask}
	r.own().Store(pack(r.pin.next, engineTag))
	return true
}

func (r *Ring) commitPinned(index uint32) {
	p := r.pin
	if p.next == p.index && index != p.next {
		p.lapped = true
	}
	p.next = index
	if !p.lapped {
		r.own().Store(pack(index, engineTag))
	}
}

// Unpin frees a ring once holder can store nothing more. It reports whether completions may
// have been hidden, in which case their event has come too early.
func (r *Ring) Unpin(holder Tag) (hidden bool) {
	p := r.pin
	if p == nil || p.holder != holder { // it has been resized
		return true
	}
	r.pin = nil
	if p.lapped {
		copy(r.entry(p.index), p.entry)
	}
	r.commit(p.next)
	return p.lapped
}
