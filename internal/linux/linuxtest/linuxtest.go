//go:build linux

// Package linuxtest runs C programs under a kernel.Kernel that lives in a test's own process, as
// `verbena run` does under its own. The test can then look into the fabric while they run.
package linuxtest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/preload"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// Compile builds a libibverbs program from one C file, and returns its path.
func Compile(t *testing.T, source string, flags ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), strings.TrimSuffix(filepath.Base(source), ".c"))
	cc := exec.Command("cc", "-D_GNU_SOURCE", "-O2", "-Wall", "-Wextra", "-Werror",
		source, "-libverbs", "-o", program)
	cc.Args = append(cc.Args, flags...)
	if output, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v (scripts/test installs what the tests need)\n%s", err, output)
	}
	return program
}

// Process describes a process to start.
type Process struct {
	Argv  []string
	Env   []string   // beside LD_PRELOAD
	Files []*os.File // its descriptors, from 0 up
}

// Start starts processes with the preloaded library, and returns their ids. The kernel serves them
// until the test ends, and is then closed. The caller must end the processes before that.
func Start(t *testing.T, k *kernel.Kernel, processes ...Process) (pids []int) {
	t.Helper()
	library, err := preload.Library()
	if err != nil {
		t.Fatal(err)
	}
	// The kernel's threads keep their Ps while they wait, so `verbena run` adds as many.
	procs := runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + rawpoll.Threads)
	t.Cleanup(func() { runtime.GOMAXPROCS(procs) })

	var listener *seccomp.Listener
	served := make(chan error)
	err = rawpoll.OnOwnThread(func() (err error) {
		listener, err = seccomp.Install(k.FilterOptions())
		if err != nil {
			return err
		}
		go func() { served <- listener.Serve(k.Handle) }()
		for _, p := range processes {
			pid, err := p.start(library)
			if err != nil {
				return err
			}
			pids = append(pids, pid)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		listener.Stop()
		serveErr := <-served
		if err := errors.Join(serveErr, listener.Close(), k.Close()); err != nil {
			t.Error(err)
		}
	})
	return pids
}

func (p Process) start(library string) (pid int, err error) {
	attr := syscall.ProcAttr{Env: append([]string{"LD_PRELOAD=" + library}, p.Env...)}
	for _, file := range p.Files {
		attr.Files = append(attr.Files, file.Fd())
	}
	return syscall.ForkExec(p.Argv[0], p.Argv, &attr)
}

// Pipe returns a pipe whose ends block, and last as long as the test.
func Pipe(t *testing.T) (reader, writer *os.File) {
	t.Helper()
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		t.Fatal(err)
	}
	reader = os.NewFile(uintptr(ends[0]), "reader")
	writer = os.NewFile(uintptr(ends[1]), "writer")
	t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	return reader, writer
}

// Seeds returns the seeds that a test should try: VERBENA_TEST_SEEDS of them, or else the usual
// number, from VERBENA_TEST_SEED or 1 on. With -short there are at most five.
func Seeds(t *testing.T, usual int) []int {
	t.Helper()
	first := setting(t, "VERBENA_TEST_SEED", 1)
	count := setting(t, "VERBENA_TEST_SEEDS", usual)
	if testing.Short() {
		count = min(count, 5)
	}
	var seeds []int
	for i := range count {
		seeds = append(seeds, first+i)
	}
	return seeds
}

// TimeLimit returns the time after which a test gives up on a program: the usual one, multiplied
// by VERBENA_TEST_SLOWDOWN, which is for emulated machines.
func TimeLimit(t *testing.T, usual time.Duration) time.Duration {
	t.Helper()
	return usual * time.Duration(setting(t, "VERBENA_TEST_SLOWDOWN", 1))
}

func setting(t *testing.T, name string, usual int) int {
	t.Helper()
	text := os.Getenv(name)
	if text == "" {
		return usual
	}
	value, err := strconv.Atoi(text)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}
