package hca

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// responder is the receiving half of a QP.
type responder struct {
	nakReason   string // for the NAK that ends the connection
	expected    ib.PSN
	msn         uint32
	nakSent     bool // a NAK for the expected PSN is out, so later ones get none
	established bool

	// The message under way.
	kind     wire.Traits // IsSend, IsWrite, or 0 between messages
	received int
	write    struct {
		addr   ib.Addr
		key    ib.Key
		length int
	}

	recv    ib.RecvWR
	hasRecv bool // recv has been taken from the queue and not completed

	atomics     []atomicResult // the latest, to answer duplicates
	atomicsDone int
	paused      *pausedRead
	executed    *executedRequests

	wc ib.WC // saves allocating
}

// matchesMTU reports whether the packets have the lengths that an MTU gives.
func matchesMTU(p *fabric.Packet, mtu ib.MTU) bool {
	n, traits := p.Payload.Len(), p.Op.Traits()
	switch {
	case p.Count() > 1:
		return p.MTU == mtu && (traits.Has(wire.Ends) || n%mtu.Bytes() == 0)
	case !traits.Has(wire.Ends):
		return n == mtu.Bytes()
	}
	return n <= mtu.Bytes() && (n > 0 || traits.Has(wire.Starts))
}

// handleRequest is a connected responder's side of IBA 9.7.4 and 9.8.2.
func (qp *QP) handleRequest(p *fabric.Packet) {
	r := &qp.resp
	if !r.established {
		r.established = true
		if qp.attr.State == ib.StateRTR {
			qp.config.OnEvent.Raise(ib.EventEstablished)
		}
	}
	if !qp.inSequence(p) {
		return
	}
	if f := qp.execute(p); f != nil {
		qp.handleFault(p, f)
	}
}

// inSequence reports whether the packet is the next one, and deals with it if not.
func (qp *QP) inSequence(p *fabric.Packet) bool {
	r := &qp.resp
	ahead := p.PSN.Sub(r.expected)
	switch {
	case qp.typ == ib.UC && p.Op.Traits().Has(wire.Starts):
		if r.kind != 0 {
			qp.causef("%v discarded a message whose last packet never came: UC does not resend", qp)
		}
		r.kind, r.expected = 0, p.PSN
		return true
	case ahead == 0:
		return true
	case qp.typ == ib.UC:
		qp.port().Dropf(p, "an earlier packet of its message was lost or discarded, and UC does not resend")
		r.kind = 0
	case ahead > 0 && !r.nakSent:
		if r.isFresh() {
			qp.dropFirstPacket(p)
		} else {
			qp.port().Dropf(p, "an earlier packet has not come, and RC takes packets only in the order of their PSNs")
		}
		r.nakSent = true
		qp.acknowledgeWith(wire.NAKSequence, r.expected)
	case ahead > 0: // the NAK that is out has the cause
	case ahead+p.Count() > 0: // a burst of which only the start is old
		for one := range p.Singles() {
			if qp.attr.State != ib.StateError {
				qp.handleRequest(one)
			}
		}
	default:
		qp.answerDuplicate(p)
	}
	return false
}

// isFresh reports whether the responder has yet to carry out anything.
func (r *responder) isFresh() bool { return r.msn == 0 && r.kind == 0 }

// dropFirstPacket explains a wrong PSN at the start of a connection. Later ones are explained
// without their values, so that the causes of a lossy link fold.
func (qp *QP) dropFirstPacket(p *fabric.Packet) {
	qp.port().Dropf(p, "its PSN is %d and the QP expects %d; the sender's sq_psn must equal the receiver's rq_psn, "+
		"and no packet may be missing", p.PSN, qp.resp.expected)
}

