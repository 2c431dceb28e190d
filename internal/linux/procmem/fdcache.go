//go:build linux

package procmem

import (
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// FDCache identifies the descriptors of threads, as Thread.File does, for calls that come one after
// another from a few threads. It keeps their /proc/PID/fd directories open, which halves the cost.
// The zero value is ready.
type FDCache struct {
	recent [4]fdDir
	next   int // the entry to replace
}

// fdDir is a thread's open /proc/PID/fd. It is unused if thread is 0.
type fdDir struct {
	thread Thread
	fd     int
}

func (d *fdDir) close() {
	if d.thread != 0 {
		_ = unix.Close(d.fd) // it is only a path
	}
}

// file identifies a descriptor in the directory. As in Thread.transfer, Go's scheduler is not told.
func (d *fdDir) file(fd int) (FileID, bool) {
	var name [24]byte // has room for any number, and the zero after it
	strconv.AppendInt(name[:0], int64(fd), 10)
	var st unix.Stat_t
	_, _, errno := unix.RawSyscall6(unix.SYS_NEWFSTATAT, uintptr(d.fd),
		uintptr(unsafe.Pointer(&name)), uintptr(unsafe.Pointer(&st)), 0, 0, 0)
	return fileID(&st), errno == 0
}

// File identifies one of a thread's descriptors, or returns the zero id.
func (c *FDCache) File(t Thread, fd int) FileID {
	entry := &c.recent[c.next]
	for i := range c.recent {
		if c.recent[i].thread != t {
			continue
		}
		entry = &c.recent[i]
		// The directory of a thread that has ended is empty, even once its id is another's.
		if id, ok := entry.file(fd); ok {
			return id
		}
	}
	if dir, err := unix.Open(t.path("fd"), unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
		entry.close()
		*entry = fdDir{thread: t, fd: dir}
		c.next = (c.next + 1) % len(c.recent)
	}
	id, _ := t.File(fd)
	return id
}

// Close closes the directories.
func (c *FDCache) Close() {
	for i := range c.recent {
		c.recent[i].close()
	}
}
