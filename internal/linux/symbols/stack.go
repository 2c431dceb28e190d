//go:build linux

package symbols

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// site is the place of a call, wherever its file is mapped.
type site struct {
	file   mappedFile
	offset uint64 // in the file
}

// stack implements sanitizer.Stack.
type stack struct {
	key    string
	frames func() []sanitizer.Frame // looks names up once
}

func newStack(table *Table, sites []site) *stack {
	var key strings.Builder
	for _, at := range sites {
		fmt.Fprintf(&key, "%s+%#x\n", at.file.path, at.offset)
	}
	lookUp := func() []sanitizer.Frame {
		var frames []sanitizer.Frame
		for _, at := range sites {
			frames = append(frames, table.frames(at)...)
		}
		return trimStartup(frames)
	}
	return &stack{key: key.String(), frames: sync.OnceValue(lookUp)}
}

func (s *stack) Key() string { return s.key }

func (s *stack) Frames() []sanitizer.Frame { return slices.Clone(s.frames()) }

// trimStartup leaves out what lies below main. If main has no name, or has left by a tail call, glibc's
// own frames show where that is.
func trimStartup(frames []sanitizer.Frame) []sanitizer.Frame {
	for i, f := range slices.Backward(frames) {
		if f.Function == "main" {
			return frames[:i+1]
		}
	}
	i := slices.IndexFunc(frames, func(f sanitizer.Frame) bool {
		return strings.HasPrefix(f.Function, "__libc_start_main")
	})
	if i < 1 {
		return frames
	}
	// Since glibc 2.34 main's caller is a local function, which has no name in a stripped libc.
	above := frames[i-1]
	unnamed := above.Function == "" && above.Module == frames[i].Module
	if unnamed || above.Function == "__libc_start_call_main" {
		return frames[:i-1]
	}
	return frames[:i]
}
