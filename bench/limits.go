//go:build linux

package main

// This file measures the limits of the machine: the bare system calls with which one process can
// write to another's memory.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// peerVariable, if it is set in the environment, makes this program call holdBuffer and exit.
const peerVariable = "VERBENA_BENCH_TARGET"

// holdBuffer prints the address of a buffer, and keeps the buffer until its input ends.
func holdBuffer() {
	buffer := filled(mib)
	fmt.Println(uintptr(unsafe.Pointer(&buffer[0])))
	_, _ = io.Copy(io.Discard, os.Stdin)
	runtime.KeepAlive(buffer)
}

// peer is another process, which runs holdBuffer.
type peer struct {
	pid int
	// memory is its /proc/PID/mem.
	memory *os.File
	// addr is the address of its buffer.
	addr uintptr
}

// timeCallOnPeer starts a peer, and returns the seconds that one system call on it takes.
func timeCallOnPeer(ctx context.Context, call func(peer) unix.Errno) (seconds float64, err error) {
	cmd := command(ctx, "/proc/self/exe")
	cmd.Env = []string{peerVariable + "=1"}
	input, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, input.Close(), explain(ctx, cmd, cmd.Wait())) }()

	p := peer{pid: cmd.Process.Pid}
	if _, err := fmt.Fscan(output, &p.addr); err != nil {
		return 0, err
	}
	p.memory, err = os.OpenFile(fmt.Sprintf("/proc/%d/mem", p.pid), os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer p.memory.Close()
	return timeCall(p, call)
}

// timeCall repeats a call for half a second, and returns the seconds that one takes.
func timeCall(p peer, call func(peer) unix.Errno) (float64, error) {
	const batch = 100 // calls between two looks at the clock
	calls := 0
	start := time.Now()
	for time.Since(start) < 500*time.Millisecond {
		for range batch {
			if errno := call(p); errno != 0 {
				return 0, errno
			}
		}
		calls += batch
	}
	return time.Since(start).Seconds() / float64(calls), nil
}

// bareWrite is the time of a pwrite to another process's /proc/PID/mem.
func bareWrite(size int) *figure {
	data := filled(size)
	pwrite := func(p peer) unix.Errno {
		_, _, errno := unix.RawSyscall6(unix.SYS_PWRITE64, p.memory.Fd(),
			uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), p.addr, 0, 0)
		return errno
	}
	measure := func(ctx context.Context) (float64, error) {
		seconds, err := timeCallOnPeer(ctx, pwrite)
		return seconds * 1e6, err
	}
	return &figure{name: withSize("bare pwrite", size), unit: "µs", measure: measure}
}

func bareWriteRate() *figure {
	measure := func(ctx context.Context) (float64, error) {
		microseconds, err := bareWrite(2).measure(ctx)
		return 1 / microseconds, err
	}
	return &figure{name: "rate of bare pwrites, 2 B", unit: "million/s", measure: measure}
}

// bareCopy is the bandwidth of process_vm_writev.
func bareCopy(size int) *figure {
	data := filled(size)
	writev := func(p peer) unix.Errno {
		local := unix.Iovec{Base: &data[0], Len: uint64(size)}
		remote := unix.RemoteIovec{Base: p.addr, Len: size}
		_, _, errno := unix.RawSyscall6(unix.SYS_PROCESS_VM_WRITEV, uintptr(p.pid),
			uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
		return errno
	}
	measure := func(ctx context.Context) (float64, error) {
		seconds, err := timeCallOnPeer(ctx, writev)
		return float64(size) / mib / seconds, err
	}
	return &figure{name: withSize("bare process_vm_writev", size), unit: "MiB/s", measure: measure}
}
