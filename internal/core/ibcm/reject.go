package ibcm

// This file sends and receives the REJ, which ends a handshake from either side.

import (
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Reject refuses a REQ or a REP, or withdraws this end's own, with a REJ. It refuses a SIDR_REQ
// with a SIDR_REP, which has no room for the reason.
func (c *Conn) Reject(reason wire.RejectReason, private []byte) error {
	const op = "reject"
	rej := wire.REJ{CommIDs: c.ids, Reason: reason, Adapter: c.Device.Adapter.Node.GUID}
	switch c.state {
	case reqRcvd:
		rej.Answers = wire.AnswersREQ
	case repRcvd:
		rej.Answers = wire.AnswersREP
	case reqSent, repSent:
		rej.Answers = wire.AnswersOther
	case sidrReqRcvd:
		return c.sendSIDRREP(wire.SIDRRejected, Params{Private: private})
	default:
		return c.errState(op)
	}
	if err := copyPrivate(op, rej.Private[:], private); err != nil {
		return err
	}
	c.send(wire.AttrREJ, &rej)
	c.enterTimeWait()
	return nil
}

// rejectUnknownREP answers a REP, with the given IDs, whose connection has ended or never was.
func (m *manager) rejectUnknownREP(rep *mad.Message, ids wire.CommIDs) {
	rej := wire.REJ{CommIDs: swapIDs(ids), Answers: wire.AnswersREP, Reason: wire.RejectBadID}
	m.answer(rep, wire.AttrREJ, &rej)
}

// receiveREJ reports whether the REJ was expected.
func (c *Conn) receiveREJ(rej *wire.REJ) bool {
	if !c.state.inHandshake() && c.state != established && c.state != dreqSent {
		return false
	}
	c.causef("was rejected: %v", rej.Reason)
	c.end(Event{Type: Rejected, Reason: rej.Reason, Private: rej.Private[:]})
	return true
}
