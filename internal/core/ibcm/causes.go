package ibcm

// This file says why messages are repeated, refused or ignored, and which connections are waiting.

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/mad"
)

// String names the connection in causes and waits.
func (c *Conn) String() string {
	label := c.Label
	if label == "" {
		label = fmt.Sprintf("service %#x", uint64(c.Service))
	}
	return fmt.Sprintf("the connection of %v/%d with %s (%s)",
		c.Device.Adapter.Node, c.peer.Port, c.peer.Name(), label)
}

// causef records a cause whose subject is the connection.
func (c *Conn) causef(format string, args ...any) {
	c.manager.net.Causes.Addf("%v %s", c, fmt.Sprintf(format, args...))
}

// ignore records that a message does not fit the state of its connection, which may be nil.
func (m *manager) ignore(message *mad.Message, c *Conn) {
	if c != nil {
		c.causef("ignored a %s, which it does not expect while it is %v",
			message.MAD().Describe(), c.state)
		return
	}
	m.net.Causes.Addf("%v ignored a %s from %s: "+
		"no connection has its communication IDs, so it has ended or never was",
		m.device, message.MAD().Describe(), message.PeerName())
}

// awaited says what the connection waits for, or returns "" if it is not waiting.
func (c *Conn) awaited() string {
	switch c.state {
	case reqSent:
		if c.mraRcvd {
			return "the listener's program to accept or reject its REQ"
		}
		return "an answer to its REQ"
	case reqRcvd, sidrReqRcvd:
		return "its program to accept or reject it"
	case repSent:
		if c.mraRcvd {
			return "the peer's program to take its REP and confirm it with an RTU"
		}
		return "an RTU that confirms its REP"
	case repRcvd:
		return "its program to take the peer's REP and confirm or reject it"
	case dreqSent:
		return "a DREP, which the peer sends once its program disconnects too"
	case sidrReqSent:
		return "an answer to its SIDR_REQ"
	default:
		return ""
	}
}

func (c *Conn) waiting() cause.Wait {
	return cause.Wait{Who: c.String(), For: c.awaited(), Since: c.since}
}

// waits is the layer's cause.Source.
func (l *Layer) waits() (all []cause.Wait) {
	for _, m := range l.managers {
		for _, c := range m.conns {
			if c.awaited() != "" {
				all = append(all, c.waiting())
			}
		}
	}
	return all
}
