package cli

// This file shows causes, waits and the sanitizer's reports.

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/sanitizer"
	"github.com/verbena-ib/verbena/internal/service"
)

// clock is the layout of the time before a cause or an event.
const clock = "15:04:05.000"

// waiting is a wait, as it stood at one time.
type waiting struct {
	cause.Wait
	Seconds float64 `json:"seconds"`
	Text    string  `json:"text"`
}

func waitingAt(now time.Time, w cause.Wait) waiting {
	return waiting{Wait: w, Seconds: now.Sub(w.Since).Seconds(), Text: w.At(now)}
}

// whyReport is what `verbena why` prints.
type whyReport struct {
	Causes  []cause.Entry      `json:"causes"`
	Waiting []waiting          `json:"waiting"`
	Reports []sanitizer.Report `json:"reports"`
}

func newWhyReport(why service.Why) whyReport {
	r := whyReport{
		Causes:  append([]cause.Entry{}, why.Causes...),
		Waiting: []waiting{},
		Reports: []sanitizer.Report{},
	}
	for _, report := range why.Reports {
		if !report.Time.Before(why.Cleared) {
			r.Reports = append(r.Reports, report)
		}
	}
	now := time.Now()
	for _, w := range why.Waits {
		r.Waiting = append(r.Waiting, waitingAt(now, w))
	}
	return r
}

// longestWaits returns a line for each of the n longest waits, and one that counts the others.
func (r whyReport) longestWaits(n int) (lines []string) {
	for _, w := range r.Waiting[:min(n, len(r.Waiting))] {
		lines = append(lines, w.Text)
	}
	if others := len(r.Waiting) - n; others > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", others))
	}
	return lines
}

func printWhy(w io.Writer, r whyReport) {
	const mostWaits = 100
	if len(r.Causes) == 0 && len(r.Waiting) == 0 && len(r.Reports) == 0 {
		warn("nothing has failed, and nothing is waiting")
	}
	for _, e := range r.Causes {
		fmt.Fprintln(w, e.Time.Format(clock), e)
	}
	for _, report := range r.Reports {
		fmt.Fprintln(w, report.Time.Format(clock), "sanitizer:", report)
	}
	for _, line := range r.longestWaits(mostWaits) {
		fmt.Fprintf(w, "%-*s %s\n", len(clock), "waiting now:", line)
	}
}

func (a *app) whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why",
		Short: "Show why calls, packets and work requests failed, and what is waiting now",
		Args:  cobra.NoArgs,
	}
	gather := func([]string) (whyReport, error) {
		why, err := a.fabric.Why(time.Time{})
		return newWhyReport(why), err
	}
	report(cmd, gather, printWhy)
	addContinuousFlag(cmd, "follow", "go on printing new causes and waits; with --json, an object a line", a.follow)
	wantsClear := cmd.Flags().Bool("clear", false, "forget the causes and reports so far, and print nothing")
	cmd.MarkFlagsMutuallyExclusive("clear", "follow")
	show := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *wantsClear {
			return a.fabric.ClearCauses()
		}
		return show(cmd, args)
	}
	return cmd
}

// news is a line of `verbena why --follow`: a cause, a new report, or a wait that has begun or ended.
type news struct {
	cause.Entry
	Waiting *waiting          `json:"waiting,omitempty"`
	Ended   *waiting          `json:"ended,omitempty"`
	Report  *sanitizer.Report `json:"report,omitempty"`
}

// follower turns a fabric's successive answers into news.
type follower struct {
	last    time.Time    // of the newest cause
	shown   []cause.Wait // those that have not been said to end
	reports int          // how many have been shown
}

// update returns what is new in an answer.
func (f *follower) update(now time.Time, why service.Why) (all []news) {
	// A healthy fabric has many short waits.
	const worthShowing = time.Second
	for _, e := range why.Causes {
		f.last = e.Time
		all = append(all, news{Entry: e})
	}
	for _, r := range why.Reports[min(f.reports, len(why.Reports)):] {
		if !r.Time.Before(why.Cleared) {
			entry := cause.Entry{Time: r.Time, Text: "sanitizer: " + r.String(), Count: 1}
			all = append(all, news{Entry: entry, Report: &r})
		}
	}
	f.reports = len(why.Reports)
	gone := map[cause.Wait]bool{}
	for _, w := range f.shown {
		gone[w] = true
	}
	var shown []cause.Wait
	for _, w := range why.Waits {
		if now.Sub(w.Since) < worthShowing {
			continue
		}
		w.Since = w.Since.UTC() // so that equal times compare as equal
		if !gone[w] {
			begun := waitingAt(now, w)
			all = append(all, news{Entry: cause.Entry{Time: now, Text: begun.Text, Count: 1}, Waiting: &begun})
		}
		delete(gone, w)
		shown = append(shown, w)
	}
	for _, w := range f.shown {
		if gone[w] {
			ended := waitingAt(now, w)
			text := fmt.Sprintf("%s no longer waits for %s, after %s", w.Who, w.For, cause.Span(now.Sub(w.Since)))
			all = append(all, news{Entry: cause.Entry{Time: now, Text: text, Count: 1}, Ended: &ended})
		}
	}
	f.shown = shown
	return all
}

// follow asks again and again, since a wait is a state and has no event.
func (a *app) follow(w io.Writer, _ []string, asJSON bool) error {
	const interval = 200 * time.Millisecond
	var f follower
	for {
		why, err := a.fabric.Why(f.last)
		if err != nil {
			return err
		}
		for _, n := range f.update(time.Now(), why) {
			if asJSON {
				err = json.NewEncoder(w).Encode(n)
			} else {
				_, err = fmt.Fprintln(w, n.Time.Format(clock), n.Entry)
			}
			if err != nil {
				return err
			}
		}
		time.Sleep(interval)
	}
}
