package sm

import (
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Policy returns the partitions.
func (m *Manager) Policy() partition.Policy { return m.policy }

// SetPolicy replaces the partitions, with the next sweep.
func (m *Manager) SetPolicy(p partition.Policy) {
	m.policy = p
	m.Sweep()
}

// IsMaster reports whether the manager is in charge.
func (m *Manager) IsMaster() bool { return m.state == wire.SMMaster }

func (s *sweep) pkeysOf(end *subnet.Port) []ib.PKey {
	return s.partitions.Keys(partition.Port{GUID: end.GUID, Type: end.Node.Info.Type, Manages: end == s.EndPorts[0]})
}

// assignPKeys writes an end port's table. QPs name their keys by index, so a key
// stays where it is, and the place of one that has gone is given to another last.
func (s *sweep) assignPKeys(p *subnet.Port) {
	keys, size := s.pkeysOf(p), int(p.Node.Info.PartitionCap)
	if old := s.previous(p); old != nil {
		p.PKeySlots = slices.Clone(old.PKeySlots)
	}
	if len(p.PKeySlots) > 0 && p.PKeySlots[0] != keys[0].Partition() {
		if i := slices.Index(p.PKeySlots, keys[0].Partition()); i >= 0 {
			p.PKeySlots[i] = 0
		}
		p.PKeySlots[0] = keys[0].Partition()
	}
	table := make([]ib.PKey, len(p.PKeySlots))
	var homeless []ib.PKey
	for _, key := range keys {
		if i := slices.Index(p.PKeySlots, key.Partition()); i >= 0 {
			table[i] = key
		} else {
			homeless = append(homeless, key)
		}
	}
	for _, key := range homeless {
		switch free := slices.Index(table, 0); {
		case len(table) < size:
			table, p.PKeySlots = append(table, key), append(p.PKeySlots, key.Partition())
		case free >= 0:
			table[free], p.PKeySlots[free] = key, key.Partition()
		default:
			s.explain("leaves a port out of a partition: port %v has no room for P_Key %v, as its table has %d entries",
				p.GUID, key, size)
		}
	}
	s.writePKeyTable(p, table)
}

// enforcePartitions has a switch's port let through only what the adapter behind it may send
// and receive, unless it has no room for all of the keys. It reports whether the
// port's settings have changed.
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
	p.Info.EnforceIn, p.Info.EnforceOut = wanted, wanted
	return changed
}

// writePKeyTable gives a port a P_Key table.
func (s *sweep) writePKeyTable(p *subnet.Port, keys []ib.PKey) {
	size, modifier := int(p.Node.Info.PartitionCap), uint32(0)
	if p != p.EndPort() {
		size, modifier = int(p.Node.SwitchInfo.PartitionCap), uint32(p.Num)<<16
	}
	if old := s.previousIfOurs(p); old != nil && old.PKeys != nil {
		if size = max(len(keys), len(old.PKeys)); slices.Equal(keys, old.PKeys) {
			size = 0
		}
	}
	for first := 0; first < size; first += wire.PKeyBlock {
		var block wire.Block
		for i := first; i < min(len(keys), first+wire.PKeyBlock); i++ {
			block.SetWord(i-first, uint16(keys[i]))
		}
		if err := s.set(p, wire.AttrPKeyTable, modifier|uint32(first/wire.PKeyBlock), &block); err != nil {
			s.ok(fmt.Errorf("write the P_Keys: %w", err))
			return
		}
	}
	p.PKeys = keys
}
