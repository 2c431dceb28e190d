//go:build linux

package launch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A terminal signals a whole process group, so the command has those signals
// already and must not get them twice. Only siginfo tells them from a kill, and
// os/signal drops it. So the handler here is in assembly: it writes the start of
// siginfo to a pipe.

// signalPipe is the descriptor that the handler writes to.
var signalPipe int //nolint:unused // the assembly reads it

// handlers returns the addresses of the handler and of its way back.
func handlers() (handler, restorer uintptr)

// The assembly that handlers points to, which Go never calls.
func onSignal()    //nolint:unused // go vet wants it declared
func afterSignal() //nolint:unused // likewise

// siginfo is the start of siginfo_t.
type siginfo struct {
	Signal, _, Code, _ int32
	Sender, _          int32
}

// sigaction is the kernel's struct sigaction.
type sigaction struct {
	handler, flags, restorer, mask uintptr
}

const (
	sigDefault, sigIgnore           = 0, 1
	saSiginfo, saRestorer           = 4, 0x4000000
	saOnStack, saRestart            = 0x8000000, 0x10000000
	siKernel                        = 0x80
	firstFreeRealTime, lastRealTime = 35, 64
)

// swapAction cannot fail: the signals are valid and can be caught.
func swapAction(sig unix.Signal, action *sigaction) (old sigaction) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(&old)), 8, 0, 0)
	return old
}

func catch(sig unix.Signal) {
	action := sigaction{flags: saSiginfo | saRestorer | saOnStack | saRestart, mask: ^uintptr(0)}
	action.handler, action.restorer = handlers()
	swapAction(sig, &action)
}

func terminalSignals() []unix.Signal {
	return []unix.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGWINCH, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU}
}

// relay passes the signals that are sent to this process on to the command.
type relay struct {
	pipe    *os.File
	ignored []unix.Signal // caught only once the command has inherited that
}

func catchSignals() (*relay, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, fmt.Errorf("catch signals: %w", err)
	}
	r := &relay{pipe: os.NewFile(uintptr(ends[0]), "signals")}
	signalPipe = ends[1]
	signals := append(terminalSignals(), unix.SIGHUP, unix.SIGTERM, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGCONT)
	for sig := unix.Signal(firstFreeRealTime); sig <= lastRealTime; sig++ {
		signals = append(signals, sig)
	}
	for _, sig := range signals {
		if swapAction(sig, nil).handler == sigIgnore {
			r.ignored = append(r.ignored, sig)
		} else {
			catch(sig)
		}
	}
	return r, nil
}

// relayUntilExit returns how the command ended. Meanwhile it reaps orphans, and
// stops whenever job control has stopped the command.
func (r *relay) relayUntilExit(command int) (status unix.WaitStatus) {
	for _, sig := range r.ignored {
		catch(sig)
	}
	// Unlike the id, this cannot come to mean another process.
	process, _ := os.FindProcess(command)
	go func() {
		var info siginfo
		for binary.Read(r.pipe, binary.NativeEndian, &info) == nil {
			sig := unix.Signal(info.Signal)
			hasIt := info.Code == siKernel && slices.Contains(terminalSignals(), sig) || info.Code != siKernel && int(info.Sender) == command
			if !hasIt {
				_ = process.Signal(sig) // it may have ended
			}
		}
	}()
	for {
		switch pid, err := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil); {
		case errors.Is(err, unix.EINTR), err == nil && pid != command:
		case err != nil || !status.Stopped():
			return status
		case status.StopSignal() != unix.SIGSTOP:
			raise(status.StopSignal())
			catch(status.StopSignal())
		}
	}
}

// raise lets a signal have its default effect on this process.
func raise(sig unix.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	swapAction(sig, &sigaction{handler: sigDefault})
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig) // this thread exists
}

// ExitLike ends this process as another one ended.
func ExitLike(status unix.WaitStatus) {
	if status.Signaled() {
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // any core is the command's to dump
		raise(status.Signal())
		os.Exit(128 + int(status.Signal()))
	}
	os.Exit(status.ExitStatus())
}
