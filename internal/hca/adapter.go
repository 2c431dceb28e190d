// Package hca is the channel adapter: queue pairs, memory keys and the RC, UC
// and UD transports. It checks every access but does not track who holds what;
// package access does that. Everything here needs the fabric's Loop held.
package hca

import (
	"fmt"
	"math"

	"github.com/verbena-ib/verbena/internal/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/sma"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Numbers hands out QP numbers, keys and PD numbers. Adapters that share one
// give out different values, so using one adapter's on another fails, and a
// value comes round again only after 2^24 others. The zero value is ready.
type Numbers struct {
	qp, key, pd uint32
}

// next returns the next 24-bit number that is free and has no special meaning.
func next(counter *uint32, taken func(uint32) bool) uint32 {
	const first, last = 0x10, 0xfffffe
	for {
		if *counter++; *counter < first || *counter > last {
			*counter = first
		}
		if !taken(*counter) {
			return *counter
		}
	}
}

// PD names a protection domain.
type PD uint32

// Destroy does nothing: the adapter keeps no state for a PD.
func (PD) Destroy() {}

// Adapter is a channel adapter, or the one behind a switch's port 0.
type Adapter struct {
	Node *fabric.Node
	// OnPortEvent may be set at any time.
	OnPortEvent PortHandler

	net     *fabric.Network
	numbers *Numbers
	agent   sma.Agent
	qps     map[qpAddress]*QP
	keys    map[KeySlot]*window
	groups  map[ib.GID][]*QP

	// A request may cause a response before it returns, but nothing nests
	// deeper, so one of each saves allocating.
	request, response      fabric.Packet
	gather, fetch, scatter []mem.Span
	operand                [atomicSize]byte
}

// qpAddress finds a QP. Only QP0 and QP1, which each port has, need the port.
type qpAddress struct {
	num  ib.QPN
	port ib.PortNum
}

func addressOf(num ib.QPN, port ib.PortNum) qpAddress {
	if num > ib.QP1 {
		port = 0
	}
	return qpAddress{num, port}
}

// New puts an adapter behind a node's end ports.
func New(node *fabric.Node, numbers *Numbers) *Adapter {
	a := &Adapter{
		Node: node, net: node.Net, numbers: numbers,
		qps: map[qpAddress]*QP{}, keys: map[KeySlot]*window{},
	}
	a.agent.Deliver = a.deliver
	node.Endpoint = a
	return a
}

func (a *Adapter) String() string { return a.Node.Name }

// NewPD returns an unused PD number.
func (a *Adapter) NewPD() PD {
	a.numbers.pd++
	return PD(a.numbers.pd)
}

// Port returns an end port, or nil if there is none of that number.
func (a *Adapter) Port(num ib.PortNum) *fabric.Port {
	if a.Node.Switch != nil && num != 0 {
		return nil
	}
	return a.Node.Port(num)
}

// PortChanged implements fabric.Endpoint.
func (a *Adapter) PortChanged(port *fabric.Port, old fabric.Settings) {
	if a.OnPortEvent == nil || a.Port(port.Num) == nil {
		return
	}
	now := port.Settings()
	for _, change := range []struct {
		happened bool
		event    EventType
	}{
		{now.LID != old.LID || now.LMC != old.LMC, EventLIDChange},
		{now.SMLID != old.SMLID, EventSMChange},
		{now.Prefix != old.Prefix, EventGIDChange},
		{now.PKeys != old.PKeys, EventPKeyChange},
		{now.State == ib.PortActive && old.State != ib.PortActive, EventPortActive},
		{now.State != ib.PortActive && old.State == ib.PortActive, EventPortError},
	} {
		if change.happened {
			a.OnPortEvent(change.event, port.Num)
		}
	}
}

// Receive implements fabric.Endpoint.
func (a *Adapter) Receive(in *fabric.Port, p *fabric.Packet) {
	switch {
	case (p.DestQP == ib.QP0) != (p.VL == wire.ManagementVL):
		in.Dropf(p, "QP0 and VL 15 go only together")
	case p.DestQP == ib.QP0:
		a.agent.Receive(in, p)
	case p.DLID.IsMulticast():
		a.deliverToGroup(in, p)
	default:
		a.deliver(in, p)
	}
}

func (a *Adapter) deliver(in *fabric.Port, p *fabric.Packet) {
	port := in
	if a.Node.Switch != nil {
		port = a.Node.Port(0)
	}
	if qp := a.qps[addressOf(p.DestQP, port.Num)]; qp != nil {
		qp.receive(port, p)
	} else {
		in.Dropf(p, "%v has no such QP", a)
	}
}

// rejection is why a QP will not look at a packet.
type rejection struct {
	why     string
	counter *uint16 // of violations, if this is one
}

func rejectf(counter *uint16, format string, args ...any) *rejection {
	return &rejection{fmt.Sprintf(format, args...), counter}
}

// screen makes the checks that come before the transport (IBA 9.6.1), and
// returns the index of the P_Key that matched. It changes nothing.
func (qp *QP) screen(port *fabric.Port, h *wire.Headers) (pkeyIndex uint16, r *rejection) {
	attr := &qp.attr
	switch {
	case attr.State < RTR || attr.State == Error:
		return 0, rejectf(nil, "the QP is in state %v", attr.State)
	case h.Transport != qp.transport:
		return 0, rejectf(nil, "it is %v and the QP is %v", h.Transport, qp.transport)
	case port.Num != attr.Port:
		return 0, rejectf(nil, "the QP is on port %d", attr.Port)
	case qp.typ == SMI:
		return 0, nil
	case h.Global && h.DGID != port.GID() && !h.DLID.IsMulticast():
		return 0, rejectf(nil, "it is for GID %v and the port has %v", h.DGID, port.GID())
	case qp.transport != wire.UD && h.SLID != attr.Path.DLID:
		return 0, rejectf(nil, "the QP is connected to LID %d", attr.Path.DLID)
	}
	pkeyIndex = attr.PKeyIndex
	if qp.typ == GSI { // QP1 is in every partition of its port
		for pkeyIndex = 0; pkeyIndex < fabric.PKeyTableSize-1 && !port.PKey(pkeyIndex).Admits(h.PKey); {
			pkeyIndex++
		}
	}
	switch own := port.PKey(pkeyIndex); {
	case !own.Admits(h.PKey):
		return 0, rejectf(&port.Violations.PKey, "its P_Key is %v and the QP's is %v", h.PKey, own)
	case qp.transport == wire.UD && h.QKey != attr.QKey:
		return 0, rejectf(&port.Violations.QKey, "its Q_Key is %v and the QP's is %v", h.QKey, attr.QKey)
	}
	return pkeyIndex, nil
}

func (qp *QP) receive(port *fabric.Port, p *fabric.Packet) {
	if qp.transport != wire.UD && !qp.followMigration(port, p) {
		return
	}
	pkeyIndex, rejected := qp.screen(port, &p.Headers)
	switch {
	case rejected != nil:
		if c := rejected.counter; c != nil && *c < math.MaxUint16 {
			*c++
		}
		port.Dropf(p, "%s", rejected.why)
	case qp.transport == wire.UD:
		qp.receiveDatagram(port, p, pkeyIndex)
	case p.Op.Traits().Has(wire.IsResponse):
		qp.handleResponse(p)
	default:
		qp.recallInbound()
		if qp.attr.State != Error { // what was owed may have overrun a CQ
			qp.handleRequest(p)
		}
	}
}
