//go:build linux

package uverbs_test

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// The signals of testdata/senders.c, and how ptrace reports a system call.
const (
	parkSignal  = unix.SIGUSR1
	markSignal  = unix.SIGUSR2
	syscallStop = unix.SIGTRAP | 0x80
)

// tracee is a sending thread, which runs only when it is told to. Its methods must be called on
// the thread that traces it, and panic if it has died.
type tracee struct {
	process, id int
	wake        *os.File // a byte here ends its parking
	marked      bool     // it is at the start or the end of a round
	parked      bool
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func (t *tracee) ptrace(request int, data uintptr) {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t.id), 0, data, 0, 0)
	if errno != 0 {
		panic(fmt.Errorf("ptrace request %#x: %w", request, errno))
	}
}

func (t *tracee) seize() {
	t.ptrace(unix.PTRACE_SEIZE, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL)
}

// await returns the signal of the thread's next stop.
func (t *tracee) await() unix.Signal {
	var status unix.WaitStatus
	_, err := unix.Wait4(t.id, &status, unix.WALL, nil)
	check(err)
	signal := status.StopSignal()
	if !slices.Contains([]unix.Signal{unix.SIGTRAP, syscallStop, parkSignal, markSignal}, signal) {
		panic(fmt.Errorf("a sending thread has status %#x", status))
	}
	t.marked = signal == markSignal
	return signal
}

// run lets the thread go on for some instructions, or to some entries and exits of system
// calls, and returns how many those were. It stops early at a mark.
func (t *tracee) run(request, times int) (done int) {
	for ; done < times && !t.marked; done++ {
		t.ptrace(request, 0)
		t.await()
	}
	return done
}

// park has the thread sleep in a signal handler, where it looks to the engine as if it were
// inside a copy.
func (t *tracee) park() {
	check(unix.Tgkill(t.process, t.id, parkSignal))
	t.ptrace(unix.PTRACE_SYSCALL, 0)
	for t.await() != parkSignal {
		t.ptrace(unix.PTRACE_SYSCALL, 0)
	}
	t.ptrace(unix.PTRACE_SYSCALL, uintptr(parkSignal))
	t.await() // the entry of the call that sleeps
	t.ptrace(unix.PTRACE_SYSCALL, 0)
	for !t.asleep() {
		_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
	t.parked = true
}

func (t *tracee) asleep() bool {
	status := procmem.Thread(t.id).Status(t.process)
	if status.Dead() {
		panic("a sending thread has died")
	}
	return status.State == 'S'
}

// unpark brings the thread back to where it was.
func (t *tracee) unpark() {
	_, err := t.wake.Write([]byte{0})
	check(err)
	t.await()                     // the exit of the call that slept
	t.run(unix.PTRACE_SYSCALL, 2) // rt_sigreturn
	t.parked = false
}

// reap waits for the end of a thread that has been killed.
func (t *tracee) reap() {
	var status unix.WaitStatus
	for t.id != 0 {
		_, err := unix.Wait4(t.id, &status, unix.WALL, nil)
		if err != nil || !status.Stopped() {
			return
		}
	}
}
