package fabric

import (
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Traffic is an amount of packets, as port counters measure it.
type Traffic struct {
	Packets uint64
	Words   uint64 // four bytes each, from the LRH, or on Ethernet the IP header, to the ICRC
}

// Plus returns the sum of two amounts.
func (t Traffic) Plus(more Traffic) Traffic {
	return Traffic{Packets: t.Packets + more.Packets, Words: t.Words + more.Words}
}

// Beyond returns by how much the traffic exceeds an earlier amount, or zero if it does not.
func (t Traffic) Beyond(earlier Traffic) Traffic {
	return Traffic{
		Packets: t.Packets - min(t.Packets, earlier.Packets),
		Words:   t.Words - min(t.Words, earlier.Words),
	}
}

// TrafficOf returns what the ports count for a burst that has the given headers and payload length.
func TrafficOf(h *wire.Headers, mtu ib.MTU, length int) Traffic {
	packets := mtu.Packets(length)
	bytes := wire.Padded(length)
	if packets == 1 {
		bytes += h.Overhead(h.Op)
	} else {
		first := h.Overhead(h.Op.Part(true, false))
		middle := h.Overhead(h.Op.Part(false, false))
		last := h.Overhead(h.Op.Part(false, true))
		bytes += first + (packets-2)*middle + last
	}
	return Traffic{Packets: uint64(packets), Words: uint64(bytes / 4)}
}

func (p *Packet) traffic() Traffic {
	if p.frame != nil {
		return Traffic{Packets: 1, Words: uint64(wire.Padded(len(p.frame)-wire.EthernetHeaderSize) / 4)}
	}
	return TrafficOf(&p.Headers, p.MTU, p.Payload.Len())
}

// Counters returns the port's counters, including the traffic that has gone under grants.
func (p *Port) Counters() ib.Counters {
	p.Node.Net.CountGrants()
	return p.CountedSoFar()
}

// CountedSoFar returns the counters as of the network's last CountGrants. It is for reading
// many ports at once.
func (p *Port) CountedSoFar() ib.Counters {
	p.countBitErrors()
	values := p.counters
	if p.presets != nil {
		values.Add(p.presets)
	}
	return values
}

// LifetimeWords returns the data that the port has ever sent and received, as of the network's last
// CountGrants. Unlike its counters, these are never reset.
func (p *Port) LifetimeWords() (sent, received uint64) {
	return p.clearedSent + p.counters[ib.SentWords], p.clearedReceived + p.counters[ib.ReceivedWords]
}

func (p *Port) clearCounter(c ib.Counter) {
	switch c {
	case ib.SentWords:
		p.clearedSent += p.counters[c]
	case ib.ReceivedWords:
		p.clearedReceived += p.counters[c]
	case ib.SymbolErrors:
		p.countBitErrors()
	default:
	}
	p.counters[c] = 0
	if p.presets != nil {
		p.presets[c] = 0
	}
}

// ResetCounters zeroes some of the counters.
func (p *Port) ResetCounters(which wire.CounterSet) {
	p.Node.Net.CountGrants()
	for c := range ib.NumCounters {
		if which.Has(c) {
			p.clearCounter(c)
		}
	}
}

// SetCounter gives a counter a value, from which it counts on.
func (p *Port) SetCounter(c ib.Counter, value uint64) {
	p.Node.Net.CountGrants()
	p.clearCounter(c)
	if value == 0 {
		return
	}
	if p.presets == nil {
		p.presets = new(ib.Counters)
	}
	p.presets[c] = value
}

func (p *Port) countSent(t Traffic, isMulticast bool) {
	p.counters[ib.SentWords] += t.Words
	p.counters[ib.SentPackets] += t.Packets
	if isMulticast {
		p.counters[ib.SentMulticast] += t.Packets
	} else {
		p.counters[ib.SentUnicast] += t.Packets
	}
}

func (p *Port) countReceived(t Traffic, isMulticast bool) {
	p.counters[ib.ReceivedWords] += t.Words
	p.counters[ib.ReceivedPackets] += t.Packets
	if isMulticast {
		p.counters[ib.ReceivedMulticast] += t.Packets
	} else {
		p.counters[ib.ReceivedUnicast] += t.Packets
	}
}

// recountAsDiscarded corrects the counters for a packet that Transmit counted as sent, and that
// then found no room on the link.
func (p *Port) recountAsDiscarded(pkt *Packet) {
	t := pkt.traffic()
	correction := Traffic{Packets: -t.Packets, Words: -t.Words}
	p.countSent(correction, pkt.isMulticast())
	p.countPacketBySL(Sent, pkt, correction)
	p.countError(ib.HeadOfQueueDiscards, int(t.Packets))
}
