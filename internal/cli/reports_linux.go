package cli

// This file prints the sanitizer's reports.

import (
	"fmt"
	"sync"

	"github.com/verbena-ib/verbena/internal/sanitizer"
)

func warnOfReport(r sanitizer.Report) { warn("sanitizer: " + r.String()) }

// printReports prints each of a log's reports as it comes. finish stops that once all have been printed,
// and returns them with their repeats. The log may be nil.
func printReports(log *sanitizer.Log) (finish func() []sanitizer.Report) {
	if log == nil {
		return log.Reports
	}
	var printed []sanitizer.Report
	printNew := func() {
		all := log.Reports()
		for _, r := range all[len(printed):] {
			r.Count = 1
			warnOfReport(r)
		}
		printed = all
	}
	stop := make(chan struct{})
	var printer sync.WaitGroup
	printer.Go(func() {
		for {
			select {
			case <-log.Added():
				printNew()
			case <-stop:
				return
			}
		}
	})
	return func() []sanitizer.Report {
		close(stop)
		printer.Wait()
		printNew()
		return printed
	}
}

// summarizeReports returns a line for each report, with its place in the program and its repeats.
func summarizeReports(reports []sanitizer.Report) (lines []string) {
	for _, r := range reports {
		line := string(r.Kind)
		if place, ok := r.Place(); ok {
			line += " in " + place.String()
		}
		if r.Count > 1 {
			line += fmt.Sprintf(" (%d times)", r.Count)
		}
		lines = append(lines, line)
	}
	return lines
}

// reportsSince returns those of a fabric's reports that are new, or have been repeated, since an earlier list.
func reportsSince(earlier, now []sanitizer.Report) (fresh []sanitizer.Report) {
	for i, r := range now {
		if i < len(earlier) {
			r.Count -= earlier[i].Count
		}
		if r.Count > 0 {
			fresh = append(fresh, r)
		}
	}
	return fresh
}
