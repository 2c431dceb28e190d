package sma

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// pkeyTable serves a block of a P_Key table. The modifier's low half is the block, and on a switch
// its high half is the port.
func (r request) pkeyTable() wire.Status {
	port := r.in.End()
	size := fabric.PKeyTableSize
	if num := r.modifier >> 16; r.node.Switch != nil && num != 0 {
		port = r.port(num)
		if port == nil {
			return r.noSuchPort(num)
		}
		size = fabric.SwitchPKeys
	}
	first := int(r.modifier&0xffff) * wire.PKeyBlock
	if first >= size {
		return r.badValue("block %d is past the end of a table of %d keys", first/wire.PKeyBlock, size)
	}
	var old fabric.PKeyTable
	for i := range old {
		old[i] = port.PKey(uint16(i))
	}
	table := old
	for i := range wire.PKeyBlock {
		if r.set {
			table[first+i] = ib.PKey(r.data.Word(i))
		}
		r.data.SetWord(i, uint16(table[first+i]))
	}
	if table != old {
		s := port.Settings()
		s.PKeys = new(table)
		port.Configure(s)
	}
	return wire.StatusOK
}

func (r request) switchInfo(sw *fabric.Switch) wire.Status {
	if r.set {
		info := wire.Unpack[wire.SwitchInfo](r.data[:])
		if info.LinearTop > ib.MaxUnicastLID {
			return r.badValue("LinearFDBTop must be a unicast LID, not %d", info.LinearTop)
		}
		sw.SetTop(info.LinearTop)
		sw.MulticastTop = info.MulticastTop
		r.lifetime = info.Lifetime
		if info.StateChanged { // writing a one clears it
			sw.StateChanged = false
		}
	}
	return r.answer(&wire.SwitchInfo{
		LinearCap: uint16(ib.MaxUnicastLID) + 1, MulticastCap: fabric.MulticastCap,
		PartitionCap: fabric.SwitchPKeys, LinearTop: sw.Top(), MulticastTop: sw.MulticastTop,
		Lifetime: r.lifetime, StateChanged: sw.StateChanged,
		EnforcesIn: true, EnforcesOut: true, EnhancedPort0: !r.node.BasePort0,
		OptimizedSLToVL: 1,
	})
}

// linearTable serves a block of a switch's linear forwarding table.
func (r request) linearTable(sw *fabric.Switch) wire.Status {
	if r.modifier > uint32(ib.MaxUnicastLID)/wire.LinearBlock {
		return r.badValue("block %d is past the last unicast LID", r.modifier)
	}
	first := ib.LID(r.modifier * wire.LinearBlock)
	if r.set {
		var ports [wire.LinearBlock]ib.PortNum
		for i, port := range r.data {
			ports[i] = ib.PortNum(port)
		}
		sw.SetRoutes(first, ports[:])
	}
	for i := range r.data {
		r.data[i] = uint8(sw.Route(first + ib.LID(i)))
	}
	return wire.StatusOK
}

// multicastTable serves a block of a switch's multicast forwarding table. The modifier also has a
// position, which says whose bits of each port mask the block holds.
func (r request) multicastTable(sw *fabric.Switch) wire.Status {
	const portsPerPosition = 16
	position := r.modifier >> 28
	block := r.modifier & 0x1ff
	if block >= fabric.MulticastCap/wire.MulticastBlock {
		return r.badValue("block %d is past the end of a table of %d groups", block, fabric.MulticastCap)
	}
	if position > uint32(r.node.NumPorts())/portsPerPosition {
		return r.badValue("position %d is past the last of the switch's %d ports", position, r.node.NumPorts())
	}
	for i := range wire.MulticastBlock {
		lid := ib.FirstMulticastLID + ib.LID(block)*wire.MulticastBlock + ib.LID(i)
		ports := sw.Group(lid)
		if r.set {
			ports[position] = r.data.Word(i)
			sw.SetGroup(lid, ports)
		}
		r.data.SetWord(i, ports[position])
	}
	return wire.StatusOK
}
