//go:build linux

package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// StartError says that a command could not be started.
type StartError struct {
	Command string
	Err     error
}

// Error names the command and the reason.
func (e *StartError) Error() string { return fmt.Sprintf("cannot run %s: %v", e.Command, e.Err) }

// Status returns the exit status that env and the shells give: 127 if the command was not found,
// and 126 if it could not be executed.
func (e *StartError) Status() int {
	if errors.Is(e.Err, exec.ErrNotFound) || errors.Is(e.Err, fs.ErrNotExist) {
		return 127
	}
	return 126
}

// execvp does what execvp(3) does, given a function that does what execv(3) does: it searches PATH,
// and has the shell run a file that the kernel does not recognise. Its errors are StartErrors.
func execvp(argv []string, execv func(path string, argv []string) error) error {
	path, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // execvp has nothing against "." in PATH
		return newStartError(argv[0], err)
	}
	err = execv(path, argv)
	if errors.Is(err, unix.ENOEXEC) {
		err = execv("/bin/sh", append([]string{"sh", path}, argv[1:]...))
	}
	if err != nil {
		return newStartError(argv[0], err)
	}
	return nil
}

// newStartError keeps only the innermost error, since the outer ones repeat the command's name.
func newStartError(command string, err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return &StartError{Command: command, Err: err}
}

// parentDeathSignal is the signal that this process was started to get when its parent dies, or 0.
// Linux keeps it for each thread, and new threads have none. So it is read while the package is
// initialised, which happens on the main thread, and is never changed.
var parentDeathSignal = threadsParentDeathSignal()

func threadsParentDeathSignal() unix.Signal {
	var sig int32
	// This fails only for a bad pointer.
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_GET_PDEATHSIG, uintptr(unsafe.Pointer(&sig)), 0)
	return unix.Signal(sig)
}

// Exec replaces this process with a command, as execvp(3) does. It returns only if it fails, with a
// [*StartError].
func Exec(argv, env []string) error {
	// Only the thread that calls exec survives it, so that thread must carry the signal.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(parentDeathSignal), 0, 0, 0) // the signal is valid
	return execvp(argv, func(path string, argv []string) error { return syscall.Exec(path, argv, env) })
}
