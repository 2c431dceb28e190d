package cluster

import (
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// plan names a port's interface after its position. Unless the description says
// otherwise, ibK of host N is 10.(56+K).0.N, and so each rail has a subnet.
func (c *Cluster) plan(p *fabric.Port) (string, []ipoib.Config) {
	at := c.positions[p]
	rail, own := at.port-1, ipoib.Config{}
	if rail < 200 {
		own.Addresses = append(own.Addresses, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(56 + rail), byte(at.host >> 8), byte(at.host)}), 16))
	}
	v6 := netip.AddrFrom16([16]byte{0xfd, 0x56, 0x42, 6: byte(rail >> 8), byte(rail), 14: byte(at.host >> 8), byte(at.host)})
	own.Addresses = append(own.Addresses, netip.PrefixFrom(v6, 64))
	configs := []ipoib.Config{own}
	for _, given := range c.interfaces[p] {
		if given.PKey != 0 {
			configs = append(configs, given)
		} else if configs[0].Connected = given.Connected; given.Addresses != nil {
			configs[0].Addresses = given.Addresses
		}
	}
	return fmt.Sprint("ib", rail), configs
}

// Interfaces returns the IPoIB interfaces at a place.
func (c *Cluster) Interfaces(place string) (all []*ipoib.Interface, err error) {
	ports, err := c.Ports(place)
	if c.IPoIB == nil {
		return nil, fmt.Errorf("this fabric has no IPoIB interfaces; start it with --netns")
	}
	for _, p := range ports {
		if at, ok := c.positions[p]; ok {
			all = append(all, slices.DeleteFunc(c.IPoIB.Interfaces(c.Hosts[at.host-1]), func(i *ipoib.Interface) bool { return i.Port != p })...)
		}
	}
	if err == nil && all == nil {
		err = fmt.Errorf("%s has no IPoIB interface", place)
	}
	return all, err
}

// Addresses returns those that rdma_cm knows a port by, if any.
func (c *Cluster) Addresses(p *fabric.Port) (v4, v6 netip.Addr) {
	at, ok := c.positions[p]
	if c.IPoIB == nil || !ok {
		return c.loopbackAddresses(p)
	}
	if i := c.IPoIB.Find(c.Hosts[at.host-1], p, 0); i != nil {
		for _, prefix := range slices.Backward(i.Link.Addresses()) {
			if a := prefix.Addr(); a.Is4() {
				v4 = a
			} else if !a.IsLinkLocalUnicast() {
				v6 = a
			}
		}
	}
	return v4, v6
}

// overIPoIB is the rdmacm.Network of a host's interfaces.
type overIPoIB struct {
	layer *ipoib.Layer
	host  *device.Host
}

func interfaceOf(i *ipoib.Interface) rdmacm.Interface {
	return rdmacm.Interface{Device: i.Device, Port: i.Port, PKey: i.PKey()}
}

func (o overIPoIB) holder(a netip.Addr) *ipoib.Interface {
	for _, i := range o.layer.Interfaces(o.host) {
		if i.Has(a.Unmap()) {
			return i
		}
	}
	return nil
}

func (o overIPoIB) Local(a rdmacm.Addr) (rdmacm.Interface, bool) {
	if i := o.holder(a.IP); i != nil {
		return interfaceOf(i), true
	}
	return rdmacm.Interface{}, false
}

func (o overIPoIB) Resolve(from, to rdmacm.Addr, _ time.Duration, done func(rdmacm.Resolution, error)) {
	dst := to.IP.Unmap()
	route, local := ipoib.Route{Interface: o.holder(from.IP), Source: from.IP.Unmap()}, o.holder(dst)
	stack, err := o.layer.StackOf(o.host)
	switch {
	case route.Interface != nil:
	case local != nil:
		route = ipoib.Route{Interface: local, Source: dst}
	case err == nil:
		route, err = stack.Route(netip.Addr{}, dst, to.Scope)
	}
	if err == nil && route.Interface == nil {
		err = cause.Refuse("resolve "+dst.String(), syscall.ENODEV, "the way to it is not through an IPoIB interface")
	}
	if err != nil {
		done(rdmacm.Resolution{}, err)
		return
	}
	r := rdmacm.Resolution{Interface: interfaceOf(route.Interface), Source: route.Source}
	if to.IP.Is4In6() {
		r.Source = netip.AddrFrom16(r.Source.As16())
	}
	switch {
	case local != nil:
		r.GID = local.Port.GID()
		done(r, nil)
	case dst.IsMulticast():
		done(r, nil)
	default:
		route.Interface.Resolve(route.Source, dst, func(gid ib.GID, err error) {
			r.GID = gid
			done(r, err)
		})
	}
}
