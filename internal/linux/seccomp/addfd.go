//go:build linux

package seccomp

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

const opAddFD = "allocate a descriptor"

// addFDRequest is struct seccomp_notif_addfd.
type addFDRequest struct {
	id      uint64
	flags   uint32
	from    uint32 // the supervisor's descriptor
	to      uint32 // its number in the caller, with SECCOMP_ADDFD_FLAG_SETFD
	fdFlags uint32
}

func (c *Call) addFD(request addFDRequest, flags int) (int, error) {
	request.id = c.id
	request.fdFlags = uint32(flags & unix.O_CLOEXEC)
	return c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

// AddFD installs a duplicate of fd in the caller, at the caller's lowest free number, which it
// returns (SECCOMP_IOCTL_NOTIF_ADDFD). Of the flags of open, it heeds only O_CLOEXEC.
func (c *Call) AddFD(fd, flags int) (int, error) {
	number, err := c.addFD(addFDRequest{from: uint32(fd)}, flags)
	if errors.Is(err, unix.EMFILE) {
		return 0, cause.Refuse(opAddFD, unix.EMFILE,
			"the process has as many files open as its limit of %d allows (ulimit -n)",
			c.Thread.FileLimit().Cur)
	}
	return number, err
}

// AddFDAt installs a duplicate of fd in the caller at a chosen number, as dup2 does. What had that
// number is closed, so it must be free or Verbena's own.
func (c *Call) AddFDAt(fd, number, flags int) (int, error) {
	request := addFDRequest{flags: unix.SECCOMP_ADDFD_FLAG_SETFD, from: uint32(fd), to: uint32(number)}
	got, err := c.addFD(request, flags)
	if errors.Is(err, unix.EBADF) { // the soft limit stands in the way
		c.Thread.WithFileLimitAbove(number, func() { got, err = c.addFD(request, flags) })
	}
	return got, err
}

// AddFDIn installs a duplicate of a descriptor whose calls must be caught. It gets a number in the
// reserved ranges or, if the call is from the preloaded library, the lowest free one.
func (c *Call) AddFDIn(fd int, reserved RangeList, flags int) (int, error) {
	if c.FromLibrary {
		return c.AddFD(fd, flags)
	}
	table, err := c.Thread.FileTable()
	if err != nil {
		return 0, err
	}
	for _, margin := range []int{ampleMargin, leastMargin} {
		if number, found := reserved.safeNumber(table, margin); found {
			return c.AddFDAt(fd, number, flags)
		}
	}
	return 0, cause.Refuse(opAddFD, unix.EMFILE,
		"a program without the preloaded library needs a number in %v that is below its hard limit "+
			"of %d (ulimit -Hn), and that its other threads are not about to use",
		reserved, table.Limit.Max)
}

// The kernel cannot install a descriptor at a chosen number only if that is free: it replaces
// what another thread has opened there meanwhile. But threads always get the lowest free
// number, so a number is out of their reach while there is a margin of free ones below it.
const (
	ampleMargin = 512
	leastMargin = 32
)

// safeNumber returns a free number that no other thread is about to get. It prefers one that is
// below the soft limit.
func (r RangeList) safeNumber(table procmem.FileTable, margin int) (number int, found bool) {
	for _, limit := range []uint64{table.Limit.Cur, table.Limit.Max} {
		for _, part := range r {
			part.End = min(part.End, int(limit))
			if number, found := part.safeNumber(table, margin); found {
				return number, true
			}
		}
	}
	return 0, false
}

// safeNumber returns the range's lowest free number or, to keep away from other threads, its highest.
func (r Range) safeNumber(table procmem.FileTable, margin int) (number int, found bool) {
	if !table.Shared {
		for fd := r.First; fd < r.End; fd++ {
			if !table.IsOpen(fd) {
				return fd, true
			}
		}
		return 0, false
	}
	// Of the numbers up to End, at most Count are open. The highest free one has the rest below it.
	if freeBelow := r.End - table.Count - 1; freeBelow < margin {
		return 0, false
	}
	for fd := r.End - 1; fd >= r.First; fd-- {
		if !table.IsOpen(fd) {
			return fd, true
		}
	}
	return 0, false
}
