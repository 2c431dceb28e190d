//go:build linux

package kernel

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/trap"
)

func (k *Kernel) open(call *trap.Call, t target, flags int) (number int, err error) {
	writes := flags&unix.O_ACCMODE != unix.O_RDONLY
	var fd int
	switch {
	case t.dir != "" && writes:
		return 0, unix.EISDIR
	case t.dir != "":
		fd, err = openDir(t.dir)
	case flags&unix.O_DIRECTORY != 0:
		return 0, unix.ENOTDIR
	case t.device != nil:
		net := k.Cluster.Net
		net.Do(func() {
			if number, err = k.Uverbs.Open(call, t.device, flags); err != nil {
				net.Causes.Addf("thread %d could not open %v: %v", call.Thread, t.device, err)
			}
		})
		return number, err
	case t.control:
		fd, err = k.openControl()
	case writes:
		return 0, unix.EACCES
	default:
		fd, err = snapshot(t.line)
	}
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	return call.Give(fd, flags)
}

func openDir(dir string) (int, error) {
	return unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

// snapshot returns a file that holds a text for good.
func snapshot(text string) (int, error) {
	fd, err := unix.MemfdCreate("verbena-sysfs", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return 0, err
	}
	if _, err = unix.Pwrite(fd, []byte(text), 0); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK)
	}
	if err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

func (k *Kernel) openControl() (int, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	_ = unix.SetNonblock(ends[0], true) // else the file costs a thread
	k.Control(os.NewFile(uintptr(ends[0]), ControlPath))
	return ends[1], nil
}
