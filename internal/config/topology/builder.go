package topology

// This file collects what the lines of a dump say about nodes and links, and checks that they
// agree. The reader of each format tells a builder what it finds, and then calls finish.

import (
	"cmp"
	"fmt"
	"iter"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
)

// builder makes a fabric of a file in any format but YAML. It keeps the first error.
type builder struct {
	line     int // the one that is being read
	err      *Error
	warnings []string

	records []*record // in the order of their first mention
	byID    map[string]*record

	initiator, initiatorPort ib.GUID // where the dump was taken
	lacksNodeGUIDs           bool    // nodes take their ports'
}

func newBuilder() *builder { return &builder{byID: map[string]*record{}} }

// lines yields each line of a text, without blanks around it, until there is an error.
func (b *builder) lines(text []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		for line := range strings.Lines(string(text)) {
			b.line++
			if !yield(strings.Trim(line, " \t\n")) || b.err != nil {
				return
			}
		}
	}
}

// record is what the dump has said of a node so far.
type record struct {
	Node
	id              string
	line            int    // of its record or, while it has none, of its first mention
	declaredPorts   int    // the number of ports that its record gives, or 0
	needsNoRecord   bool   // its format has no records, or none for such a node
	peerDescription string // its description on its peers' lines
	ports           []*recordPort
}

// recordPort is what the dump has said of a port so far.
type recordPort struct {
	Port
	node *record
	num  ib.PortNum
	peer *recordPort
	// Rate is what its link runs at. These two say what the link could run at.
	rateSource rateSource
	couldBe    ib.Rate // if rateSource is compared
	// The lines that gave its cable, GUID and LID.
	line, guidLine, lidLine int
}

func (p *recordPort) String() string { return fmt.Sprintf("port %d of %q", p.num, p.node.id) }

func (b *builder) failAt(line int, format string, args ...any) {
	if b.err == nil {
		b.err = &Error{Line: line, Cause: fmt.Sprintf(format, args...)}
	}
}

func (b *builder) warnUnknownRate(text string) {
	b.warnf(b.line, "the rate %.40q is unknown, so the link has its other end's, or the default", text)
}

func (b *builder) failf(format string, args ...any) { b.failAt(b.line, format, args...) }

func (b *builder) warnf(line int, format string, args ...any) {
	b.warnings = append(b.warnings, fmt.Sprintf("%d: %s", line, fmt.Sprintf(format, args...)))
}

// mention returns the record of the node that has an id, which it creates at the first mention.
func (b *builder) mention(id string) *record {
	if r := b.byID[id]; r != nil {
		return r
	}
	r := &record{id: id, line: b.line}
	r.Type, r.GUID = parseNodeID(id)
	b.byID[id] = r
	b.records = append(b.records, r)
	if len(b.records) > MaxLIDs {
		b.failf("%v", errTooManyLIDs())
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

// define starts a node's record, with its type, GUIDs and model. A second record of it must agree
// with the first.
func (b *builder) define(id string, said Node, ports int) *record {
	r := b.mention(id)
	typ := said.Type
	switch {
	case ports < 1 || ports > maxPorts(typ):
		b.failf("a node of this kind has from 1 to %d ports, not %d", maxPorts(typ), ports)
	case r.declaredPorts != 0 && (r.declaredPorts != ports || r.Type != typ):
		b.failf("%q is another node on line %d", id, r.line)
	case r.Type != 0 && r.Type != typ:
		b.failf("%q is the name of another kind of node", id)
	case r.GUID != 0 && said.GUID != 0 && r.GUID != said.GUID:
		b.failf("%q has been given the GUID %v, which is not its own", id, said.GUID)
	}
	if r.declaredPorts == 0 {
		r.line = b.line
	}
	r.Type = typ
	r.declaredPorts = ports
	r.GUID = cmp.Or(r.GUID, said.GUID)
	r.SystemGUID = said.SystemGUID
	r.Model = said.Model
	if typ == ib.NodeSwitch {
		b.setGUID(r.port(0), said.Port0.GUID)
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
func (b *builder) portOf(r *record, num int) *recordPort {
	if most := cmp.Or(r.declaredPorts, maxPorts(r.Type)); num < 1 || num > most {
		b.failf("%q has no port %d; its ports are 1 to %d", r.id, num, most)
		num = 1
	}
	p := r.port(ib.PortNum(num))
	p.line = cmp.Or(p.line, b.line)
	return p
}

// link records a cable, which both of its ends may describe.
func (b *builder) link(from *record, fromNum int, to *record, toNum int) (near, far *recordPort) {
	near = b.portOf(from, fromNum)
	far = b.portOf(to, toNum)
	if near == far {
		b.failf("%v is cabled to itself", near)
	}
	b.checkPeer(near, far)
	b.checkPeer(far, near)
	near.peer, far.peer = far, near
	return near, far
}

// checkPeer fails if an earlier line has given a port another peer.
func (b *builder) checkPeer(p, peer *recordPort) {
	if p.peer != nil && p.peer != peer {
		b.failf("%v is cabled to %v here, and to %v on line %d", p, peer, p.peer, p.line)
	}
}

func (b *builder) setGUID(p *recordPort, guid ib.GUID) {
	switch {
	case guid == 0 || guid == p.GUID:
	case p.GUID != 0:
		b.failf("%v has the GUID %v here, and %v on line %d", p, guid, p.GUID, p.guidLine)
	default:
		p.GUID = guid
		p.guidLine = b.line
	}
}

// setAddress records the GUID and the LID that a port is shown with.
func (b *builder) setAddress(r *record, num int, guid ib.GUID, lid int, own bool) {
	port := r.addressed(b.portOf(r, num))
	b.setGUID(port, guid)
	b.setLID(port, lid, 0, own)
}

// setLID records a port's LID. A line of the port's own overrules those of its peer. Both 0 and
// 65535, which ports show before a subnet manager has come, count as no LID.
func (b *builder) setLID(p *recordPort, lid int, lmc ib.LMC, own bool) {
	if lid > int(ib.MaxUnicastLID) {
		lid = 0
	}
	if own || p.lidLine == 0 {
		p.LID = ib.LID(lid)
		p.LMC = lmc
		p.lidLine = b.line
	}
}
