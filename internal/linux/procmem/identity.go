//go:build linux

package procmem

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
)

// statusRow returns the values in a row of /proc/PID/status, or none if the thread has gone.
func (t Thread) statusRow(name string) []string {
	status, _ := os.ReadFile(t.path("status"))
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	row, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(row)
}

// PID returns the id of the thread's process.
func (t Thread) PID() (int, error) {
	status, err := os.ReadFile(t.path("status"))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "\nTgid:\t")
	pid, _, _ := strings.Cut(rest, "\n")
	return strconv.Atoi(pid)
}

// StartTime returns when the thread started, in clock ticks since boot, or 0 if it has gone.
func (t Thread) StartTime() uint64 {
	stat, _ := os.ReadFile(t.path("stat"))
	fields := statFields(stat)
	if len(fields) <= statStartTime {
		return 0
	}
	start, _ := strconv.ParseUint(fields[statStartTime], 10, 64)
	return start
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
		ids := other.statusRow("NSpid") // from the outermost namespace to the process's own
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

// AccessDenied reports whether the kernel keeps this process from the thread's memory and
// descriptors, by the check of ptrace(2).
func (t Thread) AccessDenied() bool {
	_, err := os.Readlink(t.path("cwd"))
	// The owner of a user namespace passes that check for its other users, and still may not look here.
	return errors.Is(err, unix.EACCES) || errors.Is(unix.Access(t.path("fd"), unix.X_OK), unix.EACCES)
}

// Explain gives a cause to an error that was met while serving the thread, if the error is
// Verbena's own lack of descriptors or of permission. It returns others as they are.
func (t Thread) Explain(err error) error {
	const op = "serve the process"
	if _, explained := errors.AsType[*cause.Error](err); explained {
		return err
	}
	if errors.Is(err, unix.EMFILE) {
		limit := Thread(os.Getpid()).FileLimit().Cur
		return cause.Refuse(op, unix.ENFILE,
			"Verbena itself has as many files open as its limit of %d allows; "+
				"start it under a higher hard limit (ulimit -Hn)", limit)
	}
	forbidden := errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM)
	if forbidden && t.AccessDenied() {
		return cause.Refuse(op, unix.EACCES,
			"Verbena may not read its memory, since it is not dumpable: "+
				"it has called prctl(PR_SET_DUMPABLE, 0) or changed its user, or its program file cannot be read")
	}
	return err
}
