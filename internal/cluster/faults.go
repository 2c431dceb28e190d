package cluster

// This file injects the faults of hardware: cables, switches and adapters.

import (
	"fmt"
	"math/rand/v2"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Apply injects a fault now. It has taken effect once the cluster has settled.
func (c *Cluster) Apply(f fault.Fault) error {
	inject, err := c.prepare(f)
	if err != nil {
		return err
	}
	return inject()
}

// schedule checks the faults of a description, and injects each when it is due.
func (c *Cluster) schedule(faults []fault.Fault) error {
	for _, f := range faults {
		if err := c.scheduleOne(f); err != nil {
			return fmt.Errorf("the fault %q: %w", f.Action, err)
		}
	}
	return nil
}

func (c *Cluster) scheduleOne(f fault.Fault) error {
	inject, err := c.prepare(f)
	if err != nil {
		return err
	}
	if f.After == 0 {
		return inject()
	}
	timer := c.Net.NewTimer(func() {
		// The place is resolved again, as the fabric may have been recabled.
		if err := c.Apply(f); err != nil {
			c.Net.Causes.Addf("the fault %q did not happen: %v", f.Action, err)
		}
	})
	timer.Start(f.After)
	return nil
}

// prepare resolves a fault's place, and changes nothing.
func (c *Cluster) prepare(f fault.Fault) (inject func() error, err error) {
	switch f.Action {
	case fault.SetCounter:
		return c.prepareCounter(f)
	case fault.SwitchDown, fault.SwitchUp:
		nodes, err := c.switchesAt(f.Place)
		return func() error {
			for _, node := range nodes {
				if err := c.setPower(node, f.Action == fault.SwitchUp); err != nil {
					return err
				}
			}
			return nil
		}, err
	case fault.LinkDown, fault.LinkUp, fault.Impair:
		ports, err := c.cablesFor(f)
		return func() error {
			for _, p := range ports {
				c.changeLink(p, f)
			}
			return nil
		}, err
	case fault.HostDown:
		hosts, err := c.hostsAt(f.Place)
		return func() error { return c.crash(hosts) }, err
	case fault.HostUp:
		hosts, err := c.hostsAt(f.Place)
		return func() error { return c.boot(hosts) }, err
	case fault.Fail:
		slots, err := c.slotsAt(f.Place)
		return func() error { return c.fail(slots, f) }, err
	default:
		slots, err := c.slotsAt(f.Place)
		return func() error {
			if f.Orderly {
				c.unload(slots)
				return nil
			}
			return c.setPresent(slots, f.Action == fault.Enable)
		}, err
	}
}

// cablesFor returns the ports whose cables a fault changes, if they can all take it.
func (c *Cluster) cablesFor(f fault.Fault) ([]*fabric.Port, error) {
	ports, err := c.cabledAt(f.Place)
	if err != nil {
		return nil, err
	}
	for _, p := range ports {
		if err := p.CheckImpairment(f.Impairment); err != nil {
			return nil, err
		}
	}
	return ports, nil
}

// degradeFromStart has the links that a description degrades train low before the first sweep, so
// that they have never been down. It leaves a fault that is wrong for schedule to report.
func (c *Cluster) degradeFromStart(faults []fault.Fault) {
	for _, f := range faults {
		limits := fabric.Impairment{Width: f.Impairment.Width, Speed: f.Impairment.Speed}
		if f.After != 0 || limits == (fabric.Impairment{}) {
			continue
		}
		ports, _ := c.cablesFor(f)
		for _, p := range ports {
			for _, end := range []*fabric.Port{p, p.Peer()} {
				end.Impair(limits)
			}
			p.SetCounter(ib.LinkDowned, 0)
			p.Peer().SetCounter(ib.LinkDowned, 0)
		}
	}
}

// setPower switches a switch off or on. If the subnet manager runs on it, that stops and starts too.
func (c *Cluster) setPower(node *fabric.Node, on bool) error {
	node.SetOff(!on)
	if !on {
		return nil
	}
	return c.resumeManagers(node)
}

// changeLink cuts, mends or impairs a port's cable, in both directions.
func (c *Cluster) changeLink(p *fabric.Port, f fault.Fault) {
	if f.Action != fault.Impair {
		p.SetCut(f.Action == fault.LinkDown)
		return
	}
	for _, end := range []*fabric.Port{p, p.Peer()} {
		c.impairments++
		impairment := f.Impairment
		if impairment != (fabric.Impairment{}) {
			impairment.Rand = rand.New(rand.NewPCG(c.seed, c.impairments))
		}
		end.Impair(impairment)
	}
	for _, m := range c.managers {
		m.SweepIfUnsure()
	}
}
