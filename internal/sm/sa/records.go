package sa

// This file has the records that describe the fabric as it was found.

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// listByLID serves the records that start with an end port's LID.
func (q *query) listByLID(attr wire.Attribute) bool {
	records := map[wire.Attribute]func(*subnet.Port){
		wire.AttrNodeRecord: q.nodeRecord, wire.AttrPortRecord: q.portRecords(), wire.AttrPKeyRecord: q.pkeyRecords,
		wire.AttrGUIDRecord: q.guidRecord, wire.AttrSwitchRecord: q.switchRecord,
		wire.AttrLinearTableRecord: q.linearRecords, wire.AttrMulticastTableRecord: q.multicastRecords,
	}[attr]
	if records == nil {
		return false
	}
	ends := q.subnet.Ends
	if q.chosen.Has(wire.ByLID) { // any of a port's LIDs will do
		q.chosen &^= wire.ByLID
		ends = []*subnet.Port{q.subnet.At(ib.LID((*wire.Block)(q.template).Word(0)))}
	}
	if attr == wire.AttrPortRecord {
		q.chosen &^= wire.PortRecordCaps
	}
	for _, p := range ends {
		if p != nil && q.sees(p) {
			records(p)
		}
	}
	return true
}

// sees reports whether the asker may know of an end port.
func (q *query) sees(p *subnet.Port) bool { return q.trusted || q.from.Meets(p) }

// portsOf returns the ports that an end port's LID stands for.
func portsOf(end *subnet.Port) []*subnet.Port {
	if end.Node.Switch != nil {
		return end.Node.Ports
	}
	return []*subnet.Port{end}
}

func (q *query) nodeRecord(p *subnet.Port) {
	r := wire.NodeRecord{LID: p.LID(), NodeInfo: p.Node.Info, Description: p.Node.Description}
	r.PortGUID, r.LocalPort = p.GUID, p.Num
	q.offer(&r)
}

func (q *query) portRecords() func(*subnet.Port) {
	var caps ib.PortCaps
	if q.chosen.Has(wire.PortRecordCaps) {
		caps = wire.Unpack[wire.PortRecord](q.template).Info.Caps
	}
	return func(end *subnet.Port) {
		for _, p := range portsOf(end) {
			r := wire.PortRecord{LID: p.LID(), Port: p.Num, Info: p.Info}
			if !q.trusted {
				r.Info.MKey = 0
			}
			if r.Info.Caps&caps == caps {
				q.offer(&r)
			}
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
			q.offer(&r)
		}
	}
}

func (q *query) guidRecord(p *subnet.Port) {
	q.offer(&wire.GUIDRecord{LID: p.LID(), GUIDs: [8]ib.GUID{p.GUID}})
}

func (q *query) switchRecord(p *subnet.Port) {
	if p.Node.Switch != nil {
		q.offer(&wire.SwitchRecord{LID: p.LID(), Info: p.Node.SwitchInfo})
	}
}

func (q *query) linearRecords(p *subnet.Port) {
	for first := 0; p.Node.Switch != nil && first < len(p.Node.Linear); first += wire.LinearBlock {
		q.offer(&wire.TableRecord{LID: p.LID(), Index: uint16(first / wire.LinearBlock), Block: wire.Block(p.Node.Linear[first:])})
	}
}

func (q *query) multicastRecords(p *subnet.Port) {
	if p.Node.Switch == nil {
		return
	}
	for _, at := range slices.SortedFunc(maps.Keys(p.Node.Multicast), func(a, b subnet.MulticastBlock) int {
		return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Position, b.Position))
	}) {
		q.offer(&wire.MulticastTableRecord{LID: p.LID(), Position: at.Position, Index: at.Index, Block: p.Node.Multicast[at]})
	}
}

func (q *query) listLinks() {
	// Any of a port's LIDs will do.
	want := wire.Unpack[wire.LinkRecord](q.template)
	for _, lid := range []*ib.LID{&want.From, &want.To} {
		if p := q.subnet.At(*lid); p != nil {
			*lid = p.LID()
		}
	}
	wire.Pack(q.template, &want)
	for _, n := range q.subnet.Nodes {
		for p := range n.Known() {
			if far := p.Peer; far != nil && q.sees(p.End()) && q.sees(far.End()) {
				q.offer(&wire.LinkRecord{From: p.LID(), FromPort: p.Num, To: far.LID(), ToPort: far.Num})
			}
		}
	}
}
