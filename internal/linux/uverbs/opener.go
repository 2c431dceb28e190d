//go:build linux

package uverbs

import (
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// opener is an address space that has opened devices. All of its files share it, which saves
// descriptors.
type opener struct {
	*procmem.Process
	files           int
	releaseLifeline func()
	locked          *device.LockedMemory // nil if it has no limit
	sanitized       *sanitizedProcess    // nil unless the fabric is
}

// addOpener returns a thread's address space, and counts one more open file in it.
func (s *Server) addOpener(t procmem.Thread) (*opener, error) {
	o := s.openerOf(t)
	if o == nil {
		process, err := procmem.Open(t)
		if err != nil {
			return nil, err
		}
		release, err := s.Lifelines.Tie(process.PID)
		if err != nil {
			process.Close()
			return nil, err
		}
		o = &opener{
			Process: process, releaseLifeline: release,
			locked: device.NewLockedMemory(s.Memlock), sanitized: s.newSanitizedProcess(process),
		}
		s.openers[o.PID] = o
	}
	o.files++
	return o, nil
}

// openerOf returns a thread's address space if that has a device open, and otherwise nil.
func (s *Server) openerOf(t procmem.Thread) *opener {
	if len(s.openers) == 0 {
		return nil
	}
	pid, _ := t.PID() // no process has the id 0
	if o := s.openers[pid]; o != nil && o.Alive() {
		return o
	}
	return nil
}

// releaseOpener undoes one addOpener.
func (s *Server) releaseOpener(o *opener) {
	o.files--
	if o.files > 0 {
		return
	}
	if s.openers[o.PID] == o { // else it has called exec, or its id has been reused
		delete(s.openers, o.PID)
	}
	o.releaseLifeline()
	o.Close()
}

// BeforeClose must be called before a thread closes descriptors in seccomp.Private, where the preloaded
// library keeps its own. It revokes the grants that depend on them.
func (s *Server) BeforeClose(t procmem.Thread, closed seccomp.Range) {
	if o := s.openerOf(t); o != nil {
		s.Direct.BeforeClose(o.Process, closed)
	}
}
