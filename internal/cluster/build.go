package cluster

// This file turns a description into nodes, hosts, cables and subnet managers.

import (
	"cmp"
	"slices"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/hw/pci"
	"github.com/verbena-ib/verbena/internal/sm/partition"
)

// builder knows what has been made of each node of a description. Every node has an adapter
// behind its end ports, a switch too.
type builder struct {
	*Cluster
	adapters map[*topology.Node]*hca.Adapter
}

func (c *Cluster) build(description *topology.Fabric, options Options) error {
	if options.Tap != nil {
		c.Net.AddTap(options.Tap)
	}
	b := builder{Cluster: c, adapters: map[*topology.Node]*hca.Adapter{}}
	for i, h := range description.Hosts {
		b.makeAdapters(h, i+1)
	}
	for _, i := range description.Interfaces {
		port := b.port(i.Port)
		config := ipoib.Config{PKey: i.PKey, Connected: i.Connected, Addresses: i.Addresses}
		c.interfaces[port] = append(c.interfaces[port], config)
	}
	clients := b.makeClients(options)
	for _, h := range description.Hosts {
		if err := b.startHost(h, clients); err != nil {
			return err
		}
	}
	for _, s := range description.Switches {
		c.Switches = append(c.Switches, b.makeNode(s, s.Name))
	}
	for _, r := range description.Routers {
		c.Routers = append(c.Routers, b.makeNode(r, r.Name))
	}
	for _, cable := range description.Cables {
		fabric.Connect(b.port(cable[0]), b.port(cable[1]))
	}
	c.Net.Causes.AddSource(c.portWaits)
	c.partitions = description.Partitions
	if c.partitions == nil {
		c.partitions = partition.Open()
	}
	return c.manageSubnets()
}

func (b builder) makeNode(n *topology.Node, place string) *fabric.Node {
	spec := fabric.NodeSpec{Name: place, Identity: n.Identity, Port0: fabric.PortSpec(n.Port0)}
	for _, p := range n.Ports {
		spec.Ports = append(spec.Ports, fabric.PortSpec(p))
	}
	node := b.Net.NewNode(spec)
	adapter := hca.New(node, &b.ids)
	if n.Limits != nil {
		adapter.Limits = *n.Limits
	}
	b.adapters[n] = adapter
	return node
}

func (b builder) port(end topology.End) *fabric.Port { return b.adapters[end.Node].Node.Port(end.Port) }

func (b builder) makeAdapters(h topology.Host, hostNumber int) {
	at := position{host: hostNumber}
	byRate := func(a, b topology.Port) int { return cmp.Compare(a.Rate.Gbps(), b.Rate.Gbps()) }
	for slot, a := range h.Adapters {
		for _, p := range b.makeNode(a, h.Name+"/"+a.Name).Ports() {
			at.port++
			b.positions[p] = at
		}
		b.adapters[a].PCI = pci.NewFunction(slot, a.Model, slices.MaxFunc(a.Ports, byRate).Rate, a.PCI)
	}
}

// makeClients returns the services that run on every host's adapters, in the order of attachment.
func (b builder) makeClients(options Options) []device.Client {
	clients := []device.Client{roceClient{b.Cluster, options.NewNetdev}, b.MAD, b.CM}
	if options.StackOf == nil {
		return clients
	}
	b.IPoIB = &ipoib.Layer{
		CM:      b.CM,
		SA:      b.SA,
		Plan:    b.planInterfaces,
		StackOf: func(h *device.Host) (ipoib.Stack, error) { return options.StackOf(b.Net, h) },
	}
	return append(clients, b.IPoIB)
}

func (b builder) startHost(h topology.Host, clients []device.Client) error {
	host := device.NewHost(h.Name, clients...)
	var slots []slot
	for _, a := range h.Adapters {
		slots = append(slots, slot{host: host, name: a.Name, adapter: b.adapters[a]})
	}
	b.Hosts = append(b.Hosts, host)
	b.slots = append(b.slots, slots)
	for _, s := range slots {
		if _, err := host.Add(s.name, s.adapter); err != nil {
			return err
		}
	}
	return nil
}
