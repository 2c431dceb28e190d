package verbena

// This file has the sanitizer's reports.

import (
	"errors"
	"time"

	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// Report is a mistake that [Config.Sanitize] has found, with its repeats. A Report is an error, whose text
// has all of it.
type Report struct {
	// Check names the kind of mistake, as in "buffer-changed".
	Check string
	// What says what happened the first time, and Count how often the same calls have done it.
	What  string
	Count int
	// Stacks are those of the calls that had a part in it, the post first.
	Stacks []Stack
	// Hardware says what a real adapter does, and Fix what to change.
	Hardware, Fix string
}

// Stack is where the program has made a call.
type Stack struct {
	// Role says what the call did, as in "the request was posted".
	Role string
	// Frames are the innermost first.
	Frames []Frame
}

// Frame is one function in a [Stack].
type Frame struct {
	Function, File string
	Line           int
}

// Error returns the report as several lines.
func (r Report) Error() string {
	whole := sanitizer.Report{
		Kind: sanitizer.Kind(r.Check), What: r.What, Count: r.Count, Hardware: r.Hardware, Fix: r.Fix,
	}
	for _, s := range r.Stacks {
		stack := sanitizer.NamedStack{Role: s.Role}
		for _, f := range s.Frames {
			stack.Frames = append(stack.Frames, sanitizer.Frame{Function: f.Function, File: f.File, Line: f.Line})
		}
		whole.Stacks = append(whole.Stacks, stack)
	}
	return whole.String()
}

func reportOf(whole sanitizer.Report) Report {
	r := Report{
		Check: string(whole.Kind), What: whole.What, Count: whole.Count, Hardware: whole.Hardware, Fix: whole.Fix,
	}
	for _, s := range whole.Stacks {
		stack := Stack{Role: s.Role}
		for _, f := range s.Frames {
			stack.Frames = append(stack.Frames, Frame{Function: f.Function, File: f.File, Line: f.Line})
		}
		r.Stacks = append(r.Stacks, stack)
	}
	return r
}

// Reports returns what [Config.Sanitize] has found so far, oldest first.
func (f *Fabric) Reports() (all []Report) {
	why, _ := f.running().Why(time.Now()) // it fails only for a zero Fabric, which has none
	for _, r := range why.Reports {
		all = append(all, reportOf(r))
	}
	return all
}

// reportsError joins the reports into one error, which is nil if there are none.
func (f *Fabric) reportsError() (err error) {
	for _, r := range f.Reports() {
		err = errors.Join(err, r)
	}
	return err
}
