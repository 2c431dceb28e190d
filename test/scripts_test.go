//go:build linux

package test

// This file runs shell scripts, and checks what they print.

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/linux/linuxtest"
)

const (
	// timeout is how long a script may run.
	timeout = 2 * time.Minute
	// nobody is the user and group that scripts run as, if the tests run as root.
	nobody = 65534
)

// scriptCommand returns a command that runs a script with sh, after the prelude. The script has a
// directory of its own, which is also its TMPDIR, and in which Verbena must leave nothing.
func scriptCommand(t *testing.T, script string) *exec.Cmd {
	return scriptCommandWithin(t, timeout, script)
}

// scriptCommandWithin is scriptCommand with another time limit.
func scriptCommandWithin(t *testing.T, limit time.Duration, script string) *exec.Cmd {
	t.Helper()
	dir := must(os.MkdirTemp(binDir, "dir-"))
	if err := os.Chmod(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), linuxtest.TimeLimit(t, limit))
	t.Cleanup(func() {
		cancel()
		if left := must(filepath.Glob(dir + "/verbena-*")); left != nil {
			t.Errorf("left behind: %v", left)
		}
	})

	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", prelude+script)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + binDir + ":/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME=" + binDir,
		"TMPDIR=" + dir,
		"GORACE=halt_on_error=1 atexit_sleep_ms=0",
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// quote makes a string into one word for the shell.
func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// runScript runs a script outside any fabric. It returns all that the script prints, and how it
// has ended.
func runScript(t *testing.T, script string) (string, syscall.WaitStatus) {
	t.Helper()
	cmd := scriptCommand(t, script)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(output), cmd.ProcessState.Sys().(syscall.WaitStatus)
}

// runScriptOK is runScript for a script that must succeed.
func runScriptOK(t *testing.T, script string) string {
	t.Helper()
	output, status := runScript(t, script)
	if status != 0 {
		t.Errorf("%s\ngave status %#x:\n%s", script, status, output)
	}
	return output
}

// fabricStatus is what `verbena doctor --json` reports about the fabric that it runs in.
type fabricStatus struct {
	Objects        int    `json:"objects"`
	Direct         bool   `json:"direct"`
	DirectMessages uint64 `json:"direct_messages"`
}

// runOnFabric runs a script under `verbena run` with the given flags. The script must succeed, and
// its programs must leave no object behind. It returns the script's output, and the number of
// messages that have taken the direct path.
func runOnFabric(t *testing.T, flags, script string) (string, uint64) {
	t.Helper()
	const (
		explainFailure = "trap '[ $? = 0 ] || verbena why | tail' EXIT\n"
		separator      = "\n-- doctor --\n"
	)
	if sanitizeAll() {
		flags += " --sanitize"
	}
	if roceAll() {
		flags += " --roce"
	}
	script = prelude + explainFailure + script +
		"\necho " + quote(separator) +
		"\nverbena doctor --json"
	all, status := runScript(t, "exec verbena run "+flags+" -- sh -c "+quote(script))

	output, report, _ := strings.Cut(all, separator)
	var doctor struct{ Fabric *fabricStatus }
	err := json.NewDecoder(strings.NewReader(report)).Decode(&doctor)
	if err != nil || status != 0 || doctor.Fabric == nil {
		t.Fatalf("status %#x:\n%s", status, all)
	}
	fabric := *doctor.Fabric
	if fabric.Objects != 0 {
		t.Errorf("%d objects are left on the fabric", fabric.Objects)
	}
	if fabric.Direct != allowsDirectPath(flags) || !fabric.Direct && fabric.DirectMessages != 0 {
		t.Errorf("with the flags %q, the fabric ends as %+v", flags, fabric)
	}
	return output, fabric.DirectMessages
}

// runWithLastingFabrics runs a script that may call `verbena up`, and returns its output. The
// script must succeed. Its fabrics are private to it, and are stopped afterwards.
//
// In the script, `fabric_pid NAME` prints the process id of a lasting fabric.
func runWithLastingFabrics(t *testing.T, limit time.Duration, script string) string {
	t.Helper()
	const setUp = `
		export XDG_RUNTIME_DIR=$PWD
		fabric_pid() { verbena ls | awk -v name=$1 '$1 == name { print $2 }'; }
	`
	const stopAll = `
		for name in $(verbena ls | awk 'NR > 1 { print $1 }'); do
			verbena down --name $name
		done`
	cmd := scriptCommandWithin(t, limit, setUp+script)
	output, err := cmd.CombinedOutput()
	runScript(t, "export XDG_RUNTIME_DIR="+cmd.Dir+stopAll)
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	return string(output)
}

