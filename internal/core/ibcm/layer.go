// Package ibcm is InfiniBand's connection manager (IBA 12). It agrees on the
// attributes of two QPs, and leaves it to its users to apply them. Everything here
// needs the fabric's Loop held.
package ibcm

import (
	"fmt"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Verdict is what a listener makes of a request.
type Verdict uint8

// The verdicts.
const (
	Taken    Verdict = iota // it has set the connection's Handler, and will accept or reject
	Busy                    // the request is to come again; the listener has recorded why
	NotHeard                // it is not for this listener
)

type serviceKey struct {
	host    *device.Host
	service ib.ServiceID
}

// Layer is the access.Client that runs on every adapter of a fabric.
type Layer struct {
	mad       *mad.Layer
	managers  map[*device.Device]*manager
	listeners map[serviceKey]func(*Conn) Verdict
	lastID    wire.CommID
	listed    bool // among the sources of waits
}

// New returns a layer.
func New(m *mad.Layer) *Layer {
	return &Layer{mad: m, managers: map[*device.Device]*manager{}, listeners: map[serviceKey]func(*Conn) Verdict{}}
}

// Listen takes the requests for a service on every adapter of a host, present or to come.
func (l *Layer) Listen(h *device.Host, service ib.ServiceID, listener func(*Conn) Verdict) (stop func(), err error) {
	key := serviceKey{h, service}
	if l.listeners[key] != nil {
		return nil, cause.Refuse("listen", syscall.EADDRINUSE, "%s already has a listener for service %#x", h.Name, uint64(service))
	}
	l.listeners[key] = listener
	return func() { delete(l.listeners, key) }, nil
}

// Connections returns how many connections the layer knows, those in time-wait included.
func (l *Layer) Connections() (n int) {
	for _, m := range l.managers {
		n += len(m.conns)
	}
	return n
}

// remoteKey names something of a peer's: a connection or a QP.
type remoteKey struct {
	adapter ib.GUID // for a datagram service's request, a LID in its place
	number  uint32
}

// manager is the connection manager of one adapter.
type manager struct {
	*Layer
	device *device.Device
	net    *fabric.Network
	agents map[ib.PortNum]*mad.Endpoint

	conns                  map[wire.CommID]*Conn
	byRemoteID, byRemoteQP map[remoteKey]*Conn
}

// Attach implements access.Client.
func (l *Layer) Attach(d *device.Device) (detach func(), err error) {
	ctx, err := d.Open(device.Owner{Client: "ib_cm"}, hca.Local{}, nil)
	if err != nil {
		return nil, err
	}
	m := &manager{Layer: l, device: d, net: d.Adapter.Node.Net, agents: map[ib.PortNum]*mad.Endpoint{}}
	for _, port := range d.Ports() {
		m.agents[port.Num], err = l.mad.Port(port).RegisterOwn(ctx, mad.Registration{
			QP: ib.QP1, Class: wire.ClassConnection, Version: wire.ConnectionVersion, Methods: mad.MethodsOf(wire.MethodSend),
			Receive: func(message *mad.Message) { m.receive(port, message) },
		})
		if err != nil {
			ctx.Close()
			return nil, fmt.Errorf("port %d: %w", port.Num, err)
		}
		port.SetCapability(ib.CapConnections, true)
	}
	l.managers[d] = m
	if !l.listed {
		l.listed = true
		m.net.Causes.AddSource(l.waits)
	}
	return func() {
		for _, c := range m.conns {
			c.release()
		}
		ctx.Close()
		delete(l.managers, d)
	}, nil
}

func (m *manager) newConn(handler Handler) *Conn {
	if m.conns == nil {
		m.conns, m.byRemoteID, m.byRemoteQP = map[wire.CommID]*Conn{}, map[remoteKey]*Conn{}, map[remoteKey]*Conn{}
	}
	for m.lastID++; m.lastID == 0 || m.conns[m.lastID] != nil; {
		m.lastID++
	}
	c := &Conn{Handler: handler, Device: m.device, manager: m, ids: wire.CommIDs{Local: m.lastID}}
	c.timer, m.conns[c.ids.Local] = m.net.NewTimer(c.timeout), c
	return c
}

// post sends a message, which may be lost like any other.
func (m *manager) post(message *wire.MAD, to mad.Peer) {
	if err := m.agents[to.Port].Send(mad.Single(message, to), mad.RetryPolicy{}, nil); err != nil {
		m.net.Causes.Addf("the connection manager on %v: %v", m.device, err)
	}
}

// answer sends a message back the way that one came.
func (m *manager) answer(to *mad.Message, attr wire.Attribute, message wire.Record) {
	m.post(wire.NewConnectionMAD(attr, to.MAD().TID(), 0, message), to.Peer)
}

// receive finds the connection that a message is for. Those that have none are
// answered as far as that lets their senders stop.
func (m *manager) receive(port *fabric.Port, message *mad.Message) {
	data := message.Bytes[wire.MADHeaderSize:]
	ids := wire.Unpack[wire.CommIDs](data)
	c, back := m.conns[ids.Remote], wire.CommIDs{Local: ids.Remote, Remote: ids.Local}
	if c != nil && c.ids.Remote != 0 && c.ids.Remote != ids.Local {
		c = nil
	}
	expected := true
	switch attr := message.MAD().Attribute(); {
	case attr < wire.AttrREQ || attr > wire.AttrSIDRREP:
		m.net.Causes.Addf("%v ignored %s from %s: its connection manager does not implement that message",
			m.device, message.MAD().Describe(), message.PeerName())
	case attr == wire.AttrREQ:
		m.receiveREQ(message, new(wire.Unpack[wire.REQ](data)))
	case attr == wire.AttrSIDRREQ:
		m.receiveSIDRREQ(port, message, new(wire.Unpack[wire.SIDRREQ](data)))
	case attr == wire.AttrSIDRREP:
		c = m.conns[ids.Local]
		expected = c != nil && c.receiveSIDRREP(new(wire.Unpack[wire.SIDRREP](data)))
	case attr == wire.AttrREJ:
		rej := wire.Unpack[wire.REJ](data)
		if rej.Reason == wire.RejectTimeout && c == nil { // its sender never learnt our name
			c = m.byRemoteID[remoteKey{rej.Adapter, uint32(ids.Local)}]
		}
		expected = c != nil && c.receiveREJ(&rej)
	case attr == wire.AttrDREQ:
		expected = c != nil
		if c == nil || !c.receiveDREQ(message, new(wire.Unpack[wire.DREQ](data))) {
			m.answer(message, wire.AttrDREP, &back)
		}
	case attr == wire.AttrREP && c == nil:
		expected = false
		m.answer(message, wire.AttrREJ, &wire.REJ{CommIDs: back, Answers: wire.AnswersREP, Reason: wire.RejectBadID})
	case c == nil:
		expected = false
	case attr == wire.AttrREP:
		expected = c.receiveREP(message, new(wire.Unpack[wire.REP](data)))
	case attr == wire.AttrMRA:
		expected = c.receiveMRA(wire.Unpack[wire.MRA](data))
	case attr == wire.AttrRTU:
		expected = c.receiveRTU()
	case c.state == dreqSent: // only a DREP is left
		c.end(Event{Type: Disconnected})
	default:
		expected = c.state == timeWait // as when two DREQs have crossed
	}
	if !expected {
		m.ignore(message, c)
	}
}
