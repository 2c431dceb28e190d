//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// rounded formats a value with three significant digits, or all those before the point.
func rounded(v float64) string {
	if v >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}

// medianAndRange formats samples as two cells of a table. suffix follows the median.
func medianAndRange(samples []float64, suffix string) string {
	if len(samples) == 0 {
		return "none | none"
	}
	return fmt.Sprintf("%s%s | %s to %s",
		rounded(median(samples)), suffix, rounded(slices.Min(samples)), rounded(slices.Max(samples)))
}

func (t target) name() string {
	if t.over != nil {
		return t.of.name + " / " + t.over.name
	}
	return t.of.name + ", in " + t.of.unit
}

func (t target) timedOut() bool {
	return t.of.timeouts > 0 || t.over != nil && t.over.timeouts > 0
}

// verdict returns the target's limit, and says whether it was missed or a measurement timed out.
func (r *result) verdict() string {
	text := "none"
	if r.limit != (limit{}) {
		text = fmt.Sprintf("%s %g", r.limit.bound, r.limit.value)
	}
	if len(r.values) > 0 && r.limit.missedBy(median(r.values)) {
		text += ": **missed**"
	}
	if r.timedOut() {
		text += ": **timed out**"
	}
	return text
}

// tables returns the results, and then the figures, as Markdown.
func tables(all figures, results []*result) string {
	var b strings.Builder
	b.WriteString("| Ratio or figure | Median | Range | Target |\n|---|---|---|---|\n")
	for _, r := range results {
		fmt.Fprintf(&b, "| %s | %s | %s |\n", r.name(), medianAndRange(r.values, ""), r.verdict())
	}
	b.WriteString("\n| Figure | Median | Range |\n|---|---|---|\n")
	for _, f := range all {
		fmt.Fprintf(&b, "| %s | %s |\n", f.name, medianAndRange(f.samples, " "+f.unit))
	}
	return b.String()
}

// describeMachine returns a sentence on the cores and the kernel.
func describeMachine() (string, error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return "", err
	}
	release := strings.Split(unix.ByteSliceToString(name.Release[:]), ".")
	return fmt.Sprintf("On %d cores (%s), with Linux %s.%s.",
		runtime.NumCPU(), runtime.GOARCH, release[0], release[1]), nil
}

// publish draws the plots, and replaces the results in docs/performance.md, which are its last
// section. The tables are written even if a plot fails.
func publish(ctx context.Context, tables string, drawn []plot) error {
	const (
		page    = "docs/performance.md"
		heading = "\n## Results\n"
	)
	old, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	machine, err := describeMachine()
	if err != nil {
		return err
	}
	text, _, _ := strings.Cut(string(old), heading)
	text += heading + "\n" + machine + "\n\n"
	var errs []error
	for _, p := range drawn {
		errs = append(errs, p.draw(ctx, "docs/"+p.file))
		text += fmt.Sprintf("![%s](%s)\n", p.title, p.file)
	}
	errs = append(errs, os.WriteFile(page, []byte(text+"\n"+tables), 0o644))
	return errors.Join(errs...)
}
