//go:build linux

package procmem

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
)

// FileTable is which descriptors a process has open, and may open.
type FileTable struct {
	Count  int
	IsOpen func(fd int) bool
	Limit  unix.Rlimit // RLIMIT_NOFILE
	Shared bool        // the process has several threads
}

// FileTable describes the thread's table of descriptors.
func (t Thread) FileTable() (FileTable, error) {
	const linksOfOneThread = 3
	var fds, threads unix.Stat_t
	if err := cmp.Or(unix.Stat(t.path("fd"), &fds), unix.Stat(t.path("task"), &threads)); err != nil {
		return FileTable{}, err
	}
	if t.AccessDenied() {
		return FileTable{}, t.Explain(unix.EACCES)
	}
	table := FileTable{Count: int(fds.Size), Limit: t.FileLimit(), Shared: threads.Nlink > linksOfOneThread}
	table.IsOpen = func(fd int) bool {
		_, err := t.FDPath(fd)
		return !errors.Is(err, unix.ENOENT)
	}
	if table.Count > 0 || !table.Shared {
		return table, nil
	}
	// Before Linux 6.2 the directory's size does not count them. Listing thousands takes milliseconds.
	entries, err := os.ReadDir(t.path("fd"))
	table.Count = len(entries)
	return table, err
}

// FileLimit returns the thread's RLIMIT_NOFILE, which is 0 if it has gone.
func (t Thread) FileLimit() (limit unix.Rlimit) {
	if unix.Prlimit(int(t), unix.RLIMIT_NOFILE, nil, &limit) != nil { // it may have changed users
		limits, _ := os.ReadFile(t.path("limits"))
		_, row, _ := strings.Cut(string(limits), "Max open files")
		_, _ = fmt.Sscan(row, &limit.Cur, &limit.Max) // neither can be unlimited
	}
	return limit
}

// WithFileLimitAbove runs f, if it can, while the thread's soft limit on open files allows a number.
func (t Thread) WithFileLimitAbove(number int, f func()) {
	raised := t.FileLimit()
	raised.Cur = uint64(number) + 1
	var before, during unix.Rlimit
	if unix.Prlimit(int(t), unix.RLIMIT_NOFILE, &raised, &before) != nil {
		return
	}
	f()
	err := unix.Prlimit(int(t), unix.RLIMIT_NOFILE, &before, &during)
	if err == nil && during != raised { // another thread has set it meanwhile
		_ = unix.Prlimit(int(t), unix.RLIMIT_NOFILE, &during, nil)
	}
}

// FileMode returns the mode of one of the thread's descriptors.
func (t Thread) FileMode(fd int) (uint32, error) {
	var st unix.Stat_t
	err := unix.Stat(t.path("fd/"+strconv.Itoa(fd)), &st)
	return st.Mode, err
}

// Explain gives a cause to an error that was met while serving the thread, if the error is
// Verbena's own lack of descriptors or of permission. It returns others as they are.
func (t Thread) Explain(err error) error {
	const op = "serve the process"
	_, explained := errors.AsType[*cause.Error](err)
	switch {
	case explained:
	case errors.Is(err, unix.EMFILE):
		return cause.Refuse(op, unix.ENFILE, "Verbena itself has as many files open as its limit of %d allows; "+
			"start it under a higher hard limit (ulimit -Hn)", Thread(os.Getpid()).FileLimit().Cur)
	case (errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM)) && t.AccessDenied():
		return cause.Refuse(op, unix.EACCES, "Verbena may not read its memory, since it is not dumpable: "+
			"it has called prctl(PR_SET_DUMPABLE, 0) or changed its user, or its program file cannot be read")
	}
	return err
}

// AccessDenied reports whether the kernel keeps this process from the thread's memory and descriptors.
func (t Thread) AccessDenied() bool {
	_, err := os.Readlink(t.path("cwd"))
	return errors.Is(err, unix.EACCES)
}
