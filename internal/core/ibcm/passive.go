package ibcm

// This file is the passive side of the handshake, which receives the REQ and sends the REP.

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/wire"
)

// newPassiveConn returns a connection for a REQ or SIDR_REQ that has the given communication ID.
func (m *manager) newPassiveConn(s state, request *mad.Message, remoteID wire.CommID) *Conn {
	c := m.newConn(nil)
	c.await(s)
	c.ids.Remote = remoteID
	c.tid = request.MAD().TID()
	c.peer = request.Peer
	return c
}

func (m *manager) receiveREQ(message *mad.Message, req *wire.REQ) {
	if c := m.byRemoteID[remoteKey{adapter: req.Adapter, number: uint32(req.ID)}]; c != nil {
		c.receiveDuplicateRequest(message)
		return
	}
	c := m.newPassiveConn(reqRcvd, message, req.ID)
	c.Service = req.Service
	c.Transport = req.Transport
	c.Remote = Params{
		Offer:   req.Offer,
		Retries: req.Retries,
		Options: message.MAD().Modifier(),
		Private: req.Private[:],
	}
	// Until Accept says otherwise, this end grants what the REQ asks for.
	c.Local.Resources = req.Depth
	c.Local.Depth = req.Resources
	c.Local.Retries = req.Retries
	if reason := c.admit(req); reason != 0 {
		c.causef("rejected a REQ: %v", reason)
		_ = c.Reject(reason, nil) // cannot fail in this state
		c.release()
	}
}

// admit checks a REQ and hands it to its listener. It returns the reason for a REJ, or 0.
func (c *Conn) admit(req *wire.REQ) wire.RejectReason {
	if req.Transport != wire.RC && req.Transport != wire.UC {
		return wire.RejectBadTransport
	}
	if !req.MTU.Valid() {
		return wire.RejectBadMTU
	}
	primary, err := c.manager.reverseRoute(req, &req.Primary)
	if err != nil {
		c.causef("cannot use a REQ's primary path: %v", err)
		return wire.RejectBadGID
	}
	c.Primary = primary
	if req.Alternate.SLID != 0 {
		alternate, err := c.manager.reverseRoute(req, &req.Alternate)
		if err != nil {
			c.causef("cannot use a REQ's alternate path: %v", err)
			return wire.RejectBadAltGID
		}
		c.Alternate = &alternate
	}
	if !c.insertRemote() {
		return wire.RejectStale
	}
	if c.callListener() == NoListener {
		return wire.RejectNoListener
	}
	return 0
}

// callListener offers a new request to the listener for its service ID, if there is one.
func (c *Conn) callListener() Verdict {
	listener := c.manager.listeners[serviceKey{host: c.Device.Host, service: c.Service}]
	if listener == nil {
		return NoListener
	}
	verdict := listener(c)
	if verdict == Busy {
		c.release() // so that the peer's retry counts as a new request
	}
	return verdict
}

// receiveDuplicateRequest answers a REQ or SIDR_REQ that has come before.
func (c *Conn) receiveDuplicateRequest(request *mad.Message) {
	switch {
	case c.state == reqRcvd:
		c.causef("answered a repeated REQ with an MRA, " +
			"as its program has yet to accept or reject it")
		c.sendMRA(request, wire.AnswersREQ)
	case c.lastSent != nil && c.lastSent.TID() == request.MAD().TID():
		c.causef("sent its %s again, as the peer repeated its request", c.lastSent.Describe())
		c.manager.post(c.lastSent, request.Peer)
	default:
		c.manager.ignore(request, c)
	}
}

// Accept answers a REQ with a REP, or a SIDR_REQ with the QPN and Q_Key of the service.
func (c *Conn) Accept(p Params) error {
	const op = "accept"
	if c.state == sidrReqRcvd {
		return c.sendSIDRREP(wire.SIDRFound, p)
	}
	if c.state != reqRcvd {
		return c.errState(op)
	}
	p.Adapter = c.Device.Adapter.Node.GUID
	p.Retries = c.Remote.Retries
	p.RNRRetries = min(p.RNRRetries, maxRetryCount)
	rep := wire.REP{CommIDs: c.ids, Offer: p.Offer, AckDelay: ackDelay}
	if err := copyPrivate(op, rep.Private[:], p.Private); err != nil {
		return err
	}
	c.Local = p
	c.Local.Private = nil // the caller keeps its buffer
	c.watchQP()
	c.sendWithRetries(repSent, wire.AttrREP, &rep)
	return nil
}

// Establish stops waiting for the RTU, because the peer's first data has overtaken it. This is
// what ib_cm_notify does with the event "communication established".
func (c *Conn) Establish() error {
	const op = "establish a connection"
	switch c.state {
	case established:
		return cause.Refuse(op, syscall.EISCONN, "%v already is", c)
	case repSent:
		c.rtuPending = true
		c.enterEstablished()
		return nil
	default:
		return c.errState(op)
	}
}

func (c *Conn) enterEstablished() {
	c.timer.Stop()
	c.state = established
	c.raise(Event{Type: Established})
}

// receiveRTU reports whether the RTU was expected.
func (c *Conn) receiveRTU() bool {
	if c.state == repSent {
		c.enterEstablished()
		return true
	}
	expected := c.rtuPending
	c.rtuPending = false
	return expected
}
