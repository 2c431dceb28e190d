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

// Int returns the argument as C's type int, whose upper 32 bits the kernel ignores.
func (a Arg) Int() int { return int(int32(a)) }

// Addr returns the argument as an address in the caller's memory.
func (a Arg) Addr() ib.Addr { return ib.Addr(a) }

// Call is a caught system call (a seccomp notification). Its thread is blocked until the
// supervisor answers with Return or Continue.
type Call struct {
	Op     Op
	Thread procmem.Thread // the caller
	Args   [6]Arg         // in the order that Op documents
	// FromLibrary says that the call carries the CatchMarker, and so comes from the preloaded
	// library. That library also marks its later calls on any descriptor that this one returns,
	// so the descriptor may have any number.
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

// send answers the call. That cannot fail unless the caller has been killed.
func (c *Call) send(r response) {
	r.id = c.id
	if r.flags&unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE == 0 {
		c.makeWaitKillable()
	}
	_, _ = c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r))
}

// Continue has the kernel carry the call out as if it had not been caught.
func (c *Call) Continue() { c.send(response{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}) }

// Return completes the call with a value or, if err is not nil, with its errno.
func (c *Call) Return(value int, err error) {
	if err != nil {
		c.send(response{errno: -int32(cause.Errno(err))})
	} else {
		c.send(response{value: int64(value)})
	}
}

// Waiting reports whether the caller is still blocked in the call. If it is, its thread id has
// not been reused, so what has been read under that id since the call came was really its own.
func (c *Call) Waiting() bool {
	_, err := c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
	return err == nil
}

// FDRanges returns the reserved descriptor numbers that the filter was built with.
func (c *Call) FDRanges() FDRanges { return c.listener.FDRanges }

// flagsArg returns the index of the AT_ flags in the Args of a call on a path, or 0 if it has none.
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
