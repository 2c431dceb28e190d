//go:build linux

package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/shellword"
)

func constant(name string, value float64) *figure {
	return &figure{name: name, measure: func(context.Context) (float64, error) { return value, nil }}
}

func TestAHangCostsOnlyItsOwnFigure(t *testing.T) {
	// The shell's child ignores SIGTERM. It holds the output open, as a server that hangs would.
	pidFile := filepath.Join(t.TempDir(), "pid")
	script := "(trap '' TERM; exec sleep 600) & echo $! >" + shellword.Quote(pidFile) + "; wait"
	hangs := &figure{name: "hangs", timeout: time.Second, measure: scraper(`(\d+)`, shell(script))}
	six := constant("six", 6)
	two := constant("two", 2)
	all := figures{hangs, six, two}
	results := []*result{
		{target: target{of: hangs, over: two, limit: atMost(1)}},
		{target: target{of: six, over: two, limit: atMost(1)}},
	}
	if err := measure(t.Context(), 1, results, all); err != nil {
		t.Fatal(err)
	}

	text := tables(all, results)
	for _, want := range []string{
		"| hangs / two | none | none | at most 1: **timed out** |",
		"| six / two | 3 | 3 to 3 | at most 1: **missed** |",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
	if err := all.timeoutError(); err == nil || !strings.Contains(err.Error(), "hangs") {
		t.Errorf("the run ends with %v", err)
	}
	awaitEnd(t, strings.TrimSpace(string(must(os.ReadFile(pidFile)))))
}

// awaitEnd waits until a process has gone, or is a zombie.
func awaitEnd(t *testing.T, pid string) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for time.Now().Before(deadline) {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		if err != nil || strings.Contains(string(stat), ") Z ") {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Errorf("process %s has outlived its measurement", pid)
}

func TestAFailureEndsTheRun(t *testing.T) {
	fails := &figure{name: "fails", measure: scraper(`(\d+)`, shell("echo broken; exit 1"))}
	err := measure(t.Context(), 1, nil, figures{fails})
	if err == nil || !strings.Contains(err.Error(), "broken") {
		t.Errorf("got %v, want the program's output", err)
	}
}
