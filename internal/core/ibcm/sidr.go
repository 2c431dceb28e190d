package ibcm

// This file is Service ID Resolution (IBA 12.11), which finds a datagram service's QP.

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

// receiveSIDRREP reports whether the message was expected.
func (c *Conn) receiveSIDRREP(rep *wire.SIDRREP) bool {
	if c.state != sidrReqSent {
		return false
	}
	c.release()
	c.Remote.QPN, c.Remote.QKey, c.Remote.Private = rep.QPN, rep.QKey, rep.Private[:]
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

func (m *manager) receiveSIDRREQ(port *fabric.Port, message *mad.Message, req *wire.SIDRREQ) {
	from := remoteKey{ib.GUID(message.Peer.DLID), uint32(req.ID)}
	if old := m.byRemoteID[from]; old != nil {
		old.repeatAnswer(message)
		return
	}
	c := m.newConn(nil)
	c.await(sidrReqRcvd)
	c.ids.Remote, c.tid, c.peer = req.ID, message.MAD().TID(), message.Peer
	c.Service, c.Transport, c.Remote.Adapter, c.Remote.Private = req.Service, wire.UD, from.adapter, req.Private[:]
	c.Primary = Route{Port: port, PathRecord: wire.PathRecord{SGID: port.GID(), DGID: message.Peer.DGID, DLID: message.Peer.DLID, PKey: req.PKey}}
	if m.byRemoteID[from] = c; c.callListener() == NotHeard {
		_ = c.sendSIDRREP(wire.SIDRUnsupported, Params{}) // there is no private data to be too long
	}
}

func (c *Conn) sendSIDRREP(status wire.SIDRStatus, p Params) error {
	rep := wire.SIDRREP{ID: c.ids.Remote, Status: status, QPN: p.QPN, QKey: p.QKey, Service: c.Service}
	if err := copyPrivate("answer for a datagram service", rep.Private[:], p.Private); err != nil {
		return err
	}
	c.send(wire.AttrSIDRREP, &rep)
	c.enterTimeWait()
	c.timer.Start(2 * responseTimeout.Duration()) // to outlast the peer's next try
	c.Handler = nil
	return nil
}