// execute carries out the packet that was expected, and answers it.
func (qp *QP) execute(p *fabric.Packet) *fault {
	r, traits := &qp.resp, p.Op.Traits()
	kind := traits & (wire.IsSend | wire.IsWrite)
	switch {
	case traits.Has(wire.Starts) && r.kind != 0, !traits.Has(wire.Starts) && r.kind != kind:
		return invalidRequest("its packets are out of order: a message must end before the next starts")
	case !matchesMTU(p, qp.attr.MTU):
		return invalidRequest("its packets do not fit the QP's MTU of %d; both QPs must have the same path_mtu",
			qp.attr.MTU.Bytes())
	case kind == 0:
		return qp.executeReadOrAtomic(p)
	case traits.Has(wire.Starts):
		r.received = 0
	}

	land := qp.executeSend
	if kind == wire.IsWrite {
		land = qp.executeWrite
	}
	if f := land(p); f != nil {
		return f
	}
	r.kind, r.received = kind, r.received+p.Payload.Len()
	if traits.Has(wire.Ends) {
		if f := qp.endMessage(p); f != nil {
			return f
		}
	}
	qp.advancePSN(p.Count())
	if qp.typ == ib.RC && p.AckRequest && qp.attr.State != ib.StateError {
		qp.acknowledgeWith(wire.ACK, r.expected.Add(-1))
	}
	return nil
}

// advancePSN moves the expected PSN past packets that have been carried out.
func (qp *QP) advancePSN(psns int) {
	r := &qp.resp
	r.expected = r.expected.Add(psns)
	r.nakSent = false
	if r.executed.passedBy(r.expected) {
		r.executed = nil
	}
}

func (qp *QP) executeSend(p *fabric.Packet) *fault {
	if !qp.takeRecv() {
		return &fault{why: errNoReceive}
	}
	return qp.storeInRecv(qp.resp.received, p)
}

// checkRecv checks that the current receive request is well formed and has room for length bytes.
func (qp *QP) checkRecv(length int) *fault {
	recv := &qp.resp.recv
	if recv.Malformed != nil {
		return &fault{nak: wire.NAKRemoteOp, status: ib.WCLocalQPOpErr, inRecv: true, why: recv.Malformed}
	}
	room := ib.TotalLength(recv.SGEs)
	if uint64(length) <= min(room, MaxMessage) {
		return nil
	}
	why := fmt.Errorf("%d bytes do not fit a receive of %d, and a message takes only one", length, room)
	if qp.transport == wire.UD {
		why = fmt.Errorf("%w, whose first %d bytes are kept for the GRH", why, wire.GRHSize)
	}
	return &fault{nak: wire.NAKInvalidRequest, status: ib.WCLocalLengthErr, inRecv: true, why: why}
}

// storeInRecv copies a packet's payload to an offset in the current receive request's buffers.
func (qp *QP) storeInRecv(offset int, p *fabric.Packet) *fault {
	r, a := &qp.resp, qp.adapter
	if f := qp.checkRecv(offset + p.Payload.Len()); f != nil {
		return f
	}
	into, err := a.localView(&a.scatter, qp.recvPD(), r.recv.SGEs, ib.AccessLocalWrite)
	if err == nil {
		err = a.storePayload(into.Slice(offset, p.Payload.Len()), p)
	}
	switch {
	case err != nil:
		return &fault{nak: wire.NAKRemoteOp, status: ib.WCLocalProtectionErr, inRecv: true, why: err}
	case p.Payload.ReadErr() != nil:
		return &fault{why: errUnreadable}
	}
	return nil
}

func (qp *QP) executeWrite(p *fabric.Packet) *fault {
	r, a, traits := &qp.resp, qp.adapter, p.Op.Traits()
	w := &r.write
	if traits.Has(wire.Starts) {
		w.addr, w.key, w.length = p.Addr, p.RKey, int(p.DMALength)
	}
	left, n := w.length-r.received, p.Payload.Len()
	if n > left || traits.Has(wire.Ends) != (n == left) {
		return invalidRequest("its payload is not the %d bytes that it announced", w.length)
	}
	if f := qp.checkAccessFlag(ib.AccessRemoteWrite); f != nil {
		return f
	}
	// Checking all that is left keeps a write that will fail from starting.
	target, err := qp.remoteSpan(w.key, w.addr+ib.Addr(r.received), left, ib.AccessRemoteWrite)
	executed := r.executed.has(p.PSN)
	switch {
	case err != nil && !executed:
		return qp.writeViolation(p, err)
	case traits.Has(wire.HasImm) && !qp.takeRecv():
		return &fault{why: errNoReceive}
	case executed:
		return nil
	}
	switch err := a.storePayload(a.scatter.Set(target), p); {
	case err != nil:
		return accessViolation(err)
	case p.Payload.ReadErr() != nil:
		return &fault{why: errUnreadable}
	}
	return nil
}

