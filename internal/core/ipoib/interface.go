package ipoib

// This file creates and removes an interface, and keeps its carrier in step with its port.

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

// ConnectedMTU is an interface's MTU in connected mode.
const ConnectedMTU = 65520

// A join that fails is tried again after a backoff, which doubles between these bounds.
const (
	minBackoff = 20 * time.Millisecond
	maxBackoff = 4 * time.Second
)

// Interface is one IPoIB interface, such as ib0 or its child ib0.8001. It has a carrier while it is
// a member of its partition's broadcast group.
type Interface struct {
	Name   string
	Device *device.Device
	Port   *fabric.Port
	Link   Link
	// UserMulticast is Linux's umcast. It changes nothing here, since an interface's memberships
	// never get in the way of a program's.
	UserMulticast bool

	layer  *Layer
	stack  Stack
	config Config
	net    *fabric.Network
	sa     *saclient.Client
	queues
	stopListening func()
	unlist        func() // takes it out of the fabric's waits
	removed       bool

	coalescer     coalescer // has no link unless Link is a LargeLink
	flushDeferred bool

	broadcast *saclient.Membership // nil unless it has joined, or is joining
	pkey      ib.PKey              // the one that it joined with
	mtu       int                  // of a datagram
	carrier   bool
	since     time.Time // when it was made, or last lost its carrier
	retry     *loop.Timer
	backoff   time.Duration

	groups     map[ib.GID]*group
	neighbours map[netip.Addr]*neighbour
	inbound    map[*connection]struct{} // the connections that it receives on
}

func (l *Layer) add(d *device.Device, port *fabric.Port, name string, c Config) (*Interface, error) {
	i := &Interface{
		Name:       name,
		Device:     d,
		Port:       port,
		layer:      l,
		config:     c,
		net:        port.Node.Net,
		mtu:        ib.MTU2048.Bytes() - headerSize, // until the broadcast group says otherwise
		since:      time.Now(),
		groups:     map[ib.GID]*group{},
		neighbours: map[netip.Addr]*neighbour{},
		inbound:    map[*connection]struct{}{},
	}
	i.retry = i.net.NewTimer(i.refresh)
	i.unlist = i.net.Causes.AddSource(i.waits)
	if l.hosts == nil {
		l.hosts = map[*device.Host][]*Interface{}
	}
	l.hosts[d.Host] = append(l.hosts[d.Host], i)
	if err := i.start(); err != nil {
		i.Remove()
		return nil, err
	}
	i.refresh()
	return i, nil
}

// start gets all that the interface needs. If it fails, Remove frees what it has got.
func (i *Interface) start() (err error) {
	i.sa, err = i.layer.SA.On(i.Device, i.Port)
	if err != nil {
		return err
	}
	if err := i.makeQueues(); err != nil {
		return err
	}
	service := serviceOf(i.ud.HW().Num())
	i.stopListening, err = i.layer.CM.Listen(i.Device.Host, service, i.accept)
	if err != nil {
		return err
	}
	i.stack, err = i.layer.StackOf(i.Device.Host)
	if err != nil {
		return err
	}
	i.Link, err = i.stack.NewLink(i)
	if err != nil {
		return err
	}
	i.coalescer.link, _ = i.Link.(LargeLink)
	i.setMTU()
	if i.config.Down {
		return nil
	}
	return i.Link.Up(i.config.Addresses)
}

// Remove takes the interface and its children out of their stack, and frees them. Removing it again
// does nothing.
func (i *Interface) Remove() {
	if i.removed {
		return
	}
	for _, other := range i.layer.Interfaces(i.Device.Host) {
		if other.Parent() == i {
			other.Remove()
		}
	}
	i.removed = true
	i.unlist()
	i.reset()
	i.retry.Stop()
	if i.stopListening != nil {
		i.stopListening()
	}
	if i.Link != nil {
		i.Link.Close()
	}
	if i.ctx != nil {
		i.ctx.Close()
	}
	hosts := i.layer.hosts
	h := i.Device.Host
	hosts[h] = slices.DeleteFunc(hosts[h], func(other *Interface) bool { return other == i })
}

// String names the interface and its host.
func (i *Interface) String() string { return i.Name + " of " + i.Device.Host.Name }

// IsChild reports whether the interface is a child, with a P_Key of its own.
func (i *Interface) IsChild() bool { return i.config.PKey != 0 }

// Parent returns the interface whose child this is, or nil.
func (i *Interface) Parent() *Interface {
	if !i.IsChild() {
		return nil
	}
	return i.layer.Find(i.Device.Host, i.Port, 0)
}

// PKey returns the full-member P_Key of the interface's partition.
func (i *Interface) PKey() ib.PKey { return cmp.Or(i.config.PKey, i.Port.PKey(0)).Full() }

// Carrier reports whether the interface can carry packets.
func (i *Interface) Carrier() bool { return i.carrier }

