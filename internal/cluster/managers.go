package cluster

// This file keeps a built-in subnet manager on each subnet. Only a change of the cabling starts or
// stops one, and a fault never does.

import (
	"context"
	"errors"
	"slices"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/sm/sm"
)

// manager is a built-in subnet manager, and where it runs.
type manager struct {
	*sm.Manager
	port *fabric.Port
	// onSwitch stands for the processor of the switch that the manager runs on. It is nil on an adapter.
	onSwitch *device.Host
}

// Manager returns the oldest of the built-in subnet managers, or nil if there are none.
func (c *Cluster) Manager() *sm.Manager {
	if len(c.managers) == 0 {
		return nil
	}
	return c.managers[0].Manager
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
	return err
}

// prefers reports whether a manager is to stay on the subnet, in place of any older one that was to.
func (s *subnet) prefers(m *manager) bool {
	if m.onSwitch == nil && s.hasSwitch() {
		return false
	}
	return s.manager == nil || s.manager.port.Node.Off() && !m.port.Node.Off()
}

// managerPort returns where a subnet's manager is to run: on its first switch or, without one, on its
// first adapter. One that is on is preferred. It returns nil if there are only routers.
func (c *Cluster) managerPort(s *subnet) (first *fabric.Port) {
	for _, p := range s.ends {
		canManage := p.Node.Switch != nil || c.isAdapterPort(p) && !s.hasSwitch()
		switch {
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
