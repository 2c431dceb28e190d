// Package rdmacm is the RDMA connection manager (IBA annex A11, and cma.c in Linux), which
// connects QPs by IP address and port number. It resolves an address to a GID through the host's
// Network, the GID to a path through saclient, and then connects through ibcm.
//
// Start with ID. A client calls ResolveAddr, ResolveRoute and Connect, and waits for an event after
// each. A server calls Bind and Listen, and Accept on the new ID of each ConnectRequest.
//
// Everything here needs the fabric's Loop held, and callbacks have it.
package rdmacm

import (
	"net/netip"
	"time"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Interface is a port and a partition: what an IPoIB interface stands for.
type Interface struct {
	Device *device.Device
	Port   *fabric.Port
	PKey   ib.PKey
}

// Resolution is the result of resolving a destination's IP address.
type Resolution struct {
	Interface            // the local one that leads to the destination
	Source    netip.Addr // the local address to use
	GID       ib.GID     // the destination's; zero for a multicast address
}

// Network is a host's IP addresses, routes and neighbours, which Linux gets from addr.c.
type Network interface {
	// Local returns the interface that has a local address.
	Local(a Addr) (Interface, bool)
	// Resolve resolves a destination. It chooses the source if from is a wildcard, and may call
	// done before it returns.
	Resolve(from, to Addr, timeout time.Duration, done func(Resolution, error))
}

// Host is the RDMA connection manager of one host.
type Host struct {
	*device.Host
	Network Network

	net      *fabric.Network
	cm       *ibcm.Layer
	sa       *saclient.Layer
	bindings map[bindingKey]*binding
	lastPort uint16 // the last ephemeral port number
	lastPSN  ib.PSN
}

// NewHost returns a connection manager with no IDs.
func NewHost(
	h *device.Host, net *fabric.Network, cm *ibcm.Layer, sa *saclient.Layer, network Network,
) *Host {
	return &Host{Host: h, Network: network, net: net, cm: cm, sa: sa}
}

// Net returns the host's fabric.
func (h *Host) Net() *fabric.Network { return h.net }

// FirstActive returns a host's first active port, with the first P_Key in its table.
func FirstActive(h *device.Host) (Interface, bool) {
	return findPort(h, func(p *fabric.Port) bool { return p.Settings().State == ib.PortActive })
}

// FirstActiveOf is FirstActive among the ports that are wanted.
func FirstActiveOf(h *device.Host, wanted func(*fabric.Port) bool) (Interface, bool) {
	return findPort(h, func(p *fabric.Port) bool { return p.Settings().State == ib.PortActive && wanted(p) })
}

func findPort(h *device.Host, wanted func(*fabric.Port) bool) (Interface, bool) {
	for _, d := range h.Devices() {
		for _, port := range d.Ports() {
			if wanted(port) {
				return Interface{Device: d, Port: port, PKey: port.PKey(0).Full()}, true
			}
		}
	}
	return Interface{}, false
}

// local returns the interface that has a local address of any family.
func (h *Host) local(a Addr) (Interface, bool) {
	if a.Family != IB {
		return h.Network.Local(a)
	}
	i, found := findPort(h.Host, func(p *fabric.Port) bool { return p.HasGID(a.GID()) })
	if a.PKey != 0 {
		i.PKey = a.PKey
	}
	return i, found
}
