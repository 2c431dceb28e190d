//go:build linux

package chardev

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/closewatch"
	"github.com/verbena-ib/verbena/internal/linux/lifeline"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/seccomp/seccomptest"
	"github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func TestMain(m *testing.M) { seccomptest.Main(m) }

const devicePath = "/chardev-test/echo"

// echo is a device whose reads return what has been written, one message at a time.
type echo struct {
	queue    ReadQueue
	pid      int
	messages []string
	closes   int
}

func (e *echo) add(message string) {
	e.messages = append(e.messages, message)
	e.queue.SetReadable(true)
}

func (e *echo) Read(c Caller, to ib.Addr, _ int) (int, error) {
	if len(e.messages) == 0 {
		return 0, unix.EAGAIN
	}
	message := e.messages[0]
	e.messages = e.messages[1:]
	e.queue.SetReadable(len(e.messages) > 0)
	return len(message), c.CopyOut([]byte(message), to)
}

func (e *echo) Write(c Caller, from ib.Addr, size int) (int, error) {
	b := make([]byte, size)
	if err := c.CopyIn(b, from); err != nil {
		return 0, err
	}
	e.add(string(b))
	return size, nil
}

// Ioctl stores its request.
func (e *echo) Ioctl(c Caller, request uint32, arg ib.Addr) error {
	if arg == 0 {
		return unix.ENOTTY
	}
	return c.CopyOut(abi.Encode(request), arg)
}

func (e *echo) Close() { e.closes++ }

// rig is a Server with echo devices, and a process that uses them. Its fields are under the Loop.
type rig struct {
	*seccomptest.Process
	t       *testing.T
	fabric  *fabrictest.Fabric
	server  *Server
	device  *echo // the last that was opened
	openErr error // if set, what the next opens return
}

func start(t *testing.T) *rig {
	r := &rig{t: t, fabric: fabrictest.FromYAML(t, fabrictest.Ring)}
	net := r.fabric.Net
	watcher := closewatch.New(&net.Loop)
	r.server = NewServer(net, watcher, new(lifeline.Set))
	t.Cleanup(func() {
		net.Do(r.server.Close)
		watcher.Close()
	})
	r.Process = seccomptest.Start(t, func(call *seccomp.Call) { net.Do(func() { r.handle(call) }) })
	return r
}

func (r *rig) handle(call *seccomp.Call) {
	switch call.Op {
	case seccomp.Open:
		if path, _ := call.Thread.ReadString(call.Args[1].Addr()); path == devicePath {
			r.server.Open(call, seccomp.KindCharDev, abi.CMNumber(), call.Args[2].Int(), r.openEcho)
			return
		}
	case seccomp.Read, seccomp.Write, seccomp.Ioctl:
		id, _ := call.Thread.File(call.Args[0].Int())
		if f := r.server.File(id); f != nil {
			f.Serve(call)
			return
		}
	default:
	}
	call.Continue()
}

func (r *rig) openEcho(pid int, queue ReadQueue) (Device, error) {
	if r.openErr != nil {
		return nil, r.openErr
	}
	r.device = &echo{queue: queue, pid: pid}
	return r.device, nil
}

func (r *rig) do(f func()) { r.fabric.Net.Do(f) }

// await waits for a condition that needs the Loop.
func (r *rig) await(what string, holds func() bool) {
	r.t.Helper()
	seccomptest.Eventually(r.t, what, func() (held bool) {
		r.do(func() { held = holds() })
		return held
	})
}

func (r *rig) awaitBlocked(count int) {
	r.t.Helper()
	r.await(fmt.Sprint(count, " calls are blocked"), func() bool { return len(r.server.blocked.calls) == count })
}

// beginRead starts a read, and waits until it is blocked. It returns the read's buffer.
func (r *rig) beginRead(fd int) []byte {
	b, addr := r.Buffer(MaxPosted)
	r.Begin(unix.SYS_READ, fd, addr, len(b))
	r.awaitBlocked(1)
	return b
}

func (r *rig) write(fd int, message string) {
	r.t.Helper()
	if n := r.Must(unix.SYS_WRITE, fd, r.String(message), len(message)); n != len(message) {
		r.t.Errorf("writing %q returned %d", message, n)
	}
}

// readPipe reads as the preloaded library does, without being caught.
func (r *rig) readPipe(fd int) string {
	b, addr := r.Buffer(MaxPosted)
	return string(b[:r.Must(unix.SYS_READ, seccomptest.Marked(seccomp.PassMarker, fd, addr, len(b))...)])
}

