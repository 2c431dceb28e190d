package topology

// This file reads the lines of iblinkinfo's output. By default a node has a heading, and then a line
// for each port, with its LID and number, the link, and the peer's LID, port and description:
//
//	Switch: 0x0002c90200000010 leaf1:
//	     6    7[  ] ==( 1X 25.78125 Gbps Active/  LinkUp)==>   9    1[  ] "node1 mlx5_0" (Could be 4X )
//	CA: node1 mlx5_0:
//	     0x0002c90300000021  9    1[  ] ==( 1X 25.78125 Gbps Active/  LinkUp)==>   6    7[  ] "leaf1" ( )
//
// With --line there are no headings. A line starts with the port's GUID and its node's description,
// and the peer has its GUID too.

import (
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
)

// linkInfoHeading is the line above a node's ports.
type linkInfoHeading struct {
	line        int
	typ         ib.NodeType
	guid        ib.GUID // only a switch's has one
	description string
}

// linkInfoEnd is what a line says of one end of a link. The GUID may be missing.
type linkInfoEnd struct {
	guid        ib.GUID
	lid, num    int
	description string
}

// linkInfoPort is a port's line.
type linkInfoPort struct {
	line          int
	heading       *linkInfoHeading // nil with --line
	own, peer     linkInfoEnd      // the peer's number is 0 if there is none
	rate, couldBe ib.Rate
}

func isLinkInfoLine(c cursor) bool {
	if !strings.Contains(string(c), "==(") {
		return false
	}
	before, _, _ := strings.Cut(plainQuotes(string(c)), "==(")
	start := cursor(strings.TrimLeft(before, "<> \t"))
	_, _, ok := start.linkInfoOwnEnd()
	return ok
}

func parseLinkInfo(text []byte) (*Fabric, *Error) {
	b := newBuilder()
	var ports []linkInfoPort
	var heading *linkInfoHeading
	for line := range b.lines(text) {
		line = plainQuotes(line)
		if isLinkInfoPort(line) {
			ports = append(ports, b.readLinkInfoPort(line, heading))
		} else if next := b.readLinkInfoHeading(cursor(line)); next != nil {
			heading = next
		}
	}
	if b.err == nil {
		b.addLinkInfoPorts(ports)
	}
	return b.finish()
}

// isLinkInfoPort reports whether a line is a port's, or what is left of one.
func isLinkInfoPort(line string) bool {
	c := cursor(line)
	if c.take("#") || c.take("Link info:") { // the latter is of ibqueryerrors
		return false
	}
	if strings.Contains(line, ")==>") {
		return true
	}
	if _, hasGUID := c.hexAfter("0x"); hasGUID {
		return c != "" // ibstat -p prints GUIDs alone
	}
	_, hasLID := c.number()
	c.number()
	return hasLID && c.take("[")
}

// readLinkInfoHeading returns nil for a line that is no heading.
func (b *builder) readLinkInfoHeading(c cursor) *linkInfoHeading {
	h := &linkInfoHeading{line: b.line}
	switch {
	case c.take("CA:"):
		h.typ = ib.NodeCA
	case c.take("Router:"):
		h.typ = ib.NodeRouter
	case c.take("Switch"):
		c.take(":") // which old versions lack
		guid, ok := c.hexAfter("0x")
		if !ok {
			return nil
		}
		h.typ = ib.NodeSwitch
		h.guid = ib.GUID(guid)
	default:
		return nil
	}
	description, whole := strings.CutSuffix(string(c), ":")
	if !whole {
		b.failf("a node's heading ends with a colon, and this one is cut short or damaged")
	}
	description, _, _ = strings.Cut(description, " (LT:") // iblinkinfo.pl -p adds the packet lifetime
	h.description = strings.TrimSpace(description)
	return h
}

func (b *builder) readLinkInfoPort(line string, heading *linkInfoHeading) linkInfoPort {
	before, rest, _ := strings.Cut(line, "==(")
	link, after, hasPeer := strings.Cut(rest, "==>")
	start := cursor(before)
	own, isWhole, ownOK := start.linkInfoOwnEnd()
	p := linkInfoPort{line: b.line, own: own}
	switch {
	case strings.HasPrefix(line, "<") || strings.HasPrefix(line, ">"):
		b.failf("this line starts with %q, as in a mail or with --diff; remove such marks", line[:1])
	case strings.Contains(after, ")==>"):
		b.failf("this line has two links; a line end is missing, or a description looks like a link")
	case !ownOK || !hasPeer:
		b.failDamagedPort()
	case isWhole:
	case heading == nil:
		b.failf("a port's line comes before any Switch or CA line; " +
			"to filter iblinkinfo's output, use --line")
	case (heading.typ == ib.NodeSwitch) != (own.guid == 0):
		b.failf("this port is not of the node on line %d; its own heading is missing", heading.line)
	default:
		p.heading = heading
		p.own.description = heading.description
	}
	if !strings.Contains(link, "Down/") && !strings.Contains(link, "Down /") {
		b.readLinkInfoPeer(&p, cursor(link), cursor(after))
	}
	return p
}

