package ibcm

// This file is Service ID Resolution (IBA 12.11), which finds the QP of a datagram service.

import (
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

func (c *Conn) sendSIDRREQ(private []byte) error {
	req := wire.SIDRREQ{ID: c.ids.Local, PKey: c.Primary.PKey, Service: c.Service}
	if err := copyPrivate(opConnect, req.Private[:], private); err != nil {
		return err
	}
	c.sendWithRetries(sidrReqSent, wire.AttrSIDRREQ, &req)
	return nil
}

func (m *manager) receiveSIDRREQ(port *fabric.Port, message *mad.Message, req *wire.SIDRREQ) {
	from := remoteKey{adapter: ib.GUID(message.Peer.DLID), number: uint32(req.ID)}
	if port.IsEthernet() {
		from.adapter = message.Peer.DGID.GUID()
	}
	if c := m.byRemoteID[from]; c != nil {
		c.receiveDuplicateRequest(message)
		return
	}
	c := m.newPassiveConn(sidrReqRcvd, message, req.ID)
	c.Service = req.Service
	c.Transport = wire.UD
	c.Remote.Adapter = from.adapter
	c.Remote.Private = req.Private[:]
	c.Primary = Route{Port: port, PathRecord: wire.PathRecord{
		SGID: port.GIDEntry(message.Peer.SGIDIndex).GID,
		DGID: message.Peer.DGID,
		DLID: message.Peer.DLID,
		PKey: req.PKey,
	}}
	m.byRemoteID[from] = c
	if c.callListener() == NoListener {
		_ = c.sendSIDRREP(wire.SIDRUnsupported, Params{}) // cannot fail without private data
	}
}

// sendSIDRREP ends the exchange for the user. The connection stays in timewait for longer than
// the peer's next retry takes to come, so that a lost SIDR_REP is sent again.
func (c *Conn) sendSIDRREP(status wire.SIDRStatus, p Params) error {
	rep := wire.SIDRREP{
		ID:      c.ids.Remote,
		Status:  status,
		QPN:     p.QPN,
		QKey:    p.QKey,
		Service: c.Service,
	}
	if err := copyPrivate("answer for a datagram service", rep.Private[:], p.Private); err != nil {
		return err
	}
	c.send(wire.AttrSIDRREP, &rep)
	c.Handler = nil
	c.state = timeWait
	c.timer.Start(2 * responseTimeout.Duration())
	return nil
}

// receiveSIDRREP reports whether the SIDR_REP was expected.
func (c *Conn) receiveSIDRREP(rep *wire.SIDRREP) bool {
	if c.state != sidrReqSent {
		return false
	}
	c.release()
	c.Remote.QPN = rep.QPN
	c.Remote.QKey = rep.QKey
	c.Remote.Private = rep.Private[:]
	switch rep.Status {
	case wire.SIDRFound:
		c.raise(Event{Type: Established})
		return true
	case wire.SIDRUnsupported:
		c.causef("was refused: %v", wire.RejectNoListener)
	case wire.SIDRRejected:
		c.causef("was refused: %v", wire.RejectByConsumer)
	default:
		c.causef("was refused with SIDR status %d", rep.Status)
	}
	c.raise(Event{Type: Rejected, Status: rep.Status, Private: rep.Private[:]})
	return true
}
