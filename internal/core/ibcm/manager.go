package ibcm

// This file is the CM of one adapter: its tables, and the dispatch of incoming messages.

import (
	"math/rand/v2"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// remoteKey identifies a communication ID or a QP on another adapter.
type remoteKey struct {
	adapter ib.GUID // a SIDR_REQ carries no GUID, so its source LID, or the end of its IP address, stands in
	number  uint32
}

// manager is the CM of one adapter.
type manager struct {
	*Layer
	device *device.Device
	net    *fabric.Network
	agents map[ib.PortNum]*mad.Endpoint

	// The tables are nil until the adapter has its first connection.
	conns      map[wire.CommID]*Conn // by local communication ID
	byRemoteID map[remoteKey]*Conn   // detects duplicate requests
	byRemoteQP map[remoteKey]*Conn   // detects stale connections
}

// maxOutsideConns bounds the connections, with those in timewait, beyond which an adapter on a real network ignores
// requests for more.
const maxOutsideConns = 1 << 16

// isOutside reports whether the adapter is on a real network, where strangers can reach it.
func (m *manager) isOutside() bool { return m.device.Ports()[0].Uplink != nil }

// mayTake reports whether a message may be acted on, given the connection that it names, if any.
func (m *manager) mayTake(message *mad.Message, c *Conn) bool {
	attr := message.MAD().Attribute()
	isRequest := attr == wire.AttrREQ || attr == wire.AttrSIDRREQ
	var why string
	switch {
	case !m.isOutside():
		return true
	case isRequest && len(m.conns) >= maxOutsideConns:
		why = "it has too many connections"
	case c != nil && c.peer.DGID != message.Peer.DGID:
		why = "the connection that it names is with another address"
	default:
		return true
	}
	m.net.Causes.Addf("%v ignored %s from %s: %s", m.device, message.MAD().Describe(), message.PeerName(), why)
	return false
}

// newConn returns an idle connection with an unused local communication ID.
func (m *manager) newConn(handler Handler) *Conn {
	if m.conns == nil {
		m.conns = map[wire.CommID]*Conn{}
		m.byRemoteID = map[remoteKey]*Conn{}
		m.byRemoteQP = map[remoteKey]*Conn{}
	}
	if m.isOutside() {
		m.lastID = wire.CommID(rand.Uint32())
	}
	m.lastID++
	for m.lastID == 0 || m.conns[m.lastID] != nil {
		m.lastID++
	}
	c := &Conn{Handler: handler, Device: m.device, manager: m, ids: wire.CommIDs{Local: m.lastID}}
	c.timer = m.net.NewTimer(c.timeout)
	m.conns[c.ids.Local] = c
	return c
}

// findConn returns the connection that a message with the given IDs is for, or nil. The IDs are
// as the sender wrote them, so their Remote is our local ID.
func (m *manager) findConn(ids wire.CommIDs) *Conn {
	c := m.conns[ids.Remote]
	if c == nil {
		return nil
	}
	// The active side does not know its peer's ID until the REP.
	if c.ids.Remote != 0 && c.ids.Remote != ids.Local {
		return nil
	}
	return c
}

// addressee returns the connection that a message is for, or nil. A request is for none.
func (m *manager) addressee(message *mad.Message) *Conn {
	data := message.Bytes[wire.MADHeaderSize:]
	ids := wire.Unpack[wire.CommIDs](data)
	c := m.findConn(ids)
	switch message.MAD().Attribute() {
	case wire.AttrREQ, wire.AttrSIDRREQ:
		return nil
	case wire.AttrSIDRREP:
		return m.conns[wire.Unpack[wire.SIDRREP](data).ID]
	case wire.AttrREJ:
		if rej := wire.Unpack[wire.REJ](data); c == nil && rej.Reason == wire.RejectTimeout {
			// The sender gave up before a REP told it our ID.
			return m.byRemoteID[remoteKey{adapter: rej.Adapter, number: uint32(ids.Local)}]
		}
	}
	return c
}

// swapIDs returns a message's communication IDs as its answer must carry them.
func swapIDs(ids wire.CommIDs) wire.CommIDs {
	return wire.CommIDs{Local: ids.Remote, Remote: ids.Local}
}

// post sends a message once. Failing to send it is the same as losing it on the way.
func (m *manager) post(message *wire.MAD, to mad.Peer) {
	if err := m.agents[to.Port].Send(mad.Single(message, to), mad.RetryPolicy{}, nil); err != nil {
		m.net.Causes.Addf("the connection manager on %v: %v", m.device, err)
	}
}

// answer sends a message back along the path of a received one, with its transaction ID.
func (m *manager) answer(to *mad.Message, attr wire.Attribute, message wire.Record) {
	m.post(wire.NewConnectionMAD(attr, to.MAD().TID(), 0, message), to.Peer)
}

// receive hands a message to the connection that it is for. A REP or a DREQ that has no
// connection is still answered, so that its sender stops retrying.
func (m *manager) receive(port *fabric.Port, message *mad.Message) {
	data := message.Bytes[wire.MADHeaderSize:]
	ids := wire.Unpack[wire.CommIDs](data)
	c := m.addressee(message)
	if !m.mayTake(message, c) {
		return
	}
	expected := true
	switch message.MAD().Attribute() {
	case wire.AttrREQ:
		m.receiveREQ(message, new(wire.Unpack[wire.REQ](data)))
	case wire.AttrMRA:
		expected = c != nil && c.receiveMRA(wire.Unpack[wire.MRA](data))
	case wire.AttrREJ:
		expected = c != nil && c.receiveREJ(new(wire.Unpack[wire.REJ](data)))
	case wire.AttrREP:
		if c == nil {
			m.rejectUnknownREP(message, ids)
		}
		expected = c != nil && c.receiveREP(message, new(wire.Unpack[wire.REP](data)))
	case wire.AttrRTU:
		expected = c != nil && c.receiveRTU()
	case wire.AttrDREQ:
		expected = c != nil
		userAnswers := expected && c.receiveDREQ(message, new(wire.Unpack[wire.DREQ](data)))
		if !userAnswers {
			m.answer(message, wire.AttrDREP, new(swapIDs(ids)))
		}
	case wire.AttrDREP:
		expected = c != nil && c.receiveDREP()
	case wire.AttrSIDRREQ:
		m.receiveSIDRREQ(port, message, new(wire.Unpack[wire.SIDRREQ](data)))
	case wire.AttrSIDRREP:
		expected = c != nil && c.receiveSIDRREP(new(wire.Unpack[wire.SIDRREP](data)))
	default:
		m.net.Causes.Addf(
			"%v ignored %s from %s: its connection manager does not implement that message",
			m.device, message.MAD().Describe(), message.PeerName())
	}
	if !expected {
		m.ignore(message, c)
	}
}
