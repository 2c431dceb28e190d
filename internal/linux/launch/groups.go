//go:build linux

package launch

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Groups passes this process's signals on to commands that lead process groups of their own, and so
// get none from its terminal. It is for a process inside a fabric, and installs no filter.
type Groups struct {
	signals chan os.Signal

	mu sync.Mutex
	// leaders have not been reaped, so their ids cannot have come to mean other groups.
	leaders map[int]struct{}
}

// NewGroups starts to catch signals, which wait until [Groups.Relay] is called. Those that this
// process was started to ignore stay ignored, also in the commands.
func NewGroups() *Groups {
	g := &Groups{signals: make(chan os.Signal, 16), leaders: map[int]struct{}{}}
	for _, sig := range []unix.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM,
		unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGTSTP, unix.SIGCONT,
	} {
		if !signal.Ignored(sig) {
			signal.Notify(g.signals, sig)
		}
	}
	return g
}

// Start starts a command, which must be set to start a process group or a session.
func (g *Groups) Start(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.leaders[cmd.Process.Pid] = struct{}{}
	return nil
}

// Relay passes signals on from now until Close.
func (g *Groups) Relay() {
	go func() {
		for sig := range g.signals {
			if sig != unix.SIGTSTP {
				g.Signal(sig.(unix.Signal))
				continue
			}
			// SIGTSTP would not stop a group in another session. The shell waits for this process to stop.
			g.Signal(unix.SIGSTOP)
			_ = unix.Kill(os.Getpid(), unix.SIGSTOP) // this process exists
		}
	}()
}

// Signal sends a signal to the group of each command that has not been waited for.
func (g *Groups) Signal(sig unix.Signal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for pid := range g.leaders {
		_ = unix.Kill(-pid, sig) // it may have changed users
	}
}

// Wait waits for a command as cmd.Wait does, and returns its status.
func (g *Groups) Wait(cmd *exec.Cmd) unix.WaitStatus {
	pid := cmd.Process.Pid
	awaitExit(pid)
	g.mu.Lock()
	delete(g.leaders, pid)
	g.mu.Unlock()
	_ = cmd.Wait() // the status tells
	return unix.WaitStatus(cmd.ProcessState.Sys().(syscall.WaitStatus))
}

// awaitExit waits until a child has ended, and does not reap it.
func awaitExit(pid int) {
	for {
		err := unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// Close stops catching signals.
func (g *Groups) Close() {
	signal.Stop(g.signals)
	close(g.signals)
}
