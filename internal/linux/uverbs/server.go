//go:build linux

// Package uverbs serves /dev/infiniband/uverbsN: its commands, its doorbells and
// its events. Unless they say otherwise, methods need the fabric's Loop held.
package uverbs

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/linux/closewatch"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/lifeline"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// Server holds the open uverbs devices of one fabric.
type Server struct {
	Direct *direct.Manager
	// Lifelines are those of the processes that have devices open.
	Lifelines lifeline.Set

	net            *fabric.Network
	commands       commandTable
	files          map[procmem.FileID]*File
	openers        map[int]*opener // by process id
	opened         uint32
	closeWatcher   *closewatch.Watcher
	channelWatcher channelWatcher
	bells          *doorbellWatcher // made for the first file
}

// NewServer returns a server with nothing open.
func NewServer(net *fabric.Network, watcher *closewatch.Watcher, allowDirect bool) *Server {
	return &Server{
		Direct: direct.NewManager(net, allowDirect),
		net:    net, closeWatcher: watcher, commands: newCommandTable(),
		files: map[procmem.FileID]*File{}, openers: map[int]*opener{},
	}
}

// Open opens a device for a caller, and returns its descriptor there.
func (s *Server) Open(call *seccomp.Call, device *device.Device, flags int) (int, error) {
	s.closeWatcher.Reap()
	s.channelWatcher.reap()
	f, err := s.newFile(call.Thread, device)
	if err != nil {
		return 0, err
	}
	number, err := s.install(call, f, flags)
	if err != nil {
		f.close()
	}
	return number, err
}

func (s *Server) install(call *seccomp.Call, f *File, flags int) (number int, err error) {
	if s.bells == nil {
		if s.bells, err = newDoorbellWatcher(s.net); err != nil {
			return 0, err
		}
		go growFileTable()
	}
	if err := s.bells.add(f); err != nil {
		return 0, err
	}
	if f.closeWatch, err = s.closeWatcher.Add(f.arena.Path(), f.close); err != nil {
		return 0, err
	}
	fd, err := f.arena.Reopen()
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	// This fails if the caller has died, and so if its id has been reused.
	return call.GiveIn(fd, call.FDRanges().Devices, flags)
}

// growFileTable makes room for thousands of descriptors at once. Linux otherwise doubles the
// table as it fills, and each time holds up the thread, and so the Loop, for an RCU grace period.
func growFileTable() {
	const room = 1 << 14
	highest := int(min(procmem.Thread(os.Getpid()).FileLimit().Cur, room)) - 1
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, highest); err == nil {
		_ = unix.Close(fd) // it is a duplicate
	}
}

func (s *Server) newFile(t procmem.Thread, device *device.Device) (*File, error) {
	opener, err := s.addOpener(t)
	if err != nil {
		return nil, err
	}
	arena, err := rxe.NewArena()
	if err != nil {
		s.releaseOpener(opener)
		return nil, err
	}
	s.opened++
	f := &File{server: s, device: device, opener: opener, process: opener.Process, arena: arena, salt: s.opened}
	f.id, err = procmem.IDOf(arena.File())
	if err = errors.Join(err, seccomp.Mark(arena.File(), seccomp.KindDevice)); err == nil {
		f.direct, err = s.Direct.NewDevice(arena, f.process)
	}
	if err != nil {
		s.releaseOpener(opener)
		arena.Close()
		return nil, fmt.Errorf("open %v: %w", device, err)
	}
	f.direct.OpenChannel = f.openChannel
	s.files[f.id] = f
	return f, nil
}

// File returns the open device of an id, or nil.
func (s *Server) File(id procmem.FileID) *File { return s.files[id] }

// Close frees every device. It takes the Loop itself.
func (s *Server) Close() {
	s.net.Do(func() {
		for _, f := range s.files {
			f.close()
		}
		s.channelWatcher.close()
	})
	if s.bells != nil {
		s.bells.close()
	}
}
