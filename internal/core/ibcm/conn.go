package ibcm

import (
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	// responseTimeout is about a second. A peer whose program takes longer asks for
	// serviceTime, about a minute.
	responseTimeout ib.Timeout = 18
	serviceTimeout  ib.Timeout = 24
	maxCMRetries               = 15
	// ackDelay is what adapters say of themselves.
	ackDelay ib.Timeout = 15
)

type state uint8

const (
	reqSent state = iota // REQ sent
	reqRcvd              // REQ received
	repSent              // REP sent
	repRcvd              // REP received
	established
	dreqSent    // DREQ sent
	dreqRcvd    // DREQ received
	timeWait    // its packets may still be on their way
	sidrReqSent // SIDR REQ sent
	sidrReqRcvd // SIDR REQ received
	idle
)

func (s state) String() string {
	return [...]string{
		"waiting for a reply", "waiting to be accepted", "waiting to be confirmed", "replied to", "established",
		"disconnecting", "disconnected by the peer", "over", "looking a service up", "waiting to be accepted", "over",
	}[s]
}

// Params is what one end says as it connects or accepts.
type Params struct {
	wire.Offer
	Retries uint8  // of both QPs; the one that connects decides
	Options uint32 // of the Offer's vendor
	Private []byte
}

// EventType is what has happened to a connection.
type EventType uint8

// The events.
const (
	Replied     EventType = iota // the request was accepted; Confirm or Reject comes next
	Established                  // the accepting end's last step, or a datagram service's answer
	Rejected
	Unreachable // the peer did not answer
	Disconnected
	Expired // the time-wait is over, and the QP can be used again
)

// Event is something that has happened to a connection.
type Event struct {
	Type     EventType
	TimedOut bool
	Reason   wire.Reason     // of Rejected
	Status   wire.SIDRStatus // of Rejected, for a datagram service
	Private  []byte          // of Rejected
}

// Handler takes a connection's events.
type Handler func(Event)

// Route is a path from one of the adapter's ports.
type Route struct {
	Port *fabric.Port
	wire.PathRecord
	ackTimeout ib.Timeout // for an ACK
	pkeyIndex  uint16     // of its P_Key
}

func (r *Route) peer() mad.Peer {
	return mad.Peer{Path: saclient.AddressOf(&r.PathRecord, r.Port), QPN: ib.QP1, PKeyIndex: r.pkeyIndex}
}

// Conn is one end of a connection, or of the look-up of a datagram service.
type Conn struct {
	Handler   Handler // nil once the user has closed it
	Label     string  // says in causes whose it is
	Device    *device.Device
	Service   ib.ServiceID
	Transport wire.Transport
	Primary   Route
	Alternate *Route
	// Remote is what the peer has said, and Local what this end has.
	Local, Remote Params

	manager   *manager
	ids       wire.CommIDs
	state     state
	tid       wire.TID
	peer      mad.Peer
	last      *wire.MAD // the message that is sent again
	retries   uint8     // that are left
	wait      time.Duration
	timer     *loop.Timer
	unwatchQP func() // from its QP

	since      time.Time // when it began to wait
	mraRcvd    bool      // the peer has asked for more time, by an MRA
	rtuPending bool      // it was established before its RTU, which has yet to come
}

func (c *Conn) raise(e Event) {
	if c.Handler != nil {
		c.Handler(e)
	}
}

func (c *Conn) refuse(op string) error {
	return cause.Refuse(op, syscall.EINVAL, "%v is %v, which is not a state for that", c, c.state)
}

// copyPrivate copies private data into a message.
func copyPrivate(op string, room, private []byte) error {
	if copy(room, private) < len(private) {
		return cause.Refuse(op, syscall.EINVAL, "there is room for %d bytes of private data, not %d", len(room), len(private))
	}
	return nil
}

// send sends a message that is repeated only when the peer repeats its own.
func (c *Conn) send(attr wire.Attribute, message wire.Record) {
	var options uint32
	if attr == wire.AttrREQ || attr == wire.AttrREP {
		options = c.Local.Options
	}
	c.timer.Stop()
	c.last = wire.NewConnectionMAD(attr, c.tid, options, message)
	c.manager.post(c.last, c.peer)
}

// sendWithRetries sends a message until the peer answers.
func (c *Conn) sendWithRetries(next state, attr wire.Attribute, message wire.Record) {
	c.send(attr, message)
	c.await(next)
	c.retries, c.wait = maxCMRetries, responseTimeout.Duration()
	c.timer.Start(c.wait)
}

func (c *Conn) timeout() {
	switch {
	case c.state == timeWait:
		c.release()
		c.raise(Event{Type: Expired})
	case c.retries > 0:
		to := c.peer
		if c.retries--; c.state == dreqSent && c.Alternate != nil && c.retries%2 == 0 {
			to = c.Alternate.peer() // the QPs may have migrated
		}
		c.causef("sent its %s again, as it timed out waiting for %s", c.last.Describe(), c.awaited())
		c.manager.post(c.last, to)
		c.timer.Start(c.wait)
	default:
		c.causef("gave up waiting for %s, as all its %d retries timed out", c.awaited(), maxCMRetries)
		if c.state == dreqSent {
			c.end(Event{Type: Disconnected, TimedOut: true})
			return
		}
		c.release()
		c.raise(Event{Type: Unreachable, TimedOut: true})
	}
}

