package sanitizer

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Report is a finding with its repeats, in words. Its JSON is what `verbena why` prints, so fields can
// be added but never changed.
type Report struct {
	Kind Kind `json:"kind"`
	// What says what happened the first time.
	What     string       `json:"what"`
	Hardware string       `json:"hardware"`
	Fix      string       `json:"fix"`
	Stacks   []NamedStack `json:"stacks"`
	Count    int          `json:"count"`
	Time     time.Time    `json:"time"` // of the last repeat
}

// NamedStack is a Call whose names have been looked up.
type NamedStack struct {
	Role   string  `json:"role"`
	Frames []Frame `json:"frames"`
}

// newReport looks up the names in a finding's stacks.
func newReport(f Finding) Report {
	advice := adviceByKind()[f.Kind]
	r := Report{Kind: f.Kind, What: f.What, Hardware: advice.hardware, Fix: advice.fix, Stacks: []NamedStack{}}
	for _, call := range f.Calls {
		if call.Stack == nil {
			continue
		}
		if frames := call.Stack.Frames(); len(frames) > 0 {
			r.Stacks = append(r.Stacks, NamedStack{Role: call.Role, Frames: frames})
		}
	}
	return r
}

// Title returns the report's first line.
func (r Report) Title() string {
	title := fmt.Sprintf("%s: %s", r.Kind, r.What)
	if r.Count > 1 {
		title += fmt.Sprintf(" (%d times)", r.Count)
	}
	return title
}

// Place returns the frame that best says where the mistake is: the first with a line that is not in
// a system header or, failing that, the first of all.
func (r Report) Place() (place Frame, ok bool) {
	if len(r.Stacks) == 0 {
		return Frame{}, false
	}
	frames := r.Stacks[0].Frames
	isOwn := func(f Frame) bool { return f.File != "" && !strings.Contains(f.File, "/include/") }
	return frames[max(0, slices.IndexFunc(frames, isOwn))], true
}

// String returns the whole report, as several lines without a last line end.
func (r Report) String() string {
	lines := []string{r.Title()}
	for _, stack := range r.Stacks {
		lines = append(lines, "  "+stack.Role+" at:")
		for i, frame := range stack.Frames {
			lines = append(lines, fmt.Sprintf("    #%d %v", i, frame))
		}
	}
	lines = append(lines, "  On hardware: "+r.Hardware, "  To fix it: "+r.Fix)
	return strings.Join(lines, "\n")
}
