package topology

import (
	"cmp"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
)

// This file makes a fabric of a dump's records, once all lines have been read.

func (d *dumpParser) finish() (*Fabric, *Error) {
	d.sortRecords()
	used := usedAddresses{nodes: map[ib.GUID]int{}, ports: map[ib.GUID]int{}}
	var nodes []*Node
	for _, r := range d.records {
		d.completeNode(r)
		if d.err != nil {
			return nil, d.err
		}
		d.checkAddresses(r, &used)
		nodes = append(nodes, &r.Node)
	}
	f := new(Fabric)
	for _, r := range d.records {
		for _, p := range r.ports {
			if p != nil && p.peer != nil {
				d.addCable(f, p)
			}
		}
	}
	f.addNamedNodes(nodes)
	if len(f.Hosts) == 0 {
		d.failAt(d.records[0].line, "there is no adapter in this file, and a fabric needs one")
	}
	if d.err != nil {
		return nil, d.err
	}
	used.lids.findRepeats(f.Cables, d.dropLID)
	f.Warnings = d.warnings
	f.complete(func(g ib.GUID) bool { return used.nodes[g] != 0 || used.ports[g] != 0 })
	return f, nil
}

// sortRecords puts the node that the dump was taken on first, and the others in the file's order.
func (d *dumpParser) sortRecords() {
	slices.SortStableFunc(d.records, func(a, b *record) int { return cmp.Compare(a.line, b.line) })
	i := slices.IndexFunc(d.records, func(r *record) bool { return r.GUID == d.initiator })
	if d.initiator == 0 || i < 0 {
		return
	}
	r := d.records[i]
	d.records = slices.Delete(d.records, i, i+1)
	d.records = slices.Insert(d.records, 0, r)
	// A port without a cable has no line, so only the dump's heading gives a lone adapter's GUID.
	if r.declaredPorts == 1 && len(r.ports) == 0 {
		p := r.port(1)
		p.GUID = d.initiatorPort
		p.guidLine = r.line
	}
}

// completeNode fills in a record's Node.
func (d *dumpParser) completeNode(r *record) {
	last := len(r.ports) - 1
	switch {
	case r.Type == 0:
		d.failAt(r.line, "%q has no record, and its name does not tell what it is", r.id)
		return
	case r.declaredPorts != 0 && last > r.declaredPorts:
		d.failAt(r.ports[last].line, "%q has no port %d; line %d gives it %d",
			r.id, last, r.line, r.declaredPorts)
		return
	case r.declaredPorts == 0 && !r.fromPortList:
		d.warnf(r.line, "%q has no record, so it has only the ports that its peers name", r.id)
	}
	r.Description = ib.PlainDescription(cmp.Or(r.Description, r.peerDescription, r.id))
	r.Ports = make([]Port, max(r.declaredPorts, last))
	r.completePorts()
}

// completePorts fills in the Node's ports. One with no rate has its peer's, or else its node's best.
func (r *record) completePorts() {
	var best ib.Rate
	for _, p := range r.ports {
		if p == nil {
			continue
		}
		if p.peer != nil {
			p.Rate = cmp.Or(p.Rate, p.peer.Rate, ib.DefaultRate())
		}
		if p.Rate.Gbps() > best.Gbps() {
			best = p.Rate
		}
		spec := p.end().Spec()
		if p == r.addressed(p) {
			*spec = p.Port
		} else { // a switch's external port has no addresses
			*spec = Port{Rate: p.Rate}
		}
	}
	for i := range r.Ports {
		r.Ports[i].Rate = cmp.Or(r.Ports[i].Rate, best, ib.DefaultRate())
	}
}

func (p *recordPort) end() End { return End{Node: &p.node.Node, Port: p.num} }

// usedAddresses has the line on which each GUID and LID is given.
type usedAddresses struct {
	nodes, ports map[ib.GUID]int
	lids         lidSpace
}

// checkAddresses refuses GUIDs that repeat. LIDs that do are left to the subnet manager.
func (d *dumpParser) checkAddresses(r *record, used *usedAddresses) {
	d.claimGUID(used.nodes, r.GUID, r.line)
	if r.Type == ib.NodeSwitch {
		r.Port0.GUID = cmp.Or(r.Port0.GUID, r.GUID)
		d.checkEndPort(r.port(0), used)
		return
	}
	for i := range r.Ports {
		d.checkEndPort(r.port(ib.PortNum(i+1)), used)
	}
}

func (d *dumpParser) checkEndPort(p *recordPort, used *usedAddresses) {
	spec := p.end().Spec()
	d.claimGUID(used.ports, spec.GUID, cmp.Or(p.guidLine, p.node.line))
	if err := used.lids.count(spec); err != nil {
		d.failAt(p.node.line, "%v", err)
	}
	if spec.LID == 0 {
		return
	}
	if err := used.lids.claim(spec, p.lidLine); err != nil {
		d.dropLID(spec, p.lidLine, err)
	}
}

// dropLID leaves it to the subnet manager to replace a LID that a port cannot have.
func (d *dumpParser) dropLID(p *Port, line int, why error) {
	d.warnf(line, "%v, so this port will get another", why)
	p.LID = 0
}

func (d *dumpParser) claimGUID(lines map[ib.GUID]int, guid ib.GUID, line int) {
	if other := lines[guid]; other != 0 && guid != 0 {
		d.failAt(max(line, other), "GUID %v is already used on line %d", guid, min(line, other))
	}
	lines[guid] = line
}

func (d *dumpParser) addCable(f *Fabric, p *recordPort) {
	far := p.peer
	cable := Cable{p.end(), far.end()}
	if p.Rate != far.Rate {
		d.warnf(p.line, "%v runs at %v and %v at %v, so the link has %v",
			p, p.Rate, far, far.Rate, cable.Rate())
	}
	f.Cables = append(f.Cables, cable)
	far.peer = nil // so that the cable is not added again from that end
}
