package fabric

// This file has virtual lanes (IBA 7.6): a port's tables, and the choice of a packet's VL at each
// hop. arbiter.go shares a slow link among the lanes.

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// ArbitrationCap is the number of entries in each of a port's two arbitration tables.
const ArbitrationCap = 8

// ArbitrationTable lists the turns that VLs of one priority take.
type ArbitrationTable [ArbitrationCap]wire.ArbitrationEntry

// Arbitration is a port's VLArbitrationTable.
type Arbitration struct{ Low, High ArbitrationTable }

// laneTables holds what has been written to a port's tables. Nil stands for a default table.
type laneTables struct {
	slToVL      []*wire.SLToVLTable // by the number of the input port; an adapter's has only entry 0
	arbitration *Arbitration
}

// VLCap returns the data VLs that the port supports. Those that it operates are in its settings.
func (p *Port) VLCap() wire.DataVLs {
	if p.IsEthernet() {
		return wire.OneVL
	}
	return wire.EightVLs
}

// operates reports whether vl is one of the port's operational data VLs.
func (p *Port) operates(vl wire.VL) bool { return vl <= p.settings.VLs.Last() }

// LaneFor returns the VL on which the port sends a data packet of an SL that has come into its node
// by in, which is nil for the node's own. The packet is dropped if that VL is 15, or is not
// operational.
//
// Until a table is written, the SLs are spread over the operational VLs in turn.
func (p *Port) LaneFor(in *Port, sl ib.SL) (vl wire.VL, dropped bool) {
	if p.lanes == nil {
		return wire.VL(sl) & p.settings.VLs.Last(), false
	}
	return p.writtenLaneFor(in, sl)
}

func (p *Port) writtenLaneFor(in *Port, sl ib.SL) (vl wire.VL, dropped bool) {
	vl = wire.VL(sl) & p.settings.VLs.Last()
	if tables := p.lanes.slToVL; tables != nil && tables[p.inputIndex(in)] != nil {
		vl = tables[p.inputIndex(in)][sl&ib.MaxSL]
	}
	return vl, !p.operates(vl)
}

// inputIndex returns which of the port's SL-to-VL tables is for packets that have come by in.
func (p *Port) inputIndex(in *Port) ib.PortNum {
	if in == nil || p.Node.Switch == nil {
		return 0
	}
	return in.Num
}

// SLToVL returns the table by which the port sends the packets that have come by in.
func (p *Port) SLToVL(in *Port) (table wire.SLToVLTable) {
	for sl := range table {
		table[sl], _ = p.LaneFor(in, ib.SL(sl))
	}
	return table
}

// SetSLToVL writes that table. A change revokes every grant.
func (p *Port) SetSLToVL(in *Port, table wire.SLToVLTable) {
	if table != p.SLToVL(in) {
		p.Node.Net.RevokeGrants()
	}
	lanes := p.writableLanes()
	if lanes.slToVL == nil {
		inputs := 1
		if p.Node.Switch != nil {
			inputs = len(p.Node.ports)
		}
		lanes.slToVL = make([]*wire.SLToVLTable, inputs)
	}
	lanes.slToVL[p.inputIndex(in)] = &table
}

// Arbitration returns the port's arbitration tables. Until they are written, all VLs have low
// priority and the same weight.
func (p *Port) Arbitration() (a Arbitration) {
	if p.lanes != nil && p.lanes.arbitration != nil {
		return *p.lanes.arbitration
	}
	const weight = 64 // a packet of the largest MTU
	for i := range a.Low {
		a.Low[i] = wire.ArbitrationEntry{VL: wire.VL(i), Weight: weight}
	}
	return a
}

// SetArbitration writes the port's arbitration tables. Grants stay, since none crosses a slow link.
func (p *Port) SetArbitration(a Arbitration) { p.writableLanes().arbitration = &a }

func (p *Port) writableLanes() *laneTables {
	if p.lanes == nil {
		p.lanes = new(laneTables)
	}
	return p.lanes
}

// transmitOnLane is Transmit for a packet that has come by in, or is the node's own, and still needs
// its VL for the port's link.
func (p *Port) transmitOnLane(in *Port, pkt *Packet) {
	if p.assignLane(in, pkt) {
		p.Transmit(pkt)
	}
}

// assignLane sets the VL of a packet that has come by in, or is the node's own, and is to leave by
// the port. It reports false if it has dropped the packet instead.
func (p *Port) assignLane(in *Port, pkt *Packet) bool {
	if pkt.isManagement() {
		return true
	}
	vl, dropped := p.LaneFor(in, pkt.SL)
	if dropped {
		p.dropUnmapped(in, pkt, vl)
		return false
	}
	pkt.VL = vl
	return true
}

// dropUnmapped drops a packet whose SL the port maps to a VL that cannot carry it. A switch counts
// that at the port that the packet came by, and an adapter at the one that it was to leave by.
func (p *Port) dropUnmapped(in *Port, pkt *Packet, vl wire.VL) {
	rule := "which means to discard it"
	if vl != wire.ManagementVL {
		rule = "and " + p.describeOperationalVLs()
	}
	if in == nil {
		p.counters[ib.SendDiscards] += uint64(pkt.Count())
		p.Dropf(pkt, "the port's SL-to-VL table maps SL %d to VL %d, %s", pkt.SL, vl, rule)
		return
	}
	in.countError(ib.VLMappingErrors, pkt.Count())
	in.Dropf(pkt, "the switch's SL-to-VL table from port %d to port %d maps SL %d to VL %d, %s",
		in.Num, p.Num, pkt.SL, vl, rule)
}

// dropForLane drops a packet that has arrived on a VL that the port does not operate.
func (p *Port) dropForLane(pkt *Packet) {
	p.countError(ib.MalformedPackets, pkt.Count())
	p.Dropf(pkt, "it came on VL %d, and %s", pkt.VL, p.describeOperationalVLs())
}

func (p *Port) describeOperationalVLs() string {
	if p.settings.VLs == wire.OneVL {
		return fmt.Sprintf("%v operates only VL 0", p)
	}
	return fmt.Sprintf("%v operates only VLs 0 to %d", p, p.settings.VLs.Last())
}
