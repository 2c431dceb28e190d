//go:build linux

package test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func exited(code int) syscall.WaitStatus { return syscall.WaitStatus(code << 8) }

func TestStatusesAndMessages(t *testing.T) {
	// withoutSeccomp runs a command under a filter that answers seccomp with ENOSYS.
	withoutSeccomp := fmt.Sprintf(`/usr/bin/python3 -c 'import ctypes, os, struct, sys
code = ctypes.create_string_buffer(struct.pack("HBBI" * 4, 0x20,0,0,0, 0x15,0,1,%d, 6,0,0,0x50026, 6,0,0,0x7fff0000))
prctl = ctypes.CDLL(None).prctl
prctl(38, 1, 0, 0, 0), prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code)))
os.execvp(sys.argv[1], sys.argv[1:])' `, unix.SYS_SECCOMP)
	const withoutProvider = "cp /usr/lib/*/libibverbs.so.1 .; LD_LIBRARY_PATH=$PWD "
	for _, c := range []struct {
		script string
		status syscall.WaitStatus
		says   string
	}{
		{"verbena run sh -c 'exit 42'", exited(42), ""},
		{"exec verbena run -- sh -c 'kill -TERM $$'", syscall.WaitStatus(syscall.SIGTERM), ""},
		{"exec verbena run -- sh -c 'kill -KILL $$'", syscall.WaitStatus(syscall.SIGKILL), ""},
		{"echo in | verbena run -- sh -c 'cat; echo third >&3' 3>&1", 0, "in third"},
		{"trap '' HUP; verbena run -- sh -c 'kill -HUP $$; echo survived'", 0, "survived"},
		{"echo 'echo $1' >s; chmod +x s; verbena run ./s plain", 0, "plain"},
		{"echo 'ls /dev/infiniband' | SHELL=/bin/dash verbena shell --hcas 3", 0, "uverbs2"},
		{"verbena run no-such-program", exited(127), "cannot run no-such-program: executable file not found"},
		{"verbena run /etc/passwd", exited(126), "permission denied"},
		{"verbena run", exited(125), "run needs a command"},
		{"verbena run --hosts 0 true", exited(125), "at least 1 host"},
		{"verbena run --host node3 true", exited(125), `no host "node3"; the hosts are node1, node2`},
		{"verbena run verbena on node3 true", exited(125), `no host "node3"; the hosts are node1, node2`},
		{"verbena run verbena on node2 env -i /usr/bin/setsid -w cat /sys/class/infiniband/hca0/node_desc", 0, "node2 hca0"},
		{"verbena run verbena on 0256:4200:0000:0041 cat /sys/class/infiniband/hca0/node_desc", 0, "node2 hca0"},
		{"verbena run verbena stat node1/hca2", exited(1), "the choices are node1/hca0, node1/hca1"},
		{"verbena stat", exited(1), "there is no fabric here"},
		{`printf 'version: 1\nhosts: 3\n' >f; verbena run -f f true`, exited(125), "f:2: hosts must be a list"},
		{"verbena run -f /dev/zero true", exited(125), "at most 64 MiB"},
		{"verbena run -f f --hosts 2 true", exited(125), "give either -f"},
		{"unshare -rpf verbena run true", exited(125), "another PID namespace"},
		{"verbena run verbena run true", exited(125), "already inside a fabric"},
		{"setarch --uname-2.6 verbena run true", exited(125), "too old; use Linux 5.19"},
		{"setarch --uname-2.6 verbena doctor", exited(1), "failed kernel"},
		{withoutSeccomp + "verbena run true", exited(125), "seccomp notification is unavailable (function not implemented); it needs"},
		{withoutSeccomp + "verbena doctor", exited(1), "failed seccomp"},
		{withoutProvider + "verbena run ibv_devices", 0, "has no rxe provider, so its programs see no adapter; install"},
		{"verbena doctor", 0, "Programs will use the direct path."},
		{"verbena run --no-direct verbena doctor", 0, "This fabric uses the engine path."},
		{"v=$(command -v verbena); PATH=/none HOME=$PWD $v doctor", 0, "no C compiler to build it"},
		{"v=$(command -v verbena); PATH=/none HOME=$PWD $v run /bin/sh -c 'verbena stat'", 0, "node2/hca1/1"},
		{"ulimit -n 200; verbena run ibv_devinfo", 0, "PORT_ACTIVE"},
		{"verbena run sh -c 'ulimit -Sn 100; ibv_devinfo'", 0, "PORT_ACTIVE"},
		{"verbena version", 0, "linux/"},
	} {
		if output, status := runScript(t, c.script); status != c.status {
			t.Errorf("%s: status %#x, want %#x:\n%s", c.script, status, c.status, output)
		} else {
			wantAll(t, output, c.says)
		}
	}
}

