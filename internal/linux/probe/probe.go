//go:build linux

// Package probe is the core of `verbena doctor`. It finds out whether RDMA programs work on this
// machine by running a small one, and if that fails, looks for the reason.
//
// Start reading at [Run]. [Builtin] is the program that it runs where there is no libibverbs, and
// is also the shortest example of what libibverbs does to connect two QPs. [Obstacles] checks the
// machine.
//
// The probe runs in a process of its own, so nothing here needs the fabric's Loop.
package probe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/preload"
)

// Steps returns what a probe does, in order. A probe prints a line after each step.
func Steps() []string {
	return []string{"find a device", "open it", "connect two QPs", "move data"}
}

// Result says how far a probe got.
type Result struct {
	// Passed has the line that the probe printed for each step that worked.
	Passed []string `json:"passed"`
	// Failure says why the next step failed. It is empty if all steps worked.
	Failure string `json:"failure"`
	// Libibverbs is false if the probe had to speak to the devices itself.
	Libibverbs bool `json:"libibverbs"`
	// Direct is set if any message has taken the direct path.
	Direct bool `json:"direct"`
}

const (
	// noLibrary is the exit status of the C probe on a machine without libibverbs.
	noLibrary = 3
	timeout   = 30 * time.Second
)

// Run runs a probe on a trial fabric, beside the fabric that this process is in. It prefers the
// probe in C, which uses libibverbs. If that or libibverbs is missing, it runs the command builtin,
// which must call [Builtin].
func Run(ctx context.Context, builtin []string) Result {
	if path, err := preload.Probe(); err == nil {
		result, status := runTrial(ctx, []string{path})
		if status != noLibrary {
			result.Libibverbs = true
			return result
		}
	}
	result, _ := runTrial(ctx, builtin)
	return result
}

// runTrial runs a probe's command, and returns its result and its exit status.
func runTrial(ctx context.Context, argv []string) (result Result, status int) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	var runErr error
	report, trialErr := kernel.WithTrialFabric(func() { runErr = cmd.Run() })

	result.Direct = report.DirectMessages > 0
	for line := range strings.Lines(stdout.String()) {
		result.Passed = append(result.Passed, strings.TrimSpace(line))
	}
	if ctx.Err() != nil {
		runErr = fmt.Errorf("the probe has not ended in %v", timeout)
	}
	if err := errors.Join(trialErr, runErr); err != nil {
		// If it failed after its last line, the last step counts as failed.
		result.Passed = result.Passed[:min(len(result.Passed), len(Steps())-1)]
		reasons := append([]string{SummarizeFailure(stderr.String(), err)}, report.Causes...)
		result.Failure = strings.Join(reasons, "; ")
	}
	return result, cmd.ProcessState.ExitCode()
}

// SummarizeFailure sums up on one line why a command failed: what it wrote to standard error or, if it
// wrote nothing, how it ended.
func SummarizeFailure(stderr string, err error) string {
	lines := strings.Split(strings.TrimSpace(stderr), "\n")
	if lines[0] == "" {
		lines = strings.Split(err.Error(), "\n")
	}
	// Of the providers that libibverbs cannot load, only one matters.
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return strings.Contains(line, "couldn't load driver") && !strings.Contains(line, "rxe")
	})
	const maxLines = 4 // a crash prints many more
	lines = lines[:min(len(lines), maxLines)]
	for i, line := range lines {
		lines[i] = strings.TrimSpace(strings.TrimPrefix(line, "verbena:"))
	}
	return strings.Join(lines, "; ")
}
