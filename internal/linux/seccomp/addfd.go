//go:build linux

package seccomp

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

const opGive = "allocate a descriptor"

// addFDRequest is struct seccomp_notif_addfd.
type addFDRequest struct {
	id                       uint64
	flags, from, to, fdFlags uint32
}

func (c *Call) addFD(request addFDRequest, flags int) (int, error) {
	request.id = c.id
	request.fdFlags = uint32(flags & unix.O_CLOEXEC)
	return c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

// Give installs a duplicate of fd in the caller, under its lowest free number.
// Of the flags of open, it heeds O_CLOEXEC.
func (c *Call) Give(fd, flags int) (int, error) {
	number, err := c.addFD(addFDRequest{from: uint32(fd)}, flags)
	if errors.Is(err, unix.EMFILE) {
		return 0, cause.Refuse(opGive, unix.EMFILE,
			"the process has as many files open as its limit of %d allows (ulimit -n)", c.Thread.FileLimit().Cur)
	}
	return number, err
}

// Replace is Give with a chosen number. What had that number is closed, so it must be Verbena's own.
func (c *Call) Replace(fd, number, flags int) (int, error) {
	request := addFDRequest{flags: unix.SECCOMP_ADDFD_FLAG_SETFD, from: uint32(fd), to: uint32(number)}
	got, err := c.addFD(request, flags)
	if errors.Is(err, unix.EBADF) { // the soft limit stands in the way
		c.Thread.WithFileLimitAbove(number, func() { got, err = c.addFD(request, flags) })
	}
	return got, err
}

// GiveIn is Give for a descriptor whose calls must be caught. Unless the call is from the
// preloaded library, the number is in the reserve.
func (c *Call) GiveIn(fd int, reserve RangeList, flags int) (int, error) {
	if c.FromLibrary {
		return c.Give(fd, flags)
	}
	table, err := c.Thread.FileTable()
	if err != nil {
		return 0, err
	}
	for _, margin := range []int{ampleMargin, leastMargin} {
		if number, found := reserve.safeNumber(table, margin); found {
			return c.Replace(fd, number, flags)
		}
	}
	return 0, cause.Refuse(opGive, unix.EMFILE,
		"a program without the preloaded library needs a number in %v that is below its hard limit of %d (ulimit -Hn), "+
			"and that its other threads are not about to use", reserve, table.Limit.Max)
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
	number, step := r.First, 1
	if table.Shared {
		// Of the numbers up to End, at most Count are open. The highest free one has the rest below it.
		if r.End-table.Count-1 < margin {
			return 0, false
		}
		number, step = r.End-1, -1
	}
	for ; r.Has(number); number += step {
		if !table.IsOpen(number) {
			return number, true
		}
	}
	return 0, false
}
