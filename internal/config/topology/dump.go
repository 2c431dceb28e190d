package topology

// This file joins what the lines of a dump say into a fabric.

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
)

type dumpParser struct {
	line     int
	err      *Error
	warnings []string

	records []*record // in the order of their first mention
	byID    map[string]*record
	current *record
	next    Node // what has been said of the next record

	initiator, initiatorPort ib.GUID
}

// record is what is known of a node.
type record struct {
	Node
	id              string
	line            int // of its record or, while it has none, of its first mention
	declaredPorts   int // the number of ports that its record gives, or 0
	fromPortList    bool
	peerDescription string // its description on its peers' lines
	ports           []*recordPort
}

type recordPort struct {
	Port
	node *record
	num  ib.PortNum
	peer *recordPort
	// The lines that gave its cable, GUID and LID.
	line, guidLine, lidLine int
}

func (p *recordPort) String() string { return fmt.Sprintf("port %d of %q", p.num, p.node.id) }

func (d *dumpParser) failAt(line int, format string, args ...any) {
	if d.err == nil {
		d.err = &Error{Line: line, Cause: fmt.Sprintf(format, args...)}
	}
}

func (d *dumpParser) failf(format string, args ...any) { d.failAt(d.line, format, args...) }

func (d *dumpParser) warnf(line int, format string, args ...any) {
	d.warnings = append(d.warnings, fmt.Sprintf("%d: %s", line, fmt.Sprintf(format, args...)))
}

// mention returns the node of an id. One such as "S-0002c90200000010" tells its type and GUID.
func (d *dumpParser) mention(id string) *record {
	if r := d.byID[id]; r != nil {
		return r
	}
	r := &record{id: id, line: d.line}
	if c := cursor(id); len(id) == len("S-0002c90200000010") && id[1] == '-' {
		typ := map[byte]ib.NodeType{'S': ib.NodeSwitch, 'H': ib.NodeCA, 'R': ib.NodeRouter}[id[0]]
		c = c[2:]
		if guid, ok := c.hex(); ok && c == "" && typ != 0 {
			r.Type, r.GUID = typ, guid
		}
	}
	if d.byID[id], d.records = r, append(d.records, r); len(d.records) > MaxLIDs {
		d.failf("from here on, the fabric needs more than the %d LIDs that a subnet has", MaxLIDs)
	}
	return r
}

func maxPorts(typ ib.NodeType) int {
	if typ == ib.NodeCA || typ == ib.NodeRouter {
		return MaxAdapterPorts
	}
	return MaxSwitchPorts
}

// define starts a node's record. A second record of it must agree with the first.
func (d *dumpParser) define(id string, typ ib.NodeType, ports int) *record {
	r, said := d.mention(id), d.next
	d.next = Node{Identity: ib.Identity{Model: said.Model}}
	switch {
	case ports < 1 || ports > maxPorts(typ):
		d.failf("a node of this kind has from 1 to %d ports, not %d", maxPorts(typ), ports)
	case r.declaredPorts != 0 && (r.declaredPorts != ports || r.Type != typ):
		d.failf("%q is another node on line %d", id, r.line)
	case r.Type != 0 && r.Type != typ:
		d.failf("%q is the name of another kind of node", id)
	case r.GUID != 0 && said.GUID != 0 && r.GUID != said.GUID:
		d.failf("%q has been given the GUID %v, which is not its own", id, said.GUID)
	}
	if r.declaredPorts == 0 {
		r.line = d.line
	}
	r.Type, r.declaredPorts, r.GUID, r.SystemGUID, r.Model = typ, ports, cmp.Or(r.GUID, said.GUID), said.SystemGUID, said.Model
	if typ == ib.NodeSwitch {
		d.setGUID(r.port(0), said.Port0.GUID)
	}
	return r
}

func (r *record) port(num ib.PortNum) *recordPort {
	r.ports = append(r.ports, make([]*recordPort, max(0, int(num)+1-len(r.ports)))...)
	if r.ports[num] == nil {
		r.ports[num] = &recordPort{node: r, num: num}
	}
	return r.ports[num]
}

// addressed returns the port whose addresses stand for one of the node's.
func (r *record) addressed(p *recordPort) *recordPort {
	if r.Type == ib.NodeSwitch {
		return r.port(0)
	}
	return p
}

func (d *dumpParser) portOf(r *record, num int) *recordPort {
	if most := cmp.Or(r.declaredPorts, maxPorts(r.Type)); num < 1 || num > most {
		d.failf("%q has no port %d; its ports are 1 to %d", r.id, num, most)
		num = 1
	}
	p := r.port(ib.PortNum(num))
	p.line = cmp.Or(p.line, d.line)
	return p
}

// link records a cable, which both of its ends may describe.
func (d *dumpParser) link(a *record, aNum int, b *record, bNum int) (near, far *recordPort) {
	near, far = d.portOf(a, aNum), d.portOf(b, bNum)
	if near == far {
		d.failf("%v is cabled to itself", near)
	}
	for _, ends := range [][2]*recordPort{{near, far}, {far, near}} {
		if p := ends[0]; p.peer != nil && p.peer != ends[1] {
			d.failf("%v is cabled to %v here, and to %v on line %d", p, ends[1], p.peer, p.line)
		}
	}
	near.peer, far.peer = far, near
	return near, far
}

