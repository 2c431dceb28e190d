//go:build linux

package memcheck

import (
	"slices"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

func TestWhatAddressSanitizerForbids(t *testing.T) {
	const (
		shadowOffset = 100
		redZone      = 0xfa
		freed        = 0xfd
		byProgram    = 0xf7
	)
	// Each byte stands for eight: a block of 13 at 0, a freed one at 24, and 3 usable bytes at 40.
	shadow := []shadowByte{0, 5, redZone, freed, byProgram, 3, byProgram, 0, 0}
	memory := &mem.Buffer{B: append(make([]byte, shadowOffset), shadow...)}
	p := NewProcess(memory)
	r := p.Watch(Registration{Range: rangeAt(0, 64), Space: memory})
	if f := r.Inspect(24, 8); f != nil {
		t.Errorf("without AddressSanitizer there is %+v", f)
	}
	p.Tools = Tools{ShadowOffset: shadowOffset, ShadowScale: 3}
	for buffer, want := range map[Range]string{
		{Start: 0, End: 13}:      "",
		{Start: 0, End: 14}:      "offset 13 lies outside its block of the heap",
		{Start: 4, End: 32}:      "offset 9 lies outside its block of the heap",
		{Start: 14, End: 15}:     "offset 0 lies outside its block of the heap",
		{Start: 26, End: 28}:     "offset 0 has been freed",
		{Start: 26, End: 26}:     "",
		{Start: 32, End: 64}:     "",
		{Start: 4096, End: 4097}: "", // whose shadow cannot be read
	} {
		f := r.Inspect(buffer.Start, buffer.Len())
		if (f == nil) != (want == "") {
			t.Errorf("%v gives %+v, want %q", buffer, f, want)
		} else if f != nil && (f.Kind != sanitizer.InvalidBuffer || !strings.HasSuffix(f.What, want)) {
			t.Errorf("%v gives %+v, want %q", buffer, f, want)
		}
	}
}

func TestValgrindIsToldOfWhatWasStored(t *testing.T) {
	r := anonymousRig(t, private)
	store := func(at seccomp.Arg, n int) { check(t, r.Write(make([]byte, n), at.Addr())) }
	wantTaken := func(most int, want ...Range) {
		t.Helper()
		if got := r.process.TakeWritten(most); !slices.Equal(got, want) {
			t.Errorf("it is told of %v, want %v", got, want)
		}
	}
	store(r.page(0), 8)
	wantTaken(9)

	r.process.Tools.Valgrind = true
	store(r.page(0), 8)
	store(r.page(0)+8, 8)
	store(r.page(0)+2, 2)
	store(r.page(1), 8)
	wantTaken(1, rangeAt(r.Start, 16))
	wantTaken(9, rangeAt(r.page(1).Addr(), 8))

	r.before(seccomp.Unmap, r.page(1), pages(1))
	store(r.page(1)-4, 8)
	wantTaken(9, rangeAt(r.page(1).Addr()-4, 4)) // the rest has gone to a lost page
}

func TestTooManyStoresCountAsAllRegions(t *testing.T) {
	p := NewProcess(nil)
	p.Tools.Valgrind = true
	region := p.Watch(Registration{Range: rangeAt(0, 4*maxWritten)})
	for i := range ib.Addr(maxWritten + 1) {
		p.NoteWritten(rangeAt(2*i, 1))
	}
	if got := p.TakeWritten(maxWritten); len(got) > 2 || !slices.Contains(got, region.Range) {
		t.Errorf("it is told of %d ranges, and should be of the whole region", len(got))
	}
}
