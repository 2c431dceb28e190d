package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
)

// slot is an adapter's place in its host, whether or not it is present.
type slot struct {
	host    *device.Host
	name    string
	adapter *hca.Adapter
}

func (s slot) device() *device.Device { return s.host.Device(s.name) }

// slotsAt returns the adapters at a place, which must have some.
func (c *Cluster) slotsAt(place string) (found []slot, err error) {
	ports, err := c.Ports(place)
	for _, p := range ports {
		if at, ok := c.positions[p]; ok {
			slots := c.slots[at.host-1]
			found = append(found, slots[slices.IndexFunc(slots, func(s slot) bool { return s.adapter.Node == p.Node })])
		}
	}
	if err == nil && found == nil {
		err = fmt.Errorf("%s has no adapter; the hosts are %s", place, choices(c.hostNames()))
	}
	return slices.Compact(found), err
}

// Apply makes a fault now. It has taken effect once the cluster has settled.
func (c *Cluster) Apply(f fault.Fault) error {
	apply, err := c.prepare(f)
	if err != nil {
		return err
	}
	return apply()
}

// schedule checks the faults of a description, and makes each when it is due.
func (c *Cluster) schedule(faults []fault.Fault) error {
	for _, f := range faults {
		apply, err := c.prepare(f)
		if err == nil && f.After == 0 {
			err = apply()
		}
		if err != nil {
			return fmt.Errorf("the fault %q: %w", f.Action, err)
		}
		if f.After > 0 {
			c.Net.NewTimer(func() {
				if err := apply(); err != nil {
					c.Net.Causes.Addf("the fault %q did not happen: %v", f.Action, err)
				}
			}).Start(f.After)
		}
	}
	return nil
}

// prepare finds what a fault is about, and changes nothing.
func (c *Cluster) prepare(f fault.Fault) (apply func() error, err error) {
	switch f.Action {
	case fault.SwitchDown, fault.SwitchUp:
		node, err := c.switchAt(f.Place)
		return func() error { c.power(node, f.Action == fault.SwitchUp); return nil }, err
	case fault.LinkDown, fault.LinkUp, fault.Impair:
		ports, err := c.cabledAt(f.Place)
		return func() error {
			for _, p := range ports {
				c.changeLink(p, f)
			}
			return nil
		}, err
	default:
	}
	slots, err := c.slotsAt(f.Place)
	if f.Action == fault.Fail {
		return func() error { return c.fail(slots, f) }, err
	}
	return func() error {
		for _, s := range slots {
			if err := c.plug(s, f.Action == fault.Enable); err != nil {
				return err
			}
		}
		return nil
	}, err
}

func (c *Cluster) switchAt(place string) (*fabric.Node, error) {
	if ports, err := c.Ports(place); err == nil && ports[0].Node.Switch != nil && ports[0].Num == 0 {
		return ports[0].Node, nil
	}
	var names []string
	for _, s := range c.Switches {
		names = append(names, s.Name)
	}
	return nil, fmt.Errorf("there is no switch %q; the switches are %s", place, choices(names))
}

func (c *Cluster) cabledAt(place string) ([]*fabric.Port, error) {
	ports, err := c.Ports(place)
	if ports = slices.DeleteFunc(ports, func(p *fabric.Port) bool { return p.Peer() == nil }); err == nil && len(ports) == 0 {
		err = fmt.Errorf("%s has no cable; 'verbena stat' shows those that there are", place)
	}
	return ports, err
}

// power switches a switch off or on. If the manager runs on it, that stops and starts with it.
func (c *Cluster) power(node *fabric.Node, on bool) {
	if node.SetOff(!on); c.Manager != nil && on && c.managerPort.Node == node {
		c.Manager.Sweep()
	}
}

// changeLink treats both directions of a cable alike.
func (c *Cluster) changeLink(p *fabric.Port, f fault.Fault) {
	if f.Action != fault.Impair {
		p.SetCut(f.Action == fault.LinkDown)
		return
	}
	for _, end := range []*fabric.Port{p, p.Peer()} {
		impairment := f.Impairment
		if c.impaired++; impairment != (fabric.Impairment{}) {
			impairment.Rand = rand.New(rand.NewPCG(c.seed, c.impaired))
		}
		end.Impair(impairment)
	}
}

// plug puts an adapter in, or pulls it out without warning.
func (c *Cluster) plug(s slot, in bool) error {
	d, node := s.device(), s.adapter.Node
	if c.OnPlug != nil {
		defer c.OnPlug()
	}
	switch {
	case in == (d != nil):
		return nil
	case !in:
		c.Net.Causes.Addf("%v was removed", node)
		s.adapter.OnPortEvent = nil // it is gone before it can report anything
		node.SetOff(true)
		d.Remove()
		return nil
	}
	d, err := s.host.Add(s.name, s.adapter)
	if err != nil {
		return err
	}
	if node.SetOff(false); c.Manager != nil && c.managerPort.Node == node {
		return c.Manager.Restart(d, c.MAD.Port(c.managerPort))
	}
	return nil
}
