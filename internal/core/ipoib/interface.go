package ipoib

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

// Interface is one IPoIB interface. It has a carrier while it is in its partition's broadcast group.
type Interface struct {
	Name   string
	Device *device.Device
	Port   *fabric.Port
	Link   Link

	layer  *Layer
	stack  Stack
	config Config
	net    *fabric.Network
	sa     *saclient.Client
	queues
	stopListening func()

	pkey       ib.PKey // that it has joined with, or is joining with
	broadcast  *saclient.Membership
	carrier    bool
	mtu        int // of a datagram
	groups     map[ib.GID]*group
	neighbours map[netip.Addr]*neighbour
	inbound    map[*connection]struct{}
	retry      *loop.Timer
	backoff    time.Duration
	removed    bool
	since      time.Time // when it was made, or last lost its carrier
	unlist     func()    // takes it out of the fabric's waits
}

// ConnectedMTU is the MTU in connected mode.
const ConnectedMTU = 65520

func (l *Layer) add(d *device.Device, port *fabric.Port, name string, c Config) (*Interface, error) {
	i := &Interface{
		Name: name, Device: d, Port: port, layer: l, config: c, net: port.Node.Net, mtu: ib.MTU2048.Bytes() - headerSize,
		groups: map[ib.GID]*group{}, neighbours: map[netip.Addr]*neighbour{}, inbound: map[*connection]struct{}{},
	}
	if i.retry = i.net.NewTimer(i.refresh); l.hosts == nil {
		l.hosts = map[*device.Host][]*Interface{}
	}
	i.since = time.Now()
	i.unlist = i.net.Causes.AddSource(i.waits)
	l.hosts[d.Host] = append(l.hosts[d.Host], i)
	if err := i.start(); err != nil {
		i.Remove()
		return nil, err
	}
	i.refresh()
	return i, nil
}

func (i *Interface) start() (err error) {
	if i.sa, err = i.layer.SA.On(i.Device, i.Port); err != nil {
		return err
	}
	if err = i.makeQueues(); err != nil {
		return err
	}
	if i.stopListening, err = i.layer.CM.Listen(i.Device.Host, serviceOf(i.ud.HW().Num()), i.accept); err != nil {
		return err
	}
	if i.stack, err = i.layer.StackOf(i.Device.Host); err != nil {
		return err
	}
	if i.Link, err = i.stack.NewLink(i); err != nil {
		return err
	}
	if i.setMTU(); i.config.Down {
		return nil
	}
	return i.Link.Up(i.config.Addresses)
}

// Remove ends the interface.
func (i *Interface) Remove() {
	if i.removed {
		return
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
	hosts, h := i.layer.hosts, i.Device.Host
	hosts[h] = slices.DeleteFunc(hosts[h], func(other *Interface) bool { return other == i })
}

func (i *Interface) String() string { return i.Name + " of " + i.Device.Host.Name }

// IsChild reports whether the interface has a key of its own.
func (i *Interface) IsChild() bool { return i.config.PKey != 0 }

// PKey returns the key of the interface's partition.
func (i *Interface) PKey() ib.PKey { return cmp.Or(i.config.PKey, i.Port.PKey(0)).Full() }

// Carrier reports whether the interface can carry packets.
func (i *Interface) Carrier() bool { return i.carrier }

// Mode names the mode as sysfs does.
func (i *Interface) Mode() string {
	return map[bool]string{false: "datagram", true: "connected"}[i.config.Connected]
}

// SetConnected changes the mode, and the MTU with it.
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

// LinkLocal returns the IPv6 address that its port's GUID makes.
func (i *Interface) LinkLocal() netip.Addr {
	return netip.AddrFrom16(ib.NewGID(ib.LinkLocal, i.Port.GUID|2<<56))
}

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
		// A manager activates ports one by one, and a join is lost until the way to it is active.
		const restOfSweep = 100 * time.Millisecond
		i.retry.Start(restOfSweep)
		return
	}
	i.later(i.refresh)
}

// Changed says that the stack has changed its addresses or groups.
func (i *Interface) Changed() { i.later(i.refresh) }

// refresh brings the interface in line with its port and its stack.
func (i *Interface) refresh() {
	index, inPartition := i.Port.PKeyIndex(i.PKey())
	usable := inPartition && i.Port.Settings().State == ib.PortActive
	if i.retry.Stop(); i.broadcast != nil && (!usable || i.pkey != i.PKey() || index != i.pkeyIndex) {
		i.reset()
	}
	switch {
	case i.carrier:
		i.syncGroups()
	case usable && i.broadcast == nil:
		i.pkey, i.pkeyIndex = i.PKey(), index
		i.broadcast = i.sa.Join(wire.MemberRecord{MGID: ib.BroadcastGID(i.pkey), PKey: i.pkey, State: wire.FullMember}, saclient.ToJoin, i.joined)
	}
}

func (i *Interface) joined(err error) {
	if r := &i.broadcast.Record; err == nil {
		err = i.readyDatagrams(r)
	}
	if err != nil {
		i.net.Causes.Addf("%v has no carrier, and will try again: %v", i, err)
		i.reset()
		i.tryLater()
		return
	}
	if mtu := i.broadcast.Record.MTU.Value.Bytes() - headerSize; mtu != i.mtu {
		i.mtu = mtu
		i.setMTU()
	}
	i.carrier, i.backoff = true, 0
	i.Link.SetCarrier(true)
	i.syncGroups()
	i.announce()
}

func (i *Interface) tryLater() {
	i.backoff = min(max(20*time.Millisecond, 2*i.backoff), 4*time.Second)
	i.retry.Start(i.backoff)
}

// reset leaves all groups, and forgets all that it has learnt.
func (i *Interface) reset() {
	if i.carrier {
		i.since = time.Now()
		i.Link.SetCarrier(false)
	}
	for _, g := range i.groups {
		g.leave()
	}
	if i.broadcast != nil {
		_ = i.ud.HW().Detach(i.broadcast.Record.MGID) // if it got that far
		i.broadcast.Leave()
	}
	i.broadcast, i.carrier = nil, false
	i.flushNeighbours()
}

func (i *Interface) flushNeighbours() {
	for _, n := range i.neighbours {
		n.remove()
	}
	for c := range i.inbound {
		c.close()
	}
}
