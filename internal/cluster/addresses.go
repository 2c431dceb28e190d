package cluster

import (
	"cmp"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
)

// HostAddresses returns an address for each port of the host with an index, in order: IPv4 if the port
// has one, and else IPv6. A port whose adapter has been removed keeps the address that it started with.
func (c *Cluster) HostAddresses(host int) (all []netip.Addr) {
	for _, s := range c.slots[host] {
		for _, p := range s.adapter.Node.Ports() {
			v4, v6 := c.Addresses(p)
			all = append(all, cmp.Or(v4, v6, c.plannedAddress(p)))
		}
	}
	return all
}

// plannedAddress returns the first address that a port's IPoIB interface starts with, if it has any.
func (c *Cluster) plannedAddress(p *fabric.Port) netip.Addr {
	_, interfaces := c.planInterfaces(p)
	if planned := interfaces[0].Addresses; len(planned) > 0 {
		return planned[0].Addr()
	}
	return netip.Addr{}
}
