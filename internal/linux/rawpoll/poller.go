//go:build linux

package rawpoll

import (
	"encoding/binary"
	"errors"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Poller is a thread that reads descriptors under a lock. Sources that share the lock do better on one thread than
// on several, which would preempt and wake each other. The thread exists while a descriptor is watched.
//
// Its methods need the lock held. It is always the same one.
type Poller struct {
	// TellsRuntime makes it wait in the ordinary way, for a process that has no processor to spare for it.
	TellsRuntime bool

	current *pollSet // nil while nothing is watched
}

// pollSet is what one thread watches.
type pollSet struct {
	epoll   int
	stop    int // an eventfd
	readers map[int32]func()
}

func newPollSet() (*pollSet, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, errors.Join(err, unix.Close(epoll))
	}
	s := &pollSet{epoll: epoll, stop: stop, readers: map[int32]func(){}}
	if err := s.add(stop); err != nil {
		return nil, errors.Join(err, unix.Close(epoll), unix.Close(stop))
	}
	return s, nil
}

func (s *pollSet) add(fd int) error {
	return unix.EpollCtl(s.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}

// Watch has read called whenever a descriptor is readable. That must not block if there is nothing to read after all.
func (p *Poller) Watch(fd int, lock sync.Locker, read func()) error {
	if p.current == nil {
		set, err := newPollSet()
		if err != nil {
			return err
		}
		p.current = set
		go p.serve(set, lock)
	}
	p.current.readers[int32(fd)] = read
	err := p.current.add(fd)
	if err != nil {
		p.Forget(fd)
	}
	return err
}

// Forget stops watching a descriptor, if it is watched. It can be closed at once.
func (p *Poller) Forget(fd int) {
	s := p.current
	if s == nil {
		return
	}
	delete(s.readers, int32(fd))
	_ = unix.EpollCtl(s.epoll, unix.EPOLL_CTL_DEL, fd, nil) // it may not be there
	if len(s.readers) == 0 {
		Write(s.stop, binary.NativeEndian.AppendUint64(nil, 1))
		p.current = nil
	}
}

func (p *Poller) serve(s *pollSet, lock sync.Locker) {
	defer unix.Close(s.epoll)
	defer unix.Close(s.stop)
	runtime.LockOSThread()
	ShortenTimeSlice()
	var events [8]unix.EpollEvent
	for isWatching := true; isWatching; {
		n := p.await(s.epoll, events[:])
		lock.Lock()
		for _, e := range events[:n] {
			if read := s.readers[e.Fd]; read != nil {
				read()
			}
		}
		isWatching = len(s.readers) > 0
		lock.Unlock()
	}
}

// await is [Wait] for an epoll instance. It returns the number of events, which is 0 after a signal.
func (p *Poller) await(epoll int, events []unix.EpollEvent) int {
	if !p.TellsRuntime {
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
			uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), uintptr(linger.Milliseconds()), 0, 0)
		if errno == 0 && n > 0 {
			return int(n)
		}
	}
	n, _ := unix.EpollWait(epoll, events, -1)
	return max(n, 0)
}
