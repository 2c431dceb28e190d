//go:build linux

package umad

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/stream"
	"github.com/verbena-ib/verbena/internal/mad"
)

// issm is an open issmN, which does nothing but hold the port's seat for a subnet manager.
type issm struct{ leave func() }

// SeatOpener opens the issmN of a port.
func SeatOpener(port *mad.Port) stream.Opener {
	return func(int, stream.Outlet) (stream.Device, error) {
		leave, err := port.TakeSeat()
		return issm{leave}, err
	}
}

func (issm) Read(stream.Caller, ib.Addr, int) (int, error)  { return 0, unix.EINVAL }
func (issm) Write(stream.Caller, ib.Addr, int) (int, error) { return 0, unix.EINVAL }
func (issm) Ioctl(stream.Caller, uint32, ib.Addr) error     { return unix.ENOTTY }
func (s issm) Close()                                       { s.leave() }
