package topology

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/verbena-ib/verbena/internal/ib"
)

// parser reads version 1 of the YAML format, which docs/fabric-files.md describes.
type parser struct {
	document
	fabric Fabric
	rate   ib.Rate
	lids   int

	lines  map[string]int // where each host, adapter and switch is named, by place
	nodes  map[string]*Node
	guids  map[ib.GUID]guidUse
	cabled map[End]int // to the line of the cable
}

type guidUse struct {
	end  End // port 0 for a node's own GUID
	line int
}

func parseYAML(data []byte) (*Fabric, *Error) {
	p := parser{lines: map[string]int{}, nodes: map[string]*Node{}, guids: map[ib.GUID]guidUse{}, cabled: map[End]int{}}
	root := p.root(data)
	if p.err != nil {
		return nil, p.err
	}
	p.checkVersion(root)
	top := p.fields(root, "a fabric file", "version", "rate", "hosts", "switches", "cables")
	p.rate = p.rateOr(top["rate"], ib.DefaultRate())
	for _, n := range p.list(top["hosts"], "hosts") {
		p.host(n)
	}
	if len(p.fabric.Hosts) == 0 {
		p.failf(root, "a fabric needs at least one entry under hosts")
	}
	for _, n := range p.list(top["switches"], "switches") {
		p.fabric.Switches = append(p.fabric.Switches, p.switchNode(n))
	}
	for _, n := range p.list(top["cables"], "cables") {
		p.cable(n)
	}
	if p.err != nil {
		return nil, p.err
	}
	p.fabric.complete(func(g ib.GUID) bool { _, taken := p.guids[g]; return taken })
	return &p.fabric, nil
}

// checkVersion comes before all else, since a later version may have other keys.
func (p *parser) checkVersion(root *yaml.Node) {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		if root.Content[i].Value == "version" {
			if v := p.text(root.Content[i+1], "version"); v != "1" {
				p.failf(root.Content[i], "this Verbena reads version 1 of the format, not %q", v)
			}
			return
		}
	}
	p.failf(root, `a fabric file starts with "version: 1"`)
}

