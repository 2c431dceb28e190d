//go:build linux

package procmem

import (
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// blockSignal keeps the test on one thread, which blocks a signal until the test ends.
func blockSignal(t *testing.T, sig unix.Signal) (set unix.Sigset_t) {
	runtime.LockOSThread()
	var old unix.Sigset_t
	set.Val[0] = 1 << (sig - 1)
	check(t, unix.PthreadSigmask(unix.SIG_BLOCK, &set, &old))
	t.Cleanup(func() {
		check(t, unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil))
		runtime.UnlockOSThread()
	})
	return set
}

func TestAThreadTakesASignalThatItHandlesAndDoesNotBlock(t *testing.T) {
	blockSignal(t, unix.SIGUSR1)
	self := Thread(unix.Gettid())
	if !self.TakesSignal(unix.SIGUSR2) { // Go's runtime handles both
		t.Error("a handled signal is not taken")
	}
	if self.TakesSignal(unix.SIGUSR1) {
		t.Error("a blocked signal is taken")
	}
	sleeper, end := startSleeper(t)
	if sleeper.TakesSignal(unix.SIGURG) {
		t.Error("a signal without a handler is taken")
	}
	end()
	if sleeper.TakesSignal(unix.SIGURG) {
		t.Error("a thread that has gone takes a signal")
	}
}

func TestAQueuedSignalCarriesItsValue(t *testing.T) {
	const value, siQueue = 0x12345678, -1
	set := blockSignal(t, unix.SIGUSR1)
	fd, err := unix.Signalfd(-1, &set, unix.SFD_NONBLOCK|unix.SFD_CLOEXEC)
	check(t, err)
	defer unix.Close(fd)

	Thread(unix.Gettid()).QueueSignal(os.Getpid(), unix.SIGUSR1, value)
	var info unix.SignalfdSiginfo
	_, err = unix.Read(fd, unsafe.Slice((*byte)(unsafe.Pointer(&info)), unsafe.Sizeof(info)))
	check(t, err)
	if info.Signo != uint32(unix.SIGUSR1) || info.Code != siQueue || info.Int != value {
		t.Errorf("the signal is %+v", info)
	}
}
