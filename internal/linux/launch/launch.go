//go:build linux

// Package launch runs a command under the trap layer, as env would run it.
// Signals and children belong to a whole process, so a process can do that once.
package launch

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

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
