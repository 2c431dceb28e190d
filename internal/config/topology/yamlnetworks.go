package topology

// This file reads a YAML file's partitions, IPoIB interfaces and faults, once all ports have their GUIDs.

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
)

// Interface sets up an IPoIB interface: a port's own or, with a key, a child of that.
type Interface struct {
	Port      End
	PKey      ib.PKey
	Connected bool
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
	f := p.fields(n, "a partition", "name", "pkey", "ipoib", "mtu", "first", "limited", "full", "none")
	d := partition.Definition{Name: p.text(f["name"], "name"), PKey: p.pkey(f["pkey"]).Partition(), First: p.boolean(f["first"], "first", false)}
	if d.PKey == 0 || strings.ContainsFunc(d.Name, unprintable) {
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
	for _, membership := range []partition.Membership{partition.Limited, partition.Full, partition.None} {
		for _, at := range p.list(f[membership.String()], membership.String()) {
			for _, m := range p.members(at) {
				m.Membership = membership
				d.Members = append(d.Members, m)
			}
		}
	}
	p.fabric.Partitions = append(p.fabric.Partitions, d)
}

// members returns the end ports at a place, or the class that it names.
func (p *yamlParser) members(at value) (all []partition.Member) {
	place := p.text(at, "a member")
	nodes := p.hosts[place]
	if n := p.nodes[place]; n != nil {
		nodes = []*Node{n}
	}
	for _, n := range nodes {
		for i := range n.Ports {
			all = append(all, partition.Member{GUID: End{n, ib.PortNum(i + 1)}.Addressed().GUID})
		}
	}
	if class := partition.ClassOf(place); all == nil && class != "" {
		return []partition.Member{{Class: class}}
	} else if all != nil {
		return slices.Compact(all)
	}
	end, err := p.find(place)
	if guid, guidErr := ib.ParseGUID(place); err != nil && guidErr == nil && guid != 0 && len(place) > len("0x") && place[:2] == "0x" {
		return []partition.Member{{GUID: guid}} // as in opensm, it need not be there
	} else if err != nil {
		p.failf(at, "%v", err)
		return nil
	}
	return []partition.Member{{GUID: end.Addressed().GUID}}
}

func (p *yamlParser) ipoib(n value) {
	f := p.fields(n, "an interface", "port", "pkey", "mode", "addresses")
	end, err := p.find(p.text(f["port"], "port"))
	mode := p.text(f["mode"], "mode")
	i := Interface{Port: end, PKey: p.pkey(f["pkey"]), Connected: mode == "connected"}
	if i.PKey != 0 {
		i.PKey = i.PKey.Full()
	}
	switch {
	case err != nil:
		p.failf(n, "%v", err)
	case end.Node.Type != ib.NodeCA:
		p.failf(n, "only an adapter's port has interfaces")
	case mode != "" && mode != "connected" && mode != "datagram":
		p.failf(f["mode"], "mode is datagram or connected, not %q", mode)
	case p.interfaces[interfaceName{end, i.PKey}]:
		p.failf(n, "this interface is already listed")
	}
	for _, at := range p.list(f["addresses"], "addresses") {
		prefix, err := netip.ParsePrefix(p.text(at, "an address"))
		if i.Addresses = append(i.Addresses, prefix); err != nil {
			p.failf(at, "%q is not an address with its prefix length, such as 10.0.0.1/24", p.scalar(at))
		}
	}
	p.interfaces[interfaceName{end, i.PKey}] = true
	p.fabric.Interfaces = append(p.fabric.Interfaces, i)
}

func (p *yamlParser) fault(n value) {
	fields, settings := p.fields(n, "a fault", fault.Keys()...), fault.Settings{}
	for key, given := range fields {
		settings[key] = p.text(given, key)
	}
	f, err := fault.Parse(settings)
	if err != nil {
		p.failf(n, "%v", err)
	}
	if _, isNode := p.nodes[f.Place]; f.Place != "" && !isNode && p.hosts[f.Place] == nil {
		if _, err := p.find(f.Place); err != nil {
			p.failf(fields["place"], "%v", err)
		}
	}
	p.fabric.Faults = append(p.fabric.Faults, f)
}
