// Package hca is the channel adapter: queue pairs, memory keys and the RC, UC
// and UD transports. It checks every access but does not track who holds what;
// package access does that. Everything here needs the fabric's Loop held.
package hca

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/sma"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// IDAllocator hands out QP numbers, keys and PD numbers. Adapters that share one
// give out different values, so using one adapter's on another fails, and a
// value comes round again only after 2^24 others. The zero value is ready.
type IDAllocator struct {
	qp, key, pd uint32

	// These let causes say whose a number is.
	adapters []*Adapter
	qps      map[ib.QPN]*QP // the newest, should two adapters have the same number
}

// nextID returns the next 24-bit number that is free and has no special meaning.
func nextID(counter *uint32, taken func(uint32) bool) uint32 {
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

	net          *fabric.Network
	ids          *IDAllocator
	agent        *sma.Agent
	qps          map[qpAddress]*QP
	keys         map[KeySlot]*keyEntry
	sendFault    func(*QP) ib.WCStatus // may be nil
	atomicsGrant *Grant                // that has them, or nil
	groups       map[ib.GID][]*QP
	timeSlice    timeSlice

	// A request may cause a response before it returns, but nothing nests
	// deeper, so one of each saves allocating.
	request, response      fabric.Packet
	gather, fetch, scatter mem.List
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
func New(node *fabric.Node, numbers *IDAllocator) *Adapter {
	a := &Adapter{
		Node: node, net: node.Net, ids: numbers,
		qps: map[qpAddress]*QP{}, keys: map[KeySlot]*keyEntry{},
	}
	a.agent = sma.New(node, a.deliver, func(port *fabric.Port) { a.raise(ib.EventReregister, port) })
	node.Endpoint, numbers.adapters = a, append(numbers.adapters, a)
	if numbers.qps == nil {
		numbers.qps = map[ib.QPN]*QP{}
	}
	a.net.Causes.AddSource(a.waits) // an adapter lasts as long as its fabric
	return a
}

func (a *Adapter) String() string { return a.Node.Name }

// elsewhere returns words that name another adapter which has something, if one has.
func (a *Adapter) elsewhere(has func(*Adapter) bool) string {
	for _, other := range a.ids.adapters {
		if other != a && has(other) {
			return "; that is one of " + other.String()
		}
	}
	return ""
}

// NewPD returns an unused PD number.
func (a *Adapter) NewPD() PD {
	a.ids.pd++
	return PD(a.ids.pd)
}

// Port returns an end port, or nil if there is none of that number.
func (a *Adapter) Port(num ib.PortNum) *fabric.Port {
	if a.Node.Switch != nil && num != 0 {
		return nil
	}
	return a.Node.Port(num)
}

// QP returns an ordinary QP, or nil if there is none of that number.
func (a *Adapter) QP(num ib.QPN) *QP { return a.qps[qpAddress{num: num}] }

// PortChanged implements fabric.Endpoint.
func (a *Adapter) PortChanged(port *fabric.Port, old fabric.Settings) {
	a.agent.PortChanged(port, old)
	now := port.Settings()
	for _, change := range []struct {
		happened bool
		event    ib.EventType
	}{
		{now.LID != old.LID || now.LMC != old.LMC, ib.EventLIDChange},
		{now.SMLID != old.SMLID, ib.EventSMChange},
		{now.Prefix != old.Prefix, ib.EventGIDChange},
		{now.PKeys != old.PKeys, ib.EventPKeyChange},
		{now.State == ib.PortActive && old.State != ib.PortActive, ib.EventPortActive},
		{now.State != ib.PortActive && old.State == ib.PortActive, ib.EventPortError},
		{now.State == ib.PortInit && old.State == ib.PortDown, ib.EventLinkUp},
	} {
		if change.happened {
			a.raise(change.event, port)
		}
	}
}

func (a *Adapter) raise(event ib.EventType, port *fabric.Port) {
	if a.OnPortEvent != nil && a.Port(port.Num) != nil {
		a.OnPortEvent(event, port.Num)
	}
}

// Violated implements fabric.Endpoint.
func (a *Adapter) Violated(port *fabric.Port, p *fabric.Packet, trap wire.Trap) {
	a.agent.Violated(port, p, trap)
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
	case p.DestQP == ib.QP1 && a.answerGSI(in.End(), p):
	default:
		a.deliver(in, p)
	}
}

func (a *Adapter) deliver(in *fabric.Port, p *fabric.Packet) {
	port := in.End()
	if qp := a.qps[addressOf(p.DestQP, port.Num)]; qp != nil {
		qp.receive(port, p)
	} else if other := a.ids.qps[p.DestQP]; other != nil {
		in.Dropf(p, "%v has no such QP; that is one of %v, and a QP is reached only by its own port's LID",
			a, other.adapter)
	} else {
		in.Dropf(p, "%v has no such QP; the number is wrong, or the QP has been destroyed", a)
	}
}
