//go:build linux

// Package seccomp catches the system calls that may concern RDMA, with seccomp
// user notification, and answers them.
package seccomp

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

// Listener receives the caught calls of a process tree.
type Listener struct {
	FDRanges FDRanges
	fd       int
	stop     int // an eventfd
	// losesReplies is set where a signal can discard a reply; see Call.awaitKillable.
	losesReplies bool
	// Calls that wait are answered from any goroutine, perhaps while fd is being closed.
	closing sync.RWMutex
}

// Install puts the filter on the calling thread, and so on every process that
// the thread starts. The goroutine must stay locked to the thread until it
// ends, and make no call that is caught.
func Install() (*Listener, error) {
	l := &Listener{FDRanges: ChooseFDRanges(), losesReplies: mayLoseReplies(kernelRelease())}
	code := filter(l.FDRanges)
	prog := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	// A call that has been received waits killably, so no signal makes a command
	// run twice. SPEC_ALLOW keeps the filter from switching on slow mitigations.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	install := func() unix.Errno {
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&prog)))
		l.fd = int(fd)
		return errno
	}
	errno := install()
	if errno == unix.EACCES && unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == nil {
		errno = install()
	}
	if errno != 0 {
		return nil, errno
	}
	// Switching straight between caller and server makes a call several times
	// cheaper. Linux before 6.6 cannot, and is only slower for it.
	_ = unix.IoctlSetInt(l.fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	var err error
	if l.stop, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		return nil, errors.Join(err, unix.Close(l.fd))
	}
	return l, nil
}

// notification is struct seccomp_notif.
type notification struct {
	id         uint64
	pid, flags uint32
	nr, arch   uint32
	ip         uint64
	args       [6]uint64
}

// ioctl never waits for long, so like hot.Wait it does not tell the runtime.
func (l *Listener) ioctl(request uintptr, arg unsafe.Pointer) (int, error) {
	l.closing.RLock()
	defer l.closing.RUnlock()
	for {
		r, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(l.fd), request, uintptr(arg))
		if errno == 0 {
			return int(r), nil
		} else if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// Serve hands each call to handle, which must answer it, until Stop is called
// or no process is left under the filter.
func (l *Listener) Serve(handle func(*Call)) error {
	known := signatures()
	fds := []unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}, {Fd: int32(l.stop), Events: unix.POLLIN}}
	for {
		switch err := rawpoll.Wait(fds); {
		case err != nil:
			return fmt.Errorf("wait for system calls: %w", err)
		case fds[1].Revents != 0 || fds[0].Revents&unix.POLLHUP != 0:
			return nil
		case fds[0].Revents&unix.POLLIN == 0: // POLLERR, when a signal cut the kernel's check short
			continue
		}
		var n notification
		if _, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)); errors.Is(err, unix.ENOENT) {
			continue // a signal withdrew it
		} else if err != nil {
			return fmt.Errorf("receive a system call: %w", err)
		}
		c := &Call{Thread: procmem.Thread(n.pid), listener: l, id: n.id}
		known[n.nr].decode(c, n.args)
		handle(c)
	}
}

// Stop makes Serve return.
func (l *Listener) Stop() { _, _ = unix.Write(l.stop, []byte{1, 0, 0, 0, 0, 0, 0, 0}) }

// Close frees the listener, after which caught calls fail with ENOSYS.
func (l *Listener) Close() error {
	l.closing.Lock()
	defer l.closing.Unlock()
	err := errors.Join(unix.Close(l.fd), unix.Close(l.stop))
	l.fd = -1
	return err
}
