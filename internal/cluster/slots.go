package cluster

// This file keeps track of hosts' adapters, and plugs them in and out.

import (
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
)

// slot is an adapter's place in its host, whether or not the adapter is present.
type slot struct {
	host    *device.Host
	name    string
	adapter *hca.Adapter
}

// device returns the adapter's device, or nil while it is removed.
func (s slot) device() *device.Device { return s.host.Device(s.name) }

// powerOff silences an adapter, which reports nothing of it.
func (s slot) powerOff() {
	s.adapter.OnPortEvent = nil
	s.adapter.Node.SetOff(true)
}

// isAdapterPort reports whether a port is on one of the fabric's hosts.
func (c *Cluster) isAdapterPort(p *fabric.Port) bool {
	_, found := c.positions[p]
	return found
}

// slotOf returns the adapter that has a port.
func (c *Cluster) slotOf(p *fabric.Port) slot {
	slots := c.slots[c.positions[p].host-1]
	return slots[slices.IndexFunc(slots, func(s slot) bool { return s.adapter.Node == p.Node })]
}

// slotsOf returns a host's adapters, or none if it has left the fabric.
func (c *Cluster) slotsOf(h *device.Host) []slot {
	if i := slices.Index(c.Hosts, h); i >= 0 {
		return c.slots[i]
	}
	return nil
}

func portsOf(slots []slot) (ports []*fabric.Port) {
	for _, s := range slots {
		ports = append(ports, s.adapter.Node.EndPorts()...)
	}
	return ports
}

// setPresent plugs adapters in, or removes them. Those that are already so are left alone.
func (c *Cluster) setPresent(slots []slot, present bool) error {
	if err := checkUp(slots); present && err != nil {
		return err
	}
	defer c.notifyPlug()
	for _, s := range slots {
		switch isPresent := s.device() != nil; {
		case isPresent && !present:
			c.unplug(s)
		case present && !isPresent:
			if err := c.plug(s); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkUp refuses adapters whose host is down.
func checkUp(slots []slot) error {
	for _, s := range slots {
		if s.host.Down {
			return fmt.Errorf("%s is down; 'verbena host up %[1]s' starts it with its adapters", s.host.Name)
		}
	}
	return nil
}

func (c *Cluster) plug(s slot) error {
	if _, err := s.host.Add(s.name, s.adapter); err != nil {
		return err
	}
	s.adapter.Node.SetOff(false)
	return c.resumeManagers(s.adapter.Node)
}

// unplug is a surprise removal: the adapter is gone before it can report anything.
func (c *Cluster) unplug(s slot) {
	c.Net.Causes.Addf("%v was removed", s.adapter.Node)
	s.powerOff()
	s.device().Remove()
}

// unload removes adapters as unloading their driver does. What they send on the way is sent once.
func (c *Cluster) unload(slots []slot) {
	for _, s := range slots {
		if d := s.device(); d != nil {
			c.Net.Causes.Addf("%v was removed in good order", s.adapter.Node)
			d.RemoveInOrder()
			s.powerOff()
		}
	}
	c.notifyPlug()
}

func (c *Cluster) notifyPlug() {
	if c.OnPlug != nil {
		c.OnPlug()
	}
}
