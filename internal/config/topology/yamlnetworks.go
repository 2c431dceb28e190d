package topology

// This file reads a YAML file's partitions, IPoIB interfaces and faults, once all ports have their
// GUIDs.

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/hostlist"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
)

// Interface describes an IPoIB interface: a port's own or, with a P_Key, a child of that.
type Interface struct {
	Port      End
	PKey      ib.PKey
	Connected bool // connected mode, rather than datagram mode
	Addresses []netip.Prefix
}

// interfaceName is what tells one interface from another.
type interfaceName struct {
	port End
	pkey ib.PKey
}

func (p *yamlParser) pkey(n value) ib.PKey {
	if n.isNull() {
		return 0
	}
	key, err := ib.ParsePKey(p.text(n, "pkey"))
	if err != nil {
		p.failf(n, "%v", err)
	}
	return key
}

func (p *yamlParser) partition(n value) {
	f := p.fields(n, "a partition",
		"name", "pkey", "ipoib", "mtu", "first", "limited", "full", "none")
	d := partition.Definition{
		Name:  p.text(f["name"], "name"),
		PKey:  p.pkey(f["pkey"]).Partition(),
		First: p.boolean(f["first"], "first", false),
	}
	if d.PKey == 0 || strings.ContainsFunc(d.Name, ib.Unprintable) {
		p.failf(n, "a partition needs a pkey, and a name that is plain text")
	}
	if p.boolean(f["ipoib"], "ipoib", false) {
		d.Groups = append(d.Groups, partition.Broadcast(d.PKey))
	}
	if bytes := p.optionalNumber(f["mtu"], "mtu", 4096); bytes != 0 {
		i := slices.Index([]uint64{256, 512, 1024, 2048, 4096}, bytes)
		if i < 0 || d.Groups == nil {
			p.failf(f["mtu"], "mtu goes with ipoib, and is 256, 512, 1024, 2048 or 4096")
			return
		}
		d.Groups[0].MTU.Value = ib.MTU256 + ib.MTU(i)
	}
	// For a port that is in several of the lists, the later one counts.
	inOrder := []partition.Membership{partition.Limited, partition.Full, partition.None}
	for _, membership := range inOrder {
		key := membership.String()
		for _, at := range p.list(f[key], key) {
			for _, m := range p.members(at) {
				m.Membership = membership
				d.Members = append(d.Members, m)
			}
		}
	}
	p.fabric.Partitions = append(p.fabric.Partitions, d)
}

// members returns the end ports at a place, or the class that it names.
func (p *yamlParser) members(at value) []partition.Member {
	place := p.text(at, "a member")
	if n := p.nodes[place]; n != nil {
		return endPortsOf(n)
	}
	if adapters := p.hosts[place]; adapters != nil {
		return endPortsOf(adapters...)
	}
	if class := partition.ClassOf(place); class != "" {
		return []partition.Member{{Class: class}}
	}
	end, err := p.find(place)
	if err == nil {
		return []partition.Member{{GUID: end.Addressed().GUID}}
	}
	// As in opensm, a GUID need not be that of any port.
	guid, guidErr := ib.ParseGUID(place)
	if guidErr == nil && guid != 0 && strings.HasPrefix(place, "0x") {
		return []partition.Member{{GUID: guid}}
	}
	p.failf(at, "%v", err)
	return nil
}

// endPortsOf returns a member for each end port of some nodes.
func endPortsOf(nodes ...*Node) (all []partition.Member) {
	for _, n := range nodes {
		for i := range n.Ports {
			end := End{Node: n, Port: ib.PortNum(i + 1)}
			all = append(all, partition.Member{GUID: end.Addressed().GUID})
		}
	}
	return slices.Compact(all) // all ports of a switch have led to its port 0
}

func (p *yamlParser) ipoib(n value) {
	f := p.fields(n, "an interface", "port", "pkey", "mode", "addresses")
	end, err := p.find(p.text(f["port"], "port"))
	mode := p.text(f["mode"], "mode")
	i := Interface{Port: end, PKey: p.pkey(f["pkey"]), Connected: mode == "connected"}
	if i.PKey != 0 {
		i.PKey = i.PKey.Full()
	}
	name := interfaceName{port: end, pkey: i.PKey}
	switch {
	case err != nil:
		p.failf(n, "%v", err)
	case end.Node.Type != ib.NodeCA:
		p.failf(n, "only an adapter's port has interfaces")
	case end.Node.LinkLayer == ib.Ethernet:
		p.failf(n, "an Ethernet port has no IPoIB; with --netns it has an interface of its own")
	case mode != "" && mode != "connected" && mode != "datagram":
		p.failf(f["mode"], "mode is datagram or connected, not %q", mode)
	case p.interfaces[name]:
		p.failf(n, "this interface is already listed")
	}
	for _, at := range p.list(f["addresses"], "addresses") {
		prefix, err := netip.ParsePrefix(p.text(at, "an address"))
		if err != nil {
			p.failf(at, "%q is not an address with its prefix length, such as 10.0.0.1/24",
				p.scalar(at))
		}
		i.Addresses = append(i.Addresses, prefix)
	}
	p.interfaces[name] = true
	p.fabric.Interfaces = append(p.fabric.Interfaces, i)
}

func (p *yamlParser) fault(n value) {
	fields := p.fields(n, "a fault", fault.Keys()...)
	settings := fault.Settings{}
	for key, given := range fields {
		settings[key] = p.text(given, key)
	}
	f, err := fault.Parse(settings)
	if err != nil {
		p.failf(n, "%v", err)
	}
	if err := p.checkFaultPlace(f.Place); err != nil {
		p.failf(fields["place"], "%v", err)
	}
	p.fabric.Faults = append(p.fabric.Faults, f)
}

// checkFaultPlace refuses a place, or a list of places, that the file does not have.
func (p *yamlParser) checkFaultPlace(list string) (err error) {
	places := []string{list}
	if hostlist.IsList(list) {
		places, err = hostlist.Expand(list)
		if err != nil {
			return err
		}
	}
	for _, place := range places {
		namesPort := place != "" && p.nodes[place] == nil && p.hosts[place] == nil
		if !namesPort {
			continue
		}
		if _, err := p.find(place); err != nil {
			return err
		}
	}
	return nil
}
