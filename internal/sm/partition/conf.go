package partition

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"slices"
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
	p := parser{file: name, used: map[ib.PKey]bool{Default: true}, named: map[string]ib.PKey{"Default": Default}}
	for line := range strings.Lines(string(textfile.Normalize(data))) {
		p.line++
		line, _, _ = strings.Cut(line, "#")
		for more := true; more && p.err == nil; {
			var part string
			part, line, more = strings.Cut(line, ";")
			if p.read(part); more {
				p.endDefinition()
			}
		}
	}
	if p.endDefinition(); p.err != nil {
		return nil, nil, p.err
	}
	if p.policy == nil {
		return Open(), []string{name + ": it defines no partition, so the fabric is open to all, as under opensm"}, nil
	}
	return p.policy, p.warnings, nil
}

type parser struct {
	file     string
	line     int
	err      error
	warnings []string

	policy       Policy
	used         map[ib.PKey]bool
	named        map[string]ib.PKey
	lastAssigned ib.PKey // that was given out

	header            []byte // so far
	headerLine        int
	current           *Definition // once its header has ended
	defaultMembership Membership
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
		p.policy, p.current = append(p.policy, *p.current), nil
	}
}

// setting is NAME or NAME=VALUE.
type setting struct{ name, value string }

// cutSetting takes the first of a list of settings.
func cutSetting(text string) (first setting, rest string) {
	item, rest, _ := strings.Cut(text, ",")
	name, value, _ := strings.Cut(item, "=")
	return setting{strings.TrimSpace(name), strings.TrimSpace(value)}, rest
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
		p.header, text = nil, rest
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

func (p *parser) readHeader(header string) {
	first, flags := cutSetting(header)
	name, key := first.name, setting{"a P_Key", first.value}
	if key.value == "" && name != "" && name[0] >= '0' && name[0] <= '9' {
		name, key.value = "", name
	}
	d := &Definition{Name: name}
	if key.value != "" {
		v := p.number(key, 0, 1<<32-1)
		if d.PKey = ib.PKey(v).Partition(); v > 0xffff {
			p.warnings = append(p.warnings, fmt.Sprintf("%s:%d: a P_Key has 16 bits, so %s means %v", p.file, p.line, key.value, d.PKey))
		}
	}
	for d.PKey = cmp.Or(d.PKey, p.named[name]); d.PKey == 0; {
		if p.lastAssigned++; p.lastAssigned >= Default {
			p.failf("no P_Key is left for this partition")
			d.PKey = Default
		} else if !p.used[p.lastAssigned] {
			d.PKey = p.lastAssigned
		}
	}
	if !p.used[d.PKey] && name != "" && p.named[name] == 0 {
		p.named[name] = d.PKey
	}
	p.used[d.PKey], p.current, p.defaultMembership = true, d, Limited
	group, ipoib := Broadcast(d.PKey), false
	var scopes []uint8
	for flag := range settings(flags) {
		switch {
		case flag == setting{}:
		case p.groupFlag(flag, &group, &scopes):
		case abbreviates(flag.name, "ipoib"):
			ipoib = true
		case abbreviates(flag.name, "defmember"):
			p.defaultMembership = p.membership(flag.value)
		case strings.EqualFold(flag.name, "indx0"):
			d.First = true
		default:
			p.failf("there is no flag %q; the flags are ipoib, indx0, defmember, mtu, rate, sl, scope, Q_Key, TClass and FlowLabel", flag.name)
		}
	}
	if ipoib {
		p.addGroups(group, scopes)
	}
}

func (p *parser) groupFlag(s setting, g *wire.MemberRecord, scopes *[]uint8) bool {
	switch {
	case abbreviates(s.name, "mtu"):
		g.MTU.Value = ib.MTU(p.number(s, uint64(ib.MTU256), uint64(ib.MTU4096)))
	case abbreviates(s.name, "rate"):
		g.Rate.Value = ib.RateCode(p.number(s, 2, 24))
	case abbreviates(s.name, "scope"):
		*scopes = append(*scopes, uint8(p.number(s, 1, 15)))
	case abbreviates(s.name, "Q_Key"):
		g.QKey = ib.QKey(p.number(s, 0, 1<<32-1))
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

func (p *parser) addGroups(g wire.MemberRecord, scopes []uint8) {
	if scopes == nil {
		scopes = []uint8{2} // link-local
	}
	for _, scope := range scopes {
		g.MGID[1] = g.MGID[1]&0xf0 | scope
		p.current.Groups = append(p.current.Groups, g)
	}
}

func (p *parser) readGroup(gid, flags string) {
	addr, err := netip.ParseAddr(gid)
	g := Broadcast(p.current.PKey)
	if g.MGID = addr.As16(); err != nil || !g.MGID.IsMulticast() {
		p.failf("%q is not the GID of a multicast group", gid)
	}
	// A group of IP has its partition's key in its GID.
	if own := ib.BroadcastGID(g.PKey); g.MGID[2]&^0x20 != own[2] || g.MGID[3] != own[3] {
		g.QKey = 0
	} else if key := ib.PKey(g.MGID[4])<<8 | ib.PKey(g.MGID[5]); key != 0 && key.Full() != g.PKey {
		p.failf("the GID %s has the key of another partition", gid)
	} else {
		copy(g.MGID[4:6], own[4:])
	}
	var scopes []uint8
	for flag := range settings(flags) {
		if flag.name != "" && !p.groupFlag(flag, &g, &scopes) {
			p.failf("a group has no flag %q; if that is a member, it needs a line of its own", flag.name)
		}
	}
	p.addGroups(g, scopes)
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

func (p *parser) readMember(s setting) {
	if strings.Contains(s.value, ":") || strings.Contains(s.name, ":") && s.value != "" && strings.Count(s.name, ":") == 1 {
		p.failf("a new definition starts here, but the one before has not ended with a semicolon")
	}
	if s.name == "" && s.value == "" || abbreviates(s.name, "NONE") {
		return
	}
	m := Member{Membership: p.defaultMembership}
	if i := slices.IndexFunc(classes(), func(c Class) bool { return abbreviates(s.name, string(c)) }); i >= 0 {
		m.Class = classes()[i]
	} else if v, err := strconv.ParseUint(s.name, 0, 64); err == nil {
		m.GUID = ib.GUID(v)
	} else if strings.Count(s.name, ":") >= 3 {
		m.GUID, _ = ib.ParseGUID(s.name)
	}
	if m.Class == "" && m.GUID == 0 {
		p.failf("%q is no member: give a port's GUID, ALL, ALL_CAS, ALL_SWITCHES, ALL_ROUTERS or SELF", s.name)
	}
	if s.value != "" {
		m.Membership = p.membership(s.value)
	}
	p.current.Members = append(p.current.Members, m)
}
