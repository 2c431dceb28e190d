//go:build linux

package lifeline

import (
	"context"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// signalThatEnds ties a process twice, calls act, sends it SIGTERM, and returns what it dies of.
func signalThatEnds(t *testing.T, act func(set *Set, l *line, releases []func())) syscall.Signal {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sleep", "1000")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var set Set
	var releases []func()
	for range 2 {
		release, err := set.Tie(cmd.Process.Pid)
		if err != nil {
			t.Fatal(err)
		}
		releases = append(releases, release)
	}
	act(&set, set.lines[cmd.Process.Pid], releases)
	_ = cmd.Process.Signal(unix.SIGTERM)
	_ = cmd.Wait()
	return cmd.ProcessState.Sys().(syscall.WaitStatus).Signal()
}

func TestDeathKillsWhicheverEndClosesFirst(t *testing.T) {
	for first := range 2 {
		got := signalThatEnds(t, func(_ *Set, l *line, releases []func()) {
			releases[0]()
			unix.Close(l.ends[first])
			unix.Close(l.ends[1-first])
		})
		if got != unix.SIGKILL {
			t.Errorf("closing end %d first gave %v", first, got)
		}
	}
}

func TestACutKillsOnlyItsGroup(t *testing.T) {
	for group, want := range map[Group]unix.Signal{0: unix.SIGKILL, 1: unix.SIGTERM} {
		if got := signalThatEnds(t, func(set *Set, _ *line, _ []func()) { set.Cut(group) }); got != want {
			t.Errorf("cutting group %d gave %v", group, got)
		}
	}
}

func TestReleasingKillsNobody(t *testing.T) {
	got := signalThatEnds(t, func(_ *Set, _ *line, releases []func()) {
		releases[0]()
		releases[1]()
	})
	if got != unix.SIGTERM {
		t.Errorf("the process died of %v", got)
	}
}
