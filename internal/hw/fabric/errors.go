package fabric

// This file has the errors of the link layer (IBA 7.12.2): what a port counts for the packets that
// a faulty cable harms, and the thresholds at which it reports them.

import (
	"encoding/binary"
	"math"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Thresholds are the fields of PortInfo that say how many errors a port tolerates.
type Thresholds struct {
	// PhysErrors is LocalPhyErrors: by how many the damaged packets may outnumber the whole ones.
	PhysErrors uint8
	// Overruns is OverrunErrors: how many packets in a row may overrun the receive buffer.
	Overruns uint8
}

// defaultThreshold is what a port starts with. It is also what opensm writes.
const defaultThreshold = 8

// errorRuns holds the counts that a port compares with its Thresholds.
type errorRuns struct{ physical, overruns uint8 }

// countError adds to an error counter, and to the total that it is a detail of, if there is one.
func (p *Port) countError(c ib.Counter, packets int) {
	p.counters[c] += uint64(packets)
	if total, isDetail := c.Total(); isDetail {
		p.counters[total] += uint64(packets)
	}
}

// countPhysicalError counts a packet that the cable has damaged or destroyed on its way to the port.
func (p *Port) countPhysicalError() {
	if p.settings.State == ib.PortDown {
		return
	}
	p.countError(ib.SymbolErrors, 1)
	p.countError(ib.LocalPhysicalErrors, 1)
	p.runs.physical++
	if p.runs.physical > p.Thresholds.PhysErrors {
		p.recoverFrom(ib.IntegrityErrors, wire.TrapLinkIntegrity)
	}
}

// countOverrun counts a packet for which the port had no buffer.
func (p *Port) countOverrun() {
	p.countError(ib.OverrunErrors, 1)
	p.runs.overruns++
	if p.runs.overruns > p.Thresholds.Overruns {
		p.recoverFrom(ib.BufferOverruns, wire.TrapBufferOverrun)
	}
}

// countWhole notes that a packet has crossed a faulty cable unharmed.
func (p *Port) countWhole() {
	p.runs.physical -= min(p.runs.physical, 1)
	p.runs.overruns = 0
}

// recoverFrom counts and reports that a threshold has been exceeded. The link recovers without going
// down. Ethernet has no such thresholds.
func (p *Port) recoverFrom(counter ib.Counter, trap wire.Trap) {
	p.runs = errorRuns{}
	if p.IsEthernet() {
		return
	}
	p.countError(counter, 1)
	p.countError(ib.LinkRecoveries, 1)
	p.Node.Endpoint.LinkFailing(p, trap)
}

// checkFlowControl has a switch's port report a link that is up, and brings it no flow control
// packets, as it loses everything.
func (p *Port) checkFlowControl() {
	isWatched := p.Node.Switch != nil && !p.IsEthernet() && p.settings.State != ib.PortDown
	if isWatched && p.peer.Impairment().Loss == 1 {
		p.Node.Endpoint.LinkFailing(p, wire.TrapFlowControl)
	}
}

// chanceOfDamage returns the probability that the link flips a bit in a frame of some bytes.
func (i Impairment) chanceOfDamage(size int) float64 {
	byBitErrors := -math.Expm1(float64(8*size) * math.Log1p(-i.BitErrorRate))
	return i.Corrupt + (1-i.Corrupt)*byBitErrors
}

// dropDamaged counts a frame that has failed its CRCs. A switch cuts through: it has begun to relay a
// unicast packet before it sees them, and can only end it with the bad packet delimiter (EBP). So the
// ports that receive it further on count a remote error.
func (p *Port) dropDamaged(frame []byte, why error) {
	p.countPhysicalError()
	p.Node.Net.Causes.Addf("%v dropped a damaged packet: %v", p, why)
	if p.IsEthernet() || p.settings.State != ib.PortActive {
		return
	}
	const dlidAt = 2
	dlid := ib.LID(binary.BigEndian.Uint16(frame[dlidAt:]))
	in := p
	for hops := 0; hops < MaxSwitches && in.Node.Switch != nil; hops++ {
		out := in.Node.Switch.egress(dlid)
		if out == nil || out == in || out.Num == 0 || out.settings.State != ib.PortActive {
			return
		}
		in = out.peer
		in.countError(ib.RemoteErrors, 1)
	}
}

// receiveWhole hands the far port a packet that has kept its CRCs, unless it overruns that port's
// buffer. VL 15 has a buffer of its own, without credits to get wrong.
func (l *impairedLink) receiveWhole(p *Packet) {
	if !p.isManagement() && l.to.canReceive(p.VL) && l.happens(l.Overrun) {
		l.to.countOverrun()
		l.to.Dropf(p, "it overran the port's buffer, as the link's impairment asks")
		return
	}
	l.to.countWhole()
	l.to.arrive(p)
}
