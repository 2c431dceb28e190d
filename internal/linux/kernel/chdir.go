//go:build linux

package kernel

import (
	"fmt"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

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
	hasArrived := func() bool {
		cwd, err := call.Thread.FDPath(unix.AT_FDCWD)
		return err != nil || cwd == dir
	}
	if hasArrived() { // then nothing would tell when the kernel has read the argument
		call.Return(0, nil)
		return
	}
	number, err := c.addFD(call, dir)
	if err == nil {
		err = continueWithAlias(call, given, fmt.Sprint("/dev/fd/", number), hasArrived)
	}
	if err != nil {
		call.Return(0, err)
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
