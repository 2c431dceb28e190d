//go:build linux

// Package ucma serves /dev/infiniband/rdma_cm. Everything here needs the fabric's Loop held.
package ucma

import (
	"encoding/binary"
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

type context struct {
	userHandle
	*rdmacm.ID
	file    *file
	backlog uint32 // the room that a listener has left
}

type multicast struct {
	userHandle
	*rdmacm.Membership
	ctx *context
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

// request is one command.
type request struct {
	*file
	chardev.Caller
	in      []byte
	outSize int // the room for its response
}

const (
	opCommand  = "rdma_cm command"
	headerSize = 8
	maxCommand = 1024
)

// handlerFor makes a command of a function. Older programs leave out its last bytes.
func handlerFor[In any](optional int, run func(*request, *In) error) func(*request) error {
	return func(r *request) error {
		if least := binary.Size(new(In)) - optional; len(r.in) < least {
			return cause.Refuse(opCommand, unix.EINVAL, "it has %d bytes, and needs %d", len(r.in), least)
		}
		return run(r, new(abi.Decode[In](r.in)))
	}
}

func lookUpCommand(c abi.CMCommand) func(*request) error {
	const options = 8
	switch c {
	case abi.CMCreateID:
		return handlerFor(0, (*request).createID)
	case abi.CMDestroyID:
		return handlerFor(0, (*request).destroyID)
	case abi.CMBindIP:
		return handlerFor(0, (*request).bindIP)
	case abi.CMBind:
		return handlerFor(0, (*request).bind)
	case abi.CMResolveIP:
		return handlerFor(0, (*request).resolveIP)
	case abi.CMResolveAddr:
		return handlerFor(0, (*request).resolveAddr)
	case abi.CMResolveRoute:
		return handlerFor(0, (*request).resolveRoute)
	case abi.CMQueryRoute:
		return handlerFor(0, (*request).queryRoute)
	case abi.CMQuery:
		return handlerFor(0, (*request).query)
	case abi.CMConnect:
		return handlerFor(options, (*request).connect)
	case abi.CMListen:
		return handlerFor(0, (*request).listen)
	case abi.CMAccept:
		return handlerFor(options, (*request).accept)
	case abi.CMReject:
		return handlerFor(0, (*request).reject)
	case abi.CMDisconnect:
		return handlerFor(4, (*request).disconnect)
	case abi.CMInitQPAttr:
		return handlerFor(0, (*request).initQPAttr)
	case abi.CMGetEvent:
		return handlerFor(0, (*request).getEvent)
	case abi.CMSetOption:
		return handlerFor(0, (*request).setOption)
	case abi.CMNotify:
		return handlerFor(0, (*request).notify)
	case abi.CMJoinIP:
		return handlerFor(0, (*request).joinIP)
	case abi.CMJoin:
		return handlerFor(0, (*request).join)
	case abi.CMLeave:
		return handlerFor(0, (*request).leave)
	case abi.CMMigrateID:
		return handlerFor(0, (*request).migrateID)
	default:
		return nil
	}
}

func (f *file) Write(c chardev.Caller, from ib.Addr, size int) (int, error) {
	b := make([]byte, min(size, maxCommand))
	if err := c.In(b, from); err != nil {
		return 0, err
	}
	h := abi.Decode[abi.CMHeader](b)
	run := lookUpCommand(h.Command)
	switch {
	case headerSize+int(h.In) > size || h.Command > abi.CMJoin:
		return 0, cause.Refuse(opCommand, unix.EINVAL, "command %d of %d bytes is unknown or cut short", h.Command, size)
	case run == nil:
		return 0, cause.Refuse(opCommand, unix.ENOSYS, "command %d is not implemented", h.Command)
	}
	return size, run(&request{f, c, b[headerSize:], int(h.Out)})
}

// respond writes as much of a response as there is room for, which must be all but its last bytes.
func (r *request) respond(to ib.Addr, response []byte, optional int) error {
	if r.outSize < len(response)-optional {
		return cause.Refuse(opCommand, unix.ENOSPC, "its response needs %d bytes, and has room for %d",
			len(response)-optional, r.outSize)
	}
	return r.Out(response[:min(r.outSize, len(response))], to)
}

// withContext runs a function on one of the file's ids.
func (f *file) withContext(number abi.CMID, run func(*context) error) error {
	if e := f.contexts[number]; e != nil {
		return run(e)
	}
	return cause.Refuse(opCommand, unix.ENOENT, "id %d is not of this channel", number)
}

func (s *Server) newHandle(cookie abi.Cookie) userHandle {
	s.last++
	return userHandle{number: s.last, cookie: cookie}
}

func (f *file) newContext(id *rdmacm.ID, cookie abi.Cookie) *context {
	e := &context{userHandle: f.newHandle(cookie), ID: id, file: f}
	f.contexts[e.number], id.Handler, id.Room = e, e.queueEvent, func() bool { return e.backlog > 0 }
	return e
}
