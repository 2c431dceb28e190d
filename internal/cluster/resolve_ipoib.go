package cluster

// This file resolves rdma_cm's addresses on a fabric that has IPoIB.

import (
	"net/netip"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
)

// overIPoIB is the rdmacm.Network of a host's IPoIB interfaces.
type overIPoIB struct {
	layer *ipoib.Layer
	host  *device.Host
}

func interfaceOf(i *ipoib.Interface) rdmacm.Interface {
	return rdmacm.Interface{Device: i.Device, Port: i.Port, PKey: i.PKey()}
}

// holder returns the host's interface that has an address, or nil.
func (o overIPoIB) holder(a netip.Addr) *ipoib.Interface {
	for _, i := range o.layer.Interfaces(o.host) {
		if i.Has(a.Unmap()) {
			return i
		}
	}
	return nil
}

// Local implements rdmacm.Network.
func (o overIPoIB) Local(a rdmacm.Addr) (rdmacm.Interface, bool) {
	if i := o.holder(a.IP); i != nil {
		return interfaceOf(i), true
	}
	return rdmacm.Interface{}, false
}

// route leaves from the source address if the host has that, else from the destination itself if
// the host has that, and else by the host's routing table.
func (o overIPoIB) route(from, to rdmacm.Addr) (ipoib.Route, error) {
	stack, err := o.layer.StackOf(o.host)
	if err != nil {
		return ipoib.Route{}, err
	}
	for _, own := range []netip.Addr{from.IP, to.IP} {
		if i := o.holder(own); i != nil {
			return ipoib.Route{Interface: i, Source: own.Unmap()}, nil
		}
	}
	dst := to.IP.Unmap()
	route, err := stack.Route(netip.Addr{}, dst, to.Scope)
	if err == nil && route.Interface == nil {
		err = cause.Refuse("resolve "+dst.String(), syscall.ENODEV, "the way to it is not through an IPoIB interface")
	}
	return route, err
}

// Resolve implements rdmacm.Network. Another host's GID comes from ARP or neighbour discovery.
func (o overIPoIB) Resolve(from, to rdmacm.Addr, _ time.Duration, done func(rdmacm.Resolution, error)) {
	route, err := o.route(from, to)
	if err != nil {
		done(rdmacm.Resolution{}, err)
		return
	}
	r := rdmacm.Resolution{Interface: interfaceOf(route.Interface), Source: route.Source}
	if to.IP.Is4In6() {
		r.Source = netip.AddrFrom16(r.Source.As16())
	}
	dst := to.IP.Unmap()
	switch local := o.holder(dst); {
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
