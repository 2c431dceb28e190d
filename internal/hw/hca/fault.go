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

// fault is why a request is not carried out, and who is told (IBA 9.9.3.1).
type fault struct {
	nak       wire.Syndrome
	silent    bool        // no NAK is sent (class J)
	status    ib.WCStatus // for the receive request, if one is held
	event     ib.EventType
	inRecv    bool // it lies in the receive request, so it ends a UC QP too
	psnOffset int  // the packets of the response that went out before it
	why       error
}

func invalidRequest(format string, args ...any) *fault {
	why := fmt.Errorf(format, args...)
	return &fault{nak: wire.NAKInvalidRequest, status: ib.WCRemoteInvalidErr, event: ib.EventQPRequestError, why: why}
}

func accessViolation(why error) *fault {
	return &fault{nak: wire.NAKRemoteAccess, status: ib.WCFlushErr, event: ib.EventQPAccessError, why: why}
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

// The reasons for which a request is dropped and the QP carries on.
var (
	errNoReceive  = errors.New("no receive is posted")
	errUnreadable = errors.New("its sender could not read it")
)

// handleFault drops or refuses a request that could not be carried out.
func (qp *QP) handleFault(p *fabric.Packet, f *fault) {
	r := &qp.resp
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
	if !qp.config.Own {
		qp.adapter.net.Causes.Misusef("%v discarded a message: %v", qp, f.why)
	}
	qp.resp.kind = 0
	if qp.config.SRQ != nil {
		qp.completeRecv(&ib.WC{Status: ib.WCLocalLengthErr}, false)
	}
}

// refuse ends the connection over a request.
func (qp *QP) refuse(p *fabric.Packet, f *fault) {
	// After a NAK it is the requester that takes the blame.
	qp.adapter.net.Causes.Logf(f.silent, "%v refused a request from LID %d: %v", qp, p.SLID, f.why)
	qp.failure = cmp.Or(qp.failure, f.why)
	reported := qp.resp.hasRecv && f.status != ib.WCFlushErr
	if reported {
		qp.completeRecv(&ib.WC{Status: f.status}, false)
	}
	if qp.typ == ib.RC && !f.silent {
		if qp.resp.nakReason = f.why.Error(); !strings.Contains(qp.resp.nakReason, qp.adapter.String()) {
			qp.resp.nakReason += " on " + qp.adapter.String()
		}
		qp.acknowledgeWith(f.nak, p.PSN.Add(f.psnOffset))
	}
	qp.enterError()
	if !reported {
		qp.config.OnEvent.Raise(f.event)
	}
}
