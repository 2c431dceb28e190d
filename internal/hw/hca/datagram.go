package hca

// This file is the unreliable datagram transport, which QP0 and QP1 use too.

import (
	"errors"
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// checkDatagram checks the destination and the length of a UD QP's send request.
func (qp *QP) checkDatagram(to *ib.Destination, length int) (ib.WCStatus, error) {
	ah := handleOf(to)
	switch {
	case ah == nil || ah.adapter != qp.adapter:
		return ib.WCLocalQPOpErr, fmt.Errorf(
			"its address handle is not one of %v; it is missing, destroyed or another adapter's", qp.adapter)
	case ah.pd != qp.pd:
		return ib.WCLocalQPOpErr, errors.New("its address handle is in another PD, and must be in the QP's")
	case ah.path.Port != qp.attr.Port:
		return ib.WCLocalQPOpErr, fmt.Errorf(
			"its address handle is for port %d and the QP is on port %d; they must be the same",
			ah.path.Port, qp.attr.Port)
	case qp.typ == ib.GSI && int(to.PKeyIndex) >= qp.adapter.Node.NumPKeys():
		return ib.WCLocalQPOpErr, fmt.Errorf("there is no P_Key at index %d", to.PKeyIndex)
	case length > qp.mtu().Bytes():
		return ib.WCLocalLengthErr, fmt.Errorf(
			"%d bytes exceed the MTU of %d, and a datagram must fit one packet", length, qp.mtu().Bytes())
	}
	return ib.WCSuccess, nil
}

// addressDatagram fills in the headers that a datagram's destination decides.
func (qp *QP) addressDatagram(h *wire.Headers, to *ib.Destination) {
	setRouteHeaders(h, &handleOf(to).path, qp.port())
	h.DestQP = to.QPN & ib.MulticastQPN // the highest number is also the mask
	h.DETH = wire.DETH{QKey: to.QKey, SrcQP: qp.num}
	if to.QKey.Controlled() { // a request may not choose such a key, and gets the QP's
		h.QKey = qp.attr.QKey
	}
}

// keepsToOneDestination reports whether a grant would last long enough to be worth its cost.
func (qp *QP) keepsToOneDestination() bool {
	const enough = 8
	if qp.typ != ib.UD || qp.req.sameDestination < enough {
		return false
	}
	ah := handleOf(&qp.req.lastDestination)
	return ah.adapter != nil && !ah.path.Global
}

// sendDatagram addresses a packet and sends it.
func (qp *QP) sendDatagram(w *wqe, p *fabric.Packet) {
	r, to := &qp.req, &w.To
	port := qp.port()
	qp.addressDatagram(&p.Headers, to)
	if *to != r.lastDestination {
		r.lastDestination = *to
		r.sameDestination = 0
	}
	r.sameDestination++
	switch {
	case qp.typ == ib.SMI:
		p.VL = wire.ManagementVL
		qp.adapter.agent.Send(port, p)
		return
	case qp.typ == ib.GSI:
		p.PKey = port.PKey(to.PKeyIndex)
	case qp.adapter.loopsBack(port, p):
		qp.adapter.deliverToGroup(port, p)
	}
	port.Send(p)
}

// receiveDatagram puts a datagram in a receive request, whose first 40 bytes
// are kept for the GRH.
func (qp *QP) receiveDatagram(port *fabric.Port, p *fabric.Packet, pkeyIndex uint16) {
	if !qp.takeRecv() {
		qp.count(ib.OutOfBuffer)
		port.Dropf(p, "%v, and a datagram does not wait for one", errNoReceive)
		return
	}
	wc := ib.WC{Len: uint32(wire.GRHSize + p.Payload.Len()), SrcQP: p.SrcQP, PKeyIndex: pkeyIndex}
	setSource(&wc, port, &p.Headers)
	f := qp.storeInRecv(wire.GRHSize, p)
	if f == nil && p.Global {
		wc.Flags |= ib.WCWithGRH
		grh := fabric.Packet{Payload: mem.Bytes(p.AppendGRH(nil, p.Payload.Len()))}
		f = qp.storeInRecv(0, &grh)
	}
	if f == nil {
		qp.completeRecv(&wc, p.Solicited)
		return
	}
	qp.countFault(f)
	switch {
	case processGone(f.why):
		port.Dropf(p, "%v", f.why)
	case f.status == ib.WCLocalLengthErr:
		qp.discardTooLong(p, f)
	case f.inRecv:
		qp.refuse(p, f)
	}
}
