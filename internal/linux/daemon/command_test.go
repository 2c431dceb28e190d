//go:build linux

package daemon

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// A daemon takes over its process's children, and a client its signals. So the tests start the test
// binary again for each, and the daemon starts it for the command. Its argv[0] says which it is.
const (
	roleDaemon  = "test-daemon"
	roleClient  = "test-client"
	roleCommand = "test-command"
)

func TestMain(m *testing.M) {
	var err error
	switch os.Args[0] {
	case roleDaemon:
		err = serveOneCommand()
	case roleClient:
		var status unix.WaitStatus
		status, err = Run("", append([]string{roleCommand}, os.Args[1:]...))
		if err == nil {
			launch.ExitLike(status)
		}
	case roleCommand:
		err = launch.Exec(os.Args[1:], os.Environ())
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func serveOneCommand() error {
	l, err := Listen(DefaultName)
	if err != nil {
		return err
	}
	defer l.Close()
	service, err := launch.NewService(launch.Supervisor{Handle: (*seccomp.Call).Continue})
	if err != nil {
		return err
	}
	fmt.Println("up")
	conn, err := l.socket.AcceptUnix()
	if err != nil {
		return err
	}
	_, fds := ReadGreeting(conn)
	ServeCommand(conn, fds, service)
	return service.Close()
}

// process is the test binary in one of its roles.
type process struct {
	*exec.Cmd
	t      *testing.T
	output *bufio.Reader
}

func start(t *testing.T, role string, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	reader, writer, err := os.Pipe()
	check(t, err)
	defer writer.Close()
	t.Cleanup(func() { reader.Close() })
	check(t, reader.SetDeadline(time.Now().Add(timeout)))
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Args[0] = role
	cmd.Stdin = strings.NewReader("input")
	cmd.Stdout = writer
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	check(t, cmd.Start())
	return &process{Cmd: cmd, t: t, output: bufio.NewReader(reader)}
}

func (p *process) expectLine(want string) {
	p.t.Helper()
	if line, err := p.output.ReadString('\n'); line != want+"\n" {
		p.t.Fatalf("%s printed %q (%v), want %q", p.Args[0], line, err, want)
	}
}

// expectEnd checks how the process ended, and how the rest of its output starts. A client's output
// has its end only once the command has ended too.
func (p *process) expectEnd(wantEnd, wantOutput string) {
	p.t.Helper()
	output, err := io.ReadAll(p.output)
	check(p.t, err)
	_ = p.Wait() // ProcessState says the same
	if end := p.ProcessState.String(); end != wantEnd || !strings.HasPrefix(string(output), wantOutput) {
		p.t.Errorf("%s ended with %q after %q, want %q after %q", p.Args[0], end, output, wantEnd, wantOutput)
	}
}

func startDaemon(t *testing.T) *process {
	t.Helper()
	isolate(t)
	daemon := start(t, roleDaemon)
	daemon.expectLine("up")
	return daemon
}

func TestACommandHasItsClientsArgumentsEnvironmentAndDescriptors(t *testing.T) {
	daemon := startDaemon(t)
	t.Setenv("ONLY_THE_CLIENT_HAS_THIS", "\xfe")
	client := start(t, roleClient, "sh", "-c", `echo "$0 $ONLY_THE_CLIENT_HAS_THIS $(cat)"; exit 7`, "\xff")
	client.expectEnd("exit status 7", "\xff \xfe input\n")
	daemon.expectEnd("exit status 0", "")
}

// startWaitingCommand returns the client of a command that waits until it gets SIGUSR1.
func startWaitingCommand(t *testing.T) *process {
	t.Helper()
	client := start(t, roleClient, "sh", "-c",
		"trap 'echo caught; exit 42' USR1; sleep 60 >/dev/null & echo ready; wait")
	client.expectLine("ready")
	return client
}

func TestACommandGetsItsClientsSignals(t *testing.T) {
	daemon := startDaemon(t)
	client := startWaitingCommand(t)
	check(t, client.Process.Signal(unix.SIGUSR1))
	client.expectEnd("exit status 42", "caught")
	daemon.expectEnd("exit status 0", "")
}

func TestACommandDiesWithItsClient(t *testing.T) {
	daemon := startDaemon(t)
	client := startWaitingCommand(t)
	check(t, client.Process.Kill())
	client.expectEnd("signal: killed", "")
	daemon.expectEnd("exit status 0", "")
}

func TestAClientSaysThatItsDaemonHasDied(t *testing.T) {
	daemon := startDaemon(t)
	client := start(t, roleClient, "sh", "-c", "echo ready; kill -STOP $$")
	client.expectLine("ready")
	check(t, daemon.Process.Kill())
	daemon.expectEnd("signal: killed", "")
	client.expectEnd("exit status 1", "the fabric has gone, and the command with it")
	expectNames(t)
}

func TestAMalformedRequestGetsAnError(t *testing.T) {
	daemon := startDaemon(t)
	conn, err := Open("", Command)
	check(t, err)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(timeout)))
	_, err = io.WriteString(conn, `{"Argv": 1}`)
	check(t, err)
	var reply exitReply
	check(t, json.NewDecoder(conn).Decode(&reply))
	if !strings.Contains(reply.Error, "Argv") {
		t.Errorf("the reply is %+v", reply)
	}
	daemon.expectEnd("exit status 0", "")
}

// FuzzStartRequest reads any bytes as a request. What they decode to, or else the bytes themselves as
// an argument, must survive being sent.
func FuzzStartRequest(f *testing.F) {
	f.Add([]byte(`{"Argv": ["c2g=", ""], "Env": ["QT0x"]}`))
	f.Add([]byte(`{"Argv": [null, "not base64"]}`))
	f.Add([]byte("\xff\x00\""))
	f.Fuzz(func(t *testing.T, b []byte) {
		argv, env, err := readStartRequest(json.NewDecoder(bytes.NewReader(b)))
		if err != nil {
			argv = []string{string(b)}
		}
		var sent bytes.Buffer
		check(t, writeStartRequest(json.NewEncoder(&sent), argv, env))
		gotArgv, gotEnv, err := readStartRequest(json.NewDecoder(&sent))
		check(t, err)
		if !slices.Equal(gotArgv, argv) || !slices.Equal(gotEnv, env) {
			t.Errorf("%q and %q arrived as %q and %q", argv, env, gotArgv, gotEnv)
		}
	})
}
