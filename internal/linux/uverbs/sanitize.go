//go:build linux

package uverbs

// This file is the sanitizer's view of a process: whose call is being served, from where, and what
// becomes of its registered memory.

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/memcheck"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/symbols"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// unmappedSignal has a thread tell its stack. Programs ignore it by default.
const unmappedSignal = unix.SIGURG

// sanitizedProcess is the sanitizer's part of an opener.
type sanitizedProcess struct {
	program *hca.Program
	memory  *memcheck.Process
	stacks  *symbols.Process
	caller  sanitizer.Stack // of the call that is being served, or nil
	// unnamed has the losses whose threads have yet to tell their stacks.
	unnamed map[procmem.Thread]*memcheck.Loss
}

// newSanitizedProcess returns nil unless the fabric is sanitized.
func (s *Server) newSanitizedProcess(process *procmem.Process) *sanitizedProcess {
	if s.Sanitizer == nil {
		return nil
	}
	p := &sanitizedProcess{
		memory:  memcheck.NewProcess(process),
		stacks:  s.symbols.NewProcess(),
		unnamed: map[procmem.Thread]*memcheck.Loss{},
	}
	p.program = s.Sanitizer.NewProgram(func() sanitizer.Stack { return p.caller })
	return p
}

// startSanitizing serves direct.CallStart.
func (r *request) startSanitizing(toolsAt ib.Addr, fd int) error {
	b := make([]byte, binary.Size(memcheck.Tools{}))
	if err := r.memory.Read(b, toolsAt); err != nil {
		return badPointer(err)
	}
	r.libraryFD = fd
	// abi.Decode would let the program store any byte in a bool.
	_, err := binary.Decode(b, binary.NativeEndian, &r.opener.sanitized.memory.Tools)
	return err
}

// beginCommand is beginCall for one of libibverbs' commands.
func (r *request) beginCommand() (end func()) {
	var call direct.Call
	if r.noticeAt != 0 {
		call, _ = r.readCall(r.noticeAt + direct.CallOffset) // without it, there is no stack
	}
	return r.beginCall(call.Stack())
}

// beginCall makes a stack that of whatever the adapters record until end is called. It reports a call
// by a process other than the device's opener.
func (r *request) beginCall(addresses []ib.Addr) (end func()) {
	p := r.opener.sanitized
	if r.byOpener || r.process.Has(r.thread) {
		p.caller = p.stacks.Stack(r.thread, addresses)
	} else {
		p.caller = r.server.symbols.NewProcess().Stack(r.thread, addresses)
		r.reportForkedChild()
	}
	return func() { p.caller = nil }
}

func (r *request) reportForkedChild() {
	pid, err := r.thread.PID()
	if err != nil || pid == r.process.PID { // it is being killed
		return
	}
	r.server.Sanitizer.Log.Add(sanitizer.Finding{
		Kind: sanitizer.ForkedChild,
		What: fmt.Sprintf("pid %d uses a context on %v that it has inherited from pid %d",
			pid, r.device, r.process.PID),
		Calls: []sanitizer.Call{
			{Role: "the child used it", Stack: r.opener.sanitized.caller},
			{Role: "the parent opened it", Stack: r.contextOpened},
		},
	})
}

// sanitizeContext has the objects of a new context sanitized, if the fabric is.
func (r *request) sanitizeContext() {
	p := r.opener.sanitized
	if p == nil {
		return
	}
	r.ctx.Program = p.program
	r.contextOpened = p.caller
	if r.libraryFD == noLibrary {
		r.server.warnOfMissingLibrary(r.process.PID)
	}
}

// warnOfMissingLibrary says what cannot be checked in a process. Only `why` hears of each.
func (s *Server) warnOfMissingLibrary(pid int) {
	message := fmt.Sprintf("pid %d runs without the preloaded library, so the sanitizer has no stacks for it, "+
		"and cannot check posts and polls by its forked children, a buffer that changes just after its post, "+
		"places in a send queue that have not been polled, a heap that shrinks, "+
		"or what AddressSanitizer and Valgrind know", pid)
	s.net.Causes.Addf("%s", message)
	if !s.warnedOfLibrary && s.Warn != nil {
		s.warnedOfLibrary = true
		s.Warn(message)
	}
}

