//go:build linux

package stream

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/hot"
	"github.com/verbena-ib/verbena/internal/loop"
)

// A file's pipe is in packet mode. It holds what reads would return, as far as
// that is plain, and then a token of one byte if there is more. The preloaded
// library takes the plain packets without being caught, and at the token makes a
// call that is. It knows such a pipe by a signal number that is never sent.
const (
	markSignal = 63
	// MaxPlain is the size of the largest plain packet, and of the least read that takes them.
	MaxPlain = 320
	// maxPosted leaves room for the token in a pipe of the usual size.
	maxPosted = 15
)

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

type outlet File

func (o *outlet) Post(packet []byte) bool {
	if o.posted == maxPosted {
		if unread, _ := unix.IoctlGetUint32(o.pipe[0], unix.TIOCINQ); unread == 0 {
			o.posted = 0
		}
	}
	if o.closed || o.readable || o.shown || o.posted == maxPosted || len(packet) > MaxPlain || o.server.awaits((*File)(o)) {
		return false
	}
	o.posted++
	return hot.Write(o.pipe[1], packet) > 0
}

func (o *outlet) Fail() {
	o.TakeBack()
	o.SetReadable(true)
	(*File)(o).shutInlet()
}

func (o *outlet) TakeBack() (packets [][]byte) {
	for !o.closed && (o.shown || o.posted > 0) {
		b := make([]byte, MaxPlain)
		if n := hot.Read(o.pipe[0], b); n > 1 {
			packets = append(packets, b[:n])
		} else {
			o.shown, o.posted = false, 0
		}
	}
	return packets
}

func (o *outlet) SetReadable(readable bool) {
	if o.readable = readable; readable == o.shown {
		return
	}
	// A thread that waits takes its turn first, and mostly leaves nothing to poll for.
	o.server.net.Defer(loop.Func(func() {
		o.server.retry(func(a *attempt) bool { return a.file == (*File)(o) && o.readable })
		switch {
		case o.closed || o.shown == o.readable:
		case o.readable:
			o.shown = hot.Write(o.pipe[1], []byte{0}) > 0
		default:
			o.TakeBack() // only the token is there
		}
	}))
}
