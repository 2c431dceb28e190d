//go:build linux

package seccomp

// This file catches the calls that take pages away from a process, which the sanitizer has to know of.

import (
	"os"
	"reflect"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

const (
	// AdviceGuardInstall is MADV_GUARD_INSTALL, which also discards the pages that are there.
	AdviceGuardInstall = 102
	// AdviceHeapShrunk is no advice of Linux's. With it, preload/heap says that brk has taken a range away.
	// The fourth argument is a time of CLOCK_MONOTONIC, in nanoseconds, after which that was so.
	AdviceHeapShrunk = 0x76626873
	// shmRemap is SHM_REMAP, with which shmat replaces what is mapped.
	shmRemap = 0o40000
)

// TakesPages reports whether the operation is one of those that Options.WatchMemory catches.
func (op Op) TakesPages() bool { return op >= Unmap && op <= Allocate }

func memorySignatures() map[uint32]signature {
	return map[uint32]signature{
		unix.SYS_MUNMAP:    is(Unmap),
		unix.SYS_MREMAP:    is(Remap),
		unix.SYS_MMAP:      is(MapOver),
		unix.SYS_MADVISE:   is(Advise),
		unix.SYS_SHMDT:     is(Detach),
		unix.SYS_SHMAT:     is(AttachOver),
		unix.SYS_FTRUNCATE: is(Truncate),
		unix.SYS_FALLOCATE: is(Allocate),
	}
}

// memoryRule returns the action for a call that may take pages away.
func (c filterConfig) memoryRule(s signature) program {
	if !c.WatchMemory {
		return allow()
	}
	var unlessHarmless program
	switch s.op {
	case MapOver: // the loader's own mappings have MAP_DENYWRITE, and replace only what it has reserved
		replaces := unless(unix.BPF_JEQ, unix.MAP_FIXED, allow())
		unlessHarmless = slices.Concat(s.load(3), and(unix.MAP_FIXED|unix.MAP_DENYWRITE), replaces)
	case Advise:
		unlessHarmless = allow()
		for _, advice := range []uint32{
			unix.MADV_DONTNEED, unix.MADV_DONTNEED_LOCKED, unix.MADV_REMOVE, AdviceGuardInstall, AdviceHeapShrunk,
		} {
			unlessHarmless = unless(unix.BPF_JEQ, advice, unlessHarmless)
		}
		unlessHarmless = slices.Concat(s.load(2), unlessHarmless)
	case AttachOver:
		unlessHarmless = slices.Concat(s.load(2), unless(unix.BPF_JSET, shmRemap, allow()))
	case Allocate:
		unlessHarmless = slices.Concat(s.load(1), unless(unix.BPF_JSET, unix.FALLOC_FL_PUNCH_HOLE, allow()))
	default:
	}
	return slices.Concat(unlessHarmless, whenCalledFrom(c.ownCode, allow()), notify())
}

// codeRange is some addresses of instructions. It does not cross a multiple of 4 GiB.
type codeRange struct{ first, last ib.Addr }

// whenCalledFrom returns an action if the system call is made from one of the ranges.
func whenCalledFrom(ranges []codeRange, action program) (p program) {
	for _, r := range ranges {
		inRange := when(unix.BPF_JGE, uint32(r.first), unless(unix.BPF_JGT, uint32(r.last), action))
		p = slices.Concat(p, load(offsetIP+4), when(unix.BPF_JEQ, uint32(r.first>>32), load(offsetIP), inRange))
	}
	return p
}

// findOwnCode returns the code from which this process's runtime changes its mappings. The thread that
// has the filter may do that with the heap locked, and the supervisor could then never answer.
//
// It is Go's functions for that and, in a build with cgo, the libraries. The rest of this program is left
// out, since other programs that are not position-independent have their code at the same addresses.
func findOwnCode() (ranges []codeRange) {
	inRuntime := ib.Addr(reflect.ValueOf(runtime.Gosched).Pointer())
	mappings, _ := procmem.Thread(os.Getpid()).Mappings() // /proc has been checked
	for _, m := range mappings {
		switch {
		case !m.Execute || m.Path == "":
		case m.Start <= inRuntime && inRuntime < m.End:
			ranges = append(ranges, findFunctions(m, "runtime.sysMmap", "runtime.sysMunmap", "runtime.madvise")...)
		default:
			boundary := (m.End - 1) &^ (1<<32 - 1)
			if boundary > m.Start {
				ranges = append(ranges, codeRange{first: m.Start, last: boundary - 1})
			}
			ranges = append(ranges, codeRange{first: max(m.Start, boundary), last: m.End - 1})
		}
	}
	return ranges
}

// findFunctions returns the code of some Go functions in this program's text.
func findFunctions(text procmem.Mapping, names ...string) (ranges []codeRange) {
	for pc := text.End - 1; pc >= text.Start; pc-- {
		f := runtime.FuncForPC(uintptr(pc))
		if f == nil {
			continue
		}
		entry := ib.Addr(f.Entry())
		if slices.Contains(names, f.Name()) {
			ranges = append(ranges, codeRange{first: entry, last: pc})
		}
		pc = entry
	}
	return ranges
}
