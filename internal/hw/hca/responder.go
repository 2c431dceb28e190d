package hca

// This file is the responder of the connected transports, RC and UC. It checks the order of request
// packets, carries out sends and RDMA writes, and acknowledges them.

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// responder is the receiving half of a QP.
type responder struct {
	expected    ib.PSN // the PSN of the next new request packet (the ePSN)
	msn         uint32 // the message sequence number: how many messages it has carried out
	nakSent     bool   // a NAK for the expected PSN is out, so later packets get none
	established bool   // a request has arrived
	nakReason   string // why it sent the NAK that ended the connection; only for causes

	// These describe a message of several packets that has begun and not ended.
	kind     wire.Traits // IsSend, IsWrite, or 0 between messages
	received int         // the bytes that have been stored
	write    writeTarget

	recv    ib.RecvWR // the current receive request
	hasRecv bool      // recv has been taken from the queue and not completed

	// These are for a sanitized QP.
	recvPosted         call // that has posted recv
	recvInspected      bool
	late               []lateResponse
	readLimitsCompared bool

	atomics     []atomicResult // a ring of the latest, to answer duplicates
	atomicsDone int
	paused      *pausedRead
	executed    *executedRequests

	wc ib.WC // saves allocating
}

// writeTarget is the RETH of an RDMA write, which only its first packet carries.
type writeTarget struct {
	addr   ib.Addr
	key    ib.Key
	length int
}

// matchesMTU reports whether packets have the lengths that an MTU requires: exactly the MTU for
// all but the last of a message, which may be empty only if it is also the first.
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

// handleRequest takes a request packet for an RC or UC responder (IBA 9.7.4 and 9.8.2).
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

