//go:build linux

package kernel

// This file lets a call go on with another path. It is for the calls that no process can make for another.

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// continueWithAlias overwrites the path that a call has given, which must be long enough, and lets the call
// continue. It restores the path once isDone says that the kernel has read it, or after a second. If it
// returns an error, it has not answered the call.
func continueWithAlias(call *seccomp.Call, given, other string, isDone func() bool) error {
	original := []byte(given + "\x00")
	alias := []byte(other + "\x00")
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
	for start := time.Now(); !isDone() && time.Since(start) < time.Second; {
		time.Sleep(10 * time.Microsecond)
	}

	// The program is running again, and may have reused the memory.
	now := make([]byte, len(alias))
	if process.Read(now, at) == nil && bytes.Equal(now, alias) {
		_ = process.Write(original[:len(alias)], at) // it has just been read
	}
	return nil
}
