//go:build linux

package uverbs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/loop"
)

// eventFile is a completion channel or a context's asynchronous events. The
// program has the reading end of a pipe, so blocking, signals, cancellation and
// poll are all the kernel's own.
type eventFile struct {
	fd        int // the writing end, or -1
	id        procmem.FileID
	eventSize int    // of an event, which starts with its object's cookie
	backlog   []byte // events that the pipe has no room for yet
	loop      *loop.Loop
	retry     *loop.Timer
	number    direct.Channel
	shared    bool // senders may have it open
}

const (
	maxBacklog = 16 << 20
	// pipeBuf is PIPE_BUF. A write of no more goes in whole or not at all.
	pipeBuf = 4096
)

// newEventFile also returns the reading end, for the caller to give to the program and close.
func (r *request) newEventFile(size int) (e *eventFile, reader int, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, 0, err
	}
	e = &eventFile{fd: ends[1], eventSize: size, loop: &r.server.net.Loop}
	e.retry = r.server.net.NewTimer(e.flush)
	e.id, err = procmem.IDOf(e.fd)
	// By the mark, the preloaded library turns the pipe's end of file into the EIO that Linux
	// gives once the device has gone.
	if err := errors.Join(err, unix.SetNonblock(e.fd, true), seccomp.Mark(e.fd, seccomp.KindEvents)); err != nil {
		e.close()
		return nil, 0, errors.Join(err, unix.Close(ends[0]))
	}
	return e, ends[0], nil
}

// newAsyncFile gives the caller the descriptor of a context's events, and returns its number there.
func (r *request) newAsyncFile() (*eventFile, int, error) {
	e, reader, err := r.newEventFile(binary.Size(abi.AsyncEvent{}))
	if err != nil {
		return nil, 0, err
	}
	defer unix.Close(reader)
	number, err := r.caller.Give(reader, unix.O_CLOEXEC)
	if err != nil {
		e.close()
		return nil, 0, err
	}
	return e, number, nil
}

func (e *eventFile) close() {
	if e.fd >= 0 && e.shared { // there may be no end of file, so the library takes these for one
		_, _ = unix.Write(e.fd, bytes.Repeat([]byte{0xff}, pipeBuf))
	}
	if e.fd >= 0 {
		_ = unix.Close(e.fd) // a pipe's close cannot fail
	}
	e.retry.Stop()
	e.fd, e.backlog = -1, nil
}

// queue adds an event to the backlog, and reports whether the program may come to read it.
func (e *eventFile) queue(event []byte) bool {
	if e.fd < 0 || len(e.backlog) >= maxBacklog {
		return false
	}
	e.backlog = append(e.backlog, event...)
	return true
}

// post is queue for an event that goes into the pipe at once.
func (e *eventFile) post(event []byte) bool {
	queued := e.queue(event)
	e.Run()
	return queued
}

// postLater is queue for an event that waits until the work in hand is done. A receiver that was
// woken at once could answer on the direct path before the sender had its own completion.
// Hardware is never that quick, and perftest's -e counts on it.
func (e *eventFile) postLater(event []byte) bool {
	if len(e.backlog) == 0 {
		e.loop.Defer(e)
	}
	return e.queue(event)
}

// Run writes the backlog, unless that waits for room in the pipe.
func (e *eventFile) Run() {
	if !e.retry.Running() {
		e.flush()
	}
}

func (e *eventFile) flush() {
	for len(e.backlog) > 0 {
		n, err := unix.Write(e.fd, e.backlog[:min(len(e.backlog), pipeBuf)])
		if errors.Is(err, unix.EAGAIN) {
			e.retry.Start(10 * time.Millisecond)
		}
		if err != nil {
			return
		}
		if n == len(e.backlog) {
			e.backlog = e.backlog[:0]
		} else {
			e.backlog = e.backlog[n:]
		}
	}
}

func (e *eventFile) reopen(mode int) (int, error) {
	return unix.Open(procmem.PathOf(e.fd), mode|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

// reclaimUnread moves the events that the program has not read into the backlog.
func (e *eventFile) reclaimUnread() {
	unread, _ := unix.IoctlGetUint32(e.fd, unix.TIOCINQ)
	if unread == 0 {
		return
	}
	reader, err := e.reopen(unix.O_RDONLY)
	if err != nil {
		return
	}
	defer unix.Close(reader)
	events := make([]byte, unread)
	n, _ := unix.Read(reader, events)
	e.backlog = append(events[max(n, 0)%e.eventSize:max(n, 0)], e.backlog...)
}
