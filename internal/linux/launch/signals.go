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

// A terminal signals a whole process group, so the command has those signals already and must not
// get them twice. Only siginfo tells them from a kill(2), and os/signal drops it. So the handler
// here is in assembly. It writes the start of siginfo to a pipe, which a goroutine reads.

// signalPipe is the descriptor that the handler writes to.
var signalPipe int //nolint:unused // the assembly reads it

// handlers returns the addresses of the signal handler and of its restorer, which calls
// rt_sigreturn.
func handlers() (handler, restorer uintptr)

// These are the handler and the restorer, which Go never calls.
func onSignal()    //nolint:unused // go vet wants it declared
func afterSignal() //nolint:unused // likewise

// siginfo is the start of siginfo_t: the 24 bytes that the handler writes.
type siginfo struct {
	Signal, _, Code, _ int32
	Sender, _          int32
}

// sigaction is the kernel's struct sigaction.
type sigaction struct {
	handler, flags, restorer, mask uintptr
}

// These are from <signal.h>.
const (
	sigDefault = 0 // SIG_DFL
	sigIgnore  = 1 // SIG_IGN

	saSiginfo  = 0x4
	saRestorer = 0x4000000
	saOnStack  = 0x8000000
	saRestart  = 0x10000000

	siKernel = 0x80 // the si_code of a signal from the kernel, as a terminal's are

	firstFreeRealTime = 35 // the C libraries keep those below for themselves
	lastRealTime      = 64
)

// swapAction is sigaction(2): it returns a signal's action, and sets it unless action is nil. It
// cannot fail, as the signals are valid and can be caught.
func swapAction(sig unix.Signal, action *sigaction) (old sigaction) {
	const sigsetSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig),
		uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(&old)), sigsetSize, 0, 0)
	return old
}

// catch installs the assembly handler for a signal.
func catch(sig unix.Signal) {
	action := sigaction{flags: saSiginfo | saRestorer | saOnStack | saRestart, mask: ^uintptr(0)}
	action.handler, action.restorer = handlers()
	swapAction(sig, &action)
}

// terminalSignals returns the signals that a terminal sends to a whole process group.
func terminalSignals() []unix.Signal {
	return []unix.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGWINCH, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU}
}

// relay passes the signals that are sent to this process on to the command.
type relay struct {
	pipe    *os.File
	ignored []unix.Signal // these stay ignored until the command has inherited that
}

// catchSignals starts to catch the signals that are to be relayed. They wait in the pipe until
// there is a command.
func catchSignals() (*relay, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, fmt.Errorf("catch signals: %w", err)
	}
	r := &relay{pipe: os.NewFile(uintptr(ends[0]), "signals")}
	signalPipe = ends[1]
	signals := append(terminalSignals(), unix.SIGHUP, unix.SIGTERM, unix.SIGABRT,
		unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGCONT)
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

// relayUntilExit relays signals to the command with an id, and returns its status once it has ended.
// Meanwhile it reaps orphans.
func (r *relay) relayUntilExit(command int) (status unix.WaitStatus) {
	for _, sig := range r.ignored {
		catch(sig)
	}
	// This holds a pidfd, which unlike the id cannot come to mean another process.
	process, _ := os.FindProcess(command)
	go r.forwardTo(process)
	for {
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err == nil && pid != command:
			continue // an orphan
		case err != nil || !status.Stopped():
			return status
		case status.StopSignal() != unix.SIGSTOP:
			// Job control has stopped the command, and the shell waits for this process to stop too.
			raise(status.StopSignal())
			catch(status.StopSignal())
		}
	}
}

// forwardTo sends a command the signals that the handler catches, unless they need no relaying.
func (r *relay) forwardTo(command *os.Process) {
	var info siginfo
	for binary.Read(r.pipe, binary.NativeEndian, &info) == nil {
		if !info.fromTerminal() && !info.sentBy(command.Pid) {
			_ = command.Signal(unix.Signal(info.Signal)) // it may have ended
		}
	}
}

func (info siginfo) fromTerminal() bool {
	return info.Code == siKernel && slices.Contains(terminalSignals(), unix.Signal(info.Signal))
}

// sentBy reports whether a process sent the signal. A command that signals its own process group has
// that signal already.
func (info siginfo) sentBy(pid int) bool { return info.Code != siKernel && int(info.Sender) == pid }

// raise lets a signal have its default effect on this process.
func raise(sig unix.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	swapAction(sig, &sigaction{handler: sigDefault})
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig) // this thread exists
}

// ExitLike ends this process in the way that another one ended: with the same exit status, or by
// the same signal.
func ExitLike(status unix.WaitStatus) {
	if status.Signaled() {
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // any core is the command's to dump
		raise(status.Signal())
		os.Exit(128 + int(status.Signal())) // as a shell reports it, if the signal was not fatal
	}
	os.Exit(status.ExitStatus())
}
