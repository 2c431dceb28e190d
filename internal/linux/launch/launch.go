//go:build linux

// Package launch starts commands under Verbena's seccomp filter, and is otherwise as invisible as
// env(1): a command gets the signals that are sent to Verbena, and Verbena ends as the command did.
//
// Start reading at [Run], which runs the one command of `verbena run`. A [Service] runs any number
// of them for a daemon. Signals and children belong to a whole process, so a process can use only
// one of the two, and only once.
//
// Nothing here needs the fabric's Loop.
package launch

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// Supervisor answers the system calls that a filter catches.
type Supervisor struct {
	seccomp.Options
	Handle func(*seccomp.Call)

	// These are optional, and only for Run.

	// Started is told the command's process id.
	Started func(pid int)
	// Lend has another process answer in place of Handle, until the listener is stopped.
	Lend func(*seccomp.Listener) error
	// Borrower is the id of that process. If it is a child of this one, it is not ended with the others.
	Borrower int
}

func (s Supervisor) serve(listener *seccomp.Listener) error {
	if s.Lend != nil {
		return s.Lend(listener)
	}
	return listener.Serve(s.Handle)
}

// Run runs a command, and passes to a supervisor the system calls that the filter catches in it and in its
// descendants. Once the command has ended, Run ends the descendants that are left, and returns the
// command's status. It first calls prepare on the thread that the command will be forked from, so
// that the command inherits what that changes, such as namespaces.
//
// If the command cannot be started, the error is a [*StartError].
func Run(argv, env []string, prepare func() error, supervisor Supervisor) (unix.WaitStatus, error) {
	if err := becomeSubreaper(); err != nil {
		return 0, err
	}
	signals, err := catchSignals()
	if err != nil {
		return 0, err
	}
	thread := newDedicatedThread()
	defer thread.close()
	if err := thread.do(prepare); err != nil {
		return 0, err
	}
	listener, err := thread.installFilter(supervisor.Options)
	if err != nil {
		return 0, err
	}
	defer listener.Close()

	var child int
	attr := &syscall.ProcAttr{
		Env:   env,
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL},
	}
	err = execvp(argv, func(path string, argv []string) (err error) {
		child, err = thread.forkExec(path, argv, attr)
		return err
	})
	if err != nil {
		return 0, err
	}

	if supervisor.Started != nil {
		supervisor.Started(child)
	}

	served := make(chan error, 1)
	go func() {
		err := supervisor.serve(listener)
		served <- err
		if err != nil {
			_ = unix.Kill(child, unix.SIGKILL) // or its next caught call would wait for ever
		}
	}()
	status := signals.relayUntilExit(child)
	endDescendants(supervisor.Borrower)
	listener.Stop()
	return status, <-served
}
