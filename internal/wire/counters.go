package wire

import "github.com/verbena-ib/verbena/internal/ib"

// The performance management attributes (IBA 16.1), which start at CountersAt.
const (
	AttrPortCounters     Attribute = 0x12
	AttrExtendedCounters Attribute = 0x1d
	CountersAt                     = 64
)

// AllPorts stands in place of a port's number, and asks for the sums over a node.
const AllPorts ib.PortNum = 255

// CounterSet chooses the counters that a Set resets.
type CounterSet uint32

// Has reports whether a counter is in the set.
func (s CounterSet) Has(c ib.Counter) bool { return s>>c&1 != 0 }

// PortCounters is a port's counters, in fields that stick at their maximum.
type PortCounters struct {
	Port   ib.PortNum
	Select CounterSet
	Values ib.Counters
}

// ExtendedCounters is a port's counters in 64 bits.
type ExtendedCounters PortCounters

// selection is a field that has a bit for each of some counters, from the lowest on.
func (s *CounterSet) selection(c *coder, bits int, counters ...ib.Counter) {
	var v uint64
	for i, counter := range counters {
		if s.Has(counter) {
			v |= 1 << i
		}
	}
	v = c.number(v, bits)
	for i, counter := range counters {
		*s |= CounterSet(v>>i&1) << counter
	}
}

func counters(c *coder, values *ib.Counters, bits int, which ...ib.Counter) {
	for _, i := range which {
		if v := c.number(min(values[i], ^uint64(0)>>(64-bits)), bits); c.mode == unpacking {
			values[i] = v
		}
	}
}

// errorCounters are in the order that both attributes select them in.
func errorCounters(then ...ib.Counter) []ib.Counter {
	return append([]ib.Counter{
		ib.SymbolErrors, ib.LinkRecoveries, ib.LinkDowned, ib.ReceiveErrors, ib.RemoteErrors, ib.RelayErrors,
		ib.SendDiscards, ib.SendConstraintErrors, ib.ReceiveConstraintErrors, ib.IntegrityErrors, ib.BufferOverruns, ib.VL15Dropped,
	}, then...)
}

func (p *PortCounters) layout(c *coder) {
	c.reserved(8)
	field(c, &p.Port, 8)
	p.Select.selection(c, 16, errorCounters(ib.SentWords, ib.ReceivedWords, ib.SentPackets, ib.ReceivedPackets)...)
	counters(c, &p.Values, 16, ib.SymbolErrors)
	counters(c, &p.Values, 8, ib.LinkRecoveries, ib.LinkDowned)
	counters(c, &p.Values, 16, ib.ReceiveErrors, ib.RemoteErrors, ib.RelayErrors, ib.SendDiscards)
	counters(c, &p.Values, 8, ib.SendConstraintErrors, ib.ReceiveConstraintErrors)
	p.Select.selection(c, 8, ib.SendWaits)
	counters(c, &p.Values, 4, ib.IntegrityErrors, ib.BufferOverruns)
	c.reserved(16)
	counters(c, &p.Values, 16, ib.VL15Dropped)
	counters(c, &p.Values, 32, ib.SentWords, ib.ReceivedWords, ib.SentPackets, ib.ReceivedPackets, ib.SendWaits)
}

func (p *ExtendedCounters) layout(c *coder) {
	traffic := []ib.Counter{
		ib.SentWords, ib.ReceivedWords, ib.SentPackets, ib.ReceivedPackets,
		ib.SentUnicast, ib.ReceivedUnicast, ib.SentMulticast, ib.ReceivedMulticast,
	}
	c.reserved(8)
	field(c, &p.Port, 8)
	p.Select.selection(c, 16, traffic...)
	p.Select.selection(c, 32, errorCounters(ib.SendWaits)...)
	counters(c, &p.Values, 64, traffic...)
	counters(c, &p.Values, 64, errorCounters(ib.SendWaits)...)
}
