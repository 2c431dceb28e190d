package partition

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"net/netip"
	"strconv"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/textfile"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Load reads a partitions.conf.
func Load(path string) (policy Policy, warnings []string, err error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, nil, err
	}
	return Parse(path, data)
}

// Parse reads the contents of a partitions.conf. Where opensm would guess or open
// the fabric to all, it gives an error, of type *textfile.Error.
func Parse(name string, data []byte) (policy Policy, warnings []string, err error) {
	p := parser{
		file:  name,
		used:  map[ib.PKey]bool{Default: true},
		named: map[string]ib.PKey{"Default": Default},
	}
	for line := range strings.Lines(string(textfile.Normalize(data))) {
		p.line++
		p.readLine(line)
	}
	p.endDefinition() // the last may lack its semicolon
	if p.err != nil {
		return nil, nil, p.err
	}
	if p.policy == nil {
		warning := name + ": it defines no partition, so the fabric is open to all, as under opensm"
		return Open(), []string{warning}, nil
	}
	return p.policy, p.warnings, nil
}

// parser reads definitions of this form, which may span lines and share them:
//
//	NAME=PKEY,FLAG,FLAG=VALUE : MEMBER, MEMBER=MEMBERSHIP, mgid=GID,FLAG=VALUE ;
//
// The part before the colon is the header. The parser keeps the first error.
type parser struct {
	file     string
	line     int
	err      error
	warnings []string

	policy       Policy
	used         map[ib.PKey]bool
	named        map[string]ib.PKey
	lastAssigned ib.PKey // to a definition that has no key

	// The definition that is being read.
	header            []byte // so far
	headerLine        int
	current           *Definition // once its header has ended
	defaultMembership Membership
}

func (p *parser) readLine(line string) {
	line, _, _ = strings.Cut(line, "#")
	for p.err == nil {
		part, rest, ended := strings.Cut(line, ";")
		p.read(part)
		if !ended {
			return
		}
		p.endDefinition()
		line = rest
	}
}

func (p *parser) failf(format string, args ...any) {
	if p.err == nil {
		p.err = &textfile.Error{File: p.file, Line: p.line, Cause: fmt.Sprintf(format, args...)}
	}
}

func (p *parser) endDefinition() {
	if len(p.header) > 0 {
		p.line = p.headerLine
		p.failf("a definition has the form NAME=PKEY,FLAGS: MEMBERS; and this one has no colon")
	} else if p.current != nil {
		p.policy = append(p.policy, *p.current)
		p.current = nil
	}
}

// setting is NAME or NAME=VALUE.
type setting struct{ name, value string }

// cutSetting takes the first of a list of settings.
func cutSetting(text string) (first setting, rest string) {
	item, rest, _ := strings.Cut(text, ",")
	name, value, _ := strings.Cut(item, "=")
	return setting{name: strings.TrimSpace(name), value: strings.TrimSpace(value)}, rest
}

// settings yields those of a list one at a time, since a line may have millions.
func settings(text string) iter.Seq[setting] {
	return func(yield func(setting) bool) {
		for item := range strings.SplitSeq(text, ",") {
			if s, _ := cutSetting(item); !yield(s) {
				return
			}
		}
	}
}

// abbreviates reports whether a word is the start of a keyword, in either case.
func abbreviates(word, keyword string) bool {
	return word != "" && len(word) <= len(keyword) && strings.EqualFold(word, keyword[:len(word)])
}

// read reads a part of a definition, which has no semicolon and no line end within it.
func (p *parser) read(text string) {
	if p.current == nil {
		header, rest, ended := strings.Cut(text, ":")
		if len(p.header) == 0 {
			p.headerLine = p.line
		}
		p.header = append(p.header, strings.TrimSpace(header)...)
		if !ended {
			return
		}
		p.readHeader(string(p.header))
		p.header = nil
		text = rest
	}
	for text != "" && p.err == nil {
		var item setting
		item, text = cutSetting(text)
		if strings.EqualFold(item.name, "mgid") { // which has the rest of the line
			p.readGroup(item.value, text)
			return
		}
		p.readMember(item)
	}
}

