package rdmacm

// This file resolves a destination address to a GID, and the GID to a path.

import (
	"net/netip"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	opResolveAddr  = "resolve address"
	opResolveRoute = "resolve route"
)

// ResolveAddr finds the local interface that leads to dst, and the GID that has dst, and raises
// AddrResolved or AddrError. An idle ID is first bound to src or, if that is unspecified, to a
// wildcard.
func (id *ID) ResolveAddr(src, dst Addr, timeout time.Duration) error {
	if id.state == idle {
		if src.Family == Unspecified {
			src = anyOf(dst.Family)
			src.PKey = dst.PKey
		}
		if err := id.Bind(src); err != nil {
			return err
		}
	}
	if err := id.checkState(opResolveAddr, bound); err != nil {
		return err
	}
	if id.Src.Family != dst.Family {
		return cause.Refuse(opResolveAddr, syscall.EINVAL,
			"%v and %v are of different families", id.Src, dst)
	}
	id.state = resolvingAddr
	id.Dst = dst
	if dst.Family != IB && !dst.isLoopback() {
		id.pending.begin(id, "the address %v to be resolved", dst.IP)
		id.host.Network.Resolve(id.Src, dst, timeout, id.resolved)
		return nil
	}
	r, err := id.resolveLocally(dst)
	if err != nil {
		id.state = bound
		return err
	}
	id.resolved(r, nil)
	return nil
}

// resolveLocally resolves what needs no ARP: a GID, or an address that stands for this host.
func (id *ID) resolveLocally(dst Addr) (Resolution, error) {
	i, found := id.interfaceFor(dst)
	if !found {
		return Resolution{}, cause.Refuse(opResolveAddr, syscall.ENODEV,
			"%s has no active port", id.host.Name)
	}
	r := Resolution{Interface: i, Source: dst.IP, GID: i.Port.GID()}
	if dst.Family != IB {
		return r, nil
	}
	r.Source = netip.AddrFrom16(i.Port.GID())
	if !dst.isLoopback() {
		r.GID = dst.GID()
	}
	if id.ctx == nil && dst.PKey != 0 {
		r.PKey = dst.PKey
	}
	return r, nil
}

// interfaceFor returns the ID's own interface, or else the one that has dst, or else any that is
// active.
func (id *ID) interfaceFor(dst Addr) (Interface, bool) {
	if id.Port != nil {
		return id.Interface, true
	}
	if i, found := id.host.local(dst); found {
		return i, true
	}
	return FirstActive(id.host.Host)
}

// resolved completes ResolveAddr.
func (id *ID) resolved(r Resolution, err error) {
	if id.state != resolvingAddr {
		return
	}
	id.pending.end()
	if err == nil {
		err = id.attach(r.Interface)
	}
	if err != nil {
		id.state = bound
		id.raise(Event{Type: AddrError, Err: err})
		return
	}
	id.state = addrResolved
	id.PeerGID = r.GID
	if id.Src.isAny() {
		id.Src.IP = r.Source
		id.Src.PKey = id.PKey
	}
	id.raise(Event{Type: AddrResolved})
}

// ResolveRoute queries the subnet administrator for a path to the resolved address, and raises
// RouteResolved or RouteError.
func (id *ID) ResolveRoute(timeout time.Duration) error {
	if timeout <= 0 {
		return cause.Refuse(opResolveRoute, syscall.EINVAL, "it needs a timeout")
	}
	if err := id.checkState(opResolveRoute, addrResolved); err != nil {
		return err
	}
	if id.Port.IsEthernet() {
		id.setRoute([]wire.PathRecord{id.rocePath(id.PeerGID)})
		return nil
	}
	client, err := id.host.sa.On(id.Device, id.Port)
	if err != nil {
		return err
	}
	id.state = resolvingRoute
	id.pending.begin(id, "the subnet administrator to give a route to %v", id.Dst.IP)
	client.Path(id.PeerGID, id.PKey, id.ServiceOf(id.Dst), timeout, id.pathFound)
	return nil
}

// pathFound completes ResolveRoute.
func (id *ID) pathFound(path wire.PathRecord, err error) {
	id.pending.end()
	if id.state != resolvingRoute {
		return
	}
	if err != nil {
		id.state = addrResolved
		id.raise(Event{Type: RouteError, Err: err})
		return
	}
	id.setRoute([]wire.PathRecord{path})
}

// SetPaths gives the ID its route in place of ResolveRoute, as the option RDMA_OPTION_IB_PATH
// does. A second path is the alternate.
func (id *ID) SetPaths(paths []wire.PathRecord) error {
	if err := id.checkState("set a path", addrResolved); err != nil {
		return err
	}
	id.setRoute(paths)
	return nil
}

func (id *ID) setRoute(paths []wire.PathRecord) {
	id.state = routeResolved
	id.Paths = paths
	id.raise(Event{Type: RouteResolved})
}
