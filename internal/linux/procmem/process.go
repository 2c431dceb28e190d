//go:build linux

// Package procmem reaches the memory of other processes, and asks /proc about them. It stands in
// for what a driver in Linux does with copy_from_user, pinned pages and the current task.
//
// Start reading at [Thread], which is for the caller of a system call, and [Process], which is for
// registered memory. The package takes no lock.
package procmem

import (
	"errors"
	"fmt"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
)

// bulkSize is the size from which process_vm_writev beats pwrite.
const bulkSize = 16 << 10

// Process is one address space: that which a process had when it was opened.
// Once the process has exited or called exec, accesses give mem.ErrGone.
//
// As a mem.Space it ignores changes of page protection, as pinned memory would.
type Process struct {
	PID  int
	file int // /proc/PID/mem, which is tied to the address space
	// probe tells whether the address space is alive. It is /proc/PID/pagemap, which is tied to it
	// too, and refuses a read of one byte without allocating a page. On a kernel without
	// pagemap, it is the same as file.
	probe int
}

// Open opens the address space of a thread's process.
func Open(t Thread) (*Process, error) {
	pid, err := t.PID()
	if err != nil {
		return nil, err
	}
	// The probe comes first, so that an exec between the two leaves a process that is gone.
	probe, probeErr := unix.Open(t.path("pagemap"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	file, err := unix.Open(t.path("mem"), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if probeErr != nil {
		probe = file
	}
	p := &Process{PID: pid, file: file, probe: probe}
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("open the memory of process %d: %w", pid, err)
	}
	return p, nil
}

// Close closes the process's files.
func (p *Process) Close() {
	if p.probe != p.file {
		_ = unix.Close(p.probe)
	}
	_ = unix.Close(p.file) // nothing is buffered
	p.file, p.probe = -1, -1
}

// File returns the descriptor of /proc/PID/mem.
func (p *Process) File() int { return p.file }

// Alive reports whether the address space still exists.
func (p *Process) Alive() bool {
	var one [1]byte
	_, gone := callFile(unix.SYS_PREAD64, p.probe, one[:], 0)
	return !gone
}

// Has reports whether a thread runs in the address space.
func (p *Process) Has(t Thread) bool { return t.IsOf(p.PID) && p.Alive() }

// IsOf reports whether the thread is one of the process that has an id now.
func (t Thread) IsOf(pid int) bool { return !errors.Is(unix.Tgkill(pid, int(t), 0), unix.ESRCH) }

// Read implements mem.Space.
func (p *Process) Read(b []byte, from ib.Addr) error {
	if len(b) >= bulkSize && (*Strict)(p).Read(b, from) == nil {
		return nil
	}
	return p.viaFile(unix.SYS_PREAD64, b, from)
}

// Write implements mem.Space.
func (p *Process) Write(b []byte, to ib.Addr) error {
	if len(b) >= bulkSize && (*Strict)(p).Write(b, to) == nil {
		return nil
	}
	return p.viaFile(unix.SYS_PWRITE64, b, to)
}

// viaFile transfers all of b through /proc/PID/mem, by pread or pwrite.
func (p *Process) viaFile(call uintptr, b []byte, addr ib.Addr) error {
	for len(b) > 0 {
		n, gone := callFile(call, p.file, b, addr)
		switch {
		case gone:
			return mem.ErrGone
		case n == 0:
			return fmt.Errorf("address %v is not mapped in process %d", addr, p.PID)
		}
		b = b[n:]
		addr += ib.Addr(n)
	}
	return nil
}

// callFile makes one pread or pwrite, and returns how many bytes it has moved. A file whose
// address space has gone is at its end; an address that is not mapped gives an error.
func callFile(call uintptr, fd int, b []byte, addr ib.Addr) (moved int, gone bool) {
	offset := min(addr, math.MaxInt64)
	n, _, errno := unix.RawSyscall6(call, uintptr(fd),
		uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), uintptr(offset), 0, 0)
	if errno != 0 {
		return 0, errno == unix.EBADF
	}
	return int(n), n == 0
}

// Strict is a Process that obeys page protections, as on-demand paging does.
//
// It names the process by its id, just after checking that the address space is
// alive. An exec that completes between those two calls is not noticed.
type Strict Process

// Read implements mem.Space.
func (s *Strict) Read(b []byte, from ib.Addr) error {
	return s.transfer(unix.SYS_PROCESS_VM_READV, b, from)
}

// Write implements mem.Space.
func (s *Strict) Write(b []byte, to ib.Addr) error {
	return s.transfer(unix.SYS_PROCESS_VM_WRITEV, b, to)
}

func (s *Strict) transfer(call uintptr, b []byte, addr ib.Addr) error {
	if !(*Process)(s).Alive() {
		return mem.ErrGone
	}
	return Thread(s.PID).transfer(call, b, addr)
}
