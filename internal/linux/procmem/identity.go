//go:build linux

package procmem

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// statusRow returns the values in a row of /proc/PID/status, or none if the thread has gone.
func (t Thread) statusRow(name string) []string {
	status, _ := os.ReadFile(t.path("status"))
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	row, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(row)
}

// StartTime returns when the thread started, in clock ticks since boot, or 0 if it has gone.
func (t Thread) StartTime() uint64 {
	const field = 19 // of those that follow the command's name
	stat, _ := os.ReadFile(t.path("stat"))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= field {
		return 0
	}
	start, _ := strconv.ParseUint(fields[field], 10, 64)
	return start
}

// MayRaiseLimits reports whether the thread has CAP_SYS_RESOURCE.
func (t Thread) MayRaiseLimits() bool {
	effective, _ := strconv.ParseUint(strings.Join(t.statusRow("CapEff"), ""), 16, 64)
	return effective&(1<<unix.CAP_SYS_RESOURCE) != 0
}

// MayPrlimit reports whether Linux lets the thread call prlimit on another: whether
// the other's real, effective and saved ids are all the thread's real ones.
func (t Thread) MayPrlimit(other Thread) bool {
	sameIDs := func(row string) bool {
		own, theirs := t.statusRow(row), other.statusRow(row)
		return len(own) > 0 && len(theirs) >= 3 && slices.Equal(theirs[:3], slices.Repeat(own[:1], 3))
	}
	return t == other || sameIDs("Uid") && sameIDs("Gid") || t.MayRaiseLimits()
}

// FindInPIDNamespace returns the process that has an id in the thread's PID namespace, or 0.
func (t Thread) FindInPIDNamespace(id int) Thread {
	namespace, err := os.Readlink(t.path("ns/pid"))
	if err != nil {
		return 0
	}
	entries, _ := os.ReadDir("/proc") // without it, there is none
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		other := Thread(pid)
		if theirs, _ := os.Readlink(other.path("ns/pid")); theirs != namespace {
			continue
		}
		ids := other.statusRow("NSpid")
		if len(ids) > 0 && ids[len(ids)-1] == strconv.Itoa(id) {
			return other
		}
	}
	return 0
}

// Environment returns the environment that the thread's program was started with.
func (t Thread) Environment() []string {
	text, _ := os.ReadFile(t.path("environ")) // a thread that has gone has none
	return strings.Split(string(text), "\x00")
}
