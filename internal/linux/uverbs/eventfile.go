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

// eventFile is a completion channel, or a context's file of asynchronous events. It corresponds to
// Linux's struct ib_uverbs_event_queue. The program has the read end of a pipe, so blocking,
// signals, cancellation and poll are all the kernel's own.
type eventFile struct {
	fd        int // the write end, or -1 once it is closed
	id        procmem.FileID
	eventSize int    // every event starts with its object's cookie
	backlog   []byte // events that have not been written to the pipe yet
	loop      *loop.Loop
	retry     *loop.Timer    // runs while the pipe is full
	number    direct.Channel // what the direct path calls a completion channel
	shared    bool           // senders on the direct path may have the pipe open
}

const (
	// completionEventSize is the size of struct ib_uverbs_comp_event_desc, which is only a cookie.
	completionEventSize = 8
	// maxBacklog is how many bytes of events may wait for the pipe. Further events are dropped.
	maxBacklog = 16 << 20
	// pipeBuf is PIPE_BUF. A write of at most this size goes into a pipe whole or not at all.
	pipeBuf = 4096
	// retryInterval is how often a write to a full pipe is tried again.
	retryInterval = 10 * time.Millisecond
)

// newEventFile returns a new event file and the read end of its pipe. The caller gives that to the
// program, and then closes it.
func (r *request) newEventFile(eventSize int) (e *eventFile, reader int, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, 0, err
	}
	reader, writer := ends[0], ends[1]
	e = &eventFile{fd: writer, eventSize: eventSize, loop: &r.server.net.Loop}
	e.retry = r.server.net.NewTimer(e.flush)
	e.id, err = procmem.IDOf(writer)
	// The mark tells the preloaded library to turn the pipe's end of file into EIO, which is what
	// Linux gives once the device has gone.
	err = errors.Join(err, unix.SetNonblock(writer, true), seccomp.Mark(writer, seccomp.KindEvents))
	if err != nil {
		e.close()
		return nil, 0, errors.Join(err, unix.Close(reader))
	}
	return e, reader, nil
}

// newClosedEventFile returns one that drops all events.
func newClosedEventFile(l *loop.Loop) *eventFile {
	return &eventFile{fd: -1, loop: l, retry: l.NewTimer(nil)}
}

func (e *eventFile) isOpen() bool { return e.fd >= 0 }

// newAsyncFile creates a context's file of asynchronous events, and returns it with the caller's
// descriptor of it.
func (r *request) newAsyncFile() (*eventFile, int, error) {
	e, reader, err := r.newEventFile(binary.Size(abi.AsyncEvent{}))
	if err != nil {
		return nil, 0, err
	}
	defer unix.Close(reader)
	number, err := r.caller.AddFD(reader, unix.O_CLOEXEC)
	if err != nil {
		e.close()
		return nil, 0, err
	}
	return e, number, nil
}

// close gives the program an end of file. It may be called again.
func (e *eventFile) close() {
	if e.isOpen() {
		if e.shared {
			// There is no end of file while a sender has the pipe open, so the preloaded library
			// takes events of all ones to mean the same.
			_, _ = unix.Write(e.fd, bytes.Repeat([]byte{0xff}, pipeBuf))
		}
		_ = unix.Close(e.fd) // a pipe's close cannot fail
	}
	e.retry.Stop()
	e.fd = -1
	e.backlog = nil
}

// queue adds an event to the backlog. It reports false if it has dropped the event instead.
func (e *eventFile) queue(event []byte) bool {
	if !e.isOpen() || len(e.backlog) >= maxBacklog {
		return false
	}
	e.backlog = append(e.backlog, event...)
	return true
}

// post is like queue, and writes the event to the pipe at once.
func (e *eventFile) post(event []byte) bool {
	queued := e.queue(event)
	e.Run()
	return queued
}

// postLater is like queue, and writes the event to the pipe once the Loop's current work is done. A
// receiver that was woken at once could answer on the direct path before the sender had its own
// completion. Hardware is never that quick, and perftest's -e depends on that.
func (e *eventFile) postLater(event []byte) bool {
	if len(e.backlog) == 0 {
		e.loop.Defer(e)
	}
	return e.queue(event)
}

// Run implements loop.Task. It flushes the backlog, unless the pipe is known to be full.
func (e *eventFile) Run() {
	if !e.retry.Running() {
		e.flush()
	}
}

// flush writes as much of the backlog as the pipe takes.
func (e *eventFile) flush() {
	for len(e.backlog) > 0 {
		n, err := unix.Write(e.fd, e.backlog[:min(len(e.backlog), pipeBuf)])
		if errors.Is(err, unix.EAGAIN) {
			e.retry.Start(retryInterval)
		}
		if err != nil {
			return
		}
		if n == len(e.backlog) {
			e.backlog = e.backlog[:0] // keeps the capacity
		} else {
			e.backlog = e.backlog[n:]
		}
	}
}

// reopen opens the pipe again, with an access mode such as O_RDONLY.
func (e *eventFile) reopen(mode int) (int, error) {
	return unix.Open(procmem.PathOf(e.fd), mode|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

// reclaimUnread moves the events that the program has not read from the pipe back to the front of
// the backlog.
func (e *eventFile) reclaimUnread() {
	unread, _ := unix.IoctlGetUint32(e.fd, unix.TIOCINQ) // FIONREAD
	if unread == 0 {
		return
	}
	reader, err := e.reopen(unix.O_RDONLY)
	if err != nil {
		return
	}
	defer unix.Close(reader)
	events := make([]byte, unread)
	n, err := unix.Read(reader, events)
	if err != nil {
		return // the program has just read them
	}
	partial := n % e.eventSize // the rest of an event that the program has read a part of
	e.backlog = append(events[partial:n], e.backlog...)
}
