package cluster

// This file finds the subnets. A subnet is what cables and switches connect, whether or not the links
// are up.

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
)

// subnet is a set of end ports that the cabling connects. Adapters and routers pass nothing on, so
// their ports may lie in different subnets. A port or a switch that has no cable is in none.
type subnet struct {
	// ends has the switches first, and then the other ports, each in the fabric's order.
	ends    []*fabric.Port
	manager *manager // nil on Ethernet, and with Options.NoManager
}

func (s *subnet) hasSwitch() bool { return s.ends[0].Node.Switch != nil }

func hasCable(p *fabric.Port) bool { return p.Peer() != nil }

// findSubnets works the subnets out anew. They have no managers yet.
func (c *Cluster) findSubnets() (all []*subnet) {
	var ends []*fabric.Port
	for _, s := range c.Switches {
		ends = append(ends, s.Port(0))
	}
	ends = append(ends, c.adapterPorts()...)
	for _, r := range c.Routers {
		ends = append(ends, r.EndPorts()...)
	}
	c.subnets = make(map[*fabric.Port]*subnet, len(ends))
	for _, end := range ends {
		if c.subnets[end] == nil && slices.ContainsFunc(portsBehind(end), hasCable) {
			all = append(all, c.newSubnet(end))
		}
		if s := c.subnets[end]; s != nil {
			s.ends = append(s.ends, end)
		}
	}
	return all
}

// portsBehind returns the physical ports that an end port speaks for.
func portsBehind(end *fabric.Port) []*fabric.Port {
	if end.Node.Switch != nil {
		return end.Node.Ports()
	}
	return []*fabric.Port{end}
}

// newSubnet puts an end port, and all that the cabling connects it to, in a new subnet.
func (c *Cluster) newSubnet(first *fabric.Port) *subnet {
	s := new(subnet)
	c.subnets[first] = s
	for queue := []*fabric.Port{first}; len(queue) > 0; queue = queue[1:] {
		for _, p := range portsBehind(queue[0]) {
			if far := p.Peer(); far != nil && c.subnets[far.End()] == nil {
				c.subnets[far.End()] = s
				queue = append(queue, far.End())
			}
		}
	}
	return s
}

// shareSubnet reports whether the cabling connects two ports.
func (c *Cluster) shareSubnet(a, b *fabric.Port) bool {
	s := c.subnets[a.End()]
	return a == b || s != nil && s == c.subnets[b.End()]
}
