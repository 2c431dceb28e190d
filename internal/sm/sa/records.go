package sa

// This file has the records that describe the fabric as it was found.

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// listByLID serves the records that start with an end port's LID, and reports whether the attribute
// is one of those.
func (q *query) listByLID(attr wire.Attribute) bool {
	var addRecords func(end *subnet.Port)
	switch attr {
	case wire.AttrNodeRecord:
		addRecords = q.nodeRecord
	case wire.AttrPortInfoRecord:
		caps := q.takeCapabilityMask()
		addRecords = func(end *subnet.Port) { q.portRecords(end, caps) }
	case wire.AttrPKeyRecord:
		addRecords = q.pkeyRecords
	case wire.AttrSLToVLRecord:
		addRecords = q.slToVLRecords
	case wire.AttrArbitrationRecord:
		addRecords = q.arbitrationRecords
	case wire.AttrGUIDInfoRecord:
		addRecords = q.guidRecord
	case wire.AttrSwitchInfoRecord:
		addRecords = q.switchRecord
	case wire.AttrLFTRecord:
		addRecords = q.lftRecords
	case wire.AttrMFTRecord:
		addRecords = q.mftRecords
	default:
		return false
	}
	ends := q.subnet.EndPorts
	if q.mask.Has(wire.ByLID) {
		// Any of a port's LIDs will do, so this component is not compared bit by bit.
		q.mask &^= wire.ByLID
		lid := ib.LID(binary.BigEndian.Uint16(q.template))
		ends = []*subnet.Port{q.subnet.PortByLID(lid)}
	}
	for _, p := range ends {
		if p != nil && q.maySee(p) {
			addRecords(p)
		}
	}
	return true
}

// maySee reports whether the requester may learn of an end port.
func (q *query) maySee(p *subnet.Port) bool { return q.trusted || q.requester.SharesPartition(p) }

// portsOf returns the ports that an end port's LID stands for.
func portsOf(end *subnet.Port) []*subnet.Port {
	if end.Node.Switch != nil {
		return end.Node.Ports
	}
	return []*subnet.Port{end}
}

func (q *query) nodeRecord(p *subnet.Port) {
	r := wire.NodeRecord{LID: p.LID(), NodeInfo: p.Node.Info, Description: p.Node.Description}
	r.PortGUID = p.GUID
	r.LocalPort = p.Num
	q.addIfMatching(&r)
}

// takeCapabilityMask returns the capabilities that a query of PortInfoRecords asks for. A port may
// have others too, so it takes that component out of the mask.
func (q *query) takeCapabilityMask() ib.PortCaps {
	if !q.mask.Has(wire.PortRecordCaps) {
		return 0
	}
	q.mask &^= wire.PortRecordCaps
	return wire.Unpack[wire.PortInfoRecord](q.template).Info.Caps
}

func (q *query) portRecords(end *subnet.Port, caps ib.PortCaps) {
	for _, p := range portsOf(end) {
		r := wire.PortInfoRecord{LID: p.LID(), Port: p.Num, Info: p.Info}
		if !q.trusted {
			r.Info.MKey = 0
		}
		if r.Info.Caps&caps == caps {
			q.addIfMatching(&r)
		}
	}
}

func (q *query) pkeyRecords(end *subnet.Port) {
	for _, p := range portsOf(end) {
		for first := 0; first < len(p.PKeys); first += wire.PKeyBlock {
			r := wire.TableRecord{LID: p.LID(), Index: uint16(first / wire.PKeyBlock), Port: p.Num}
			for i, key := range p.PKeys[first:min(len(p.PKeys), first+wire.PKeyBlock)] {
				r.Block.SetWord(i, uint16(key))
			}
			q.addIfMatching(&r)
		}
	}
}

func (q *query) guidRecord(p *subnet.Port) {
	q.addIfMatching(&wire.GUIDInfoRecord{LID: p.LID(), GUIDs: [8]ib.GUID{p.GUID}})
}

func (q *query) switchRecord(p *subnet.Port) {
	if p.Node.Switch != nil {
		q.addIfMatching(&wire.SwitchInfoRecord{LID: p.LID(), Info: p.Node.SwitchInfo})
	}
}

func (q *query) lftRecords(p *subnet.Port) {
	if p.Node.Switch == nil {
		return
	}
	for first := 0; first < len(p.Node.LFT); first += wire.LinearBlock {
		q.addIfMatching(&wire.TableRecord{
			LID:   p.LID(),
			Index: uint16(first / wire.LinearBlock),
			Block: wire.Block(p.Node.LFT[first:]),
		})
	}
}

func (q *query) mftRecords(p *subnet.Port) {
	if p.Node.Switch == nil {
		return
	}
	ids := slices.SortedFunc(maps.Keys(p.Node.MFT), func(a, b subnet.MFTBlockID) int {
		return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Position, b.Position))
	})
	for _, id := range ids {
		q.addIfMatching(&wire.MFTRecord{
			LID:      p.LID(),
			Position: id.Position,
			Index:    id.Index,
			Block:    p.Node.MFT[id],
		})
	}
}

func (q *query) listLinks() {
	// Any of a port's LIDs will do, so those of the template are replaced by base LIDs.
	want := wire.Unpack[wire.LinkRecord](q.template)
	for _, lid := range []*ib.LID{&want.From, &want.To} {
		if p := q.subnet.PortByLID(*lid); p != nil {
			*lid = p.LID()
		}
	}
	wire.Pack(q.template, &want)
	for _, n := range q.subnet.Nodes {
		for p := range n.KnownPorts() {
			if far := p.Peer; far != nil && q.maySee(p.EndPort()) && q.maySee(far.EndPort()) {
				q.addIfMatching(&wire.LinkRecord{
					From: p.LID(), FromPort: p.Num,
					To: far.LID(), ToPort: far.Num,
				})
			}
		}
	}
}
