package cluster

import (
	"net/netip"
	"slices"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Describe returns the fabric as it is now: with the LIDs that its ports have, and
// the links that are up, at the rates that they run at.
func (c *Cluster) Describe() *topology.Fabric {
	f, described := new(topology.Fabric), map[*fabric.Node]*topology.Node{}
	port := func(p *fabric.Port) topology.Port {
		return topology.Port{GUID: p.GUID, Rate: p.Rate(), LID: p.Settings().LID, LMC: p.Settings().LMC}
	}
	describe := func(node *fabric.Node, name string) *topology.Node {
		n := &topology.Node{Name: name, Identity: node.Identity}
		if described[node] = n; node.Switch != nil {
			n.Port0 = port(node.Port(0))
		}
		for _, p := range node.Ports() {
			n.Ports = append(n.Ports, port(p))
			if far := p.Peer(); p.Phys() == ib.PhysLinkUp && described[far.Node] != nil && (far.Node != node || far.Num < p.Num) {
				f.Cables = append(f.Cables, topology.Cable{{Node: described[far.Node], Port: far.Num}, {Node: n, Port: p.Num}})
			}
		}
		return n
	}
	for _, h := range c.Hosts {
		host := topology.Host{Name: h.Name}
		for _, d := range h.Devices() {
			host.Adapters = append(host.Adapters, describe(d.Adapter.Node, d.Name))
		}
		if host.Adapters != nil {
			f.Hosts = append(f.Hosts, host)
		}
	}
	for _, s := range c.Switches {
		f.Switches = append(f.Switches, describe(s, s.Name))
	}
	for _, r := range c.Routers {
		f.Routers = append(f.Routers, describe(r, r.Name))
	}
	if policy, err := c.policy(); err == nil && !policy.IsOpen() {
		f.Partitions = policy
	}
	interfaces, _ := c.Interfaces("") // there may be none
	for _, i := range interfaces {
		given := topology.Interface{Port: topology.End{Node: described[i.Port.Node], Port: i.Port.Num}, Connected: i.Address().Connected}
		if i.IsChild() {
			given.PKey = i.PKey()
		}
		given.Addresses = slices.DeleteFunc(slices.Clone(i.Link.Addresses()), func(p netip.Prefix) bool { return p.Addr() == i.LinkLocal() })
		f.Interfaces = append(f.Interfaces, given)
	}
	return f
}
