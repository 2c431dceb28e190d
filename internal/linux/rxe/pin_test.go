//go:build linux

package rxe

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

const holder = Locked | 1

// pollAll takes what the program can see of a completion queue.
func pollAll(r *Ring) (ids []ib.WRID) {
	consumer := r.consumer()
	for consumer.Load() != r.producer().Load() {
		ids = append(ids, stored(r, consumer.Load()).ID)
		consumer.Store((consumer.Load() + 1) & r.Mask)
	}
	return ids
}

// stored returns the real entry at an index, even if that is pinned.
func stored(r *Ring, index uint32) *WC {
	return (*WC)(unsafe.Pointer(&r.mem[HeaderSize+index<<r.Shift]))
}

// lappedCQ returns a queue that has come round to a pinned entry, and hides completions 5 and 6.
func lappedCQ(t *testing.T, s *Storage) (hca.CompletionQueue, *Ring) {
	cq := must(s.NewCompletionQueue(3))
	r := RingOf(cq)
	if r.Pin(holder, &CQE{WC: WC{ID: 1}}) {
		t.Fatal("an unlocked ring was pinned")
	}
	r.lockWord().Store(pack(0, holder))
	if !r.Pin(holder, &CQE{WC: WC{ID: 1}}) {
		t.Fatal("a locked ring was not pinned")
	}
	var seen []ib.WRID
	for id := ib.WRID(2); id <= 6; id++ {
		if !cq.Push(&ib.WC{ID: id}) {
			t.Fatalf("completion %d did not fit", id)
		}
		seen = append(seen, pollAll(r)...)
	}
	if want := []ib.WRID{1, 2, 3, 4}; !slices.Equal(seen, want) {
		t.Fatalf("the program saw %v, want %v", seen, want)
	}
	return cq, r
}

func TestALateStoreToAPinnedEntryDoesNoHarm(t *testing.T) {
	_, r := lappedCQ(t, newStorage(t))
	*stored(r, 0) = WC{ID: 1}
	if !r.Unpin(holder) {
		t.Error("no completion was said to be hidden")
	}
	if got := pollAll(r); !slices.Equal(got, []ib.WRID{5, 6}) {
		t.Errorf("after the pin came %v, want 5 and 6", got)
	}
	if _, tag := unpack(r.lockWord().Load()); tag != r.Unlocked {
		t.Errorf("the ring's tag is %#x, and not that of an unlocked ring", tag)
	}
}

func TestResizingKeepsWhatAPinHides(t *testing.T) {
	s := newStorage(t)
	cq, r := lappedCQ(t, s)
	old := r.Offset
	if err := cq.Resize(8); err != nil {
		t.Fatal(err)
	}
	if got := pollAll(r); !slices.Equal(got, []ib.WRID{5, 6}) || !r.Unpin(holder) {
		t.Errorf("the new ring had %v, want 5 and 6 and their event", got)
	}
	if RingOf(must(s.NewCompletionQueue(3))).Offset == old {
		t.Error("another queue got the pinned pages")
	}
}
