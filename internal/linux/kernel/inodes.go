//go:build linux

package kernel

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// pinnedInodes makes a stat of a served file agree with an fstat after the next open, which
// programs such as cp insist on. An fstat is not caught, so the stat makes the file that the open
// will give, and reports its inode. The zero value is ready.
type pinnedInodes struct {
	files []pinnedInode // oldest first
}

type pinnedInode struct {
	host   *device.Host
	path   string
	fd     int
	filled bool   // it stays empty until it is opened
	text   string // once it is filled
}

// maxPinned is how many programs can be between their stat and their open at once.
const maxPinned = 16

// find returns the file that an open of a target would give, or nil.
func (a *pinnedInodes) find(t target) *pinnedInode {
	for i, f := range a.files {
		if f.host == t.host && f.path == t.path && (!f.filled || f.text == t.line) {
			return &a.files[i]
		}
	}
	return nil
}

func (a *pinnedInodes) has(t target) bool { return a.find(t) != nil }

// pin puts the device and the inode of a target's next opening into its status.
func (a *pinnedInodes) pin(t target, st *unix.Stat_t) {
	if !a.has(t) {
		fd, err := newSnapshotFile()
		if err != nil {
			return // the open will say why
		}
		_ = unix.Fchmod(fd, st.Mode&^unix.S_IFMT) // it is ours
		if len(a.files) == maxPinned {
			_ = unix.Close(a.files[0].fd) // it is only memory
			a.files = slices.Delete(a.files, 0, 1)
		}
		a.files = append(a.files, pinnedInode{host: t.host, path: t.path, fd: fd})
	}
	id, _ := procmem.IDOf(a.find(t).fd) // it is open
	st.Dev, st.Ino = id.Device, id.Inode
}

// open returns a new descriptor of a target that has been announced.
func (a *pinnedInodes) open(t target) (int, error) {
	f := a.find(t)
	if !f.filled {
		if err := fillSnapshot(f.fd, t.line); err != nil {
			return 0, err
		}
		f.filled, f.text = true, t.line
	}
	return unix.Open(procmem.PathOf(f.fd), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

func (a *pinnedInodes) close() {
	for _, f := range a.files {
		_ = unix.Close(f.fd) // it is only memory
	}
}
