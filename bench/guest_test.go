//go:build linux

package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestTheFiguresOfARoundComeFromOneGuest(t *testing.T) {
	// The guest is a shell that knows the number of its run.
	program := filepath.Join(t.TempDir(), "guest")
	const guest = "#!/bin/sh\necho >>\"$0.runs\"\nRUN=$(wc -l <\"$0.runs\") exec sh -c \"$3\"\n"
	if err := os.WriteFile(program, []byte(guest), 0o755); err != nil {
		t.Fatal(err)
	}
	g := &guestRun{program: program}
	add := func(name, script string) *figure {
		return g.add(name, "MiB/s", averageBandwidth, shell(script+`; echo "65536 2000 0.00 $result 1"`))
	}
	add("unwanted", "result=1")
	of := add("of", "result=$RUN")
	over := add("over", "case $RUN in 2) result=0.00;; 3) result=inf;; *) result=$RUN;; esac")
	results := []*result{{target: target{of: of, over: over}}}
	if err := measure(t.Context(), 3, results, figures{of, over}); err != nil {
		t.Fatal(err)
	}
	want := []float64{1, 4, 5}
	if !slices.Equal(of.samples, want) || !slices.Equal(over.samples, want) {
		t.Errorf("the samples are from runs %v and %v, want %v", of.samples, over.samples, want)
	}
}
