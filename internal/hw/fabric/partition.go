package fabric

// This file has P_Key tables, and their enforcement by the ports of switches.

import (
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// PKeyTable holds the keys of the partitions that a port is in.
type PKeyTable [PKeyTableSize]ib.PKey

// PKey returns an entry of the P_Key table.
func (p *Port) PKey(index uint16) ib.PKey {
	switch {
	case p.settings.PKeys != nil:
		return p.settings.PKeys[index]
	case index == 0:
		return ib.DefaultPKey
	}
	return 0
}

// PKeyIndex finds a partition in the P_Key table. It prefers a full member's key to a limited one.
func (p *Port) PKeyIndex(partition ib.PKey) (index uint16, found bool) {
	if partition.Partition() == 0 {
		return 0, false // that marks an empty entry
	}
	for i := range uint16(PKeyTableSize) {
		key := p.PKey(i)
		if key.Partition() != partition.Partition() {
			continue
		}
		if key == key.Full() {
			return i, true
		}
		if !found {
			index, found = i, true
		}
	}
	return index, found
}

// admitsInbound reports whether a packet with the key may enter by the port. The port must be in
// the partition, and a limited member may not pass for a full one.
func (p *Port) admitsInbound(key ib.PKey) bool {
	if !p.settings.EnforceIn {
		return true
	}
	i, found := p.PKeyIndex(key)
	return found && p.PKey(i) >= key // full membership is the top bit
}

// admitsOutbound reports whether a packet with the key may leave by the port. The rule that two
// limited members cannot talk is left to the receiver.
func (p *Port) admitsOutbound(key ib.PKey) bool {
	if !p.settings.EnforceOut {
		return true
	}
	_, found := p.PKeyIndex(key)
	return found
}

// dropForPKey drops a packet that the port does not admit, counts it and reports the violation.
func (p *Port) dropForPKey(pkt *Packet, counter ib.Counter) {
	p.counters[counter] += uint64(pkt.Count())
	if _, member := p.PKeyIndex(pkt.PKey); member {
		p.Dropf(pkt, "the switch enforces partitions, and a limited member may not send P_Key %v", pkt.PKey)
	} else {
		p.Dropf(pkt, "the switch enforces partitions, and the port does not have P_Key %v", pkt.PKey)
	}
	p.Node.Endpoint.Violated(p, pkt, wire.TrapBadSwitchPKey)
}