func (b *builder) failDamagedPort() {
	b.failf(`a port's line has the form LID PORT[ ] ==( LINK )==> LID PORT[ ] "NODE" ( ), ` +
		"and this one is cut short or damaged")
}

// linkInfoOwnEnd consumes all that stands before the link. A whole line is one of --line.
func (c *cursor) linkInfoOwnEnd() (e linkInfoEnd, isWhole, ok bool) {
	guid, _ := c.hexAfter("0x")
	description, isWhole := c.quoted(`"`, strings.LastIndex)
	if _, hasLifetime := c.numberAfter("(LT:"); hasLifetime {
		c.take(")")
	}
	e, ok = c.linkInfoPort()
	e.guid = ib.GUID(guid)
	e.description = strings.TrimSpace(description)
	c.skipBlanks()
	return e, isWhole, ok && *c == "" && (guid != 0 || !isWhole)
}

// linkInfoPort consumes a LID, a port's number, and its number on the chassis, which is in brackets.
// iblinkinfo.pl leaves out the LID of a port that is down.
func (c *cursor) linkInfoPort() (e linkInfoEnd, ok bool) {
	e.num, ok = c.number()
	if num, hasLID := c.number(); hasLID {
		e.lid, e.num = e.num, num
	}
	opened := c.take("[")
	c.number()
	if e.lid > int(ib.MaxUnicastLID) {
		e.lid = 0
	}
	return e, ok && opened && c.take("]")
}

// readLinkInfoPeer reads the rest of the line of a port that is up.
func (b *builder) readLinkInfoPeer(p *linkInfoPort, link, c cursor) {
	if c.take(`"Port not available"`) || c.take("[") {
		b.warnf(b.line, "port %d is up but its peer did not answer, so it has no cable", p.own.num)
		return
	}
	guid, _ := c.hexAfter("0x")
	peer, portOK := c.linkInfoPort()
	description, quotesOK := c.quoted(`"`, strings.LastIndex)
	remarksOK := c == "" || (c.take("(") && strings.Contains(string(c), ")"))
	if !portOK || peer.num == 0 || !quotesOK || !remarksOK {
		b.failDamagedPort()
	}
	peer.guid = ib.GUID(guid)
	peer.description = strings.TrimSpace(description)
	p.peer = peer

	shown := strings.Join(strings.Fields(string(link)), " ")
	width, widthOK := link.linkInfoWidth()
	speed, speedOK := link.linkInfoSpeed()
	if !widthOK || !speedOK {
		b.warnUnknownRate(strings.TrimSuffix(shown, ")"))
		return
	}
	p.rate = ib.Rate{Width: width, Speed: speed}
	p.couldBe = higher(p.rate, readCouldBe(c))
}

// readCouldBe reads remarks such as "Could be 4X Could be 25.78125 Gbps". What they leave out is zero.
func readCouldBe(remarks cursor) (rate ib.Rate) {
	for _, remark := range strings.Split(string(remarks), "Could be")[1:] {
		c := cursor(remark)
		if width, ok := c.linkInfoWidth(); ok {
			rate.Width = width
			continue
		}
		c = cursor(remark)
		if speed, ok := c.linkInfoSpeed(); ok {
			rate.Speed = speed
		}
	}
	return rate
}

// linkInfoWidth consumes a width. Versions from before 2X print PortInfo's code for that.
func (c *cursor) linkInfoWidth() (ib.Width, bool) {
	if c.take("undefined (16)") {
		return 2, true
	}
	return ib.ParseWidth(strings.TrimSuffix(c.word(), ")"))
}

// linkInfoSpeed consumes a speed. Versions from before HDR or NDR print PortInfo's codes for those.
func (c *cursor) linkInfoSpeed() (ib.Speed, bool) {
	switch {
	case c.take("undefined (4)"):
		return ib.HDR, true
	case c.take("undefined (8)"):
		return ib.NDR, true
	}
	speed, ok := parseLaneSpeed(c.word())
	if c.take("Gbps") && c.take("(FDR10)") {
		return ib.FDR10, true
	}
	return speed, ok
}
