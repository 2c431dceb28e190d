//go:build linux

package kernel

import (
	"bytes"
	"fmt"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/trap"
)

// chdir serves a program that does not have the preloaded library. No process
// can change another's directory, so the caller gets a descriptor of the real
// one, and for a moment its own argument names that. It must have room to.
func chdir(call *trap.Call, given, dir string) {
	if given[0] != '/' && chdirWorks(call, given, dir) {
		call.Continue()
		return
	}
	number := call.Numbers().Directory
	alias := fmt.Appendf(nil, "/dev/fd/%d\x00", number)
	fd, err := openDir(dir)
	if err == nil {
		defer unix.Close(fd)
		if err = unix.EOPNOTSUPP; len(alias) <= len(given)+1 && holdsNothingElse(call, number) {
			_, err = call.GiveAt(fd, number, unix.O_CLOEXEC)
		}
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
		if cwd, err := call.Thread.Dir(unix.AT_FDCWD); err != nil || cwd == dir {
			break
		}
	}
	if now := make([]byte, len(alias)); process.Read(now, at) == nil && bytes.Equal(now, alias) {
		_ = process.Write([]byte(given + "\x00")[:len(alias)], at) // it has just been read
	}
}

// chdirWorks reports whether a relative path leads to dir by itself.
func chdirWorks(call *trap.Call, given, dir string) bool {
	cwd, err := call.Thread.Dir(unix.AT_FDCWD)
	return err == nil && path.Join(cwd, given) == dir
}

// holdsNothingElse reports whether a number is free, or left from an earlier chdir.
func holdsNothingElse(call *trap.Call, number int) bool {
	held, err := call.Thread.Dir(number)
	return err != nil || strings.Contains(held, "infiniband")
}
