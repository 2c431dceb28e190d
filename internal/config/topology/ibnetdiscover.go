package topology

// This file reads the lines of ibnetdiscover's output, and of ibsim's files,
// whose format is the same with fewer details. Lines of other shapes are prompts,
// banners and warnings, and are passed over.

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// discoverReader reads the output of ibnetdiscover, or one of ibsim's files. Those have a record for
// each node: a header line, and then a line for each cabled port.
type discoverReader struct {
	*builder
	current *record
	next    Node // what has been said of the next record
	// lastRead is the number of the last line that was a record's header or a port's.
	lastRead int
}

// isDiscoverLine reports whether a line starts a node's record, or is of a port list.
func isDiscoverLine(header cursor) bool {
	listed := header
	return header.recordType() != 0 || listed.listedType() != 0
}

func parseDiscover(text []byte) (*Fabric, *Error) {
	d := &discoverReader{builder: newBuilder()}
	plainListMarks := strings.NewReplacer("‘", "'", "’", "'", " – ", " - ", " — ", " - ")
	for line := range d.lines(text) {
		line = plainQuotes(line)
		// A word processor may have replaced a port list's quotes and dashes too.
		if !strings.ContainsAny(line, `"'`) && strings.Contains(line, "’") {
			line = plainListMarks.Replace(line)
		}
		d.readLine(cursor(line))
	}
	return d.finish()
}

// readLine tries each shape of line in turn, on a copy of the cursor.
func (d *discoverReader) readLine(line cursor) {
	c := line
	if c.take("#") {
		d.readComment(c)
		return
	}
	c = line
	if num, ok := c.numberAfter("["); ok && c.take("]") {
		d.readPort(num, c)
		return
	}
	c = line
	if typ := c.recordType(); typ != 0 {
		d.readHeader(typ, c)
		return
	}
	c = line
	if c.listedType() != 0 {
		d.readListed(line)
		return
	}
	if key, value, found := strings.Cut(string(line), "="); found {
		d.readSetting(strings.ToLower(strings.TrimSpace(key)), cursor(value))
		return
	}
	d.refuseWrapped(line)
	d.refuseDirective(line)
}

// recordLineEnd matches the last words of a header's line or a port's: an LMC or a rate.
var recordLineEnd = regexp.MustCompile(`(\blmc \d|(^|\d)x([A-Z]DR|FDR10))$`)

// refuseWrapped fails if a line is the rest of the one before it. Passing over it would lose a
// description, a LID or a rate.
func (d *discoverReader) refuseWrapped(line cursor) {
	if d.line == d.lastRead+1 && d.current != nil && recordLineEnd.MatchString(string(line)) {
		d.failf("this is the end of line %d; join the lines that a mail or a terminal has wrapped", d.lastRead)
	}
}

// readComment reads the comment that says where ibnetdiscover ran, and passes over any other.
func (d *discoverReader) readComment(c cursor) {
	if c.take("Initiated from node") {
		d.initiator, _ = c.hex()
		c.take("port")
		d.initiatorPort, _ = c.hex()
	} else if c.take(`"`) || c.take("lid ") {
		d.refuseWrapped(c)
	}
}

// refuseDirective fails if a line is one of ibsim's directives, which would change the fabric.
func (d *discoverReader) refuseDirective(c cursor) {
	word := c.word()
	namesFile := (word == "include" || word == "module") && c.take(`"`)
	isCommand := word == "do" && c != ""
	if namesFile || isCommand {
		d.failf("ibsim's %q lines are not supported; "+
			"save what ibnetdiscover prints under ibsim, and load that", word)
	}
}

// recordType consumes the word that starts a record, if a number and a name follow. Otherwise it
// returns 0.
func (c *cursor) recordType() ib.NodeType {
	for _, kind := range []struct {
		word string
		typ  ib.NodeType
	}{
		{word: "Switch", typ: ib.NodeSwitch},
		{word: "Ca", typ: ib.NodeCA},
		{word: "Hca", typ: ib.NodeCA},
		{word: "Rt", typ: ib.NodeRouter},
		{word: "Router", typ: ib.NodeRouter},
	} {
		ahead := *c
		if _, ok := ahead.numberAfter(kind.word); ok && (ahead.take(`"`) || ahead.take("“")) {
			c.take(kind.word)
			return kind.typ
		}
	}
	return 0
}

// readSetting reads the value of a line such as "vendid=0x2c9", which describes the next record.
func (d *discoverReader) readSetting(key string, c cursor) {
	value, ok := c.hex()
	ok = ok && (c == "" || strings.ContainsRune(" \t(#", rune(c[0])))
	next := &d.next
	switch key {
	case "vendid":
		next.Model.Vendor = uint32(value)
		ok = ok && value < 1<<24
	case "devid":
		next.Model.Device = uint16(value)
		ok = ok && value < 1<<16
	case "sysimgguid":
		next.SystemGUID = value
	case "switchguid", "caguid", "hcaguid", "rtguid", "routerguid":
		next.GUID = value
		if c.take("(") {
			next.Port0.GUID, _ = c.hex()
		}
	default:
		return
	}
	if !ok {
		d.failf("%s is not followed by a hexadecimal number of its size", key)
	}
}

