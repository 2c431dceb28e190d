//go:build linux

package rawpoll

import (
	"errors"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func newPipe(t *testing.T) (reader, writer int) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(unix.Close(ends[0]), unix.Close(ends[1])) })
	return ends[0], ends[1]
}

func TestWaitReturnsOnlyWithAnEvent(t *testing.T) {
	for _, delay := range []time.Duration{0, 4 * linger} {
		idle, _ := newPipe(t)
		reader, writer := newPipe(t)
		time.AfterFunc(delay, func() { Write(writer, []byte("x")) })
		fds := []unix.PollFd{{Fd: int32(idle), Events: unix.POLLIN}, {Fd: int32(reader), Events: unix.POLLIN}}
		err := Wait(fds)
		if err != nil || fds[0].Revents != 0 || fds[1].Revents != unix.POLLIN {
			t.Fatalf("for a write after %v, got %+v, %v", delay, fds, err)
		}
	}
}

func TestTransfers(t *testing.T) {
	reader, writer := newPipe(t)
	b := make([]byte, 8)
	if n := Read(reader, b); n != 0 {
		t.Errorf("an empty pipe gave %d", n)
	}
	if n := Write(reader, b); n != 0 {
		t.Errorf("the wrong end took %d", n)
	}
	if _, errno := Vector(unix.SYS_READV, reader, b[:1], b[1:]); errno != unix.EAGAIN {
		t.Errorf("readv of an empty pipe gave %v", errno)
	}
	if n, errno := Vector(unix.SYS_WRITEV, writer, []byte("ab"), []byte("cde")); n != 5 || errno != 0 {
		t.Errorf("writev gave %d, %v", n, errno)
	}
	if got := string(b[:Read(reader, b)]); got != "abcde" {
		t.Errorf("read %q", got)
	}
}

func TestEpollDoesNotWait(t *testing.T) {
	reader, writer := newPipe(t)
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(epoll)
	interest := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(reader)}
	if err := unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, reader, &interest); err != nil {
		t.Fatal(err)
	}
	events := make([]unix.EpollEvent, 4)
	if n := EpollEvents(epoll, events); n != 0 {
		t.Errorf("an empty pipe has %d events", n)
	}
	Write(writer, []byte("x"))
	if n := EpollEvents(epoll, events); n != 1 || events[0] != interest {
		t.Errorf("got %+v", events[:n])
	}
}

func TestAPollerReadsWhatIsWatchedUnderItsLock(t *testing.T) {
	var lock sync.Mutex
	for _, p := range []*Poller{{}, {TellsRuntime: true}} {
		for range 2 { // the second time is on a new thread
			forgotten, forgottenWriter := newPipe(t)
			reader, writer := newPipe(t)
			wasLocked := make(chan bool, 1)
			lock.Lock()
			err := errors.Join(
				p.Watch(forgotten, &lock, func() { t.Error("a forgotten descriptor is read") }),
				p.Watch(reader, &lock, func() {
					p.Forget(reader)
					wasLocked <- !lock.TryLock()
				}))
			Write(forgottenWriter, []byte("x"))
			Write(writer, []byte("x"))
			p.Forget(forgotten)
			lock.Unlock()
			if err != nil || !<-wasLocked {
				t.Fatalf("the reader has run without the lock, or: %v", err)
			}
		}
	}
}

func TestOwnThreadsAreUsedOnceAndAreNeverTheMainOne(t *testing.T) {
	used := map[int]bool{unix.Getpid(): true}
	for range 50 {
		var thread int
		err := OnOwnThread(func() error {
			thread = unix.Gettid()
			return unix.EXDEV
		})
		if used[thread] || !errors.Is(err, unix.EXDEV) {
			t.Fatalf("thread %d, of process %d, returned %v", thread, unix.Getpid(), err)
		}
		used[thread] = true
	}
}
