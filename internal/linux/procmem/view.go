//go:build linux

package procmem

// This file tells how a thread's view of the machine differs from this process's.

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Namespace is a kind of namespace, by its name in /proc/PID/ns.
type Namespace string

// These are the kinds that Verbena asks about.
const (
	PIDNamespace Namespace = "pid"
	UTSNamespace Namespace = "uts"
)

// SharesNamespace reports whether the thread is known to be in this process's namespace of a kind.
func (t Thread) SharesNamespace(kind Namespace) bool {
	theirs, err := os.Readlink(t.path("ns/" + string(kind)))
	ours, _ := os.Readlink("/proc/self/ns/" + string(kind))
	return err == nil && theirs == ours
}

// InRoot returns the path by which this process reaches one of the thread's absolute paths.
func (t Thread) InRoot(name string) string { return t.path("root") + name }

// SeesSameFile reports whether an absolute path leads the thread and this process to one file, or both to none.
func (t Thread) SeesSameFile(name string) bool {
	var theirs, ours unix.Stat_t
	_ = unix.Stat(t.InRoot(name), &theirs) // a missing file has the zero FileID
	_ = unix.Stat(name, &ours)
	return fileID(&theirs) == fileID(&ours)
}

// Personality is the value of personality(2).
type Personality uint32

// Personality returns the thread's, or 0 if that cannot be read.
func (t Thread) Personality() Personality {
	text, _ := os.ReadFile(t.path("personality"))
	value, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 16, 32)
	return Personality(value)
}
