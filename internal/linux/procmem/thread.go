//go:build linux

package procmem

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
)

func (t Thread) path(name string) string { return "/proc/" + strconv.Itoa(int(t)) + "/" + name }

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

// ReadString reads a C string of at most PATH_MAX bytes.
func (t Thread) ReadString(addr ib.Addr) (string, error) {
	const step = 256 // divides a page, so that no read reaches into one that is not needed
	var s []byte
	for len(s) < unix.PathMax {
		chunk := make([]byte, step-addr%step)
		if err := t.Read(chunk, addr); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(chunk, 0); end >= 0 {
			return string(append(s, chunk[:end]...)), nil
		}
		s, addr = append(s, chunk...), addr+ib.Addr(len(chunk))
	}
	return "", unix.ENAMETOOLONG
}

// FileID identifies a file, whoever has it open.
type FileID struct{ Device, Inode uint64 }

// IDOf identifies one of this process's descriptors.
func IDOf(fd int) (FileID, error) {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	return FileID{st.Dev, st.Ino}, err
}

// PathOf returns a path that opens one of this process's descriptors anew.
func PathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// File identifies one of the thread's descriptors.
func (t Thread) File(fd int) (FileID, error) {
	var st unix.Stat_t
	err := unix.Stat(t.path("fd/"+strconv.Itoa(fd)), &st)
	return FileID{st.Dev, st.Ino}, err
}

// FDPath returns the path of a descriptor or, for AT_FDCWD, of the working directory.
func (t Thread) FDPath(fd int) (string, error) {
	if fd == unix.AT_FDCWD {
		return os.Readlink(t.path("cwd"))
	}
	return os.Readlink(t.path("fd/" + strconv.Itoa(fd)))
}

// Flags returns the flags of one of the thread's open files, or 0.
func (t Thread) Flags(fd int) (flags int) {
	file, err := unix.Open(t.path("fdinfo/"+strconv.Itoa(fd)), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(file)
	var info [128]byte // os.ReadFile would make twice the calls
	n, _ := unix.Read(file, info[:])
	_, rest, _ := strings.Cut(string(info[:max(0, n)]), "flags:")
	_, _ = fmt.Sscanf(rest, "%o", &flags)
	return flags
}

// SharesPIDs reports whether the thread is in this process's PID namespace.
func (t Thread) SharesPIDs() bool {
	theirs, err := os.Readlink(t.path("ns/pid"))
	ours, _ := os.Readlink("/proc/self/ns/pid")
	return err == nil && theirs == ours
}

// Status is what the scheduler knows of a thread.
type Status struct {
	State  byte // as ps shows it
	Parent int
	CPU    time.Duration
}

// Dead reports whether the thread will never run again.
func (s Status) Dead() bool { return s.State == 'Z' || s.State == 'X' }

// Status returns the status of a thread of the given process, which is Dead if
// there is no such thread.
func (t Thread) Status(pid int) Status {
	stat, _ := os.ReadFile(Thread(pid).path("task/" + strconv.Itoa(int(t)) + "/stat"))
	return parseStat(stat)
}

func parseStat(stat []byte) Status {
	const tick = 10 * time.Millisecond
	// The fields follow the command's name, which may hold anything.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 13 {
		return Status{State: 'X'}
	}
	parent, _ := strconv.Atoi(fields[1])
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return Status{State: fields[0][0], Parent: parent, CPU: time.Duration(user+system) * tick}
}

// BlockedIn returns the system call that the thread sleeps in, or -1 if it
// sleeps outside one. It fails if the thread is running.
func (t Thread) BlockedIn() (call int, err error) {
	line, err := os.ReadFile(t.path("syscall"))
	if err == nil {
		_, err = fmt.Sscanf(string(line), "%d", &call)
	}
	return call, err
}

// Frozen reports whether a cgroup's freezer, of either version, holds the thread. It does so
// only on the way back to user space, though BlockedIn still names the call that has ended.
// On a kernel that does not name its functions, no thread is known to be frozen.
func (t Thread) Frozen() bool {
	function, _ := os.ReadFile(t.path("wchan"))
	name, _, _ := strings.Cut(string(function), ".") // compilers add suffixes such as ".isra.0"
	return name == "do_freezer_trap" || name == "get_signal" || name == "__refrigerator"
}

// GetFD duplicates one of the thread's descriptors into this process.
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

// LocksLimit returns the thread's soft RLIMIT_LOCKS, or 0 if it has gone.
func (t Thread) LocksLimit() uint64 {
	var limit unix.Rlimit
	if unix.Prlimit(int(t), unix.RLIMIT_LOCKS, nil, &limit) != nil { // it may have changed users
		limits, _ := os.ReadFile(t.path("limits"))
		_, row, _ := strings.Cut(string(limits), "Max file locks")
		_, _ = fmt.Sscan(row, &limit.Cur) // "unlimited" leaves 0
	}
	return limit.Cur
}
