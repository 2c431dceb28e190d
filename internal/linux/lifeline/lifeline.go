//go:build linux

// Package lifeline has the kernel kill the processes that use Verbena's devices when Verbena
// dies. One that polls a queue would otherwise do so for ever.
//
// A lifeline is a pipe of which Verbena holds both ends, each set to send SIGKILL to the
// process. Whichever end closes first, the other then sends it. So a lifeline takes none of the
// process's own descriptors, and the process cannot close it. It rests on signal-driven I/O: see
// F_SETOWN and F_SETSIG in fcntl(2).
package lifeline

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"
)

// Set holds one lifeline for each process. The zero value is ready, and its user provides the locking.
type Set struct {
	// Signal, if it is set, is sent in place of SIGKILL.
	Signal unix.Signal
	// Group is the one that processes join when they are tied.
	Group Group

	lines map[int]*line // by process id
}

// Group names processes that are to end together.
type Group uint64

// line is the lifeline of one process.
type line struct {
	ends  [2]int
	group Group
	users int // calls of Tie that have not been released
}

// Tie keeps a process or, given minus its id, a process group on a lifeline until
// release has been called for each call of Tie.
func (s *Set) Tie(pid int) (release func(), err error) {
	l := s.lines[pid]
	if l == nil {
		l = new(line)
		if err := unix.Pipe2(l.ends[:], unix.O_CLOEXEC); err != nil {
			return nil, err
		}
		if s.lines == nil {
			s.lines = map[int]*line{}
		}
		s.lines[pid] = l
	}
	l.users++
	l.group = s.Group
	release = func() {
		l.users--
		if l.users == 0 {
			l.close()
			delete(s.lines, pid)
		}
	}
	// A line may have outlived an earlier process of this id, whose children held its devices.
	signal := cmp.Or(s.Signal, unix.SIGKILL)
	if err := errors.Join(arm(l.ends[0], pid, signal), arm(l.ends[1], pid, signal)); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// Cut sends the processes of a group their signal now.
func (s *Set) Cut(group Group) {
	for _, l := range s.lines {
		if l.group == group {
			_, _ = unix.Write(l.ends[1], []byte{0}) // which signals as a close does; the pipe has room
		}
	}
}

// arm has one end of a pipe send a signal to a process when the other end closes.
func arm(fd, pid int, signal unix.Signal) error {
	_, ownerErr := unix.FcntlInt(uintptr(fd), unix.F_SETOWN, pid)
	_, signalErr := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(signal))
	_, asyncErr := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_ASYNC)
	return errors.Join(ownerErr, signalErr, asyncErr)
}

// close disarms both ends before it closes either.
func (l *line) close() {
	for _, fd := range l.ends {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0) // it is open
	}
	for _, fd := range l.ends {
		_ = unix.Close(fd) // a pipe's close cannot fail
	}
}
