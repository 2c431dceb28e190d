//go:build linux

// Package ucma serves /dev/infiniband/rdma_cm. Everything here needs the fabric's Loop held.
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

// Server is what the open files of one fabric share.
type Server struct {
	// DeviceOf returns the device that a caller's descriptor is, or nil.
	DeviceOf func(c chardev.Caller, fd int) chardev.Device

	last abi.CMID
}

// file is an open rdma_cm: an event channel.
type file struct {
	*Server
	host             *rdmacm.Host
	owner            device.Owner
	out              chardev.Outlet
	contexts         map[abi.CMID]*context
	multicasts       map[abi.CMID]*multicast
	events           []event
	removeWaitSource func() // takes it out of the fabric's waits
}

// userHandle is what a program knows an id or a membership by.
type userHandle struct {
	number   abi.CMID
	cookie   abi.Cookie
	reported uint32 // events, which librdmacm waits to have acknowledged
}

// Opener opens rdma_cm on a host.
func (s *Server) Opener(host *rdmacm.Host) chardev.Opener {
	return func(pid int, out chardev.Outlet) (chardev.Device, error) {
		f := &file{
			Server: s, host: host, owner: device.Owner{PID: pid}, out: out,
			contexts: map[abi.CMID]*context{}, multicasts: map[abi.CMID]*multicast{},
		}
		f.removeWaitSource = host.Net().Causes.AddSource(f.waits)
		return f, nil
	}
}

func (f *file) Read(chardev.Caller, ib.Addr, int) (int, error) {
	return 0, cause.Refuse("read rdma_cm", unix.EINVAL, "events are fetched by a command, which is written")
}

func (f *file) Ioctl(chardev.Caller, uint32, ib.Addr) error { return unix.ENOTTY }

func (f *file) Close() {
	f.removeWaitSource()
	if f.events = nil; len(f.contexts) > 0 {
		f.host.Net().Causes.Misusef("%v on %s leaked %d rdma_cm ids", f.owner, f.host.Name, len(f.contexts))
	}
	for _, number := range slices.Sorted(maps.Keys(f.contexts)) {
		f.contexts[number].Destroy()
	}
}

func (s *Server) newHandle(cookie abi.Cookie) userHandle {
	s.last++
	return userHandle{number: s.last, cookie: cookie}
}
