package ibcm

// This file releases an established connection, by DREQ and DREP. Either side may begin.

import (
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Disconnect sends a DREQ on an established connection, or answers the peer's DREQ with a DREP.
// In any other state it does nothing.
func (c *Conn) Disconnect() {
	switch c.state {
	case established:
		c.tid = c.manager.agents[c.peer.Port].NextTID()
		c.sendWithRetries(dreqSent, wire.AttrDREQ, &wire.DREQ{CommIDs: c.ids, QPN: c.Remote.QPN})
	case dreqRcvd:
		c.send(wire.AttrDREP, &c.ids)
		c.enterTimeWait()
	default:
	}
}

// receiveDREQ reports whether the DREP must wait for the user. If not, the caller sends it at once.
func (c *Conn) receiveDREQ(message *mad.Message, dreq *wire.DREQ) (userAnswers bool) {
	if dreq.QPN != c.Local.QPN {
		c.causef("ignored a DREQ, which must name its QP %v and names %v", c.Local.QPN, dreq.QPN)
		return false
	}
	switch c.state {
	case established, repSent, repRcvd:
		c.timer.Stop()
		c.state = dreqRcvd
		c.tid = message.MAD().TID()
		c.peer = message.Peer
		c.raise(Event{Type: Disconnected})
		return true
	case dreqRcvd:
		c.causef("left a repeated DREQ unanswered, " +
			"as its program has yet to disconnect or close it")
		return true
	case dreqSent: // the two DREQs have crossed
		c.end(Event{Type: Disconnected})
		return false
	default:
		c.manager.ignore(message, c)
		return false
	}
}

// receiveDREP reports whether the DREP was expected.
func (c *Conn) receiveDREP() bool {
	if c.state == dreqSent {
		c.end(Event{Type: Disconnected})
		return true
	}
	// When two DREQs have crossed, each DREP finds its receiver in timewait already.
	return c.state == timeWait
}
