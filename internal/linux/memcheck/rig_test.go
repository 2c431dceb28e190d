//go:build linux

package memcheck

import (
	"bytes"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

const (
	rigPages  = 4
	private   = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	shared    = unix.MAP_SHARED | unix.MAP_ANONYMOUS
	readWrite = unix.PROT_READ | unix.PROT_WRITE
)

func self() procmem.Thread { return procmem.Thread(os.Getpid()) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pages returns the size of n pages.
func pages(n int) seccomp.Arg { return seccomp.Arg(n * os.Getpagesize()) }

// rig is a region on some of this process's memory. Its calls are announced, and never made.
type rig struct {
	*Region
	t      *testing.T
	memory []byte
}

// newRig watches some memory, and fills each page with its number, from 1.
func newRig(t *testing.T, memory []byte) *rig {
	for i := range memory {
		memory[i] = byte(1 + i/os.Getpagesize())
	}
	whole := rangeAt(ib.Addr(uintptr(unsafe.Pointer(&memory[0]))), len(memory))
	region := NewProcess(self()).Watch(Registration{Range: whole, Space: self()})
	return &rig{Region: region, t: t, memory: memory}
}

func mapPages(t *testing.T, fd, firstPage, count, flags int) []byte {
	memory, err := unix.Mmap(fd, int64(pages(firstPage)), int(pages(count)), readWrite, flags)
	check(t, err)
	t.Cleanup(func() { check(t, unix.Munmap(memory)) })
	return memory
}

func anonymousRig(t *testing.T, flags int) *rig {
	return newRig(t, mapPages(t, -1, 0, rigPages, flags))
}

// page returns the address of one of the region's pages.
func (r *rig) page(i int) seccomp.Arg { return seccomp.Arg(r.Start) + pages(i) }

func callOf(op seccomp.Op, args ...seccomp.Arg) *seccomp.Call {
	call := &seccomp.Call{Op: op, Thread: self()}
	copy(call.Args[:], args)
	return call
}

func (r *rig) before(op seccomp.Op, args ...seccomp.Arg) *Loss {
	return r.process.Before(callOf(op, args...))
}

// wantStale checks which pages have gone stale by a loss, which must be nil if none has.
func (r *rig) wantStale(loss *Loss, want ...int) {
	r.t.Helper()
	var stale []int
	for i := range r.Len() / os.Getpagesize() {
		if f := r.Inspect(r.page(i).Addr(), os.Getpagesize()); f != nil && f.Kind == sanitizer.StaleRegion {
			stale = append(stale, i)
		}
	}
	if !slices.Equal(stale, want) || (loss == nil) != (want == nil) {
		r.t.Errorf("the pages %v are stale by %+v, want %v", stale, loss, want)
	}
}

// eachPage returns pages that are each filled with one value.
func eachPage(values ...byte) (all []byte) {
	for _, v := range values {
		all = append(all, bytes.Repeat([]byte{v}, os.Getpagesize())...)
	}
	return all
}

// wantContents checks what the adapter reads from each page.
func (r *rig) wantContents(values ...byte) {
	r.t.Helper()
	got := bytes.Repeat([]byte{0xff}, r.Len())
	check(r.t, r.Read(got, r.Start))
	if !bytes.Equal(got, eachPage(values...)) {
		r.t.Errorf("the region has runs of %v, want pages of %v", slices.Compact(got), values)
	}
}
