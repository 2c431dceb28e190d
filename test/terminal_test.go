//go:build linux

package test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
)

// terminal is the keyboard and screen of a pseudo-terminal.
type terminal struct {
	t        *testing.T
	keyboard io.Writer
	screen   *bufio.Reader
}

func openPseudoTerminal(t *testing.T) (master, slave *os.File) {
	master = must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	if err := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	number := must(unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN))
	slave = must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0))
	return master, slave
}

// startOnTerminal starts a script as the leader of a session that has a terminal. The script must
// have succeeded by the end of the test.
func startOnTerminal(t *testing.T, script string) (terminal, *os.Process) {
	master, slave := openPseudoTerminal(t)
	defer slave.Close()
	cmd := scriptCommand(t, "stty -echo\n"+script)
	cmd.Stdin = slave
	cmd.Stdout = slave
	cmd.Stderr = slave
	cmd.SysProcAttr.Setctty = true
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
		_ = master.Close()
	})
	return terminal{t: t, keyboard: master, screen: bufio.NewReader(master)}, cmd.Process
}

// awaitLine returns the next line on the screen that contains text.
func (term terminal) awaitLine(text string) string {
	term.t.Helper()
	for {
		line, err := term.screen.ReadString('\n')
		if strings.Contains(line, text) {
			return strings.TrimSpace(line)
		}
		if err != nil {
			term.t.Fatalf("waiting for %q: %v", text, err)
		}
	}
}

func (term terminal) press(keys string) { must(io.WriteString(term.keyboard, keys)) }

// typeAndAwait types keys, and waits for a line that contains text.
func (term terminal) typeAndAwait(keys, text string) {
	term.t.Helper()
	term.press(keys)
	term.awaitLine(text)
}

func TestEachSignalArrivesOnce(t *testing.T) {
	// The program takes each signal at once, and says where it came from.
	term, verbena := startOnTerminal(t, "exec verbena run -- "+python(`
import signal, sys
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", sys.stdin.isatty(), flush=True)
while (info := signal.sigwaitinfo(wanted)).si_signo != signal.SIGTERM:
    sender = "a process" if info.si_pid else "the terminal"
    print("got", info.si_signo, "from", sender, flush=True)`))
	send := func(signal syscall.Signal) {
		if err := verbena.Signal(signal); err != nil {
			t.Fatal(err)
		}
	}
	wantNext := func(want string) {
		if got := term.awaitLine("got"); got != want {
			t.Errorf("%q, want %q", got, want)
		}
	}

	term.awaitLine("ready True")
	term.press(ctrlC)
	wantNext("got 2 from the terminal")
	send(syscall.SIGUSR1)
	wantNext("got 10 from a process")
	send(syscall.SIGINT)
	wantNext("got 2 from a process")
	send(syscall.SIGTERM)
}

func TestJobControl(t *testing.T) {
	term, _ := startOnTerminal(t, "exec bash --norc --noediting -i")
	// The empty quotes keep an echo of the command from passing for its output.
	const job = `verbena run -- sh -c 'echo start""ed; read line; echo read $line; exit 3'`
	term.typeAndAwait(job+"\n", "started")
	term.typeAndAwait(ctrlZ, "Stopped")
	term.typeAndAwait("fg\n", "verbena run")
	term.typeAndAwait("on\n", "read on")
	term.typeAndAwait("echo status $?\n", "status 3")
	term.typeAndAwait("SHELL=/bin/dash verbena shell\n", "this shell is on node1")
	term.typeAndAwait("ibv_devices\n", "hca1")
	term.typeAndAwait("exit\necho back $?\n", "back 0")
	term.typeAndAwait("exit\n", "exit")
}