func (d *dumpParser) setGUID(p *recordPort, guid ib.GUID) {
	switch {
	case guid == 0 || guid == p.GUID:
	case p.GUID != 0:
		d.failf("%v has the GUID %v here, and %v on line %d", p, guid, p.GUID, p.guidLine)
	default:
		p.GUID, p.guidLine = guid, d.line
	}
}

// setLID takes 0 and 65535, which ports show before a manager has come, as no LID.
func (d *dumpParser) setLID(p *recordPort, lid int, lmc ib.LMC, own bool) {
	if lid > int(ib.MaxUnicastLID) {
		lid = 0
	}
	if own || p.lidLine == 0 {
		p.LID, p.LMC, p.lidLine = ib.LID(lid), lmc, d.line
	}
}

func (d *dumpParser) finish() (*Fabric, *Error) {
	// Nodes go in the order of their records, but for the one that the dump was taken on.
	slices.SortStableFunc(d.records, func(a, b *record) int { return cmp.Compare(a.line, b.line) })
	if i := slices.IndexFunc(d.records, func(r *record) bool { return r.GUID == d.initiator && r.GUID != 0 }); i >= 0 {
		r := d.records[i]
		d.records = slices.Insert(slices.Delete(d.records, i, i+1), 0, r)
		if r.declaredPorts == 1 && len(r.ports) == 0 {
			r.port(1).GUID, r.port(1).guidLine = d.initiatorPort, r.line
		}
	}
	f, a := new(Fabric), addressBook{nodes: map[ib.GUID]int{}, ports: map[ib.GUID]int{}}
	var nodes []*Node
	for _, r := range d.records {
		if d.completeNode(r); d.err != nil {
			return nil, d.err
		}
		d.checkAddresses(r, &a)
		nodes = append(nodes, &r.Node)
	}
	for _, r := range d.records {
		for _, p := range r.ports {
			if p != nil && p.peer != nil {
				d.addCable(f, p)
			}
		}
	}
	if f.addNamedNodes(nodes); len(f.Hosts) == 0 {
		d.failAt(d.records[0].line, "there is no adapter in this file, and a fabric needs one")
	}
	if d.err != nil {
		return nil, d.err
	}
	f.Warnings = d.warnings
	f.complete(func(g ib.GUID) bool { return a.nodes[g]+a.ports[g] != 0 })
	return f, nil
}

// completeNode fills in a record's node. A port with no rate has its peer's, or else its node's best.
func (d *dumpParser) completeNode(r *record) {
	switch last := len(r.ports) - 1; {
	case r.Type == 0:
		d.failAt(r.line, "%q has no record, and its name does not tell what it is", r.id)
		return
	case r.declaredPorts != 0 && last > r.declaredPorts:
		d.failAt(r.ports[last].line, "%q has no port %d; line %d gives it %d", r.id, last, r.line, r.declaredPorts)
		return
	case r.declaredPorts == 0 && !r.fromPortList:
		d.warnf(r.line, "%q has no record, so it has only the ports that its peers name", r.id)
	}
	r.Description = plainText(cmp.Or(r.Description, r.peerDescription, r.id))
	r.Ports = make([]Port, max(r.declaredPorts, len(r.ports)-1))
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
		if *(End{&r.Node, p.num}).Spec() = p.Port; p != r.addressed(p) {
			r.Ports[p.num-1] = Port{Rate: p.Rate}
		}
	}
	for i := range r.Ports {
		r.Ports[i].Rate = cmp.Or(r.Ports[i].Rate, best, ib.DefaultRate())
	}
}

// addressBook has the lines on which addresses are given.
type addressBook struct {
	nodes, ports map[ib.GUID]int
	lids         lidSpace
}

// checkAddresses refuses GUIDs that repeat. LIDs that do are left to the subnet manager.
func (d *dumpParser) checkAddresses(r *record, a *addressBook) {
	claim := func(used map[ib.GUID]int, guid ib.GUID, line int) {
		if first := used[guid]; first != 0 && guid != 0 {
			d.failAt(max(line, first), "GUID %v is already used on line %d", guid, min(line, first))
		}
		used[guid] = line
	}
	claim(a.nodes, r.GUID, r.line)
	first, last := ib.PortNum(1), ib.PortNum(len(r.Ports))
	if r.Type == ib.NodeSwitch {
		first, last, r.Port0.GUID = 0, 0, cmp.Or(r.Port0.GUID, r.GUID)
	}
	for num := first; num <= last; num++ {
		port, said := End{&r.Node, num}.Spec(), r.port(num)
		claim(a.ports, port.GUID, cmp.Or(said.guidLine, r.line))
		if err := a.lids.count(port); err != nil {
			d.failAt(r.line, "%v", err)
		}
		if port.LID == 0 {
			continue
		}
		if err := a.lids.claim(port, said.lidLine); err != nil {
			d.warnf(said.lidLine, "%v, so this port will get another", err)
			port.LID = 0
		}
	}
}

func (d *dumpParser) addCable(f *Fabric, p *recordPort) {
	far := p.peer
	cable := Cable{{&p.node.Node, p.num}, {&far.node.Node, far.num}}
	if p.Rate != far.Rate {
		d.warnf(p.line, "%v runs at %v and %v at %v, so the link has %v", p, p.Rate, far, far.Rate, cable.Rate())
	}
	f.Cables, far.peer = append(f.Cables, cable), nil
}
