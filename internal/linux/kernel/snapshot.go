//go:build linux

package kernel

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// snapshots serves the reads of sysfs attributes. Each open gets a snapshot: a sealed memory file
// with the attribute's text at that moment, whose reads need not be caught. The snapshot of a text
// that is opened twice in a row is kept for further opens, since the empty entries of a P_Key
// table are all alike. The zero value is ready.
type snapshots struct {
	last string // the text of the last open
	kept string // the text of the snapshot that is kept
	fd   int    // of that snapshot
	path string // opens it anew; "" if none is kept
}

// open returns a new descriptor of a file that holds a text.
func (s *snapshots) open(text string) (int, error) {
	if text == s.last && text != s.kept {
		s.keep(text)
	}
	s.last = text
	if s.path != "" && text == s.kept {
		if fd, err := unix.Open(s.path, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			return fd, nil
		}
	}
	return snapshot(text)
}

// keep replaces the snapshot that is kept, if it can.
func (s *snapshots) keep(text string) {
	fd, err := snapshot(text)
	if err != nil {
		return
	}
	s.close()
	s.kept = text
	s.fd = fd
	s.path = procmem.PathOf(fd)
}

func (s *snapshots) close() {
	if s.path != "" {
		_ = unix.Close(s.fd) // it is sealed
	}
}

// snapshot returns a file that holds a text for good.
func snapshot(text string) (int, error) {
	fd, err := newSnapshotFile()
	if err != nil {
		return 0, err
	}
	if err := fillSnapshot(fd, text); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

func newSnapshotFile() (int, error) {
	return unix.MemfdCreate("verbena-sysfs", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
}

func fillSnapshot(fd int, text string) error {
	if _, err := unix.Pwrite(fd, []byte(text), 0); err != nil {
		return err
	}
	const seals = unix.F_SEAL_WRITE | unix.F_SEAL_GROW | unix.F_SEAL_SHRINK
	_, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	return err
}
