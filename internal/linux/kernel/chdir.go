//go:build linux

package kernel

import (
	"bytes"
	"fmt"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// chdirs serves chdir for programs that do not have the preloaded library. No process can
// change another's directory, so the caller gets a descriptor of the real one, and for a moment
// its own argument names that. It must have room to.
//
// Nor can a process close another's descriptor, so each process keeps one, whose number this holds.
type chdirs map[int]int

// chdirMark is a flag that tells such a descriptor from one that the program has opened.
const chdirMark = unix.O_DSYNC

// give gives the caller a descriptor of a directory, in the place of the last.
func (c chdirs) give(call *seccomp.Call, dir string) (int, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC|chdirMark, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	pid, err := call.Thread.PID()
	if err != nil {
		return 0, err
	}
	const marks = chdirMark | unix.O_DIRECTORY
	if last, found := c[pid]; found && call.Thread.Flags(last)&marks == marks {
		return call.Replace(fd, last, unix.O_CLOEXEC)
	}
	number, err := call.Give(fd, unix.O_CLOEXEC)
	if err == nil {
		c[pid] = number
	}
	return number, err
}

func (c chdirs) serve(call *seccomp.Call, given, dir string) {
	if given[0] != '/' && chdirWorks(call, given, dir) {
		call.Continue()
		return
	}
	// Below, the change of directory tells when the kernel has read the argument.
	if cwd, _ := call.Thread.FDPath(unix.AT_FDCWD); cwd == dir {
		call.Return(0, nil)
		return
	}
	number, err := c.give(call, dir)
	alias := fmt.Appendf(nil, "/dev/fd/%d\x00", number)
	if err == nil && len(alias) > len(given)+1 {
		err = unix.EOPNOTSUPP
	}
	if err != nil {
		call.Return(0, err)
		return
	}
	// The argument may be a constant, which only the process's file can write to.
	process, err := procmem.Open(call.Thread)
	if err != nil {
		call.Return(0, err)
		return
	}
	defer process.Close()
	at := call.Args[1].Addr()
	if err := process.Write(alias, at); err != nil {
		call.Return(0, unix.EFAULT)
		return
	}
	call.Continue()

	for start := time.Now(); time.Since(start) < time.Second; time.Sleep(10 * time.Microsecond) {
		if cwd, err := call.Thread.FDPath(unix.AT_FDCWD); err != nil || cwd == dir {
			break
		}
	}
	if now := make([]byte, len(alias)); process.Read(now, at) == nil && bytes.Equal(now, alias) {
		_ = process.Write([]byte(given + "\x00")[:len(alias)], at) // it has just been read
	}
}

// chdirWorks reports whether a relative path leads to dir by itself.
func chdirWorks(call *seccomp.Call, given, dir string) bool {
	cwd, err := call.Thread.FDPath(unix.AT_FDCWD)
	return err == nil && path.Join(cwd, given) == dir
}