// watchRegion gives a new region the address space through which it is checked. It returns nil unless
// the fabric is sanitized.
func (r *request) watchRegion(region *hca.Region) *memcheck.Region {
	p := r.opener.sanitized
	if p == nil {
		return nil
	}
	watched := p.memory.Watch(memcheck.Registration{
		Range:    memcheck.Range{Start: region.Addr, End: region.Addr + ib.Addr(region.Len)},
		Space:    region.Space,
		OnDemand: region.OnDemand,
		Stack:    p.caller,
	})
	region.Space = watched
	// A peer's write has no completion, after which Valgrind could be told of it.
	if region.Access&(ib.AccessRemoteWrite|ib.AccessRemoteAtomic) != 0 && !region.OnDemand {
		p.memory.NoteWritten(watched.Range)
	}
	return watched
}

// noteAnswer records that some of a command's answer has been stored.
func (r *request) noteAnswer(at ib.Addr, n int) {
	if p := r.opener.sanitized; p != nil {
		p.memory.NoteWritten(memcheck.Range{Start: at, End: at + ib.Addr(n)})
	}
}

// giveWritten serves direct.CallWritten.
func (r *request) giveWritten(callAt, rangesAt ib.Addr) error {
	ranges := r.opener.sanitized.memory.TakeWritten(direct.MaxRanges)
	return badPointer(cmp.Or(
		r.memory.Write(abi.Encode(ranges), rangesAt),
		r.memory.Write(abi.Encode(int32(len(ranges))), callAt+direct.CountOffset),
	))
}

// BeforeTakingPages must be called before a thread goes on with a call whose Op TakesPages.
func (s *Server) BeforeTakingPages(call *seccomp.Call) {
	caller := s.openerOf(call.Thread)
	var loss *memcheck.Loss
	switch {
	case call.Op == seccomp.Truncate || call.Op == seccomp.Allocate:
		loss = s.beforeHole(call)
	case caller != nil:
		loss = caller.sanitized.memory.Before(call)
		if call.Op == seccomp.Unmap { // as dlclose does
			caller.sanitized.stacks.Forget(call.Args[0].Addr(), call.Args[0].Addr()+call.Args[1].Addr())
		}
	}
	if loss != nil && caller != nil {
		s.askForStack(caller, call.Thread, loss)
	}
}

func (s *Server) beforeHole(call *seccomp.Call) (loss *memcheck.Loss) {
	hole := memcheck.HoleOf(call)
	if hole == nil {
		return nil
	}
	for _, o := range s.openers {
		loss = cmp.Or(o.sanitized.memory.BeforeHole(hole, procmem.Thread(o.PID)), loss)
	}
	return loss
}

// askForStack signals a thread that is blocked in a caught call. The library's handler runs as that call
// returns, and answers by direct.CallUnmapped on the descriptor that the signal carries.
func (s *Server) askForStack(o *opener, t procmem.Thread, loss *memcheck.Loss) {
	if !o.sanitized.memory.Tools.HandlesSignal || !t.TakesSignal(unmappedSignal) {
		return
	}
	for _, f := range s.files {
		if f.opener == o && f.libraryFD != noLibrary {
			o.sanitized.unnamed[t] = loss
			t.QueueSignal(o.PID, unmappedSignal, int32(f.libraryFD))
			return
		}
	}
}

// concludeLoss serves direct.CallUnmapped.
func (s *Server) concludeLoss(p *sanitizedProcess, t procmem.Thread, call *direct.Call) {
	loss := p.unnamed[t]
	delete(p.unnamed, t)
	if loss == nil {
		return
	}
	loss.Stack = p.stacks.Stack(t, call.Stack())
	if call.Count != 0 {
		for _, o := range s.openers { // a file's pages may be in any process
			o.sanitized.memory.Cancel(loss)
		}
	}
}
