//go:build linux

package direct

// This file serves the ioctl by which the library makes requests of the engine.

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

const opAttach = "attach the preloaded library"

// Attach serves the library's ioctl, AttachRequest, and leaves the answer in its argument.
func (d *Device) Attach(call *seccomp.Call, a *Attachment) error {
	if a.Version != version {
		return cause.Refuse(opAttach, unix.EPROTO, "it is of version %d, not %d", a.Version, version)
	}
	// Any process may see its own device, from which it learns its doorbells' errors.
	switch {
	case a.Op == attachOwn:
		return d.attachOwn(call, a)
	case a.Op == attachArena && a.Peer == 0:
		return d.giveArena(call, a)
	case a.Op == attachDeliver:
		return d.deliver(call.Thread, a)
	case a.Op == attachRefusePayloads:
		d.refusePayloads()
		return nil
	case !d.mayGoDirect(call.Thread):
		return unix.EPERM
	}
	switch a.Op {
	case attachArena:
		return d.attachPeer(call, a)
	case attachOpenFD:
		return d.sender.openFD(call, d.grantAt(a.Slot), a)
	case attachRegisterFD:
		return d.sender.registerFD(call.Thread, int(a.FD))
	case attachReleaseFDs:
		a.Released = d.sender.releaseFDs()
		return nil
	default:
		return cause.Refuse(opAttach, unix.EINVAL, "there is no request %d", a.Op)
	}
}

func (d *Device) attachOwn(call *seccomp.Call, a *Attachment) error {
	a.PID = int32(os.Getpid())
	if d.mayGoDirect(call.Thread) {
		d.direct = true
		a.Direct = 1
		if a.Canary != 0 {
			d.canary = a.Canary
		}
	}
	return d.giveArena(call, a)
}

func (d *Device) attachPeer(call *seccomp.Call, a *Attachment) error {
	peer := d.manager.devices[a.Peer]
	if peer == nil { // it has just been closed
		return unix.ESRCH
	}
	a.PID = int32(peer.process.PID)
	a.Canary = peer.canary
	return peer.giveArena(call, a)
}

// mayGoDirect reports whether a thread is of the process that opened the device, and sees the
// process ids that the fabric sees.
func (d *Device) mayGoDirect(t procmem.Thread) bool {
	return d.manager.enabled && d.process.Has(t) && t.SharesNamespace(procmem.PIDNamespace)
}

// giveArena gives the caller a descriptor of the device's arena. It records no cause if the
// caller has no free descriptor, since the engine then does the work and nothing fails.
func (d *Device) giveArena(call *seccomp.Call, a *Attachment) error {
	fd, err := call.AddFD(d.arena.File(), unix.O_CLOEXEC)
	if err != nil {
		return cause.Errno(err)
	}
	a.FD = int32(fd)
	return nil
}

// grantAt returns the grant of the QP in a slot, or nil.
func (d *Device) grantAt(slot uint32) *grant {
	g := d.manager.grants[d.tables.Slots[Handle(slot).slot()].tag()]
	if g == nil || g.qp.device != d {
		return nil
	}
	return g
}
