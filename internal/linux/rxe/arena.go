//go:build linux

// Package rxe keeps queues in shared memory, laid out as rdma-core's rxe (Soft-RoCE) provider
// expects them in rdma/rdma_user_rxe.h. It is the counterpart of Linux's rxe_queue.c. The program
// can write anything there at any time, so nothing read from a queue is trusted.
//
// Start with Storage in queues.go, which gives the adapter its queues; each is a Ring in an Arena.
// Everything here needs the fabric's Loop held.
package rxe

import (
	"errors"
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// Offset is a position in an arena's file.
type Offset uint64

const (
	// WindowSize is how much of an arena is mapped at a time. Nothing in it spans two windows.
	WindowSize Offset = 64 << 20
	// Windows is the number of windows in an arena.
	Windows = 256
	// QueuesStart is the offset of the first queue. The window before it is package direct's.
	QueuesStart = WindowSize
	// doorbellsStart is where the program's doorbells are written, after the last window.
	doorbellsStart = WindowSize * Windows
)

// Arena is the sparse memory file behind one open uverbs device.
type Arena struct {
	fd        int
	windows   [Windows][]byte  // nil until mapped
	end       Offset           // of all that has ever been allocated
	free      map[int][]Offset // what has been released, by size
	doorbells doorbellLog
	onStep    func() // see Interleave
}

// NewArena makes an empty arena.
func NewArena() (*Arena, error) {
	fd, err := unix.MemfdCreate("verbena-uverbs", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("make the queues' file: %w", err)
	}
	if err := setSize(fd); err != nil {
		return nil, fmt.Errorf("size the queues' file: %w", errors.Join(err, unix.Close(fd)))
	}
	return &Arena{fd: fd, end: QueuesStart, free: map[int][]Offset{}, doorbells: newDoorbellLog()}, nil
}

// setSize also seals the file, since one that shrank would kill this process with SIGBUS.
func setSize(fd int) error {
	if err := unix.Ftruncate(fd, int64(doorbellsStart)); err != nil {
		return err
	}
	_, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	return err
}

// File returns the arena's own descriptor.
func (a *Arena) File() int { return a.fd }

// Path returns a path by which this process can open the file.
func (a *Arena) Path() string { return procmem.PathOf(a.fd) }

// Reopen returns a descriptor for the program. Unlike the arena's own, it
// raises inotify events when it is written to and when it is closed for good.
func (a *Arena) Reopen() (int, error) {
	fd, err := unix.Open(a.Path(), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	if _, err := unix.Seek(fd, int64(doorbellsStart), unix.SEEK_SET); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// Bytes returns the memory of a range, which must lie within one window.
func (a *Arena) Bytes(at Offset, size int) ([]byte, error) {
	window := &a.windows[at/WindowSize]
	if *window == nil {
		const protection = unix.PROT_READ | unix.PROT_WRITE
		start := at - at%WindowSize
		mapped, err := unix.Mmap(a.fd, int64(start), int(WindowSize), protection, unix.MAP_SHARED)
		if err != nil {
			return nil, fmt.Errorf("map queues: %w", err)
		}
		*window = mapped
	}
	return (*window)[at%WindowSize:][:size:size], nil
}

// alloc returns zeroed whole pages.
func (a *Arena) alloc(size int) (Offset, []byte, error) {
	page := os.Getpagesize()
	size = (size + page - 1) / page * page
	at := a.end
	spare := a.free[size]
	if len(spare) > 0 {
		at = spare[len(spare)-1]
	} else if left := WindowSize - at%WindowSize; left < Offset(size) {
		at += left // to the next window
	}
	if at >= doorbellsStart {
		return 0, nil, cause.Refuse("make a queue", unix.ENOMEM,
			"a context's queues may take %d GiB", doorbellsStart>>30)
	}
	b, err := a.Bytes(at, size)
	if err != nil {
		return 0, nil, err
	}
	if len(spare) > 0 {
		a.free[size] = spare[:len(spare)-1]
	} else {
		a.end = at + Offset(size)
	}
	return at, b, nil
}

func (a *Arena) release(at Offset, size int) {
	a.punchHole(at, int64(size))
	a.free[size] = append(a.free[size], at)
}

// punchHole gives pages back. Failing to would cost only memory.
func (a *Arena) punchHole(at Offset, size int64) {
	_ = unix.Fallocate(a.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(at), size)
}

// Close frees the arena, even if others still have it mapped.
func (a *Arena) Close() {
	a.punchHole(0, math.MaxInt64)
	for i, window := range a.windows {
		if window != nil {
			_ = unix.Munmap(window) // it is a whole mapping
			a.windows[i] = nil
		}
	}
	_ = unix.Close(a.fd)
}
