package cluster

// This file resolves rdma_cm's addresses for a host whose adapters are on the machine's own interfaces.

import (
	"net/netip"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
)

// overUplinks is the rdmacm.Network of such a host.
type overUplinks struct{ host *device.Host }

// Local implements rdmacm.Network.
func (o overUplinks) Local(a rdmacm.Addr) (rdmacm.Interface, bool) {
	if own, found := roceInterface(o.host, a.IP); found || !a.IsLocalhost() {
		return own, found
	}
	return rdmacm.FirstActive(o.host)
}

// Resolve implements rdmacm.Network. The machine's kernel finds the neighbour when the first packet goes.
func (o overUplinks) Resolve(from, to rdmacm.Addr, _ time.Duration, done func(rdmacm.Resolution, error)) {
	done(o.resolve(from.IP.Unmap(), to.IP))
}

func (o overUplinks) resolve(source, to netip.Addr) (r rdmacm.Resolution, err error) {
	op := "resolve " + to.String()
	if _, isOwn := roceInterface(o.host, source); !isOwn {
		source, err = o.sourceFor(to.Unmap())
	}
	if err != nil {
		return r, cause.Refuse(op, syscall.ENETUNREACH, "%v", err)
	}
	var found bool
	r.Interface, found = roceInterface(o.host, source)
	if !found {
		return r, cause.Refuse(op, syscall.ENODEV,
			"the route to it starts at %v, whose interface has no adapter; name that with --interface", source)
	}
	if state := r.Port.Settings().State; state != ib.PortActive {
		return r, cause.Refuse(op, syscall.ENETUNREACH, "%v is %v", r.Port, state)
	}
	r.Source = source
	if to.Is4In6() {
		r.Source = netip.AddrFrom16(source.As16())
	}
	if !to.Unmap().IsMulticast() {
		r.GID = ib.GIDOf(to)
	}
	return r, nil
}

// sourceFor returns the destination if the host has that, and else the choice of the machine's routing table.
func (o overUplinks) sourceFor(to netip.Addr) (netip.Addr, error) {
	if _, isOwn := roceInterface(o.host, to); isOwn {
		return to, nil
	}
	first, found := rdmacm.FirstActive(o.host)
	if !found {
		return netip.Addr{}, syscall.ENETDOWN
	}
	return first.Port.Uplink.SourceFor(to)
}