// readHeader reads a line such as
//
//	Switch 36 "S-0002c90200000010" # "leaf1" enhanced port 0 lid 6 lmc 0
func (d *discoverReader) readHeader(typ ib.NodeType, c cursor) {
	ports, _ := c.number()
	id, ok := c.quoted(`"`, strings.Index)
	if !ok {
		d.failf("the node's name has no closing quote")
		return
	}
	d.next.Type = typ
	r := d.define(id, d.next, ports)
	d.current = r
	d.lastRead = d.line
	d.next = Node{Identity: ib.Identity{Model: r.Model}} // only the model carries over
	if d.err != nil || !c.take("#") {
		return
	}
	if description, ok := c.quoted(`"`, strings.LastIndex); ok {
		r.Description = description
	}
	r.BasePort0 = c.take("base")
	if typ == ib.NodeSwitch && (r.BasePort0 || c.take("enhanced")) && c.take("port 0") {
		d.readLID(&c, r.port(0), true)
	}
}

// readLID reads "lid 6 lmc 0", or just the first half. What a port says of itself counts most.
func (d *discoverReader) readLID(c *cursor, p *recordPort, own bool) {
	lid, ok := c.numberAfter("lid")
	lmc, _ := c.numberAfter("lmc")
	if lmc > maxLMC {
		d.failf("an LMC is at most %d, not %d", maxLMC, lmc)
	} else if ok {
		d.setLID(p, lid, ib.LMC(lmc), own)
	}
}

// portDetails consumes what may follow a port's number: "[ext 6]" and "(GUID)". It reports false
// if one of them is damaged.
func (c *cursor) portDetails() (guid ib.GUID, ok bool) {
	if _, external := c.numberAfter("[ext"); external && !c.take("]") {
		return 0, false
	}
	if !c.take("(") {
		return 0, true
	}
	guid, ok = c.hex()
	return guid, ok && c.take(")")
}

// readPort reads the rest of a line such as
//
//	[1](2c90300000021) "S-0002c90200000010"[7] # lid 9 lmc 0 "leaf1" lid 6 4xEDR
func (d *discoverReader) readPort(num int, c cursor) {
	if c != "" && !strings.ContainsAny(string(c), `"(`) {
		return // a shell reports on its jobs like this
	}
	guid, detailsOK := c.portDetails()
	id, idOK := c.quoted(`"`, strings.Index)
	farNum, farNumOK := c.numberAfter("[")
	closed := c.take("]")
	farGUID, farDetailsOK := c.portDetails()
	if !detailsOK || !idOK || !farNumOK || !closed || !farDetailsOK {
		d.failf(`a port's line has the form [PORT] "NODE"[PORT], ` +
			"and this one is cut short or damaged")
		return
	}
	if d.current == nil {
		d.failf("a port's line comes before any Switch, Ca or Rt line")
		return
	}
	d.lastRead = d.line
	near, far := d.link(d.current, num, d.mention(id), farNum)
	if d.err != nil {
		return
	}
	d.setGUID(near, guid)
	d.setGUID(far, farGUID)
	optionRate := d.readOptions(&c)
	near.Rate = cmp.Or(optionRate, near.Rate)
	near.observe(d.readPortComment(c, near, far))
}

// readPortComment reads the LIDs and the peer's description in the comment that may end a port's
// line. It returns the link's rate, or the zero value.
func (d *discoverReader) readPortComment(c cursor, near, far *recordPort) ib.Rate {
	if !c.take("#") {
		return ib.Rate{}
	}
	if near.node.Type != ib.NodeSwitch {
		d.readLID(&c, near, true)
	}
	if description, ok := c.quoted(`"`, strings.LastIndex); ok {
		far.node.peerDescription = description
		d.readLID(&c, far.node.addressed(far), false)
	}
	return d.readRate(c.word())
}

// readOptions reads ibsim's w=, s= and e=: the sets of widths, speeds and extended speeds, encoded
// as in PortInfo. It returns the best rate among them, or the zero value.
func (d *discoverReader) readOptions(c *cursor) ib.Rate {
	var widths ib.Widths
	var speeds wire.SpeedFields
	for c.skipBlanks(); *c != "" && (*c)[0] != '#'; c.skipBlanks() {
		if n, ok := c.numberAfter("w="); ok && n > 0 && n < 32 {
			widths = ib.Widths(n)
		} else if n, ok := c.numberAfter("s="); ok && n > 0 && n < 8 {
			speeds.Base = uint8(n)
		} else if n, ok := c.numberAfter("e="); ok && n < 16 {
			speeds.Extended = uint8(n)
		} else {
			d.failf("after a port's peer come only w=1 to 31, s=1 to 7, e=0 to 15 and a comment")
			return ib.Rate{}
		}
	}
	if widths == 0 && speeds.Speeds() == 0 {
		return ib.Rate{}
	}
	rate := ib.DefaultRate()
	if widths != 0 {
		rate.Width = widths.Best()
	}
	if speeds.Speeds() != 0 {
		rate.Speed = speeds.Speeds().Best()
	}
	return rate
}

// readRate returns the zero rate for a word that does not even look like one.
func (d *discoverReader) readRate(word string) ib.Rate {
	c := cursor(word)
	if _, ok := c.number(); !ok || !c.take("x") {
		return ib.Rate{}
	}
	rate, err := ib.ParseRate(word)
	if err != nil {
		d.warnUnknownRate(word)
	}
	return rate
}
