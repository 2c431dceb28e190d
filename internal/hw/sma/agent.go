// Package sma is a node's subnet management agent (IBA 14.3), which lets a subnet manager read and
// write the node's ports and tables, and sends it traps. It also has the subnet management
// interface, which steers directed-route SMPs as drivers/infiniband/core/smi.c does in Linux.
//
// An SMP enters at Send or Receive in route.go, reaches dispatch at its destination, and is answered
// by serve. Everything here needs the fabric's Loop held.
package sma

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Agent is the subnet management agent of one node.
type Agent struct {
	node       *fabric.Node
	deliver    func(in *fabric.Port, p *fabric.Packet)
	reregister func(port *fabric.Port)

	tuning   []wire.PortTuning // by port number: the fields of PortInfo that are stored and have no effect
	mkeys    []mkeyState       // by port number, as far as there are end ports
	lifetime ib.Timeout        // SwitchInfo's LifeTimeValue, which is stored and has no effect
	traps    map[trapKey]*trap
	lastTID  wire.TID
	spare    *smpBuffer // saves allocating
}

// New returns a node's agent. It calls deliver with the SMPs that are for a subnet manager on QP0,
// and reregister when a manager sets ClientReregister on a port.
func New(
	node *fabric.Node, deliver func(in *fabric.Port, p *fabric.Packet), reregister func(*fabric.Port),
) *Agent {
	return &Agent{
		node: node, deliver: deliver, reregister: reregister,
		tuning: make([]wire.PortTuning, 1+len(node.Ports())),
		mkeys:  make([]mkeyState, 1+len(node.EndPorts())),
	}
}

// dispatch takes an SMP that has reached its destination. The agent answers it, or QP0 gets it.
func (a *Agent) dispatch(in *fabric.Port, p smpPacket) {
	m, end := p.smp.MAD(), in.End()
	switch m.Method() {
	case wire.MethodRepress:
		if a.checkMKey(end, p) {
			a.repress(end, m)
		}
	case wire.MethodGet, wire.MethodSet:
		if !a.checkMKey(end, p) {
			return
		}
		if m.Attribute() == wire.AttrSMInfo && end.Caps()&ib.CapIsSM != 0 {
			a.deliver(in, p.Packet)
		} else {
			a.respond(in, p)
		}
	default:
		a.deliver(in, p.Packet)
	}
}

// respond serves a Get or a Set, and sends its packet back as the response.
func (a *Agent) respond(in *fabric.Port, p smpPacket) {
	end := in.End()
	p.smp.MAD().Answer(a.serve(in, p.smp))
	// To the link layer the response is a new packet.
	*p.Packet = fabric.Packet{Headers: p.Headers, Payload: p.Payload, MTU: p.MTU}
	p.DLID = p.SLID
	p.SLID = end.LID(0)
	a.send(end, p)
}

// request is a Get or a Set. Its handler leaves the attribute's value in data.
type request struct {
	*Agent
	in       *fabric.Port // the port that it came by
	mad      *wire.MAD
	set      bool
	key      ib.MKey
	modifier uint32
	data     *wire.Block
}

// serve carries out a Get or a Set, and leaves the attribute's value in the SMP.
func (a *Agent) serve(in *fabric.Port, smp *wire.SMP) wire.Status {
	m := smp.MAD()
	r := request{
		Agent: a, in: in, mad: m,
		set: m.Method() == wire.MethodSet, key: smp.MKey(), modifier: m.Modifier(), data: smp.Data(),
	}
	sw := a.node.Switch
	switch attr := m.Attribute(); {
	case m.ClassVersion() != 1:
		return r.refuse(wire.StatusBadVersion, "its class version must be 1")
	case attr == wire.AttrNodeDescription && !r.set:
		*r.data = wire.Block{}
		copy(r.data[:], a.node.Description)
		return wire.StatusOK
	case attr == wire.AttrNodeInfo && !r.set:
		return r.nodeInfo()
	case attr == wire.AttrPortInfo:
		return r.portInfo()
	case attr == wire.AttrFDR10Info:
		return r.fdr10Info()
	case attr == wire.AttrGUIDInfo:
		return r.guidInfo()
	case attr == wire.AttrPKeyTable:
		return r.pkeyTable()
	case attr == wire.AttrSLToVLTable:
		return r.slToVLTable()
	case attr == wire.AttrVLArbitrationTable:
		return r.arbitrationTable()
	case attr == wire.AttrSwitchInfo && sw != nil:
		return r.switchInfo(sw)
	case attr == wire.AttrLFT && sw != nil:
		return r.linearTable(sw)
	case attr == wire.AttrMFT && sw != nil:
		return r.multicastTable(sw)
	}
	return r.refuse(wire.StatusBadAttribute, "%s", whyNotServed(m.Attribute()))
}

// whyNotServed says why serve has no handler for an attribute.
func whyNotServed(attr wire.Attribute) string {
	switch attr {
	case wire.AttrNodeDescription, wire.AttrNodeInfo:
		return "that attribute cannot be set"
	case wire.AttrSwitchInfo, wire.AttrLFT, wire.AttrMFT:
		return "only a switch has that attribute"
	case wire.AttrSMInfo:
		return "no subnet manager runs on that port"
	default:
		return "its subnet management agent does not implement that attribute"
	}
}

// refuse records why the request gets a status, and returns that.
func (r request) refuse(status wire.Status, format string, args ...any) wire.Status {
	r.node.Net.Causes.Addf("%v refused %s: %s", r.in.End(), r.mad.Describe(), fmt.Sprintf(format, args...))
	return status
}

// badValue refuses a request because of one of its fields, or its modifier.
func (r request) badValue(format string, args ...any) wire.Status {
	return r.refuse(wire.StatusBadValue, format, args...)
}

func (r request) noSuchPort(num uint32) wire.Status {
	return r.badValue("its modifier names port %d, and the node's last is %d", num, r.node.NumPorts())
}

// port returns the port that a request names, or nil. Number 0 means a switch's port 0, or the
// port of an adapter that the request came by.
func (r request) port(num uint32) *fabric.Port {
	switch {
	case num > uint32(r.node.NumPorts()):
		return nil
	case num == 0:
		return r.in.End()
	}
	return r.node.Port(ib.PortNum(num))
}

// answer puts an attribute's value in the response.
func (r request) answer(value wire.Record) wire.Status {
	*r.data = wire.Block{}
	wire.Pack(r.data[:], value)
	return wire.StatusOK
}

// constant serves an attribute that can be set only to the value that it has.
func (r request) constant(value wire.Block, rule string) wire.Status {
	asked := *r.data
	*r.data = value
	if r.set && asked != value {
		return r.badValue("%s", rule)
	}
	return wire.StatusOK
}

func (r request) nodeInfo() wire.Status {
	node := r.node
	return r.answer(&wire.NodeInfo{
		Type: node.Type, Ports: node.NumPorts(), LocalPort: r.in.Num, Model: node.Model,
		SystemGUID: node.SystemGUID, NodeGUID: node.GUID, PortGUID: r.in.End().GUID,
		PartitionCap: fabric.PKeyTableSize,
	})
}

// guidInfo serves the GUID table, which holds the port's own GUID and accepts no aliases.
func (r request) guidInfo() wire.Status {
	if r.modifier != 0 {
		return r.badValue("the GUID table has only block 0, not %d", r.modifier)
	}
	var table wire.Block
	guid := r.in.End().GUID.Bytes()
	copy(table[:], guid[:])
	copy(r.data[:], guid[:]) // the first GUID is read-only, so a Set's is ignored
	return r.constant(table, "a port takes no alias GUIDs")
}
