//go:build linux

package ssh

// This file does what sshd does for a session.

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/lifeline"
	"github.com/verbena-ib/verbena/internal/shellword"
)

// Streams are the caller's standard files.
type Streams struct{ In, Out, Err *os.File }

// Run runs the session as a child of the calling thread, which must be on the destination already. It
// returns ssh's exit status. Signals to this process go to the session.
func (r *Request) Run(caller Streams) (status int, _ error) {
	runtime.LockOSThread() // a child gets its parent-death signal when the thread that forked it ends
	defer runtime.UnlockOSThread()
	cmd, err := r.shellCommand(caller)
	if err != nil {
		return 0, err
	}
	if r.noInput || r.background {
		caller.In = nil
	}
	if r.background {
		return 0, startInBackground(cmd, caller)
	}

	cmd.SysProcAttr.Pdeathsig = unix.SIGHUP
	groups := launch.NewGroups()
	defer groups.Close()
	if signal.Ignored(unix.SIGHUP) {
		// nohup does not reach another host. Unlike an ignored signal, one that is caught is not inherited.
		unread := make(chan os.Signal, 1)
		signal.Notify(unread, unix.SIGHUP)
		defer signal.Stop(unread)
	}
	connect := connectWithoutTerminal
	if r.getsTerminal(caller) {
		connect = connectToNewTerminal
	}
	disconnect, err := connect(cmd, caller)
	if err != nil {
		return 0, err
	}
	defer disconnect()
	if err := groups.Start(cmd); err != nil {
		return 0, err
	}
	if r.OnStart != nil {
		r.OnStart()
	}
	// The parent-death signal reaches only the shell, whose command would keep the caller's pipes open.
	// The group exists only now, so a SIGKILL that comes at this very moment leaves that command running.
	hangUp := lifeline.Set{Signal: unix.SIGHUP}
	if release, err := hangUp.Tie(-cmd.Process.Pid); err == nil {
		defer release()
	}
	groups.Relay()
	if ended := groups.Wait(cmd); ended.Exited() {
		return ended.ExitStatus(), nil
	}
	return StatusFailed, nil
}

func (r *Request) warn(caller Streams, format string, args ...any) {
	if !r.quiet {
		fmt.Fprintf(caller.Err, "ssh: %s\n", fmt.Sprintf(format, args...))
	}
}

// shellCommand returns the command that runs the user's shell, in a new session in the user's home.
func (r *Request) shellCommand(caller Streams) (*exec.Cmd, error) {
	user, err := findAccount(r.user)
	if err != nil {
		return nil, err
	}
	name := filepath.Base(user.shell)
	script := r.command
	switch {
	case r.subsystem:
		script, err = sftpServer()
	case script == "":
		name = "-" + name // which makes it a login shell
		script = afterProfiles(user.shell, os.Getenv("PATH"))
	}
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(user.shell, "-c", script)
	cmd.Args[0] = name
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: user.credential}
	cmd.Dir = user.home
	if _, err := os.Stat(user.home + "/."); err != nil {
		r.warn(caller, "cannot enter the home directory %s: %v", user.home, errors.Unwrap(err))
		cmd.Dir = "/"
	}
	cmd.Env = append(cmd.Environ(), "HOME="+user.home, "SHELL="+user.shell)
	if user.name != "" {
		cmd.Env = append(cmd.Env, "USER="+user.name, "LOGNAME="+user.name)
	}
	cmd.Env = append(cmd.Env, r.env...)
	return cmd, nil
}

// afterProfiles returns what a login shell runs once it has read its profiles. Debian's resets PATH,
// which would lose this ssh. So the shell starts again, with the caller's PATH before that one.
func afterProfiles(shell, path string) string {
	if path == "" {
		return "exec " + shellword.Quote(shell)
	}
	return fmt.Sprintf(`exec /usr/bin/env PATH=%s:"$PATH" %s`, shellword.Quote(path), shellword.Quote(shell))
}

// sftpServer returns the path of OpenSSH's sftp-server, which scp and sftp talk to.
func sftpServer() (string, error) {
	for _, dir := range []string{
		"/usr/lib/openssh", "/usr/libexec/openssh", "/usr/lib/ssh", "/usr/libexec/ssh", "/usr/libexec",
	} {
		if path, err := exec.LookPath(dir + "/sftp-server"); err == nil {
			return path, nil
		}
	}
	return "", errors.New("there is no sftp-server; install it (on Debian, openssh-sftp-server), or use scp -O")
}

func isTerminal(f *os.File) bool { return f != nil && term.IsTerminal(int(f.Fd())) }

func (r *Request) getsTerminal(caller Streams) bool {
	switch r.terminal {
	case terminalForLogin:
		return r.command == "" && isTerminal(caller.In)
	case terminalIfCallerHasOne:
		if !isTerminal(caller.In) {
			r.warn(caller, "the session gets no terminal, since the input is not one; -tt forces it")
		}
		return isTerminal(caller.In)
	default:
		return r.terminal == terminalAlways
	}
}

func startInBackground(cmd *exec.Cmd, caller Streams) error {
	cmd.Stdout = caller.Out
	cmd.Stderr = caller.Err
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.Release()
}

// connectWithoutTerminal gives a command the caller's files, and pipes in place of terminals.
func connectWithoutTerminal(cmd *exec.Cmd, caller Streams) (disconnect func(), _ error) {
	cmd.Stdout = hideTerminal(caller.Out)
	cmd.Stderr = hideTerminal(caller.Err)
	switch {
	case isTerminal(caller.In):
		input, err := cmd.StdinPipe()
		if err != nil {
			return nil, err
		}
		go func() {
			_, _ = io.Copy(input, keyboard{caller.In}) // the command need not read it all
			input.Close()
		}()
	case caller.In != nil:
		cmd.Stdin = caller.In
	}
	return func() {}, nil
}

// keyboard reads a terminal only when that has input, since a read stops a job in the background.
type keyboard struct{ terminal *os.File }

func (k keyboard) Read(to []byte) (int, error) {
	fds := []unix.PollFd{{Fd: int32(k.terminal.Fd()), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
			return k.terminal.Read(to)
		}
	}
}

// hideTerminal returns a writer for which package exec makes a pipe, if a file is a terminal.
func hideTerminal(f *os.File) io.Writer {
	if isTerminal(f) {
		return struct{ io.Writer }{f}
	}
	return f
}
