//go:build linux

package stream

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/hot"
	"github.com/verbena-ib/verbena/internal/linux/trap"
	"github.com/verbena-ib/verbena/internal/mem"
)

// inletRequest is the ioctl by which the preloaded library gets an inlet: a socket
// that takes the writes which cannot fail, without their being caught.
const inletRequest = 0x1bf1

// inlet is the engine's end of that socket.
type inlet struct {
	fd     int
	buffer mem.Buffer
}

func (f *File) openInlet(call *trap.Call) (int, error) {
	if f.inlet != nil {
		return 0, unix.EBUSY
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(ends[1])
	number := 0
	if _, err = unix.FcntlInt(uintptr(ends[1]), unix.F_SETSIG, markSignal); err == nil {
		number, err = call.GiveIn(ends[1], call.Numbers().Devices.HighFirst(), unix.O_CLOEXEC)
	}
	if err != nil {
		return 0, errors.Join(err, unix.Close(ends[0]))
	}
	f.inlet = &inlet{fd: ends[0], buffer: mem.Buffer{B: make([]byte, MaxPlain)}}
	go f.serveInlet(ends[0])
	return number, nil
}

func (f *File) serveInlet(fd int) {
	defer unix.Close(fd)
	fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	for open := true; open; {
		err := hot.Wait(fds)
		f.server.net.Lock()
		if f.drainInlet(); err != nil || fds[0].Revents&unix.POLLHUP != 0 {
			f.inlet, open = nil, false
		}
		f.server.net.Unlock()
	}
}

// drainInlet carries out the writes that have come by the inlet.
func (f *File) drainInlet() {
	for f.inlet != nil && !f.closed {
		n := hot.Read(f.inlet.fd, f.inlet.buffer.B)
		if n == 0 {
			return
		}
		_, err := f.Device.Write(Caller{Memory: &f.inlet.buffer}, 0, n)
		_ = f.note(err) // the program has gone on
	}
}

// shutInlet has the library's writes caught again.
func (f *File) shutInlet() {
	if f.inlet != nil {
		_ = unix.Shutdown(f.inlet.fd, unix.SHUT_RDWR) // it is a socket
	}
}
