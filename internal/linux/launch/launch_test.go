//go:build linux

package launch

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/linux/rawpoll"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// Run and a Service take over their process's signals and children, and Exec replaces it. So each
// test starts the test binary again as a launcher, which this variable tells how to run a command.
const modeVariable = "VERBENA_TEST_LAUNCH"

const (
	modeRun     = "run"
	modeExec    = "exec"
	modeService = "service"
)

func TestMain(m *testing.M) {
	mode := os.Getenv(modeVariable)
	if mode == "" {
		os.Exit(m.Run())
	}
	status, err := launch(mode, os.Args[1:])
	if err == nil {
		ExitLike(status)
	}
	fmt.Println(err)
	if startErr, ok := errors.AsType[*StartError](err); ok {
		os.Exit(startErr.Status())
	}
	os.Exit(1)
}

func launch(mode string, argv []string) (unix.WaitStatus, error) {
	switch mode {
	case modeRun:
		return Run(argv, os.Environ(), prepareThread, Supervisor{Handle: refuseChdir})
	case modeService:
		return runInService(argv)
	default:
		// A goroutine may be on any thread, and one other than the main thread is the harder case.
		return 0, rawpoll.OnOwnThread(func() error { return Exec(argv, os.Environ()) })
	}
}

// prepareThread gives the calling thread, and no other, the umask 0123.
func prepareThread() error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	unix.Umask(0o123)
	return nil
}

func refuseChdir(call *seccomp.Call) {
	if call.Op == seccomp.Chdir {
		call.Return(0, unix.EXDEV)
	} else {
		call.Continue()
	}
}

// runInService does with a Service what Run does. It also requires that to start nothing once it is
// closed.
func runInService(argv []string) (unix.WaitStatus, error) {
	service, err := NewService(Supervisor{Handle: refuseChdir})
	if err != nil {
		return 0, err
	}
	argv = append([]string{"launcher"}, argv...)
	env := []string{modeVariable + "=" + modeExec, "PATH=" + os.Getenv("PATH")}
	process, err := service.Start(argv, env, []uintptr{0, 1, 2})
	if err != nil {
		return 0, err
	}
	status := process.Wait()
	if err := service.Close(); err != nil {
		return 0, err
	}
	if _, err := service.Start(argv, env, nil); err == nil {
		return 0, errors.New("a closed service has started a command")
	}
	return status, nil
}

// launcher is a process that runs a command in one of the modes.
type launcher struct {
	*exec.Cmd
	t      *testing.T
	output *bufio.Reader
}

func start(t *testing.T, mode string, argv ...string) *launcher {
	t.Helper()
	const timeout = 30 * time.Second
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	t.Cleanup(func() { reader.Close() })
	if err := reader.SetDeadline(time.Now().Add(timeout)); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(ctx, os.Args[0], argv...)
	cmd.Env = append(os.Environ(), modeVariable+"="+mode)
	cmd.Stdout = writer
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return &launcher{Cmd: cmd, t: t, output: bufio.NewReader(reader)}
}

// awaitLine waits until the command has printed a line.
func (l *launcher) awaitLine() {
	l.t.Helper()
	if _, err := l.output.ReadString('\n'); err != nil {
		l.t.Fatal(err)
	}
}

// expect waits for the launcher, and checks how it ended and the rest of the output. That has its end
// only once every descendant has ended too.
func (l *launcher) expect(wantEnd, wantOutput string) {
	l.t.Helper()
	output, err := io.ReadAll(l.output)
	if err != nil {
		l.t.Errorf("a process is still running: %v", err)
	}
	_ = l.Wait() // ProcessState says the same
	if end := l.ProcessState.String(); end != wantEnd {
		l.t.Errorf("%q ended with %q, want %q", l.Args[1:], end, wantEnd)
	}
	if got := strings.TrimSpace(string(output)); got != wantOutput {
		l.t.Errorf("%q printed %q, want %q", l.Args[1:], got, wantOutput)
	}
}

func inModes(t *testing.T, test func(t *testing.T, mode string), modes ...string) {
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) { test(t, mode) })
	}
}

