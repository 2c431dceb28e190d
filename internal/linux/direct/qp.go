//go:build linux

package direct

import (
	"cmp"
	"math/bits"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// QP is what the library sees of a queue pair.
type QP struct {
	device  *Device
	hw      *hca.QP
	slot    *slot
	journal *journal
	grant   *grant // nil while the engine has the send queue
	doubt   *grant // one that ended in doubt
}

// AddQP shows a new QP to the library.
func (d *Device) AddQP(handle Handle, hw *hca.QP) *QP {
	qp := &QP{device: d, hw: hw, slot: &d.tables.Slots[handle.slot()], journal: &d.journals[handle.slot()]}
	qp.Refresh()
	qp.slot.Handle.Store(uint32(handle))
	d.manager.qps[hw] = qp
	return qp
}

// Remove forgets a QP that has been destroyed.
func (qp *QP) Remove() {
	qp.slot.Handle.Store(0)
	delete(qp.device.manager.qps, qp.hw)
}

// Refresh publishes what its doorbell will meet, after the QP has been modified.
func (qp *QP) Refresh() {
	var errno unix.Errno
	if qp.hw.State() < ib.StateRTS {
		errno = unix.EINVAL
	}
	qp.slot.Errno.Store(int32(errno))
	var expected uint32
	if qp.device.direct && qp.hw.State() == ib.StateRTS && qp.hw.Config().Type != ib.UD {
		expected = 1
	}
	qp.slot.Expected.Store(expected)
}

// Grant hands the send queue to the library, if the connection allows it.
func (qp *QP) Grant() {
	m, old := qp.device.manager, qp.journal.state()
	if !qp.device.direct || qp.grant != nil {
		return
	}
	var lease *hca.Grant
	// A thread that was stopped in an earlier grant may still write to the journal.
	if qp.doubt == nil && old.owner() == 0 {
		lease = qp.hw.OfferGrant()
	}
	ah, named := qp.hw.Sends.(*rxe.SendQueue).NumberOf(cmp.Or(lease, new(hca.Grant)).Destination.AH)
	if lease == nil || m.qps[lease.To] == nil || !named {
		qp.slot.Expected.Store(0)
		return
	}
	peer, own, far := m.qps[lease.To].device, qp.hw.Config(), lease.To.Config()
	g := &grant{
		qp: qp, peer: peer, lease: lease, journal: qp.journal, tag: m.newTag(),
		meter: meter{since: time.Now()},
		sends: rxe.RingOf(qp.hw.Sends), sendCQ: rxe.RingOf(own.SendCQ.Queue),
		recvs: rxe.RingOf(lease.To.Recvs), recvCQ: rxe.RingOf(far.RecvCQ.Queue),
		cqs: [...]*CQ{m.cqs[far.RecvCQ], m.cqs[own.SendCQ]},
	}

	s := qp.slot
	s.Peer, s.PD, s.PeerPD, s.RecvPD, s.Rights = peer.serial, own.PD, far.PD, lease.RecvPD, lease.Rights
	s.QPN, s.Port, s.Reliable, s.SignalAll = qp.hw.Num(), lease.Port, own.Type == ib.RC, own.SignalAll
	s.MTUShift = uint8(bits.TrailingZeros(uint(lease.MTU.Bytes())))
	s.OutOverhead, s.BackOverhead = uint32(lease.OutOverhead), uint32(lease.BackOverhead)
	s.Sends, s.SendCQ, s.Recvs, s.RecvCQ = g.sends.Geometry, g.sendCQ.Geometry, g.recvs.Geometry, g.recvCQ.Geometry
	s.AH, s.ToQPN, s.ToQKey = ah, lease.Destination.QPN, lease.Destination.QKey
	g.cqs[0].describe(&s.RecvNotice)
	g.cqs[1].describe(&s.SendNotice)
	qp.device.sender.publish(g)
	s.Recv = rxe.EncodeWC(&lease.Recv)
	s.Tag.Store(uint32(g.tag))
	s.Expected.Store(1)

	qp.grant, m.grants[g.tag] = g, g
	qp.device.grants[g], peer.grants[g] = struct{}{}, struct{}{}
	lease.Accept(g)
	qp.journal.Totals[0] = totals{}
	qp.journal.State.Store(uint64(granted))
	g.startWatchdog()
}

func (m *Manager) newTag() rxe.Tag {
	for {
		m.lastTag++
		if tag := m.lastTag%(rxe.Held>>1) | rxe.Held; m.grants[tag] == nil {
			return tag
		}
	}
}
