package topology

// This file reads the lines of ibnetdiscover's output, and of ibsim's files,
// whose format is the same with fewer details. Lines of other shapes are prompts,
// banners and warnings, and are passed over.

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// isDump reports whether any line starts a node's record, or is of a port list.
func isDump(text []byte) bool {
	for line := range bytes.Lines(text) {
		c := cursor(line)
		if listed := c; c.recordType() != 0 || listed.listedType() != 0 {
			return true
		}
	}
	return false
}

func parseDump(text []byte) (*Fabric, *Error) {
	d := &dumpParser{byID: map[string]*record{}}
	plainQuotes := strings.NewReplacer("“", `"`, "”", `"`)
	plainListMarks := strings.NewReplacer("‘", "'", "’", "'", " – ", " - ", " — ", " - ")
	for line := range strings.Lines(string(text)) {
		d.line++
		if !strings.Contains(line, `"`) && strings.Contains(line, "”") { // it has been through a word processor
			line = plainQuotes.Replace(line)
		}
		if !strings.ContainsAny(line, `"'`) && strings.Contains(line, "’") { // likewise, in a port list
			line = plainListMarks.Replace(line)
		}
		if d.readLine(cursor(strings.TrimRight(line, " \t\n"))); d.err != nil {
			return nil, d.err
		}
	}
	return d.finish()
}

func (d *dumpParser) readLine(c cursor) {
	if c.take("#") {
		if c.take("Initiated from node") {
			d.initiator, _ = c.hex()
			c.take("port")
			d.initiatorPort, _ = c.hex()
		}
		return
	}
	port, header, listed := c, c, c
	if num, ok := port.numberAfter("["); ok && port.take("]") {
		d.readPort(num, port)
	} else if typ := header.recordType(); typ != 0 {
		d.readHeader(typ, header)
	} else if listed.listedType() != 0 {
		d.readListed(c)
	} else if key, value, found := strings.Cut(string(c), "="); found {
		d.readSetting(strings.ToLower(strings.TrimSpace(key)), cursor(value))
	} else if word := c.word(); (word == "include" || word == "module") && c.take(`"`) || word == "do" && c != "" {
		d.failf("ibsim's %q lines are not supported; save what ibnetdiscover prints under ibsim, and load that", word)
	}
}

// recordType takes the word that starts a record, if a number and a name follow.
func (c *cursor) recordType() ib.NodeType {
	for _, kind := range []struct {
		word string
		typ  ib.NodeType
	}{{"Switch", ib.NodeSwitch}, {"Ca", ib.NodeCA}, {"Hca", ib.NodeCA}, {"Rt", ib.NodeRouter}, {"Router", ib.NodeRouter}} {
		ahead := *c
		if _, ok := ahead.numberAfter(kind.word); ok && (ahead.take(`"`) || ahead.take("“")) {
			c.take(kind.word)
			return kind.typ
		}
	}
	return 0
}

// readSetting reads a line that describes the next record.
func (d *dumpParser) readSetting(key string, c cursor) {
	value, ok := c.hex()
	ok = ok && (c == "" || strings.ContainsRune(" \t(#", rune(c[0])))
	switch next := &d.next; key {
	case "vendid":
		next.Model.Vendor, ok = uint32(value), ok && value < 1<<24
	case "devid":
		next.Model.Device, ok = uint16(value), ok && value < 1<<16
	case "sysimgguid":
		next.SystemGUID = value
	case "switchguid", "caguid", "hcaguid", "rtguid", "routerguid":
		if next.GUID = value; c.take("(") {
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
func (d *dumpParser) readHeader(typ ib.NodeType, c cursor) {
	ports, _ := c.number()
	id, ok := c.quoted(`"`, strings.Index)
	if !ok {
		d.failf("the node's name has no closing quote")
		return
	}
	r := d.define(id, typ, ports)
	if d.current = r; d.err != nil || !c.take("#") {
		return
	}
	if description, ok := c.quoted(`"`, strings.LastIndex); ok {
		r.Description = description
	}
	if r.BasePort0 = c.take("base"); typ == ib.NodeSwitch && (r.BasePort0 || c.take("enhanced")) && c.take("port 0") {
		d.readLID(&c, r.port(0), true)
	}
}

// readLID reads "lid 6 lmc 0", or just the first half. What a port says of itself counts most.
func (d *dumpParser) readLID(c *cursor, p *recordPort, own bool) {
	lid, ok := c.numberAfter("lid")
	lmc, _ := c.numberAfter("lmc")
	if lmc > maxLMC {
		d.failf("an LMC is at most %d, not %d", maxLMC, lmc)
	} else if ok {
		d.setLID(p, lid, ib.LMC(lmc), own)
	}
}

// portDetails takes what may follow a port's number: "[ext 6]" and "(GUID)".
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
func (d *dumpParser) readPort(num int, c cursor) {
	if c != "" && !strings.ContainsAny(string(c), `"(`) {
		return // a shell reports on its jobs like this
	}
	guid, ok1 := c.portDetails()
	id, ok2 := c.quoted(`"`, strings.Index)
	farNum, ok3 := c.numberAfter("[")
	ok4 := c.take("]")
	farGUID, ok5 := c.portDetails()
	switch {
	case !ok1 || !ok2 || !ok3 || !ok4 || !ok5:
		d.failf(`a port's line has the form [PORT] "NODE"[PORT], and this one is cut short or damaged`)
	case d.current == nil:
		d.failf("a port's line comes before any Switch, Ca or Rt line")
	}
	if d.err != nil {
		return
	}
	peer := d.mention(id)
	near, far := d.link(d.current, num, peer, farNum)
	if d.err != nil {
		return
	}
	d.setGUID(near, guid)
	d.setGUID(far, farGUID)
	rate := d.readOptions(&c)
	if c.take("#") {
		if d.current.Type != ib.NodeSwitch {
			d.readLID(&c, near, true)
		}
		if description, ok := c.quoted(`"`, strings.LastIndex); ok {
			peer.peerDescription = description
			d.readLID(&c, peer.addressed(far), false)
		}
		rate = cmp.Or(d.readRate(c.word()), rate)
	}
	near.Rate = cmp.Or(rate, near.Rate)
}

// readOptions reads ibsim's w=, s= and e=, which are sets as PortInfo has them.
func (d *dumpParser) readOptions(c *cursor) (rate ib.Rate) {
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
			return rate
		}
	}
	if widths != 0 || speeds.Speeds() != 0 {
		rate = ib.Rate{Width: cmp.Or(widths.Best(), ib.DefaultRate().Width), Speed: cmp.Or(speeds.Speeds(), ib.DefaultRate().Speed.Only()).Best()}
	}
	return rate
}

// readRate returns the zero rate for a word that does not even look like one.
func (d *dumpParser) readRate(word string) ib.Rate {
	c := cursor(word)
	if _, ok := c.number(); !ok || !c.take("x") {
		return ib.Rate{}
	}
	rate, err := ib.ParseRate(word)
	if err != nil {
		d.warnf(d.line, "the rate %q is unknown, so the link has its other end's, or the default", word)
	}
	return rate
}
