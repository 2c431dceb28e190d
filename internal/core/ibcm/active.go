package ibcm

// This file is the active side of the handshake, which sends the REQ and the RTU.

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

const opConnect = "connect"

// Request describes an outgoing REQ or, if Transport is wire.UD, a SIDR_REQ.
type Request struct {
	Service   ib.ServiceID
	Transport wire.Transport
	Primary   wire.PathRecord
	Alternate *wire.PathRecord // optional
	Label     string           // becomes the Conn's Label
	Params
}

// Connect sends a request from an adapter. The outcome comes to handler as an event.
func (l *Layer) Connect(d *device.Device, r Request, handler Handler) (*Conn, error) {
	m := l.managers[d]
	if m == nil {
		return nil, cause.Refuse(opConnect, syscall.ENODEV, "%v has been removed", d)
	}
	primary, err := m.routeOf(r.Primary)
	if err != nil {
		return nil, err
	}
	c := m.newConn(handler)
	c.Label = r.Label
	c.Service = r.Service
	c.Transport = r.Transport
	c.Primary = primary
	c.Local = r.Params
	c.Local.Adapter = d.Adapter.Node.GUID
	c.Local.Private = nil // the caller keeps its buffer
	c.peer = primary.peer()
	c.tid = m.agents[c.peer.Port].NextTID()
	if r.Transport == wire.UD {
		err = c.sendSIDRREQ(r.Private)
	} else {
		err = c.sendREQ(&r)
	}
	if err != nil {
		c.release()
		return nil, err
	}
	return c, nil
}

func (c *Conn) sendREQ(r *Request) error {
	if r.Alternate != nil {
		alternate, err := c.manager.routeOf(*r.Alternate)
		if err != nil {
			return err
		}
		c.Alternate = &alternate
	}
	c.Local.Retries = min(r.Retries, maxRetryCount)
	c.Local.RNRRetries = min(r.RNRRetries, maxRetryCount)
	req := wire.REQ{
		ID:             c.ids.Local,
		Service:        r.Service,
		Offer:          c.Local.Offer,
		Transport:      r.Transport,
		Retries:        c.Local.Retries,
		RemoteResponse: responseTimeout,
		LocalResponse:  responseTimeout,
		CMRetries:      maxCMRetries,
		PKey:           r.Primary.PKey,
		MTU:            r.Primary.MTU.Value,
		Primary:        c.Primary.requestedPath(),
		Alternate:      c.Alternate.requestedPath(),
	}
	if err := copyPrivate(opConnect, req.Private[:], r.Private); err != nil {
		return err
	}
	c.watchQP()
	c.sendWithRetries(reqSent, wire.AttrREQ, &req)
	return nil
}

// receiveREP reports whether the REP was expected.
func (c *Conn) receiveREP(message *mad.Message, rep *wire.REP) bool {
	switch c.state {
	case reqSent:
		c.receiveFirstREP(message, rep)
		return true
	case repRcvd:
		c.causef("answered a repeated REP with an MRA, " +
			"as its program has yet to confirm or reject it")
		c.sendMRA(message, wire.AnswersREP)
		return true
	case established:
		c.causef("sent its RTU again, as the peer repeated its REP")
		c.manager.answer(message, wire.AttrRTU, &c.ids)
		return true
	case timeWait:
		c.manager.rejectUnknownREP(message, rep.CommIDs)
		return false
	default:
		return false
	}
}

func (c *Conn) receiveFirstREP(message *mad.Message, rep *wire.REP) {
	c.timer.Stop()
	c.await(repRcvd)
	c.ids.Remote = rep.Local
	c.Remote = Params{
		Offer:   rep.Offer,
		Retries: c.Local.Retries,
		Options: message.MAD().Modifier(),
		Private: rep.Private[:],
	}
	// The REP has the last word: its initiator depth is our responder resources, and vice versa.
	c.Local.Resources = rep.Depth
	c.Local.Depth = rep.Resources
	if rep.Failover != 0 { // the peer does not accept the alternate path
		c.Alternate = nil
	}
	if !c.insertRemote() {
		c.causef("rejected a REP: %v", wire.RejectStale)
		_ = c.Reject(wire.RejectStale, nil) // cannot fail in this state
		c.raise(Event{Type: Rejected, Reason: wire.RejectStale})
		return
	}
	c.raise(Event{Type: ReplyReceived})
}

// Confirm sends the RTU, which tells the passive side that this end's QP is ready to use.
func (c *Conn) Confirm() error {
	if c.state != repRcvd {
		return c.errState("confirm a connection")
	}
	c.send(wire.AttrRTU, &c.ids)
	c.state = established
	return nil
}
