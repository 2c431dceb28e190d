//go:build linux

package procmem

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Thread is a thread, by its id. As a mem.Space it obeys page protections, but
// is safe only while the thread is known to be blocked: ids are reused.
type Thread int

// path returns the path of a file in the thread's directory of /proc.
func (t Thread) path(name string) string { return "/proc/" + strconv.Itoa(int(t)) + "/" + name }

// Read implements mem.Space.
func (t Thread) Read(p []byte, from ib.Addr) error {
	return t.transfer(unix.SYS_PROCESS_VM_READV, p, from)
}

// Write implements mem.Space.
func (t Thread) Write(p []byte, to ib.Addr) error {
	return t.transfer(unix.SYS_PROCESS_VM_WRITEV, p, to)
}

// transfer makes one process_vm_readv or process_vm_writev.
func (t Thread) transfer(call uintptr, p []byte, addr ib.Addr) error {
	if len(p) == 0 {
		return nil
	}
	local := unix.Iovec{Base: &p[0], Len: uint64(len(p))}
	remote := unix.RemoteIovec{Base: uintptr(addr), Len: len(p)}
	// The call is short. Telling Go's scheduler of it would wake a second thread,
	// on machines whose cores are all busy polling.
	n, _, errno := unix.RawSyscall6(call, uintptr(t),
		uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	if errno == 0 && int(n) < len(p) {
		errno = unix.EFAULT
	}
	if errno != 0 {
		return fmt.Errorf("%d bytes at %v in thread %d: %w", len(p), addr, t, errno)
	}
	return nil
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
		s = append(s, chunk...)
		addr += ib.Addr(len(chunk))
	}
	return "", unix.ENAMETOOLONG
}

// Status is what the scheduler knows of a thread.
type Status struct {
	State  byte          // as ps shows it
	Parent int           // the id of the parent process
	CPU    time.Duration // used so far, in user and in kernel mode
}

// Dead reports whether the thread will never run again.
func (s Status) Dead() bool { return s.State == 'Z' || s.State == 'X' }

// Status returns the status of a thread of the given process, which is Dead if
// there is no such thread.
func (t Thread) Status(pid int) Status {
	stat, _ := os.ReadFile(Thread(pid).path("task/" + strconv.Itoa(int(t)) + "/stat"))
	return parseStat(stat)
}

// These are fields of /proc/PID/stat, counted from the first after the command's name.
const (
	statState      = 0
	statParent     = 1
	statUserTime   = 11
	statSystemTime = 12
	statStartTime  = 19
)

// statFields returns the fields that follow the command's name, which may hold anything.
func statFields(stat []byte) []string {
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

func parseStat(stat []byte) Status {
	const tick = 10 * time.Millisecond // USER_HZ is 100
	fields := statFields(stat)
	if len(fields) <= statSystemTime {
		return Status{State: 'X'}
	}
	parent, _ := strconv.Atoi(fields[statParent])
	user, _ := strconv.Atoi(fields[statUserTime])
	system, _ := strconv.Atoi(fields[statSystemTime])
	return Status{State: fields[statState][0], Parent: parent, CPU: time.Duration(user+system) * tick}
}

// BlockedIn returns the system call that the thread sleeps in, or -1 if it
// sleeps outside one. It fails if the thread is running.
func (t Thread) BlockedIn() (call int, err error) {
	line, err := os.ReadFile(t.path("syscall"))
	if err != nil {
		return 0, err
	}
	_, err = fmt.Sscanf(string(line), "%d", &call)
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
