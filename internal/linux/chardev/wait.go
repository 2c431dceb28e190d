//go:build linux

package chardev

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/loop"
)

// blockingCall is a call that may have to wait.
type blockingCall struct {
	call    *seccomp.Call
	file    *File // nil for an open, which is tried again at each tick
	run     func() (int, error)
	mayWait func() bool
}

// waitQueue holds the calls that wait. The kernel does not say when a signal comes
// for one of their threads, so it has to look.
type waitQueue struct {
	waiting []*blockingCall
	timer   *loop.Timer
}

// restart is ERESTARTSYS: the kernel runs the handler, and then either makes the
// call again or has it fail with EINTR, as it does for its own devices.
const restart = unix.Errno(512)

func (s *Server) try(a *blockingCall) {
	value, err := a.run()
	if errors.Is(err, unix.EAGAIN) && a.mayWait() {
		s.waiting = append(s.waiting, a)
		s.startTimer()
		return
	}
	s.net.Settle() // so that the program sees all that its call has done
	a.call.Return(value, err)
}

// awaits reports whether a call waits on a file.
func (p *waitQueue) awaits(f *File) bool {
	return slices.ContainsFunc(p.waiting, func(a *blockingCall) bool { return a.file == f })
}

// startTimer keeps the cost of looking to a fraction of a percent of a core.
func (p *waitQueue) startTimer() {
	if len(p.waiting) > 0 && !p.timer.Running() {
		p.timer.Start(min(20*time.Millisecond+time.Duration(len(p.waiting))*5*time.Millisecond, 250*time.Millisecond))
	}
}

// retry tries some of the calls again, oldest first.
func (p *waitQueue) retry(which func(*blockingCall) bool) {
	p.waiting = slices.DeleteFunc(p.waiting, func(a *blockingCall) bool {
		if !which(a) {
			return false
		}
		if !a.call.Waiting() {
			return true
		}
		value, err := a.run()
		if errors.Is(err, unix.EAGAIN) {
			return false
		}
		a.call.Return(value, err)
		return true
	})
}

func (p *waitQueue) tick() {
	p.retry(func(a *blockingCall) bool { return a.file == nil })
	p.waiting = slices.DeleteFunc(p.waiting, func(a *blockingCall) bool {
		// A signal turns the thread's sleep into one that only death can end.
		if t := a.call.Thread; t.Status(int(t)).State == 'D' {
			a.call.Return(0, restart)
			return true
		}
		return !a.call.Waiting()
	})
	p.startTimer()
}
