//go:build linux

// Package ucma serves /dev/infiniband/rdma_cm, the device through which librdmacm reaches the RDMA
// connection manager (package rdmacm). It corresponds to Linux's drivers/infiniband/core/ucma.c,
// and has its words: an open file is an event channel, a context is an rdma_cm_id that a program
// owns, and a multicast is its membership of a group.
//
// Programs write commands to the device, and fetch events with a command too. Start reading at
// file.Write in commands.go.
//
// Everything here needs the fabric's Loop held.
package ucma

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/chardev"
)

// Server holds what all open rdma_cm files of one fabric share.
type Server struct {
	// DeviceOf returns the device that a caller's descriptor refers to, or nil.
	DeviceOf func(c chardev.Caller, fd int) chardev.Device

	lastID abi.CMID // ids are unique across files, so that one can migrate between them
}

// file is an open rdma_cm, which librdmacm calls an event channel. It is Linux's struct ucma_file.
type file struct {
	*Server
	host             *rdmacm.Host
	owner            device.Owner
	out              chardev.ReadQueue
	contexts         map[abi.CMID]*context
	multicasts       map[abi.CMID]*multicast
	events           []event // unread, oldest first
	removeWaitSource func()  // undoes Causes.AddSource
}

// userHandle is the program's view of a context or a multicast.
type userHandle struct {
	number   abi.CMID   // its name in commands
	cookie   abi.Cookie // its name in events
	reported uint32     // how many of its events were read; librdmacm waits until all are acknowledged
}

// Opener returns the function that opens rdma_cm on a host.
func (s *Server) Opener(host *rdmacm.Host) chardev.Opener {
	return func(pid int, out chardev.ReadQueue) (chardev.Device, error) {
		f := &file{
			Server: s, host: host, owner: device.Owner{PID: pid}, out: out,
			contexts: map[abi.CMID]*context{}, multicasts: map[abi.CMID]*multicast{},
		}
		f.removeWaitSource = host.Net().Causes.AddSource(f.waits)
		return f, nil
	}
}

// Read implements chardev.Device. As on Linux, rdma_cm cannot be read.
func (f *file) Read(chardev.Caller, ib.Addr, int) (int, error) {
	return 0, cause.Refuse("read rdma_cm", unix.EINVAL, "events are fetched by a command, which is written")
}

// Ioctl implements chardev.Device. rdma_cm has no ioctls.
func (f *file) Ioctl(chardev.Caller, uint32, ib.Addr) error { return unix.ENOTTY }

// Close implements chardev.Device. It destroys the ids that the program has leaked.
func (f *file) Close() {
	f.removeWaitSource()
	f.events = nil
	if len(f.contexts) > 0 {
		f.host.Net().Causes.Misusef("%v on %s leaked %d rdma_cm ids",
			f.owner, f.host.Name, len(f.contexts))
	}
	for _, number := range slices.Sorted(maps.Keys(f.contexts)) {
		f.contexts[number].Destroy()
	}
}

func (s *Server) newHandle(cookie abi.Cookie) userHandle {
	s.lastID++
	return userHandle{number: s.lastID, cookie: cookie}
}
