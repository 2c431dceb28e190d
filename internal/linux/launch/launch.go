//go:build linux

// Package launch runs a command under the trap layer, as env would run it.
// Signals and children belong to a whole process, so a process can do that once.
package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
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

// Run runs a command and hands its caught calls, and its descendants', to
// handle. When the command has ended, it ends those that are left. prepare runs
// on the thread that the command is started from.
func Run(argv, env []string, prepare func() error, handle func(*seccomp.Call)) (unix.WaitStatus, error) {
	if err := becomeSubreaper(); err != nil {
		return 0, err
	}
	signals, err := catchSignals()
	if err != nil {
		return 0, err
	}
	thread := newDedicatedThread()
	defer close(thread)
	if thread.do(func() { err = prepare() }); err != nil {
		return 0, err
	}
	var listener *seccomp.Listener
	if thread.do(func() { listener, err = installFilter() }); err != nil {
		return 0, err
	}
	defer listener.Close()
	var child int
	attr := syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}}
	err = execvp(argv, func(path string, argv []string) (err error) {
		thread.do(func() { child, err = syscall.ForkExec(path, argv, &attr) })
		return err
	})
	if err != nil {
		return 0, err
	}

	served := make(chan error, 1)
	go func() {
		err := listener.Serve(handle)
		if served <- err; err != nil {
			_ = unix.Kill(child, unix.SIGKILL) // else it would wait for ever
		}
	}()
	status := signals.relayUntilExit(child)
	endDescendants()
	listener.Stop()
	return status, <-served
}

// dedicatedThread runs functions on a thread that nothing else uses, since a filter
// cannot be taken off again. Closing it ends the thread, and so sends its
// children their death signal.
type dedicatedThread chan func()

func newDedicatedThread() dedicatedThread {
	t := make(dedicatedThread)
	go rawpoll.OnOwnThread(func() error { //nolint:errcheck,unparam // there is none
		for f := range t {
			f()
		}
		return nil
	})
	return t
}

func (t dedicatedThread) do(f func()) {
	done := make(chan struct{})
	t <- func() { f(); close(done) }
	<-done
}
