//go:build linux

package seccomp_test

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/seccomp/seccomptest"
)

func TestMain(m *testing.M) { seccomptest.Main(m) }

// servedPath is the one path whose calls the test answers itself.
const servedPath = "/seccomp-test/served"

type supervisor struct {
	*seccomptest.Process
	t     *testing.T
	calls chan *seccomp.Call
}

func start(t *testing.T) supervisor {
	calls := make(chan *seccomp.Call, 1)
	p := seccomptest.Start(t, func(call *seccomp.Call) {
		path, _ := call.Thread.ReadString(call.Args[1].Addr())
		if call.Op.HasPath() && path == servedPath {
			calls <- call
		} else {
			call.Continue()
		}
	})
	return supervisor{Process: p, t: t, calls: calls}
}

// beginOpen has the process open servedPath, and returns the call, in which it is blocked.
func (s supervisor) beginOpen(marker int) *seccomp.Call {
	s.t.Helper()
	s.Begin(unix.SYS_OPENAT, seccomptest.Marked(marker, unix.AT_FDCWD, s.String(servedPath), unix.O_RDWR)...)
	select {
	case call := <-s.calls:
		return call
	case <-time.After(30 * time.Second):
		s.t.Fatal("the open was not caught")
		return nil
	}
}

// open answers an open with what install makes of a new file, and checks that the process has that file.
func (s supervisor) open(marker int, install func(call *seccomp.Call, fd int) (int, error)) (int, error) {
	s.t.Helper()
	file, err := os.Create(s.t.TempDir() + "/file")
	if err != nil {
		s.t.Fatal(err)
	}
	defer file.Close()
	call := s.beginOpen(marker)
	call.Return(install(call, int(file.Fd())))
	number, err := s.Finish()
	if err != nil {
		return 0, err
	}
	want, _ := procmem.IDOf(int(file.Fd()))
	if got, _ := s.Thread.File(number); got != want {
		s.t.Errorf("descriptor %d is the file %v, want %v", number, got, want)
	}
	return number, nil
}

func (s supervisor) setFileLimit(soft, hard uint64) {
	_, limit := seccomptest.Share(s.Process, unix.Rlimit{Cur: soft, Max: hard})
	s.Must(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, limit, 0)
}

func lowest(call *seccomp.Call, fd int) (int, error) { return call.AddFD(fd, 0) }

func reserved(call *seccomp.Call, fd int) (int, error) {
	return call.AddFDIn(fd, call.FDRanges().CharDevs, unix.O_CLOEXEC)
}

func TestACaughtCallIsAnsweredOrContinued(t *testing.T) {
	s := start(t)
	call := s.beginOpen(0)
	if call.Op != seccomp.Open || call.Thread != s.Thread || call.Args[2] != unix.O_RDWR || call.FromLibrary {
		t.Errorf("the call is %+v", call)
	}
	call.Return(42, nil)
	if value, err := s.Finish(); value != 42 || err != nil {
		t.Errorf("the process got %d, %v", value, err)
	}

	s.beginOpen(0).Return(42, fmt.Errorf("wrapped: %w", cause.Refuse("open", unix.EXDEV, "a reason")))
	if _, err := s.Finish(); !errors.Is(err, unix.EXDEV) {
		t.Errorf("a refusal gave %v", err)
	}

	s.beginOpen(0).Continue()
	if _, err := s.Finish(); !errors.Is(err, unix.ENOENT) {
		t.Errorf("the kernel gave %v", err)
	}
}

func TestTheKernelObeysMarkers(t *testing.T) {
	s := start(t)
	passing := seccomptest.Marked(seccomp.PassMarker, unix.AT_FDCWD, s.String(servedPath))
	s.MustFail(unix.ENOENT, unix.SYS_OPENAT, passing...)

	probe := seccomptest.Marked(seccomp.ProbeMarker, s.FDRanges.CharDevs[0].First, unix.F_GETFD)
	answer := unix.Errno(seccomp.ProbeAnswer + seccomp.ProbeReserved)
	if seccomp.MachineHasAdapter() {
		answer += seccomp.ProbeRealAdapter
	}
	s.MustFail(answer, unix.SYS_FCNTL, probe...)
}

// If a signal withdrew a call that the supervisor has, a command could run twice.
func TestOnlyDeathEndsTheWaitOfAReceivedCall(t *testing.T) {
	s := start(t)
	call := s.beginOpen(0)
	if err := unix.Tgkill(s.PID, int(s.Thread), unix.SIGUSR1); err != nil {
		t.Fatal(err)
	}
	seccomptest.Eventually(t, "the signal has come", func() bool {
		return !call.Waiting() || s.Thread.Status(s.PID).State == 'D'
	})
	if !call.Waiting() {
		t.Fatal("a signal has withdrawn the call")
	}
	s.Kill()
	if call.Waiting() {
		t.Error("a dead process is waiting")
	}
}

func TestDescriptorsGetTheLowestOrAReservedNumber(t *testing.T) {
	s := start(t)
	want := s.LowestFreeFD()
	if fd, err := s.open(0, lowest); fd != want || err != nil || s.CloseOnExec(fd) {
		t.Errorf("an ordinary file got %d, %v; want %d, kept across exec", fd, err, want)
	}
	want = s.LowestFreeFD()
	if fd, err := s.open(seccomp.CatchMarker, reserved); fd != want || err != nil {
		t.Errorf("the library got %d, %v; want %d", fd, err, want)
	}
	previous := 0
	for range 2 {
		fd, err := s.open(0, reserved)
		if !s.FDRanges.CharDevs.Has(fd) || fd == previous || err != nil || !s.CloseOnExec(fd) {
			t.Errorf("a device got %d, %v; want a new one in %v, closed on exec", fd, err, s.FDRanges.CharDevs)
		}
		previous = fd
	}
}

func TestAReservedNumberMayLieAboveTheSoftLimit(t *testing.T) {
	s := start(t)
	want := unix.Rlimit{Cur: 20, Max: s.Thread.FileLimit().Max}
	s.setFileLimit(want.Cur, want.Max)
	if fd, err := s.open(0, reserved); !s.FDRanges.CharDevs.Has(fd) {
		t.Errorf("got %d, %v", fd, err)
	}
	if got := s.Thread.FileLimit(); got != want {
		t.Errorf("the limit is left at %v, want %v", got, want)
	}
}

func TestDescriptorsRunOut(t *testing.T) {
	s := start(t)
	limit := uint64(s.LowestFreeFD())
	s.setFileLimit(limit, limit)
	if _, err := s.open(0, lowest); !errors.Is(err, unix.EMFILE) {
		t.Errorf("the lowest number gave %v", err)
	}
	if _, err := s.open(0, reserved); !errors.Is(err, unix.EMFILE) {
		t.Errorf("a reserved number gave %v", err)
	}
}
