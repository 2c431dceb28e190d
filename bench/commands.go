//go:build linux

package main

// This file runs programs, and finds numbers in their output.

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/shellword"
)

// The flags of `verbena run` that choose a data path.
const (
	direct = ""
	engine = "--no-direct"
)

// command returns a command that runs in a process group of its own. When ctx ends, the whole group
// gets SIGTERM, so that a server in the background does not go on using a core.
func command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = 2 * time.Second
	return cmd
}

// explain returns the error of a command that has ended. If ctx has ended, that is the reason, and
// explain kills what is left of the command's process group.
func explain(ctx context.Context, cmd *exec.Cmd, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
		if cmd.Process != nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // the group may be empty by now
		}
	}
	return fmt.Errorf("%q: %w", cmd.Args, err)
}

// outputOf runs a command, and returns all that it prints.
func outputOf(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	output, err := cmd.CombinedOutput()
	if err != nil {
		return output, fmt.Errorf("%w\n%s", explain(ctx, cmd, err), output)
	}
	return output, nil
}

func run(ctx context.Context, argv ...string) ([]byte, error) {
	return outputOf(ctx, command(ctx, argv...))
}

// findNumber returns the number that the first group of a pattern matches in an output.
func findNumber(pattern string, output []byte) (float64, error) {
	match := regexp.MustCompile("(?m)" + pattern).FindSubmatch(output)
	if match == nil {
		return 0, fmt.Errorf("there is no result in:\n%s", output)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

// scrape runs a command, and finds a number in its output.
func scrape(ctx context.Context, pattern string, argv []string) (float64, error) {
	output, err := run(ctx, argv...)
	if err != nil {
		return 0, err
	}
	return findNumber(pattern, output)
}

// scraper returns a measureFunc that calls scrape.
func scraper(pattern string, argv []string) measureFunc {
	return func(ctx context.Context) (float64, error) { return scrape(ctx, pattern, argv) }
}

// shell returns a command that runs a script, which stops at its first failure.
func shell(script string) []string { return []string{"sh", "-ec", script} }

// commandLine returns the line with which the shell runs a command.
func commandLine(argv []string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		words[i] = shellword.Quote(word)
	}
	return strings.Join(words, " ")
}

// onFabric returns a command that runs argv under `verbena run`, with the given flags.
func onFabric(flags string, argv []string) []string {
	return append(strings.Fields("verbena run "+flags+" --"), argv...)
}

// serverAndClient returns a command that starts a server, waits until it listens, and runs its
// client. In both, $port is a TCP port that is free now.
func serverAndClient(server, client string) []string {
	const awaitServer = `
		until grep -q ":$(printf %04X $port) 0*:0000 0A" /proc/net/tcp /proc/net/tcp6; do
			sleep 0.01
		done`
	script := fmt.Sprintf("port=%d\n%s >/dev/null &%s\n%s\nwait", freePort(), server, awaitServer, client)
	return []string{"sh", "-c", script}
}

func freePort() int {
	const perftestDefault = 18515
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return perftestDefault
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}
