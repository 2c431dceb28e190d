//go:build linux

package kernel

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// pinnedInodes makes a stat of a served file agree with an fstat after the next open, which
// programs such as cp insist on. That fstat is not caught, so the stat makes the memory file that
// the open will give, and reports its inode. The zero value is ready.
type pinnedInodes struct {
	files []pinnedInode // oldest first
}

// pinnedInode is the memory file for one path of one host.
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
func (p *pinnedInodes) find(t target) *pinnedInode {
	for i, f := range p.files {
		upToDate := !f.filled || f.text == t.text
		if f.host == t.host && f.path == t.path && upToDate {
			return &p.files[i]
		}
	}
	return nil
}

func (p *pinnedInodes) has(t target) bool { return p.find(t) != nil }

// pin sets the device and the inode in a target's status to those that its next open will have.
func (p *pinnedInodes) pin(t target, st *unix.Stat_t) {
	if !p.has(t) {
		fd, err := newSnapshotFile()
		if err != nil {
			return // the open will say why
		}
		_ = unix.Fchmod(fd, st.Mode&^unix.S_IFMT) // it is ours
		if len(p.files) == maxPinned {
			_ = unix.Close(p.files[0].fd) // it is only memory
			p.files = slices.Delete(p.files, 0, 1)
		}
		p.files = append(p.files, pinnedInode{host: t.host, path: t.path, fd: fd})
	}
	id, _ := procmem.IDOf(p.find(t).fd) // it is open
	st.Dev = id.Device
	st.Ino = id.Inode
}

// open returns a new descriptor of a target that has been pinned.
func (p *pinnedInodes) open(t target) (int, error) {
	f := p.find(t)
	if !f.filled {
		if err := fillSnapshot(f.fd, t.text); err != nil {
			return 0, err
		}
		f.filled = true
		f.text = t.text
	}
	return unix.Open(procmem.PathOf(f.fd), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

func (p *pinnedInodes) close() {
	for _, f := range p.files {
		_ = unix.Close(f.fd) // it is only memory
	}
}
