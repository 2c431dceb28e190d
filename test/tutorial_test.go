//go:build linux

package test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// consoleSteps returns the commands of a console block, each with the output that is shown for it.
func consoleSteps(block string) []step {
	var steps []step
	for line := range strings.Lines(block) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			steps = append(steps, step{script: strings.TrimSpace(command)})
		} else {
			steps[len(steps)-1].want += line
		}
	}
	return steps
}

// applyDiff makes the change that a diff block shows. Its old lines must occur exactly once.
func applyDiff(t *testing.T, source, diff string) string {
	t.Helper()
	var before, after string
	for line := range strings.Lines(diff) {
		mark, text := line[0], line[1:]
		if mark != '+' {
			before += text
		}
		if mark != '-' {
			after += text
		}
	}
	if n := strings.Count(source, before); n != 1 {
		t.Fatalf("the program has these lines %d times:\n%s", n, before)
	}
	return strings.Replace(source, before, after, 1)
}

// maskWhatVaries hides the parts of an output that differ from run to run, and the width of its
// spaces, since the page has no tabs.
func maskWhatVaries(output string) string {
	varies := regexp.MustCompile(strings.Join([]string{
		`pid \d+`,
		`\d\d:\d\d:\d\d\.\d{3}`,
		`[\d.]+ (seconds|Mbit/sec|usec/iter)`,
		`PSN 0x[0-9a-f]{6}`, // ibv_rc_pingpong picks it at random
		// Counts of lost packets vary, but are not 0.
		`(SymbolErrorCounter|PortRcvErrors) == [1-9]\d* \([\d.]+\)`,
		`\.{9}[1-9]\d*$`,
	}, "|"))
	var masked strings.Builder
	for line := range strings.Lines(strings.TrimSpace(output)) {
		masked.WriteString(varies.ReplaceAllString(singleSpaced(line), "...") + "\n")
	}
	return masked.String()
}

// The test follows the tutorial as a reader would: it types each command, and makes each edit.
func TestTheTutorialShowsRealOutput(t *testing.T) {
	source := readFile("../examples/tutorial/copy.c")
	var steps []step
	for i, block := range codeBlocks("../docs/tutorial.md") {
		switch block.language {
		case "console":
			steps = append(steps, consoleSteps(block.text)...)
		case "diff":
			source = applyDiff(t, source, block.text)
			edited := writeSharedFile(t, fmt.Sprintf("copy%d.c", i), source)
			steps = append(steps, step{script: "cp " + edited + " copy.c"})
		default:
			t.Fatalf("this block cannot be checked:\n%s", block.text)
		}
	}
	wantOutputAsShown(t, steps)
}

// The drill finds each kind of fault with the stock tools alone, on a fabric that is loaded from a dump.
func TestTheDrillFindsEachFault(t *testing.T) {
	var steps []step
	for _, block := range codeBlocks("../docs/drill.md") {
		steps = append(steps, consoleSteps(block.text)...)
	}
	wantOutputAsShown(t, steps)
}

// wantOutputAsShown types a page's commands, and checks that each prints what the page shows.
func wantOutputAsShown(t *testing.T, steps []step) {
	const awaitPingpongServer = "\nlistening 18515"
	if len(steps) == 0 {
		t.Fatal("the page has no commands")
	}
	for i := range steps {
		if strings.HasSuffix(steps[i].script, "&") {
			steps[i].script += awaitPingpongServer
		}
	}

	// Some of the commands are meant to fail.
	script := linkExamples(t) + "set +e\n" + scriptOf(steps)
	outputs := outputsOf(t, steps, runWithLastingFabrics(t, timeout, script))
	for i, s := range steps {
		if maskWhatVaries(outputs[i]) != maskWhatVaries(s.want) {
			t.Errorf("$ %s\nprinted:\n%s\nbut the page shows:\n%s", s.script, outputs[i], s.want)
		}
	}
}

// The README's console block shows the start of what the sanitizer prints, with shorter paths.
func TestTheREADMEShowsARealReport(t *testing.T) {
	steps := consoleSteps(blockFromManual(t, "../README.md", "console"))
	output, _ := runScript(t, linkExamples(t)+"set +e\n"+strings.Join([]string{steps[0].script, steps[1].script}, "\n"))
	varies := regexp.MustCompile(`0x[0-9a-f]{8,}|verbs\.h:\d+|/\S*/examples/|examples/`)
	mask := func(text string) string { return singleSpaced(maskWhatVaries(varies.ReplaceAllString(text, ""))) }
	wantAll(t, mask(output), mask(steps[1].want), `received "goodbye"`)
}
