package cluster

import (
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// DescribeCabling is Describe for a picture. It has every adapter and every cable, and a fault for each link that is
// not up, but nothing above the links.
func (c *Cluster) DescribeCabling() *topology.Fabric {
	d := describer{Fabric: new(topology.Fabric), described: map[*fabric.Node]*topology.Node{}}
	for i, h := range c.Hosts {
		host := topology.Host{Name: h.Name}
		for _, s := range c.slots[i] {
			host.Adapters = append(host.Adapters, d.node(s.adapter.Node, s.name))
		}
		if host.Adapters != nil {
			d.Hosts = append(d.Hosts, host)
		}
	}
	for _, s := range c.Switches {
		d.Switches = append(d.Switches, d.node(s, s.Name))
	}
	for _, r := range c.Routers {
		d.Routers = append(d.Routers, d.node(r, r.Name))
	}
	added := map[*fabric.Port]bool{}
	for _, p := range c.AllPorts() {
		if p.Peer() != nil && p.Phys() != ib.PhysLinkUp && !added[p.Peer()] {
			added[p] = true
			d.Cables = append(d.Cables, topology.Cable{d.end(p), d.end(p.Peer())})
			d.Faults = append(d.Faults, fault.Fault{Action: fault.LinkDown, Place: p.String()})
		}
	}
	return d.Fabric
}
