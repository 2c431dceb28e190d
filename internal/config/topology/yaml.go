package topology

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// yamlParser reads version 1 of the YAML format, which docs/fabric-files.md describes.
type yamlParser struct {
	document
	fabric Fabric
	lids   lidSpace

	// These are for the nodes that give none of their own.
	layer  ib.LinkLayer
	rate   ib.Rate
	mtu    ib.MTU
	limits ib.Limits

	lines map[string]int // where each host, adapter and switch is named, by place
	nodes map[string]*Node
	hosts map[string][]*Node
	// Some hardware gives a port the GUID of a node, its own or another.
	nodeGUIDs, portGUIDs map[ib.GUID]guidUse
	cabled               map[End]int // to the line of the cable
	interfaces           map[interfaceName]bool
}

// guidUse says what has been given a GUID, and on which line.
type guidUse struct {
	end  End // port 0 for a node's own GUID
	line int
}

func parseYAML(data []byte) (*Fabric, *Error) { return parseInPieces(data, pieceSize) }

// parseInPieces reads a file, which it hands to the YAML library in pieces of about the given size.
func parseInPieces(data []byte, size int) (*Fabric, *Error) {
	p := yamlParser{
		lines:      map[string]int{},
		nodes:      map[string]*Node{},
		hosts:      map[string][]*Node{},
		nodeGUIDs:  map[ib.GUID]guidUse{},
		portGUIDs:  map[ib.GUID]guidUse{},
		cabled:     map[End]int{},
		interfaces: map[interfaceName]bool{},
	}
	root := p.read(data, size)
	p.checkSize(root)
	if p.err != nil {
		return nil, p.err
	}
	p.checkVersion(root)
	top := p.fields(root, "a fabric file", "version", "link_layer", "rate", "mtu", "limits",
		"hosts", "switches", "routers", "cables", "partitions", "ipoib", "faults")
	p.layer = p.layerOr(top["link_layer"], ib.InfiniBand)
	p.rate = p.rateOr(top["rate"], ib.DefaultRate())
	p.mtu = p.mtuOr(top["mtu"], ib.MTU4096)
	p.limits = p.limitsOr(top["limits"], hca.FullLimits())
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
	if p.err == nil {
		p.lids.findRepeats(p.fabric.Cables, func(_ *Port, line int, err error) {
			p.err = cmp.Or(p.err, &Error{Line: line, Cause: err.Error()})
		})
	}
	if p.err != nil {
		return nil, p.err
	}
	p.fabric.complete(p.isGUIDUsed)
	p.each(top["partitions"], "partitions", p.partition)
	p.each(top["ipoib"], "ipoib", p.ipoib)
	p.each(top["faults"], "faults", p.fault)
	return &p.fabric, p.err
}

func (p *yamlParser) isGUIDUsed(g ib.GUID) bool {
	return p.nodeGUIDs[g].line != 0 || p.portGUIDs[g].line != 0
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
	p.failf(root, causeNoFormat)
}

