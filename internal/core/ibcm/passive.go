package ibcm

// This file is the end that accepts.

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/wire"
)

// reverse returns the route that answers one of a request's paths.
func (m *manager) reverse(req *wire.REQ, p *wire.RequestedPath) (Route, error) {
	route, err := m.routeOf(wire.PathRecord{
		Service: req.Service, SGID: p.DGID, DGID: p.SGID, SLID: p.DLID, DLID: p.SLID, Reversible: true, PKey: req.PKey,
		FlowLabel: p.FlowLabel, HopLimit: p.HopLimit, TrafficClass: p.TrafficClass, SL: p.SL,
		MTU: wire.Exact(req.MTU), Rate: wire.Exact(p.Rate), Lifetime: wire.Exact(max(p.AckTimeout, 1) - 1),
	})
	route.ackTimeout = p.AckTimeout
	return route, err
}

func (m *manager) receiveREQ(message *mad.Message, req *wire.REQ) {
	if old := m.byRemoteID[remoteKey{req.Adapter, uint32(req.ID)}]; old != nil {
		old.repeatAnswer(message)
		return
	}
	c := m.newConn(nil)
	c.await(reqRcvd)
	c.ids.Remote, c.tid, c.peer = req.ID, message.MAD().TID(), message.Peer
	c.Service, c.Transport, c.Remote = req.Service, req.Transport, Params{req.Offer, req.Retries, message.MAD().Modifier(), req.Private[:]}
	c.Local.Resources, c.Local.Depth, c.Local.Retries = req.Depth, req.Resources, req.Retries
	if reason := c.admit(req); reason != 0 {
		c.causef("rejected a REQ: %v", reason)
		_ = c.Reject(reason, nil) // it is in a state for that
		c.release()
	}
}

// admit hands a request to its listener, or returns why not.
func (c *Conn) admit(req *wire.REQ) wire.Reason {
	m := c.manager
	var err, altErr error
	if c.Primary, err = m.reverse(req, &req.Primary); req.Alternate.SLID != 0 {
		c.Alternate = new(Route)
		*c.Alternate, altErr = m.reverse(req, &req.Alternate)
	}
	switch {
	case req.Transport != wire.RC && req.Transport != wire.UC:
		return wire.RejectBadTransport
	case !req.MTU.Valid():
		return wire.RejectBadMTU
	case err != nil:
		c.causef("cannot use a REQ's primary path: %v", err)
		return wire.RejectBadGID
	case altErr != nil:
		c.causef("cannot use a REQ's alternate path: %v", altErr)
		return wire.RejectBadAltGID
	case !c.insertRemote():
		return wire.RejectStale
	case c.callListener() == NotHeard:
		return wire.RejectNoListener
	}
	return 0
}

func (c *Conn) callListener() Verdict {
	verdict := NotHeard
	if listener := c.manager.listeners[serviceKey{c.Device.Host, c.Service}]; listener != nil {
		verdict = listener(c)
	}
	if verdict == Busy {
		c.release()
	}
	return verdict
}

// repeatAnswer answers a request that has come again.
func (c *Conn) repeatAnswer(request *mad.Message) {
	switch {
	case c.state == reqRcvd:
		c.causef("answered a repeated REQ with an MRA, as its program has yet to accept or reject it")
		c.manager.answer(request, wire.AttrMRA, &wire.MRA{CommIDs: c.ids, Answers: wire.AnswersREQ, Time: serviceTimeout})
	case c.last != nil && c.last.TID() == request.MAD().TID():
		c.causef("sent its %s again, as the peer repeated its request", c.last.Describe())
		c.manager.post(c.last, request.Peer)
	default:
		c.manager.ignore(request, c)
	}
}

// Accept accepts a request.
func (c *Conn) Accept(p Params) error {
	const op = "accept"
	if c.state == sidrReqRcvd {
		return c.sendSIDRREP(wire.SIDRFound, p)
	} else if c.state != reqRcvd {
		return c.refuse(op)
	}
	p.Adapter, p.Retries, p.RNRRetries = c.Device.Adapter.Node.GUID, c.Remote.Retries, min(p.RNRRetries, 7)
	rep := wire.REP{CommIDs: c.ids, Offer: p.Offer, AckDelay: ackDelay}
	if err := copyPrivate(op, rep.Private[:], p.Private); err != nil {
		return err
	}
	c.Local, c.Local.Private = p, nil
	c.watchQP()
	c.sendWithRetries(repSent, wire.AttrREP, &rep)
	return nil
}

// Establish ends the wait for the peer's confirmation, as when its first data has overtaken that.
func (c *Conn) Establish() error {
	const op = "establish a connection"
	switch c.state {
	case established:
		return cause.Refuse(op, syscall.EISCONN, "%v already is", c)
	case repSent:
		c.rtuPending = true
		c.establish()
		return nil
	default:
		return c.refuse(op)
	}
}

func (c *Conn) establish() {
	c.timer.Stop()
	c.state = established
	c.raise(Event{Type: Established})
}

// receiveRTU reports whether the message was expected.
func (c *Conn) receiveRTU() bool {
	if c.state == repSent {
		c.establish()
		return true
	}
	expected := c.rtuPending
	c.rtuPending = false
	return expected
}
