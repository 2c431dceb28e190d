package sanitizer

import (
	"fmt"
	"runtime"
	"strings"
)

// goStack is a stack of this process.
type goStack struct {
	counters [32]uintptr
	depth    int
}

// Callers returns the stack of the calling goroutine.
func Callers() Stack {
	s := new(goStack)
	s.depth = runtime.Callers(1, s.counters[:])
	return s
}

// Key implements Stack.
func (s *goStack) Key() string { return fmt.Sprint(s.counters[:s.depth]) }

// Frames implements Stack. It leaves out Verbena's internal packages, and Go's own.
func (s *goStack) Frames() (all []Frame) {
	frames := runtime.CallersFrames(s.counters[:s.depth])
	for more := true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if !isPlumbing(f) {
			all = append(all, Frame{Function: f.Function, File: f.File, Line: f.Line})
		}
	}
	return all
}

func isPlumbing(f runtime.Frame) bool {
	if strings.HasSuffix(f.File, "_test.go") {
		return false
	}
	return strings.HasPrefix(f.Function, "github.com/verbena-ib/verbena/internal/") ||
		strings.HasPrefix(f.Function, "runtime.") || strings.HasPrefix(f.Function, "testing.")
}
