//go:build linux

// Package seccomptest lets a test make system calls in another process, under a real filter.
//
// The process is the test binary, started again. It only makes the calls that the test sends it,
// so a test reads as the program would, and the test's own process is the supervisor. Arguments
// that are pointers lie in memory that both share.
package seccomptest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

const (
	childName  = "seccomptest-child" // its argv[0]
	memoryFD   = 3                   // the shared memory, in the child
	memorySize = 1 << 20
	timeout    = 30 * time.Second
)

// request is a system call for the child to make.
type request struct {
	Number uint64
	Args   [6]int64
}

// result is what the call has returned.
type result struct{ Value, Errno int64 }

// greeting is the child's first message.
type greeting struct{ Thread, Memory int64 }

// Main is the TestMain of a package that uses Start.
func Main(m *testing.M) {
	if os.Args[0] != childName {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + rawpoll.Threads)
		os.Exit(m.Run())
	}
	if err := runChild(); !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, childName, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func mapMemory(fd int) ([]byte, error) {
	return unix.Mmap(fd, 0, memorySize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

func runChild() error {
	runtime.LockOSThread()
	memory, err := mapMemory(memoryFD)
	if err != nil {
		return err
	}
	hello := greeting{Thread: int64(unix.Gettid()), Memory: int64(uintptr(unsafe.Pointer(&memory[0])))}
	if err := binary.Write(os.Stdout, binary.NativeEndian, hello); err != nil {
		return err
	}
	for {
		var r request
		if err := binary.Read(os.Stdin, binary.NativeEndian, &r); err != nil {
			return err
		}
		a := r.Args
		value, _, errno := unix.Syscall6(uintptr(r.Number),
			uintptr(a[0]), uintptr(a[1]), uintptr(a[2]), uintptr(a[3]), uintptr(a[4]), uintptr(a[5]))
		answer := result{Value: int64(value), Errno: int64(errno)}
		if err := binary.Write(os.Stdout, binary.NativeEndian, answer); err != nil {
			return err
		}
	}
}

// Process is a process under a filter of its own. Like any Go program, it has several threads.
type Process struct {
	PID      int
	Thread   procmem.Thread // the one that makes the calls
	FDRanges seccomp.FDRanges

	t        *testing.T
	requests *os.File
	results  *os.File
	memory   []byte
	base     int // the address of memory in the child
	used     int
	kill     func()
}

func (p *Process) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// Start starts a process whose caught calls go to handle, including those of the Go runtime's own
// start. The process ends with the test, and by then handle has returned.
func Start(t *testing.T, handle func(*seccomp.Call)) *Process {
	t.Helper()
	p := &Process{t: t}
	memory, err := unix.MemfdCreate("seccomptest", unix.MFD_CLOEXEC)
	p.check(err)
	defer unix.Close(memory)
	p.check(unix.Ftruncate(memory, memorySize))
	p.memory, err = mapMemory(memory)
	p.check(err)
	t.Cleanup(func() { _ = unix.Munmap(p.memory) })

	stdin, requests, err := os.Pipe()
	p.check(err)
	defer stdin.Close()
	results, stdout, err := os.Pipe()
	p.check(err)
	defer stdout.Close()
	p.requests, p.results = requests, results
	t.Cleanup(func() { _ = errors.Join(requests.Close(), results.Close()) })

	files := []uintptr{stdin.Fd(), stdout.Fd(), os.Stderr.Fd(), uintptr(memory)}
	p.check(rawpoll.OnOwnThread(func() error { return p.startUnderFilter(files, handle) }))
	var hello greeting
	p.receive(&hello)
	p.Thread = procmem.Thread(hello.Thread)
	p.base = int(hello.Memory)
	return p
}

// startUnderFilter leaves the calling thread under the filter for good.
func (p *Process) startUnderFilter(files []uintptr, handle func(*seccomp.Call)) error {
	listener, err := seccomp.Install(seccomp.Options{})
	if err != nil {
		return err
	}
	p.FDRanges = listener.FDRanges
	served := make(chan error, 1)
	go func() { served <- listener.Serve(handle) }()
	p.t.Cleanup(func() {
		listener.Stop()
		if err := errors.Join(<-served, listener.Close()); err != nil {
			p.t.Error(err)
		}
	})

	attr := &syscall.ProcAttr{Env: os.Environ(), Files: files}
	p.PID, err = syscall.ForkExec("/proc/self/exe", []string{childName}, attr)
	if err != nil {
		return err
	}
	p.kill = sync.OnceFunc(func() {
		_ = unix.Kill(p.PID, unix.SIGKILL) // it has not been reaped
		for {
			if _, err := unix.Wait4(p.PID, nil, 0, nil); !errors.Is(err, unix.EINTR) {
				return
			}
		}
	})
	p.t.Cleanup(p.kill)
	return nil
}

// Kill kills the process, and waits until it has gone.
func (p *Process) Kill() { p.kill() }

func (p *Process) receive(into any) {
	p.t.Helper()
	p.check(p.results.SetReadDeadline(time.Now().Add(timeout)))
	p.check(binary.Read(p.results, binary.NativeEndian, into))
}

// Begin has the process start a system call that may block. Finish must follow.
func (p *Process) Begin(number uintptr, args ...int) {
	p.t.Helper()
	r := request{Number: uint64(number)}
	for i, arg := range args {
		r.Args[i] = int64(arg)
	}
	p.check(binary.Write(p.requests, binary.NativeEndian, r))
}

// Finish waits for the result of the call that Begin has started.
func (p *Process) Finish() (int, error) {
	p.t.Helper()
	var r result
	p.receive(&r)
	if r.Errno != 0 {
		return 0, unix.Errno(r.Errno)
	}
	return int(r.Value), nil
}

// Call makes a system call in the process.
func (p *Process) Call(number uintptr, args ...int) (int, error) {
	p.t.Helper()
	p.Begin(number, args...)
	return p.Finish()
}

// Must makes a system call that has to succeed.
func (p *Process) Must(number uintptr, args ...int) int {
	p.t.Helper()
	value, err := p.Call(number, args...)
	if err != nil {
		p.t.Fatalf("system call %d%v failed: %v", number, args, err)
	}
	return value
}

// MustFail makes a system call that has to fail with an errno.
func (p *Process) MustFail(want unix.Errno, number uintptr, args ...int) {
	p.t.Helper()
	if value, err := p.Call(number, args...); !errors.Is(err, want) {
		p.t.Errorf("system call %d%v returned %d, %v; want %s", number, args, value, err, unix.ErrnoName(want))
	}
}

// Marked returns the arguments of a call with a marker in the sixth, as the preloaded library makes it.
func Marked(marker int, args ...int) []int {
	all := []int{5: marker}
	copy(all, args)
	return all
}

// Buffer returns zeroed shared memory, and its address in the process.
func (p *Process) Buffer(size int) (b []byte, addr int) {
	const alignment = 16
	start := p.used
	p.used += (size + alignment) &^ (alignment - 1)
	return p.memory[start : start+size], p.base + start
}

// String copies a string to the process, with a NUL after it, and returns its address.
func (p *Process) String(s string) int {
	b, addr := p.Buffer(len(s) + 1)
	copy(b, s)
	return addr
}

// Share copies a value to shared memory. It returns the copy, and its address in the process.
func Share[T any](p *Process, value T) (shared *T, addr int) {
	b, addr := p.Buffer(int(unsafe.Sizeof(value)))
	shared = (*T)(unsafe.Pointer(&b[0]))
	*shared = value
	return shared, addr
}

// Open opens a path in the process.
func (p *Process) Open(path string, flags int) (int, error) {
	p.t.Helper()
	return p.Call(unix.SYS_OPENAT, unix.AT_FDCWD, p.String(path), flags)
}

// MustOpen opens a path that has to be there.
func (p *Process) MustOpen(path string, flags int) int {
	p.t.Helper()
	fd, err := p.Open(path, flags)
	if err != nil {
		p.t.Fatalf("open %s: %v", path, err)
	}
	return fd
}

// Read makes one read of at most a page.
func (p *Process) Read(fd int) string {
	p.t.Helper()
	b, addr := p.Buffer(4096)
	return string(b[:p.Must(unix.SYS_READ, fd, addr, len(b))])
}

// LowestFreeFD returns the number that the process's next ordinary descriptor would get.
func (p *Process) LowestFreeFD() int {
	p.t.Helper()
	fd := p.Must(unix.SYS_DUP, 0)
	p.Must(unix.SYS_CLOSE, fd)
	return fd
}

// CloseOnExec reports whether a descriptor has FD_CLOEXEC.
func (p *Process) CloseOnExec(fd int) bool {
	p.t.Helper()
	return p.Must(unix.SYS_FCNTL, fd, unix.F_GETFD)&unix.FD_CLOEXEC != 0
}

// Eventually waits until a condition holds, and fails the test if it never does.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
