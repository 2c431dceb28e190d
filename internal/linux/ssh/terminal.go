//go:build linux

package ssh

// This file gives a session a terminal of its own.

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// connectToNewTerminal gives a command a pseudo-terminal, and copies between that and the caller.
// disconnect goes after the command has ended.
func connectToNewTerminal(cmd *exec.Cmd, caller Streams) (disconnect func(), _ error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, fmt.Errorf("open a terminal: %w", err)
	}
	release := func() {}
	if user := cmd.SysProcAttr.Credential; user != nil {
		err = slave.Chown(int(user.Uid), -1)
	}
	if err == nil && isTerminal(caller.In) {
		release, err = mirror(caller.In, slave)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("set the terminal up: %w", err), master.Close(), slave.Close())
	}
	cmd.Stdin = slave
	cmd.Stdout = slave
	cmd.Stderr = slave
	cmd.SysProcAttr.Setctty = true
	cmd.Env = append(cmd.Env, "SSH_TTY="+slave.Name())

	if caller.In != nil {
		go io.Copy(master, caller.In) //nolint:errcheck // the command need not read it all
	}
	ended := make(chan struct{})
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		copyOutput(caller.Out, master, ended)
	}()
	return func() {
		slave.Close()
		close(ended)
		<-copied
		release()
		master.Close()
	}, nil
}

// copyOutput copies from a terminal's master until no process has the terminal open. Processes that the
// session has left behind may keep it open, so once the session has ended, it stops at the first pause.
func copyOutput(to io.Writer, master *os.File, ended <-chan struct{}) {
	const pause = 100 * time.Millisecond
	fds := []unix.PollFd{{Fd: int32(master.Fd()), Events: unix.POLLIN}}
	buffer := make([]byte, 32<<10)
	for {
		hasEnded := isClosed(ended)
		ready, err := unix.Poll(fds, int(pause.Milliseconds()))
		if ready == 0 && hasEnded {
			return
		}
		if ready == 0 || errors.Is(err, unix.EINTR) {
			continue
		}
		n, err := master.Read(buffer)
		if err != nil {
			return
		}
		_, _ = to.Write(buffer[:n]) // the command must not block for want of a reader
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// mirror gives the session's terminal the modes and the size of the caller's, which it makes raw so that
// every key goes through. release undoes that.
func mirror(callers, sessions *os.File) (release func(), _ error) {
	fd := int(callers.Fd())
	modes, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	if err := term.Restore(int(sessions.Fd()), modes); err != nil {
		return nil, errors.Join(err, term.Restore(fd, modes))
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	_ = pty.InheritSize(callers, sessions) // a terminal need not have a size
	go func() {
		for range resized {
			_ = pty.InheritSize(callers, sessions) // the session may have ended
		}
	}()
	return func() {
		signal.Stop(resized)
		close(resized)
		_ = term.Restore(fd, modes) // the terminal may have gone
	}, nil
}
