//go:build linux

package direct

import (
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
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

// GrantArming lets the library arm the CQ, until anything on the fabric changes.
func (cq *CQ) GrantArming() {
	if m := cq.device.manager; cq.device.direct {
		cq.signal.Lent.Store(uint32(cq.handle))
		m.lent[cq] = struct{}{}
		m.net.AddGrant(m)
	}
}

// Revoke implements fabric.Shortcut for the CQs that are lent.
func (m *Manager) Revoke() {
	for cq := range m.lent {
		cq.signal.Lent.Store(0)
	}
	clear(m.lent)
	m.net.RemoveGrant(m)
}

// CountTraffic implements fabric.Grant. Arming a CQ carries no traffic.
func (m *Manager) CountTraffic() {}

// index returns the CQ's place among the signals.
func (cq *CQ) index() uint32 { return uint32(cq.handle % hca.MaxCQs) }

// describe tells a sender where the CQ's events are raised. It leaves out the channel of a
// program without the library, which could not tell that it has ended while a sender keeps it open.
func (cq *CQ) describe(n *notice) {
	n.CQ = cq.index()
	n.Channel = 0
	if cq.device.direct {
		n.Channel = cq.channel
	}
}

// delivered reports whether a journal's offset has moved past the CQ's cookie.
func (cq *CQ) delivered(offset uint64) bool {
	var s signal
	return offset&^poison == uint64(signalsOffset)+uint64(uintptr(cq.index())*unsafe.Sizeof(s)+unsafe.Offsetof(s.Cookie)+unsafe.Sizeof(s.Cookie))
}
