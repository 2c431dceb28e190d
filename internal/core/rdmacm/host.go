// Package rdmacm connects QPs by IP address, as Linux's RDMA connection manager
// does (IBA A11). Everything here needs the fabric's Loop held.
package rdmacm

import (
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Interface is a port, within a partition.
type Interface struct {
	Device *device.Device
	Port   *fabric.Port
	PKey   ib.PKey
}

// Resolution is the way to an IP address.
type Resolution struct {
	Interface
	Source netip.Addr
	GID    ib.GID // zero for a multicast address
}

// Network is a host's view of IP.
type Network interface {
	// Local returns the interface that has an address.
	Local(a Addr) (Interface, bool)
	// Resolve finds the way to an address, from a given one unless that is a
	// wildcard. It may call done before it returns.
	Resolve(from, to Addr, within time.Duration, done func(Resolution, error))
}

// Host is one host's ports and listeners.
type Host struct {
	*device.Host
	Network Network

	net      *fabric.Network
	cm       *ibcm.Layer
	sa       *saclient.Layer
	bindings map[bindingKey]*binding
	lastPort uint16
	lastPSN  ib.PSN
}

// NewHost returns a host with nothing bound.
func NewHost(h *device.Host, net *fabric.Network, cm *ibcm.Layer, sa *saclient.Layer, network Network) *Host {
	return &Host{Host: h, Network: network, net: net, cm: cm, sa: sa}
}

// Net returns the host's fabric.
func (h *Host) Net() *fabric.Network { return h.net }

// FirstActive returns the first port that is active, in the partition of its first key.
func FirstActive(h *device.Host) (Interface, bool) {
	return findPort(h, func(p *fabric.Port) bool { return p.Settings().State == ib.PortActive })
}

func findPort(h *device.Host, wanted func(*fabric.Port) bool) (Interface, bool) {
	for _, d := range h.Devices() {
		if i := slices.IndexFunc(d.Ports(), wanted); i >= 0 {
			return Interface{d, d.Ports()[i], d.Ports()[i].PKey(0).Full()}, true
		}
	}
	return Interface{}, false
}

// local returns the interface that has an address, of any family.
func (h *Host) local(a Addr) (Interface, bool) {
	if a.Family != IB {
		return h.Network.Local(a)
	}
	i, found := findPort(h.Host, func(p *fabric.Port) bool { return p.GID() == a.GID() })
	if a.PKey != 0 {
		i.PKey = a.PKey
	}
	return i, found
}

type bindingKey struct {
	space Space
	port  uint16
}

// binding is the ids that share a port.
type binding struct {
	key  bindingKey
	ids  []*ID
	stop func() // listening; nil while none of them does
}

// The ports that are given out, as by Linux's default.
const firstPort, lastPort = 32768, 60999

// bind gives an id the port of its source address or, for 0, any that is free.
func (h *Host) bind(id *ID, space Space) error {
	key := bindingKey{space, id.Src.Port}
	for tries := 0; key.port == 0; tries++ {
		if h.lastPort++; tries > lastPort-firstPort {
			return cause.Refuse(opBind, syscall.EADDRNOTAVAIL, "all ports of %s are in use", h.Name)
		} else if h.lastPort < firstPort || h.lastPort > lastPort {
			h.lastPort = firstPort
		}
		if h.bindings[bindingKey{space, h.lastPort}] == nil {
			key.port = h.lastPort
		}
	}
	b := h.bindings[key]
	if b == nil {
		b = &binding{key: key}
	}
	if err := b.check(id, id.ReuseAddr); err != nil {
		return err
	}
	if h.bindings == nil {
		h.bindings = map[bindingKey]*binding{}
	}
	h.bindings[key], b.ids, id.binding, id.Src.Port = b, append(b.ids, id), b, key.port
	return nil
}

// check refuses an id that may not share the port.
func (b *binding) check(id *ID, reuse bool) error {
	for _, other := range b.ids {
		errno := syscall.EADDRINUSE
		switch {
		case other == id, reuse && other.ReuseAddr, id.familyOnly() && other.familyOnly() && id.Src.Family != other.Src.Family:
			continue
		case id.Src.isAny() || other.Src.isAny():
			errno = syscall.EADDRNOTAVAIL
		case id.Src.IP != other.Src.IP:
			continue
		}
		return cause.Refuse(opBind, errno, "%v on %s is taken by %v, of %v", id.Src, id.host.Name, other.Src, other.owner)
	}
	return nil
}

func (h *Host) unbind(id *ID) {
	b := id.binding
	if b == nil {
		return
	}
	id.binding, b.ids = nil, slices.DeleteFunc(b.ids, func(other *ID) bool { return other == id })
	if b.stop != nil && !slices.ContainsFunc(b.ids, func(other *ID) bool { return other.state == listening }) {
		b.stop()
		b.stop = nil
	}
	if len(b.ids) == 0 {
		delete(h.bindings, b.key)
	}
}
