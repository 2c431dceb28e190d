// Package cluster builds a running fabric from its description.
package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/sm/partition"
	"github.com/verbena-ib/verbena/internal/sm/sm"
)

// Options are the choices that a description leaves open.
type Options struct {
	// NoManager leaves the ports in Initializing until a program manages them.
	NoManager bool
	// Seed decides which packets impaired links harm.
	Seed uint64
	// Tap, if set, sees the packets from the first on.
	Tap *fabric.Tap
	// StackOf, if set, returns a host's IP stack, which then gets IPoIB interfaces.
	StackOf func(*fabric.Network, *device.Host) (ipoib.Stack, error)
}

// Cluster is a running fabric. Using its parts needs Net's Loop held.
type Cluster struct {
	Net               *fabric.Network
	Hosts             []*device.Host
	Switches, Routers []*fabric.Node
	MAD               *mad.Layer
	CM                *ibcm.Layer
	SA                *saclient.Layer
	IPoIB             *ipoib.Layer // nil without stacks
	Manager           *sm.Manager  // nil with NoManager

	// OnPlug, if set, is called when an adapter has come or gone.
	OnPlug func()

	numbers        hca.IDAllocator
	positions      map[*fabric.Port]position
	interfaces     map[*fabric.Port][]ipoib.Config
	slots          [][]slot // by host
	seed, impaired uint64
	failures       []*failure
	armed          []slot
	managerPort    *fabric.Port
	byAddress      map[*device.Host]*rdmacm.Host
	managed        *device.Host // the switch that the manager runs on, if it runs on one
}

// Start builds a fabric and has the subnet manager bring it up. Ports that the
// manager cannot reach wait in the state that their cable gives them.
func Start(ctx context.Context, description *topology.Fabric, options Options) (*Cluster, error) {
	c := &Cluster{Net: new(fabric.Network), MAD: new(mad.Layer), positions: map[*fabric.Port]position{}, byAddress: map[*device.Host]*rdmacm.Host{}}
	c.CM, c.SA = ibcm.New(c.MAD), saclient.New(c.MAD)
	var err error
	if c.Net.Do(func() { err = c.build(description, options) }); err == nil {
		err = c.Settled(ctx)
	}
	if err == nil && description.Faults != nil {
		c.Net.Do(func() { err = c.schedule(description.Faults) })
		err = cmp.Or(err, c.Settled(ctx))
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Settled waits until the built-in manager has dealt with all that it has heard
// of. It takes the Loop itself.
func (c *Cluster) Settled(ctx context.Context) error {
	if c.Manager == nil {
		return nil
	}
	err := c.Manager.Settled(ctx)
	if err == nil && c.IPoIB != nil {
		c.Net.Do(c.IPoIB.Hurry)
		err = c.Manager.Settled(ctx)
	}
	return err
}

// ByAddress returns a host's manager of connections by IP address.
func (c *Cluster) ByAddress(h *device.Host) *rdmacm.Host {
	if c.byAddress[h] == nil {
		var network rdmacm.Network = loopback{c, h}
		if c.IPoIB != nil {
			network = overIPoIB{c.IPoIB, h}
		}
		c.byAddress[h] = rdmacm.NewHost(h, c.Net, c.CM, c.SA, network)
	}
	return c.byAddress[h]
}

func (c *Cluster) build(description *topology.Fabric, options Options) error {
	if c.seed = options.Seed; options.Tap != nil {
		c.Net.AddTap(options.Tap)
	}
	nodes := map[*topology.Node]*hca.Adapter{}
	newNode := func(n *topology.Node, name string) *hca.Adapter {
		spec := fabric.NodeSpec{Name: name, Identity: n.Identity, Port0: fabric.PortSpec(n.Port0)}
		for _, p := range n.Ports {
			spec.Ports = append(spec.Ports, fabric.PortSpec(p))
		}
		nodes[n] = hca.New(c.Net.NewNode(spec), &c.numbers)
		return nodes[n]
	}
	for i, h := range description.Hosts {
		at := position{host: i + 1}
		for _, a := range h.Adapters {
			for _, p := range newNode(a, h.Name+"/"+a.Name).Node.Ports() {
				at.port++
				c.positions[p] = at
			}
		}
	}
	c.interfaces = map[*fabric.Port][]ipoib.Config{}
	for _, i := range description.Interfaces {
		port := nodes[i.Port.Node].Node.Port(i.Port.Port)
		c.interfaces[port] = append(c.interfaces[port], ipoib.Config{PKey: i.PKey, Connected: i.Connected, Addresses: i.Addresses})
	}
	clients := []device.Client{c.MAD, c.CM}
	if options.StackOf != nil {
		c.IPoIB = &ipoib.Layer{CM: c.CM, SA: c.SA, Plan: c.plan, StackOf: func(h *device.Host) (ipoib.Stack, error) { return options.StackOf(c.Net, h) }}
		clients = append(clients, c.IPoIB)
	}
	for _, h := range description.Hosts {
		host := device.NewHost(h.Name, clients...)
		c.Hosts, c.slots = append(c.Hosts, host), append(c.slots, nil)
		for _, a := range h.Adapters {
			c.slots[len(c.slots)-1] = append(c.slots[len(c.slots)-1], slot{host, a.Name, nodes[a]})
			if _, err := host.Add(a.Name, nodes[a]); err != nil {
				return err
			}
		}
	}
	for _, s := range description.Switches {
		c.Switches = append(c.Switches, newNode(s, s.Name).Node)
	}
	for _, r := range description.Routers {
		c.Routers = append(c.Routers, newNode(r, r.Name).Node)
	}
	for _, cable := range description.Cables {
		fabric.Connect(nodes[cable[0].Node].Node.Port(cable[0].Port), nodes[cable[1].Node].Node.Port(cable[1].Port))
	}
	c.Net.Causes.AddSource(c.portWaits)
	if options.NoManager {
		return nil
	}
	return c.startManager(description.Partitions)
}

func (c *Cluster) startManager(policy partition.Policy) (err error) {
	d, port := c.firstCabledPort()
	if len(c.Switches) > 0 {
		first := c.Switches[0]
		c.managed, port = device.NewHost(first.Name, c.MAD), first.Port(0)
		if d, err = c.managed.Add(first.Name, first.Endpoint.(*hca.Adapter)); err != nil {
			return err
		}
	}
	if c.managerPort = port; policy == nil {
		policy = partition.Open()
	}
	c.Manager, err = sm.Start(d, c.MAD.Port(port), policy)
	return err
}

// firstCabledPort returns the first adapter port that has a cable or, if none
// has, the first of all.
func (c *Cluster) firstCabledPort() (*device.Device, *fabric.Port) {
	for _, h := range c.Hosts {
		for _, d := range h.Devices() {
			for _, p := range d.Ports() {
				if p.Peer() != nil {
					return d, p
				}
			}
		}
	}
	d := c.Hosts[0].Devices()[0]
	return d, d.Ports()[0]
}

// Close removes every adapter and stops the timers. It takes the Loop itself.
func (c *Cluster) Close() {
	c.Net.Do(func() {
		c.Net.Close()
		for _, h := range slices.DeleteFunc(append([]*device.Host{c.managed}, c.Hosts...), func(h *device.Host) bool { return h == nil }) {
			for _, d := range h.Devices() {
				d.Remove()
			}
		}
	})
	_ = c.Settled(context.Background()) // which cannot end
}
