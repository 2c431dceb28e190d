//go:build linux

package trap

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// Arg is an argument of a system call.
type Arg uint64

// Int returns an argument of C's type int.
func (a Arg) Int() int { return int(int32(a)) }

// Addr returns a pointer.
func (a Arg) Addr() ib.Addr { return ib.Addr(a) }

// Call is a system call whose thread is waiting for the answer.
type Call struct {
	Op     Op
	Thread procmem.Thread
	Args   [6]Arg

	listener *Listener
	id       uint64
}

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// send cannot fail unless the caller has been killed.
func (c *Call) send(r response) {
	r.id = c.id
	if r.flags == 0 {
		c.awaitKillable()
	}
	_, _ = c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r))
}

// Continue has the kernel carry the call out after all.
func (c *Call) Continue() { c.send(response{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}) }

// Return answers with a value or, if err is not nil, with its errno.
func (c *Call) Return(value int, err error) {
	if err != nil {
		c.send(response{errno: -int32(cause.Errno(err))})
	} else {
		c.send(response{value: int64(value)})
	}
}

// Waiting reports whether the thread is still there, so that what was learnt
// about its id since the call came was really about it.
func (c *Call) Waiting() bool {
	_, err := c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
	return err == nil
}

// Numbers returns the reserves that the filter knows.
func (c *Call) Numbers() Numbers { return c.listener.Numbers }

// addFD is struct seccomp_notif_addfd.
type addFD struct {
	id                       uint64
	flags, from, to, fdFlags uint32
}

// Give installs a duplicate of fd in the caller, under its lowest free number.
// Of the flags of open, it heeds O_CLOEXEC.
func (c *Call) Give(fd, flags int) (int, error) { return c.give(addFD{from: uint32(fd)}, flags) }

// GiveAt is Give with a chosen number. What had that number is closed.
func (c *Call) GiveAt(fd, number, flags int) (int, error) {
	request := addFD{flags: unix.SECCOMP_ADDFD_FLAG_SETFD, from: uint32(fd), to: uint32(number)}
	got, err := c.give(request, flags)
	var limit unix.Rlimit
	if !errors.Is(err, unix.EBADF) || unix.Prlimit(int(c.Thread), unix.RLIMIT_NOFILE, nil, &limit) != nil || uint64(number) >= limit.Max {
		return got, err
	}
	// The soft limit stands in the way, and matters only when a number is given out.
	if unix.Prlimit(int(c.Thread), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(number) + 1, Max: limit.Max}, nil) != nil {
		return got, err
	}
	got, err = c.give(request, flags)
	_ = unix.Prlimit(int(c.Thread), unix.RLIMIT_NOFILE, &limit, nil) // it worked a moment ago
	return got, err
}

// GiveIn is Give with a free number from a reserve.
func (c *Call) GiveIn(fd int, reserve Reserve, flags int) (int, error) {
	for _, r := range reserve {
		for number := r.First; number < r.End; number++ {
			if _, err := c.Thread.File(number); !errors.Is(err, unix.ENOENT) {
				continue
			}
			got, err := c.GiveAt(fd, number, flags)
			if !errors.Is(err, unix.EBADF) {
				return got, err
			}
			break // the rest of the range is over the limit too
		}
	}
	return 0, unix.EMFILE
}

func (c *Call) give(request addFD, flags int) (int, error) {
	request.id, request.fdFlags = c.id, uint32(flags&unix.O_CLOEXEC)
	return c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}
