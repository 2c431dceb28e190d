package fabric

// This file counts a port's data by service level. SMPs have no SL, and are left out.

import (
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Direction is one of the two ways in which data passes a port.
type Direction uint8

// The directions, whose counters by SL are PortXmitDataSL and PortRcvDataSL.
const (
	Sent Direction = iota
	Received
	numDirections
)

// slCounters holds a port's counters by SL.
type slCounters [numDirections]wire.WordsBySL

// DataBySL returns the port's counters by SL, including the traffic that has gone under grants.
func (p *Port) DataBySL(d Direction) wire.WordsBySL {
	p.Node.Net.CountGrants()
	if p.bySL == nil {
		return wire.WordsBySL{}
	}
	return p.bySL[d]
}

// ResetDataBySL zeroes the counters of some SLs.
func (p *Port) ResetDataBySL(d Direction, which wire.SLSet) {
	p.Node.Net.CountGrants()
	if p.bySL == nil {
		return
	}
	for sl := range ib.MaxSL + 1 {
		if which.Has(sl) {
			p.bySL[d][sl] = 0
		}
	}
}

// SetDataBySL gives the counter of an SL a value, from which it counts on.
func (p *Port) SetDataBySL(d Direction, sl ib.SL, words uint64) {
	p.ResetDataBySL(d, 1<<sl)
	p.countBySL(d, sl, Traffic{Words: words})
}

// countPacketBySL counts traffic under the SL of a packet.
func (p *Port) countPacketBySL(d Direction, pkt *Packet, t Traffic) {
	if !pkt.isManagement() {
		p.countBySL(d, pkt.SL, t)
	}
}

func (p *Port) countBySL(d Direction, sl ib.SL, t Traffic) {
	if p.bySL == nil {
		p.bySL = new(slCounters)
	}
	p.bySL[d][sl&ib.MaxSL] += t.Words
}
