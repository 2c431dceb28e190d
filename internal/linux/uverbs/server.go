//go:build linux

// Package uverbs serves /dev/infiniband/uverbsN: its commands, its doorbells and
// its events. Unless they say otherwise, methods need the fabric's Loop held.
package uverbs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/access"
	"github.com/verbena-ib/verbena/internal/fabric"
	"github.com/verbena-ib/verbena/internal/linux/closings"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
	"github.com/verbena-ib/verbena/internal/linux/trap"
)

// Server holds the open uverbs devices of one fabric.
type Server struct {
	Direct *direct.Manager

	net      *fabric.Network
	commands commandTable
	files    map[procmem.FileID]*File
	opened   uint32
	closings *closings.Watcher
	bells    *bells // made for the first file
}

// NewServer returns a server with nothing open.
func NewServer(net *fabric.Network, watcher *closings.Watcher, allowDirect bool) *Server {
	return &Server{
		Direct: direct.NewManager(net, allowDirect),
		net:    net, closings: watcher, commands: newCommandTable(), files: map[procmem.FileID]*File{},
	}
}

// Open opens a device for a caller, and returns its descriptor there.
func (s *Server) Open(call *trap.Call, device *access.Device, flags int) (int, error) {
	s.closings.Reap()
	f, err := s.newFile(call.Thread, device)
	if err != nil {
		return 0, err
	}
	number, err := s.handOver(call, f, flags)
	if err != nil {
		f.close()
	}
	return number, err
}

func (s *Server) handOver(call *trap.Call, f *File, flags int) (number int, err error) {
	if s.bells == nil {
		if s.bells, err = newBells(s.net); err != nil {
			return 0, err
		}
	}
	if err := s.bells.add(f); err != nil {
		return 0, err
	}
	if f.closing, err = s.closings.Add(f.arena.Path(), f.close); err != nil {
		return 0, err
	}
	fd, err := f.arena.Reopen()
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	// This fails if the caller has died, and so if its id has been reused.
	return call.GiveIn(fd, call.Numbers().Devices, flags)
}

func (s *Server) newFile(opener procmem.Thread, device *access.Device) (*File, error) {
	process, err := procmem.Open(opener)
	if err != nil {
		return nil, err
	}
	arena, err := rxe.NewArena()
	if err != nil {
		process.Close()
		return nil, err
	}
	s.opened++
	f := &File{server: s, device: device, process: process, arena: arena, salt: s.opened}
	var idErr error
	f.id, idErr = procmem.IDOf(arena.File())
	f.direct, err = s.Direct.NewDevice(arena, process)
	if err = errors.Join(idErr, err); err != nil {
		process.Close()
		arena.Close()
		return nil, fmt.Errorf("open %v: %w", device, err)
	}
	s.files[f.id], f.direct.OpenChannel = f, f.openChannel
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
	})
	if s.bells != nil {
		s.bells.close()
	}
}