// validName allows what can be a file name in sysfs and a part of a place.
var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}$`)

// name reads the name of the thing at n, and claims its place.
func (p *parser) name(n, value *yaml.Node, what, prefix string) string {
	name := p.text(value, "a name")
	switch line, taken := p.lines[prefix+name]; {
	case name == "":
		p.failf(n, "%s needs a name", what)
	case !validName.MatchString(name):
		p.failf(value, "%q cannot be a name: use at most 63 letters, digits and the marks _ . -", name)
	case taken:
		p.failf(value, "%s%s is already named on line %d", prefix, name, line)
	default:
		p.lines[prefix+name] = value.Line
	}
	return name
}

func (p *parser) rateOr(n *yaml.Node, inherited ib.Rate) ib.Rate {
	if isNull(n) {
		return inherited
	}
	rate, err := ib.ParseRate(p.text(n, "rate"))
	if err != nil {
		p.failf(n, "%v", err)
	}
	return rate
}

// guid reads the GUID of a node or a port, or returns 0 if none is given. One
// port may share its node's GUID, as on some hardware.
func (p *parser) guid(n *yaml.Node, of End) ib.GUID {
	if isNull(n) {
		return 0
	}
	g, err := ib.ParseGUID(p.text(n, "guid"))
	switch use, taken := p.guids[g]; {
	case err != nil:
		p.failf(n, "%v", err)
	case g == 0:
		p.failf(n, "a GUID cannot be 0; leave it out to have one chosen")
	case taken && use.end != End{Node: of.Node}:
		p.failf(n, "GUID %v is already used on line %d", g, use.line)
	}
	p.guids[g] = guidUse{of, n.Line}
	return g
}

func (p *parser) host(n *yaml.Node) {
	f := p.fields(n, "a host", "name", "adapters")
	host := Host{Name: p.name(n, f["name"], "a host", "")}
	adapters := p.list(f["adapters"], "adapters")
	if len(adapters) < 1 || len(adapters) > MaxAdapters {
		p.failf(n, "host %s needs from 1 to %d entries under adapters", host.Name, MaxAdapters)
		return
	}
	for _, a := range adapters {
		adapter := p.node(a, "an adapter", host.Name+"/", 1, MaxAdapterPorts)
		host.Adapters = append(host.Adapters, adapter)
		p.needLIDs(a, len(adapter.Ports))
	}
	p.fabric.Hosts = append(p.fabric.Hosts, host)
}

func (p *parser) switchNode(n *yaml.Node) *Node {
	p.needLIDs(n, 1)
	return p.node(n, "a switch", "", commonRadix, MaxSwitchPorts)
}

func (p *parser) needLIDs(at *yaml.Node, n int) {
	if p.lids += n; p.lids > MaxLIDs {
		p.failf(at, "from here on, the fabric needs more than the %d LIDs that a subnet has", MaxLIDs)
	}
}

// node reads an adapter, whose place has a prefix, or a switch.
func (p *parser) node(n *yaml.Node, what, prefix string, usualPorts, maxPorts int) *Node {
	f := p.fields(n, what, "name", "guid", "description", "rate", "ports")
	name := p.name(n, f["name"], what, prefix)
	if p.err != nil {
		return new(Node)
	}
	count, listed := usualPorts, []*yaml.Node(nil)
	if ports := f["ports"]; ports != nil && ports.Kind == yaml.ScalarNode && !isNull(ports) {
		count = p.number(ports, "ports", maxPorts)
	} else if listed = p.list(ports, "ports, unless it is a number,"); !isNull(ports) {
		if count = len(listed); count < 1 || count > maxPorts {
			p.failf(ports, "%s has from 1 to %d ports", what, maxPorts)
			return new(Node)
		}
	}

	node := newNode(name, count, p.rateOr(f["rate"], p.rate))
	node.GUID = p.guid(f["guid"], End{Node: node})
	node.Description = p.text(f["description"], "description")
	if len(node.Description) > maxDescription || strings.ContainsFunc(node.Description, unicode.IsControl) {
		p.failf(f["description"], "a description is one line of at most %d bytes", maxDescription)
	}
	for i, entry := range listed {
		keys := []string{"rate", "guid"}
		if prefix == "" {
			keys = keys[:1]
		}
		f, port := p.fields(entry, "a port of "+what, keys...), &node.Ports[i]
		port.GUID, port.Rate = p.guid(f["guid"], End{node, ib.PortNum(i + 1)}), p.rateOr(f["rate"], port.Rate)
	}
	p.nodes[prefix+name] = node
	return node
}

func (p *parser) cable(n *yaml.Node) {
	ends := p.list(n, "a cable")
	if len(ends) != len(Cable{}) {
		p.failf(n, "a cable is a list of two ports, such as [node1/hca0, switch1/1]")
		return
	}
	var cable Cable
	for i, at := range ends {
		place := p.text(at, "a cable's end")
		end, err := p.find(place)
		if err != nil {
			p.failf(at, "%v", err)
		} else if line, taken := p.cabled[end]; taken {
			p.failf(at, "%s already has the cable on line %d", place, line)
		}
		cable[i], p.cabled[end] = end, at.Line
	}
	p.fabric.Cables = append(p.fabric.Cables, cable)
}

// find returns the port that a place names.
func (p *parser) find(place string) (End, error) {
	end, name, port := End{Node: p.nodes[place]}, place, ""
	if i := strings.LastIndexByte(place, '/'); end.Node == nil && i >= 0 {
		name, port = place[:i], place[i+1:]
		end.Node = p.nodes[name]
	}
	if g, err := ib.ParseGUID(name); end.Node == nil && err == nil {
		end = p.guids[g].end
	}
	if end.Node == nil {
		return end, p.unknown(place)
	}
	count := len(end.Node.Ports)
	switch num, err := strconv.Atoi(port); {
	case port == "" && end.Port != 0:
	case port == "" && count == 1:
		end.Port = 1
	case port == "":
		return end, fmt.Errorf("%s has %d ports; say which, as in %[1]s/1", name, count)
	case err != nil || num < 1 || num > count:
		return end, fmt.Errorf("%s has no port %q; its ports are 1 to %d", name, port, count)
	default:
		end.Port = ib.PortNum(num)
	}
	return end, nil
}

func (p *parser) unknown(place string) error {
	name, _, _ := strings.Cut(place, "/")
	for _, h := range p.fabric.Hosts {
		if h.Name == name {
			var places []string
			for _, a := range h.Adapters {
				places = append(places, name+"/"+a.Name)
			}
			return fmt.Errorf("%q names no port; the adapters of that host are %s", place, strings.Join(places, ", "))
		}
	}
	return fmt.Errorf("%q names no port; write HOST/ADAPTER/PORT or SWITCH/PORT, with names from this file", place)
}
