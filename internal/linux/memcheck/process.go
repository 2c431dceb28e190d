//go:build linux

package memcheck

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// Range is the addresses from Start up to End. It is struct vb_range.
type Range struct{ Start, End ib.Addr }

func rangeAt(start ib.Addr, length int) Range {
	return Range{Start: start, End: start + ib.Addr(length)}
}

// Len returns the number of bytes in the range.
func (r Range) Len() int { return int(r.End - r.Start) }

func (r Range) isEmpty() bool { return r.End <= r.Start }

func (r Range) intersect(other Range) Range {
	return Range{Start: max(r.Start, other.Start), End: min(r.End, other.End)}
}

func pageDown(addr ib.Addr) ib.Addr { return addr &^ ib.Addr(os.Getpagesize()-1) }
func pageUp(addr ib.Addr) ib.Addr   { return pageDown(addr + ib.Addr(os.Getpagesize()-1)) }

// Tools says which other checkers a process runs under. It is struct vb_tools.
type Tools struct {
	// AddressSanitizer's shadow of an address is at address>>ShadowScale + ShadowOffset. Without it, the
	// scale is 0.
	ShadowOffset ib.Addr
	ShadowScale  uint32
	Valgrind     bool
	// HandlesSignal says that the preloaded library records a stack when it gets the signal for that.
	HandlesSignal bool
	_             uint16
}

// Process has the regions of one address space.
type Process struct {
	Tools Tools

	memory  mem.Space
	regions map[*Region]struct{}
	kept    int     // bytes of lost pages that its regions have a copy of
	written []Range // since Valgrind was last told
}

// NewProcess returns a process with no regions, given its memory.
func NewProcess(memory mem.Space) *Process {
	return &Process{memory: memory, regions: map[*Region]struct{}{}}
}

// Registration describes a new memory region.
type Registration struct {
	Range
	// Space is how the adapter would reach it without the sanitizer.
	Space mem.Space
	// OnDemand says that the region follows the process's mappings, and so cannot go stale.
	OnDemand bool
	// Stack is that of the call which registers it, or nil.
	Stack sanitizer.Stack
}

// Watch returns the address space to give a new region. It must be closed when the region is destroyed.
func (p *Process) Watch(registration Registration) *Region {
	r := &Region{Registration: registration, process: p, registeredAt: monotonicTime()}
	p.regions[r] = struct{}{}
	return r
}

// monotonicTime returns the time of CLOCK_MONOTONIC, which all processes share.
func monotonicTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // the clock exists
	return time.Duration(now.Nano())
}
