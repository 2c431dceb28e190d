//go:build linux

package procmem

import (
	"strconv"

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

// File identifies one of a thread's descriptors, or returns the zero id.
func (c *FDCache) File(t Thread, fd int) FileID {
	entry := &c.recent[c.next]
	for i := range c.recent {
		if c.recent[i].thread != t {
			continue
		}
		entry = &c.recent[i]
		// The directory of a thread that has ended is empty, even once its id is another's.
		var st unix.Stat_t
		if unix.Fstatat(entry.fd, strconv.Itoa(fd), &st, 0) == nil {
			return fileID(&st)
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
