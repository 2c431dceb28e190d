// Package sma is a node's subnet management agent, and the interface that steers
// directed-route SMPs (IBA 14.2.2). Everything here needs the fabric's Loop held.
package sma

import (
	"github.com/verbena-ib/verbena/internal/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Deliver hands a packet to the QP0 of the node that it reached by a port.
type Deliver func(in *fabric.Port, p *fabric.Packet)

// Agent is one node's agent.
type Agent struct {
	// Deliver takes the SMPs that are for a subnet manager and not for the agent.
	Deliver Deliver
}

// transit is an SMP at a node. The packet's payload is the SMP itself.
type transit struct {
	fabric.Packet
	smp    wire.SMP
	buffer mem.Buffer
	span   [1]mem.Span
}

// take copies an SMP out of a packet, or drops the packet and returns nil.
func take(at *fabric.Port, p *fabric.Packet) *transit {
	t := &transit{Packet: *p}
	if p.Payload.Len() != wire.MADSize {
		at.Dropf(p, "an SMP has %d bytes, not %d", wire.MADSize, p.Payload.Len())
		return nil
	}
	if p.Unreadable = p.Payload.Read(t.smp[:]); p.Unreadable != nil {
		return nil
	}
	m, err := wire.ParseMAD(t.smp[:])
	switch {
	case err != nil:
		at.Dropf(p, "%v", err)
	case !m.Class().IsSMP():
		at.Dropf(p, "class %#x does not belong on QP0", uint8(m.Class()))
	case m.Class() == wire.ClassDirected && t.smp.HopCount() > wire.MaxHops:
		at.Dropf(p, "a directed route has at most %d hops", wire.MaxHops)
	case m.Class() == wire.ClassDirected && (t.smp.DirectedSLID() != ib.PermissiveLID || t.smp.DirectedDLID() != ib.PermissiveLID):
		at.Dropf(p, "routes that are only partly directed are not supported")
	default:
		t.buffer.B = t.smp[:]
		t.span[0] = mem.Span{Space: &t.buffer, Len: wire.MADSize}
		t.Payload = mem.Of(t.span[:])
		return t
	}
	return nil
}

// Send sends an SMP that was posted on an end port's QP0.
func (a Agent) Send(from *fabric.Port, p *fabric.Packet) {
	if t := take(from, p); t != nil {
		a.send(from, t)
	}
}

func (a Agent) send(from *fabric.Port, t *transit) {
	smp := &t.smp
	switch hop, count := smp.HopPointer(), smp.HopCount(); {
	case smp.MAD().Class() != wire.ClassDirected:
		from.Send(&t.Packet)
	case !smp.Returning() && hop == 0, smp.Returning() && hop == count+1:
		t.SLID, t.DLID = ib.PermissiveLID, ib.PermissiveLID
		a.step(from, t)
	default:
		from.Dropf(&t.Packet, "a directed route cannot start at hop %d of %d", hop, count)
	}
}

// Receive takes an SMP that arrived by a port.
func (a Agent) Receive(in *fabric.Port, p *fabric.Packet) {
	t := take(in, p)
	if t == nil {
		return
	}
	smp := &t.smp
	if smp.MAD().Class() != wire.ClassDirected {
		a.arrive(in, t)
		return
	}
	hop, count := smp.HopPointer(), smp.HopCount()
	passing := !smp.Returning() && hop < count || smp.Returning() && hop > 1
	switch {
	case hop < 1 || hop > count:
		in.Dropf(p, "a directed route has no hop %d of %d", hop, count)
	case passing && in.Node.Switch == nil:
		in.Dropf(p, "an adapter does not forward SMPs")
	default:
		if !smp.Returning() {
			smp.SetInPort(hop, in.Num)
		}
		a.step(in, t)
	}
}

// step moves a directed-route SMP one hop on from the port where it is.
func (a Agent) step(at *fabric.Port, t *transit) {
	smp := &t.smp
	hop, portOf := smp.HopPointer()+1, smp.OutPort
	if smp.Returning() {
		hop, portOf = smp.HopPointer()-1, smp.InPort
	}
	smp.SetHopPointer(hop)
	if hop < 1 || hop > smp.HopCount() {
		a.arrive(at, t)
		return
	}
	out := at.Node.Port(portOf(hop))
	if out == nil || out.Num == 0 || at.Node.Switch == nil && out != at {
		at.Dropf(&t.Packet, "a directed route cannot leave by port %d", portOf(hop))
		return
	}
	out.Transmit(&t.Packet)
}

// arrive ends an SMP's journey: the agent answers it, or QP0 gets it.
func (a Agent) arrive(in *fabric.Port, t *transit) {
	m := t.smp.MAD()
	if m.Method() != wire.MethodGet && m.Method() != wire.MethodSet {
		a.Deliver(in, &t.Packet)
		return
	}
	m.Answer(serve(in, &t.smp))
	from := in
	if in.Node.Switch != nil {
		from = in.Node.Port(0)
	}
	t.SLID, t.DLID = from.LID(0), t.SLID
	a.send(from, t)
}