func writeFile(t *testing.T, text string, mode os.FileMode) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), mode); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheLauncherEndsAsItsCommandDid(t *testing.T) {
	inModes(t, func(t *testing.T, mode string) {
		start(t, mode, "echo", "hello").expect("exit status 0", "hello")
		start(t, mode, "sh", "-c", "exit 7").expect("exit status 7", "")
		start(t, mode, "sh", "-c", "kill -TERM $$").expect("signal: terminated", "")
		start(t, mode, "sh", "-c", "kill -KILL $$").expect("signal: killed", "")
	}, modeRun, modeExec, modeService)
}

func TestStartErrorsHaveTheStatusesOfEnv(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	notExecutable := writeFile(t, "#!/bin/sh\n", 0o600)
	noInterpreter := writeFile(t, "#!"+missing+"\n", 0o700)
	inModes(t, func(t *testing.T, mode string) {
		for _, c := range []struct{ command, end, reason string }{
			{"verbena-no-such-command", "exit status 127", "executable file not found in $PATH"},
			{missing, "exit status 127", "no such file or directory"},
			{noInterpreter, "exit status 127", "no such file or directory"},
			{notExecutable, "exit status 126", "permission denied"},
		} {
			start(t, mode, c.command).expect(c.end, "cannot run "+c.command+": "+c.reason)
		}
	}, modeRun, modeExec)
}

func TestTheShellRunsAScriptWithoutAnInterpreterLine(t *testing.T) {
	script := writeFile(t, `echo "$1"`, 0o700)
	inModes(t, func(t *testing.T, mode string) {
		start(t, mode, script, "an argument").expect("exit status 0", "an argument")
	}, modeRun, modeExec)
}

func TestTheHandlerAnswersTheCallsOfDescendants(t *testing.T) {
	inModes(t, func(t *testing.T, mode string) {
		start(t, mode, "sh", "-c", "(cd /) || echo refused").expect("exit status 0", "refused")
	}, modeRun, modeService)
}

func TestTheCommandInheritsFromThePreparedThread(t *testing.T) {
	start(t, modeRun, "sh", "-c", "umask").expect("exit status 0", "0123")
}

func TestSignalsAreRelayed(t *testing.T) {
	for _, sig := range []unix.Signal{unix.SIGTERM, unix.SIGUSR1, unix.SIGALRM, unix.SIGWINCH, lastRealTime} {
		script := fmt.Sprintf("trap 'echo caught; exit 42' %d; sleep 60 & echo ready; wait", sig)
		l := start(t, modeRun, "sh", "-c", script)
		l.awaitLine()
		if err := l.Process.Signal(sig); err != nil {
			t.Fatal(err)
		}
		l.expect("exit status 42", "caught")
	}
}

func TestAnIgnoredSignalStaysIgnoredInTheCommand(t *testing.T) {
	// The first launcher only leads to a shell, which starts the second as nohup would.
	script := `trap '' HUP; ` + modeVariable + `=run exec "$0" sh -c 'kill -HUP $$; echo alive'`
	start(t, modeExec, "sh", "-c", script, os.Args[0]).expect("exit status 0", "alive")
}

func TestDescendantsEndWithTheCommand(t *testing.T) {
	inModes(t, func(t *testing.T, mode string) {
		start(t, mode, "sh", "-c", "(sleep 60 &); sleep 60 &").expect("exit status 0", "")
		start(t, mode, "sh", "-c", "trap '' TERM; sleep 60 &").expect("exit status 0", "")
	}, modeRun, modeService)
}

func TestTheCommandDiesWithItsLauncher(t *testing.T) {
	inModes(t, func(t *testing.T, mode string) {
		// After its line the command makes no caught call, which would fail and so end it too.
		l := start(t, mode, "sh", "-c", "echo ready; kill -STOP $$")
		l.awaitLine()
		if err := l.Process.Kill(); err != nil {
			t.Fatal(err)
		}
		l.expect("signal: killed", "")
	}, modeRun, modeService)
}

func TestKernelsBefore519AreTooOld(t *testing.T) {
	for release, want := range map[string]bool{
		"4.19.0":            true,
		"5.4.0-150-generic": true,
		"5.18.19":           true,
		"5.19.0":            false,
		"6.1.0-13-amd64":    false,
		"unknown":           false,
	} {
		if got := tooOld(release); got != want {
			t.Errorf("tooOld(%q) = %v", release, got)
		}
	}
}