// onBothPaths runs a test with and without the direct path. The test gets the flags for that.
func onBothPaths(t *testing.T, name string, test func(t *testing.T, flags string)) {
	if !sanitizeAll() {
		t.Run(name+"/direct", func(t *testing.T) { test(t, "") })
	}
	t.Run(name+"/engine", func(t *testing.T) { test(t, "--no-direct") })
}

func allowsDirectPath(flags string) bool {
	return !strings.Contains(flags, "--no-direct") && !strings.Contains(flags, "--sanitize") && !sanitizeAll()
}

// datagramsGoDirect reports whether UD can take the direct path, which carries no GRH.
func datagramsGoDirect() bool { return !roceAll() }

// wantDirectPathUsed fails a test if the flags allow the direct path, and no message has taken it.
func wantDirectPathUsed(t *testing.T, flags string, directMessages uint64) {
	t.Helper()
	if allowsDirectPath(flags) && directMessages == 0 {
		t.Error("no message took the direct path")
	}
}

// underBothManagers runs a script on a fabric that the built-in subnet manager has brought up, and
// on one that opensm has. The script can use openSMFunctions.
func underBothManagers(t *testing.T, flags, script string, check func(*testing.T, string)) {
	t.Run("built-in", func(t *testing.T) {
		output, _ := runOnFabric(t, flags, openSMFunctions+script)
		check(t, output)
	})
	t.Run("opensm", func(t *testing.T) {
		skipOnRoCE(t, "has no subnet manager")
		output, _ := runOnFabric(t, flags+" --sm none", openSMFunctions+`
			start_opensm sm node1 hca0
			await_subnet_up sm
			manager=$sm
			`+script+`
			stop_opensm $manager`)
		check(t, output)
	})
}

// singleSpaced replaces each run of white space, line ends included, with one space.
func singleSpaced(text string) string { return strings.Join(strings.Fields(text), " ") }

// wantAll checks that a single-spaced output contains each of the parts.
func wantAll(t *testing.T, output string, parts ...string) {
	t.Helper()
	flat := singleSpaced(output)
	for _, part := range parts {
		if !strings.Contains(flat, part) {
			t.Errorf("%q is missing from:\n%s", part, output)
		}
	}
}

// wantNone checks that an output contains none of the parts.
func wantNone(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(output, part) {
			t.Errorf("%q should not be in:\n%s", part, output)
		}
	}
}

// wantWords checks that a single-spaced output is exactly want.
func wantWords(t *testing.T, output, want string) {
	t.Helper()
	if singleSpaced(output) != want {
		t.Errorf("want %q, got:\n%s", want, output)
	}
}

// wantFailure checks that a script exits with the given code, and prints each of the parts.
func wantFailure(t *testing.T, script string, code int, parts ...string) (output string) {
	t.Helper()
	output, status := runScript(t, script)
	if status.ExitStatus() != code {
		t.Errorf("%s\ngave status %#x, want exit code %d:\n%s", script, status, code, output)
	}
	wantAll(t, output, parts...)
	return output
}

// step is a piece of a script, and what that piece should print.
type step struct{ script, want string }

// endOfStep is printed after each step.
const endOfStep = "@@"

// scriptOf joins steps into one script.
func scriptOf(steps []step) string {
	var script strings.Builder
	for _, s := range steps {
		script.WriteString(s.script + "\necho " + endOfStep + "\n")
	}
	return script.String()
}

// outputsOf splits the output of scriptOf(steps) into that of each step.
func outputsOf(t *testing.T, steps []step, output string) []string {
	t.Helper()
	parts := strings.Split(output, endOfStep)
	if len(parts) != len(steps)+1 {
		t.Fatalf("%d of %d steps have run:\n%s", len(parts)-1, len(steps), output)
	}
	return parts[:len(steps)]
}

// wantSteps checks, in the output of scriptOf(steps), that each step has printed what it should.
func wantSteps(t *testing.T, steps []step, output string) {
	t.Helper()
	for i, part := range outputsOf(t, steps, output) {
		wantAll(t, part, steps[i].want)
	}
}
