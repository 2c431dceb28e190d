package topology

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
)

// yamlParser reads version 1 of the YAML format, which docs/fabric-files.md describes.
type yamlParser struct {
	document
	fabric Fabric
	rate   ib.Rate
	lids   lidSpace

	lines map[string]int // where each host, adapter and switch is named, by place
	nodes map[string]*Node
	hosts map[string][]*Node
	// Some hardware gives a port the GUID of a node, its own or another.
	nodeGUIDs, portGUIDs map[ib.GUID]guidUse
	cabled               map[End]int // to the line of the cable
	interfaces           map[interfaceName]bool
}

type guidUse struct {
	end  End // port 0 for a node's own GUID
	line int
}

func parseYAML(data []byte) (*Fabric, *Error) { return parseInPieces(data, pieceSize) }

func parseInPieces(data []byte, size int) (*Fabric, *Error) {
	p := yamlParser{lines: map[string]int{}, nodes: map[string]*Node{}, hosts: map[string][]*Node{}, cabled: map[End]int{}}
	p.nodeGUIDs, p.portGUIDs = map[ib.GUID]guidUse{}, map[ib.GUID]guidUse{}
	p.interfaces = map[interfaceName]bool{}
	root := p.read(data, size)
	p.checkSize(root)
	if p.err != nil {
		return nil, p.err
	}
	p.checkVersion(root)
	top := p.fields(root, "a fabric file", "version", "rate", "hosts", "switches", "routers", "cables", "partitions", "ipoib", "faults")
	p.rate = p.rateOr(top["rate"], ib.DefaultRate())
	p.each(top["hosts"], "hosts", p.host)
	if len(p.fabric.Hosts) == 0 {
		p.failf(root, "a fabric needs at least one entry under hosts")
	}
	p.each(top["switches"], "switches", func(n value) {
		p.fabric.Switches = append(p.fabric.Switches, p.node(n, ib.NodeSwitch, ""))
	})
	p.each(top["routers"], "routers", func(n value) {
		p.fabric.Routers = append(p.fabric.Routers, p.node(n, ib.NodeRouter, ""))
	})
	p.each(top["cables"], "cables", p.cable)
	if p.err != nil {
		return nil, p.err
	}
	p.fabric.complete(func(g ib.GUID) bool { return p.nodeGUIDs[g].line+p.portGUIDs[g].line != 0 })
	p.each(top["partitions"], "partitions", p.partition)
	p.each(top["ipoib"], "ipoib", p.ipoib)
	p.each(top["faults"], "faults", p.fault)
	return &p.fabric, p.err
}

// checkVersion comes before all else, since a later version may have other keys.
func (p *yamlParser) checkVersion(root value) {
	var pairs []value
	if root.kind == mappingKind {
		pairs = p.content(root)
	}
	for pair := range slices.Chunk(pairs, 2) {
		if p.scalar(pair[0]) == "version" {
			if v := p.text(pair[1], "version"); v != "1" {
				p.failf(pair[0], "this Verbena reads version 1 of the format, not %q", v)
			}
			return
		}
	}
	p.failf(root, `a fabric file starts with "version: 1", unless it is the output of ibnetdiscover or a file of ibsim's`)
}

