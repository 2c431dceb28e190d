package wire

import "github.com/verbena-ib/verbena/internal/ib"

// The performance management attributes (IBA 16.1), and their offset in a MAD.
const (
	AttrPortCounters         Attribute = 0x12
	AttrRcvErrorDetails      Attribute = 0x15
	AttrXmitDiscardDetails   Attribute = 0x16
	AttrPortCountersExtended Attribute = 0x1d
	CountersAt                         = 64
)

// AllPorts is the PortSelect that asks for the sums over all of a node's ports.
const AllPorts ib.PortNum = 255

// CounterSet is the set of counters that a Set resets: CounterSelect and CounterSelect2, with the
// bits renumbered by ib.Counter.
type CounterSet uint32

// Has reports whether a counter is in the set.
func (s CounterSet) Has(c ib.Counter) bool { return s>>c&1 != 0 }

// PortCounters is the attribute of a port's counters, in fields of 4 to 32 bits that saturate.
type PortCounters struct {
	Port   ib.PortNum
	Select CounterSet
	Values ib.Counters
}

// PortCountersExtended is the attribute of a port's counters in fields of 64 bits.
type PortCountersExtended PortCounters

// RcvErrorDetails is PortRcvErrorDetails, which has the reasons for receive and relay errors.
type RcvErrorDetails PortCounters

// XmitDiscardDetails is PortXmitDiscardDetails, which has the reasons for discards.
type XmitDiscardDetails PortCounters

// selection codes a CounterSelect field, which has a bit for each of the given counters, from the
// lowest bit up.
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

// counters codes the given counters, each in a field that saturates at its width.
func counters(c *coder, values *ib.Counters, bits int, which ...ib.Counter) {
	limit := ^uint64(0) >> (64 - bits)
	for _, i := range which {
		v := c.number(min(values[i], limit), bits)
		if c.mode == unpacking {
			values[i] = v
		}
	}
}

// errorCounters returns the error counters in the order that both attributes select them in,
// followed by the given ones.
func errorCounters(then ...ib.Counter) []ib.Counter {
	return append([]ib.Counter{
		ib.SymbolErrors, ib.LinkRecoveries, ib.LinkDowned, ib.ReceiveErrors, ib.RemoteErrors,
		ib.RelayErrors, ib.SendDiscards, ib.SendConstraintErrors, ib.ReceiveConstraintErrors,
		ib.IntegrityErrors, ib.BufferOverruns, ib.VL15Dropped,
	}, then...)
}

func (p *PortCounters) layout(c *coder) {
	c.reserved(8)
	field(c, &p.Port, 8)
	p.Select.selection(c, 16,
		errorCounters(ib.SentWords, ib.ReceivedWords, ib.SentPackets, ib.ReceivedPackets)...)
	counters(c, &p.Values, 16, ib.SymbolErrors)
	counters(c, &p.Values, 8, ib.LinkRecoveries, ib.LinkDowned)
	counters(c, &p.Values, 16, ib.ReceiveErrors, ib.RemoteErrors, ib.RelayErrors, ib.SendDiscards)
	counters(c, &p.Values, 8, ib.SendConstraintErrors, ib.ReceiveConstraintErrors)
	p.Select.selection(c, 8, ib.SendWaits)
	counters(c, &p.Values, 4, ib.IntegrityErrors, ib.BufferOverruns)
	c.reserved(16)
	counters(c, &p.Values, 16, ib.VL15Dropped)
	counters(c, &p.Values, 32,
		ib.SentWords, ib.ReceivedWords, ib.SentPackets, ib.ReceivedPackets, ib.SendWaits)
}

func (p *PortCountersExtended) layout(c *coder) {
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

func (p *RcvErrorDetails) layout(c *coder) {
	(*PortCounters)(p).details(c, ib.LocalPhysicalErrors, ib.MalformedPackets, ib.OverrunErrors,
		ib.DLIDMappingErrors, ib.VLMappingErrors, ib.LoopingErrors)
}

func (p *XmitDiscardDetails) layout(c *coder) {
	(*PortCounters)(p).details(c,
		ib.InactiveDiscards, ib.NeighborMTUDiscards, ib.LifetimeDiscards, ib.HeadOfQueueDiscards)
}

// details codes an attribute that has the given counters in fields of 16 bits.
func (p *PortCounters) details(c *coder, which ...ib.Counter) {
	c.reserved(8)
	field(c, &p.Port, 8)
	p.Select.selection(c, 16, which...)
	counters(c, &p.Values, 16, which...)
}