func (p *parser) number(s setting, least, most uint64) uint64 {
	v, err := strconv.ParseUint(s.value, 0, 64)
	if err != nil || v < least || v > most {
		p.failf("%s must be a number from %d to %#x, not %q", s.name, least, most, s.value)
	}
	return v
}

// readHeader starts a definition.
func (p *parser) readHeader(header string) {
	first, flags := cutSetting(header)
	name, key := first.name, first.value
	if key == "" && name != "" && name[0] >= '0' && name[0] <= '9' { // a key without a name
		name, key = "", name
	}
	d := &Definition{Name: name, PKey: cmp.Or(p.readPKey(key), p.named[name])}
	if d.PKey == 0 {
		d.PKey = p.unusedPKey()
	}
	if !p.used[d.PKey] && name != "" && p.named[name] == 0 {
		p.named[name] = d.PKey
	}
	p.used[d.PKey] = true
	p.current = d
	p.defaultMembership = Limited
	p.readFlags(flags)
}

// readPKey returns the partition of a P_Key, or 0 if the text is empty.
func (p *parser) readPKey(text string) ib.PKey {
	if text == "" {
		return 0
	}
	v := p.number(setting{name: "a P_Key", value: text}, 0, math.MaxUint32)
	key := ib.PKey(v).Partition()
	if v > math.MaxUint16 {
		p.warnings = append(p.warnings,
			fmt.Sprintf("%s:%d: a P_Key has 16 bits, so %s means %v", p.file, p.line, text, key))
	}
	return key
}

// unusedPKey chooses the key of a definition that gives none.
func (p *parser) unusedPKey() ib.PKey {
	for {
		p.lastAssigned++
		if p.lastAssigned >= Default {
			p.failf("no P_Key is left for this partition")
			return Default
		}
		if !p.used[p.lastAssigned] {
			return p.lastAssigned
		}
	}
}

// readFlags reads the flags in the current definition's header.
func (p *parser) readFlags(flags string) {
	group := Broadcast(p.current.PKey)
	var scopes []uint8
	ipoib := false
	for flag := range settings(flags) {
		if flag == (setting{}) || p.groupFlag(flag, &group, &scopes) {
			continue
		}
		switch {
		case abbreviates(flag.name, "ipoib"):
			ipoib = true
		case abbreviates(flag.name, "defmember"):
			p.defaultMembership = p.membership(flag.value)
		case strings.EqualFold(flag.name, "indx0"):
			p.current.First = true
		default:
			p.failf("there is no flag %q; the flags are ipoib, indx0, defmember, "+
				"mtu, rate, sl, scope, Q_Key, TClass and FlowLabel", flag.name)
		}
	}
	if ipoib {
		p.addGroups(group, scopes)
	}
}

// groupFlag applies a flag that describes a multicast group, and reports whether it is one.
func (p *parser) groupFlag(s setting, g *wire.MCMemberRecord, scopes *[]uint8) bool {
	switch {
	case abbreviates(s.name, "mtu"):
		g.MTU.Value = ib.MTU(p.number(s, uint64(ib.MTU256), uint64(ib.MTU4096)))
	case abbreviates(s.name, "rate"):
		g.Rate.Value = ib.RateCode(p.number(s, 2, 24))
	case abbreviates(s.name, "scope"):
		*scopes = append(*scopes, uint8(p.number(s, 1, 15)))
	case abbreviates(s.name, "Q_Key"):
		g.QKey = ib.QKey(p.number(s, 0, math.MaxUint32))
	case abbreviates(s.name, "TClass"):
		g.TrafficClass = uint8(p.number(s, 0, 255))
	case abbreviates(s.name, "sl"):
		g.SL = ib.SL(p.number(s, 0, uint64(ib.MaxSL)))
	case abbreviates(s.name, "FlowLabel"):
		g.FlowLabel = uint32(p.number(s, 0, 1<<20-1))
	default:
		return false
	}
	return true
}

