//go:build linux

package kernel

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// snapshots keeps the file of a text that is read time and again, as the empty
// entries of a P_Key table are. The zero value is ready.
type snapshots struct {
	last       string // that was read
	kept, path string
	fd         int
}

// open returns a new descriptor of a file that holds a text.
func (s *snapshots) open(text string) (int, error) {
	repeated := text == s.last
	if s.last = text; repeated && text != s.kept {
		if fd, err := snapshot(text); err == nil {
			s.close()
			s.kept, s.path, s.fd = text, procmem.PathOf(fd), fd
		}
	}
	if s.path != "" && text == s.kept {
		if fd, err := unix.Open(s.path, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			return fd, nil
		}
	}
	return snapshot(text)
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
	_, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK)
	return err
}
