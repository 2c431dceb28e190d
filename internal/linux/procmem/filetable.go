//go:build linux

package procmem

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
)

// FileTable is which descriptors a process has open, and may open.
type FileTable struct {
	Open   []int       // in rising order
	Limit  unix.Rlimit // RLIMIT_NOFILE
	Shared bool        // the process has several threads
}

// FileTable reads the thread's table of descriptors.
func (t Thread) FileTable() (FileTable, error) {
	dir, err := os.Open(t.path("fd"))
	if err != nil {
		return FileTable{}, t.Explain(err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return FileTable{}, err
	}
	table := FileTable{Limit: t.FileLimit()}
	for _, name := range names {
		fd, _ := strconv.Atoi(name) // the directory has only numbers
		table.Open = append(table.Open, fd)
	}
	slices.Sort(table.Open)

	const linksOfOneThread = 3
	var threads unix.Stat_t
	err = unix.Stat(t.path("task"), &threads)
	table.Shared = threads.Nlink > linksOfOneThread
	return table, err
}

// LowestFree returns the number that the next descriptor would get.
func (f FileTable) LowestFree() int {
	for i, fd := range f.Open {
		if fd != i {
			return i
		}
	}
	return len(f.Open)
}

// FreeBelow counts the free numbers below a number.
func (f FileTable) FreeBelow(number int) int {
	open, _ := slices.BinarySearch(f.Open, number)
	return number - open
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

// WithRoomFor runs f, if it can, while the thread's soft limit on open files allows a number.
func (t Thread) WithRoomFor(number int, f func()) {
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
	case (errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM)) && t.OutOfReach():
		return cause.Refuse(op, unix.EACCES, "Verbena may not read its memory, since it is not dumpable: "+
			"it has called prctl(PR_SET_DUMPABLE, 0) or changed its user, or its program file cannot be read")
	}
	return err
}

// OutOfReach reports whether the kernel keeps this process from the thread's memory and descriptors.
func (t Thread) OutOfReach() bool {
	_, err := os.Readlink(t.path("cwd"))
	return errors.Is(err, unix.EACCES)
}
