package topology

import (
	"cmp"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
)

// This file makes a fabric of a dump's records, once all lines have been read.

func (b *builder) finish() (*Fabric, *Error) {
	if len(b.records) == 0 {
		b.failf("there is no node in this file")
	}
	if b.err != nil {
		return nil, b.err
	}
	b.sortRecords()
	links := b.links()
	b.findDegraded(links)
	used := usedAddresses{nodes: map[ib.GUID]int{}, ports: map[ib.GUID]int{}}
	var nodes []*Node
	for _, r := range b.records {
		b.completeNode(r)
		if b.err != nil {
			return nil, b.err
		}
		b.checkAddresses(r, &used)
		nodes = append(nodes, &r.Node)
	}
	f := new(Fabric)
	f.Unstated.NodeGUIDs = b.lacksNodeGUIDs
	f.addNamedNodes(nodes)
	if len(f.Hosts) == 0 {
		b.failAt(b.records[0].line, "there is no adapter in this file, and a fabric needs one")
	}
	b.addCables(f, links)
	if b.err != nil {
		return nil, b.err
	}
	used.lids.findRepeats(f.Cables, b.dropLID)
	f.Warnings = b.warnings
	f.complete(func(g ib.GUID) bool { return used.nodes[g] != 0 || used.ports[g] != 0 })
	return f, nil
}

// recordLink is a cable between two records.
type recordLink struct {
	near, far *recordPort
	// The link is degraded if these differ.
	active, supported ib.Rate
}

// links returns each cable once, with the rate that it runs at. A port with no rate has its peer's.
func (b *builder) links() (links []recordLink) {
	listed := map[*recordPort]bool{}
	for _, r := range b.records {
		for _, p := range r.ports {
			if p == nil || p.peer == nil || listed[p] {
				continue
			}
			far := p.peer
			listed[far] = true
			p.Rate = cmp.Or(p.Rate, far.Rate, ib.DefaultRate())
			far.Rate = cmp.Or(far.Rate, p.Rate)
			rate := p.Rate.Meet(far.Rate)
			if p.Rate != far.Rate {
				b.warnf(p.line, "%v runs at %v and %v at %v, so the link has %v",
					p, p.Rate, far, far.Rate, rate)
			}
			links = append(links, recordLink{near: p, far: far, active: rate, supported: rate})
		}
	}
	return links
}

// addCables adds the links to a fabric whose nodes have their names.
func (b *builder) addCables(f *Fabric, links []recordLink) {
	places := f.Places()
	for _, l := range links {
		f.Cables = append(f.Cables, Cable{l.near.end(), l.far.end()})
		if l.active != l.supported {
			b.impair(f, l, places)
		}
	}
}

// sortRecords puts the node that the dump was taken on first, and the others in the file's order.
func (b *builder) sortRecords() {
	slices.SortStableFunc(b.records, func(a, b *record) int { return cmp.Compare(a.line, b.line) })
	i := slices.IndexFunc(b.records, func(r *record) bool { return r.GUID == b.initiator })
	if b.initiator == 0 || i < 0 {
		return
	}
	r := b.records[i]
	b.records = slices.Delete(b.records, i, i+1)
	b.records = slices.Insert(b.records, 0, r)
	// A port without a cable has no line, so only the dump's heading gives a lone adapter's GUID.
	if r.declaredPorts == 1 && len(r.ports) == 0 {
		p := r.port(1)
		p.GUID = b.initiatorPort
		p.guidLine = r.line
	}
}

// completeNode fills in a record's Node.
func (b *builder) completeNode(r *record) {
	last := len(r.ports) - 1
	switch {
	case r.Type == 0:
		b.failAt(r.line, "%q has no record, and its name does not tell what it is", r.id)
		return
	case r.declaredPorts != 0 && last > r.declaredPorts:
		b.failAt(r.ports[last].line, "%q has no port %d; line %d gives it %d",
			r.id, last, r.line, r.declaredPorts)
		return
	case r.declaredPorts == 0 && !r.needsNoRecord:
		b.warnf(r.line, "%q has no record, so it has only the ports that its peers name", r.id)
	}
	r.Description = ib.PlainDescription(cmp.Or(r.Description, r.peerDescription, r.id))
	r.Ports = make([]Port, max(r.declaredPorts, last))
	r.completePorts()
}

// completePorts fills in the Node's ports. One with no rate has its node's best.
func (r *record) completePorts() {
	var best ib.Rate
	for _, p := range r.ports {
		if p == nil {
			continue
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
func (b *builder) checkAddresses(r *record, used *usedAddresses) {
	b.claimGUID(used.nodes, r.GUID, r.line)
	if r.Type == ib.NodeSwitch {
		r.Port0.GUID = cmp.Or(r.Port0.GUID, r.GUID)
		b.checkEndPort(r.port(0), used)
		return
	}
	for i := range r.Ports {
		b.checkEndPort(r.port(ib.PortNum(i+1)), used)
	}
}

func (b *builder) checkEndPort(p *recordPort, used *usedAddresses) {
	spec := p.end().Spec()
	b.claimGUID(used.ports, spec.GUID, cmp.Or(p.guidLine, p.node.line))
	if err := used.lids.count(spec); err != nil {
		b.failAt(p.node.line, "%v", err)
	}
	if spec.LID == 0 {
		return
	}
	if err := used.lids.claim(spec, p.lidLine); err != nil {
		b.dropLID(spec, p.lidLine, err)
	}
}

// dropLID leaves it to the subnet manager to replace a LID that a port cannot have.
func (b *builder) dropLID(p *Port, line int, why error) {
	b.warnf(line, "%v, so this port will get another", why)
	p.LID = 0
}

func (b *builder) claimGUID(lines map[ib.GUID]int, guid ib.GUID, line int) {
	if other := lines[guid]; other != 0 && guid != 0 {
		b.failAt(max(line, other), "GUID %v is already used on line %d", guid, min(line, other))
	}
	lines[guid] = line
}
