//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// asTarget, in the environment, makes this program the other process of a bare copy.
const asTarget = "VERBENA_BENCH_TARGET"

// holdBuffer prints the address of a buffer, and keeps it until its input ends.
func holdBuffer() {
	buffer := bytes.Repeat([]byte{1}, 1<<20)
	fmt.Println(uintptr(unsafe.Pointer(&buffer[0])))
	_, _ = io.Copy(io.Discard, os.Stdin)
	runtime.KeepAlive(buffer)
}

// peer is another process with a buffer.
type peer struct {
	pid    int
	memory *os.File
	addr   uintptr
}

// timeCall returns the time that a system call on another process takes.
func timeCall(call func(peer) unix.Errno) (seconds float64, err error) {
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = []string{asTarget + "=1"}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, in.Close(), cmd.Wait()) }()
	p := peer{pid: cmd.Process.Pid}
	if _, err := fmt.Fscan(out, &p.addr); err != nil {
		return 0, err
	}
	if p.memory, err = os.OpenFile(fmt.Sprintf("/proc/%d/mem", p.pid), os.O_RDWR, 0); err != nil {
		return 0, err
	}
	defer p.memory.Close()
	const batch = 100
	start, calls := time.Now(), 0
	for ; time.Since(start) < 500*time.Millisecond; calls += batch {
		for range batch {
			if errno := call(p); errno != 0 {
				return 0, errno
			}
		}
	}
	return time.Since(start).Seconds() / float64(calls), nil
}

func bareWriteRate() *figure {
	return &figure{name: "rate of bare pwrites, 2 B", unit: "million/s", measure: func() (float64, error) {
		microseconds, err := bareWrite(2).measure()
		return 1 / microseconds, err
	}}
}

func bareWrite(size int) *figure {
	data := bytes.Repeat([]byte{1}, size)
	return &figure{name: sized("bare pwrite", size), unit: "µs", measure: func() (float64, error) {
		seconds, err := timeCall(func(p peer) unix.Errno {
			_, _, errno := unix.RawSyscall6(unix.SYS_PWRITE64, p.memory.Fd(), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), p.addr, 0, 0)
			return errno
		})
		return seconds * 1e6, err
	}}
}

func bareCopy(size int) *figure {
	data := bytes.Repeat([]byte{1}, size)
	return &figure{name: sized("bare process_vm_writev", size), unit: "MiB/s", measure: func() (float64, error) {
		seconds, err := timeCall(func(p peer) unix.Errno {
			local, remote := unix.Iovec{Base: &data[0], Len: uint64(size)}, unix.RemoteIovec{Base: p.addr, Len: size}
			_, _, errno := unix.RawSyscall6(unix.SYS_PROCESS_VM_WRITEV, uintptr(p.pid), uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
			return errno
		})
		return float64(size) / (1 << 20) / seconds, err
	}}
}
