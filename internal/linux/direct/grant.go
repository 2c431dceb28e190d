//go:build linux

package direct

// This file gives grants. revoke.go ends them.

import (
	"math/bits"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// grant is an hca.Grant that has been passed on to the library. It is that grant's hca.Grantee.
type grant struct {
	hw      *hca.Grant
	qp      *QP
	peer    *Device
	journal *journal
	tag     rxe.Tag // with which its owner locks rings

	sends, recvs   *rxe.Ring // the QP's send queue, and its peer's receive queue or SRQ
	sendCQ, recvCQ grantCQ

	meter    meter
	watchdog *watchdog // nil if it can raise no event

	// These are set by stop.
	stopped bool
	stage   stage // at which it stopped
	report  hca.GrantReport
	pending *pendingRevocation // nil unless its owner may have been inside a system call
}

// grantCQ is one of the two CQs that a grant's requests complete on.
type grantCQ struct {
	*CQ
	ring *rxe.Ring
}

func (m *Manager) grantCQ(hw *hca.CQ) grantCQ {
	return grantCQ{CQ: m.cqs[hw], ring: rxe.RingOf(hw.Queue)}
}

// Grant hands the send queue to the library, if the connection allows it.
func (qp *QP) Grant() {
	if !qp.device.direct || qp.grant != nil {
		return
	}
	offer, ah := qp.offer()
	if offer == nil {
		qp.slot.GrantExpected.Store(0)
		return
	}
	m := qp.device.manager
	g := &grant{
		hw:      offer,
		qp:      qp,
		peer:    m.qps[offer.To].device,
		journal: qp.journal,
		tag:     m.newTag(),
		sends:   rxe.RingOf(qp.hw.Sends),
		recvs:   rxe.RingOf(offer.To.Recvs),
		sendCQ:  m.grantCQ(qp.hw.Config().SendCQ),
		recvCQ:  m.grantCQ(offer.To.Config().RecvCQ),
		meter:   meter{since: time.Now()},
	}
	g.fillSlot(ah)

	qp.grant = g
	m.grants[g.tag] = g
	qp.device.grants[g] = struct{}{}
	g.peer.grants[g] = struct{}{}
	offer.Accept(g)

	qp.journal.Totals[0] = totals{}
	qp.journal.State.Store(uint64(grantedBit)) // from here on, a thread may become the owner
	g.startWatchdog()
}

// offer returns the adapter's offer of a grant, or nil if there is none that the library could use.
// For a UD QP, it also returns the number by which requests name the destination's address handle.
func (qp *QP) offer() (*hca.Grant, rxe.AHNumber) {
	if qp.inDoubt != nil || qp.journal.state().hasOwner() { // "One owner"
		return nil, 0
	}
	offer := qp.hw.OfferGrant()
	if offer == nil || qp.device.manager.qps[offer.To] == nil {
		return nil, 0
	}
	ah, ok := qp.hw.Sends.(*rxe.SendQueue).NumberOf(offer.Destination.AH)
	if !ok {
		return nil, 0
	}
	return offer, ah
}

// fillSlot describes the grant to the library.
func (g *grant) fillSlot(ah rxe.AHNumber) {
	s := g.qp.slot
	config := g.qp.hw.Config()

	s.Peer = g.peer.serial
	s.PD = config.PD
	s.PeerPD = g.hw.To.Config().PD
	s.RecvPD = g.hw.RecvPD
	s.Rights = g.hw.Rights

	s.QPN = g.qp.hw.Num()
	s.Port = g.hw.Port
	s.MTUShift = uint8(bits.TrailingZeros(uint(g.hw.MTU.Bytes())))
	s.Reliable = config.Type == ib.RC
	s.SignalAll = config.SignalAll
	s.OutOverhead = uint32(g.hw.OutOverhead)
	s.BackOverhead = uint32(g.hw.BackOverhead)

	s.AH = ah
	s.ToQPN = g.hw.Destination.QPN
	s.ToQKey = g.hw.Destination.QKey

	s.MaxPayload = uint32(g.recvCQ.maxPayload())
	s.Sends = g.sends.Geometry
	s.SendCQ = g.sendCQ.ring.Geometry
	s.Recvs = g.recvs.Geometry
	s.RecvCQ = g.recvCQ.ring.Geometry
	s.RecvWC = rxe.EncodeWC(&g.hw.Recv)

	g.recvCQ.describe(&s.RecvEvents)
	g.sendCQ.describe(&s.SendEvents)
	g.qp.device.sender.publishFDs(g)

	s.Tag.Store(uint32(g.tag))
	s.GrantExpected.Store(1)
}
