package ibcm

// This file is what both sides of a connection share: events, retransmission and timewait.

import (
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

// maxRetryCount is the most that the 3-bit Retry Count and RNR Retry Count fields hold.
const maxRetryCount = 7

// Params is what one end tells the other in its REQ or REP, like librdmacm's rdma_conn_param.
type Params struct {
	wire.Offer
	Retries uint8  // the transport retry count of both QPs, which the active side chooses
	Options uint32 // the options of the Offer's vendor, carried in the attribute modifier
	Private []byte // private data; a receiver gets the whole field, padded with zeros
}

// EventType says what has happened to a connection.
type EventType uint8

const (
	// ReplyReceived tells the active side that a REP has come. It must Confirm or Reject.
	ReplyReceived EventType = iota
	// Established tells the passive side that the RTU has come, or the sender of a SIDR_REQ that
	// the service was found.
	Established
	// Rejected reports a REJ, a stale REP, or a SIDR_REP with an error status.
	Rejected
	// Unreachable reports that all retries of a REQ, REP or SIDR_REQ have timed out.
	Unreachable
	// Disconnected reports the peer's DREQ, or the end of the wait for its DREP.
	Disconnected
	// TimeWaitExit reports that timewait is over, so that none of the QPs' packets is still under way.
	TimeWaitExit
)

// Event is something that has happened to a connection.
type Event struct {
	Type     EventType
	TimedOut bool // the peer never answered

	// These are set for Rejected.
	Reason  wire.RejectReason // from a REJ
	Status  wire.SIDRStatus   // from a SIDR_REP
	Private []byte
}

// Handler is called with a connection's events.
type Handler func(Event)

// Conn is one end of a connection, or of a SIDR exchange. It is Linux's ib_cm_id.
type Conn struct {
	Handler   Handler // nil once the user has closed the connection, or has answered a SIDR_REQ
	Label     string  // names the connection's user in causes
	Device    *device.Device
	Service   ib.ServiceID
	Transport wire.Transport
	Primary   Route
	Alternate *Route // nil if there is none
	Local     Params // what this end has told its peer
	Remote    Params // what the peer has told this end

	manager *manager
	ids     wire.CommIDs
	state   state
	tid     wire.TID // of the exchange in progress
	peer    mad.Peer // the address of the remote CM

	lastSent    *wire.MAD // kept for retransmission
	retriesLeft uint8
	interval    time.Duration // between retransmissions
	timer       *loop.Timer   // for retransmission and for timewait

	since      time.Time // when the current wait began
	mraRcvd    bool      // the peer has extended that wait with an MRA
	rtuPending bool      // Establish came before the RTU, which is still to come
}

func (c *Conn) raise(e Event) {
	if c.Handler != nil {
		c.Handler(e)
	}
}

// errState returns the error for a call that the connection's state does not allow.
func (c *Conn) errState(op string) error {
	return cause.Refuse(op, syscall.EINVAL, "%v is %v, which is not a state for that", c, c.state)
}

// copyPrivate copies private data into its field of a message, if it fits.
func copyPrivate(op string, field, private []byte) error {
	if len(private) > len(field) {
		return cause.Refuse(op, syscall.EINVAL,
			"there is room for %d bytes of private data, not %d", len(field), len(private))
	}
	copy(field, private)
	return nil
}

// send sends a message once. It is sent again only if the peer repeats its own.
func (c *Conn) send(attr wire.Attribute, message wire.Record) {
	var modifier uint32
	if attr == wire.AttrREQ || attr == wire.AttrREP {
		modifier = c.Local.Options
	}
	c.timer.Stop()
	c.lastSent = wire.NewConnectionMAD(attr, c.tid, modifier, message)
	c.manager.post(c.lastSent, c.peer)
}

// sendWithRetries enters a state, and sends a message until it is answered or the retries run out.
func (c *Conn) sendWithRetries(next state, attr wire.Attribute, message wire.Record) {
	c.send(attr, message)
	c.await(next)
	c.retriesLeft = maxCMRetries
	c.interval = responseTimeout.Duration()
	c.timer.Start(c.interval)
}

// await enters a state in which the connection waits for its peer or for its user.
func (c *Conn) await(next state) {
	c.state = next
	c.since = time.Now()
	c.mraRcvd = false
}

// timeout runs when the connection's timer fires.
func (c *Conn) timeout() {
	switch {
	case c.state == timeWait:
		c.release()
		c.raise(Event{Type: TimeWaitExit})
	case c.retriesLeft > 0:
		c.retransmit()
	default:
		c.giveUp()
	}
}

func (c *Conn) retransmit() {
	c.retriesLeft--
	to := c.peer
	if c.state == dreqSent && c.Alternate != nil && c.retriesLeft%2 == 0 {
		// The QPs may have migrated because the primary path failed, so try each in turn.
		to = c.Alternate.peer()
	}
	c.causef("sent its %s again, as it timed out waiting for %s",
		c.lastSent.Describe(), c.awaited())
	c.manager.post(c.lastSent, to)
	c.timer.Start(c.interval)
}

func (c *Conn) giveUp() {
	c.causef("gave up waiting for %s, as all its %d retries timed out", c.awaited(), maxCMRetries)
	if c.state == dreqSent {
		c.end(Event{Type: Disconnected, TimedOut: true})
		return
	}
	c.release()
	c.raise(Event{Type: Unreachable, TimedOut: true})
}

// sendMRA answers a duplicate REQ or REP that the user has yet to decide on.
func (c *Conn) sendMRA(duplicate *mad.Message, answers wire.Answered) {
	mra := wire.MRA{CommIDs: c.ids, Answers: answers, Time: serviceTimeout}
	c.manager.answer(duplicate, wire.AttrMRA, &mra)
}

// receiveMRA lengthens the wait for a REP or an RTU. It reports whether the MRA was expected.
func (c *Conn) receiveMRA(mra wire.MRA) bool {
	ofREQ := c.state == reqSent && mra.Answers == wire.AnswersREQ
	ofREP := c.state == repSent && mra.Answers == wire.AnswersREP
	if !ofREQ && !ofREP {
		return false
	}
	c.mraRcvd = true
	c.interval = min(mra.Time, serviceTimeout).Duration()
	c.timer.Start(c.interval)
	c.causef("got an MRA, and waits %s more for %s", cause.Span(c.interval), c.awaited())
	return true
}

// watchQP arranges for an established connection to disconnect if its QP is destroyed. The hook is
// never cleared, since by then it may be that of the QP's next connection.
func (c *Conn) watchQP() {
	qp := c.Device.Adapter.QP(c.Local.QPN)
	if qp == nil || qp.Transport() != c.Transport {
		return
	}
	qp.OnDestroy = func() {
		if c.state == established {
			c.Disconnect()
		}
	}
}

func (c *Conn) remoteID() remoteKey {
	return remoteKey{adapter: c.Remote.Adapter, number: uint32(c.ids.Remote)}
}

func (c *Conn) remoteQP() remoteKey {
	return remoteKey{adapter: c.Remote.Adapter, number: uint32(c.Remote.QPN)}
}

// insertRemote records the peer's QP and communication ID. If another connection already has that
// QP, the peer has forgotten it, so it is stale: insertRemote disconnects it and returns false.
func (c *Conn) insertRemote() bool {
	m := c.manager
	if stale := m.byRemoteQP[c.remoteQP()]; stale != nil {
		stale.causef("is stale and is ended, as its peer's QP %v is now in another, "+
			"and may be in only one", c.Remote.QPN)
		stale.Disconnect()
		return false
	}
	m.byRemoteQP[c.remoteQP()] = c
	m.byRemoteID[c.remoteID()] = c
	return true
}

// releaseRemoteQP forgets the peer's QP. As in Linux, that is free for another
// connection as soon as this one enters timewait, so a retry after a REJ is not taken for stale.
func (c *Conn) releaseRemoteQP() {
	if m := c.manager; m.byRemoteQP[c.remoteQP()] == c {
		delete(m.byRemoteQP, c.remoteQP())
	}
}

// enterTimeWait starts timewait, in which the peer's duplicates are still answered.
func (c *Conn) enterTimeWait() {
	c.releaseRemoteQP()
	c.state = timeWait
	c.timer.Start(max(c.Primary.ackTimeout, ackDelay).Duration())
}

// end enters timewait, and tells the user why.
func (c *Conn) end(e Event) {
	c.enterTimeWait()
	c.raise(e)
}

// release makes the connection idle, and removes it from its manager's tables.
func (c *Conn) release() {
	c.releaseRemoteQP()
	c.timer.Stop()
	m := c.manager
	if m.byRemoteID[c.remoteID()] == c {
		delete(m.byRemoteID, c.remoteID())
	}
	delete(m.conns, c.ids.Local)
	c.state = idle
}

// Close gives the connection up in any state, as ib_destroy_cm_id does. The CM rejects or
// disconnects on the user's behalf, and raises no more events.
func (c *Conn) Close() {
	c.Handler = nil
	// The wait for a DREP is not abandoned: it goes on without the user.
	if c.awaited() != "" && c.state != dreqSent {
		c.manager.net.Causes.Abandon(c.waiting())
	}
	switch c.state {
	case reqSent:
		_ = c.Reject(wire.RejectTimeout, nil) // cannot fail in this state
	case reqRcvd, repSent, repRcvd, sidrReqRcvd:
		_ = c.Reject(wire.RejectByConsumer, nil) // cannot fail in these states
	case sidrReqSent:
		c.release()
	default:
		c.Disconnect()
	}
}
