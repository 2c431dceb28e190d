//go:build linux

// Package symbols turns the return addresses of another process into the stacks of the sanitizer's
// reports.
//
// It works in two steps. [Process.Stack] runs while the process lives, and turns each address into a
// file and an offset. The stack's Frames method runs only for a report, perhaps after the process has
// ended, and has the [Table] look up names in those files. Start reading at [Process].
package symbols
