package topology

// This file reads what `ibnetdiscover -p` prints: a line for each port, such as
//
//	CA 9 1 0x0002c90300000021 4x EDR - SW 6 7 0x0002c90200000010 ( 'node1 HCA-1' - 'leaf1' )

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
)

// listedPort is one half of a line.
type listedPort struct {
	typ      ib.NodeType
	lid, num int
	guid     ib.GUID
}

func (c *cursor) listedType() ib.NodeType { return c.listedPort().typ }

// listedPort consumes one half of a line. It returns the zero value unless that is next.
func (c *cursor) listedPort() listedPort {
	var p listedPort
	switch {
	case c.take("SW"):
		p.typ = ib.NodeSwitch
	case c.take("CA"):
		p.typ = ib.NodeCA
	case c.take("RT"):
		p.typ = ib.NodeRouter
	default:
		return p
	}
	var lidOK, numOK, guidOK bool
	p.lid, lidOK = c.number()
	p.num, numOK = c.number()
	if c.take("0x") {
		p.guid, guidOK = c.hex()
	}
	if !lidOK || !numOK || !guidOK {
		return listedPort{}
	}
	return p
}

// readListed reads a line of a port list.
func (d *discoverReader) readListed(c cursor) {
	own := c.listedPort()
	width := c.word()
	speed := c.word()
	if !c.take("-") {
		description, ok := c.quoted("'", strings.LastIndex)
		if !ok {
			d.failf("a port has neither a peer nor a description; the line is cut short")
		}
		d.portOf(d.listedNode(own, description), own.num)
		return
	}
	other := c.listedPort()
	c.take("(")
	both, _ := c.quoted("'", strings.LastIndex)
	description, farDescription, ok := strings.Cut(both, "' - '")
	if other.typ == 0 || !ok {
		d.failf("a port's peer is cut short or damaged")
		return
	}
	ownNode := d.listedNode(own, description)
	otherNode := d.listedNode(other, farDescription)
	near, _ := d.link(ownNode, own.num, otherNode, other.num)
	if d.err == nil {
		near.observe(d.readRate(width + speed))
	}
}

// listedNode returns a port's node. The list has no node GUIDs, so a node takes its
// first port's. Ports are of one adapter if they have the same description, and
// their GUIDs are as far apart as their numbers.
func (b *builder) listedNode(p listedPort, description string) *record {
	id := p.guid.String()
	if p.typ != ib.NodeSwitch {
		id = fmt.Sprintf("%v %s", p.guid-ib.GUID(p.num), description)
	}
	b.lacksNodeGUIDs = true
	r := b.mention(id)
	if r.Type != 0 && r.Type != p.typ {
		b.failf("%v is of another kind on line %d", p.guid, r.line)
	}
	r.Type = p.typ
	r.GUID = cmp.Or(r.GUID, p.guid)
	r.Description = description
	r.needsNoRecord = true
	b.setAddress(r, p.num, p.guid, p.lid, true)
	return r
}
