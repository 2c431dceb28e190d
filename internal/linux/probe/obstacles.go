//go:build linux

package probe

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/closewatch"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// Obstacle is something about this process or this machine that keeps programs from working.
type Obstacle struct {
	Name string
	Err  error
}

// Obstacles checks the process and the machine for the usual reasons why a probe fails.
func Obstacles() (found []Obstacle) {
	for _, c := range []struct {
		name  string
		check func() error
	}{
		{"/proc", CheckProc},
		{"dumpable", checkDumpable},
		{"system calls", checkCalls},
		{"descriptors", checkDescriptors},
		{"file size", checkFileSize},
		{"inotify", checkInotify},
		{"temporary files", checkTemporaryFiles},
	} {
		if err := c.check(); err != nil {
			found = append(found, Obstacle{Name: c.name, Err: err})
		}
	}
	return found
}

// CheckProc returns an error unless /proc shows this process and its children.
func CheckProc() error {
	self, err := os.Readlink("/proc/self")
	if err != nil {
		return fmt.Errorf("/proc is hidden or not mounted (%w), and Verbena reaches its programs through it", err)
	}
	if self != strconv.Itoa(os.Getpid()) {
		return errors.New("/proc is that of another PID namespace; mount this one's, as 'unshare --mount-proc' does")
	}
	return nil
}

func checkDumpable() error {
	dumpable, err := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)
	if err == nil && dumpable != 1 {
		return errors.New("this process is not dumpable, which keeps Verbena from its memory; that comes of a " +
			"program that is set-user-ID, has capabilities or cannot be read")
	}
	return nil
}

// checkCalls tries the system calls that containers' seccomp profiles often forbid.
func checkCalls() error {
	const advice = "; a seccomp profile or a security module must allow it"
	word := make([]byte, 8)
	addr := ib.Addr(uintptr(unsafe.Pointer(&word[0])))
	self := procmem.Thread(os.Getpid())
	if err := self.Read(word, addr); err != nil {
		return fmt.Errorf("process_vm_readv fails (%w)%s", errors.Unwrap(err), advice)
	}
	if err := self.Write(word, addr); err != nil {
		return fmt.Errorf("process_vm_writev fails (%w)%s", errors.Unwrap(err), advice)
	}
	fd, err := unix.MemfdCreate("verbena-doctor", unix.MFD_CLOEXEC)
	if err == nil {
		return unix.Close(fd)
	}
	if errors.Is(err, unix.EMFILE) {
		return nil // checkDescriptors says so
	}
	return fmt.Errorf("memfd_create fails (%w)%s", err, advice)
}

func checkDescriptors() error {
	const needed = 128 // by a small fabric, or a program with two devices, with some to spare
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	open, _ := os.ReadDir("/proc/self/fd") // CheckProc says if that cannot be read
	if limit.Max < uint64(len(open))+needed {
		return fmt.Errorf("only %d descriptors may be open (ulimit -Hn), and %d are; allow %d more",
			limit.Max, len(open), needed)
	}
	return nil
}

func checkFileSize() error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_FSIZE, &limit); err != nil {
		return err
	}
	if limit.Cur != unix.RLIM_INFINITY {
		return fmt.Errorf("files may have only %d bytes (ulimit -f), and queues live in a large sparse one", limit.Cur)
	}
	return nil
}

// checkInotify takes as many inotify instances and watches as a fabric needs for two devices.
func checkInotify() error {
	const instances = 2
	for range instances {
		fd, err := closewatch.NewInotify(0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		for _, path := range []string{"/", "/dev"} {
			if _, err := closewatch.AddWatch(fd, path, unix.IN_DELETE_SELF); errors.Is(err, unix.ENOSPC) {
				return err
			}
		}
	}
	return nil
}

func checkTemporaryFiles() error {
	dir, err := os.MkdirTemp("", "verbena-")
	if err != nil {
		return fmt.Errorf("TMPDIR is unusable (%w); set it to a directory that you can write to", err)
	}
	return os.Remove(dir)
}
