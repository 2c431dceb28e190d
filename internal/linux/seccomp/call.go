//go:build linux

package seccomp

import (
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
	// FromLibrary says that the call has the CatchMarker. The preloaded library will then have
	// the calls on a descriptor that it gets caught too, whatever its number.
	FromLibrary bool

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
		c.makeWaitKillable()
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

// FDRanges returns the reserves that the filter knows.
func (c *Call) FDRanges() FDRanges { return c.listener.FDRanges }

// flagsArg returns which argument has the AT_ flags of a call on a path, or 0 if it has none.
func (op Op) flagsArg() uint32 {
	switch op {
	case Stat, Access:
		return 3
	case Statx, GetXattr, ListXattr, Change:
		return 2
	default:
		return 0
	}
}

// AtFlags returns the flags, such as AT_SYMLINK_NOFOLLOW, of a call on a path other than an open.
func (c *Call) AtFlags() int {
	if c.Op == Readlink || c.Op == Relink {
		return unix.AT_SYMLINK_NOFOLLOW
	}
	if i := c.Op.flagsArg(); i != 0 {
		return c.Args[i].Int()
	}
	return 0
}
