package cluster

// This file finds the subnets, and keeps a built-in subnet manager on each.
//
// A subnet is what cables and switches connect, whether or not the links are up. So only a change of
// the cabling starts or stops a manager, and a fault never does.

import (
	"context"
	"errors"
	"slices"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/sm/sm"
)

// subnet is a set of end ports that the cabling connects. Adapters and routers pass nothing on, so
// their ports may lie in different subnets. A port or a switch that has no cable is in none.
type subnet struct {
	// ends has the switches first, and then the other ports, each in the fabric's order.
	ends    []*fabric.Port
	manager *manager // nil on Ethernet, and with Options.NoManager
}

// manager is a built-in subnet manager, and where it runs.
type manager struct {
	*sm.Manager
	port *fabric.Port
	// onSwitch stands for the processor of the switch that the manager runs on. It is nil on an adapter.
	onSwitch *device.Host
}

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

// manageSubnets finds the subnets, and leaves one manager on each of InfiniBand's. Where subnets
// have been joined, the oldest manager whose node is on stays.
func (c *Cluster) manageSubnets() (err error) {
	all := c.findSubnets()
	for _, m := range c.managers {
		if s := c.subnets[m.port]; s != nil && s.prefers(m) {
			s.manager = m
		}
	}
	c.managers = slices.DeleteFunc(c.managers, func(m *manager) bool {
		s := c.subnets[m.port]
		isNeeded := s != nil && s.manager == m
		if !isNeeded {
			c.stopManager(m)
		}
		return !isNeeded
	})
	for _, s := range all {
		if s.manager == nil && !c.noManager && !s.ends[0].IsEthernet() {
			err = errors.Join(err, c.startManager(s))
		}
	}
	c.Manager = nil
	if len(c.managers) > 0 {
		c.Manager = c.managers[0].Manager
	}
	return err
}

// prefers reports whether a manager is to stay on the subnet, in place of any older one that was to.
func (s *subnet) prefers(m *manager) bool {
	if m.onSwitch == nil && s.ends[0].Node.Switch != nil {
		return false
	}
	return s.manager == nil || s.manager.port.Node.Off() && !m.port.Node.Off()
}

// managerPort returns where a subnet's manager is to run: on its first switch or, without one, on its
// first adapter. One that is on is preferred. It returns nil if there are only routers.
func (c *Cluster) managerPort(s *subnet) (first *fabric.Port) {
	for _, p := range s.ends {
		_, isAdapter := c.positions[p]
		switch canManage := p.Node.Switch != nil || isAdapter && s.ends[0].Node.Switch == nil; {
		case canManage && !p.Node.Off():
			return p
		case canManage && first == nil:
			first = p
		}
	}
	return first
}

func (c *Cluster) startManager(s *subnet) (err error) {
	port := c.managerPort(s)
	if port == nil {
		return nil
	}
	m := &manager{port: port}
	var d *device.Device
	if node := port.Node; node.Switch != nil {
		m.onSwitch = device.NewHost(node.Name, c.MAD)
		d, err = m.onSwitch.Add(node.Name, node.Endpoint.(*hca.Adapter))
	} else {
		d = c.slotOf(port).device()
	}
	if d == nil { // an adapter that has been pulled out gets its manager when it is put back
		return err
	}
	m.Manager, err = sm.Start(d, c.MAD.Port(port), c.partitions)
	if err != nil {
		c.stopManager(m)
		return err
	}
	s.manager = m
	c.managers = append(c.managers, m)
	return nil
}

func (c *Cluster) stopManager(m *manager) {
	m.Stop()
	if m.onSwitch != nil {
		removeAdapters(m.onSwitch)
	}
	c.stopping = append(c.stopping, m)
}

// slotOf returns the adapter that has a port.
func (c *Cluster) slotOf(p *fabric.Port) slot {
	slots := c.slots[c.positions[p].host-1]
	return slots[slices.IndexFunc(slots, func(s slot) bool { return s.adapter.Node == p.Node })]
}

// resumeManagers runs the managers of a node again, after it has been off.
func (c *Cluster) resumeManagers(node *fabric.Node) (err error) {
	var unmanaged bool
	for _, p := range node.EndPorts() {
		switch s := c.subnets[p]; {
		case s == nil || c.noManager || p.IsEthernet():
		case s.manager == nil:
			unmanaged = true
		case s.manager.port != p:
		case node.Switch != nil:
			s.manager.Sweep()
		default:
			err = errors.Join(err, s.manager.Restart(c.slotOf(p).device(), c.MAD.Port(p)))
		}
	}
	if unmanaged {
		err = errors.Join(err, c.manageSubnets())
	}
	return err
}

// Managers returns the built-in subnet managers, the oldest first.
func (c *Cluster) Managers() (all []*sm.Manager) {
	for _, m := range c.managers {
		all = append(all, m.Manager)
	}
	return all
}

// managersSettled waits until no manager has anything to do, nor any that has been stopped. It takes
// the Loop itself.
func (c *Cluster) managersSettled(ctx context.Context) error {
	var all []*manager
	c.Net.Do(func() { all = slices.Concat(c.stopping, c.managers) })
	for _, m := range all {
		if err := m.Settled(ctx); err != nil {
			return err
		}
	}
	c.Net.Do(func() { c.stopping = slices.DeleteFunc(c.stopping, (*manager).Idle) })
	return nil
}
