package hca

import (
	"github.com/verbena-ib/verbena/internal/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Lease lends one direction of a healthy, idle connection to a borrower, who
// then carries out plain sends, writes and reads without the adapters. The
// lease is recalled before either adapter touches anything that it covers.
type Lease struct {
	From, To *QP
	Port     ib.PortNum // From's
	MTU      ib.MTU
	// Rights are the remote accesses that the two QPs allow.
	Rights Access
	RecvPD PD
	// Recv has the fields that are the same in every receive completion.
	Recv WC
	// OutOverhead and BackOverhead are the bytes in a packet that has no
	// payload and no extended header.
	OutOverhead, BackOverhead int

	borrower  Borrower
	out, back fabric.Route
}

// Borrower holds a lease.
type Borrower interface {
	// Surrender returns once the borrower will move no more bytes.
	Surrender() Report
}

// Report is what a borrower did.
type Report struct {
	Messages  uint32
	PSNs      int
	Out, Back fabric.Traffic
	// Recv and Send are the completions of the last message that are left to the adapters.
	Recv, Send Owed
	Next       NextRequest
}

// Owed is a completion that a borrower did not see through.
type Owed struct {
	WC        *WC  // nil if nothing is owed
	Pushed    bool // it is in the CQ, and only the event is owed
	Solicited bool
}

// NextRequest says what became of the request at the head of the send queue.
type NextRequest uint8

const (
	// Untouched means that it can be carried out from the start.
	Untouched NextRequest = iota
	// Placed means that it is an RDMA write whose bytes have landed. The target
	// may have seen them, so they must not land again.
	Placed
	// InDoubt means that only the borrower can tell, and is stopped. The send
	// queue waits for Resume.
	InDoubt
)

// peer returns the QP that an RC or UC QP's packets would reach unharmed and at
// once, or nil. It appends their way to route.
func (qp *QP) peer(route fabric.Route, h *wire.Headers) (*QP, fabric.Route) {
	qp.headers(h)
	route, port := qp.port().Trace(route, h.DLID, qp.attr.MTU, h.PKey)
	if port == nil {
		return nil, nil
	}
	far, local := port.Node.Endpoint.(*Adapter)
	if !local {
		return nil, nil
	}
	peer := far.qps[qpAddress{num: h.DestQP}]
	if peer == nil {
		return nil, nil
	}
	if _, rejected := peer.screen(port, h); rejected != nil {
		return nil, nil
	}
	return peer, route
}

// Offer returns a lease on the QP's send queue, or nil if the adapters must
// see the next message themselves. It holds only once it is accepted.
func (qp *QP) Offer() *Lease {
	if l := new(Lease); qp.offer(l) {
		return l
	}
	return nil
}

// offer fills in a lease that has ended.
func (qp *QP) offer(l *Lease) bool {
	r := &qp.req
	if qp.transport == wire.UD || qp.attr.State != RTS || qp.outbound != nil || qp.attr.Migration == Rearm ||
		r.started.count > 0 || r.paused || r.placed || qp.config.SendCQ.overrun || qp.adapter.doom != nil {
		return false
	}
	var h wire.Headers
	peer, out := qp.peer(l.out[:0], &h)
	if peer == nil || peer.inbound != nil || peer.attr.MTU != qp.attr.MTU || peer.attr.Migration != qp.attr.Migration ||
		peer.config.RecvCQ.overrun || !peer.resp.awaits(r.end.psn()) {
		return false
	}
	*l = Lease{
		From: qp, To: peer, Port: qp.attr.Port, MTU: qp.attr.MTU, Rights: peer.attr.Access & RemoteWrite, RecvPD: peer.recvPD(),
		Recv:        WC{QP: peer.num, Port: peer.attr.Port, SrcQP: peer.attr.DestQP, PKeyIndex: peer.attr.PKeyIndex},
		OutOverhead: h.Overhead(wire.SendOnly), out: out, back: l.back[:0],
	}
	l.Recv.describe(peer.port(), &fabric.Packet{Headers: h})
	if qp.typ == RC {
		var answered *QP
		if answered, l.back = peer.peer(l.back, &h); answered != qp {
			return false
		}
		l.BackOverhead = h.Overhead(wire.SendOnly)
		if qp.attr.RdAtomic > 0 && peer.attr.DestRdAtomic > 0 {
			l.Rights |= peer.attr.Access & RemoteRead
		}
	}
	return true
}

// awaits reports whether the responder is at rest, with psn next.
func (r *responder) awaits(psn ib.PSN) bool {
	return r.established && r.expected == psn && r.kind == 0 && !r.holding && !r.naked
}

// Accept starts the lease. Nothing may have happened since it was offered.
func (l *Lease) Accept(b Borrower) {
	l.borrower, l.From.outbound, l.To.inbound = b, l, l
	l.From.adapter.net.AddShortcut(l)
}

// Recall ends the lease, unless it has ended, and books what was done under it.
func (l *Lease) Recall() {
	from, to := l.From, l.To
	if from.outbound != l {
		return
	}
	from.outbound, to.inbound = nil, nil
	from.adapter.net.RemoveShortcut(l)

	report := l.borrower.Surrender()
	from.req.startAt(from.req.end + sequence(report.PSNs))
	from.req.placed, from.req.paused = report.Next == Placed, report.Next == InDoubt
	to.consume(report.PSNs)
	to.resp.msn += report.Messages
	l.out.Count(report.Out)
	l.back.Count(report.Back)
	to.settle(to.config.RecvCQ, report.Recv)
	from.settle(from.config.SendCQ, report.Send)
	from.Doorbell()
}

func (qp *QP) settle(cq *CQ, owed Owed) {
	switch {
	case owed.WC == nil:
	case owed.Pushed:
		cq.notify(owed.Solicited)
	default:
		qp.complete(cq, owed.WC, owed.Solicited)
	}
}

// Resume settles a request that was InDoubt, unless it has been flushed since.
func (qp *QP) Resume(next NextRequest) {
	if qp.req.paused {
		qp.req.paused, qp.req.placed = false, next == Placed
		qp.Doorbell()
	}
}

func (qp *QP) recallOutbound() {
	if qp.outbound != nil {
		qp.outbound.Recall()
	}
}

func (qp *QP) recallInbound() {
	if qp.inbound != nil {
		qp.inbound.Recall()
	}
}

func (qp *QP) recall() {
	qp.recallOutbound()
	qp.recallInbound()
}
