package cluster

// This file turns a running fabric back into a description.

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// describer collects a description, and knows the part of it that each node has become.
type describer struct {
	*topology.Fabric
	described map[*fabric.Node]*topology.Node
	// keepsFlapping has a link count as up while it is down only for its flapping.
	keepsFlapping bool
}

func newDescriber() describer {
	return describer{Fabric: new(topology.Fabric), described: map[*fabric.Node]*topology.Node{}}
}

// Describe returns the fabric as it is now: the adapters that are present, the LIDs that ports
// have, and the links that are up or flapping. Its faults are the impairments of those links, and the
// failures that have yet to happen on those adapters.
func (c *Cluster) Describe() *topology.Fabric {
	d := newDescriber()
	d.keepsFlapping = true
	for _, h := range c.Hosts {
		var adapters []*topology.Node
		for _, present := range h.Devices() {
			adapters = append(adapters, d.node(present.Adapter.Node, present.Name))
		}
		d.addHost(h.Name, adapters)
	}
	d.addSwitchesAndRouters(c)
	for _, f := range c.failures {
		d.addFailure(f)
	}
	if policy, err := c.policy(); err == nil && !policy.IsOpen() {
		d.Partitions = policy
	}
	interfaces, _ := c.Interfaces("") // it fails if there are none
	for _, i := range interfaces {
		d.Interfaces = append(d.Interfaces, d.ipoibInterface(i))
	}
	return d.Fabric
}

// DescribeCabling is Describe for a picture. It has every adapter and every cable, and a fault for each link that is
// not up, but nothing above the links.
func (c *Cluster) DescribeCabling() *topology.Fabric {
	d := newDescriber()
	for i, h := range c.Hosts {
		var adapters []*topology.Node
		for _, s := range c.slots[i] {
			adapters = append(adapters, d.node(s.adapter.Node, s.name))
		}
		d.addHost(h.Name, adapters)
	}
	d.addSwitchesAndRouters(c)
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

// addHost adds a host, unless it has no adapters.
func (d describer) addHost(name string, adapters []*topology.Node) {
	if adapters != nil {
		d.Hosts = append(d.Hosts, topology.Host{Name: name, Adapters: adapters})
	}
}

func (d describer) addSwitchesAndRouters(c *Cluster) {
	for _, s := range c.Switches {
		d.Switches = append(d.Switches, d.node(s, s.Name))
	}
	for _, r := range c.Routers {
		d.Routers = append(d.Routers, d.node(r, r.Name))
	}
}

// describeNode describes a node and its ports.
func describeNode(node *fabric.Node, name string) *topology.Node {
	n := &topology.Node{Name: name, Identity: node.Identity}
	adapter := node.Endpoint.(*hca.Adapter)
	n.SetLimits(adapter.Limits)
	n.PCI = adapter.PCI.Given
	if node.Switch != nil {
		n.Port0 = describePort(node.Port(0))
	}
	for _, p := range node.Ports() {
		n.Ports = append(n.Ports, describePort(p))
	}
	return n
}

// node describes a node, and its cables to the nodes that have been described.
func (d describer) node(node *fabric.Node, name string) *topology.Node {
	n := describeNode(node, name)
	d.described[node] = n
	for _, p := range node.Ports() {
		if d.hasLink(p) && d.isSecondEnd(p) {
			d.Cables = append(d.Cables, topology.Cable{d.end(p.Peer()), d.end(p)})
			d.addImpairment(p)
		}
	}
	return n
}

// hasLink reports whether a port's cable belongs in the description.
func (d describer) hasLink(p *fabric.Port) bool {
	if p.Phys() == ib.PhysLinkUp {
		return true
	}
	isFlapping := p.Peer() != nil && p.Impairment().Flap != fabric.Flap{}
	return d.keepsFlapping && isFlapping && !p.IsCut() && !p.Node.Off() && !p.Peer().Node.Off()
}

// addImpairment adds the fault of a port's cable, if it has one. A link that a manager has set to run
// below what its ends support counts as impaired too.
func (d describer) addImpairment(p *fabric.Port) {
	impairment := p.Impairment()
	if p.Degraded() {
		limits := fault.Degraded(p.String(), p.Rate(), p.SupportedRate()).Impairment
		impairment.Width = cmp.Or(limits.Width, impairment.Width)
		impairment.Speed = cmp.Or(limits.Speed, impairment.Speed)
	}
	if impairment != (fabric.Impairment{}) {
		d.Faults = append(d.Faults, fault.Impairing(p.String(), impairment))
	}
}

// addFailure adds a failure that has yet to happen, on those of its adapters that are described.
func (d describer) addFailure(f *failure) {
	var places []string
	for _, s := range f.slots {
		if d.described[s.adapter.Node] != nil {
			places = append(places, s.adapter.Node.Name)
		}
	}
	if places == nil {
		return
	}
	pending := f.Fault
	pending.After = 0
	pending.Settings = f.inForce().Fault
	if pending.Place == "" {
		delete(pending.Settings, "place")
	} else {
		pending.Place = strings.Join(places, ",") // the place as it was given may name what has gone
		pending.Settings["place"] = pending.Place
	}
	d.Faults = append(d.Faults, pending)
}

// isSecondEnd reports whether the other end of a port's cable has been described already.
func (d describer) isSecondEnd(p *fabric.Port) bool {
	peer := p.Peer()
	if peer.Node == p.Node {
		return peer.Num < p.Num
	}
	return d.described[peer.Node] != nil
}

func (d describer) end(p *fabric.Port) topology.End {
	return topology.End{Node: d.described[p.Node], Port: p.Num}
}

func describePort(p *fabric.Port) topology.Port {
	port := topology.Port{GUID: p.GUID, Rate: p.BestRate(), LID: p.Settings().LID, LMC: p.Settings().LMC}
	port.SetMTU(p.MTUCap())
	return port
}

// ipoibInterface leaves out the link-local address, which every interface gets by itself.
func (d describer) ipoibInterface(i *ipoib.Interface) topology.Interface {
	described := topology.Interface{Port: d.end(i.Port), Connected: i.Address().Connected}
	if i.IsChild() {
		described.PKey = i.PKey()
	}
	isLinkLocal := func(p netip.Prefix) bool { return p.Addr() == i.LinkLocal() }
	described.Addresses = slices.DeleteFunc(slices.Clone(i.Link.Addresses()), isLinkLocal)
	return described
}
