// Package cluster builds a running fabric from its description.
package cluster

import (
	"context"

	"github.com/verbena-ib/verbena/internal/access"
	"github.com/verbena-ib/verbena/internal/fabric"
	"github.com/verbena-ib/verbena/internal/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mad"
	"github.com/verbena-ib/verbena/internal/sm"
	"github.com/verbena-ib/verbena/internal/topology"
)

// Cluster is a running fabric. Using its parts needs Net's Loop held.
type Cluster struct {
	Net      *fabric.Network
	Hosts    []*access.Host
	Switches []*fabric.Node
	MAD      *mad.Layer

	numbers hca.Numbers
	manager *mad.Port    // where the subnet manager runs
	managed *access.Host // the switch that it runs on, if it runs on one
}

// Start builds a fabric and has the subnet manager bring it up. Ports that the
// manager cannot reach wait in the state that their cable gives them.
func Start(ctx context.Context, description *topology.Fabric) (*Cluster, error) {
	c := &Cluster{Net: new(fabric.Network), MAD: new(mad.Layer)}
	var err error
	if c.Net.Do(func() { err = c.build(description) }); err == nil {
		err = c.Sweep(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Sweep has the subnet manager go over the fabric. It takes the Loop itself.
func (c *Cluster) Sweep(ctx context.Context) error { return sm.Sweep(ctx, c.manager) }

func (c *Cluster) build(description *topology.Fabric) error {
	nodes := map[*topology.Node]*hca.Adapter{}
	newNode := func(n *topology.Node, name string, typ ib.NodeType) *hca.Adapter {
		spec := fabric.NodeSpec{Name: name, Type: typ, GUID: n.GUID, Description: n.Description}
		for _, p := range n.Ports {
			spec.Ports = append(spec.Ports, fabric.PortSpec(p))
		}
		nodes[n] = hca.New(c.Net.NewNode(spec), &c.numbers)
		return nodes[n]
	}
	for _, h := range description.Hosts {
		host := access.NewHost(h.Name, c.MAD)
		c.Hosts = append(c.Hosts, host)
		for _, a := range h.Adapters {
			if _, err := host.Add(a.Name, newNode(a, h.Name+"/"+a.Name, ib.NodeCA)); err != nil {
				return err
			}
		}
	}
	for _, s := range description.Switches {
		c.Switches = append(c.Switches, newNode(s, s.Name, ib.NodeSwitch).Node)
	}
	for _, cable := range description.Cables {
		fabric.Connect(nodes[cable[0].Node].Node.Port(cable[0].Port), nodes[cable[1].Node].Node.Port(cable[1].Port))
	}

	if len(description.Switches) == 0 {
		c.manageFrom(c.firstCabledPort())
		return nil
	}
	first := description.Switches[0]
	c.managed = access.NewHost(first.Name, c.MAD)
	if _, err := c.managed.Add(first.Name, nodes[first]); err != nil {
		return err
	}
	c.manageFrom(nodes[first].Node.Port(0))
	return nil
}

// firstCabledPort returns the first adapter port that has a cable or, if none
// has, the first of all.
func (c *Cluster) firstCabledPort() *fabric.Port {
	for _, h := range c.Hosts {
		for _, d := range h.Devices() {
			for _, p := range d.Adapter.Node.EndPorts() {
				if p.Peer() != nil {
					return p
				}
			}
		}
	}
	return c.Hosts[0].Devices()[0].Adapter.Port(1)
}

func (c *Cluster) manageFrom(port *fabric.Port) {
	s := port.Settings()
	s.IsSM = true
	port.Configure(s)
	c.manager = c.MAD.Port(port)
}

// Close removes every adapter and stops the timers. It takes the Loop itself.
func (c *Cluster) Close() {
	c.Net.Do(func() {
		for _, h := range append([]*access.Host{c.managed}, c.Hosts...) {
			if h == nil {
				continue
			}
			for _, d := range h.Devices() {
				d.Remove()
			}
		}
		c.Net.Close()
	})
}
