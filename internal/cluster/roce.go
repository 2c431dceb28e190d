package cluster

// This file gives Ethernet ports their addresses, and resolves those for rdma_cm.

import (
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// NetdevMaker makes the network interface of an adapter's Ethernet port, which from then on keeps the port's
// GID table, MTU and state in step with its own.
type NetdevMaker func(
	d *device.Device, p *fabric.Port, name string, addresses []netip.Prefix,
) (remove func(), err error)

// roceClient is the device.Client that gives Ethernet ports their addresses.
type roceClient struct {
	*Cluster
	newNetdev NetdevMaker // nil if hosts have no network namespaces
}

// Attach implements device.Client. A host's Kth port, from 0, is ethK, and has the addresses that ibK would.
func (r roceClient) Attach(d *device.Device) (detach func(), err error) {
	var removals []func()
	detach = func() {
		for _, remove := range removals {
			remove()
		}
	}
	for _, p := range d.Ports() {
		if !p.IsEthernet() {
			continue
		}
		if r.newNetdev == nil {
			v4, v6 := r.loopbackAddresses(p)
			p.SetAddresses(slices.DeleteFunc([]netip.Addr{v4, v6}, func(a netip.Addr) bool { return !a.IsValid() }))
			continue
		}
		at := r.positions[p]
		remove, err := r.newNetdev(d, p, fmt.Sprint("eth", at.port-1), railAddresses(at.port-1, at.host))
		if err != nil {
			detach()
			return nil, err
		}
		removals = append(removals, remove)
	}
	return detach, nil
}

// overNetdevs is the rdmacm.Network of a host that has a network namespace. It leaves to IPoIB what is not RoCE's.
type overNetdevs struct{ overIPoIB }

// roceInterface returns a host's Ethernet port that has an address.
func roceInterface(host *device.Host, a netip.Addr) (rdmacm.Interface, bool) {
	for _, d := range host.Devices() {
		for _, p := range d.Ports() {
			p.Refresh()
			if p.IsEthernet() && p.HasGID(ib.GIDOf(a)) {
				return rdmacm.Interface{Device: d, Port: p, PKey: ib.DefaultPKey}, true
			}
		}
	}
	return rdmacm.Interface{}, false
}

// Local implements rdmacm.Network.
func (o overNetdevs) Local(a rdmacm.Addr) (rdmacm.Interface, bool) {
	if i, found := roceInterface(o.host, a.IP); found {
		return i, true
	}
	return o.overIPoIB.Local(a)
}

// Resolve implements rdmacm.Network.
func (o overNetdevs) Resolve(from, to rdmacm.Addr, timeout time.Duration, done func(rdmacm.Resolution, error)) {
	source := o.sourceAddress(from, to)
	i, isRoCE := roceInterface(o.host, source)
	if !isRoCE {
		o.overIPoIB.Resolve(from, to, timeout, done)
		return
	}
	if to.IP.Is4In6() {
		source = netip.AddrFrom16(source.As16())
	}
	done(resolveOnRoCE(rdmacm.Resolution{Interface: i, Source: source}, to.IP))
}

// sourceAddress returns the source if that is given, else the destination if the host has that, and else the
// choice of the host's routing table, if it has one.
func (o overNetdevs) sourceAddress(from, to rdmacm.Addr) netip.Addr {
	for _, own := range []rdmacm.Addr{from, to} {
		if _, found := o.Local(own); found {
			return own.IP.Unmap()
		}
	}
	stack, err := o.layer.StackOf(o.host)
	if err != nil {
		return netip.Addr{}
	}
	route, _ := stack.Route(netip.Addr{}, to.IP.Unmap(), to.Scope) // IPoIB reports the error
	return route.Source
}

// resolveOnRoCE completes a resolution whose interface is an Ethernet port. It fails where ARP would.
func resolveOnRoCE(r rdmacm.Resolution, to netip.Addr) (rdmacm.Resolution, error) {
	if to.Unmap().IsMulticast() {
		return r, nil
	}
	op := "resolve " + to.String()
	r.GID = ib.GIDOf(to)
	switch target := r.Port.Neighbour(r.GID); {
	case target == nil:
		return r, cause.Refuse(op, syscall.EHOSTUNREACH, "no Ethernet port has that address")
	case !r.Port.Reaches(target):
		return r, cause.Refuse(op, syscall.EHOSTUNREACH, "no links that are up lead from %v to %v", r.Port, target)
	}
	return r, nil
}

// firstAddresses returns the first IPv4 and IPv6 addresses of an Ethernet port's interface, if it has any.
func firstAddresses(p *fabric.Port) (v4, v6 netip.Addr) {
	p.Refresh()
	for _, a := range slices.Backward(p.Addresses()) {
		if a.Is4() {
			v4 = a
		} else if !a.IsLinkLocalUnicast() {
			v6 = a
		}
	}
	return v4, v6
}