// Mode returns "connected" or "datagram", as sysfs does.
func (i *Interface) Mode() string {
	if i.config.Connected {
		return "connected"
	}
	return "datagram"
}

// SetConnected switches between connected mode and datagram mode, and changes the MTU to match.
func (i *Interface) SetConnected(connected bool) {
	if i.removed {
		return
	}
	i.config.Connected = connected
	i.flushNeighbours()
	i.setMTU()
	i.announce()
}

func (i *Interface) setMTU() {
	if i.config.Connected {
		i.Link.SetMTU(ConnectedMTU)
	} else {
		i.Link.SetMTU(i.mtu)
	}
}

// Address returns the interface's link address.
func (i *Interface) Address() LinkAddress {
	return LinkAddress{Connected: i.config.Connected, QPN: i.ud.HW().Num(), GID: i.Port.GID()}
}

// Broadcast returns the link address of the interface's broadcast group.
func (i *Interface) Broadcast() LinkAddress {
	return LinkAddress{QPN: ib.MulticastQPN, GID: ib.BroadcastGID(i.PKey())}
}

// LinkLocal returns the interface's link-local IPv6 address, which is made from its port's GUID.
func (i *Interface) LinkLocal() netip.Addr {
	const universalBit = 2 << 56 // of a modified EUI-64
	return netip.AddrFrom16(ib.NewGID(ib.LinkLocal, i.Port.GUID|universalBit))
}

// later runs f when the Loop's current work is done, unless the interface is removed first.
func (i *Interface) later(f func()) {
	i.net.Defer(loop.Func(func() {
		if !i.removed {
			f()
		}
	}))
}

func (i *Interface) portEvent(_ ib.EventType, num ib.PortNum) {
	if num != i.Port.Num {
		return
	}
	i.backoff = 0
	if i.broadcast == nil && !i.removed {
		// A subnet manager activates ports one by one, and a join is lost until every port on the
		// way to it is active.
		const restOfSweep = 100 * time.Millisecond
		i.retry.Start(restOfSweep)
		return
	}
	i.later(i.refresh)
}

// Changed tells the interface that the stack has changed its addresses or multicast groups.
func (i *Interface) Changed() { i.later(i.refresh) }

// refresh brings the interface in line with its port and its stack. It leaves the broadcast group
// if the port has gone down or its P_Key has moved, and joins it if it can.
func (i *Interface) refresh() {
	i.retry.Stop()
	index, inPartition := i.Port.PKeyIndex(i.PKey())
	usable := inPartition && i.Port.Settings().State == ib.PortActive
	samePKey := i.pkey == i.PKey() && i.pkeyIndex == index
	if i.broadcast != nil && (!usable || !samePKey) {
		i.reset()
	}
	switch {
	case i.carrier:
		i.syncGroups()
	case usable && i.broadcast == nil:
		i.pkey = i.PKey()
		i.pkeyIndex = index
		mgid := ib.BroadcastGID(i.pkey)
		want := wire.MCMemberRecord{MGID: mgid, PKey: i.pkey, State: wire.FullMember}
		i.broadcast = i.sa.Join(want, saclient.ToJoin, i.broadcastChanged)
	}
}

// broadcastChanged raises the carrier when the broadcast group has been joined, and drops it when
// that has failed or the membership is lost.
func (i *Interface) broadcastChanged(err error) {
	record := &i.broadcast.Record
	if err == nil {
		err = i.readyDatagrams(record)
	}
	if err != nil {
		i.net.Causes.Addf("%v has no carrier, and will try again: %v", i, err)
		i.reset()
		i.retryLater()
		return
	}
	if mtu := record.MTU.Value.Bytes() - headerSize; mtu != i.mtu {
		i.mtu = mtu
		i.setMTU()
	}
	i.carrier = true
	i.backoff = 0
	i.Link.SetCarrier(true)
	i.syncGroups()
	i.announce()
}

func (i *Interface) retryLater() {
	i.backoff = min(max(minBackoff, 2*i.backoff), maxBackoff)
	i.retry.Start(i.backoff)
}

// reset drops the carrier, leaves every group, and flushes the neighbours.
func (i *Interface) reset() {
	if i.carrier {
		i.since = time.Now()
		i.Link.SetCarrier(false)
	}
	for _, g := range i.groups {
		g.leave()
	}
	if i.broadcast != nil {
		_ = i.ud.HW().Detach(i.broadcast.Record.MGID) // fails if it was not attached yet
		i.broadcast.Leave()
		i.broadcast = nil
	}
	i.carrier = false
	i.flushNeighbours()
}

// flushNeighbours empties the neighbour table, and closes every connection.
func (i *Interface) flushNeighbours() {
	for _, n := range i.neighbours {
		n.remove()
	}
	for c := range i.inbound {
		c.close()
	}
}
