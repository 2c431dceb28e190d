//go:build linux

package direct

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hca"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
	"github.com/verbena-ib/verbena/internal/linux/trap"
)

// Channel numbers a device's completion channels from 1.
type Channel uint32

// CQ is what the library sees of a completion queue.
type CQ struct {
	device  *Device
	hw      *hca.CQ
	handle  Handle
	signal  *signal
	channel Channel
	raised  *uint32
}

// AddCQ shows a new CQ to the library. The events that senders raise themselves are
// added to a count when their grants end.
func (d *Device) AddCQ(handle Handle, hw *hca.CQ, cookie abi.Cookie, channel Channel, raised *uint32) *CQ {
	cq := &CQ{d, hw, handle, &d.signals[handle%hca.MaxCQs], channel, raised}
	cq.signal.Cookie = cookie
	hw.Queue.(*rxe.CompletionQueue).Arming = &cq.signal.Arming
	hw.Queue.Disarm(hca.Unarmed)
	d.manager.cqs[hw] = cq
	return cq
}

// Remove forgets a CQ that has been destroyed.
func (cq *CQ) Remove() {
	cq.signal.Lent.Store(0)
	delete(cq.device.manager.lent, cq)
	delete(cq.device.manager.cqs, cq.hw)
}

// Lend lets the library arm the CQ, until anything on the fabric changes.
func (cq *CQ) Lend() {
	if m := cq.device.manager; cq.device.direct {
		cq.signal.Lent.Store(uint32(cq.handle))
		m.lent[cq] = struct{}{}
		m.net.AddShortcut(m)
	}
}

// Recall implements fabric.Shortcut for the CQs that are lent.
func (m *Manager) Recall() {
	for cq := range m.lent {
		cq.signal.Lent.Store(0)
	}
	clear(m.lent)
	m.net.RemoveShortcut(m)
}

// notice leaves out the channel of a program without the library, which could not tell
// that it has ended while a sender keeps it open.
func (cq *CQ) notice() notice {
	n := notice{CQ: uint32(cq.handle % hca.MaxCQs)}
	if cq.device.direct {
		n.Channel = cq.channel
	}
	return n
}

// delivered reports whether a journal's offset has moved past the CQ's cookie.
func (cq *CQ) delivered(offset uint64) bool {
	var s signal
	return offset&^poison == uint64(signalsOffset)+uint64(uintptr(cq.notice().CQ)*unsafe.Sizeof(s)+unsafe.Offsetof(s.Cookie)+unsafe.Sizeof(s.Cookie))
}

// giveChannel gives the caller the descriptors that one of the device's events go from and to.
func (d *Device) giveChannel(call *trap.Call, a *Attachment) error {
	pipe, err := d.OpenChannel(a.Channel)
	if err != nil {
		return cause.Refuse("attach a completion channel", unix.ESRCH, "%v", err)
	}
	defer unix.Close(pipe)
	high := call.Numbers().Devices.HighFirst()
	from, fromErr := call.GiveIn(d.arena.File(), high, unix.O_CLOEXEC)
	to, toErr := call.GiveIn(pipe, high, unix.O_CLOEXEC)
	a.Arena, a.Pipe = int32(from), int32(to)
	return errors.Join(fromErr, toErr)
}
