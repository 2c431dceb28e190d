package rdmacm

// This file binds IDs to addresses, and shares out the port numbers of each port space.

import (
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

const opBind = "bind"

// The range of ephemeral port numbers is Linux's default ip_local_port_range.
const (
	firstEphemeralPort = 32768
	lastEphemeralPort  = 60999
)

// firstUnprivilegedPort is Linux's PROT_SOCK. rdma_cm does not heed ip_unprivileged_port_start.
const firstUnprivilegedPort = 1024

type bindingKey struct {
	space Space
	port  uint16
}

// binding is the IDs that share a port number, like Linux's rdma_bind_list.
type binding struct {
	key           bindingKey
	ids           []*ID
	stopListening func() // nil while none of the IDs listens
}

// Bind gives the ID its source address, and an ephemeral port number if that has none. The address
// ties the ID to an adapter, unless it is a wildcard, or localhost where no interface has that.
func (id *ID) Bind(a Addr) error {
	if a.Family == Unspecified {
		return cause.Refuse(opBind, syscall.EAFNOSUPPORT,
			"the address is not of IPv4, IPv6 or InfiniBand")
	}
	if err := id.checkState(opBind, idle); err != nil {
		return err
	}
	if err := id.bindTo(a); err != nil {
		id.detach()
		id.Src = Addr{}
		id.Interface = Interface{}
		return err
	}
	id.state = bound
	return nil
}

func (id *ID) bindTo(a Addr) error {
	space := id.Space
	if a.Family == IB {
		var err error
		space, err = id.spaceOfService(a)
		if err != nil {
			return err
		}
		a.Service = space.service(0)
		a.Mask = ^ib.ServiceID(0)
	}
	if err := id.attachByAddress(a); err != nil {
		return err
	}
	id.Src = a
	return id.host.bind(id, space)
}

// spaceOfService returns the port space that an address of the family IB names in its service ID.
func (id *ID) spaceOfService(a Addr) (Space, error) {
	mask := a.Mask & spaceMask
	for _, s := range []Space{SpaceIB, SpaceTCP, SpaceUDP} {
		allowed := id.Space == s || id.Space == SpaceIB
		if allowed && a.Service&mask == s.service(0)&mask {
			return s, nil
		}
	}
	return 0, cause.Refuse(opBind, syscall.EPROTONOSUPPORT,
		"service %#x is not in the id's port space", uint64(a.Service))
}

// attachByAddress ties the ID to the interface that has an address, if the address needs one.
func (id *ID) attachByAddress(a Addr) error {
	if a.isAny() {
		return nil
	}
	if i, found := id.host.local(a); found {
		return id.attach(i)
	}
	if a.IsLocalhost() {
		return nil
	}
	return cause.Refuse(opBind, syscall.EADDRNOTAVAIL,
		"no port of %s has the address %v", id.host.Name, a.IP)
}

// bind gives an ID the port number of its source address or, if that is 0, an ephemeral one.
func (h *Host) bind(id *ID, space Space) error {
	key := bindingKey{space: space, port: id.Src.Port}
	if key.port == 0 {
		port, found := h.ephemeralPort(space)
		if !found {
			return cause.Refuse(opBind, syscall.EADDRNOTAVAIL, "all ports of %s are in use", h.Name)
		}
		key.port = port
	}
	if key.port < firstUnprivilegedPort && id.CheckPrivilegedPort != nil {
		if err := id.CheckPrivilegedPort(key.port); err != nil {
			return err
		}
	}
	b := h.bindings[key]
	if b == nil {
		b = &binding{key: key}
	}
	if err := b.checkConflicts(id, id.ReuseAddr); err != nil {
		return err
	}
	if h.bindings == nil {
		h.bindings = map[bindingKey]*binding{}
	}
	h.bindings[key] = b
	b.ids = append(b.ids, id)
	id.binding = b
	id.Src.Port = key.port
	return nil
}

// ephemeralPort returns the next port number that is free, going round the range.
func (h *Host) ephemeralPort(space Space) (port uint16, found bool) {
	for range lastEphemeralPort - firstEphemeralPort + 1 {
		h.lastPort++
		if h.lastPort < firstEphemeralPort || h.lastPort > lastEphemeralPort {
			h.lastPort = firstEphemeralPort
		}
		if h.bindings[bindingKey{space: space, port: h.lastPort}] == nil {
			return h.lastPort, true
		}
	}
	return 0, false
}

// checkConflicts returns an error if an ID may not share the port number with the others. The
// rules and the errnos are those of Linux's cma_check_port.
func (b *binding) checkConflicts(id *ID, reuse bool) error {
	for _, other := range b.ids {
		bothReuse := reuse && other.ReuseAddr
		familiesApart := id.familyOnly() && other.familyOnly() && id.Src.Family != other.Src.Family
		if other == id || bothReuse || familiesApart {
			continue
		}
		var errno syscall.Errno
		switch {
		case id.Src.isAny() || other.Src.isAny():
			errno = syscall.EADDRNOTAVAIL
		case id.Src.IP == other.Src.IP:
			errno = syscall.EADDRINUSE
		default:
			continue
		}
		return cause.Refuse(opBind, errno, "%v on %s is taken by %v, of %v",
			id.Src, id.host.Name, other.Src, other.owner)
	}
	return nil
}

func (h *Host) unbind(id *ID) {
	b := id.binding
	if b == nil {
		return
	}
	id.binding = nil
	b.ids = slices.DeleteFunc(b.ids, func(other *ID) bool { return other == id })
	if b.stopListening != nil && !slices.ContainsFunc(b.ids, (*ID).isListening) {
		b.stopListening()
		b.stopListening = nil
	}
	if len(b.ids) == 0 {
		delete(h.bindings, b.key)
	}
}

// ServiceOf returns the CM service ID for the ID's source or destination address.
func (id *ID) ServiceOf(a Addr) ib.ServiceID {
	if a.Family == IB {
		return a.Service | ib.ServiceID(a.Port)
	}
	return id.Space.service(a.Port)
}
