//go:build linux

package direct

import (
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// Channel numbers a device's completion channels from 1. A CQ that has none has 0.
type Channel uint32

// CQ keeps the library's view of a completion queue up to date.
type CQ struct {
	device   *Device
	hw       *hca.CQ
	handle   Handle
	shared   *cqState
	channel  Channel
	events   *uint32 // how many it has raised
	used     bool    // a QP has been made with it
	resizing bool    // see BeginResize
}

// AddCQ shows a new CQ to the library. The events that senders raise themselves are added to
// *events when their grants end.
func (d *Device) AddCQ(handle Handle, hw *hca.CQ, cookie abi.Cookie, channel Channel, events *uint32) *CQ {
	cq := &CQ{device: d, hw: hw, handle: handle, channel: channel, events: events}
	cq.shared = &d.cqStates[cq.index()]
	cq.shared.Cookie = cookie
	cq.shared.Wrapped.Store(0)
	cq.queue().Arming = &cq.shared.Arming
	hw.Queue.Disarm(hca.Unarmed) // an earlier CQ may have left the word armed
	d.manager.cqs[hw] = cq
	return cq
}

// Remove forgets a CQ that has been destroyed.
func (cq *CQ) Remove() {
	cq.shared.Armable.Store(0)
	delete(cq.device.manager.armable, cq)
	delete(cq.device.manager.cqs, cq.hw)
}

func (cq *CQ) exists() bool { return cq.device.manager.cqs[cq.hw] == cq }

func (cq *CQ) queue() *rxe.CompletionQueue { return cq.hw.Queue.(*rxe.CompletionQueue) }

// startUsing is called when a QP is made with the CQ. At the first, the CQ moves to a ring that the
// library polls, if that has asked for it and will hear of the QP.
func (cq *CQ) startUsing(noticed bool) {
	if !cq.used && noticed && cq.shared.Wrapped.Load() != 0 {
		_ = cq.queue().MoveAway(&cq.shared.Location) // else the provider goes on polling it
	}
	cq.used = true
}

// BeginResize reports whether the library polls the CQ, and so has to lock it and deliver its
// payloads before it can be resized. No more payloads come until EndResize.
func (cq *CQ) BeginResize() bool {
	if !cq.queue().IsMoved() {
		return false
	}
	cq.resizing = true
	cq.device.manager.net.RevokeGrants()
	return true
}

// EndResize lets payloads come again, under later grants.
func (cq *CQ) EndResize() { cq.resizing = false }

func (cq *CQ) maxPayload() int {
	if cq.resizing || cq.device.refusesPayloads || !cq.device.direct {
		return 0
	}
	return cq.queue().MaxPayload()
}

// GrantArming lets the library arm the CQ itself, until anything on the fabric changes.
func (cq *CQ) GrantArming() {
	if !cq.device.direct {
		return
	}
	m := cq.device.manager
	cq.shared.Armable.Store(uint32(cq.handle))
	m.armable[cq] = struct{}{}
	m.net.AddGrant(m)
}

// Revoke implements fabric.Grant. It undoes every GrantArming, and revokes no send queue.
func (m *Manager) Revoke() {
	for cq := range m.armable {
		cq.shared.Armable.Store(0)
	}
	clear(m.armable)
	m.net.RemoveGrant(m)
}

// CountTraffic implements fabric.Grant. Arming a CQ carries no traffic.
func (m *Manager) CountTraffic() {}

// index returns the CQ's place in its device's cqStates.
func (cq *CQ) index() uint32 { return uint32(cq.handle % hca.MaxCQs) }

// takesDirectEvents reports whether senders may raise the CQ's events themselves. They may not for
// a program without the library, which could not tell that its channel has ended while a sender
// keeps that open.
func (cq *CQ) takesDirectEvents() bool { return cq.channel != 0 && cq.device.direct }

// describe tells a sender where the CQ's events are raised.
func (cq *CQ) describe(route *eventRoute) {
	route.CQ = cq.index()
	route.Channel = 0
	if cq.takesDirectEvents() {
		route.Channel = cq.channel
	}
}

// delivered reports whether the splice of an event has moved its offset past the CQ's cookie.
func (cq *CQ) delivered(offset uint64) bool {
	var s cqState
	start := uint64(cqStatesOffset) + uint64(cq.index())*uint64(unsafe.Sizeof(s))
	cookieEnd := start + uint64(unsafe.Offsetof(s.Cookie)+unsafe.Sizeof(s.Cookie))
	return offset&^poison == cookieEnd
}
