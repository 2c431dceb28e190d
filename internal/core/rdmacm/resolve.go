package rdmacm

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

// ResolveAddr finds the adapter that leads to an address, and the GID that has it.
// It binds the id first, if need be to a wildcard.
func (id *ID) ResolveAddr(src, dst Addr, within time.Duration) error {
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
		return cause.Refuse(opResolveAddr, syscall.EINVAL, "%v and %v are of different families", id.Src, dst)
	}
	id.state, id.Dst = resolvingAddr, dst
	if dst.Family != IB && !dst.isAny() && !dst.IsLocalhost() {
		id.pending.begin(id, "the address %v to be resolved", dst.IP)
		id.host.Network.Resolve(id.Src, dst, within, id.resolved)
		return nil
	}
	r := Resolution{Interface: id.Interface, Source: dst.IP}
	if own, found := id.host.local(dst); r.Port == nil && found {
		r.Interface = own
	} else if r.Port == nil {
		if r.Interface, found = FirstActive(id.host.Host); !found {
			id.state = bound
			return cause.Refuse(opResolveAddr, syscall.ENODEV, "%s has no active port", id.host.Name)
		}
	}
	if r.GID = r.Port.GID(); dst.Family == IB {
		if r.Source = netip.AddrFrom16(r.GID); !dst.isAny() && !dst.IsLocalhost() {
			r.GID = dst.GID()
		}
		if id.ctx == nil && dst.PKey != 0 {
			r.PKey = dst.PKey
		}
	}
	id.resolved(r, nil)
	return nil
}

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
	if id.state, id.PeerGID = addrResolved, r.GID; id.Src.isAny() {
		id.Src.IP, id.Src.PKey = r.Source, id.PKey
	}
	id.raise(Event{Type: AddrResolved})
}

// ResolveRoute asks the subnet administrator for a path.
func (id *ID) ResolveRoute(within time.Duration) error {
	if within <= 0 {
		return cause.Refuse(opResolveRoute, syscall.EINVAL, "it needs a timeout")
	}
	if err := id.checkState(opResolveRoute, addrResolved); err != nil {
		return err
	}
	client, err := id.host.sa.On(id.Device, id.Port)
	if err != nil {
		return err
	}
	id.state = resolvingRoute
	id.pending.begin(id, "the subnet administrator to give a route to %v", id.Dst.IP)
	client.Path(id.PeerGID, id.PKey, id.ServiceOf(id.Dst), within, func(path wire.PathRecord, err error) {
		id.pending.end()
		switch {
		case id.state != resolvingRoute:
		case err != nil:
			id.state = addrResolved
			id.raise(Event{Type: RouteError, Err: err})
		default:
			id.state, id.Paths = routeResolved, []wire.PathRecord{path}
			id.raise(Event{Type: RouteResolved})
		}
	})
	return nil
}

// SetPaths takes the place of ResolveRoute. A second path is the alternate.
func (id *ID) SetPaths(paths []wire.PathRecord) error {
	if err := id.checkState("set a path", addrResolved); err != nil {
		return err
	}
	id.state, id.Paths = routeResolved, paths
	id.raise(Event{Type: RouteResolved})
	return nil
}
