//go:build linux

package netns

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

// Hosts holds the namespaces of one fabric's hosts. One thread moves the packets of all of them,
// since what one interface sends usually makes another answer at once.
type Hosts struct {
	// KeepHostname leaves the machine's name to every host.
	KeepHostname bool

	net      *fabric.Network // nil until the first namespace is made
	spaces   map[*device.Host]*Space
	retired  map[*device.Host]*Space   // of each host, those that it had before its last crash
	byFile   map[procmem.FileID]*Space // by their network namespaces
	byCookie map[cookie]*Space         // likewise
	epoll    int
	stop     int              // an eventfd, which ends the thread's wait
	readers  map[int32]func() // what to call when a descriptor is readable
	done     sync.WaitGroup
	frame    []byte // for reading from TAP devices
}

// New returns a Hosts that has no namespaces yet.
func New() *Hosts {
	return &Hosts{
		spaces:   map[*device.Host]*Space{},
		retired:  map[*device.Host]*Space{},
		byFile:   map[procmem.FileID]*Space{},
		byCookie: map[cookie]*Space{},
		readers:  map[int32]func(){},
	}
}

// Space returns a host's namespaces, or nil if there are none. h may be nil.
func (h *Hosts) Space(host *device.Host) *Space {
	if h == nil {
		return nil
	}
	return h.spaces[host]
}

// StackOf returns a host's IP stack. It creates the host's namespaces the first time.
func (h *Hosts) StackOf(net *fabric.Network, host *device.Host) (ipoib.Stack, error) {
	if h.net == nil {
		if err := h.start(net); err != nil {
			return nil, err
		}
	}
	if h.spaces[host] == nil {
		s := &Space{hosts: h}
		if err := rawpoll.OnOwnThread(func() error { return s.create(host.Name) }); err != nil {
			s.close()
			return nil, fmt.Errorf("make a network namespace: %w", err)
		}
		h.spaces[host] = s
	}
	return h.spaces[host], nil
}

// Retire takes its namespaces from a host that has crashed, and has lost its interfaces. Sockets that linger
// in them can reach nobody, and the host gets new ones. They stay open until its next crash, since a call of
// one of its processes may still be being served. h may be nil.
func (h *Hosts) Retire(host *device.Host) {
	s := h.Space(host)
	if s == nil {
		return
	}
	if older := h.retired[host]; older != nil {
		older.close()
	}
	s.retired = true
	h.retired[host] = s
	delete(h.spaces, host)
	maps.DeleteFunc(h.byFile, func(_ procmem.FileID, other *Space) bool { return other == s })
	maps.DeleteFunc(h.byCookie, func(_ cookie, other *Space) bool { return other == s })
}

// Retired reports whether the namespaces' host has crashed.
func (s *Space) Retired() bool { return s.retired }

func (h *Hosts) start(net *fabric.Network) (err error) {
	h.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return err
	}
	h.stop, err = unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return errors.Join(err, unix.Close(h.epoll))
	}
	h.net = net
	h.done.Go(h.serve)
	return nil
}

// watch has read called, under the Loop, whenever a descriptor is readable.
func (h *Hosts) watch(fd int, read func()) error {
	h.readers[int32(fd)] = read
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}
	return unix.EpollCtl(h.epoll, unix.EPOLL_CTL_ADD, fd, &event)
}

// serve is the thread that moves the packets. It runs until Close is called.
func (h *Hosts) serve() {
	runtime.LockOSThread()
	fds := []unix.PollFd{
		{Fd: int32(h.epoll), Events: unix.POLLIN},
		{Fd: int32(h.stop), Events: unix.POLLIN},
	}
	stop := &fds[1]
	events := make([]unix.EpollEvent, 64)
	for {
		n := rawpoll.EpollEvents(h.epoll, events)
		if n == 0 {
			if err := rawpoll.Wait(fds); err != nil || stop.Revents != 0 {
				return
			}
		}
		h.net.Lock()
		for _, e := range events[:n] {
			if read := h.readers[e.Fd]; read != nil {
				read()
			}
		}
		h.net.Unlock()
	}
}

// Close frees the namespaces, whose interfaces must have been closed. It takes the Loop itself. h
// may be nil.
func (h *Hosts) Close() {
	if h == nil || h.net == nil {
		return
	}
	h.net.Do(func() {
		for _, s := range h.spaces {
			s.close()
		}
		for _, s := range h.retired {
			s.close()
		}
	})
	rawpoll.Write(h.stop, binary.NativeEndian.AppendUint64(nil, 1))
	h.done.Wait()
	_ = errors.Join(unix.Close(h.stop), unix.Close(h.epoll)) // nothing is buffered
}
