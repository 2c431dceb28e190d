//go:build linux

package kernel

import (
	"bytes"
	"fmt"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// chdirs serves chdir for programs that do not have the preloaded library. No process can change
// another's directory. So the caller gets a descriptor of the backing directory, and for a moment
// its own argument is overwritten with /dev/fd/N, which the real kernel then follows. The argument
// must be long enough for that.
//
// Nor can a process close another's descriptor, so each process keeps one. The map holds its
// number, by process id.
type chdirs map[int]int

// chdirMark is a flag that tells such a descriptor from one that the program has opened.
const chdirMark = unix.O_DSYNC

// addFD gives the caller a descriptor of a directory, in place of the last one.
func (c chdirs) addFD(call *seccomp.Call, dir string) (int, error) {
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
		return call.AddFDAt(fd, last, unix.O_CLOEXEC)
	}
	number, err := call.AddFD(fd, unix.O_CLOEXEC)
	if err == nil {
		c[pid] = number
	}
	return number, err
}

// chdir answers a chdir to a served path.
func (k *Kernel) chdir(call *seccomp.Call, given string, t target) {
	st, err := k.stat(call, t)
	dir := t.path
	if err == nil && st.Mode&unix.S_IFMT != unix.S_IFDIR {
		err = unix.ENOTDIR
	}
	if err == nil && !t.isMachines() {
		dir, err = k.realPath(call.Thread, t)
	}
	if err != nil {
		call.Return(0, k.explainLookUp(call, t, err))
		return
	}
	k.chdirs.serve(call, given, dir)
}

// serve answers a chdir to a given path, which dir backs.
func (c chdirs) serve(call *seccomp.Call, given, dir string) {
	if !path.IsAbs(given) && chdirWorks(call, given, dir) {
		call.Continue()
		return
	}
	// awaitChdir needs the directory to change, to tell when the kernel has read the argument.
	if cwd, _ := call.Thread.FDPath(unix.AT_FDCWD); cwd == dir {
		call.Return(0, nil)
		return
	}
	if err := c.continueWithAlias(call, given, dir); err != nil {
		call.Return(0, err)
	}
}

// continueWithAlias lets the call continue with another path, and then restores the argument. If
// it returns an error, it has not answered the call.
func (c chdirs) continueWithAlias(call *seccomp.Call, given, dir string) error {
	number, err := c.addFD(call, dir)
	if err != nil {
		return err
	}
	original := []byte(given + "\x00")
	alias := fmt.Appendf(nil, "/dev/fd/%d\x00", number)
	if len(alias) > len(original) {
		return unix.EOPNOTSUPP
	}
	// The argument may be a constant, which only /proc/PID/mem can write to.
	process, err := procmem.Open(call.Thread)
	if err != nil {
		return err
	}
	defer process.Close()
	at := call.Args[1].Addr()
	if process.Write(alias, at) != nil {
		return unix.EFAULT
	}
	call.Continue()
	awaitChdir(call.Thread, dir)

	// The program is running again, and may have reused the memory.
	now := make([]byte, len(alias))
	if process.Read(now, at) == nil && bytes.Equal(now, alias) {
		_ = process.Write(original[:len(alias)], at) // it has just been read
	}
	return nil
}

// awaitChdir waits for up to a second until a thread is in a directory, or has gone.
func awaitChdir(t procmem.Thread, dir string) {
	for start := time.Now(); time.Since(start) < time.Second; time.Sleep(10 * time.Microsecond) {
		if cwd, err := t.FDPath(unix.AT_FDCWD); err != nil || cwd == dir {
			return
		}
	}
}

// chdirWorks reports whether a relative path leads to dir by itself.
func chdirWorks(call *seccomp.Call, given, dir string) bool {
	cwd, err := call.Thread.FDPath(unix.AT_FDCWD)
	if err != nil {
		return false
	}
	end, err := filepath.EvalSymlinks(cwd + "/" + given)
	return err == nil && end == dir
}
