//go:build linux

// Package symbols turns the return addresses of another process into the stacks of the sanitizer's
// reports.
//
// It works in two steps. [Process.Stack] runs while the process lives, and turns each address into a
// file and an offset. The stack's Frames method runs only for a report, perhaps after the process has
// ended, and has the [Table] look up names in those files. Start reading at [Process].
//
// A file that is deleted or changed before the Table has read it gives only offsets. Split DWARF (.dwo)
// and dwz's shared files are not read, so inlined calls that only they describe go without names.
package symbols
