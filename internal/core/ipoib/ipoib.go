// Package ipoib carries IP over InfiniBand, in datagram mode (RFC 4391) and in
// connected mode (RFC 4755). An IP stack hands it bare packets, and it does ARP
// and neighbour discovery itself. Everything here needs the fabric's Loop held.
package ipoib

import (
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Stack is a host's IP stack.
type Stack interface {
	// NewLink gives the stack an interface, which is down and has no carrier.
	NewLink(i *Interface) (Link, error)
	// Route says how the stack would send to an address, from one unless that is invalid.
	Route(from, to netip.Addr, scope uint32) (Route, error)
}

// Route is a stack's way to an address.
type Route struct {
	Interface       *Interface // nil if it is not one of IPoIB's
	Source, NextHop netip.Addr
}

// Link is a stack's side of an interface.
type Link interface {
	// Deliver takes a packet, which is valid only during the call. It must not use the adapter.
	Deliver(packet []byte, sum Checksum)
	SetCarrier(on bool)
	SetMTU(mtu int)
	// Up sets the interface up, with some addresses.
	Up(addresses []netip.Prefix) error
	// Addresses and Groups return those that the stack has now. After a change, it calls Changed.
	Addresses() []netip.Prefix
	Groups() []netip.Addr
	Close()
}

// Config is what an interface starts with.
type Config struct {
	// PKey is that of a child. A port's own interface has 0, and follows the port's first key.
	PKey      ib.PKey
	Connected bool
	Addresses []netip.Prefix
	Down      bool // it is left for the user to set up
}

// Layer is the access.Client that gives each port its interfaces.
type Layer struct {
	CM *ibcm.Layer
	SA *saclient.Layer
	// StackOf returns a host's stack.
	StackOf func(*device.Host) (Stack, error)
	// Plan returns the name of a port's own interface, and the interfaces that it starts with, that one first.
	Plan func(*fabric.Port) (name string, configs []Config)

	hosts map[*device.Host][]*Interface
}

// Interfaces returns a host's interfaces, each parent before its children.
func (l *Layer) Interfaces(h *device.Host) []*Interface { return slices.Clone(l.hosts[h]) }

// Find returns a port's own interface or, given a key, a child, or nil.
func (l *Layer) Find(h *device.Host, port *fabric.Port, key ib.PKey) *Interface {
	for _, i := range l.hosts[h] {
		if i.Port == port && i.config.PKey.Partition() == key.Partition() {
			return i
		}
	}
	return nil
}

// Attach implements access.Client.
func (l *Layer) Attach(d *device.Device) (detach func(), err error) {
	detach = func() {
		for _, i := range slices.Backward(l.Interfaces(d.Host)) {
			if i.Device == d {
				i.Remove()
			}
		}
	}
	for _, port := range d.Ports() {
		name, configs := l.Plan(port)
		parent, err := l.add(d, port, name, configs[0])
		for c := 1; err == nil && c < len(configs); c++ {
			_, err = parent.AddChild(configs[c])
		}
		if err != nil {
			detach()
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return detach, nil
}

// AddChild makes an interface in another partition, which the port need not be in yet.
func (i *Interface) AddChild(c Config) (*Interface, error) {
	const op = "add an IPoIB interface"
	switch c.PKey = c.PKey.Full(); {
	case i.removed || i.IsChild() || c.PKey.Partition() == 0:
		return nil, cause.Refuse(op, syscall.EINVAL, "%v cannot have a child with the key %v", i, c.PKey)
	case i.layer.Find(i.Device.Host, i.Port, c.PKey) != nil:
		return nil, cause.Refuse(op, syscall.EEXIST, "%v already has a child with the key %v", i, c.PKey)
	}
	return i.layer.add(i.Device, i.Port, fmt.Sprintf("%s.%04x", i.Name, uint16(c.PKey)), c)
}

// RemoveChild undoes AddChild.
func (i *Interface) RemoveChild(key ib.PKey) error {
	child := i.layer.Find(i.Device.Host, i.Port, key)
	if child == nil || !child.IsChild() {
		return cause.Refuse("remove an IPoIB interface", syscall.ENODEV, "%v has no child with the key %v", i, key.Full())
	}
	child.Remove()
	return nil
}

// Hurry has the interfaces that wait to try again do so now.
func (l *Layer) Hurry() {
	for _, all := range l.hosts {
		for _, i := range all {
			if i.retry.Running() {
				i.backoff = 0
				i.refresh()
			}
		}
	}
}
