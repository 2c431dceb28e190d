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

func (c *Cluster) newBuilder() builder {
	return builder{Cluster: c, adapters: map[*topology.Node]*hca.Adapter{}}
}

func (c *Cluster) build(description *topology.Fabric, options Options) error {
	if options.Tap != nil {
		c.Net.AddTap(options.Tap)
	}
	b := c.newBuilder()
	c.clients = b.makeClients(options)
	for _, h := range description.Hosts {
		b.makeAdapters(h, c.appendHost(h.Name))
	}
	c.publishHosts()
	for _, i := range description.Interfaces {
		port := b.port(i.Port)
		config := ipoib.Config{PKey: i.PKey, Connected: i.Connected, Addresses: i.Addresses}
		c.interfaces[port] = append(c.interfaces[port], config)
	}
	for _, s := range slices.Concat(c.slots...) {
		if _, err := s.host.Add(s.name, s.adapter); err != nil {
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
	b.noteGUID(n.GUID)
	return node
}

func (b builder) port(end topology.End) *fabric.Port { return b.adapters[end.Node].Node.Port(end.Port) }

// makeAdapters fills the slots of the host with an index. The adapters have no devices yet.
func (b builder) makeAdapters(h topology.Host, index int) {
	at := position{host: index + 1}
	byRate := func(a, b topology.Port) int { return cmp.Compare(a.Rate.Gbps(), b.Rate.Gbps()) }
	for i, a := range h.Adapters {
		for _, p := range b.makeNode(a, h.Name+"/"+a.Name).Ports() {
			at.port++
			b.positions[p] = at
		}
		b.adapters[a].PCI = pci.NewFunction(i, a.Model, slices.MaxFunc(a.Ports, byRate).Rate, a.PCI)
		b.slots[index] = append(b.slots[index], slot{host: b.Hosts[index], name: a.Name, adapter: b.adapters[a]})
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
