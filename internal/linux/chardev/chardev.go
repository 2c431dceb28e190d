//go:build linux

// Package chardev serves the devices that programs read and write, such as umadN.
// A program holds a pipe, which makes poll and epoll work and whose last close
// shows; its reads and writes are caught. Methods need
// the fabric's Loop held.
package chardev

import (
	"errors"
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

// Caller is who makes a call.
type Caller struct {
	Thread procmem.Thread
	Memory mem.Space
}

// Device is what is behind an open file. EAGAIN says that a call would have to wait.
type Device interface {
	Read(c Caller, to ib.Addr, size int) (int, error)
	Write(c Caller, from ib.Addr, size int) (int, error)
	Ioctl(c Caller, request uint32, arg ib.Addr) error
	Close()
}

// Opener makes the device for a process.
type Opener func(pid int, out Outlet) (Device, error)

// Server holds the open files of one fabric.
type Server struct {
	net          *fabric.Network
	closeWatcher *closewatch.Watcher
	lifelines    *lifeline.Set
	files        map[procmem.FileID]*File
	waitQueue
}

// NewServer returns a server with nothing open.
func NewServer(net *fabric.Network, watcher *closewatch.Watcher, lifelines *lifeline.Set) *Server {
	s := &Server{net: net, closeWatcher: watcher, lifelines: lifelines, files: map[procmem.FileID]*File{}}
	s.timer = net.NewTimer(s.tick)
	return s
}

// File is an open device.
type File struct {
	Device Device
	Number abi.DeviceNumber

	server   *Server
	pid      int
	untie    func() // from its lifeline
	id       procmem.FileID
	pipe     pipe
	watch    closewatch.Watch
	readable bool
	shown    bool // the token has been put in the pipe
	posted   int  // packets, since the pipe was last seen empty
	closed   bool
}

// Open answers an open, at once or when the device can be had. A device that posts packets
// is of trap.KindMADs, and any other of trap.KindStream.
func (s *Server) Open(call *seccomp.Call, kind seccomp.Kind, number abi.DeviceNumber, flags int, open Opener) {
	s.try(&blockingCall{
		call:    call,
		mayWait: func() bool { return flags&unix.O_NONBLOCK == 0 },
		run: func() (int, error) {
			s.closeWatcher.Reap()
			f := &File{Number: number, server: s, pid: int(call.Thread), untie: func() {}, pipe: pipe{fd: -1}}
			fd, err := f.open(call, kind, flags, open)
			if err != nil {
				f.close()
			}
			return fd, f.logRefusal(call.Thread.Explain(err))
		},
	})
}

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
	if f.id, err = procmem.IDOf(f.pipe.fd); err != nil {
		return 0, err
	}
	device, err := open(f.pid, (*readQueue)(f))
	if err != nil {
		return 0, err
	}
	f.Device = device
	f.server.files[f.id] = f
	path := procmem.PathOf(f.pipe.fd)
	if f.watch, err = f.server.closeWatcher.Add(path, f.close); err != nil {
		return 0, err
	}
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC|flags&unix.O_NONBLOCK, 0)
	if err != nil {
		return 0, os.NewSyscallError("reopen a pipe", err)
	}
	defer unix.Close(fd)
	return call.GiveIn(fd, call.FDRanges().CharDevs, flags)
}

// File returns the open device of an id, or nil.
func (s *Server) File(id procmem.FileID) *File { return s.files[id] }

// DeviceOf returns the device that a caller's descriptor is, or nil.
func (s *Server) DeviceOf(c Caller, fd int) Device {
	if id, _ := c.Thread.File(fd); s.files[id] != nil {
		return s.files[id].Device
	}
	return nil
}

// Serve answers a read, a write or an ioctl, at once or when it can be.
func (f *File) Serve(call *seccomp.Call) {
	c, at, size := Caller{call.Thread, call.Thread}, call.Args[1].Addr(), int(min(call.Args[2], 1<<31-1))
	f.server.try(&blockingCall{
		call: call, file: f,
		mayWait: func() bool { return call.Thread.Flags(call.Args[0].Int())&unix.O_NONBLOCK == 0 },
		run: func() (n int, err error) {
			switch {
			case f.closed: // by another thread, which in Linux leaves this one waiting
				err = unix.EAGAIN
			case call.Op == seccomp.Read:
				n, err = f.Device.Read(c, at, size)
			case call.Op == seccomp.Write:
				n, err = f.Device.Write(c, at, size)
			default:
				err = f.Device.Ioctl(c, uint32(call.Args[1]), call.Args[2].Addr())
			}
			return n, f.logRefusal(err)
		},
	})
}

// logRefusal keeps the cause of a refusal. Bare errnos are ordinary answers.
func (f *File) logRefusal(err error) error {
	if _, bare := err.(unix.Errno); err != nil && !bare && !errors.Is(err, unix.EAGAIN) { //nolint:errorlint // a wrapped errno has a cause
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
	s.timer.Stop()
	s.waiting = nil
}
