package sm

import (
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Policy returns the partitions that the manager configures.
func (m *Manager) Policy() partition.Policy { return m.policy }

// SetPolicy replaces the partitions, and schedules the sweep that applies them.
func (m *Manager) SetPolicy(p partition.Policy) {
	m.policy = p
	m.Sweep()
}

// pkeysOf returns the P_Keys that the policy gives an end port.
func (s *sweep) pkeysOf(end *subnet.Port) []ib.PKey {
	return s.partitions.Keys(partition.Port{
		GUID:    end.GUID,
		Type:    end.Node.Info.Type,
		Manages: end == s.EndPorts[0],
	})
}

// assignPKeys writes an end port's P_Key table. QPs name their keys by index, so a key stays where
// it is, and the slot of one that has gone is reused only when the table is full.
func (s *sweep) assignPKeys(p *subnet.Port) {
	keys := s.pkeysOf(p)
	if old := s.previous(p); old != nil {
		p.PKeySlots = slices.Clone(old.PKeySlots)
	}
	// The exception is index 0, for which the policy chooses the partition.
	first := keys[0].Partition()
	if len(p.PKeySlots) > 0 && p.PKeySlots[0] != first {
		if i := slices.Index(p.PKeySlots, first); i >= 0 {
			p.PKeySlots[i] = 0
		}
		p.PKeySlots[0] = first
	}

	table := make([]ib.PKey, len(p.PKeySlots))
	var added []ib.PKey
	for _, key := range keys {
		if i := slices.Index(p.PKeySlots, key.Partition()); i >= 0 {
			table[i] = key
		} else {
			added = append(added, key)
		}
	}
	capacity := int(p.Node.Info.PartitionCap)
	for _, key := range added {
		free := slices.Index(table, 0)
		switch {
		case len(table) < capacity:
			table = append(table, key)
			p.PKeySlots = append(p.PKeySlots, key.Partition())
		case free >= 0:
			table[free] = key
			p.PKeySlots[free] = key.Partition()
		default:
			s.explain("leaves a port out of a partition: port %v has no room for P_Key %v, "+
				"as its table has %d entries", p.GUID, key, capacity)
		}
	}
	s.writePKeyTable(p, table)
}

// enforcePartitions has a switch's external port pass only the P_Keys of the adapter behind it,
// unless its table has no room for all of them. It reports whether the port's PortInfo has
// changed.
func (s *sweep) enforcePartitions(p *subnet.Port) (changed bool) {
	if p.Peer == nil || p.Peer.Node.Switch != nil {
		return false
	}
	var wanted bool
	if !s.partitions.IsOpen() {
		keys := s.pkeysOf(p.Peer)
		room := int(p.Node.SwitchInfo.PartitionCap)
		wanted = len(keys) <= room
		if wanted {
			s.writePKeyTable(p, keys)
		} else {
			s.explain("has no switch enforce the partitions of port %v: "+
				"it is in %d, and a switch's port holds %d P_Keys", p.Peer.GUID, len(keys), room)
		}
	}
	changed = p.Info.EnforceIn != wanted || p.Info.EnforceOut != wanted
	p.Info.EnforceIn = wanted
	p.Info.EnforceOut = wanted
	return changed
}

// writePKeyTable writes a port's P_Key table, as far as it may differ from what the port holds.
func (s *sweep) writePKeyTable(p *subnet.Port, keys []ib.PKey) {
	entries := int(p.Node.Info.PartitionCap)
	var portBits uint32 // of the attribute modifier
	if p != p.EndPort() {
		entries = int(p.Node.SwitchInfo.PartitionCap)
		portBits = uint32(p.Num) << 16
	}
	if old := s.previousIfOurs(p); old != nil && old.PKeys != nil {
		entries = max(len(keys), len(old.PKeys))
		if slices.Equal(keys, old.PKeys) {
			entries = 0
		}
	}
	for first := 0; first < entries; first += wire.PKeyBlock {
		var block wire.Block
		for i := first; i < min(len(keys), first+wire.PKeyBlock); i++ {
			block.SetWord(i-first, uint16(keys[i]))
		}
		modifier := portBits | uint32(first/wire.PKeyBlock)
		if err := s.set(p, wire.AttrPKeyTable, modifier, &block); err != nil {
			s.ok(fmt.Errorf("write the P_Keys: %w", err))
			return
		}
	}
	p.PKeys = keys
}