// addGroups adds a group to the current definition, once for each scope.
func (p *parser) addGroups(g wire.MCMemberRecord, scopes []uint8) {
	if scopes == nil {
		scopes = []uint8{2} // link-local
	}
	for _, scope := range scopes {
		g.MGID[1] = g.MGID[1]&0xf0 | scope
		p.current.Groups = append(p.current.Groups, g)
	}
}

// readGroup reads "mgid=GID" and the flags that follow it.
func (p *parser) readGroup(gid, flags string) {
	addr, err := netip.ParseAddr(gid)
	g := Broadcast(p.current.PKey)
	g.MGID = addr.As16()
	if err != nil || !g.MGID.IsMulticast() {
		p.failf("%q is not the GID of a multicast group", gid)
	}
	// An IPoIB group has its partition's key in its MGID, where the file may leave it 0.
	key := ib.PKey(binary.BigEndian.Uint16(g.MGID[4:]))
	switch {
	case !isIPoIBGroup(g.MGID):
		g.QKey = 0
	case key != 0 && key.Full() != g.PKey:
		p.failf("the GID %s has the key of another partition", gid)
	default:
		binary.BigEndian.PutUint16(g.MGID[4:], uint16(g.PKey))
	}
	var scopes []uint8
	for flag := range settings(flags) {
		if flag.name != "" && !p.groupFlag(flag, &g, &scopes) {
			p.failf("a group has no flag %q; if that is a member, it needs a line of its own",
				flag.name)
		}
	}
	p.addGroups(g, scopes)
}

// isIPoIBGroup reports whether an MGID has the signature of IPv4 or IPv6 (RFC 4391, section 4).
func isIPoIBGroup(mgid ib.GID) bool {
	const ipv4, ipv6 = 0x401b, 0x601b
	signature := binary.BigEndian.Uint16(mgid[2:])
	return signature == ipv4 || signature == ipv6
}

// membership takes "both" as full, as opensm does unless it is told otherwise.
func (p *parser) membership(word string) Membership {
	switch {
	case abbreviates(word, "full") || abbreviates(word, "both"):
		return Full
	case !abbreviates(word, "limited"):
		p.failf("a membership is full, limited or both, not %q", word)
	}
	return Limited
}

// readMember reads "PORTS" or "PORTS=MEMBERSHIP".
func (p *parser) readMember(s setting) {
	// A GUID may have colons too, but never just one.
	endsHeader := strings.Contains(s.value, ":") || strings.Count(s.name, ":") == 1 && s.value != ""
	if endsHeader {
		p.failf("a new definition starts here, but the one before has not ended with a semicolon")
	}
	if s == (setting{}) || abbreviates(s.name, "NONE") {
		return
	}
	m := parseMember(s.name)
	if m.Class == "" && m.GUID == 0 {
		p.failf("%q is no member: "+
			"give a port's GUID, ALL, ALL_CAS, ALL_SWITCHES, ALL_ROUTERS or SELF", s.name)
	}
	m.Membership = p.defaultMembership
	if s.value != "" {
		m.Membership = p.membership(s.value)
	}
	p.current.Members = append(p.current.Members, m)
}

// parseMember reads a class or a GUID. It returns the zero value if the word is neither.
func parseMember(word string) Member {
	for _, class := range classes() {
		if abbreviates(word, string(class)) {
			return Member{Class: class}
		}
	}
	if v, err := strconv.ParseUint(word, 0, 64); err == nil {
		return Member{GUID: ib.GUID(v)}
	}
	if strings.Count(word, ":") >= 3 {
		guid, _ := ib.ParseGUID(word)
		return Member{GUID: guid}
	}
	return Member{}
}
