//go:build linux

package symbols

import (
	"maps"
	"slices"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// maxStacks bounds the stacks that a Process interns. At the bound it starts over, so the stacks that
// are still in use come back.
const maxStacks = 4096

// Process interns the stacks of one address space. Its user provides the locking.
//
// Unless strays is set, every address of an interned stack lies in one of the regions. That lets Forget
// ignore a range without code, however many stacks there are.
type Process struct {
	table   *Table
	regions []region                 // the executable mappings, as last read
	stacks  map[string]internedStack // by the bytes of their addresses
	strays  bool
}

type internedStack struct {
	addresses []ib.Addr
	stack     *stack
}

// region is an executable mapping.
type region struct {
	procmem.Mapping
	file *mappedFile // nil until a stack needs it
}

// NewProcess returns a Process whose stacks find their names in the table.
func (t *Table) NewProcess() *Process {
	return &Process{table: t, stacks: make(map[string]internedStack)}
}

// Stack returns the stack of some return addresses, innermost first, that a live thread of the process
// has recorded with backtrace(3); nil for none. It does not keep the slice. A stack that it has seen
// before costs no allocation and no system call.
func (p *Process) Stack(thread procmem.Thread, addresses []ib.Addr) sanitizer.Stack {
	if len(addresses) == 0 {
		return nil
	}
	key := bytesOf(addresses)
	if known, ok := p.stacks[string(key)]; ok {
		return known.stack
	}
	if !p.covers(addresses) && !p.readRegions(thread) {
		// The thread has ended. Another one may do better, so this stack is not interned.
		return p.resolve(thread, addresses)
	}
	if len(p.stacks) >= maxStacks {
		clear(p.stacks)
		p.strays = false
	}
	if !p.covers(addresses) {
		p.strays = true
	}
	s := p.resolve(thread, addresses)
	p.stacks[string(key)] = internedStack{addresses: slices.Clone(addresses), stack: s}
	return s
}

// Forget says that the process's mappings may have changed (dlclose), so that addresses in [start, end)
// are looked up afresh. Stacks that have been returned stay as they are.
func (p *Process) Forget(start, end ib.Addr) {
	overlaps := func(r region) bool { return r.Start < end && start < r.End }
	if !p.strays && !slices.ContainsFunc(p.regions, overlaps) {
		return
	}
	// A region goes as a whole, and so do its stacks.
	low, high := start, end
	for _, r := range p.regions {
		if overlaps(r) {
			low = min(low, r.Start)
			high = max(high, r.End)
		}
	}
	p.regions = slices.DeleteFunc(p.regions, overlaps)
	inRange := func(a ib.Addr) bool { return low <= a && a <= high } // a call may end its region
	maps.DeleteFunc(p.stacks, func(_ string, s internedStack) bool {
		return slices.ContainsFunc(s.addresses, inRange)
	})
}

// bytesOf returns a view of the addresses' memory.
func bytesOf(addresses []ib.Addr) []byte {
	first := (*byte)(unsafe.Pointer(&addresses[0]))
	return unsafe.Slice(first, len(addresses)*int(unsafe.Sizeof(addresses[0])))
}

// regionAt returns the region that holds an address, or nil.
func (p *Process) regionAt(address ib.Addr) *region {
	for i := range p.regions {
		if r := &p.regions[i]; r.Start <= address && address < r.End {
			return r
		}
	}
	return nil
}

// covers reports whether the calls before all the return addresses lie in the regions.
func (p *Process) covers(addresses []ib.Addr) bool {
	for _, address := range addresses {
		if p.regionAt(address-1) == nil {
			return false
		}
	}
	return true
}

// readRegions brings the regions up to date, unless the thread has ended.
func (p *Process) readRegions(thread procmem.Thread) (ok bool) {
	all, err := thread.Mappings()
	if err != nil || len(all) == 0 {
		return false
	}
	code := slices.DeleteFunc(all, func(m procmem.Mapping) bool { return !m.Execute })
	for _, old := range slices.Clone(p.regions) {
		if !slices.Contains(code, old.Mapping) {
			p.Forget(old.Start, old.End)
		}
	}
	for _, m := range code {
		if p.regionAt(m.Start) == nil {
			p.regions = append(p.regions, region{Mapping: m})
		}
	}
	return true
}

// resolve makes a stack that no longer depends on the process. It leaves out the calls in Verbena's
// libraries, any above the first of those, and a signal trampoline that has no other call above it.
func (p *Process) resolve(thread procmem.Thread, addresses []ib.Addr) *stack {
	var sites []site
	var interrupted, inVerbena bool
	for _, address := range addresses {
		// Neither a trampoline's address nor that of the instruction below it follows a call.
		trampoline := isTrampoline(thread, address)
		if !trampoline && !interrupted {
			address--
		}
		interrupted = trampoline
		at := p.siteAt(address)
		if at.file.hidden() && !inVerbena {
			inVerbena = true
			sites = nil // such as AddressSanitizer's stand-in for backtrace
		}
		leadingTrampoline := trampoline && len(sites) == 0
		if !leadingTrampoline && !at.file.hidden() {
			sites = append(sites, at)
		}
	}
	return newStack(p.table, sites)
}

func (p *Process) siteAt(address ib.Addr) site {
	r := p.regionAt(address)
	if r == nil || r.Path == "" {
		return site{}
	}
	if r.file == nil {
		file := identify(r.Mapping)
		r.file = &file
	}
	return site{file: *r.file, offset: r.Offset + uint64(address-r.Start)}
}
