//go:build linux

package chardev

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/loop"
)

// MaxPosted is the size of the largest plain packet, and of the least read that takes them.
const MaxPosted = 320

// pipe is a file's pipe, which is in packet mode. It holds what reads would return, as far as
// that is plain, and then a token of one byte if there is more. The preloaded library takes the
// plain packets without being caught, and at the token makes a call that is.
type pipe struct {
	fd   int // for both reading and writing, or -1
	room int // for packets, beside the token
}

func (p *pipe) open(kind seccomp.Kind) error {
	reader, err := newReader()
	if err != nil {
		return err
	}
	defer unix.Close(reader)
	fd, err := unix.Open(procmem.PathOf(reader), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	p.fd = fd
	_, flagsErr := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK|unix.O_DIRECT)
	// Each packet takes a page, and a user who has many pipes gets small ones.
	size, sizeErr := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
	p.room = size/os.Getpagesize() - 1
	return errors.Join(flagsErr, sizeErr, seccomp.Mark(fd, kind))
}

// newReader returns the reading end of a pipe whose writing end has been closed for good. A
// later close of that end, by a child that is being started, would pass for the program's.
func newReader() (int, error) {
	for {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return 0, err
		}
		_ = unix.Close(ends[1]) // a pipe's close cannot fail
		if hungUp, _ := unix.Poll([]unix.PollFd{{Fd: int32(ends[0])}}, 0); hungUp > 0 {
			return ends[0], nil
		}
		_ = unix.Close(ends[0])
	}
}

func (p *pipe) close() {
	if p.fd >= 0 {
		_ = unix.Close(p.fd) // a pipe's close cannot fail
	}
}

// Outlet is how a device shows what there is to be read.
type Outlet interface {
	// Post hands over a packet that any read of MaxPlain bytes would return next, if it can.
	Post(packet []byte) bool
	// TakeBack returns the posted packets that have not been read.
	TakeBack() [][]byte
	// SetReadable says whether there is more than what has been posted.
	SetReadable(readable bool)
	// Fail says that all calls will fail from now on, and so must be caught.
	Fail()
}

type readQueue File

func (o *readQueue) Post(packet []byte) bool {
	if o.posted == o.pipe.room && !o.closed {
		if unread, _ := unix.IoctlGetUint32(o.pipe.fd, unix.TIOCINQ); unread == 0 {
			o.posted = 0
		}
	}
	if o.closed || o.readable || o.shown || o.posted == o.pipe.room || len(packet) > MaxPosted || o.server.awaits((*File)(o)) {
		return false
	}
	o.posted++
	return rawpoll.Write(o.pipe.fd, packet) > 0
}

func (o *readQueue) Fail() {
	o.TakeBack()
	o.SetReadable(true)
}

func (o *readQueue) TakeBack() (packets [][]byte) {
	for !o.closed && (o.shown || o.posted > 0) {
		b := make([]byte, MaxPosted)
		if n := rawpoll.Read(o.pipe.fd, b); n > 1 {
			packets = append(packets, b[:n])
		} else {
			o.shown, o.posted = false, 0
		}
	}
	return packets
}

func (o *readQueue) SetReadable(readable bool) {
	if o.readable = readable; readable == o.shown {
		return
	}
	// A thread that waits takes its turn first, and mostly leaves nothing to poll for.
	o.server.net.Defer(loop.Func(func() {
		o.server.retry(func(a *blockingCall) bool { return a.file == (*File)(o) && o.readable })
		switch {
		case o.closed || o.shown == o.readable:
		case o.readable:
			o.shown = rawpoll.Write(o.pipe.fd, []byte{0}) > 0
		default:
			o.TakeBack() // only the token is there
		}
	}))
}
