package hca

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// rejection is why a QP drops a packet silently, before its transport sees it.
type rejection struct {
	why  string
	trap wire.Trap // set if the packet violates a P_Key or a Q_Key
}

func rejectf(format string, args ...any) *rejection {
	return &rejection{why: fmt.Sprintf(format, args...)}
}

func (r *rejection) violating(trap wire.Trap) *rejection {
	r.trap = trap
	return r
}

// reject drops a packet, and reports a violation of a key to the subnet management agent.
func (a *Adapter) reject(port *fabric.Port, p *fabric.Packet, r *rejection) {
	port.Dropf(p, "%s", r.why)
	if r.trap != 0 {
		a.Violated(port, p, r.trap)
	}
}

// validate makes the checks that come before the transport (IBA 9.6.1), and
// returns the index of the P_Key that matched. It changes nothing.
func (qp *QP) validate(port *fabric.Port, h *wire.Headers) (pkeyIndex uint16, r *rejection) {
	attr := &qp.attr
	switch {
	case attr.State == ib.StateError && qp.failure != nil:
		return 0, rejectf("the QP is in state ERR, and takes no packets since it failed (%v)", qp.failure)
	case attr.State < ib.StateRTR || attr.State == ib.StateError:
		return 0, rejectf("the QP is in state %v, and takes packets only in RTR, RTS, SQD and SQE", attr.State)
	case h.Transport != qp.transport:
		return 0, rejectf("it is %v and the QP is %v; both ends must have the same transport",
			h.Transport, qp.transport)
	case port.Num != attr.Port:
		return 0, rejectf("the QP is on port %d, and takes packets only from its own port", attr.Port)
	case qp.typ == ib.SMI:
		return 0, nil
	case h.RoCE != ib.NotRoCE:
		if r := qp.validateRoCE(port, h); r != nil {
			return 0, r
		}
	case h.Global && h.DGID != port.GID() && !h.DLID.IsMulticast():
		return 0, rejectf("it is for GID %v and the port has %v; a GRH must name the port's GID",
			h.DGID, port.GID())
	case qp.transport != wire.UD && h.SLID != attr.Path.DLID:
		return 0, rejectf("the QP is connected to LID %d, and takes packets only from that LID",
			attr.Path.DLID)
	}
	if qp.typ == ib.GSI {
		return validateGSI(port, h)
	}
	return attr.PKeyIndex, checkKeys(h, port.PKey(attr.PKeyIndex), attr.QKey)
}

// validateRoCE checks that a packet for a connected QP has come by the QP's own path.
func (qp *QP) validateRoCE(port *fabric.Port, h *wire.Headers) *rejection {
	path := &qp.attr.Path
	switch own := port.GIDEntry(path.SGIDIndex); {
	case qp.transport == wire.UD:
		return nil
	case h.SGID != path.DGID:
		return rejectf("the QP is connected to %v, and takes packets only from that address", path.DGID.Addr())
	case h.DGID != own.GID:
		return rejectf("the QP's sgid_index %d is %v, and it takes packets only for that address",
			path.SGIDIndex, own.GID.Addr())
	case h.RoCE != own.Type:
		return rejectf("it is %v and the QP's sgid_index %d is %v; both ends must use the same version",
			h.RoCE, path.SGIDIndex, own.Type)
	}
	return nil
}

// checkKeys checks a packet's P_Key and, for a datagram, its Q_Key.
func checkKeys(h *wire.Headers, pkey ib.PKey, qkey ib.QKey) *rejection {
	switch {
	case !pkey.Admits(h.PKey):
		return rejectf("its P_Key is %v and the QP's is %v; %s", h.PKey, pkey, brokenPKeyRule(h.PKey, pkey)).
			violating(wire.TrapBadPKey)
	case h.Transport == wire.UD && h.QKey != qkey:
		return rejectf("its Q_Key is %v and the QP's is %v; they must be equal", h.QKey, qkey).
			violating(wire.TrapBadQKey)
	}
	return nil
}

// brokenPKeyRule says why two P_Keys do not match (IBA 10.9.3).
func brokenPKeyRule(a, b ib.PKey) string {
	switch {
	case a.Partition() == 0 || b.Partition() == 0:
		return "an empty entry of a P_Key table matches nothing"
	case a.Partition() != b.Partition():
		return "both must be in the same partition"
	}
	return "both are limited members, and at least one must be a full member"
}

// receive validates a packet for the QP, and hands it to the requester or the responder.
func (qp *QP) receive(port *fabric.Port, p *fabric.Packet) {
	if qp.transport != wire.UD && !qp.followMigration(port, p) {
		return
	}
	pkeyIndex, rejected := qp.validate(port, &p.Headers)
	switch {
	case rejected != nil:
		qp.adapter.reject(port, p, rejected)
	case qp.transport == wire.UD && len(qp.inbound) == 0:
		qp.receiveDatagram(port, p, pkeyIndex)
	case qp.transport == wire.UD:
		qp.receiveAmongGrants(port, p, pkeyIndex)
	case p.Op.Traits().Has(wire.IsResponse):
		qp.handleResponse(p)
	default:
		qp.revokeInbound()
		if qp.attr.State != ib.StateError { // the grantee's last completion may have overrun a CQ
			qp.handleRequest(p)
		}
	}
}
