//go:build linux

package kernel

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/trap"
)

// lifeline is a pipe that is never written to. Each process that opens a device
// gets a reading end that kills it when the writing end closes, which is when
// Verbena has died. Otherwise one that polls a queue would do so for ever.
type lifeline struct {
	ends [2]int
	id   procmem.FileID
}

// tie does what it can: a process without a lifeline works as well.
func (l *lifeline) tie(call *trap.Call) {
	if l.id == (procmem.FileID{}) {
		if unix.Pipe2(l.ends[:], unix.O_CLOEXEC) != nil {
			return
		}
		l.id, _ = procmem.IDOf(l.ends[0])
	}
	number := call.Numbers().Lifeline
	pid, pidErr := call.Thread.PID()
	if held, err := call.Thread.File(number); pidErr != nil || err == nil && held != l.id {
		return
	}
	fd, err := unix.Open(procmem.PathOf(l.ends[0]), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	_, ownerErr := unix.FcntlInt(uintptr(fd), unix.F_SETOWN, pid)
	_, signalErr := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGKILL))
	_, asyncErr := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_ASYNC)
	if errors.Join(ownerErr, signalErr, asyncErr) == nil {
		_, _ = call.GiveAt(fd, number, unix.O_CLOEXEC)
	}
}
