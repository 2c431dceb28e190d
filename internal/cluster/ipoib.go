package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
)

// planInterfaces returns the name of a port's IPoIB interface, and the settings of that and of its
// children. A host's Kth port, from 0, is ibK, and so each rail has a name and a subnet.
func (c *Cluster) planInterfaces(p *fabric.Port) (string, []ipoib.Config) {
	at := c.positions[p]
	rail := at.port - 1
	parent := ipoib.Config{Addresses: railAddresses(rail, at.host)}
	var children []ipoib.Config
	for _, given := range c.interfaces[p] {
		if given.PKey != 0 {
			children = append(children, given)
			continue
		}
		parent.Connected = given.Connected
		if given.Addresses != nil {
			parent.Addresses = given.Addresses
		}
	}
	return fmt.Sprint("ib", rail), append([]ipoib.Config{parent}, children...)
}

// railAddresses returns the addresses that ibK of host N has unless the description gives others:
// 10.(56+K).0.N/16, where that exists, and fd56:4200:0:K::N/64.
func railAddresses(rail, host int) (addresses []netip.Prefix) {
	const firstSubnet = 56
	if firstSubnet+rail <= math.MaxUint8 {
		v4 := netip.AddrFrom4([4]byte{10, byte(firstSubnet + rail), byte(host >> 8), byte(host)})
		addresses = append(addresses, netip.PrefixFrom(v4, 16))
	}
	v6 := netip.AddrFrom16([16]byte{0xfd, 0x56, 0x42, 6: byte(rail >> 8), byte(rail), 14: byte(host >> 8), byte(host)})
	return append(addresses, netip.PrefixFrom(v6, 64))
}

// Interfaces returns the IPoIB interfaces at a place, of which there must be some.
func (c *Cluster) Interfaces(place string) (all []*ipoib.Interface, err error) {
	if c.IPoIB == nil {
		return nil, errors.New("this fabric has no IPoIB interfaces; start it with --netns")
	}
	ports, err := c.Ports(place)
	if err != nil {
		return nil, err
	}
	for _, p := range ports {
		at, isAdapter := c.positions[p]
		if !isAdapter {
			continue
		}
		for _, i := range c.IPoIB.Interfaces(c.Hosts[at.host-1]) {
			if i.Port == p {
				all = append(all, i)
			}
		}
	}
	if all == nil {
		return nil, fmt.Errorf("%s has no IPoIB interface", cmp.Or(place, "this fabric"))
	}
	return all, nil
}

// ParentInterface returns the IPoIB interface, and not a child, of the one port at a place.
func (c *Cluster) ParentInterface(place string) (*ipoib.Interface, error) {
	interfaces, err := c.Interfaces(place)
	if err != nil {
		return nil, err
	}
	parents := slices.DeleteFunc(interfaces, (*ipoib.Interface).IsChild)
	if len(parents) > 1 {
		return nil, fmt.Errorf("%s has %d ports; say which, as in %v", place, len(parents), parents[0].Port)
	}
	return parents[0], nil
}

// Addresses returns the first IPv4 and IPv6 addresses that rdma_cm knows a port by, if it has any.
func (c *Cluster) Addresses(p *fabric.Port) (v4, v6 netip.Addr) {
	at, isAdapter := c.positions[p]
	if c.IPoIB == nil && !c.Outside || !isAdapter {
		return c.loopbackAddresses(p)
	}
	if p.IsEthernet() {
		return firstAddresses(p)
	}
	parent := c.IPoIB.Find(c.Hosts[at.host-1], p, 0)
	if parent == nil {
		return v4, v6
	}
	for _, prefix := range slices.Backward(parent.Link.Addresses()) {
		if a := prefix.Addr(); a.Is4() {
			v4 = a
		} else if !a.IsLinkLocalUnicast() {
			v6 = a
		}
	}
	return v4, v6
}