func (r *rig) wantReadable(fd int, want bool) {
	r.t.Helper()
	poll, addr := seccomptest.Share(r.Process, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	_, now := seccomptest.Share(r.Process, unix.Timespec{})
	r.Must(unix.SYS_PPOLL, addr, 1, now)
	if poll.Revents&^unix.POLLIN != 0 || (poll.Revents != 0) != want {
		r.t.Errorf("poll gives %#x, want readable: %v", poll.Revents, want)
	}
}

func (r *rig) wantCloses(want int) {
	r.t.Helper()
	r.do(func() {
		r.server.closeWatcher.Reap()
		if r.device.closes != want || len(r.server.files) != 1-want {
			r.t.Errorf("after %d closes, %d files are open; want %d closes",
				r.device.closes, len(r.server.files), want)
		}
	})
}

func TestOpenGivesAMarkedPipeAtAReservedNumber(t *testing.T) {
	r := start(t)
	fd := r.MustOpen(devicePath, unix.O_RDWR|unix.O_CLOEXEC)
	mode, _ := r.Thread.FileMode(fd)
	if !r.FDRanges.CharDevs.Has(fd) || seccomp.KindOf(mode) != seccomp.KindCharDev || !r.CloseOnExec(fd) {
		t.Errorf("got descriptor %d, of mode %#o", fd, mode)
	}
	r.do(func() {
		caller := Caller{Thread: r.Thread}
		if r.server.DeviceOf(caller, fd) != r.device || r.server.DeviceOf(caller, 0) != nil {
			t.Error("the device is not found by its descriptor alone")
		}
		if r.device.pid != r.PID {
			t.Errorf("it was opened for process %d, want %d", r.device.pid, r.PID)
		}
	})
}

func TestCallsReachTheDeviceAndPollFollowsIt(t *testing.T) {
	r := start(t)
	fd := r.MustOpen(devicePath, unix.O_RDWR)
	r.wantReadable(fd, false)
	r.write(fd, "first")
	r.write(fd, "second")
	for _, want := range []string{"first", "second"} {
		r.wantReadable(fd, true)
		if got := r.Read(fd); got != want {
			t.Errorf("read %q, want %q", got, want)
		}
	}
	r.wantReadable(fd, false)

	request, addr := seccomptest.Share(r.Process, uint32(0))
	r.Must(unix.SYS_IOCTL, fd, abi.RegisterAgent, addr)
	if *request != abi.RegisterAgent {
		t.Errorf("the device got the ioctl %#x", *request)
	}
}

func TestOnlyRefusalsLeaveACause(t *testing.T) {
	r := start(t)
	fd := r.MustOpen(devicePath, unix.O_RDWR|unix.O_NONBLOCK)
	r.MustFail(unix.ENOTTY, unix.SYS_IOCTL, fd, abi.RegisterAgent, 0)
	r.MustFail(unix.EAGAIN, unix.SYS_READ, fd, r.String("x"), 1)
	r.fabric.WantQuiet()

	r.MustFail(unix.EFAULT, unix.SYS_WRITE, fd, 0, 1)
	r.fabric.WantCause(fmt.Sprintf("pid %d: reach the program's memory", r.PID))
}

func TestAReadBlocksUnlessTheFileIsNonBlockingNow(t *testing.T) {
	r := start(t)
	fd := r.MustOpen(devicePath, unix.O_RDWR|unix.O_NONBLOCK)
	r.Must(unix.SYS_FCNTL, fd, unix.F_SETFL, 0)
	b := r.beginRead(fd)
	r.do(func() {
		if r.device.queue.Post([]byte("late")) {
			t.Error("a packet was posted past a blocked read")
		}
		r.device.add("late")
	})
	if n, err := r.Finish(); string(b[:n]) != "late" {
		t.Errorf("read %q, %v", b[:n], err)
	}
	r.wantReadable(fd, false)

	r.Must(unix.SYS_FCNTL, fd, unix.F_SETFL, unix.O_NONBLOCK)
	r.MustFail(unix.EAGAIN, unix.SYS_READ, fd, r.String("x"), 1)
}

func TestASignalRestartsOrInterruptsABlockedRead(t *testing.T) {
	r := start(t)
	fd := r.MustOpen(devicePath, unix.O_RDWR)
	signal := func() {
		if err := unix.Tgkill(r.PID, int(r.Thread), unix.SIGUSR1); err != nil {
			t.Fatal(err)
		}
	}

	// Go's runtime handles the signal, with SA_RESTART.
	b := r.beginRead(fd)
	var first *blockingCall
	r.do(func() { first = r.server.blocked.calls[0] })
	signal()
	r.await("the read has been restarted", func() bool {
		calls := r.server.blocked.calls
		return len(calls) == 1 && calls[0] != first
	})
	r.do(func() { r.device.add("late") })
	if n, err := r.Finish(); string(b[:n]) != "late" {
		t.Errorf("the restarted read gave %q, %v", b[:n], err)
	}

	const saRestart, sigsetSize = 0x10000000, 8
	action, addr := seccomptest.Share(r.Process, struct{ handler, flags, restorer, mask uint64 }{})
	r.Must(unix.SYS_RT_SIGACTION, int(unix.SIGUSR1), 0, addr, sigsetSize)
	action.flags &^= saRestart
	r.Must(unix.SYS_RT_SIGACTION, int(unix.SIGUSR1), addr, 0, sigsetSize)
	r.beginRead(fd)
	signal()
	if _, err := r.Finish(); !errors.Is(err, unix.EINTR) {
		t.Errorf("without SA_RESTART the read gave %v", err)
	}
}

func TestAnOpenBlocksUntilTheDeviceIsFree(t *testing.T) {
	r := start(t)
	r.do(func() { r.openErr = unix.EAGAIN })
	if _, err := r.Open(devicePath, unix.O_RDWR|unix.O_NONBLOCK); !errors.Is(err, unix.EAGAIN) {
		t.Errorf("a non-blocking open gave %v", err)
	}
	r.Begin(unix.SYS_OPENAT, unix.AT_FDCWD, r.String(devicePath), unix.O_RDWR)
	r.awaitBlocked(1)
	r.do(func() { r.openErr = nil })
	if fd, err := r.Finish(); !r.FDRanges.CharDevs.Has(fd) {
		t.Errorf("the open gave %d, %v", fd, err)
	}
}

func TestAnOpenThatFailsLeavesOnlyItsCause(t *testing.T) {
	r := start(t)
	_, limit := seccomptest.Share(r.Process, unix.Rlimit{Cur: 10, Max: 10})
	r.Must(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, limit, 0)
	if _, err := r.Open(devicePath, unix.O_RDWR); !errors.Is(err, unix.EMFILE) {
		t.Errorf("without a free number, the open gave %v", err)
	}
	r.fabric.WantCause("below its hard limit of 10")
	r.wantCloses(1)

	openFiles := func() int { return len(fabrictest.Must(os.ReadDir("/proc/self/fd"))) }
	before := openFiles()
	r.do(func() { r.openErr = cause.Refuse("open", unix.ENXIO, "it has gone") })
	if _, err := r.Open(devicePath, unix.O_RDWR); !errors.Is(err, unix.ENXIO) {
		t.Errorf("the refused open gave %v", err)
	}
	r.fabric.WantCause("open: it has gone (ENXIO)")
	if after := openFiles(); after > before {
		t.Errorf("it has left %d descriptors open", after-before)
	}
}

func TestTheDeviceClosesWithItsLastDescriptor(t *testing.T) {
	r := start(t)
	fd := r.MustOpen(devicePath, unix.O_RDWR)
	duplicate := r.Must(unix.SYS_DUP, fd)
	r.Must(unix.SYS_CLOSE, fd)
	r.wantCloses(0)
	r.Must(unix.SYS_CLOSE, duplicate)
	r.wantCloses(1)
}

func TestDeathClosesTheDeviceAndEndsItsBlockedRead(t *testing.T) {
	r := start(t)
	r.beginRead(r.MustOpen(devicePath, unix.O_RDWR))
	r.Kill()
	r.wantCloses(1)
	r.awaitBlocked(0)
}

func TestPostedPacketsComeInOrderAndThenTheToken(t *testing.T) {
	r := start(t)
	fd := r.MustOpen(devicePath, unix.O_RDWR|unix.O_NONBLOCK)
	r.do(func() {
		q := r.device.queue
		if q.Post(make([]byte, MaxPosted+1)) {
			t.Error("a long packet was posted")
		}
		if !q.Post([]byte("one")) || !q.Post([]byte("two")) {
			t.Error("short packets were not posted")
		}
		r.device.add("three")
		if q.Post([]byte("four")) {
			t.Error("a packet has overtaken the device's queue")
		}
	})
	for _, want := range []string{"one", "two", "\x00"} {
		if got := r.readPipe(fd); got != want {
			t.Errorf("the pipe has %q, want %q", got, want)
		}
	}
}

func TestAFullPipeHasRoomForTheTokenAndTakesMoreOnceItIsRead(t *testing.T) {
	r := start(t)
	fd := r.MustOpen(devicePath, unix.O_RDWR|unix.O_NONBLOCK)
	fill := func() (posted int) {
		r.do(func() {
			for r.device.queue.Post([]byte("packet")) {
				posted++
			}
		})
		return posted
	}
	room := fill()
	for range room {
		r.readPipe(fd)
	}
	if again := fill(); room == 0 || again != room {
		t.Fatalf("the pipe took %d packets, and then %d", room, again)
	}
	r.do(func() { r.device.add("more") })
	for range room {
		r.readPipe(fd)
	}
	r.wantReadable(fd, true)
}

func TestUnreadPacketsAreTakenBack(t *testing.T) {
	r := start(t)
	fd := r.MustOpen(devicePath, unix.O_RDWR|unix.O_NONBLOCK)
	r.do(func() {
		for _, packet := range strings.Fields("one two three") {
			r.device.queue.Post([]byte(packet))
		}
	})
	r.readPipe(fd)
	r.do(func() {
		got := r.device.queue.TakeBack()
		want := [][]byte{[]byte("two"), []byte("three")}
		if !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("took back %q", got)
		}
	})
	r.wantReadable(fd, false)

	r.do(func() {
		r.device.queue.Post([]byte("lost"))
		r.device.queue.Fail()
	})
	if got := r.readPipe(fd); got != "\x00" {
		t.Errorf("the pipe of a failed device has %q, want the token", got)
	}
}