// inSequence reports whether the packet is the one to carry out next, and deals with it if not.
func (qp *QP) inSequence(p *fabric.Packet) bool {
	if qp.typ == ib.UC {
		return qp.inSequenceUC(p)
	}
	ahead := p.PSN.Sub(qp.resp.expected)
	switch {
	case ahead == 0:
		return true
	case ahead > 0:
		qp.reportGap(p)
	case ahead+p.Count() > 0: // a burst of which only the start is a duplicate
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

// inSequenceUC is inSequence for UC, which never resends. A gap loses the rest of its message, and
// the first packet of any message is accepted whatever its PSN.
func (qp *QP) inSequenceUC(p *fabric.Packet) bool {
	r := &qp.resp
	if p.Op.Traits().Has(wire.Starts) {
		if r.kind != 0 {
			qp.causef("%v discarded a message whose last packet never came: UC does not resend", qp)
		}
		r.kind = 0
		r.expected = p.PSN
	}
	if p.PSN.Sub(r.expected) != 0 {
		qp.port().Dropf(p, "an earlier packet of its message was lost or discarded, and UC does not resend")
		r.kind = 0
		return false
	}
	return true
}

// reportGap drops an RC packet that is ahead of the expected PSN. The first such packet gets a NAK,
// which has the requester go back.
func (qp *QP) reportGap(p *fabric.Packet) {
	r := &qp.resp
	if r.nakSent {
		return // the NAK that is out has the cause
	}
	if r.isFresh() {
		qp.dropFirstPacket(p)
	} else {
		qp.port().Dropf(p,
			"an earlier packet has not come, and RC takes packets only in the order of their PSNs")
	}
	r.nakSent = true
	qp.count(ib.OutOfSequence)
	qp.acknowledgeWith(wire.NAKSequence, r.expected)
}

// answerDuplicate repeats the answer to an RC request that has already been carried out. A read is
// carried out afresh, an atomic gets its saved result, and a send or a write only an ACK.
func (qp *QP) answerDuplicate(p *fabric.Packet) {
	r := &qp.resp
	if r.isFresh() {
		qp.dropFirstPacket(p)
	} else {
		qp.port().Dropf(p,
			"its PSN has been used, so it is a duplicate, which is answered but takes no effect again")
	}
	qp.hwCounters()[ib.DuplicateRequest] += uint32(p.Count())
	qp.sendLateResponses()
	response := &qp.adapter.response
	response.DropReason = ""
	switch {
	case p.Op == wire.ReadRequest:
		qp.repeatRead(p)
	case !p.Op.Traits().Has(wire.IsSend | wire.IsWrite):
		qp.repeatAtomic(p)
	case p.AckRequest:
		qp.acknowledgeWith(wire.ACK, r.expected.Add(-1))
	}
	// The requester repeats itself because the answers do not reach it, which is the better reason.
	if response.DropReason != "" && !r.isFresh() {
		p.DropReason = fmt.Sprintf("%v carried it out, but sends its answers to %s: %s",
			qp, qp.DescribePeer(), response.DropReason)
	}
}

// isFresh reports whether the responder has yet to carry out anything.
func (r *responder) isFresh() bool { return r.msn == 0 && r.kind == 0 }

// dropFirstPacket explains a wrong PSN at the start of a connection. Later ones are explained
// without their values, so that the causes of a lossy link fold.
func (qp *QP) dropFirstPacket(p *fabric.Packet) {
	qp.port().Dropf(p, "its PSN is %d and the QP expects %d; "+
		"the sender's sq_psn must equal the receiver's rq_psn, and no packet may be missing",
		p.PSN, qp.resp.expected)
}

// execute carries out the packet that was expected, and answers it.
func (qp *QP) execute(p *fabric.Packet) *fault {
	r, traits := &qp.resp, p.Op.Traits()
	kind := traits & (wire.IsSend | wire.IsWrite)
	if !r.allowsNext(traits) {
		return invalidRequest("its packets are out of order: a message must end before the next starts")
	}
	if !matchesMTU(p, qp.attr.MTU) {
		return invalidRequest(
			"its packets do not fit the QP's MTU of %d; both QPs must have the same path_mtu",
			qp.attr.MTU.Bytes())
	}
	if kind == 0 {
		return qp.executeReadOrAtomic(p)
	}

	if traits.Has(wire.Starts) {
		r.received = 0
	}
	var f *fault
	if kind == wire.IsWrite {
		f = qp.executeWrite(p)
	} else {
		f = qp.executeSend(p)
	}
	if f != nil {
		return f
	}
	r.kind = kind
	r.received += p.Payload.Len()
	if traits.Has(wire.Ends) {
		if f := qp.endMessage(p); f != nil {
			return f
		}
	}
	qp.advancePSN(p.Count())
	// The completion may have overrun the CQ, which fails the QP.
	if qp.typ == ib.RC && p.AckRequest && qp.attr.State != ib.StateError {
		qp.acknowledgeWith(wire.ACK, r.expected.Add(-1))
	}
	return nil
}

// allowsNext reports whether a packet's opcode may follow the last one's: a first packet comes only
// between messages, and any other must be of the same kind as the message that is under way.
func (r *responder) allowsNext(traits wire.Traits) bool {
	if traits.Has(wire.Starts) {
		return r.kind == 0
	}
	return r.kind == traits&(wire.IsSend|wire.IsWrite)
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

// executeSend stores a packet of a send in the current receive request.
func (qp *QP) executeSend(p *fabric.Packet) *fault {
	if !qp.takeRecv() {
		return &fault{why: errNoReceive}
	}
	return qp.storeInRecv(qp.resp.received, p)
}

// executeWrite checks a packet of an RDMA write, and stores its payload.
func (qp *QP) executeWrite(p *fabric.Packet) *fault {
	r, traits := &qp.resp, p.Op.Traits()
	if traits.Has(wire.Starts) {
		r.write = writeTarget{addr: p.Addr, key: p.RKey, length: int(p.DMALength)}
	}
	left := r.write.length - r.received
	if n := p.Payload.Len(); n > left || traits.Has(wire.Ends) != (n == left) {
		return invalidRequest("its payload is not the %d bytes that it announced", r.write.length)
	}
	if f := qp.checkAccessFlag(ib.AccessRemoteWrite); f != nil {
		return f
	}
	executed := r.executed.has(p.PSN)
	// Checking all that is left keeps a write that will fail from starting.
	target, err := qp.remoteSpan(r.write.key, r.write.addr+ib.Addr(r.received), left, ib.AccessRemoteWrite)
	if err != nil && !executed {
		return qp.writeViolation(p, err)
	}
	if traits.Has(wire.HasImm) && !qp.takeRecv() {
		return &fault{why: errNoReceive}
	}
	if executed {
		return nil
	}
	if qp.sanitized != nil && traits.Has(wire.Starts) {
		qp.inspectRemote(p, target)
		qp.noteOvertaking(p, target.Len)
	}
	a := qp.adapter
	if err := a.storePayload(a.scatter.Set(target), p); err != nil {
		return accessViolation(err)
	}
	return payloadFault(p)
}

// checkAccessFlag checks that the QP's own access flags allow a kind of remote access.
func (qp *QP) checkAccessFlag(right ib.Access) *fault {
	if qp.attr.Access&right == 0 {
		return invalidRequest(
			"the QP's access flags lack %v, which the QP must grant as well as the region", right)
	}
	return nil
}

// endMessage acts on the last packet of a send or a write.
func (qp *QP) endMessage(p *fabric.Packet) *fault {
	r := &qp.resp
	if p.Op.Traits().Has(wire.HasIETH) {
		qp.sendLateResponses() // which may need the key
		if err := qp.invalidate(p.RKey, true); err != nil {
			why := fmt.Errorf("its key cannot be invalidated: %w", err)
			return &fault{silent: true, status: ib.WCRemoteInvalidErr, why: why}
		}
	}
	if r.kind == wire.IsWrite {
		qp.count(ib.RxWriteRequests)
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

// newResponse returns the adapter's response packet, ready to be filled in.
func (qp *QP) newResponse(op wire.Operation, psn ib.PSN) *fabric.Packet {
	p := &qp.adapter.response
	*p = fabric.Packet{MTU: qp.attr.MTU}
	qp.initHeaders(&p.Headers)
	p.Op = op
	p.PSN = psn
	p.Syndrome = wire.ACK
	p.MSN = qp.resp.msn
	return p
}

// acknowledgeWith sends an Acknowledge packet, which the syndrome makes an ACK or a NAK.
func (qp *QP) acknowledgeWith(s wire.Syndrome, psn ib.PSN) {
	if !s.IsACK() {
		qp.sendLateResponses()
	}
	p := qp.newResponse(wire.Acknowledge, psn)
	p.Syndrome = s
	qp.respond(p)
}
