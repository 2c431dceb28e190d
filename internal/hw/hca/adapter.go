package hca

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/pci"
	"github.com/verbena-ib/verbena/internal/hw/sma"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// PD is the number of a protection domain. A QP may use only the keys and address handles of its
// own.
type PD uint32

// Destroy does nothing: the adapter keeps no state for a PD.
func (PD) Destroy() {}

// Adapter is a host's channel adapter, or the one behind a switch's port 0.
type Adapter struct {
	Node *fabric.Node
	// Limits start as FullLimits, and may be lowered until the adapter is first used.
	Limits ib.Limits
	// PCI is how its host sees it.
	PCI pci.Function
	// OnPortEvent receives the asynchronous events of the ports. It may be set at any time.
	OnPortEvent PortHandler

	net          *fabric.Network
	ids          *IDAllocator
	agent        *sma.Agent
	removeWaits  func()
	qps          map[qpAddress]*QP
	keys         map[KeySlot]*keyEntry
	groups       map[ib.GID][]*QP      // the QPs that are attached to each multicast group
	sendFault    func(*QP) ib.WCStatus // see SetSendFault; may be nil
	atomicsGrant *Grant                // the grant that may do atomics on this adapter's memory, or nil
	timeSlice    timeSlice
	windows      map[ib.PortNum]*window // of the ports that have sent outside the fabric
	hwCounters   []ib.HWCounters        // by the number of an end port
	description  string                 // the NodeDescription that it started with

	// The rest is working storage that saves allocating. Sending a request may cause a response
	// before it returns, but nothing nests deeper, so one of each is enough.
	request, response fabric.Packet
	gather            mem.List // the payload of request
	fetch             mem.List // the payload of response
	scatter           mem.List // where an arriving payload goes
	operand           [atomicSize]byte
}

// PortHandler takes the events of an adapter's ports, under the same rule as an ib.EventHandler.
type PortHandler func(ib.EventType, ib.PortNum)

// qpAddress identifies a QP of an adapter. Only QP0 and QP1, which every port has, need the port.
type qpAddress struct {
	num  ib.QPN
	port ib.PortNum
}

func addressOf(num ib.QPN, port ib.PortNum) qpAddress {
	if num > ib.QP1 {
		port = 0
	}
	return qpAddress{num: num, port: port}
}

// New makes an adapter, and makes it the node's Endpoint.
func New(node *fabric.Node, ids *IDAllocator) *Adapter {
	a := &Adapter{
		Node: node, Limits: FullLimits(), net: node.Net, ids: ids,
		qps: map[qpAddress]*QP{}, keys: map[KeySlot]*keyEntry{},
		hwCounters: make([]ib.HWCounters, 1+len(node.EndPorts())), description: node.Description,
	}
	a.agent = sma.New(node, a.deliver, func(port *fabric.Port) { a.raise(ib.EventReregister, port) })
	node.Endpoint = a
	ids.adapters = append(ids.adapters, a)
	if ids.qps == nil {
		ids.qps = map[ib.QPN]*QP{}
	}
	a.removeWaits = a.net.Causes.AddSource(a.waits)
	return a
}

// Discard has the fabric forget an adapter that has left it for good.
func (a *Adapter) Discard() {
	a.removeWaits()
	a.ids.adapters = slices.DeleteFunc(a.ids.adapters, func(other *Adapter) bool { return other == a })
}

func (a *Adapter) String() string { return a.Node.Name }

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

// QP returns an RC, UC or UD QP, or nil if there is none of that number.
func (a *Adapter) QP(num ib.QPN) *QP { return a.qps[qpAddress{num: num}] }

// SetDescription changes the NodeDescription, and tells the subnet manager.
func (a *Adapter) SetDescription(description string) {
	a.Node.Description = description
	a.agent.DescriptionChanged()
}

// RestoreDescription undoes SetDescription, for an adapter that is off.
func (a *Adapter) RestoreDescription() { a.Node.Description = a.description }

// PortChanged implements fabric.Endpoint. It raises the traps and the events that the change calls
// for.
func (a *Adapter) PortChanged(port *fabric.Port, old fabric.Settings) {
	a.agent.PortChanged(port, old)
	now := port.Settings()
	for _, change := range []struct {
		happened bool
		event    ib.EventType
	}{
		{now.LID != old.LID || now.LMC != old.LMC, ib.EventLIDChange},
		{now.SMLID != old.SMLID, ib.EventSMChange},
		{now.Prefix != old.Prefix || now.GIDVersion != old.GIDVersion, ib.EventGIDChange},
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

// LinkFailing implements fabric.Endpoint.
func (a *Adapter) LinkFailing(port *fabric.Port, trap wire.Trap) { a.agent.LinkFailing(port, trap) }

// Receive implements fabric.Endpoint. It hands a packet to an agent or a QP.
func (a *Adapter) Receive(in *fabric.Port, p *fabric.Packet) {
	switch {
	case (p.DestQP == ib.QP0) != (p.VL == wire.ManagementVL):
		in.Dropf(p, "QP0 and VL 15 go only together")
	case p.DestQP == ib.QP0:
		a.agent.Receive(in, p)
	case p.ToGroup():
		a.deliverToGroup(in, p)
	case p.DestQP == ib.QP1:
		if !a.answerGSI(in.End(), p) {
			a.deliver(in, p)
		}
	default:
		a.deliver(in, p)
	}
}

// deliver hands a packet to the QP that it is addressed to.
func (a *Adapter) deliver(in *fabric.Port, p *fabric.Packet) {
	port := in.End()
	if qp := a.qps[addressOf(p.DestQP, port.Num)]; qp != nil {
		qp.receive(port, p)
	} else if p.DestQP <= ib.QP1 {
		in.Dropf(p, "%s", whyNoManagementQP(port, p))
	} else if other := a.ids.qps[p.DestQP]; other != nil {
		in.Dropf(p, "%v has no such QP; that is one of %v, and a QP is reached only at its own port's address",
			a, other.adapter)
	} else {
		in.Dropf(p, "%v has no such QP; the number is wrong, or the QP has been destroyed", a)
	}
}

// whyNoManagementQP says why nothing takes a packet for QP0 or QP1. Every port has those, so their
// numbers are never wrong.
func whyNoManagementQP(port *fabric.Port, p *fabric.Packet) string {
	switch {
	case p.DestQP == ib.QP1:
		return "no management agent on that port takes such a MAD"
	case p.SLID == p.DLID && p.DLID == port.Settings().SMLID:
		return "the port has its own LID as its subnet manager's, and no manager runs there any more; " +
			"the next one to sweep it corrects that"
	}
	return "it is for a subnet manager, and none runs on that port"
}
