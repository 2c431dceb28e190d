//go:build linux

package memcheck

// This file works out which pages a caught system call is about to take away. One that will fail takes
// none, so each is checked as far as that is simple. The preloaded library tells of any other failure afterwards.

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// Before goes before a call of the process's whose Op TakesPages. It returns the Loss if a region has
// any of those pages, and otherwise nil.
func (p *Process) Before(call *seccomp.Call) *Loss {
	loss := p.loseTo(call)
	if loss != nil && call.Op != seccomp.Advise { // which frees the pages of a file too
		pid, _ := call.Thread.PID() // one that has gone maps nothing again
		loss.owner = procmem.Thread(pid)
		for _, m := range mappingsOf(call.Thread) {
			if m.Shared && p.isRegistered(rangeOf(m)) {
				loss.shared = append(loss.shared, m)
			}
		}
	}
	return loss
}

func (p *Process) loseTo(call *seccomp.Call) *Loss {
	args := &call.Args
	pages := pagesAt(args[0], args[1])
	switch call.Op {
	case seccomp.Unmap:
		return p.lose("unmapped by munmap", pages)
	case seccomp.MapOver:
		return p.lose("replaced by mmap", pages)
	case seccomp.Remap:
		return p.beforeRemap(call)
	case seccomp.Advise:
		return p.beforeAdvise(call)
	case seccomp.Detach:
		return p.lose("detached by shmdt", segmentAt(call.Thread, args[0].Addr())...)
	case seccomp.AttachOver:
		var segment unix.SysvShmDesc
		_, _ = unix.SysvShmCtl(args[0].Int(), unix.IPC_STAT, &segment) // without it, the size is 0
		return p.lose("replaced by shmat", pagesAt(args[1], seccomp.Arg(segment.Segsz)))
	default:
		return nil
	}
}

// pagesAt returns the pages that an address and a length name. There are none unless the address is aligned.
func pagesAt(start, length seccomp.Arg) Range {
	if start.Addr() != pageDown(start.Addr()) {
		return Range{}
	}
	return Range{Start: start.Addr(), End: pageUp(start.Addr() + length.Addr())}
}

// lose takes pages from the regions, and returns the Loss if there is one.
func (p *Process) lose(how string, all ...Range) *Loss { return p.apply(&Loss{how: how}, all...) }

// apply returns nil unless a region has any of the pages.
func (p *Process) apply(loss *Loss, all ...Range) (applied *Loss) {
	for r := range p.regions {
		for _, pages := range all {
			if r.lose(pages, loss) {
				applied = loss
			}
		}
	}
	return applied
}

// isRegistered reports whether a region has some of the pages.
func (p *Process) isRegistered(pages Range) bool {
	for r := range p.regions {
		if !r.intersect(pages).isEmpty() {
			return true
		}
	}
	return false
}

func mappingsOf(t procmem.Thread) []procmem.Mapping {
	all, _ := t.Mappings() // a thread that has gone has none
	return all
}

func rangeOf(m procmem.Mapping) Range { return Range{Start: m.Start, End: m.End} }

func (p *Process) beforeRemap(call *seccomp.Call) *Loss {
	const moved = "moved by mremap"
	args := &call.Args
	old, resized := pagesAt(args[0], args[1]), pagesAt(args[0], args[2])
	flags := args[3].Int()
	switch {
	case resized.isEmpty():
		return nil
	case flags&unix.MREMAP_FIXED != 0:
		return p.lose("moved or replaced by mremap", old, pagesAt(args[4], args[2]))
	case flags&unix.MREMAP_DONTUNMAP != 0:
		return p.lose(moved, old)
	case resized.End <= old.End:
		return p.lose("cut off by mremap", Range{Start: resized.End, End: old.End})
	case flags&unix.MREMAP_MAYMOVE == 0 || !p.isRegistered(old):
		return nil
	}
	// A mapping grows in place if it can.
	growth := Range{Start: old.End, End: resized.End}
	isInTheWay := func(m procmem.Mapping) bool { return !growth.intersect(rangeOf(m)).isEmpty() }
	if !slices.ContainsFunc(mappingsOf(call.Thread), isInTheWay) {
		return nil
	}
	return p.lose(moved, old)
}

func (p *Process) beforeAdvise(call *seccomp.Call) *Loss {
	args := &call.Args
	advice := args[2].Int()
	if advice == seccomp.AdviceHeapShrunk {
		freed := Range{Start: pageUp(args[0].Addr()), End: pageUp(args[0].Addr() + args[1].Addr())}
		return p.apply(&Loss{how: "given back from the heap by brk", goneAt: time.Duration(args[3])}, freed)
	}
	pages := pagesAt(args[0], args[1])
	if !p.isRegistered(pages) {
		return nil
	}
	// A shared mapping finds its pages again after MADV_DONTNEED, and MADV_REMOVE is for no other.
	var discarded []Range
	for _, m := range mappingsOf(call.Thread) {
		if m.Shared == (advice == unix.MADV_REMOVE) {
			discarded = append(discarded, pages.intersect(rangeOf(m)))
		}
	}
	return p.lose("discarded by madvise", discarded...)
}

// segmentAt returns the mappings of the System V segment that is attached at an address.
func segmentAt(t procmem.Thread, start ib.Addr) (all []Range) {
	for _, m := range mappingsOf(t) {
		if strings.HasPrefix(m.Path, "/SYSV") && m.Start-ib.Addr(m.Offset) == start {
			all = append(all, rangeOf(m))
		}
	}
	return all
}

// Hole is a part of a file whose pages a call is about to free, in every process that maps them.
type Hole struct {
	file    procmem.FileID
	offsets Range
	loss    *Loss
}

// HoleOf returns what a Truncate or an Allocate does to its file, or nil if that frees no page.
func HoleOf(call *seccomp.Call) *Hole {
	args := &call.Args
	size := ib.Addr(call.Thread.FileSize(args[0].Int()))
	h := &Hole{
		offsets: Range{Start: pageUp(args[1].Addr()), End: pageUp(size)},
		loss:    &Loss{how: "cut from their file by ftruncate"},
	}
	if call.Op == seccomp.Allocate {
		h.offsets = Range{Start: pageUp(args[2].Addr()), End: pageDown(args[2].Addr() + args[3].Addr())}
		h.loss.how = "punched out of their file by fallocate"
	}
	var err error
	h.file, err = call.Thread.File(args[0].Int())
	if err != nil || h.offsets.isEmpty() {
		return nil
	}
	return h
}

// BeforeHole is Before for a hole that any process makes. A thread of this process is given.
func (p *Process) BeforeHole(h *Hole, t procmem.Thread) *Loss {
	if len(p.regions) == 0 {
		return nil
	}
	var freed []Range
	for _, m := range mappingsOf(t) {
		mapped := h.offsets.intersect(rangeAt(ib.Addr(m.Offset), rangeOf(m).Len()))
		if m.Shared && m.IsOf(h.file) && !mapped.isEmpty() {
			freed = append(freed, rangeAt(m.Start+mapped.Start-ib.Addr(m.Offset), mapped.Len()))
		}
	}
	return p.apply(h.loss, freed...)
}
