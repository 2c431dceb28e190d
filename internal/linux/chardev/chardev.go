//go:build linux

// Package chardev serves the character devices that programs read and write: umadN, issmN and
// rdma_cm. It is to them what the VFS is to a Linux driver, and a [Device] is the driver's
// file_operations.
//
// The file that a program really holds is a pipe. That makes poll and epoll work, and its last
// close can be noticed. The program's reads, writes and ioctls are caught by seccomp and go to the
// Device; one that has to block is put on a wait queue.
//
// Start reading at [Server.Open] and [File.Serve]. Everything here needs the fabric's Loop held.
package chardev

import (
	"errors"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/closewatch"
	"github.com/verbena-ib/verbena/internal/linux/lifeline"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/mem"
)

// Caller is the thread that makes a call, and its memory.
type Caller struct {
	Thread procmem.Thread
	Memory mem.Space
}

// Device is the driver's side of one open file. Its methods never block: they return EAGAIN if
// the call would have to, and are then called again.
type Device interface {
	Read(c Caller, to ib.Addr, size int) (int, error)
	Write(c Caller, from ib.Addr, size int) (int, error)
	Ioctl(c Caller, request uint32, arg ib.Addr) error
	Close()
}

// Opener is a driver's open method. It too returns EAGAIN to block.
type Opener func(pid int, queue ReadQueue) (Device, error)

// Server holds the open files of one fabric.
type Server struct {
	net          *fabric.Network
	closeWatcher *closewatch.Watcher
	lifelines    *lifeline.Set
	files        map[procmem.FileID]*File
	blocked      waitQueue
}

// NewServer returns a server with nothing open.
func NewServer(net *fabric.Network, watcher *closewatch.Watcher, lifelines *lifeline.Set) *Server {
	s := &Server{
		net:          net,
		closeWatcher: watcher,
		lifelines:    lifelines,
		files:        map[procmem.FileID]*File{},
	}
	s.blocked.timer = net.NewTimer(s.blocked.tick)
	return s
}

// File is an open character device: what Linux calls an open file description.
type File struct {
	Device Device
	Number abi.DeviceNumber

	server *Server
	pid    int            // of the process that has opened it
	untie  func()         // releases that process's lifeline
	id     procmem.FileID // of the pipe
	pipe   pipe
	watch  closewatch.Watch
	closed bool

	// This is the state of its readQueue.
	readable bool // the device has more to read than it has posted
	hasToken bool // the token has been put in the pipe
	posted   int  // packets, since the pipe was last seen empty
}

// Open answers an open, at once or when the device can be had. The kind tells the preloaded
// library whether the device posts packets, as umadN does.
func (s *Server) Open(call *seccomp.Call, kind seccomp.Kind, number abi.DeviceNumber, flags int, open Opener) {
	s.try(&blockingCall{
		call:     call,
		mayBlock: func() bool { return flags&unix.O_NONBLOCK == 0 },
		run: func() (int, error) {
			s.closeWatcher.Reap() // the device's last holder may just have closed it
			f := &File{
				Number: number,
				server: s,
				pid:    int(call.Thread),
				untie:  func() {},
				pipe:   pipe{fd: -1},
			}
			fd, err := f.open(call, kind, flags, open)
			if err != nil {
				f.close()
			}
			return fd, f.logRefusal(call.Thread.Explain(err))
		},
	})
}

// open makes the pipe and the Device, and returns the caller's descriptor. If it fails, close
// undoes as much as it has done.
func (f *File) open(call *seccomp.Call, kind seccomp.Kind, flags int, open Opener) (int, error) {
	pid, err := call.Thread.PID()
	if err != nil {
		return 0, err
	}
	f.pid = pid
	untie, err := f.server.lifelines.Tie(pid)
	if err != nil {
		return 0, err
	}
	f.untie = untie

	if err := f.pipe.open(kind); err != nil {
		return 0, err
	}
	f.id, err = procmem.IDOf(f.pipe.fd)
	if err != nil {
		return 0, err
	}
	device, err := open(f.pid, (*readQueue)(f))
	if err != nil {
		return 0, err
	}
	f.Device = device
	f.server.files[f.id] = f

	// The program gets an open file description of its own, with its own flags and last close.
	path := procmem.PathOf(f.pipe.fd)
	f.watch, err = f.server.closeWatcher.Add(path, f.close)
	if err != nil {
		return 0, err
	}
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC|flags&unix.O_NONBLOCK, 0)
	if err != nil {
		return 0, os.NewSyscallError("reopen a pipe", err)
	}
	defer unix.Close(fd)
	return call.AddFDIn(fd, call.FDRanges().CharDevs, flags)
}

// File returns the open device whose pipe has an id, or nil.
func (s *Server) File(id procmem.FileID) *File { return s.files[id] }

// DeviceOf returns the device behind one of a caller's descriptors, or nil.
func (s *Server) DeviceOf(c Caller, fd int) Device {
	id, _ := c.Thread.File(fd) // no device has the zero id
	if f := s.files[id]; f != nil {
		return f.Device
	}
	return nil
}

// Serve answers a read, a write or an ioctl, at once or when it no longer has to block.
func (f *File) Serve(call *seccomp.Call) {
	f.server.try(&blockingCall{
		call:     call,
		file:     f,
		mayBlock: func() bool { return mayBlock(call) },
		run: func() (int, error) {
			n, err := f.dispatch(call)
			return n, f.logRefusal(err)
		},
	})
}

func (f *File) dispatch(call *seccomp.Call) (int, error) {
	caller := Caller{Thread: call.Thread, Memory: call.Thread}
	buffer := call.Args[1].Addr()
	size := int(min(call.Args[2], math.MaxInt32))
	switch {
	case f.closed: // by another thread, which in Linux leaves this one blocked
		return 0, unix.EAGAIN
	case call.Op == seccomp.Read:
		return f.Device.Read(caller, buffer, size)
	case call.Op == seccomp.Write:
		return f.Device.Write(caller, buffer, size)
	default:
		return 0, f.Device.Ioctl(caller, uint32(call.Args[1]), call.Args[2].Addr())
	}
}

// logRefusal records the cause of an error, and returns the error. A bare errno has none, and is
// an ordinary answer, as is any EAGAIN.
func (f *File) logRefusal(err error) error {
	_, bare := err.(unix.Errno) //nolint:errorlint // a wrapped errno has a cause
	if err != nil && !bare && !errors.Is(err, unix.EAGAIN) {
		f.server.net.Causes.Addf("pid %d: %v (%s)", f.pid, err, unix.ErrnoName(cause.Errno(err)))
	}
	return err
}

func (f *File) close() {
	f.closed = true
	if f.Device != nil {
		f.Device.Close()
	}
	f.server.closeWatcher.Remove(f.watch)
	delete(f.server.files, f.id)
	f.pipe.close()
	f.untie()
}

// Close frees every device.
func (s *Server) Close() {
	for _, f := range s.files {
		f.close()
	}
	s.blocked.timer.Stop()
	s.blocked.calls = nil
}
