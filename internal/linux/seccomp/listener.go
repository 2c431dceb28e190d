//go:build linux

// Package seccomp catches the system calls that may concern RDMA, with Linux's seccomp user
// notification (see seccomp_unotify(2)).
//
// [Install] puts a BPF filter on a process tree. To "catch" a call is to return
// SECCOMP_RET_USER_NOTIF for it: the calling thread blocks, and the supervisor, which is Verbena,
// receives a [Call] from [Listener.Serve]. It then answers the call itself, or lets the kernel
// carry it out. A "served" file is one for which Verbena answers.
//
// Start reading at calls.go, which lists the system calls, and filter.go, which decides when each
// is caught. The package needs no lock, and a Call may be answered from any goroutine.
package seccomp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

// Listener is the supervisor's end of a filter. It receives the caught calls of a process tree.
type Listener struct {
	FDRanges FDRanges
	fd       int
	stop     int // an eventfd
	// losesReplies is set where a signal can discard a reply; see Call.makeWaitKillable.
	losesReplies bool
	// closing guards fd. Blocked calls are answered from any goroutine, perhaps during Close.
	closing sync.RWMutex
}

// Install puts the filter on the calling thread, and so on every process that
// the thread starts. The goroutine must stay locked to the thread until it
// ends, and make no call that is caught.
func Install(options Options) (*Listener, error) {
	l := listenerForThisProcess() // which makes calls that the filter would catch
	code := filter(l.FDRanges, options)
	fd, err := setFilter(code)
	// Without CAP_SYS_ADMIN, a thread must first give up gaining privileges by exec.
	if errors.Is(err, unix.EACCES) && unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == nil {
		fd, err = setFilter(code)
	}
	if err != nil {
		return nil, err
	}
	// Switching straight between caller and supervisor makes a call several times
	// cheaper. Linux before 6.6 cannot, and is only slower for it.
	if !options.CallersPoll {
		_ = unix.IoctlSetInt(fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	}
	return l.open(fd)
}

func listenerForThisProcess() *Listener {
	return &Listener{FDRanges: ChooseFDRanges(), losesReplies: mayLoseReplies(kernelRelease())}
}

// NewListener takes over the descriptor of a filter that another process has installed. That must have the same
// hard limit on open files.
func NewListener(fd int) (*Listener, error) { return listenerForThisProcess().open(fd) }

func (l *Listener) open(fd int) (*Listener, error) {
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	l.fd, l.stop = fd, stop
	return l, nil
}

// FD returns the listener's descriptor, which stays its own.
func (l *Listener) FD() int { return l.fd }

// setFilter installs a filter on the calling thread, and returns its listening descriptor.
func setFilter(code program) (int, error) {
	// A call that has been received waits killably, so no signal makes a command
	// run twice. SPEC_ALLOW keeps the filter from switching on slow mitigations.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER |
		unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
		unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	prog := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags,
		uintptr(unsafe.Pointer(&prog)))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}

// notification is struct seccomp_notif.
type notification struct {
	id         uint64
	pid, flags uint32
	nr, arch   uint32
	ip         uint64
	args       [6]uint64
}

// ioctl never waits for long, so like rawpoll.Wait it does not tell Go's runtime.
func (l *Listener) ioctl(request uintptr, arg unsafe.Pointer) (int, error) {
	l.closing.RLock()
	defer l.closing.RUnlock()
	for {
		r, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(l.fd), request, uintptr(arg))
		if errno == 0 {
			return int(r), nil
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// Serve hands each call to handle, which must answer it, until Stop is called
// or no process is left under the filter.
func (l *Listener) Serve(handle func(*Call)) error {
	known := signatures()
	fds := []unix.PollFd{
		{Fd: int32(l.fd), Events: unix.POLLIN},
		{Fd: int32(l.stop), Events: unix.POLLIN},
	}
	calls, stop := &fds[0], &fds[1]
	for {
		if err := rawpoll.Wait(fds); err != nil {
			return fmt.Errorf("wait for system calls: %w", err)
		}
		if stop.Revents != 0 || calls.Revents&unix.POLLHUP != 0 {
			return nil
		}
		if calls.Revents&unix.POLLIN == 0 {
			continue // POLLERR, when a signal cut the kernel's check short
		}
		var n notification
		_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n))
		if errors.Is(err, unix.ENOENT) {
			continue // a signal withdrew the call
		}
		if err != nil {
			return fmt.Errorf("receive a system call: %w", err)
		}
		c := &Call{Thread: procmem.Thread(n.pid), listener: l, id: n.id}
		known[n.nr].decode(c, n.args)
		handle(c)
	}
}

// Stop makes Serve return.
func (l *Listener) Stop() { _, _ = unix.Write(l.stop, binary.NativeEndian.AppendUint64(nil, 1)) }

// AwaitStop returns once Stop has been called.
func (l *Listener) AwaitStop() {
	_ = rawpoll.Wait([]unix.PollFd{{Fd: int32(l.stop), Events: unix.POLLIN}}) // the descriptor is valid
}

// Close frees the listener, after which caught calls fail with ENOSYS.
func (l *Listener) Close() error {
	l.closing.Lock()
	defer l.closing.Unlock()
	err := errors.Join(unix.Close(l.fd), unix.Close(l.stop))
	l.fd = -1
	return err
}
