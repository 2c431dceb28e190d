//go:build linux

package direct

import (
	"cmp"
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

const opAttach = "attach the preloaded library"

// Attach serves the library's ioctl.
func (d *Device) Attach(call *seccomp.Call, a *Attachment) error {
	if a.Version != version {
		return cause.Refuse(opAttach, unix.EPROTO, "it is of version %d, not %d", a.Version, version)
	}
	switch {
	case a.Op == attachOwn:
		a.PID = int32(os.Getpid())
		if d.mayGoDirect(call.Thread) {
			d.direct = true
			d.canary = cmp.Or(a.Canary, d.canary)
			a.Direct = 1
		}
		return d.giveArena(call, a)
	case a.Op == attachArena && a.Peer == 0:
		return d.giveArena(call, a)
	case !d.mayGoDirect(call.Thread):
		return unix.EPERM
	}
	switch a.Op {
	case attachArena:
		peer := d.manager.devices[a.Peer]
		if peer == nil { // it has just been closed
			return unix.ESRCH
		}
		a.PID, a.Canary = int32(peer.process.PID), peer.canary
		return peer.giveArena(call, a)
	case attachBorrow:
		return d.sender.lend(call, d.grantAt(a.Slot), a)
	case attachKeep:
		return d.sender.keep(call.Thread, int(a.FD))
	case attachReturn:
		d.sender.takeBack(&a.Held)
		return nil
	default:
		return cause.Refuse(opAttach, unix.EINVAL, "there is no request %d", a.Op)
	}
}

// mayGoDirect reports whether a thread is of the process that opened the device, and sees the
// process ids that the fabric sees.
func (d *Device) mayGoDirect(t procmem.Thread) bool {
	return d.manager.enabled && d.process.Has(t) && t.SharesPIDs()
}

// giveArena gives no cause for a full table of descriptors: the engine then does the work.
func (d *Device) giveArena(call *seccomp.Call, a *Attachment) error {
	fd, err := call.Give(d.arena.File(), unix.O_CLOEXEC)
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