func TestStatAsJSON(t *testing.T) {
	output, _ := runOnFabric(t, "", "verbena stat --json node1/hca1")
	var got struct{ Ports []json.RawMessage }
	if err := json.Unmarshal([]byte(output), &got); err != nil || len(got.Ports) != 1 {
		t.Fatal(err, output)
	}
	wantAll(t, output, `{ "place": "node1/hca1/1", "node_guid": "0x0256420000000020", "port_guid": "0x0256420000000021", "lid": 3, "sm_lid": 1, `+
		`"state": "Active", "physical_state": "LinkUp", "rate": "4xEDR", "gbps": 100, "peer": "switch1/2", "present": true, "sent_bytes": `,
		`"received_bytes": `, `"ipv4": "127.1.1.2", "ipv6": "fd56:4200::1:2" }`)
}

func TestNoProcessIsLeftBehind(t *testing.T) {
	output, status := runScript(t, `verbena run -- sh -c '
setsid sh -c "trap \"\" TERM; sleep 1000 & echo \$\$ \$! >pids; wait" >/dev/null 2>&1 &
until [ -s pids ]; do sleep 0.01; done'
for pid in $(cat pids); do [ -e /proc/$pid ] || echo gone; done`)
	if status != 0 || output != "gone\ngone\n" {
		t.Errorf("status %#x:\n%s", status, output)
	}
}

// terminal is the keyboard and screen of a pseudo-terminal.
type terminal struct {
	*testing.T
	keys   io.Writer
	screen *bufio.Reader
}

// onTerminal starts a script as the leader of a session with a terminal.
func onTerminal(t *testing.T, script string) (terminal, *os.Process) {
	master := must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	if err := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	slave := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN))), os.O_RDWR|unix.O_NOCTTY, 0))
	defer slave.Close()
	cmd := scriptCommand(t, "stty -echo\n"+script)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = slave, slave, slave, true
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
		_ = master.Close()
	})
	return terminal{t, master, bufio.NewReader(master)}, cmd.Process
}

// await types keys, and returns the first line after them that holds a text.
func (t terminal) await(keys, text string) string {
	t.Helper()
	must(io.WriteString(t.keys, keys))
	for {
		line, err := t.screen.ReadString('\n')
		if strings.Contains(line, text) {
			return strings.TrimSpace(line)
		} else if err != nil {
			t.Fatalf("waiting for %q: %v", text, err)
		}
	}
}

func TestEachSignalArrivesOnce(t *testing.T) {
	// The command takes each signal at once, and says where it came from.
	term, verbena := onTerminal(t, `exec verbena run -- /usr/bin/python3 -uc 'import signal as s, sys
wanted = {s.SIGINT, s.SIGTERM, s.SIGUSR1}
s.pthread_sigmask(s.SIG_BLOCK, wanted)
print("ready", sys.stdin.isatty())
while (got := s.sigwaitinfo(wanted)).si_signo != s.SIGTERM:
    print("got", got.si_signo, "from", "a process" if got.si_pid else "the terminal")'`)
	term.await("", "ready True")
	for _, step := range []struct {
		keys   string
		signal syscall.Signal
		want   string
	}{
		{"\x03", 0, "got 2 from the terminal"}, {"", syscall.SIGUSR1, "got 10 from a process"}, {"", syscall.SIGINT, "got 2 from a process"},
	} {
		if err := verbena.Signal(step.signal); err != nil {
			t.Fatal(err)
		}
		if got := term.await(step.keys, "got"); got != step.want {
			t.Errorf("%q, want %q", got, step.want)
		}
	}
	if err := verbena.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
}

func TestJobControl(t *testing.T) {
	term, _ := onTerminal(t, "exec bash --norc --noediting -i")
	// The quotes keep the terminal's echo of the command from passing for its output.
	term.await("verbena run -- sh -c 'echo start\"\"ed; read line; echo read $line; exit 3'\n", "started")
	term.await("\x1a", "Stopped")
	term.await("fg\n", "verbena run")
	term.await("on\n", "read on")
	term.await("echo status $?\n", "status 3")
	term.await("SHELL=/bin/dash verbena shell\n", "this shell is on node1")
	term.await("ibv_devices\n", "hca1")
	term.await("exit\necho back $?\n", "back 0")
	term.await("exit\n", "exit")
}
