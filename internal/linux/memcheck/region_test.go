//go:build linux

package memcheck

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

func TestARegionStaysOnItsOldPages(t *testing.T) {
	r := anonymousRig(t, private)
	r.before(seccomp.Unmap, r.page(3), pages(1))
	r.before(seccomp.Unmap, r.page(1), pages(1))
	copy(r.memory, eachPage(5, 5, 5, 5))
	r.wantContents(5, 2, 5, 4)

	check(t, r.Write(eachPage(6, 7, 8, 9), r.Start))
	r.wantContents(6, 7, 8, 9)
	if !bytes.Equal(r.memory, eachPage(6, 5, 8, 5)) {
		t.Errorf("the process has runs of %v", slices.Compact(r.memory))
	}

	acrossPages := make([]byte, 2)
	check(t, r.Read(acrossPages, r.page(2).Addr()-1))
	if !bytes.Equal(acrossPages, []byte{7, 8}) {
		t.Errorf("the end of a lost page and the next byte are %v", acrossPages)
	}
}

func TestAPageIsLostOnlyOnce(t *testing.T) {
	r := anonymousRig(t, private)
	r.before(seccomp.Unmap, r.page(1), pages(1))
	copy(r.memory, eachPage(5, 5, 5, 5))
	if loss := r.before(seccomp.MapOver, r.page(1), pages(1)); loss != nil {
		t.Errorf("the page is lost again by %+v", loss)
	}
	r.wantStale(r.before(seccomp.MapOver, r.page(0), pages(3)), 0, 1, 2)
	r.wantContents(5, 2, 5, 5)
}

// named is a stack that is only a name.
type named string

func (n named) Key() string               { return string(n) }
func (n named) Frames() []sanitizer.Frame { return nil }

func TestAFindingNamesTheLostBytesAndBothCalls(t *testing.T) {
	r := anonymousRig(t, private)
	r.Stack = named("register")
	r.before(seccomp.Unmap, r.page(1), pages(1)).Stack = named("unmap")
	lost := r.page(1).Addr()
	f := r.Inspect(lost-10, 30)
	want := fmt.Sprintf("20 bytes at %v, whose pages were unmapped by munmap after their region had been registered",
		lost)
	if f == nil || f.What != want || f.Calls[0].Stack != named("register") || f.Calls[1].Stack != named("unmap") {
		t.Errorf("the finding is %+v, want %s", f, want)
	}
	if f := r.Inspect(lost-10, 10); f != nil {
		t.Errorf("the bytes before the page give %+v", f)
	}
}

func TestOnDemandAndClosedRegionsLoseNothing(t *testing.T) {
	r := anonymousRig(t, private)
	r.OnDemand = true
	r.wantStale(r.before(seccomp.Unmap, r.page(0), pages(rigPages)))
	r.OnDemand = false
	r.Close()
	r.wantStale(r.before(seccomp.Unmap, r.page(0), pages(rigPages)))
}

func TestAProcessKeepsOnlySoManyLostPages(t *testing.T) {
	const size = maxKept / 2
	memory := &mem.Buffer{B: bytes.Repeat([]byte{1}, size)}
	p := NewProcess(memory)
	loseRegion := func() (r *Region, firstByte byte) {
		r = p.Watch(Registration{Range: rangeAt(0, size), Space: memory})
		p.Before(callOf(seccomp.Unmap, 0, size))
		b := []byte{0xff}
		check(t, r.Read(b, 0))
		return r, b[0]
	}
	oldest, first := loseRegion()
	_, second := loseRegion()
	_, beyondLimit := loseRegion()
	oldest.Close()
	_, afterClose := loseRegion()
	if got := []byte{first, second, beyondLimit, afterClose}; !bytes.Equal(got, []byte{1, 1, 0, 1}) {
		t.Errorf("the regions read %v", got)
	}
}
