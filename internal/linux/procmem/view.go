//go:build linux

package procmem

// This file tells how a thread's view of the machine differs from this process's.

import (
	"os"
	"slices"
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

// NamespaceID tells a namespace from all others that exist. It is empty for one that is not known.
type NamespaceID string

// Namespace returns the thread's namespace of a kind.
func (t Thread) Namespace(kind Namespace) NamespaceID {
	id, _ := os.Readlink(t.path("ns/" + string(kind))) // it may have gone, or not be dumpable
	return NamespaceID(id)
}

// SharesNamespace reports whether the thread is known to be in this process's namespace of a kind.
func (t Thread) SharesNamespace(kind Namespace) bool {
	theirs := t.Namespace(kind)
	return theirs != "" && theirs == Thread(os.Getpid()).Namespace(kind)
}

// InRoot returns the path by which this process reaches one of the thread's absolute paths.
func (t Thread) InRoot(name string) string { return t.path("root") + name }

// SeesSameFile reports whether an absolute path leads the thread and this process to one file, or both to none.
func (t Thread) SeesSameFile(name string) bool { return t.SeesFileAt(name, name) }

// SeesFileAt is SeesSameFile for a path of the thread's and one of this process's.
func (t Thread) SeesFileAt(theirName, ourName string) bool {
	var theirs, ours unix.Stat_t
	_ = unix.Stat(t.InRoot(theirName), &theirs) // a missing file has the zero FileID
	_ = unix.Stat(ourName, &ours)
	return fileID(&theirs) == fileID(&ours)
}

// Mounts returns the lines of the thread's mountinfo, or none if it has gone.
func (t Thread) Mounts() []string {
	text, _ := os.ReadFile(t.path("mountinfo"))
	return slices.Collect(strings.Lines(string(text)))
}

// Descriptors returns the numbers that the thread has open, or none if it has gone.
func (t Thread) Descriptors() (numbers []string) {
	entries, _ := os.ReadDir(t.path("fd"))
	for _, entry := range entries {
		numbers = append(numbers, entry.Name())
	}
	return numbers
}

// Personality is the value of personality(2).
type Personality uint32

// Personality returns the thread's, or 0 if that cannot be read.
func (t Thread) Personality() Personality {
	text, _ := os.ReadFile(t.path("personality"))
	value, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 16, 32)
	return Personality(value)
}
