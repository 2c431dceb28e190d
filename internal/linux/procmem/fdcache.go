//go:build linux

package procmem

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// FDCache is Thread.File for calls that come one after another from a few threads. It
// keeps their directories in /proc open, which halves its cost. The zero value is ready.
type FDCache struct {
	recent [4]struct {
		thread Thread
		dir    int
	}
	next int
}

// File identifies one of a thread's descriptors, or returns the zero id.
func (d *FDCache) File(t Thread, fd int) FileID {
	var st unix.Stat_t
	place := &d.recent[d.next]
	for i := range d.recent {
		if d.recent[i].thread == t {
			// The directory of a thread that has ended is empty, even once its id is another's.
			if place = &d.recent[i]; unix.Fstatat(place.dir, strconv.Itoa(fd), &st, 0) == nil {
				return FileID{st.Dev, st.Ino}
			}
		}
	}
	if dir, err := unix.Open(t.path("fd"), unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
		if place.thread != 0 {
			_ = unix.Close(place.dir) // it is only a path
		}
		place.thread, place.dir, d.next = t, dir, (d.next+1)%len(d.recent)
	}
	id, _ := t.File(fd)
	return id
}

// Close closes the directories.
func (d *FDCache) Close() {
	for _, r := range d.recent {
		if r.thread != 0 {
			_ = unix.Close(r.dir) // it is only a path
		}
	}
}
