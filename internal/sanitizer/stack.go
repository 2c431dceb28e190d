package sanitizer

import (
	"fmt"
	"strings"
)

// Frame is one call in a stack. Whatever is not known is empty.
type Frame struct {
	Function string `json:"function,omitempty"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	// Module is the path of the program or the shared library, and Offset the call's place in that file.
	Module string `json:"module,omitempty"`
	Offset uint64 `json:"offset,omitempty"`
}

// String returns the frame as a debugger would show it.
func (f Frame) String() string {
	var words []string
	if f.Function != "" {
		words = append(words, f.Function)
	}
	switch {
	case f.File != "":
		words = append(words, fmt.Sprintf("%s:%d", f.File, f.Line))
	case f.Module != "":
		words = append(words, fmt.Sprintf("(%s+%#x)", f.Module, f.Offset))
	default:
		words = append(words, "(unknown)")
	}
	return strings.Join(words, " ")
}

// Stack is where a program has made a call. Recording one is cheap, and names are looked up only for
// a report.
type Stack interface {
	// Key is equal for the stacks of the same calls, also in different processes of one program.
	Key() string
	// Frames returns the calls, innermost first. It may read files, so it must not run under the
	// fabric's Loop.
	Frames() []Frame
}
