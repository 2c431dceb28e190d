package cluster

// This file keeps the list of hosts.
//
// A host's index labels its processes and makes its addresses, so it never changes and never passes to
// another host. A host that is removed stays in Hosts, down and with no slots, for one of its name.

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/core/device"
)

// Roster is a copy of Hosts, for those who do not hold the Loop. Each change of the fabric makes a new one.
type Roster struct{ Hosts []*device.Host }

// Roster returns the latest. It does not need the Loop.
func (c *Cluster) Roster() *Roster { return c.roster.Load() }

// publishHosts makes a new Roster. It can share the array, as what has been published never changes.
func (c *Cluster) publishHosts() { c.roster.Store(&Roster{Hosts: c.Hosts}) }

// appendHost adds a host that has no adapters yet, and returns its index.
func (c *Cluster) appendHost(name string) int {
	c.Hosts = append(c.Hosts, device.NewHost(name, c.clients...))
	c.slots = append(c.slots, nil)
	return len(c.Hosts) - 1
}

// isRemoved reports whether the host with an index has left the fabric.
func (c *Cluster) isRemoved(host int) bool { return c.slots[host] == nil }

// hostNamed returns the index of the host of a name, even if that has been removed, or -1.
func (c *Cluster) hostNamed(name string) int {
	return slices.IndexFunc(c.Hosts, func(h *device.Host) bool { return h.Name == name })
}

// HostNames returns the names of those of Hosts that have not been removed.
func (c *Cluster) HostNames() (names []string) {
	for i, h := range c.Hosts {
		if !c.isRemoved(i) {
			names = append(names, h.Name)
		}
	}
	return names
}
