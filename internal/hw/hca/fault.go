package hca

// This file has what a responder does with a request that it cannot carry out.

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// fault is why a responder does not carry out a request, and who is told (IBA 9.9.3.1).
type fault struct {
	why       error
	nak       wire.Syndrome // for an RC requester
	silent    bool          // no NAK is sent (class J)
	status    ib.WCStatus   // for the current receive request, if there is one
	event     ib.EventType  // raised if no receive request reports the fault
	inRecv    bool          // the receive request is to blame, so the fault ends a UC or UD QP too
	psnOffset int           // the packets of a read's response that went out before the fault
}

// invalidRequest is the fault of a request that breaks the protocol, or that the QP does not allow.
func invalidRequest(format string, args ...any) *fault {
	return &fault{
		why: fmt.Errorf(format, args...),
		nak: wire.NAKInvalidRequest, status: ib.WCRemoteInvalidErr, event: ib.EventQPRequestError,
	}
}

// accessViolation is the fault of a request whose rkey does not give access to its memory.
func accessViolation(why error) *fault {
	return &fault{why: why, nak: wire.NAKRemoteAccess, status: ib.WCFlushErr, event: ib.EventQPAccessError}
}

// recvViolation is the fault of a receive request whose lkeys do not give access to its buffers.
func recvViolation(why error) *fault {
	return &fault{why: why, nak: wire.NAKRemoteOp, status: ib.WCLocalProtectionErr, inRecv: true}
}

// payloadFault returns a fault if a packet's payload could not be read from its sender's memory.
func payloadFault(p *fabric.Packet) *fault {
	if p.Payload.ReadErr() != nil {
		return &fault{why: errUnreadable}
	}
	return nil
}

// writeViolation also fails the receive that a write with immediate data would have taken. Only a
// write's last packet shows that it has such data, and an earlier one would have failed first.
func (qp *QP) writeViolation(p *fabric.Packet, why error) *fault {
	f := accessViolation(why)
	if qp.typ == ib.RC && p.Op.Traits().Has(wire.HasImm) && p.Count() == 1 && qp.takeRecv() {
		f.status = ib.WCLocalAccessErr
	}
	return f
}

// These are the reasons for which a request is dropped and the QP carries on.
var (
	errNoReceive  = errors.New("no receive is posted")
	errUnreadable = errors.New("its sender could not read it")
)

// handleFault drops or refuses a request that could not be carried out.
func (qp *QP) handleFault(p *fabric.Packet, f *fault) {
	r := &qp.resp
	qp.countFault(f)
	switch {
	case errors.Is(f.why, errUnreadable): // its sender fails, and says why
	case processGone(f.why):
		qp.port().Dropf(p, "%v", f.why)
		r.kind = 0
	case qp.typ != ib.RC && f.status == ib.WCLocalLengthErr:
		qp.discardTooLong(p, f)
	case qp.typ == ib.UC && !f.inRecv:
		qp.port().Dropf(p, "%v; UC discards such a message and does not tell its sender", f.why)
		r.kind = 0
	case errors.Is(f.why, errNoReceive):
		r.nakSent = true
		qp.acknowledgeWith(wire.RNR(qp.attr.RNRTimer), p.PSN)
	default:
		qp.refuse(p, f)
	}
}

// discardTooLong deals with a UC or UD message that does not fit its receive, and leaves the QP
// working. The receive serves the next message (class D), unless it is from an SRQ, to which it
// cannot go back (class E).
func (qp *QP) discardTooLong(p *fabric.Packet, f *fault) {
	qp.port().Dropf(p, "%v", f.why)
	if !qp.config.Internal {
		qp.adapter.net.Causes.Misusef("%v discarded a message: %v", qp, f.why)
	}
	qp.resp.kind = 0
	if qp.config.SRQ != nil {
		qp.failRecv(ib.WCLocalLengthErr)
	}
}

// refuse ends the connection because of a request: it tells both sides, and fails the QP.
func (qp *QP) refuse(p *fabric.Packet, f *fault) {
	// If a NAK is sent, the misuse is recorded when the requester fails.
	qp.adapter.net.Causes.Logf(f.silent, "%v refused a request from %s: %v", qp, p.Source(), f.why)
	qp.failure = cmp.Or(qp.failure, f.why)
	reported := qp.resp.hasRecv && f.status != ib.WCFlushErr
	if reported {
		qp.failRecv(f.status)
	}
	if qp.typ == ib.RC && !f.silent {
		qp.resp.nakReason = f.why.Error()
		if !strings.Contains(qp.resp.nakReason, qp.adapter.String()) {
			qp.resp.nakReason += " on " + qp.adapter.String()
		}
		qp.acknowledgeWith(f.nak, p.PSN.Add(f.psnOffset))
	}
	qp.enterError()
	if !reported {
		qp.config.OnEvent.Raise(f.event)
	}
}
