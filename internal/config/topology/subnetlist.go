package topology

// This file reads opensm-subnet.lst, and the .lst files of ibdiagnet. They have a line for each
// link, or for each end of one, with all numbers in hexadecimal:
//
//	{ CA Ports:01 SystemGUID:… NodeGUID:… PortGUID:… VenID:0002C9 DevID:101B Rev:00000000
//	{node1 mlx5_0} LID:0009 PN:01 } { SW Ports:24 … PN:07 } PHY=4x LOG=ACT SPD=25

import (
	"cmp"
	"math"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
)

// subnetListEnd is what a pair of braces says of a port and its node.
type subnetListEnd struct {
	ib.Identity
	ports, num, lid int
	portGUID        ib.GUID
	runsManager     bool
}

// subnetListLink is a line.
type subnetListLink struct {
	line      int
	near, far subnetListEnd
	rate      ib.Rate
	down      bool
}

// subnetListReader knows what the lines so far have had.
type subnetListReader struct {
	*builder
	hasSpeeds, hasUnnamedSpeeds bool
}

func isSubnetListLine(c cursor) bool { return c.subnetListType().Type != 0 && c.take("Ports:") }

func parseSubnetList(text []byte) (*Fabric, *Error) {
	d := &subnetListReader{builder: newBuilder()}
	var links []subnetListLink
	for line := range d.lines(text) {
		if strings.HasPrefix(line, "{") || strings.Contains(line, " NodeGUID:") {
			links = append(links, d.readLink(cursor(line)))
		}
	}
	// Old versions of opensm get the type and the model of a line's second node wrong, so what a
	// line's first half says of a node counts.
	for _, l := range links {
		d.line = l.line
		d.node(l.near)
	}
	for _, l := range links {
		d.line = l.line
		d.addLink(l)
	}
	return d.finish()
}

func (d *subnetListReader) readLink(c cursor) subnetListLink {
	near, nearOK := c.subnetListEnd()
	far, farOK := c.subnetListEnd()
	width, hasWidth := c.valueOf("PHY=")
	state, _ := c.valueOf("LOG=")
	speed, _ := c.valueOf("SPD=")
	// Files from before DDR have no speeds at all.
	endsWell := speed != "" || (c == "" && !d.hasSpeeds)
	d.hasSpeeds = d.hasSpeeds || speed != ""
	if !nearOK || !farOK || !hasWidth || len(state) < len("ACT") || !endsWell {
		d.failf("a link's line has the form { PORT } { PORT } PHY=4x LOG=ACT SPD=25, " +
			"and this one is cut short or damaged")
	}
	l := subnetListLink{line: d.line, near: near, far: far, down: strings.EqualFold(state, "DWN")}
	if !l.down {
		l.rate = d.readRate(width, cmp.Or(speed, "SDR"))
	}
	return l
}

// valueOf consumes a key and the word, possibly empty, that follows it without a blank.
func (c *cursor) valueOf(key string) (value string, ok bool) {
	ok = c.take(key)
	if !ok || *c == "" || (*c)[0] == ' ' || (*c)[0] == '\t' {
		return "", ok
	}
	return c.word(), true
}

// readRate returns the zero rate for one that it does not know.
func (d *subnetListReader) readRate(width, speed string) ib.Rate {
	if width == "" || width == "??" {
		width = "2x" // the only one that some versions have no name for
	}
	if speed == "??" {
		speed = "NDR"
		if !d.hasUnnamedSpeeds {
			d.warnf(d.line, "opensm had no name for the speed of some links, which are taken for NDR")
		}
		d.hasUnnamedSpeeds = true
	}
	lanes, widthOK := ib.ParseWidth(width)
	perLane, speedOK := parseLaneSpeed(speed)
	if !widthOK || !speedOK {
		d.warnUnknownRate("PHY=" + width + " SPD=" + speed)
		return ib.Rate{}
	}
	return ib.Rate{Width: lanes, Speed: perLane}
}

// subnetListType consumes the start of a line's half. The Type is 0 unless that is next.
func (c *cursor) subnetListType() (e subnetListEnd) {
	switch {
	case !c.take("{"):
	case c.take("SW"):
		e.Type = ib.NodeSwitch
	case c.take("CA"):
		e.Type = ib.NodeCA
	case c.take("RTR"), c.take("Rt"):
		e.Type = ib.NodeRouter
	}
	e.runsManager = c.take("-SM")
	return e
}

// subnetListEnd consumes a line's half, and reports whether that is whole.
func (c *cursor) subnetListEnd() (e subnetListEnd, ok bool) {
	e = c.subnetListType()
	ok = e.Type != 0
	field := func(key string, most uint64) uint64 {
		value, found := c.hexAfter(key)
		ok = ok && found && value <= most
		return value
	}
	e.ports = int(field("Ports:", math.MaxUint8))
	e.SystemGUID = ib.GUID(field("SystemGUID:", math.MaxUint64))
	e.GUID = ib.GUID(field("NodeGUID:", math.MaxUint64))
	e.portGUID = ib.GUID(field("PortGUID:", math.MaxUint64))
	e.Model.Vendor = uint32(field("VenID:", 1<<24-1))
	// opensm may swap the bytes of the 16-bit DeviceID as if it had 32.
	device := field("DevID:", math.MaxUint32)
	e.Model.Device = cmp.Or(uint16(device>>16), uint16(device))
	field("Rev:", math.MaxUint32)
	if c.take("{") {
		description, rest, _ := strings.Cut(string(*c), "} LID:")
		e.Description = description
		*c = cursor("LID:" + rest)
	}
	e.lid = int(field("LID:", math.MaxUint16))
	e.num = int(field("PN:", math.MaxUint8))
	return e, ok && e.GUID != 0 && c.take("}")
}

// node returns a port's node, which it defines at the first mention.
func (d *subnetListReader) node(e subnetListEnd) *record {
	id := e.GUID.String()
	if r := d.byID[id]; r != nil {
		return r
	}
	if e.ports > MaxAdapterPorts {
		e.Type = ib.NodeSwitch
	}
	r := d.define(id, Node{Identity: e.Identity}, e.ports)
	r.Description = e.Description
	if e.runsManager && e.Type == ib.NodeCA {
		d.initiator = e.GUID
	}
	return r
}

func (d *subnetListReader) addLink(l subnetListLink) {
	from := d.node(l.near)
	to := d.node(l.far)
	d.setAddress(from, l.near.num, l.near.portGUID, l.near.lid, true)
	d.setAddress(to, l.far.num, l.far.portGUID, l.far.lid, false)
	if !l.down {
		near, _ := d.link(from, l.near.num, to, l.far.num)
		near.observe(l.rate)
	}
}