func (qp *QP) checkAccessFlag(right ib.Access) *fault {
	if qp.attr.Access&right == 0 {
		return invalidRequest("the QP's access flags lack %v, which the QP must grant as well as the region", right)
	}
	return nil
}

// endMessage acts on the last packet of a send or a write.
func (qp *QP) endMessage(p *fabric.Packet) *fault {
	r := &qp.resp
	if p.Op.Traits().Has(wire.HasIETH) {
		if err := qp.invalidate(p.RKey, true); err != nil {
			why := fmt.Errorf("its key cannot be invalidated: %w", err)
			return &fault{silent: true, status: ib.WCRemoteInvalidErr, why: why}
		}
	}
	r.kind = 0
	r.msn++
	if consumesRecv(p.Op) {
		qp.completeMessage(&p.Headers, r.received)
	}
	return nil
}

// consumesRecv reports whether a message that ends with the operation uses up a receive request,
// as sends and writes with immediate data do.
func consumesRecv(op wire.Operation) bool { return op.Traits().Has(wire.IsSend | wire.HasImm) }

// completeMessage completes the current receive request for a message of a connection, given the
// headers of its last packet.
func (qp *QP) completeMessage(last *wire.Headers, length int) {
	wc := ib.WC{Len: uint32(length), SrcQP: qp.attr.DestQP, PKeyIndex: qp.attr.PKeyIndex}
	setSource(&wc, qp.port(), last)
	if last.Op.Traits().Has(wire.HasIETH) {
		wc.Flags = ib.WCWithInvalidate
		wc.Invalidated = last.RKey
	}
	if last.Op.Traits().Has(wire.IsWrite) {
		wc.Op = ib.WCRecvWriteImm
	}
	qp.completeRecv(&wc, last.Solicited)
}

// setSource fills in the fields of a receive completion that come from the last packet's headers.
func setSource(wc *ib.WC, port *fabric.Port, h *wire.Headers) {
	wc.SLID = h.SLID
	wc.SL = h.SL
	wc.PathBits = port.PathBits(h.DLID)
	if h.Op.Traits().Has(wire.HasImm) {
		wc.Flags |= ib.WCWithImm
		wc.Imm = h.Imm
	}
}

// recvPD returns the PD that the keys of receive requests must be in.
func (qp *QP) recvPD() PD {
	if srq := qp.config.SRQ; srq != nil {
		return srq.config.PD
	}
	return qp.pd
}

// takeRecv makes sure that a receive request is held. One that a broken-off
// message took serves the next.
func (qp *QP) takeRecv() bool {
	r := &qp.resp
	if r.hasRecv {
		return true
	}
	if _, err := qp.Recvs.Len(); err != nil {
		qp.fatal("the receive queue is corrupt: " + err.Error())
		return false
	}
	if r.hasRecv = qp.Recvs.Take(&r.recv); r.hasRecv && qp.config.SRQ != nil {
		qp.config.SRQ.checkLimit()
	}
	return r.hasRecv
}

// completeRecv completes the held receive request.
func (qp *QP) completeRecv(wc *ib.WC, solicited bool) {
	r := &qp.resp
	r.wc, r.hasRecv = *wc, false
	r.wc.ID, r.wc.Op = r.recv.ID, max(wc.Op, ib.WCRecv)
	qp.complete(qp.config.RecvCQ, &r.wc, solicited)
}

// newResponse returns the adapter's response packet, ready to be filled in.
func (qp *QP) newResponse(op wire.Operation, psn ib.PSN) *fabric.Packet {
	p := &qp.adapter.response
	*p = fabric.Packet{MTU: qp.attr.MTU}
	qp.initHeaders(&p.Headers)
	p.Op, p.PSN, p.Syndrome, p.MSN = op, psn, wire.ACK, qp.resp.msn
	return p
}

func (qp *QP) acknowledgeWith(s wire.Syndrome, psn ib.PSN) {
	p := qp.newResponse(wire.Acknowledge, psn)
	p.Syndrome = s
	qp.port().Send(p)
}
