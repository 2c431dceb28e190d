//go:build linux

package memcheck

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// maxKept is how many bytes of lost pages a process's regions keep. Further ones read as zeros.
const maxKept = 16 << 20

const roleRegister = "the region was registered"

// Region is the mem.Space and the hca.Inspector of a memory region. As on hardware, it stays on the pages
// that were registered: once the process has lost one, the region reads and writes a copy.
type Region struct {
	Registration

	process      *Process
	registeredAt time.Duration
	lost         []lostPages // disjoint, and lowest first
}

// Loss is a system call that has taken pages of some regions away.
type Loss struct {
	// Stack is that of the call, once it is known.
	Stack sanitizer.Stack

	how string // as in "unmapped by munmap"
	// goneAt is 0 for pages that are about to go. Otherwise it is a time by which they had gone.
	goneAt time.Duration
	// shared has the mappings of files that the call takes away. Their pages live on, and may be mapped again.
	shared []procmem.Mapping
	owner  procmem.Thread // the process that had them
}

// lostPages is a part of a region that the process no longer has.
type lostPages struct {
	Range
	loss     *Loss
	contents []byte // nil if they have not been kept
}

// Close forgets the region.
func (r *Region) Close() {
	r.regain(func(lostPages) bool { return true })
	delete(r.process.regions, r)
}

// regain forgets that some pages were lost.
func (r *Region) regain(isBack func(lostPages) bool) {
	r.lost = slices.DeleteFunc(r.lost, func(l lostPages) bool {
		if !isBack(l) {
			return false
		}
		r.process.kept -= len(l.contents)
		return true
	})
	if len(r.lost) == 0 {
		r.lost = nil
	}
}

// Cancel undoes a Loss whose call has failed, unless that call only told of pages that had gone.
func (p *Process) Cancel(loss *Loss) {
	for r := range p.regions {
		r.regain(func(l lostPages) bool { return l.loss == loss && loss.goneAt == 0 })
	}
}

// beforeUse regains those of some pages that have been mapped again.
func (r *Region) beforeUse(used Range) {
	if r.lost != nil {
		r.regain(func(l lostPages) bool { return !used.intersect(l.Range).isEmpty() && l.isMappedAgain() })
	}
}

// isMappedAgain reports whether the process has the very pages of a file at the same addresses again.
func (l lostPages) isMappedAgain() bool {
	if l.loss.shared == nil {
		return false
	}
	same := 0
	for _, now := range mappingsOf(l.loss.owner) {
		for _, then := range l.loss.shared {
			isSameFile := now.Shared && now.IsOf(procmem.FileID{Device: then.Device, Inode: then.Inode})
			common := l.intersect(rangeOf(now)).intersect(rangeOf(then))
			if isSameFile && !common.isEmpty() && uint64(now.Start)-now.Offset == uint64(then.Start)-then.Offset {
				same += common.Len()
			}
		}
	}
	return same == l.Len()
}

// parts divides a range into what has been lost, and what has not. The latter have no loss.
func (r *Region) parts(whole Range) (parts []lostPages) {
	for _, l := range r.lost {
		common := whole.intersect(l.Range)
		if common.isEmpty() {
			continue
		}
		if whole.Start < common.Start {
			parts = append(parts, lostPages{Range: Range{Start: whole.Start, End: common.Start}})
		}
		if l.contents != nil {
			l.contents = l.contents[common.Start-l.Start:][:common.Len()]
		}
		l.Range = common
		parts = append(parts, l)
		whole.Start = common.End
	}
	if !whole.isEmpty() {
		parts = append(parts, lostPages{Range: whole})
	}
	return parts
}

// Read implements mem.Space.
func (r *Region) Read(b []byte, from ib.Addr) error {
	r.beforeUse(rangeAt(from, len(b)))
	if r.lost == nil {
		return r.Space.Read(b, from)
	}
	for _, part := range r.parts(rangeAt(from, len(b))) {
		into := b[part.Start-from:][:part.Len()]
		if part.loss != nil {
			clear(into[copy(into, part.contents):])
		} else if err := r.Space.Read(into, part.Start); err != nil {
			return err
		}
	}
	return nil
}

// Write implements mem.Space.
func (r *Region) Write(b []byte, to ib.Addr) error {
	r.beforeUse(rangeAt(to, len(b)))
	if r.lost == nil {
		r.process.NoteWritten(rangeAt(to, len(b)))
		return r.Space.Write(b, to)
	}
	for _, part := range r.parts(rangeAt(to, len(b))) {
		bytes := b[part.Start-to:][:part.Len()]
		if part.loss != nil {
			copy(part.contents, bytes)
			continue
		}
		r.process.NoteWritten(part.Range)
		if err := r.Space.Write(bytes, part.Start); err != nil {
			return err
		}
	}
	return nil
}

// lose records the loss of some pages, and reports whether the region had any of them.
func (r *Region) lose(pages Range, loss *Loss) (had bool) {
	isGone := loss.goneAt != 0
	if r.OnDemand || isGone && r.registeredAt >= loss.goneAt || r.intersect(pages).isEmpty() {
		return false
	}
	for _, part := range r.parts(r.intersect(pages)) {
		if part.loss != nil {
			continue
		}
		part.loss = loss
		if !isGone {
			part.contents = r.process.keep(part.Range)
		}
		r.lost = append(r.lost, part)
		had = true
	}
	slices.SortFunc(r.lost, func(a, b lostPages) int { return cmp.Compare(a.Start, b.Start) })
	return had
}

// keep returns a copy of some of the process's memory, or nil.
func (p *Process) keep(pages Range) []byte {
	if pages.Len() > maxKept-p.kept {
		return nil
	}
	contents := make([]byte, pages.Len())
	if p.memory.Read(contents, pages.Start) != nil {
		return nil
	}
	p.kept += len(contents)
	return contents
}

// Inspect implements hca.Inspector.
func (r *Region) Inspect(addr ib.Addr, n int) *sanitizer.Finding {
	used := rangeAt(addr, n)
	registering := sanitizer.Call{Role: roleRegister, Stack: r.Stack}
	if what := r.process.findPoison(used); what != "" {
		return &sanitizer.Finding{Kind: sanitizer.InvalidBuffer, What: what, Calls: []sanitizer.Call{registering}}
	}
	r.beforeUse(used)
	for _, l := range r.lost {
		common := used.intersect(l.Range)
		if common.isEmpty() {
			continue
		}
		return &sanitizer.Finding{
			Kind: sanitizer.StaleRegion,
			What: fmt.Sprintf("%d bytes at %v, whose pages were %s after their region had been registered",
				common.Len(), common.Start, l.loss.how),
			Calls: []sanitizer.Call{registering, {Role: "the pages were taken away", Stack: l.loss.Stack}},
		}
	}
	return nil
}
