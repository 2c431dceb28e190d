//go:build linux

package procmem

import (
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// TakesSignal reports whether the thread has a handler for a signal, and does not block it.
func (t Thread) TakesSignal(sig unix.Signal) bool {
	inRow := func(row string) bool {
		set, _ := strconv.ParseUint(strings.Join(t.statusRow(row), ""), 16, 64)
		return set&(1<<(sig-1)) != 0
	}
	return inRow("SigCgt") && !inRow("SigBlk")
}

// queuedSignal is a siginfo_t of SI_QUEUE.
type queuedSignal struct {
	number, errno, code int32
	_                   [3]int32 // padding, and the sender's ids
	value               int32
	_                   [25]int32
}

// QueueSignal sends a signal with a value to a thread of the given process, as pthread_sigqueue does.
func (t Thread) QueueSignal(pid int, sig unix.Signal, value int32) {
	const siQueue = -1
	info := queuedSignal{number: int32(sig), code: siQueue, value: value}
	// A thread that has gone needs no signal.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_TGSIGQUEUEINFO,
		uintptr(pid), uintptr(t), uintptr(sig), uintptr(unsafe.Pointer(&info)), 0, 0)
}
