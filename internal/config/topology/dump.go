package topology

// This file collects what the lines of a dump say about nodes and links, and checks that they
// agree. A dump has a record for each node: a header line, and then a line for each cabled port.

import (
	"cmp"
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

// dumpParser reads the output of ibnetdiscover, or one of ibsim's files. It keeps the first error.
type dumpParser struct {
	line     int
	err      *Error
	warnings []string

	records []*record // in the order of their first mention
	byID    map[string]*record
	current *record
	next    Node // what has been said of the next record

	initiator, initiatorPort ib.GUID // where ibnetdiscover ran
}

// record is what the dump has said of a node so far.
type record struct {
	Node
	id              string
	line            int // of its record or, while it has none, of its first mention
	declaredPorts   int // the number of ports that its record gives, or 0
	fromPortList    bool
	peerDescription string // its description on its peers' lines
	ports           []*recordPort
}

// recordPort is what the dump has said of a port so far.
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

// mention returns the record of the node that has an id, which it creates at the first mention.
func (d *dumpParser) mention(id string) *record {
	if r := d.byID[id]; r != nil {
		return r
	}
	r := &record{id: id, line: d.line}
	r.Type, r.GUID = parseNodeID(id)
	d.byID[id] = r
	d.records = append(d.records, r)
	if len(d.records) > MaxLIDs {
		d.failf("%v", errTooManyLIDs())
	}
	return r
}

// parseNodeID returns the type and the GUID in an id such as "S-0002c90200000010". For an id of
// another form it returns zeros.
func parseNodeID(id string) (ib.NodeType, ib.GUID) {
	if len(id) != len("S-0002c90200000010") {
		return 0, 0
	}
	c := cursor(id[2:])
	guid, ok := c.hex()
	if !ok || c != "" {
		return 0, 0
	}
	switch id[:2] {
	case "S-":
		return ib.NodeSwitch, guid
	case "H-":
		return ib.NodeCA, guid
	case "R-":
		return ib.NodeRouter, guid
	}
	return 0, 0
}

func maxPorts(typ ib.NodeType) int {
	if typ == ib.NodeCA || typ == ib.NodeRouter {
		return MaxAdapterPorts
	}
	return MaxSwitchPorts
}

// define starts a node's record. A second record of it must agree with the first.
func (d *dumpParser) define(id string, typ ib.NodeType, ports int) *record {
	r := d.mention(id)
	said := d.next
	d.next = Node{Identity: ib.Identity{Model: said.Model}} // only the model carries over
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
	r.Type = typ
	r.declaredPorts = ports
	r.GUID = cmp.Or(r.GUID, said.GUID)
	r.SystemGUID = said.SystemGUID
	r.Model = said.Model
	if typ == ib.NodeSwitch {
		d.setGUID(r.port(0), said.Port0.GUID)
	}
	return r
}

// port returns one of the node's ports, which it creates at the first mention.
func (r *record) port(num ib.PortNum) *recordPort {
	if missing := int(num) + 1 - len(r.ports); missing > 0 {
		r.ports = append(r.ports, make([]*recordPort, missing)...)
	}
	if r.ports[num] == nil {
		r.ports[num] = &recordPort{node: r, num: num}
	}
	return r.ports[num]
}

// addressed returns the port that has a port's GUID and LID: port 0 on a switch, and otherwise the
// port itself.
func (r *record) addressed(p *recordPort) *recordPort {
	if r.Type == ib.NodeSwitch {
		return r.port(0)
	}
	return p
}

// portOf returns the port that the current line names. If the node has no such port, it fails and
// returns port 1.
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
	near = d.portOf(a, aNum)
	far = d.portOf(b, bNum)
	if near == far {
		d.failf("%v is cabled to itself", near)
	}
	d.checkPeer(near, far)
	d.checkPeer(far, near)
	near.peer, far.peer = far, near
	return near, far
}

// checkPeer fails if an earlier line has given a port another peer.
func (d *dumpParser) checkPeer(p, peer *recordPort) {
	if p.peer != nil && p.peer != peer {
		d.failf("%v is cabled to %v here, and to %v on line %d", p, peer, p.peer, p.line)
	}
}

func (d *dumpParser) setGUID(p *recordPort, guid ib.GUID) {
	switch {
	case guid == 0 || guid == p.GUID:
	case p.GUID != 0:
		d.failf("%v has the GUID %v here, and %v on line %d", p, guid, p.GUID, p.guidLine)
	default:
		p.GUID = guid
		p.guidLine = d.line
	}
}

// setLID records a port's LID. A line of the port's own overrules those of its peer. Both 0 and
// 65535, which ports show before a subnet manager has come, count as no LID.
func (d *dumpParser) setLID(p *recordPort, lid int, lmc ib.LMC, own bool) {
	if lid > int(ib.MaxUnicastLID) {
		lid = 0
	}
	if own || p.lidLine == 0 {
		p.LID = ib.LID(lid)
		p.LMC = lmc
		p.lidLine = d.line
	}
}
