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

// blockingCall is a call that may have to block.
type blockingCall struct {
	call     *seccomp.Call
	file     *File // nil for an open, which is tried again at each tick
	run      func() (int, error)
	mayBlock func() bool // the file does not have O_NONBLOCK
}

// fileMode is what the preloaded library says of a file, in the unused fourth argument of a call.
// Zero says nothing.
type fileMode seccomp.Arg

const (
	modeBlocking fileMode = iota + 1
	modeNonBlocking
)

// mayBlock reports whether the file of a call lacks O_NONBLOCK. It takes the library's word, since
// reading /proc costs as much as a whole command, and a wrong word misleads only its own caller.
func mayBlock(call *seccomp.Call) bool {
	mode := fileMode(call.Args[3])
	if call.FromLibrary && (mode == modeBlocking || mode == modeNonBlocking) {
		return mode == modeBlocking
	}
	return call.Thread.Flags(call.Args[0].Int())&unix.O_NONBLOCK == 0
}

// waitQueue holds the calls that are blocked, oldest first. The kernel does not tell a
// supervisor when a signal comes for one of their threads, so a timer checks for that.
type waitQueue struct {
	calls []*blockingCall
	timer *loop.Timer
}

// errRestart is ERESTARTSYS: the kernel runs the signal's handler, and then either makes the
// call again or has it fail with EINTR, as it does for its own devices.
const errRestart = unix.Errno(512)

// try answers a call, or blocks it.
func (s *Server) try(c *blockingCall) {
	value, err := c.run()
	if errors.Is(err, unix.EAGAIN) && c.mayBlock() {
		s.blocked.calls = append(s.blocked.calls, c)
		s.blocked.startTimer()
		return
	}
	s.net.Settle() // so that the program sees all that its call has done
	c.call.Return(value, err)
}

// has reports whether a call is blocked on a file.
func (q *waitQueue) has(f *File) bool {
	return slices.ContainsFunc(q.calls, func(c *blockingCall) bool { return c.file == f })
}

// startTimer ticks less often as more calls are blocked, which keeps the cost of checking them to
// a fraction of a percent of a core.
func (q *waitQueue) startTimer() {
	const (
		shortest = 20 * time.Millisecond
		perCall  = 5 * time.Millisecond
		longest  = 250 * time.Millisecond
	)
	if len(q.calls) > 0 && !q.timer.Running() {
		q.timer.Start(min(shortest+time.Duration(len(q.calls))*perCall, longest))
	}
}

// retry tries some of the calls again, oldest first.
func (q *waitQueue) retry(which func(*blockingCall) bool) {
	q.calls = slices.DeleteFunc(q.calls, func(c *blockingCall) bool { return which(c) && c.retry() })
}

func (q *waitQueue) tick() {
	q.retry(func(c *blockingCall) bool { return c.file == nil })
	q.calls = slices.DeleteFunc(q.calls, (*blockingCall).checkSignals)
	q.startTimer()
}

// retry answers the call if it no longer has to block, and reports whether it is over.
func (c *blockingCall) retry() (over bool) {
	if !c.call.Waiting() {
		return true
	}
	value, err := c.run()
	if errors.Is(err, unix.EAGAIN) {
		return false
	}
	c.call.Return(value, err)
	return true
}

// checkSignals interrupts the call if a signal is pending, and reports whether it is over.
func (c *blockingCall) checkSignals() (over bool) {
	// A signal turns the thread's sleep into one that only death can end, which shows as state D.
	t := c.call.Thread
	if t.Status(int(t)).State == 'D' {
		c.call.Return(0, errRestart)
		return true
	}
	return !c.call.Waiting()
}
