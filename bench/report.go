//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

func short(v float64) string {
	if v >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}

func spread(samples []float64) string {
	return short(slices.Min(samples)) + " to " + short(slices.Max(samples))
}

func (t result) row() string {
	name, value, limit := t.of.name+", in "+t.of.unit, median(t.values), fmt.Sprintf("%s %g", t.bound, t.limit)
	if t.over != nil {
		name = t.of.name + " / " + t.over.name
	}
	switch {
	case t.bound == shown:
		limit = "none"
	case t.bound == atMost && value > t.limit, t.bound == atLeast && value < t.limit:
		limit += ": **missed**"
	}
	return fmt.Sprintf("| %s | %s | %s | %s |\n", name, short(value), spread(t.values), limit)
}

// tables returns the results in Markdown.
func tables(all figures, results []result) string {
	var b strings.Builder
	b.WriteString("| Ratio or figure | Median | Range | Target |\n|---|---|---|---|\n")
	for _, r := range results {
		b.WriteString(r.row())
	}
	b.WriteString("\n| Figure | Median | Range |\n|---|---|---|\n")
	for _, f := range all {
		fmt.Fprintf(&b, "| %s | %s %s | %s |\n", f.name, short(median(f.samples)), f.unit, spread(f.samples))
	}
	return b.String()
}

// publish replaces all that follows the page's last heading.
func publish(tables string, drawn []plot) error {
	const page, heading = "docs/performance.md", "\n## Results\n"
	var name unix.Utsname
	old, err := os.ReadFile(page)
	if err := errors.Join(err, unix.Uname(&name)); err != nil {
		return err
	}
	text, _, _ := strings.Cut(string(old), heading)
	release := strings.Join(strings.Split(unix.ByteSliceToString(name.Release[:]), ".")[:2], ".")
	text += fmt.Sprintf("%s\nOn %d cores (%s), with Linux %s.\n\n", heading, runtime.NumCPU(), runtime.GOARCH, release)
	for _, p := range drawn {
		err = errors.Join(err, p.draw("docs/"+p.file))
		text += fmt.Sprintf("![%s](%s)\n", p.title, p.file)
	}
	return errors.Join(err, os.WriteFile(page, []byte(text+"\n"+tables), 0o644))
}
