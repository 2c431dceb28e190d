//go:build linux

package fanout

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
)

func script(label, text string) Job { return Job{Label: label, Argv: []string{"sh", "-c", text}} }

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func TestLinesAreWholeAndLabelled(t *testing.T) {
	// Each job waits for the other in the middle of a line.
	t.Chdir(t.TempDir())
	const text = `printf a; touch %s; until [ -e %s ]; do sleep 0.01; done; printf 'b\r\n\nlast'; echo e >&2`
	var stdout, stderr strings.Builder
	jobs := []Job{script("x", fmt.Sprintf(text, "x", "y")), script("%y", fmt.Sprintf(text, "y", "x"))}
	if _, err := Run(jobs, &stdout, &stderr); err != nil {
		t.Fatal(err)
	}
	want := sortedLines("x: ab\r\nx: \nx: last\n%y: ab\r\n%y: \n%y: last\n")
	if got := sortedLines(stdout.String()); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := sortedLines(stderr.String()); !slices.Equal(got, []string{"%y: e\n", "x: e\n"}) {
		t.Errorf("the errors are %q", got)
	}
}

func TestLongLinesAreBroken(t *testing.T) {
	full := strings.Repeat("a", MaxLine)
	var got strings.Builder
	new(output).copyLines(&got, "x", strings.NewReader(full+"\n"+full+"b\n"))
	if got.String() != "x: "+full+"\nx: "+full+"\nx: b\n" {
		t.Errorf("got %d bytes in %d lines", got.Len(), strings.Count(got.String(), "\n"))
	}
}

func TestStatuses(t *testing.T) {
	jobs := []Job{script("a", "cat"), script("b", "exit 3"), script("c", "kill -KILL $$")}
	statuses, err := Run(jobs, io.Discard, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []int{0, 3, 137} {
		if got := ExitStatus(statuses[i]); got != want {
			t.Errorf("job %d gave %d, want %d", i, got, want)
		}
	}
}

func TestSignalsReachEveryProcessOfEveryJob(t *testing.T) {
	jobs := []Job{script("a", "sleep 100 & exec sleep 100"), script("b", "kill -TERM $PPID; exec sleep 100")}
	statuses, err := Run(jobs, io.Discard, io.Discard)
	if err != nil || ExitStatus(statuses[0]) != 143 || ExitStatus(statuses[1]) != 143 {
		t.Errorf("got %#x and %v", statuses, err)
	}
}

func TestAJobThatCannotStartEndsTheOthers(t *testing.T) {
	jobs := []Job{script("a", "sleep 100"), {Label: "b", Argv: []string{"/no/such/program"}}}
	if _, err := Run(jobs, io.Discard, io.Discard); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestLostOutputIsAnError(t *testing.T) {
	reader, closed := io.Pipe()
	reader.Close()
	if _, err := Run([]Job{script("a", "echo")}, closed, io.Discard); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