// validName allows what can be a file name in sysfs and a part of a place.
var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}$`)

// name reads the name that is given to the host or node at n, and claims the place that it makes
// with the prefix.
func (p *yamlParser) name(n, given value, what, prefix string) string {
	name := p.text(given, "a name")
	line, taken := p.lines[prefix+name]
	switch {
	case name == "":
		p.failf(n, "%s needs a name", what)
	case !validName.MatchString(name):
		p.failf(given,
			"%q cannot be a name: use at most 63 letters, digits and the marks _ . -", name)
	case taken:
		p.failf(given, "%s%s is already named on line %d", prefix, name, line)
	default:
		p.lines[prefix+name] = given.at()
	}
	return name
}

// layerOr reads a link layer, or returns the inherited one if none is given.
func (p *yamlParser) layerOr(n value, inherited ib.LinkLayer) ib.LinkLayer {
	if n.isNull() {
		return inherited
	}
	layer, err := ib.ParseLinkLayer(p.text(n, "link_layer"))
	if err != nil {
		p.failf(n, "%v", err)
	}
	return layer
}

// rateOr reads a rate, or returns the inherited one if none is given.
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
	use, taken := used[g]
	switch {
	case err != nil:
		p.failf(n, "%v", err)
	case g == 0:
		p.failf(n, "a GUID cannot be 0; leave it out to have one chosen")
	case taken:
		p.failf(n, "GUID %v is already used on line %d", g, use.line)
	}
	used[g] = guidUse{end: of, line: n.at()}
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
	p.fabric.Hosts = append(p.fabric.Hosts, host)
	p.hosts[host.Name] = host.Adapters
}

// node reads a switch, a router or an adapter. An adapter's place has its host as a prefix.
func (p *yamlParser) node(n value, typ ib.NodeType, prefix string) *Node {
	what := describeType(typ)
	keys := []string{
		"name", "guid", "description", "link_layer", "rate", "mtu", "ports",
		"system_guid", "vendor_id", "device_id",
	}
	if typ == ib.NodeCA {
		keys = append(keys, "limits", "pci")
	}
	if typ == ib.NodeSwitch {
		keys = append(keys, "port_guid", "lid", "lmc", "managed")
	}
	f := p.fields(n, what, keys...)
	name := p.name(n, f["name"], what, prefix)
	count, listed := p.portList(f["ports"], typ)
	if p.err != nil {
		return new(Node)
	}
	node := newNode(typ, name, count, p.rateOr(f["rate"], p.rate))
	node.LinkLayer = p.layerOr(f["link_layer"], p.layer)
	if typ == ib.NodeRouter && node.LinkLayer == ib.Ethernet {
		p.failf(n, "a router is InfiniBand's; on Ethernet, use a switch")
	}
	p.identity(f, node)
	mtu := p.mtuOr(f["mtu"], p.mtu)
	for i := range node.Ports {
		var entry value
		if listed != nil {
			entry = listed[i]
		}
		p.port(n, entry, End{Node: node, Port: ib.PortNum(i + 1)}, mtu)
	}
	if typ == ib.NodeCA {
		node.SetLimits(p.limitsOr(f["limits"], p.limits))
		node.PCI = p.pci(f["pci"])
	}
	if typ == ib.NodeSwitch {
		node.Port0.SetMTU(mtu)
		p.port0(n, f, node)
	}
	p.nodes[prefix+name] = node
	return node
}

// describeType names a type of node for messages.
func describeType(typ ib.NodeType) string {
	switch typ {
	case ib.NodeSwitch:
		return "a switch"
	case ib.NodeRouter:
		return "a router"
	default:
		return "an adapter"
	}
}

// portList reads a node's key "ports", which is a number, a list, or missing. The entries are nil
// unless it is a list.
func (p *yamlParser) portList(ports value, typ ib.NodeType) (count int, entries []value) {
	switch {
	case ports.isNull() && typ == ib.NodeSwitch:
		return commonRadix, nil
	case ports.isNull():
		return 1, nil
	case ports.kind == scalarKind:
		return p.count(ports, "ports", 1, maxPorts(typ)), nil
	}
	entries = p.list(ports, "ports, unless it is a number,")
	if len(entries) < 1 || len(entries) > maxPorts(typ) {
		p.failf(ports, "%s has from 1 to %d ports", describeType(typ), maxPorts(typ))
	}
	return len(entries), entries
}

// port reads a port of the node at n, from an entry that may be missing.
func (p *yamlParser) port(n, entry value, end End, nodeMTU ib.MTU) {
	isSwitch := end.Node.Type == ib.NodeSwitch
	keys := []string{"rate", "mtu", "guid", "lid", "lmc"}
	if isSwitch {
		keys = keys[:2] // its external ports have no addresses
	}
	var f fields
	if !entry.isNull() {
		f = p.fields(entry, "a port of "+describeType(end.Node.Type), keys...)
	}
	port := end.Spec()
	port.Rate = p.rateOr(f["rate"], port.Rate)
	port.SetMTU(p.mtuOr(f["mtu"], nodeMTU))
	if !isSwitch {
		p.addresses(n, f["guid"], f, end)
	}
}

// port0 reads the management port of the switch at n, from the switch's own fields.
func (p *yamlParser) port0(n value, f fields, node *Node) {
	node.BasePort0 = !p.boolean(f["managed"], "managed", true)
	guid := f["port_guid"]
	if guid.isNull() {
		guid = f["guid"]
	}
	p.addresses(n, guid, f, End{Node: node})
}

// identity reads what a node reports in NodeInfo and NodeDescription.
func (p *yamlParser) identity(f fields, node *Node) {
	node.GUID = p.guid(f["guid"], p.nodeGUIDs, End{Node: node})
	node.SystemGUID = p.guid(f["system_guid"], map[ib.GUID]guidUse{}, End{}) // nodes may share it
	node.Model.Vendor = uint32(p.optionalNumber(f["vendor_id"], "vendor_id", 1<<24-1))
	node.Model.Device = uint16(p.optionalNumber(f["device_id"], "device_id", 1<<16-1))
	node.Description = p.text(f["description"], "description")
	if len(node.Description) > ib.MaxDescription || strings.ContainsFunc(node.Description, ib.Unprintable) {
		p.failf(f["description"], "a description is one line of at most %d bytes", ib.MaxDescription)
	}
}

// addresses reads the GUID, the LID and the LMC of an end port of the node at n.
func (p *yamlParser) addresses(n, guid value, f fields, end End) {
	port := end.Spec()
	port.GUID = p.guid(guid, p.portGUIDs, end)
	port.LID = ib.LID(p.optionalNumber(f["lid"], "lid", uint64(ib.MaxUnicastLID)))
	port.LMC = ib.LMC(p.optionalNumber(f["lmc"], "lmc", maxLMC))
	if end.Node.LinkLayer == ib.Ethernet && (port.LID != 0 || port.LMC != 0) {
		p.failf(n, "an Ethernet port has no lid and no lmc")
	}
	if err := p.lids.count(port); err != nil {
		p.failf(n, "%v", err)
		return
	}
	if port.LID == 0 {
		return
	}
	if err := p.lids.claim(port, f["lid"].at()); err != nil {
		p.failf(f["lid"], "%v", err)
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
		cable[i] = end
		p.cabled[end] = at.at()
	}
	if p.err == nil && cable[0].Node.LinkLayer != cable[1].Node.LinkLayer {
		p.failf(n, "a cable cannot join %v to %v; give both ends the same link_layer",
			cable[0].Node.LinkLayer, cable[1].Node.LinkLayer)
	}
	p.fabric.Cables = append(p.fabric.Cables, cable)
}

// find returns the port that a place names. A GUID may stand for the node or the port, and the
// port's number may be left out if there is no choice.
func (p *yamlParser) find(place string) (End, error) {
	name, port := place, ""
	end := End{Node: p.nodes[name]}
	if i := strings.LastIndexByte(place, '/'); end.Node == nil && i >= 0 {
		name, port = place[:i], place[i+1:]
		end.Node = p.nodes[name]
	}
	if end.Node == nil {
		end = p.findGUID(name)
	}
	if end.Node == nil {
		return end, p.unknown(place)
	}
	count := len(end.Node.Ports)
	if port == "" {
		if end.Port == 0 && count != 1 {
			return end, fmt.Errorf("%s has %d ports; say which, as in %[1]s/1", name, count)
		}
		end.Port = cmp.Or(end.Port, 1)
		return end, nil
	}
	num, err := strconv.Atoi(port)
	if err != nil || num < 1 || num > count {
		return end, fmt.Errorf("%s has no port %q; its ports are 1 to %d", name, port, count)
	}
	end.Port = ib.PortNum(num)
	return end, nil
}

// findGUID returns the port or else the node that the file has given a GUID, or the zero value.
func (p *yamlParser) findGUID(text string) End {
	g, err := ib.ParseGUID(text)
	if err != nil {
		return End{}
	}
	return cmp.Or(p.portGUIDs[g].end, p.nodeGUIDs[g].end)
}

// unknown returns the error for a place that names nothing.
func (p *yamlParser) unknown(place string) error {
	name, _, _ := strings.Cut(place, "/")
	var places []string
	for _, a := range p.hosts[name] {
		places = append(places, name+"/"+a.Name)
	}
	if places != nil {
		return fmt.Errorf("%q names no port; the adapters of that host are %s",
			place, strings.Join(places, ", "))
	}
	return fmt.Errorf("%q names no port; "+
		"write HOST/ADAPTER/PORT or SWITCH/PORT, with names from this file", place)
}
