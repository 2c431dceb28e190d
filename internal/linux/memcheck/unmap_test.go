//go:build linux

package memcheck

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

func TestWhichPagesACallTakes(t *testing.T) {
	type args = []seccomp.Arg
	const mayMove = unix.MREMAP_MAYMOVE
	for name, c := range map[string]struct {
		flags int
		op    seccomp.Op
		args  args // the first counts from the region's start
		stale []int
	}{
		"munmap":                  {private, seccomp.Unmap, args{pages(1), pages(2)}, []int{1, 2}},
		"munmap of one byte":      {private, seccomp.Unmap, args{pages(1), 1}, []int{1}},
		"munmap of nothing":       {private, seccomp.Unmap, args{pages(1), 0}, nil},
		"munmap, unaligned":       {private, seccomp.Unmap, args{1, pages(1)}, nil},
		"munmap past the end":     {private, seccomp.Unmap, args{pages(3), pages(9)}, []int{3}},
		"munmap beside":           {private, seccomp.Unmap, args{pages(4), pages(1)}, nil},
		"munmap that wraps":       {private, seccomp.Unmap, args{pages(1), pages(-1)}, nil},
		"mmap":                    {private, seccomp.MapOver, args{0, pages(1)}, []int{0}},
		"mremap that shrinks":     {private, seccomp.Remap, args{0, pages(4), pages(3)}, []int{3}},
		"mremap to the same size": {private, seccomp.Remap, args{0, pages(4), pages(4), mayMove}, nil},
		"mremap to nothing":       {private, seccomp.Remap, args{0, pages(4), 0, mayMove}, nil},
		"mremap that must move":   {private, seccomp.Remap, args{0, pages(2), pages(3), mayMove}, []int{0, 1}},
		"mremap that may not":     {private, seccomp.Remap, args{0, pages(2), pages(3)}, nil},
		"MREMAP_DONTUNMAP": {
			private, seccomp.Remap, args{0, pages(1), pages(1), mayMove | unix.MREMAP_DONTUNMAP}, []int{0},
		},
		"MADV_DONTNEED":         {private, seccomp.Advise, args{0, pages(1), unix.MADV_DONTNEED}, []int{0}},
		"MADV_DONTNEED, shared": {shared, seccomp.Advise, args{0, pages(1), unix.MADV_DONTNEED}, nil},
		"MADV_REMOVE":           {shared, seccomp.Advise, args{0, pages(1), unix.MADV_REMOVE}, []int{0}},
		"MADV_REMOVE, private":  {private, seccomp.Advise, args{0, pages(1), unix.MADV_REMOVE}, nil},
		"shmdt of no segment":   {shared, seccomp.Detach, args{0}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := anonymousRig(t, c.flags)
			c.args[0] += r.page(0)
			r.wantStale(r.before(c.op, c.args...), c.stale...)
		})
	}
}

func TestAFixedRemapTakesItsSourceAndItsTarget(t *testing.T) {
	r := anonymousRig(t, private)
	const flags = unix.MREMAP_MAYMOVE | unix.MREMAP_FIXED
	r.wantStale(r.before(seccomp.Remap, r.page(0), pages(1), pages(2), flags, r.page(2)), 0, 2, 3)
}

func TestAMappingThatGrowsInPlaceLosesNothing(t *testing.T) {
	// Nothing is ever mapped this low, so nothing is in the way.
	p := NewProcess(self())
	p.Watch(Registration{Range: rangeAt(pages(1).Addr(), 1)})
	if loss := p.Before(callOf(seccomp.Remap, pages(1), pages(1), pages(2), unix.MREMAP_MAYMOVE)); loss != nil {
		t.Errorf("it is lost by %+v", loss)
	}
}

func TestAHeapThatShrankSparesLaterRegions(t *testing.T) {
	r := anonymousRig(t, private)
	shrink := func(at time.Duration) *Loss {
		return r.before(seccomp.Advise, r.page(1)+1, pages(3)-1, seccomp.AdviceHeapShrunk, seccomp.Arg(at))
	}
	r.wantStale(shrink(r.registeredAt - 1))
	r.wantStale(shrink(r.registeredAt+1), 2, 3) // the page with the heap's new end stays
	r.wantContents(1, 2, 0, 0)
}

func TestSystemVSegments(t *testing.T) {
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, int(pages(2)), 0o600)
	if err != nil {
		t.Skip("there is no System V memory:", err)
	}
	memory, attachErr := unix.SysvShmAttach(id, 0, 0)
	_, err = unix.SysvShmCtl(id, unix.IPC_RMID, nil) // it lasts until it is detached
	check(t, attachErr)
	check(t, err)

	r := newRig(t, memory)
	r.wantStale(r.before(seccomp.Detach, r.page(1)))
	loss := r.before(seccomp.Detach, r.page(0))
	_, err = unix.SysvShmAttach(id, 0, 0) // elsewhere, to keep the segment
	check(t, err)
	check(t, unix.SysvShmDetach(memory))
	r.wantStale(loss, 0, 1)

	r = anonymousRig(t, private)
	r.wantStale(r.before(seccomp.AttachOver, seccomp.Arg(id), r.page(1)), 1, 2)
}

func newFile(t *testing.T, size seccomp.Arg) (fd int) {
	fd, err := unix.MemfdCreate("region", unix.MFD_CLOEXEC)
	check(t, err)
	t.Cleanup(func() { check(t, unix.Close(fd)) })
	check(t, unix.Ftruncate(fd, int64(size)))
	return fd
}

// Each region maps its file from the second page on.
func TestWhichPagesAHoleTakes(t *testing.T) {
	type args = []seccomp.Arg
	const punch = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	for name, c := range map[string]struct {
		op    seccomp.Op
		args  args // after the descriptor
		stale []int
	}{
		"truncating":           {seccomp.Truncate, args{pages(3)}, []int{2, 3}},
		"truncating in a page": {seccomp.Truncate, args{pages(3) + 1}, []int{3}},
		"growing":              {seccomp.Truncate, args{pages(9)}, nil},
		"punching":             {seccomp.Allocate, args{punch, pages(2), pages(1)}, []int{1}},
		"punching in parts":    {seccomp.Allocate, args{punch, pages(1) + 1, pages(2)}, []int{1}},
		"punching in one page": {seccomp.Allocate, args{punch, pages(1), pages(1) - 1}, nil},
		"punching beside":      {seccomp.Allocate, args{punch, 0, pages(1)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			fd := newFile(t, pages(1+rigPages))
			r := newRig(t, mapPages(t, fd, 1, rigPages, unix.MAP_SHARED))
			other := newRig(t, mapPages(t, newFile(t, pages(1+rigPages)), 1, rigPages, unix.MAP_SHARED))
			var loss *Loss
			if hole := HoleOf(callOf(c.op, append(args{seccomp.Arg(fd)}, c.args...)...)); hole != nil {
				loss = r.process.BeforeHole(hole, self())
				other.wantStale(other.process.BeforeHole(hole, self()))
			}
			r.wantStale(loss, c.stale...)
		})
	}
}
