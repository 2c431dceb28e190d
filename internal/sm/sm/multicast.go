package sm

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// updateGroups writes the groups that have changed, and then lets the administrator answer.
func (m *Manager) updateGroups() {
	var changed map[ib.LID]bool
	var awaiting []func()
	var master bool
	m.net.Do(func() {
		changed, m.changedGroups = m.changedGroups, map[ib.LID]bool{}
		awaiting, m.afterMFTs, master = m.afterMFTs, nil, m.state == wire.SMMaster
	})
	if master && m.last != nil {
		if err := m.writeGroups(m.last, changed); err != nil {
			m.finishSweep(err)
		}
	}
	m.net.Do(func() {
		for _, then := range awaiting {
			then()
		}
	})
}

// writeGroups writes the trees of some groups or, given nil, of all.
func (m *Manager) writeGroups(s *subnet.Subnet, only map[ib.LID]bool) (err error) {
	var groups []subnet.Group
	var top ib.LID
	m.net.Do(func() { groups, top = m.admin.Groups(only) })
	trees := make([]map[*subnet.Node]*fabric.PortSet, len(groups))
	for i, g := range groups {
		trees[i] = multicastTree(s, g)
	}
	for _, n := range s.Switches {
		blocks := map[subnet.MFTBlockID]wire.Block{}
		for i, g := range groups {
			ports, index := cmp.Or(trees[i][n], new(fabric.PortSet)), int(g.LID-ib.FirstMulticastLID)
			for position := range (len(n.Ports) + 15) / 16 {
				at := subnet.MFTBlockID{Index: uint16(index / wire.MulticastBlock), Position: uint8(position)}
				block, seen := blocks[at]
				if !seen {
					block = n.MFT[at]
				}
				block.SetWord(index%wire.MulticastBlock, ports[position])
				blocks[at] = block
			}
		}
		err = cmp.Or(err, m.writeMFT(n, blocks, top))
	}
	return err
}

func (m *Manager) writeMFT(n *subnet.Node, blocks map[subnet.MFTBlockID]wire.Block, top ib.LID) error {
	modifier := func(at subnet.MFTBlockID) uint32 { return uint32(at.Position)<<28 | uint32(at.Index) }
	for _, at := range slices.SortedFunc(maps.Keys(blocks), func(a, b subnet.MFTBlockID) int { return cmp.Compare(modifier(a), modifier(b)) }) {
		block := blocks[at]
		if old, known := n.MFT[at]; known && old == block {
			continue
		}
		err := m.set(n.Ports[0], wire.AttrMulticastTable, modifier(at), &block)
		m.net.Do(func() {
			if n.MFT == nil {
				n.MFT = map[subnet.MFTBlockID]wire.Block{}
			}
			n.MFT[at], n.TablesUnknown = block, n.TablesUnknown || err != nil
		})
		if err != nil {
			return err
		}
	}
	if info := n.SwitchInfo; info.MulticastTop != top {
		info.MulticastTop = top
		if err := m.set(n.Ports[0], wire.AttrSwitchInfo, 0, &info); err != nil {
			return err
		}
		m.net.Do(func() { n.SwitchInfo = info })
	}
	return nil
}

// multicastTree returns the ports that a group's packets leave each switch by. All trees
// are parts of the one along which the switches were found.
func multicastTree(s *subnet.Subnet, g subnet.Group) map[*subnet.Node]*fabric.PortSet {
	ports, below, receivers := map[*subnet.Node]*fabric.PortSet{}, map[*subnet.Node]int{}, 0
	for guid, state := range g.Members {
		member := s.ByGUID[guid]
		if member == nil || member.Peer == nil || member.Peer.Node.Switch == nil {
			continue
		}
		if state.Receives() {
			receivers++
		}
		for down := member.Peer; down != nil; {
			n := down.Node
			if ports[n] == nil {
				ports[n] = new(fabric.PortSet)
			}
			if state.Receives() {
				ports[n].Add(down.Num)
				below[n]++
			}
			if down = nil; n.Upstream != nil {
				down = n.Upstream.Peer
			}
		}
	}
	for n, set := range ports {
		if below[n] < receivers && n.Upstream != nil {
			set.Add(n.Upstream.Num)
		}
	}
	return ports
}
