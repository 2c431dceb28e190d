//go:build linux

// Package probe finds out whether RDMA programs work here by running one, and if
// they do not, what is in the way.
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

// Steps are what a probe does, in order. It prints a line after each.
func Steps() []string { return []string{"find a device", "open it", "connect two QPs", "move data"} }

// Result is how far a probe has come.
type Result struct {
	// Passed says something of each step that has worked.
	Passed []string `json:"passed"`
	// Failure says why the next step has not, if there is one.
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

// Run runs a probe on a trial fabric beside the one that this process is in. That is the one in
// C, which uses libibverbs, if both are to be had. Otherwise it is builtin, a command that calls Builtin.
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

func runTrial(ctx context.Context, argv []string) (result Result, status int) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var passed, complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = &passed, &complaints
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	var runErr error
	report, trialErr := kernel.Trial(func() { runErr = cmd.Run() })

	result.Direct = report.DirectMessages > 0
	for line := range strings.Lines(passed.String()) {
		result.Passed = append(result.Passed, strings.TrimSpace(line))
	}
	if ctx.Err() != nil {
		runErr = fmt.Errorf("the probe has not ended in %v", timeout)
	}
	if err := errors.Join(trialErr, runErr); err != nil {
		result.Passed = result.Passed[:min(len(result.Passed), len(Steps())-1)]
		result.Failure = strings.Join(append([]string{Complaint(complaints.String(), err)}, report.Causes...), "; ")
	}
	return result, cmd.ProcessState.ExitCode()
}

// Complaint puts on one line what a command that has failed wrote to standard error, or else how it ended.
func Complaint(stderr string, err error) string {
	lines := strings.Split(strings.TrimSpace(stderr), "\n")
	if lines[0] == "" {
		lines = strings.Split(err.Error(), "\n")
	}
	// Of the providers that libibverbs cannot load, only one matters.
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return strings.Contains(line, "couldn't load driver") && !strings.Contains(line, "rxe")
	})
	const most = 4 // a crash prints many more
	lines = lines[:min(len(lines), most)]
	for i, line := range lines {
		lines[i] = strings.TrimSpace(strings.TrimPrefix(line, "verbena:"))
	}
	return strings.Join(lines, "; ")
}
