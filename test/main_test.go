//go:build linux

// Package test runs the verbena binary with Debian's RDMA programs. Run as root,
// it runs them as nobody.
package test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/service"
)

const (
	timeout = 2 * time.Minute
	nobody  = 65534
)

// binDir holds verbena, the test programs and the cache.
var binDir string

func TestMain(m *testing.M) {
	status, err := setUpAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

func setUpAndRun(m *testing.M) (status int, err error) {
	if binDir, err = os.MkdirTemp("", "e2e-"); err != nil {
		return 1, err
	}
	defer os.RemoveAll(binDir)
	build := []string{"env", "CGO_ENABLED=0", "go", "build"}
	if raceEnabled() {
		build = []string{"go", "build", "-race"}
	}
	sources, _ := filepath.Glob("testdata/scenario/*.c")
	cc := append([]string{"cc", "-D_GNU_SOURCE", "-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-Wl,-z,now"}, sources...)
	for _, argv := range [][]string{
		append(build, "-o", binDir+"/verbena", "../cmd/verbena"),
		slices.Concat(cc, []string{"-libverbs", "-libumad", "-lrdmacm", "-o", binDir + "/scenario"}),
		slices.Concat(cc, []string{"-libverbs", "-libumad", "-lrdmacm", "-fsanitize=address", "-o", binDir + "/scenario-asan"}),
		{"chmod", "-R", "a+rwX", binDir},
	} {
		if output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
			return 1, fmt.Errorf("%s: %w (scripts/test installs what the tests need)\n%s", argv, err, output)
		}
	}
	return m.Run(), nil
}

// raceEnabled reports whether the tests, and so verbena, have the race detector.
func raceEnabled() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// longTestsWanted reports whether the slowest variants are wanted too.
func longTestsWanted() bool { return os.Getenv("VERBENA_TEST_LONG") != "" }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// prelude starts every script. `listening PORT` waits for a TCP server, and
// `await COMMAND` up to a minute, until a command succeeds.
const prelude = `set -e
listening() { until grep -q ":$(printf %04X "$1") 0*:0000 0A" /proc/net/tcp /proc/net/tcp6 2>/dev/null; do sleep 0.01; done; }
await() {
	deadline=$(($(date +%s) + 60))
	until eval "$*" >/dev/null 2>&1; do [ $(date +%s) -lt $deadline ] || { echo "gave up on: $*"; return 1; }; sleep 0.02; done
}
`

// scriptCommand returns a script for sh, with a directory of its own that is also its
// TMPDIR, and in which Verbena must leave nothing.
func scriptCommand(t *testing.T, script string) *exec.Cmd {
	return scriptCommandWithin(t, timeout, script)
}

func scriptCommandWithin(t *testing.T, limit time.Duration, script string) *exec.Cmd {
	t.Helper()
	dir := must(os.MkdirTemp(binDir, "dir-"))
	if err := os.Chmod(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	t.Cleanup(func() {
		cancel()
		if left, _ := filepath.Glob(dir + "/verbena-*"); left != nil {
			t.Errorf("left behind: %v", left)
		}
	})
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", prelude+script)
	cmd.Dir, cmd.WaitDelay = dir, 5*time.Second
	cmd.Env = []string{"PATH=" + binDir + ":/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + binDir, "TMPDIR=" + dir, "GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// runScript runs a script, and returns all that it prints and how it ends.
func runScript(t *testing.T, script string) (string, syscall.WaitStatus) {
	t.Helper()
	cmd := scriptCommand(t, script)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(output), cmd.ProcessState.Sys().(syscall.WaitStatus)
}

// runOnFabric runs a script on a fabric. It must succeed, and its programs must leave
// no object behind. It returns the output and the number of direct messages.
func runOnFabric(t *testing.T, flags, script string) (string, uint64) {
	t.Helper()
	const mark = "\n-- doctor --\n"
	script = prelude + "trap '[ $? = 0 ] || verbena why | tail' EXIT\n" + script + "\necho " + quote(mark) + "; verbena doctor --json"
	all, status := runScript(t, "exec verbena run "+flags+" -- sh -c "+quote(script))
	output, report, _ := strings.Cut(all, mark)
	var doctor struct{ Fabric service.Status }
	if err := json.NewDecoder(bytes.NewBufferString(report)).Decode(&doctor); err != nil || status != 0 {
		t.Fatalf("status %#x:\n%s", status, all)
	}
	if f := doctor.Fabric; f.Objects != 0 || f.Direct == strings.Contains(flags, "--no-direct") || !f.Direct && f.DirectMessages != 0 {
		t.Errorf("afterwards the fabric is %+v", f)
	}
	return output, doctor.Fabric.DirectMessages
}

// onBothPaths runs a test with and without the direct path.
func onBothPaths(t *testing.T, name string, test func(t *testing.T, flags string)) {
	t.Run(name+"/direct", func(t *testing.T) { test(t, "") })
	t.Run(name+"/engine", func(t *testing.T) { test(t, "--no-direct") })
}

func wantAll(t *testing.T, output string, parts ...string) {
	t.Helper()
	flat := strings.Join(strings.Fields(output), " ")
	for _, part := range parts {
		if !strings.Contains(flat, part) {
			t.Errorf("%q is missing from:\n%s", part, output)
		}
	}
}

var portsGiven atomic.Int32

// freePort gives each port once, and none from which the kernel picks for clients.
func freePort() int {
	const first = 21000
	for {
		port := first + int(portsGiven.Add(1))
		if l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil {
			l.Close()
			return port
		}
	}
}
