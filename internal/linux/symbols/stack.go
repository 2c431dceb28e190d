//go:build linux

package symbols

import (
	"fmt"
	"path/filepath"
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
		return trimStartup(trimVerbs(frames))
	}
	return &stack{key: key.String(), frames: sync.OnceValue(lookUp)}
}

func (s *stack) Key() string { return s.key }

func (s *stack) Frames() []sanitizer.Frame { return slices.Clone(s.frames()) }

// trimVerbs leaves out the calls that libibverbs has made within itself, at the top of a stack.
func trimVerbs(frames []sanitizer.Frame) []sanitizer.Frame {
	inVerbs := func(f sanitizer.Frame) bool { return strings.HasPrefix(filepath.Base(f.Module), "libibverbs.so") }
	for len(frames) > 1 && inVerbs(frames[0]) && inVerbs(frames[1]) {
		frames = frames[1:]
	}
	return frames
}

// trimStartup leaves out what lies below main or a thread's start function.
func trimStartup(frames []sanitizer.Frame) []sanitizer.Frame {
	// Rust's runtime calls a program's main and its threads' functions through a marker.
	for i, f := range frames {
		if i > 0 && strings.Contains(f.Function, "_rust_begin_short_backtrace") {
			return frames[:i]
		}
	}
	for i, f := range slices.Backward(frames) {
		if f.Function == "main" {
			return frames[:i+1]
		}
	}
	// If main has no name, or has left by a tail call, glibc's own frames show where it was.
	i := slices.IndexFunc(frames, func(f sanitizer.Frame) bool {
		return strings.HasPrefix(f.Function, "__libc_start_main")
	})
	if i < 1 {
		return trimThreadStartup(frames)
	}
	// Since glibc 2.34 main's caller is a local function, which has no name in a stripped libc.
	above := frames[i-1]
	unnamed := above.Function == "" && above.Module == frames[i].Module
	if unnamed || above.Function == "__libc_start_call_main" {
		return frames[:i-1]
	}
	return frames[:i]
}

// trimThreadStartup leaves out glibc's clone and start_thread. It goes by their place, since a
// stripped libc has no names for them.
func trimThreadStartup(frames []sanitizer.Frame) []sanitizer.Frame {
	start := len(frames) - 2
	if start > 0 && inGlibc(frames[start]) && inGlibc(frames[start+1]) {
		return frames[:start]
	}
	return frames
}

// inGlibc reports whether a frame is in libc or in libpthread, which was separate before glibc 2.34.
func inGlibc(f sanitizer.Frame) bool {
	name := filepath.Base(f.Module)
	return slices.ContainsFunc([]string{"libc.so", "libc-2.", "libpthread"}, func(prefix string) bool {
		return strings.HasPrefix(name, prefix)
	})
}
