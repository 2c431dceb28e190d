// Package ipoib carries IP over InfiniBand, in datagram mode (RFC 4391) and in connected mode
// (RFC 4755). It corresponds to ulp/ipoib in Linux, but works with any IP stack: the Stack hands
// it bare IP packets, so it does ARP and neighbour discovery itself.
//
// Start with Interface, whose refresh method brings it up. Interface.Send follows a packet out.
//
// Everything here needs the fabric's Loop held, and calls to a Stack or a Link have it.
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
	// NewLink adds an interface to the stack. It starts down, and without a carrier.
	NewLink(i *Interface) (Link, error)
	// Route looks up the route to an address. If from is the zero Addr, the stack chooses the
	// source. scope is the interface index that goes with a link-local address.
	Route(from, to netip.Addr, scope uint32) (Route, error)
}

// Route is the result of a look-up in a stack's routing table.
type Route struct {
	Interface       *Interface // nil if the route is not over IPoIB
	Source, NextHop netip.Addr
}

// Link is a stack's side of an interface: what Linux calls a net_device.
type Link interface {
	// Deliver gives the stack a received packet, which is valid only during the call. It runs in
	// the middle of the adapter's work, so it must not use the adapter.
	Deliver(packet []byte, sum Checksum)
	SetCarrier(on bool)
	SetMTU(mtu int)
	// Up gives the interface addresses, and sets it up.
	Up(addresses []netip.Prefix) error
	// Addresses and Groups return the interface's current addresses and multicast groups. When
	// those change, the stack calls Interface.Changed.
	Addresses() []netip.Prefix
	Groups() []netip.Addr
	Close()
}

// LargeLink is a Link that also takes several TCP segments as one packet.
type LargeLink interface {
	Link
	// DeliverLarge is Deliver for a packet that has been joined from segments, of which all but the
	// last carried segmentSize bytes.
	DeliverLarge(packet []byte, sum Checksum, segmentSize int)
}

// Config is the settings that an interface starts with.
type Config struct {
	// PKey is the partition of a child interface. A parent has 0, and follows the first entry of
	// its port's P_Key table.
	PKey ib.PKey
	// Name is that of a child that netlink makes. Unlike one that is named after its P_Key, such a
	// child may share the key with others.
	Name      string
	Connected bool // connected mode, and not datagram mode
	Addresses []netip.Prefix
	Down      bool // leave it for the user to set up
}

// Layer is the device.Client that gives each port its interfaces.
type Layer struct {
	CM *ibcm.Layer
	SA *saclient.Layer
	// StackOf returns a host's IP stack.
	StackOf func(*device.Host) (Stack, error)
	// Plan returns the name of a port's parent interface, and the settings of that interface
	// followed by those of its children.
	Plan func(*fabric.Port) (name string, configs []Config)

	hosts map[*device.Host][]*Interface
}

// Interfaces returns a host's interfaces, each parent before its children.
func (l *Layer) Interfaces(h *device.Host) []*Interface { return slices.Clone(l.hosts[h]) }

// Find returns a port's child interface that is named after a P_Key or, given 0, its parent
// interface. It returns nil if there is none.
func (l *Layer) Find(h *device.Host, port *fabric.Port, key ib.PKey) *Interface {
	for _, i := range l.hosts[h] {
		if i.Port == port && i.config.Name == "" && i.config.PKey.Partition() == key.Partition() {
			return i
		}
	}
	return nil
}

// Attach implements device.Client.
func (l *Layer) Attach(d *device.Device) (detach func(), err error) {
	detach = func() {
		for _, i := range slices.Backward(l.Interfaces(d.Host)) {
			if i.Device == d {
				i.Remove()
			}
		}
	}
	for _, port := range d.Ports() {
		if port.IsEthernet() {
			continue
		}
		name, configs := l.Plan(port)
		if err := l.addAll(d, port, name, configs); err != nil {
			detach()
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return detach, nil
}

// addAll creates a port's parent interface and its children.
func (l *Layer) addAll(d *device.Device, port *fabric.Port, name string, configs []Config) error {
	parent, err := l.add(d, port, name, configs[0])
	if err != nil {
		return err
	}
	for _, c := range configs[1:] {
		if _, err := parent.AddChild(c); err != nil {
			return err
		}
	}
	return nil
}

// AddChild creates a child interface for a partition, as writing to create_child in sysfs does
// or, given a name, `ip link add`. The port need not be in the partition yet.
func (i *Interface) AddChild(c Config) (*Interface, error) {
	const op = "add an IPoIB interface"
	c.PKey = c.PKey.Full()
	if i.removed || i.IsChild() || c.PKey.Partition() == 0 {
		return nil, cause.Refuse(op, syscall.EINVAL,
			"%v cannot have a child with the key %v", i, c.PKey)
	}
	if c.Name != "" {
		return i.layer.add(i.Device, i.Port, c.Name, c)
	}
	if i.layer.Find(i.Device.Host, i.Port, c.PKey) != nil {
		return nil, cause.Refuse(op, syscall.EEXIST,
			"%v already has a child with the key %v", i, c.PKey)
	}
	return i.layer.add(i.Device, i.Port, fmt.Sprintf("%s.%04x", i.Name, uint16(c.PKey)), c)
}

// RemoveChild removes the child interface for a partition, as writing to delete_child does. As in
// Linux, that does not reach a child with a name of its own.
func (i *Interface) RemoveChild(key ib.PKey) error {
	child := i.layer.Find(i.Device.Host, i.Port, key)
	if child == nil || !child.IsChild() {
		return cause.Refuse("remove an IPoIB interface", syscall.ENODEV,
			"%v has no child with the key %v, other than any from `ip link add`", i, key.Full())
	}
	child.Remove()
	return nil
}

// RetryJoinsNow makes every interface that is backing off from a join try again now.
func (l *Layer) RetryJoinsNow() {
	for _, all := range l.hosts {
		for _, i := range all {
			if i.retry.Running() {
				i.backoff = 0
				i.refresh()
			}
		}
	}
}
