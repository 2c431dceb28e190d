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

// MaxPosted is the size of the largest packet that can be posted, which is a MAD with its header.
// The preloaded library reads the pipe itself only for a read of at least this size.
const MaxPosted = 320

// pipe is the pipe that a program holds for a File. It is in packet mode (O_DIRECT), and holds:
//
//  1. the posted packets, which are what the next reads would return;
//  2. a token of one byte, if the device has more than those.
//
// So it polls as readable whenever the device is. The preloaded library reads posted packets
// without being caught, and at the token makes a call that is.
type pipe struct {
	fd   int // for both reading and writing, or -1
	room int // how many packets it takes, beside the token
}

const tokenSize = 1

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

func (p *pipe) isEmpty() bool {
	unread, _ := unix.IoctlGetUint32(p.fd, unix.TIOCINQ) // FIONREAD
	return unread == 0
}

func (p *pipe) close() {
	if p.fd >= 0 {
		_ = unix.Close(p.fd) // a pipe's close cannot fail
	}
}

// ReadQueue is how a Device shows what there is to read. It stands for a Linux driver's poll method
// and its wake-ups. A device that has no packets to post needs only SetReadable.
type ReadQueue interface {
	// Post puts a packet in the pipe, if it can. It must be what any read of MaxPosted bytes
	// would return after those already posted. The program may then read it without the Device.
	Post(packet []byte) bool
	// TakeBack empties the pipe, and returns the posted packets that have not been read.
	TakeBack() [][]byte
	// SetReadable says whether there is more than what has been posted. That wakes blocked reads.
	SetReadable(readable bool)
	// Fail says that all calls will fail from now on, and so must be caught.
	Fail()
}

// readQueue is the side of a File that its Device sees.
type readQueue File

func (q *readQueue) Post(packet []byte) bool {
	if q.closed {
		return false
	}
	if q.posted == q.pipe.room && q.pipe.isEmpty() {
		q.posted = 0
	}
	fits := q.posted < q.pipe.room && len(packet) <= MaxPosted
	// A packet must not overtake what the device has queued, or pass a read that is blocked.
	if !fits || q.readable || q.hasToken || q.server.blocked.has((*File)(q)) {
		return false
	}
	q.posted++
	return rawpoll.Write(q.pipe.fd, packet) > 0
}

func (q *readQueue) Fail() {
	q.TakeBack()
	q.SetReadable(true)
}

func (q *readQueue) TakeBack() (packets [][]byte) {
	for !q.closed && (q.hasToken || q.posted > 0) {
		b := make([]byte, MaxPosted)
		if n := rawpoll.Read(q.pipe.fd, b); n > tokenSize {
			packets = append(packets, b[:n])
		} else { // the token, which is last, or nothing
			q.hasToken = false
			q.posted = 0
		}
	}
	return packets
}

func (q *readQueue) SetReadable(readable bool) {
	q.readable = readable
	if readable != q.hasToken {
		q.server.net.Defer(loop.Func(q.wake))
	}
}

// wake brings the token into line with the device. Blocked reads go first, and mostly leave
// nothing to poll for.
func (q *readQueue) wake() {
	q.server.blocked.retry(func(c *blockingCall) bool { return c.file == (*File)(q) && q.readable })
	if q.closed || q.hasToken == q.readable {
		return
	}
	if q.readable {
		q.hasToken = rawpoll.Write(q.pipe.fd, make([]byte, tokenSize)) > 0
	} else {
		q.TakeBack() // only the token is there
	}
}
