package ibcm

// This file is the end that connects.

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

const opConnect = "connect"

// Request describes a connection that is wanted or, with wire.UD, a datagram service.
type Request struct {
	Service   ib.ServiceID
	Transport wire.Transport
	Primary   wire.PathRecord
	Alternate *wire.PathRecord
	Label     string // of the Conn
	Params
}

// routeOf finds the port that a path starts at.
func (m *manager) routeOf(path wire.PathRecord) (Route, error) {
	for _, port := range m.device.Ports() {
		if port.GID() != path.SGID {
			continue
		}
		index, found := port.PKeyIndex(path.PKey)
		if !found {
			return Route{}, cause.Refuse(opConnect, syscall.ENOENT, "%v is not in partition %v", port, path.PKey)
		}
		// An ACK takes the way there and back, and the peer's own time.
		return Route{port, path, min(max(path.Lifetime.Value+1, ackDelay)+1, 31), index}, nil
	}
	return Route{}, cause.Refuse(opConnect, syscall.EINVAL, "%v has no port with GID %v", m.device, path.SGID)
}

func (r *Route) requested() wire.RequestedPath {
	if r == nil {
		return wire.RequestedPath{}
	}
	return wire.RequestedPath{
		SLID: r.SLID, DLID: r.DLID, SGID: r.SGID, DGID: r.DGID, FlowLabel: r.FlowLabel, Rate: r.Rate.Value,
		TrafficClass: r.TrafficClass, HopLimit: r.HopLimit, SL: r.SL, AckTimeout: r.ackTimeout,
	}
}

// Connect sends a request from an adapter.
func (l *Layer) Connect(d *device.Device, r Request, handler Handler) (*Conn, error) {
	m := l.managers[d]
	if m == nil {
		return nil, cause.Refuse(opConnect, syscall.ENODEV, "%v has been removed", d)
	}
	c := m.newConn(handler)
	c.Label = r.Label
	if err := c.request(&r); err != nil {
		c.release()
		return nil, err
	}
	return c, nil
}

func (c *Conn) request(r *Request) (err error) {
	m := c.manager
	if c.Primary, err = m.routeOf(r.Primary); err != nil {
		return err
	}
	c.Service, c.Transport, c.Local, c.peer = r.Service, r.Transport, r.Params, c.Primary.peer()
	c.Local.Adapter, c.Local.Private, c.tid = m.device.Adapter.Node.GUID, nil, m.agents[c.peer.Port].NextTID()
	if r.Transport == wire.UD {
		return c.sendSIDRREQ(r.Private)
	}
	if r.Alternate != nil {
		c.Alternate = new(Route)
		if *c.Alternate, err = m.routeOf(*r.Alternate); err != nil {
			return err
		}
	}
	c.Local.Retries, c.Local.RNRRetries = min(r.Retries, 7), min(r.RNRRetries, 7)
	req := wire.REQ{
		ID: c.ids.Local, Service: r.Service, Offer: c.Local.Offer, Transport: r.Transport, Retries: c.Local.Retries,
		RemoteResponse: responseTimeout, LocalResponse: responseTimeout, CMRetries: maxCMRetries,
		PKey: r.Primary.PKey, MTU: r.Primary.MTU.Value, Primary: c.Primary.requested(), Alternate: c.Alternate.requested(),
	}
	if err := copyPrivate(opConnect, req.Private[:], r.Private); err != nil {
		return err
	}
	c.watchQP()
	c.sendWithRetries(reqSent, wire.AttrREQ, &req)
	return nil
}

// receiveREP reports whether the message was expected.
func (c *Conn) receiveREP(message *mad.Message, rep *wire.REP) bool {
	switch c.state {
	case reqSent:
		c.takeREP(message, rep)
	case repRcvd:
		c.causef("answered a repeated REP with an MRA, as its program has yet to confirm or reject it")
		c.manager.answer(message, wire.AttrMRA, &wire.MRA{CommIDs: c.ids, Answers: wire.AnswersREP, Time: serviceTimeout})
	case established:
		c.causef("sent its RTU again, as the peer repeated its REP")
		c.manager.answer(message, wire.AttrRTU, &c.ids)
	case timeWait:
		back := wire.CommIDs{Local: rep.Remote, Remote: rep.Local}
		rej := wire.REJ{CommIDs: back, Answers: wire.AnswersREP, Reason: wire.RejectBadID}
		c.manager.answer(message, wire.AttrREJ, &rej)
		return false
	default:
		return false
	}
	return true
}

func (c *Conn) takeREP(message *mad.Message, rep *wire.REP) {
	c.timer.Stop()
	c.await(repRcvd)
	c.ids.Remote = rep.Local
	c.Remote = Params{rep.Offer, c.Local.Retries, message.MAD().Modifier(), rep.Private[:]}
	// What the peer has granted is what holds.
	if c.Local.Resources, c.Local.Depth = rep.Depth, rep.Resources; rep.Failover != 0 {
		c.Alternate = nil
	}
	if !c.insertRemote() {
		c.causef("rejected a REP: %v", wire.RejectStale)
		_ = c.Reject(wire.RejectStale, nil) // it is in a state for that
		c.raise(Event{Type: Rejected, Reason: wire.RejectStale})
		return
	}
	c.raise(Event{Type: Replied})
}

// Confirm tells the peer that this end's QP is ready.
func (c *Conn) Confirm() error {
	if c.state != repRcvd {
		return c.refuse("confirm a connection")
	}
	c.send(wire.AttrRTU, &c.ids)
	c.state = established
	return nil
}
