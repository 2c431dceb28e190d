//go:build linux

package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"syscall"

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

// Exec replaces this process with a command, as execvp(3) does. It returns only if it fails, with a
// [*StartError].
func Exec(argv, env []string) error {
	return execvp(argv, func(path string, argv []string) error { return syscall.Exec(path, argv, env) })
}
