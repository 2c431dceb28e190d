package sma

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// transit is a packet that holds its own SMP.
type transit struct {
	fabric.Packet
	smp    wire.SMP
	buffer mem.Buffer
	span   [1]mem.Span
}

// load makes the transit a packet with the given headers.
func (t *transit) load(h *wire.Headers) *fabric.Packet {
	t.buffer.B = t.smp[:]
	t.span[0] = mem.Span{Space: &t.buffer, Len: wire.MADSize}
	t.Packet = fabric.Packet{Headers: *h, Payload: mem.Of(t.span[:]), MTU: ib.MTU256, SMP: &t.smp}
	return &t.Packet
}

// take hands on a packet as one whose SMP may be changed, or drops it.
func (a *Agent) take(at *fabric.Port, p *fabric.Packet, next func(*Agent, *fabric.Port, *fabric.Packet)) {
	if p.SMP != nil {
		next(a, at, p)
		return
	}
	if p.Payload.Len() != wire.MADSize {
		at.Dropf(p, "an SMP has %d bytes, not %d", wire.MADSize, p.Payload.Len())
		return
	}
	t := a.spare
	if a.spare = nil; t == nil {
		t = new(transit)
	}
	own := t.load(&p.Headers)
	if p.Unreadable = p.Payload.Read(own.SMP[:]); p.Unreadable != nil {
		return
	}
	switch m, err := wire.ParseMAD(own.SMP[:]); {
	case err != nil:
		at.Dropf(p, "%v", err)
	case !m.Class().IsSMP():
		at.Dropf(p, "class %#x does not belong on QP0", uint8(m.Class()))
	case m.Class() == wire.ClassDirected && own.SMP.HopCount() > wire.MaxHops:
		at.Dropf(p, "a directed route has at most %d hops", wire.MaxHops)
	default:
		next(a, at, own)
	}
	a.spare = t
}

// A directed route may begin and end with parts that go by LID (IBA 14.2.2).
// In the direction of travel, ends returns the hop pointers and the LIDs of the
// two. A permissive LID means that there is no such part.
func ends(smp *wire.SMP) (first, last int, before, after ib.LID) {
	if smp.Returning() {
		return smp.HopCount() + 1, 0, smp.DirectedDLID(), smp.DirectedSLID()
	}
	return 0, smp.HopCount() + 1, smp.DirectedSLID(), smp.DirectedDLID()
}

// Send sends an SMP that was posted on an end port's QP0.
func (a *Agent) Send(from *fabric.Port, p *fabric.Packet) { a.take(from, p, (*Agent).send) }

func (a *Agent) send(from *fabric.Port, p *fabric.Packet) {
	switch first, _, before, _ := ends(p.SMP); {
	case p.SMP.MAD().Class() != wire.ClassDirected:
		from.Send(p)
	case p.SMP.HopPointer() != first:
		from.Dropf(p, "this directed route must start with its hop pointer at %d, not %d", first, p.SMP.HopPointer())
	case before != ib.PermissiveLID && p.DLID != ib.PermissiveLID:
		from.Send(p)
	default:
		a.step(from, p)
	}
}

// Receive takes an SMP that arrived by a port.
func (a *Agent) Receive(in *fabric.Port, p *fabric.Packet) { a.take(in, p, (*Agent).receive) }

func (a *Agent) receive(in *fabric.Port, p *fabric.Packet) {
	smp := p.SMP
	first, last, before, after := ends(smp)
	switch hop := smp.HopPointer(); {
	case smp.MAD().Class() != wire.ClassDirected, hop == last && after != ib.PermissiveLID:
		a.arrive(in, p)
	case hop == first && before != ib.PermissiveLID:
		a.step(in, p)
	case hop < 1 || hop > smp.HopCount():
		in.Dropf(p, "on its way, a directed route's hop pointer must be from 1 to its hop count of %d, not %d",
			smp.HopCount(), hop)
	case a.node.Switch == nil && (hop != last-1 && hop != last+1 || after != ib.PermissiveLID):
		in.Dropf(p, "an adapter does not forward SMPs")
	default:
		if !smp.Returning() {
			smp.SetInPort(hop, in.Num)
		}
		a.step(in, p)
	}
}

// step moves a directed-route SMP one hop on from the port where it is.
func (a *Agent) step(at *fabric.Port, p *fabric.Packet) {
	smp := p.SMP
	hop, portOf := smp.HopPointer()+1, smp.OutPort
	if smp.Returning() {
		hop, portOf = smp.HopPointer()-1, smp.InPort
	}
	smp.SetHopPointer(hop)
	p.SLID, p.DLID = ib.PermissiveLID, ib.PermissiveLID
	switch _, last, _, after := ends(smp); {
	case hop == last && after == ib.PermissiveLID:
		a.arrive(at, p)
	case hop == last:
		p.SLID, p.DLID = at.End().LID(0), after
		at.End().Send(p)
	default:
		a.leave(at, portOf(hop), p)
	}
}

// leave sends a directed-route SMP out by the port that its route names.
func (a *Agent) leave(at *fabric.Port, num ib.PortNum, p *fabric.Packet) {
	switch out := a.node.Port(num); {
	case out == nil || num == 0:
		at.Dropf(p, "a directed route cannot leave by port %d, as the node's cables are on ports 1 to %d",
			num, a.node.NumPorts())
	case a.node.Switch == nil && out != at:
		at.Dropf(p,
			"a directed route cannot leave by port %d, as an adapter sends an SMP only by the port that it is on", num)
	default:
		out.Transmit(p)
	}
}
