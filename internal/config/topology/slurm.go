package topology

// This file reads Slurm's topology.conf for topology/tree, and what `scontrol show topology` prints.
// Each switch has a line with its children:
//
//	SwitchName=leaf1 Nodes=node[1-16]
//	SwitchName=spine Switches=leaf[1-4] LinkSpeed=100

import (
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/hostlist"
	"github.com/verbena-ib/verbena/internal/ib"
)

// slurmReader numbers a switch's ports in order: first its children, and then its parents.
type slurmReader struct {
	*builder
	switches []*slurmSwitch
	byName   map[string]*slurmSwitch
	adapters map[string]int // how many each host has
}

type slurmSwitch struct {
	*record
	children string // the list of its child switches
	hosts    int    // how many it has
	used     int    // how many of its ports are taken
}

// slurmKey consumes a key and its equals sign, and returns the key in lower case, or else "".
func (c *cursor) slurmKey() string {
	ahead := *c
	key := ahead.run("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")
	if !ahead.take("=") {
		return ""
	}
	*c = ahead
	return strings.ToLower(key)
}

func isSlurmLine(c cursor) bool {
	return (c.take("SwitchName") || c.take("BlockName") || c.take("RingName")) && c.take("=")
}

func parseSlurm(text []byte) (*Fabric, *Error) {
	s := &slurmReader{builder: newBuilder(), byName: map[string]*slurmSwitch{}, adapters: map[string]int{}}
	var joined strings.Builder
	for line := range s.lines(text) {
		line, _, _ = strings.Cut(line, "#")
		line, continues := strings.CutSuffix(strings.TrimRight(line, " \t"), `\`)
		joined.WriteString(line)
		if !continues {
			s.readLine(cursor(plainQuotes(joined.String())))
			joined.Reset()
		}
	}
	if joined.Len() > 0 {
		s.failf(`the file is cut short: its last line ends with \`)
	}
	for i := 0; i < len(s.switches) && s.err == nil; i++ {
		s.addChildSwitches(s.switches[i])
	}
	for _, sw := range s.switches {
		sw.declaredPorts = max(sw.used, commonRadix)
	}
	f, err := s.finish()
	if err != nil {
		return nil, err
	}
	f.Unstated.Ports = true
	return f, nil
}

func (s *slurmReader) readLine(line cursor) {
	c := line
	switch key := c.slurmKey(); {
	case line == "":
	case key == "blockname" || key == "blocksizes" || key == "ringname":
		s.failf("blocks and rings say nothing of switches and cables; " +
			"only the SwitchName lines of topology/tree can be loaded")
	case key != "":
		s.addSwitch(s.readSettings(line))
	case strings.EqualFold(c.word(), "Include"):
		s.failf("Include is not supported; put the lines of that file here")
	default:
		s.warnf(s.line, "this line has no setting, and is ignored")
	}
}

// readSettings returns the values on a line, by their keys in lower case.
func (s *slurmReader) readSettings(c cursor) map[string]string {
	settings := map[string]string{}
	for c.skipBlanks(); c != "" && s.err == nil; c.skipBlanks() {
		start := c
		key := c.slurmKey()
		value, isQuoted := c.quoted(`"`, strings.Index)
		if !isQuoted {
			value = c.word()
		}
		_, repeats := settings[key]
		switch {
		case !slices.Contains([]string{"switchname", "nodes", "switches", "linkspeed", "level"}, key):
			s.failf("%.40q is none of SwitchName=, Nodes=, Switches= and LinkSpeed=", start.word())
		case repeats:
			s.failf("%.40q repeats a key of this line", start.word())
		}
		settings[key] = value
	}
	return settings
}

func (s *slurmReader) addSwitch(settings map[string]string) {
	name := settings["switchname"]
	switch other := s.byName[name]; {
	case name == "":
		s.failf(`this line has no SwitchName; to continue the line before it, end that with \`)
	case other != nil:
		s.failf("the switch %.64q is already on line %d", name, other.line)
	case settings["nodes"] == "" && settings["switches"] == "":
		s.failf("the switch %.64q has neither Nodes nor Switches", name)
	}
	if s.err != nil {
		return
	}
	r := s.define("switch "+name, Node{Identity: ib.Identity{Type: ib.NodeSwitch}}, MaxSwitchPorts)
	r.Description = name
	sw := &slurmSwitch{record: r, children: settings["switches"]}
	s.switches = append(s.switches, sw)
	s.byName[name] = sw
	// scontrol adds levels, and gives a switch all the hosts below it too.
	if _, isScontrols := settings["level"]; !isScontrols || sw.children == "" {
		for _, host := range s.expand(settings["nodes"]) {
			s.link(s.newAdapter(host), 1, r, s.nextPort(sw))
		}
	}
	sw.hosts = sw.used
	for range s.expand(sw.children) {
		s.nextPort(sw)
	}
}

// expand returns the names in a list, each once. As in Slurm, blanks separate names too.
func (s *slurmReader) expand(list string) (names []string) {
	items := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	if len(items) == 0 {
		return nil
	}
	all, err := hostlist.Expand(strings.Join(items, ","))
	if err != nil {
		s.failf("%v", err)
	}
	if len(all) > MaxSwitchPorts {
		s.failf("this list has %d names, and a switch has at most %d ports; share them among several switches",
			len(all), MaxSwitchPorts)
		return nil
	}
	for _, name := range all {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// newAdapter gives a host another adapter, since it has one for each switch that lists it.
func (s *slurmReader) newAdapter(host string) *record {
	description := fmt.Sprintf("%s hca%d", host, s.adapters[host])
	s.adapters[host]++
	switch {
	case !validName.MatchString(host) || len(description) > ib.MaxDescription:
		s.failf("%.80q is no name for a host: it may have %d letters, digits and _ . -",
			host, ib.MaxDescription-len(" hca00"))
	case s.adapters[host] > MaxAdapters:
		s.failf("%s is on more than %d switches, and a host has no more adapters", host, MaxAdapters)
	}
	r := s.define("adapter "+description, Node{Identity: ib.Identity{Type: ib.NodeCA}}, 1)
	r.Description = description
	return r
}

func (s *slurmReader) nextPort(sw *slurmSwitch) int {
	sw.used++
	if sw.used > MaxSwitchPorts {
		s.failf("the switch %.64q has more than the %d cables that a switch can take",
			sw.Description, MaxSwitchPorts)
	}
	return sw.used
}

// addChildSwitches cables a switch's children to the ports that addSwitch has kept for them.
func (s *slurmReader) addChildSwitches(parent *slurmSwitch) {
	s.line = parent.line
	for i, name := range s.expand(parent.children) {
		switch child := s.byName[name]; child {
		case nil:
			s.failf("there is no line with SwitchName=%.64s", name)
		case parent:
			s.failf("the switch %.64q is its own child", name)
		default:
			s.link(child.record, s.nextPort(child), parent.record, parent.hosts+1+i)
		}
	}
}
