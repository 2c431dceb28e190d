//go:build linux

package launch

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// dedicatedThread runs functions on a thread that nothing else uses. A seccomp filter cannot be
// removed from a thread, so the thread that commands inherit it from must never run other goroutines.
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

// do runs f on the thread, and returns its error.
func (t dedicatedThread) do(f func() error) error {
	result := make(chan error, 1)
	t <- func() { result <- f() }
	return <-result
}

// close ends the thread, which sends its children their parent-death signal.
func (t dedicatedThread) close() { close(t) }

// installFilter puts the seccomp filter on the thread. Its errors say what the user can do.
func (t dedicatedThread) installFilter(options seccomp.Options) (listener *seccomp.Listener, err error) {
	err = t.do(func() (err error) {
		listener, err = seccomp.Install(options)
		return err
	})
	switch {
	case errors.Is(err, unix.EBUSY):
		return nil, errors.New("seccomp notification is taken by a supervisor of this process, " +
			"such as a container runtime or WSL's mirrored networking, and there can be only one; " +
			"run Verbena outside it")
	case err != nil:
		return nil, fmt.Errorf("seccomp notification is unavailable (%w); it needs a kernel with "+
			"CONFIG_SECCOMP_FILTER, no emulator such as gVisor or qemu-user, "+
			"and a container profile that allows the seccomp call", err)
	}
	return listener, nil
}

// forkExec starts a program as a child of the thread.
func (t dedicatedThread) forkExec(path string, argv []string, attr *syscall.ProcAttr) (pid int, err error) {
	err = t.do(func() (err error) {
		pid, err = syscall.ForkExec(path, argv, attr)
		return err
	})
	return pid, err
}
