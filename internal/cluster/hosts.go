package cluster

// This file crashes and restarts whole hosts.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
)

// Machines is what hosts have beside their adapters, where they run processes. Its methods have the Loop held.
type Machines interface {
	// Halt ends all that runs on some hosts, or else refuses and ends nothing.
	Halt(hosts []*device.Host) error
	// Forget discards the state of a host that has been halted, and has lost its adapters.
	Forget(host *device.Host)
}

// hostsAt returns the hosts that a place names, which must name nothing else.
func (c *Cluster) hostsAt(place string) (hosts []*device.Host, _ error) {
	if strings.Contains(place, "/") {
		return nil, fmt.Errorf("%s is not a host; the hosts are %s", place, choices(c.HostNames()))
	}
	slots, err := c.slotsAt(place)
	if err != nil {
		return nil, err
	}
	isListed := map[*device.Host]bool{}
	for _, s := range slots {
		if !isListed[s.host] {
			isListed[s.host] = true
			hosts = append(hosts, s.host)
		}
	}
	return hosts, nil
}

// IsOnCrashedHost reports whether a port is an adapter's whose host is down.
func (c *Cluster) IsOnCrashedHost(p *fabric.Port) bool {
	return c.isAdapterPort(p) && c.slotOf(p).host.Down
}

// crash takes the power from those of some hosts that are up. Their processes end before their adapters
// go, so that none hears of that. The Loop is held throughout, so nothing that is closed with a process
// reaches a peer.
func (c *Cluster) crash(hosts []*device.Host) error {
	if c.Outside {
		return errors.New("on a real network the host is this machine, which cannot be crashed; " +
			"'verbena hca disable' removes its adapters")
	}
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(h *device.Host) bool { return h.Down })
	if c.Machines != nil {
		if err := c.Machines.Halt(hosts); err != nil {
			return err
		}
	}
	for _, h := range hosts {
		c.Net.Causes.Addf("%s crashed", h.Name)
		h.Down = true
		h.Crashes++
		slots := c.slotsOf(h)
		for _, s := range slots { // all at once, so that none sends on behalf of another
			s.powerOff()
		}
		for _, s := range slots {
			s.adapter.RestoreDescription()
		}
		c.takeApart(h)
	}
	c.notifyPlug()
	return nil
}

// takeApart removes the adapters of a host that is down, and forgets what its programs have set.
func (c *Cluster) takeApart(h *device.Host) {
	removeAdapters(h)
	if c.Machines != nil {
		c.Machines.Forget(h)
	}
}

// boot starts those of some hosts that are down, with all of their adapters.
func (c *Cluster) boot(hosts []*device.Host) error {
	for _, h := range hosts {
		if !h.Down {
			continue
		}
		h.Down = false
		if err := c.setPresent(c.slotsOf(h), true); err != nil {
			return err
		}
	}
	return nil
}
