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

// portsPerPosition is how many ports one entry of an MFT block has bits for.
const portsPerPosition = 16

// mftBlocks holds some blocks of one switch's MFT.
type mftBlocks = map[subnet.MFTBlockID]wire.Block

// updateGroups routes the groups that have changed, and then lets the SA answer the joins and
// leaves that changed them.
func (m *Manager) updateGroups() {
	var changed map[ib.LID]bool
	var callbacks []func()
	var master bool
	m.net.Do(func() {
		changed, m.changedGroups = m.changedGroups, map[ib.LID]bool{}
		callbacks, m.afterMFTs = m.afterMFTs, nil
		master = m.IsMaster()
	})
	if master && m.last != nil {
		if err := m.writeGroups(m.last, changed); err != nil {
			m.finishSweep(err)
		}
	}
	m.net.Do(func() {
		for _, callback := range callbacks {
			callback()
		}
	})
}

// writeGroups writes the MFT entries of some groups or, given nil, of all. It goes on after an
// error, and returns the first.
func (m *Manager) writeGroups(s *subnet.Subnet, only map[ib.LID]bool) (firstErr error) {
	var groups []subnet.Group
	var top ib.LID
	m.net.Do(func() { groups, top = m.admin.Groups(only) })
	trees := make([]map[*subnet.Node]*fabric.PortSet, len(groups))
	for i, g := range groups {
		trees[i] = multicastTree(s, g)
	}
	for _, n := range s.Switches {
		blocks := mftBlocks{}
		for i, g := range groups {
			setMFTEntry(blocks, n, g.LID, trees[i][n])
		}
		err := m.writeMFT(n, blocks, top)
		firstErr = cmp.Or(firstErr, err)
	}
	return firstErr
}

// setMFTEntry sets the ports of a multicast LID, which may be nil for none, in the blocks that are
// to be written to a switch. A block that is not there yet starts as the switch has it.
func setMFTEntry(blocks mftBlocks, n *subnet.Node, lid ib.LID, ports *fabric.PortSet) {
	if ports == nil {
		ports = new(fabric.PortSet)
	}
	entry := int(lid - ib.FirstMulticastLID)
	for position := range (len(n.Ports) + portsPerPosition - 1) / portsPerPosition {
		id := subnet.MFTBlockID{
			Index:    uint16(entry / wire.MulticastBlock),
			Position: uint8(position),
		}
		block, seen := blocks[id]
		if !seen {
			block = n.MFT[id]
		}
		block.SetWord(entry%wire.MulticastBlock, ports[position])
		blocks[id] = block
	}
}

// mftModifier returns the attribute modifier that addresses an MFT block.
func mftModifier(id subnet.MFTBlockID) uint32 { return uint32(id.Position)<<28 | uint32(id.Index) }

// writeMFT writes those of the blocks that differ from what a switch has, and its MulticastFDBTop.
func (m *Manager) writeMFT(n *subnet.Node, blocks mftBlocks, top ib.LID) error {
	ids := slices.SortedFunc(maps.Keys(blocks), func(a, b subnet.MFTBlockID) int {
		return cmp.Compare(mftModifier(a), mftModifier(b))
	})
	for _, id := range ids {
		block := blocks[id]
		if old, known := n.MFT[id]; known && old == block {
			continue
		}
		err := m.set(n.Ports[0], wire.AttrMFT, mftModifier(id), &block)
		m.net.Do(func() {
			if n.MFT == nil {
				n.MFT = mftBlocks{}
			}
			n.MFT[id] = block
			if err != nil {
				n.TablesUnknown = true
			}
		})
		if err != nil {
			return err
		}
	}
	if n.SwitchInfo.MulticastTop == top {
		return nil
	}
	info := n.SwitchInfo
	info.MulticastTop = top
	if err := m.set(n.Ports[0], wire.AttrSwitchInfo, 0, &info); err != nil {
		return err
	}
	m.net.Do(func() { n.SwitchInfo = info })
	return nil
}

// multicastTree returns the ports that a group's packets leave each switch by. Every group's tree
// is a part of one spanning tree whose links lead up to its root, so that its packets too never
// go up after they have gone down.
func multicastTree(s *subnet.Subnet, g subnet.Group) map[*subnet.Node]*fabric.PortSet {
	ports := map[*subnet.Node]*fabric.PortSet{}
	receiversBelow := map[*subnet.Node]int{}
	receivers := 0
	for guid, state := range g.Members {
		member := s.ByGUID[guid]
		if member == nil || member.Peer == nil || member.Peer.Node.Switch == nil {
			continue
		}
		if state.Receives() {
			receivers++
		}
		// Climb to the root. On each switch, down is the port that leads to the member.
		for down := member.Peer; down != nil; down = parentPort(down.Node) {
			n := down.Node
			if ports[n] == nil {
				ports[n] = new(fabric.PortSet)
			}
			if state.Receives() {
				ports[n].Add(down.Num)
				receiversBelow[n]++
			}
		}
	}
	// Packets go up from a switch only if there are receivers elsewhere.
	for n, set := range ports {
		if receiversBelow[n] < receivers && n.Upstream != nil {
			set.Add(n.Upstream.Num)
		}
	}
	return ports
}

// parentPort returns the port that leads to a switch from its parent in the spanning tree, or nil
// for the root.
func parentPort(n *subnet.Node) *subnet.Port {
	if n.Upstream == nil {
		return nil
	}
	return n.Upstream.Peer
}
