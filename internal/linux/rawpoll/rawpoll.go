//go:build linux

// Package rawpoll makes system calls without telling Go's runtime, for the threads that programs
// wait for.
//
// When a goroutine blocks in a system call, the runtime's monitor thread wakes
// every 20 µs to hand its processor on. Where programs poll on every core, each
// of those wake-ups takes a core from one of them. So while work keeps coming,
// these threads block without telling the runtime. Start reading at [Wait]. It needs no lock.
package rawpoll

import (
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Threads is how many goroutines use this package at once. Each keeps one of
// the runtime's processors while it is busy, so GOMAXPROCS should allow for them.
const Threads = 4

// linger is how long Wait blocks without telling the runtime, before it blocks in the ordinary
// way. A signal ends that early, so it does not hold up the garbage collector.
const linger = 5 * time.Millisecond

// Wait returns when one of the descriptors has an event.
func Wait(fds []unix.PollFd) error {
	for {
		timeout := unix.NsecToTimespec(int64(linger))
		n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)),
			uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
		if errno == 0 && n > 0 {
			return nil
		}
		if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Read reads from a descriptor that is ready. It returns 0 on any error.
func Read(fd int, b []byte) int { return transfer(unix.SYS_READ, fd, b) }

// Write writes to a descriptor that does not block. It returns 0 on any error.
func Write(fd int, b []byte) int { return transfer(unix.SYS_WRITE, fd, b) }

func transfer(call uintptr, fd int, b []byte) int {
	n, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
	if errno != 0 {
		return 0
	}
	return int(n)
}

// ShortenTimeSlice asks the scheduler for a short time slice for the calling thread, which lets
// it take a core from a polling program at once. Linux before 6.12 ignores that.
func ShortenTimeSlice() {
	if attr, err := unix.SchedGetAttr(0, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime = uint64(100 * time.Microsecond)
		_ = unix.SchedSetAttr(0, attr, 0)
	}
}

// Vector makes a SYS_READV or SYS_WRITEV of two buffers, on a descriptor that does not block.
func Vector(call uintptr, fd int, first, second []byte) (int, unix.Errno) {
	pieces := [2]unix.Iovec{
		{Base: &first[0], Len: uint64(len(first))},
		{Base: &second[0], Len: uint64(len(second))},
	}
	n, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&pieces)), uintptr(len(pieces)))
	return int(n), errno
}

// EpollEvents stores the events that an epoll instance has now, without waiting, and returns their number.
func EpollEvents(epoll int, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
		uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}