// validName allows what can be a file name in sysfs and a part of a place.
var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}$`)

// name reads the name of the thing at n, and claims its place.
func (p *yamlParser) name(n, given value, what, prefix string) string {
	name := p.text(given, "a name")
	switch line, taken := p.lines[prefix+name]; {
	case name == "":
		p.failf(n, "%s needs a name", what)
	case !validName.MatchString(name):
		p.failf(given, "%q cannot be a name: use at most 63 letters, digits and the marks _ . -", name)
	case taken:
		p.failf(given, "%s%s is already named on line %d", prefix, name, line)
	default:
		p.lines[prefix+name] = given.at()
	}
	return name
}

func (p *yamlParser) rateOr(n value, inherited ib.Rate) ib.Rate {
	if n.isNull() {
		return inherited
	}
	rate, err := ib.ParseRate(p.text(n, "rate"))
	if err != nil {
		p.failf(n, "%v", err)
	}
	return rate
}

// guid reads a GUID that is not yet used, or returns 0 if none is given.
func (p *yamlParser) guid(n value, used map[ib.GUID]guidUse, of End) ib.GUID {
	if n.isNull() {
		return 0
	}
	g, err := ib.ParseGUID(p.text(n, "guid"))
	switch use, taken := used[g]; {
	case err != nil:
		p.failf(n, "%v", err)
	case g == 0:
		p.failf(n, "a GUID cannot be 0; leave it out to have one chosen")
	case taken:
		p.failf(n, "GUID %v is already used on line %d", g, use.line)
	}
	used[g] = guidUse{of, n.at()}
	return g
}

func (p *yamlParser) host(n value) {
	f := p.fields(n, "a host", "name", "adapters")
	host := Host{Name: p.name(n, f["name"], "a host", "")}
	adapters := p.list(f["adapters"], "adapters")
	if len(adapters) < 1 || len(adapters) > MaxAdapters {
		p.failf(n, "host %s needs from 1 to %d entries under adapters", host.Name, MaxAdapters)
		return
	}
	for _, a := range adapters {
		host.Adapters = append(host.Adapters, p.node(a, ib.NodeCA, host.Name+"/"))
	}
	p.fabric.Hosts, p.hosts[host.Name] = append(p.fabric.Hosts, host), host.Adapters
}

// node reads a switch, a router or an adapter, whose place has a prefix.
func (p *yamlParser) node(n value, typ ib.NodeType, prefix string) *Node {
	what, count, maxPorts := "an adapter", 1, MaxAdapterPorts
	keys := []string{"name", "guid", "description", "rate", "ports", "system_guid", "vendor_id", "device_id"}
	if typ == ib.NodeSwitch {
		what, count, maxPorts, keys = "a switch", commonRadix, MaxSwitchPorts, append(keys, "port_guid", "lid", "lmc", "managed")
	}
	if typ == ib.NodeRouter {
		what = "a router"
	}
	f := p.fields(n, what, keys...)
	name := p.name(n, f["name"], what, prefix)
	var listed []value
	if ports := f["ports"]; ports.kind == scalarKind {
		count = p.count(ports, "ports", maxPorts)
	} else if listed = p.list(ports, "ports, unless it is a number,"); !ports.isNull() {
		if count = len(listed); count < 1 || count > maxPorts {
			p.failf(ports, "%s has from 1 to %d ports", what, maxPorts)
		}
	}
	if p.err != nil {
		return new(Node)
	}
	node := newNode(typ, name, count, p.rateOr(f["rate"], p.rate))
	p.identity(f, node)
	for i := range node.Ports {
		keys, end := []string{"rate", "guid", "lid", "lmc"}, End{node, ib.PortNum(i + 1)}
		if typ == ib.NodeSwitch {
			keys = keys[:1]
		}
		var f fields
		if listed != nil {
			f = p.fields(listed[i], "a port of "+what, keys...)
		}
		if end.Spec().Rate = p.rateOr(f["rate"], end.Spec().Rate); typ != ib.NodeSwitch {
			p.addresses(n, f["guid"], f, end)
		}
	}
	if typ == ib.NodeSwitch {
		node.BasePort0 = !p.boolean(f["managed"], "managed", true)
		if f["port_guid"].isNull() {
			f["port_guid"] = f["guid"]
		}
		p.addresses(n, f["port_guid"], f, End{Node: node})
	}
	p.nodes[prefix+name] = node
	return node
}

func (p *yamlParser) identity(f fields, node *Node) {
	node.GUID, node.SystemGUID = p.guid(f["guid"], p.nodeGUIDs, End{Node: node}), p.guid(f["system_guid"], map[ib.GUID]guidUse{}, End{})
	node.Model = ib.Model{Vendor: uint32(p.optionalNumber(f["vendor_id"], "vendor_id", 1<<24-1)), Device: uint16(p.optionalNumber(f["device_id"], "device_id", 1<<16-1))}
	node.Description = p.text(f["description"], "description")
	if len(node.Description) > maxDescription || strings.ContainsFunc(node.Description, unprintable) {
		p.failf(f["description"], "a description is one line of at most %d bytes", maxDescription)
	}
}

// addresses reads those of an end port of the node at n.
func (p *yamlParser) addresses(n, guid value, f fields, end End) {
	port := end.Spec()
	port.GUID = p.guid(guid, p.portGUIDs, end)
	port.LID, port.LMC = ib.LID(p.optionalNumber(f["lid"], "lid", uint64(ib.MaxUnicastLID))), ib.LMC(p.optionalNumber(f["lmc"], "lmc", maxLMC))
	if err := p.lids.count(port); err != nil {
		p.failf(n, "%v", err)
	} else if port.LID != 0 {
		if err := p.lids.claim(port, f["lid"].at()); err != nil {
			p.failf(f["lid"], "%v", err)
		}
	}
}

func (p *yamlParser) cable(n value) {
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
		cable[i], p.cabled[end] = end, at.at()
	}
	p.fabric.Cables = append(p.fabric.Cables, cable)
}

// find returns the port that a place names.
func (p *yamlParser) find(place string) (End, error) {
	end, name, port := End{Node: p.nodes[place]}, place, ""
	if i := strings.LastIndexByte(place, '/'); end.Node == nil && i >= 0 {
		name, port = place[:i], place[i+1:]
		end.Node = p.nodes[name]
	}
	if g, err := ib.ParseGUID(name); end.Node == nil && err == nil {
		end = cmp.Or(p.portGUIDs[g].end, p.nodeGUIDs[g].end)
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

func (p *yamlParser) unknown(place string) error {
	name, _, _ := strings.Cut(place, "/")
	var places []string
	for _, a := range p.hosts[name] {
		places = append(places, name+"/"+a.Name)
	}
	if places != nil {
		return fmt.Errorf("%q names no port; the adapters of that host are %s", place, strings.Join(places, ", "))
	}
	return fmt.Errorf("%q names no port; write HOST/ADAPTER/PORT or SWITCH/PORT, with names from this file", place)
}
