//go:build linux

package procmem

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// FileTable says which descriptors a process has open, and how many it may open.
type FileTable struct {
	Count  int // of open descriptors; it may be left 0 unless the table is Shared
	IsOpen func(fd int) bool
	Limit  unix.Rlimit // RLIMIT_NOFILE
	Shared bool        // the process has several threads
}

// FileTable describes the thread's table of descriptors.
func (t Thread) FileTable() (FileTable, error) {
	const linksOfOneThread = 3 // /proc/PID/task has two links, and one for each thread
	var fds, threads unix.Stat_t
	if err := unix.Stat(t.path("fd"), &fds); err != nil {
		return FileTable{}, err
	}
	if err := unix.Stat(t.path("task"), &threads); err != nil {
		return FileTable{}, err
	}
	if t.AccessDenied() {
		return FileTable{}, t.Explain(unix.EACCES)
	}
	table := FileTable{
		Count:  int(fds.Size),
		IsOpen: t.isOpen,
		Limit:  t.FileLimit(),
		Shared: threads.Nlink > linksOfOneThread,
	}
	if table.Count > 0 || !table.Shared {
		return table, nil
	}
	// Before Linux 6.2 the directory's size does not count them. Listing thousands takes milliseconds.
	entries, err := os.ReadDir(t.path("fd"))
	table.Count = len(entries)
	return table, err
}

func (t Thread) isOpen(fd int) bool {
	_, err := t.FDPath(fd)
	return !errors.Is(err, unix.ENOENT)
}

// FileID identifies a file, whoever has it open.
type FileID struct{ Device, Inode uint64 }

func fileID(st *unix.Stat_t) FileID { return FileID{Device: st.Dev, Inode: st.Ino} }

// IDOf identifies one of this process's descriptors.
func IDOf(fd int) (FileID, error) {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	return fileID(&st), err
}

// PathOf returns a path that opens one of this process's descriptors anew.
func PathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// File identifies one of the thread's descriptors.
func (t Thread) File(fd int) (FileID, error) {
	var st unix.Stat_t
	err := unix.Stat(t.path("fd/"+strconv.Itoa(fd)), &st)
	return fileID(&st), err
}

// FileSize returns the size of the file that the thread has open, or 0.
func (t Thread) FileSize(fd int) int64 {
	var st unix.Stat_t
	_ = unix.Stat(t.path("fd/"+strconv.Itoa(fd)), &st)
	return st.Size
}

// FDPath returns the path of a descriptor or, for AT_FDCWD, of the working directory.
func (t Thread) FDPath(fd int) (string, error) {
	if fd == unix.AT_FDCWD {
		return os.Readlink(t.path("cwd"))
	}
	return os.Readlink(t.path("fd/" + strconv.Itoa(fd)))
}

// Flags returns the flags, such as O_NONBLOCK, of one of the thread's open files, or 0.
func (t Thread) Flags(fd int) int {
	_, flags := t.fdInfo(fd)
	return flags
}

// Position returns the offset of one of the thread's open files, or 0.
func (t Thread) Position(fd int) int64 {
	position, _ := t.fdInfo(fd)
	return position
}

func (t Thread) fdInfo(fd int) (position int64, flags int) {
	file, err := unix.Open(t.path("fdinfo/"+strconv.Itoa(fd)), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, 0
	}
	defer unix.Close(file)
	var info [128]byte // os.ReadFile would make twice the calls
	n, _ := unix.Read(file, info[:])
	_, _ = fmt.Sscanf(string(info[:max(0, n)]), "pos: %d\nflags: %o", &position, &flags)
	return position, flags
}

// GetFD duplicates one of the thread's descriptors into this process, with pidfd_getfd.
func (t Thread) GetFD(fd int) (int, error) {
	pid, err := t.PID()
	if err != nil {
		return 0, err
	}
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, fd, 0)
}

// FileMode returns the mode of one of the thread's descriptors.
func (t Thread) FileMode(fd int) (uint32, error) {
	var st unix.Stat_t
	err := unix.Stat(t.path("fd/"+strconv.Itoa(fd)), &st)
	return st.Mode, err
}
