//go:build linux

// Package rxe keeps queues in shared memory, laid out as rdma-core's rxe
// provider expects them (rdma/rdma_user_rxe.h). The program can write anything
// there at any time, so nothing read from a queue is trusted.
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

// An arena is mapped a window at a time, and nothing in it spans two.
const (
	WindowSize Offset = 64 << 20
	Windows           = 256
	// QueuesStart leaves the first window to package direct.
	QueuesStart = WindowSize
	// sinkStart is where the program's doorbells are written, far from the queues.
	sinkStart = WindowSize * Windows
)

// Arena is the sparse memory file behind one open uverbs device.
type Arena struct {
	fd      int
	windows [Windows][]byte
	next    Offset
	free    map[int][]Offset // by size
	sink    sink
}

// NewArena makes an empty arena.
func NewArena() (*Arena, error) {
	fd, err := unix.MemfdCreate("verbena-uverbs", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("make the queues' file: %w", err)
	}
	err = unix.Ftruncate(fd, int64(sinkStart))
	if err == nil { // a file that shrank would kill this process with SIGBUS
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return nil, fmt.Errorf("size the queues' file: %w", errors.Join(err, unix.Close(fd)))
	}
	return &Arena{fd: fd, next: QueuesStart, free: map[int][]Offset{}, sink: sink{read: sinkStart, freed: sinkStart}}, nil
}

// File returns the arena's own descriptor.
func (a *Arena) File() int { return a.fd }

// Path names the file, for this process.
func (a *Arena) Path() string { return procmem.PathOf(a.fd) }

// Reopen returns a descriptor for the program. Unlike the arena's own, it
// raises inotify events when it is written to and when it is closed for good.
func (a *Arena) Reopen() (int, error) {
	fd, err := unix.Open(a.Path(), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	if _, err := unix.Seek(fd, int64(sinkStart), unix.SEEK_SET); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// Bytes returns a range that lies within one window.
func (a *Arena) Bytes(at Offset, size int) ([]byte, error) {
	window := &a.windows[at/WindowSize]
	if *window == nil {
		mapped, err := unix.Mmap(a.fd, int64(at-at%WindowSize), int(WindowSize), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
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
	at, spare := a.next, a.free[size]
	if len(spare) > 0 {
		at = spare[len(spare)-1]
	} else if left := WindowSize - at%WindowSize; left < Offset(size) {
		at += left
	}
	if at >= sinkStart {
		return 0, nil, cause.Refuse("make a queue", unix.ENOMEM, "a context's queues may take %d GiB", sinkStart>>30)
	}
	b, err := a.Bytes(at, size)
	if err != nil {
		return 0, nil, err
	}
	if len(spare) > 0 {
		a.free[size] = spare[:len(spare)-1]
	} else {
		a.next = at + Offset(size)
	}
	return at, b, nil
}

func (a *Arena) release(at Offset, size int) {
	a.punch(at, int64(size))
	a.free[size] = append(a.free[size], at)
}

// punch gives pages back. Failing to would cost only memory.
func (a *Arena) punch(at Offset, size int64) {
	_ = unix.Fallocate(a.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(at), size)
}

// Close frees the arena, even if others still have it mapped.
func (a *Arena) Close() {
	a.punch(0, math.MaxInt64)
	for i, window := range a.windows {
		if window != nil {
			_ = unix.Munmap(window) // it is a whole mapping
			a.windows[i] = nil
		}
	}
	_ = unix.Close(a.fd)
}