// watchQP has the connection end when the QP that it is for is destroyed.
func (c *Conn) watchQP() {
	if qp := c.Device.Adapter.QP(c.Local.QPN); qp != nil && qp.Transport() == c.Transport {
		qp.OnDestroy, c.unwatchQP = func() {
			if c.state == established {
				c.Disconnect()
			}
		}, func() { qp.OnDestroy = nil }
	}
}

// enterTimeWait enters the time-wait, in which the peer's repeats are still answered.
func (c *Conn) enterTimeWait() {
	if c.unwatchQP != nil {
		c.unwatchQP()
	}
	c.state, c.unwatchQP = timeWait, nil
	c.timer.Start(max(c.Primary.ackTimeout, ackDelay).Duration())
}

func (c *Conn) end(e Event) {
	c.enterTimeWait()
	c.raise(e)
}

func (c *Conn) remoteID() remoteKey { return remoteKey{c.Remote.Adapter, uint32(c.ids.Remote)} }
func (c *Conn) remoteQP() remoteKey { return remoteKey{c.Remote.Adapter, uint32(c.Remote.QPN)} }

func (c *Conn) release() {
	c.enterTimeWait()
	c.timer.Stop()
	m := c.manager
	if m.byRemoteID[c.remoteID()] == c {
		delete(m.byRemoteID, c.remoteID())
	}
	if m.byRemoteQP[c.remoteQP()] == c {
		delete(m.byRemoteQP, c.remoteQP())
	}
	delete(m.conns, c.ids.Local)
	c.state = idle
}

// insertRemote records the peer's QP, unless that is in another connection. That one
// is then stale, and is ended.
func (c *Conn) insertRemote() bool {
	m := c.manager
	if old := m.byRemoteQP[c.remoteQP()]; old != nil {
		old.causef("is stale and is ended, as its peer's QP %v is now in another, and may be in only one", c.Remote.QPN)
		old.Disconnect()
		return false
	}
	m.byRemoteQP[c.remoteQP()], m.byRemoteID[c.remoteID()] = c, c
	return true
}

// Reject refuses a request or a reply.
func (c *Conn) Reject(reason wire.Reason, private []byte) error {
	const op = "reject"
	rej := wire.REJ{CommIDs: c.ids, Reason: reason, Answers: wire.AnswersOther, Adapter: c.Device.Adapter.Node.GUID}
	switch c.state {
	case sidrReqRcvd:
		return c.sendSIDRREP(wire.SIDRRejected, Params{Private: private})
	case reqRcvd:
		rej.Answers = wire.AnswersREQ
	case repRcvd:
		rej.Answers = wire.AnswersREP
	case reqSent, repSent:
	default:
		return c.refuse(op)
	}
	if err := copyPrivate(op, rej.Private[:], private); err != nil {
		return err
	}
	c.send(wire.AttrREJ, &rej)
	c.enterTimeWait()
	return nil
}

// receiveREJ reports whether the message was expected.
func (c *Conn) receiveREJ(rej *wire.REJ) bool {
	if c.state > dreqSent {
		return false
	}
	c.causef("was rejected: %v", rej.Reason)
	c.end(Event{Type: Rejected, Reason: rej.Reason, Private: rej.Private[:]})
	return true
}

// receiveMRA reports whether the message was expected.
func (c *Conn) receiveMRA(mra wire.MRA) bool {
	ofREQ := c.state == reqSent && mra.Answers == wire.AnswersREQ
	ofREP := c.state == repSent && mra.Answers == wire.AnswersREP
	if !ofREQ && !ofREP {
		return false
	}
	c.mraRcvd = true
	c.wait = min(mra.Time, serviceTimeout).Duration()
	c.timer.Start(c.wait)
	c.causef("got an MRA, and waits %s more for %s", cause.Span(c.wait), c.awaited())
	return true
}

// Disconnect ends an established connection, or agrees to the peer's wish to.
// At any other time it does nothing.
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

// receiveDREQ reports whether the user is to answer.
func (c *Conn) receiveDREQ(message *mad.Message, dreq *wire.DREQ) bool {
	switch {
	case dreq.QPN != c.Local.QPN:
		c.causef("ignored a DREQ, which must name its QP %v and names %v", c.Local.QPN, dreq.QPN)
	case c.state == dreqSent: // the two have crossed
		c.end(Event{Type: Disconnected})
	case c.state == established || c.state == repSent || c.state == repRcvd:
		c.timer.Stop()
		c.state, c.tid, c.peer = dreqRcvd, message.MAD().TID(), message.Peer
		c.raise(Event{Type: Disconnected})
		return true
	case c.state == dreqRcvd:
		c.causef("left a repeated DREQ unanswered, as its program has yet to disconnect or close it")
		return true
	default:
		c.manager.ignore(message, c)
	}
	return false
}

// Close gives the connection up. The manager tells the peer, and raises no more events.
func (c *Conn) Close() {
	c.Handler = nil
	if c.awaited() != "" && c.state != dreqSent { // which goes on without its user
		c.manager.net.Causes.Abandon(c.waiting())
	}
	switch c.state {
	case reqSent:
		_ = c.Reject(wire.RejectTimeout, nil) // it is in a state for that
	case reqRcvd, repSent, repRcvd, sidrReqRcvd:
		_ = c.Reject(wire.RejectByConsumer, nil)
	case sidrReqSent:
		c.release()
	default:
		c.Disconnect()
	}
}
