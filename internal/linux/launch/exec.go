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

func (e *StartError) Error() string { return fmt.Sprintf("cannot run %s: %v", e.Command, e.Err) }

// Status returns the exit status that env and the shells give.
func (e *StartError) Status() int {
	if errors.Is(e.Err, exec.ErrNotFound) || errors.Is(e.Err, fs.ErrNotExist) {
		return 127
	}
	return 126
}

// execvp does what execvp does, given the function that does what execv does.
func execvp(argv []string, execv func(path string, argv []string) error) error {
	path, err := exec.LookPath(argv[0])
	if err == nil || errors.Is(err, exec.ErrDot) {
		if err = execv(path, argv); errors.Is(err, unix.ENOEXEC) {
			err = execv("/bin/sh", append([]string{"sh", path}, argv[1:]...))
		}
	}
	if err == nil {
		return nil
	}
	for errors.Unwrap(err) != nil { // the outer ones only repeat the command
		err = errors.Unwrap(err)
	}
	return &StartError{argv[0], err}
}

// Exec replaces this process with a command. It returns only if it fails.
func Exec(argv, env []string) error {
	return execvp(argv, func(path string, argv []string) error { return syscall.Exec(path, argv, env) })
}
