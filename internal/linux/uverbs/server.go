//go:build linux

// Package uverbs serves /dev/infiniband/uverbsN, the device through which libibverbs creates and
// destroys verbs objects. It corresponds to Linux's uverbs_main.c (server.go, file.go and the event
// files), uverbs_ioctl.c (ioctl.go) and uverbs_cmd.c (commands.go, and a file for each type of
// object).
//
// A program reaches it in two ways. Commands are ioctls, which seccomp catches: start reading at
// [File.Ioctl]. Work requests are not commands. The rxe provider puts them in a queue that it has
// mapped from the device, and rings a doorbell by writing to the device: see doorbell.go and
// drain.go.
//
// Unless they say otherwise, methods need the fabric's Loop held.
package uverbs

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/linux/closewatch"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/lifeline"
	"github.com/verbena-ib/verbena/internal/linux/privilege"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/symbols"
)

// Server holds the open uverbs devices of one fabric.
type Server struct {
	// Direct grants send queues to the preloaded library, and revokes the grants.
	Direct *direct.Manager
	// Lifelines has the kernel kill the processes that have devices open if Verbena dies.
	Lifelines lifeline.Set
	// QKeys says who may give a QP a controlled Q_Key.
	QKeys privilege.QKeys

	// These may be set until the first device is opened.
	Sanitizer *hca.Sanitizer
	Memlock   *device.MemoryLimit
	Warn      func(message string)
	// Engine is the thread that answers doorbells. Others may give it more to watch.
	Engine *rawpoll.Poller

	net            *fabric.Network
	commands       commandTable
	files          map[procmem.FileID]*File
	bySerial       map[direct.Serial]*File
	openers        map[int]*opener // by process id
	opened         uint32          // how many files have ever been opened
	closeWatcher   *closewatch.Watcher
	channelWatcher channelWatcher
	doorbells      *doorbellWatcher // nil until the first file is opened

	symbols         symbols.Table
	warnedOfLibrary bool
}

// NewServer returns a server with no open files. The watcher tells it when a program has closed
// one. Without allowDirect, all work requests take the engine path.
func NewServer(net *fabric.Network, watcher *closewatch.Watcher, allowDirect bool) *Server {
	return &Server{
		Direct:       direct.NewManager(net, allowDirect),
		Engine:       new(rawpoll.Poller),
		net:          net,
		commands:     newCommandTable(),
		files:        map[procmem.FileID]*File{},
		bySerial:     map[direct.Serial]*File{},
		openers:      map[int]*opener{},
		closeWatcher: watcher,
	}
}

// Open serves an open(2) of an adapter's uverbs device, and returns the caller's new descriptor.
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

// install starts to watch a new file for doorbells and for its last close, and gives the caller a
// descriptor of it.
func (s *Server) install(call *seccomp.Call, f *File, flags int) (number int, err error) {
	if s.doorbells == nil {
		s.doorbells, err = newDoorbellWatcher(s.net, s.Engine)
		if err != nil {
			return 0, err
		}
		if s.Sanitizer != nil { // which holds requests back for some microseconds
			s.net.FineAlarm = s.doorbells.setAlarm
		}
		go growFileTable()
	}
	if err := s.doorbells.add(f); err != nil {
		return 0, err
	}
	f.closeWatch, err = s.closeWatcher.Add(f.arena.Path(), f.close)
	if err != nil {
		return 0, err
	}
	fd, err := f.arena.Reopen()
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	// This fails if the caller has died, and so if its id has been reused.
	return call.AddFDIn(fd, call.FDRanges().Uverbs, flags)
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
	f := &File{
		server: s, device: device, serial: s.opened,
		opener: opener, process: opener.Process, arena: arena, libraryFD: noLibrary,
	}
	f.id, err = procmem.IDOf(arena.File())
	err = errors.Join(err, seccomp.Mark(arena.File(), seccomp.KindUverbs))
	if err == nil {
		f.direct, err = s.Direct.NewDevice(arena, f.process)
	}
	if err != nil {
		s.releaseOpener(opener)
		arena.Close()
		return nil, fmt.Errorf("open %v: %w", device, err)
	}
	f.direct.OpenChannel = f.openChannel
	f.updateFaults()
	if s.Sanitizer != nil {
		f.direct.SetSanitized()
	}
	s.files[f.id] = f
	s.bySerial[f.direct.Serial()] = f
	return f, nil
}

// File returns the open device that a descriptor with this identity refers to, or nil.
func (s *Server) File(id procmem.FileID) *File { return s.files[id] }

// Close closes every open device. It takes the Loop itself.
func (s *Server) Close() {
	s.net.Do(func() {
		for _, f := range s.files {
			f.close()
		}
		s.channelWatcher.close()
		s.net.StopFineAlarm()
		if s.doorbells != nil {
			s.doorbells.close()
		}
	})
}
