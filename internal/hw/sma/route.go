package sma

// This file is the subnet management interface (IBA 14.2.2), which steers directed-route SMPs.

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// smpPacket is a packet whose payload is a well-formed SMP that may be changed in place. Each hop
// of a directed route changes it, and the agent at the end turns it into the response.
type smpPacket struct {
	*fabric.Packet
	smp *wire.SMP // the payload's bytes
}

// smpBuffer is the storage of an smpPacket.
type smpBuffer struct {
	packet  fabric.Packet
	smp     wire.SMP
	scratch mem.Scratch
}

// newPacket returns the buffer's packet with the given headers, for its SMP to be filled in.
func (b *smpBuffer) newPacket(h *wire.Headers) smpPacket {
	b.packet = fabric.Packet{Headers: *h, Payload: b.scratch.View(b.smp[:]), MTU: ib.MTU256}
	return smpPacket{Packet: &b.packet, smp: &b.smp}
}

// smpHandler is a method of Agent that takes an SMP at a port.
type smpHandler func(*Agent, *fabric.Port, smpPacket)

// Send sends an SMP that was posted on an end port's QP0.
func (a *Agent) Send(from *fabric.Port, p *fabric.Packet) { a.withSMP(from, p, (*Agent).send) }

// Receive takes an SMP that arrived by a port.
func (a *Agent) Receive(in *fabric.Port, p *fabric.Packet) { a.withSMP(in, p, (*Agent).receive) }

// withSMP passes a packet to handle, or drops it if it holds no SMP. A payload that may not be
// changed is copied first. The copy is writable, so the agents further on need not copy it again.
func (a *Agent) withSMP(at *fabric.Port, p *fabric.Packet, handle smpHandler) {
	if p.Payload.Len() != wire.MADSize {
		at.Dropf(p, "an SMP has %d bytes, not %d", wire.MADSize, p.Payload.Len())
		return
	}
	if bytes := p.Payload.Writable(); bytes != nil {
		if smp := (*wire.SMP)(bytes); checkSMP(at, p, smp) {
			handle(a, at, smpPacket{Packet: p, smp: smp})
		}
		return
	}
	buffer := a.spare
	a.spare = nil // handle may come back here
	if buffer == nil {
		buffer = new(smpBuffer)
	}
	copied := buffer.newPacket(&p.Headers)
	if p.Payload.Read(copied.smp[:]) == nil && checkSMP(at, p, copied.smp) {
		handle(a, at, copied)
	}
	a.spare = buffer
}

// checkSMP reports whether an SMP is well formed, and drops its packet if not.
func checkSMP(at *fabric.Port, p *fabric.Packet, smp *wire.SMP) bool {
	m, err := wire.ParseMAD(smp[:])
	switch {
	case err != nil:
		at.Dropf(p, "%v", err)
	case !m.Class().IsSMP():
		at.Dropf(p, "class %#x does not belong on QP0", uint8(m.Class()))
	case m.Class() == wire.ClassDirected && smp.HopCount() > wire.MaxHops:
		at.Dropf(p, "a directed route has at most %d hops", wire.MaxHops)
	default:
		return true
	}
	return false
}

// routeEnds are the two ends of a directed route, in the direction of travel. The route may be
// preceded and followed by parts that are routed by LID.
type routeEnds struct {
	firstHop, lastHop int    // the values of the hop pointer there
	source, dest      ib.LID // the outer ends of those parts; permissive if there is no such part
}

func endsOf(smp *wire.SMP) routeEnds {
	far := smp.HopCount() + 1
	if smp.Returning() {
		return routeEnds{firstHop: far, lastHop: 0, source: smp.DirectedDLID(), dest: smp.DirectedSLID()}
	}
	return routeEnds{firstHop: 0, lastHop: far, source: smp.DirectedSLID(), dest: smp.DirectedDLID()}
}

func (e routeEnds) startsByLID() bool { return e.source != ib.PermissiveLID }
func (e routeEnds) endsByLID() bool   { return e.dest != ib.PermissiveLID }

// isFinalNode reports whether an SMP that arrives with the hop pointer has no further to go.
func (e routeEnds) isFinalNode(hop int) bool {
	return (hop == e.lastHop-1 || hop == e.lastHop+1) && !e.endsByLID()
}

// send starts an SMP on its way from an end port.
func (a *Agent) send(from *fabric.Port, p smpPacket) {
	ends := endsOf(p.smp)
	switch {
	case p.smp.MAD().Class() != wire.ClassDirected:
		from.Send(p.Packet)
	case p.smp.HopPointer() != ends.firstHop:
		from.Dropf(p.Packet, "this directed route must start with its hop pointer at %d, not %d",
			ends.firstHop, p.smp.HopPointer())
	case ends.startsByLID() && p.DLID != ib.PermissiveLID:
		from.Send(p.Packet)
	default:
		a.nextHop(from, p)
	}
}

// receive handles an SMP that is for this node, and forwards one that is passing through.
func (a *Agent) receive(in *fabric.Port, p smpPacket) {
	smp := p.smp
	ends, hop := endsOf(smp), smp.HopPointer()
	switch {
	case smp.MAD().Class() != wire.ClassDirected, hop == ends.lastHop && ends.endsByLID():
		a.dispatch(in, p)
	case hop == ends.firstHop && ends.startsByLID():
		a.nextHop(in, p)
	case hop < 1 || hop > smp.HopCount():
		in.Dropf(p.Packet,
			"on its way, a directed route's hop pointer must be from 1 to its hop count of %d, not %d",
			smp.HopCount(), hop)
	case a.node.Switch == nil && !ends.isFinalNode(hop):
		in.Dropf(p.Packet, "an adapter does not forward SMPs")
	default:
		if !smp.Returning() {
			smp.SetInPort(hop, in.Num)
		}
		a.nextHop(in, p)
	}
}

// nextHop moves a directed-route SMP one hop on from the port where it is.
func (a *Agent) nextHop(at *fabric.Port, p smpPacket) {
	smp := p.smp
	hop := smp.HopPointer() + 1
	if smp.Returning() {
		hop = smp.HopPointer() - 1
	}
	smp.SetHopPointer(hop)
	p.SLID, p.DLID = ib.PermissiveLID, ib.PermissiveLID

	ends := endsOf(smp)
	switch {
	case hop == ends.lastHop && ends.endsByLID():
		p.SLID = at.End().LID(0)
		p.DLID = ends.dest
		at.End().Send(p.Packet)
	case hop == ends.lastHop:
		a.dispatch(at, p)
	case smp.Returning():
		a.transmit(at, smp.InPort(hop), p.Packet)
	default:
		a.transmit(at, smp.OutPort(hop), p.Packet)
	}
}

// transmit sends a directed-route SMP out by the port that its route names.
func (a *Agent) transmit(at *fabric.Port, num ib.PortNum, p *fabric.Packet) {
	switch out := a.node.Port(num); {
	case out == nil || num == 0:
		at.Dropf(p, "a directed route cannot leave by port %d, as the node's cables are on ports 1 to %d",
			num, a.node.NumPorts())
	case a.node.Switch == nil && out != at:
		at.Dropf(p, "a directed route cannot leave by port %d, "+
			"as an adapter sends an SMP only by the port that it is on", num)
	default:
		out.Transmit(p)
	}
}
