package ipoib_test

import (
	"bytes"
	"errors"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	. "github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

// stack is an IP stack with no routes, so every address is on the link. It counts its open links.
type stack struct{ open *int }

func (s stack) NewLink(*Interface) (Link, error) {
	*s.open++
	return &link{stack: s}, nil
}

func (stack) Route(netip.Addr, netip.Addr, uint32) (Route, error) { return Route{}, nil }

// link keeps the packets that it is given.
type link struct {
	stack
	addresses []netip.Prefix
	packets   [][]byte
	sizes     map[int]int // the segment sizes of those that are large, by index
}

func (l *link) DeliverLarge(packet []byte, sum Checksum, segmentSize int) {
	if l.sizes == nil {
		l.sizes = map[int]int{}
	}
	l.sizes[len(l.packets)] = segmentSize
	l.Deliver(packet, sum)
}

func (l *link) Deliver(packet []byte, _ Checksum) {
	l.packets = append(l.packets, bytes.Clone(packet))
}

func (l *link) Up(addresses []netip.Prefix) error {
	l.addresses = addresses
	return nil
}

func (l *link) Addresses() []netip.Prefix { return l.addresses }
func (*link) Groups() []netip.Addr        { return nil }
func (*link) SetCarrier(bool)             {}
func (*link) SetMTU(int)                  {}
func (l *link) Close()                    { *l.open-- }

// rig is a fabric whose hosts have such stacks.
type rig struct {
	*Fabric
	open int // how many links there are
}

const twoByTwo = `version: 1
hosts: [{name: a, adapters: [{name: x}, {name: y}]}, {name: b, adapters: [{name: x}, {name: y}]}]
switches: [{name: s}]
cables: [[a/x, s/1], [a/y, s/2], [b/x, s/3], [b/y, s/4]]
ipoib:
  - {port: a/y, pkey: 0x10, mode: connected, addresses: [10.1.0.1/24]}
  - {port: b/y, pkey: 0x8010, mode: connected, addresses: [10.1.0.2/24]}`

func newRig(t T, options cluster.Options) *rig { return rigOf(t, twoByTwo, options) }

func rigOf(t T, description string, options cluster.Options) *rig {
	r := new(rig)
	options.StackOf = func(*fabric.Network, *device.Host) (Stack, error) {
		return stack{open: &r.open}, nil
	}
	r.Fabric = Start(t, Must(topology.Parse("f", []byte(description))), options)
	return r
}

func (r *rig) find(place string, key ib.PKey) (i *Interface) {
	d, p := r.Device(place), r.Port(place)
	r.Net.Do(func() { i = r.IPoIB.Find(d.Host, p, key) })
	return i
}

// addPartition creates the partition of the child interfaces. It needs the Loop held.
func (r *rig) addPartition(members ...string) {
	Must(0, r.AddPartition(cluster.Partition{Name: "p", PKey: 0x10, IPoIB: true, Full: members}))
}

// ipv4Packet returns a packet whose header has only a version and addresses.
func ipv4Packet(src, dst netip.Addr, size int) []byte {
	header := []byte{0x45, 11: 0}
	return slices.Concat(header, src.AsSlice(), dst.AsSlice(), bytes.Repeat([]byte{7}, size))
}

// send sends a packet as a stack does. It needs the Loop held.
func send(i *Interface, packet []byte) {
	length := copy(i.Frame().Packet(), packet)
	i.Send(length, Checksum{})
}

// carries reports whether a packet with a payload of some size gets from one interface to another.
func (r *rig) carries(from, to *Interface, size int) bool {
	packet := ipv4Packet(from.Link.Addresses()[0].Addr(), to.Link.Addresses()[0].Addr(), size)
	r.Change(func() { send(from, packet) })
	time.Sleep(5 * time.Second)
	r.Net.Lock()
	defer r.Net.Unlock()
	l := to.Link.(*link)
	got := l.packets
	l.packets = nil
	return len(got) == 1 && bytes.Equal(got[0], packet)
}

func TestInterfacesComeUpByThemselves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, cluster.Options{})
		child, farChild := r.find("a/y", 0x10), r.find("b/y", 0x10)
		port := r.Port("a/y")
		addPartition := func() { r.addPartition("a", "b/y") }
		cutAndAddPartition := func() {
			port.SetCut(true)
			addPartition()
		}
		for i, step := range []struct {
			change            func()
			parents, children bool // whether they carry packets afterwards
		}{
			{change: func() {}, parents: true},
			{change: cutAndAddPartition},
			{change: func() { port.SetCut(false) }, parents: true, children: true},
			{change: func() { Must(0, r.RemovePartition("p", nil)) }, parents: true},
			{change: addPartition, parents: true, children: true},
			{change: func() { r.Switches[0].Port(4).Retrain() }, parents: true, children: true},
			{change: func() { farChild.SetConnected(false) }, parents: true},
		} {
			r.Change(step.change)
			parents := r.carries(r.find("a/y", 0), r.find("b/y", 0), 100)
			children := r.carries(child, farChild, 60000)
			if parents != step.parents || children != step.children {
				t.Fatalf("after step %d, the parents carry: %v, and the children: %v",
					i, parents, children)
			}
		}

		// The last packet was too big for a datagram, which ICMP tells its sender.
		const icmpType, unreachable = 20, 3
		told := child.Link.(*link).packets
		if len(told) != 1 || told[0][icmpType] != unreachable || !r.carries(child, farChild, 2000) {
			t.Errorf("a sender to a peer in datagram mode was told %x", told)
		}

		r.Change(r.Device("a/y").Remove)
		if r.open != 4 || !r.carries(r.find("a/x", 0), r.find("b/x", 0), 9) {
			t.Errorf("%d links are left", r.open)
		}
	})
}

func TestWithoutAManagerInterfacesWait(t *testing.T) {
	r := newRig(t, cluster.Options{NoManager: true})
	if r.open != 6 || r.find("a/x", 0).Carrier() {
		t.Errorf("there are %d links", r.open)
	}
}

// A failure at any step of starting an adapter leaves nothing of it, and the other one working.
func TestAFailedStartLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, cluster.Options{})
		d := r.Device("a/y")
		r.Change(d.Remove)
		for step := 1; ; step++ {
			added, err := r.addFailingAt(d, step)
			if err == nil {
				if step < 25 {
					t.Errorf("starting took only %d steps", step-1)
				}
				break
			}
			if !errors.Is(err, syscall.ENOMEM) || len(added.Contexts()) != 0 || r.open != 4 {
				t.Errorf("step %d gave %v, and left %d contexts and %d links",
					step, err, len(added.Contexts()), r.open)
			}
		}
		if !r.carries(r.find("a/x", 0), r.find("b/x", 0), 9) {
			t.Error("the other adapter carries nothing")
		}
		if !r.carries(r.find("b/y", 0), r.find("a/y", 0), 9) {
			t.Error("the adapter carries nothing once it has started")
		}
	})
}

// addFailingAt adds a removed adapter again, and fails one of the operations that this takes. It
// returns the new device even then.
func (r *rig) addFailingAt(old *device.Device, step int) (added *device.Device, err error) {
	r.Change(func() {
		calls := 0
		old.Host.Fault = func(on *device.Device, _ device.Owner, _ string) error {
			added = on
			calls++
			if calls == step {
				return syscall.ENOMEM
			}
			return nil
		}
		_, err = old.Host.Add(old.Name, old.Adapter)
		old.Host.Fault = nil
	})
	return added, err
}

// FuzzDatagrams gives an interface any datagram, from the link and from its stack.
func FuzzDatagrams(f *testing.F) {
	noLinkAddress := make([]byte, 20)
	arpRequest := slices.Concat(
		[]byte{8, 6, 0, 0}, []byte{0, 32, 8, 0, 20, 4, 0, 1},
		noLinkAddress, []byte{10, 56, 0, 9},
		noLinkAddress, []byte{10, 56, 0, 2},
	)
	solicitation := []byte{
		0x86, 0xdd, 0, 0, 0x60, 10: 58, 44: 135, 52: 0xfd, 0x56, 0x42, 67: 2, 99: 0,
	}
	ipv4Multicast := []byte{8, 0, 20, 16, 0x45, 20: 224, 40: 0}
	f.Add(arpRequest)
	f.Add(solicitation)
	f.Add(ipv4Multicast)
	f.Fuzz(func(t *testing.T, data []byte) {
		data = data[:min(len(data), ib.MTU4096.Bytes())]
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, cluster.Options{})
			i := r.find("b/x", 0)
			from := r.Port("a/x")
			r.Change(func() {
				p := fabric.Packet{Payload: mem.Bytes(data), MTU: ib.MTU4096}
				p.LRH = wire.LRH{SLID: from.LID(0), DLID: i.Port.LID(0)}
				p.BTH = wire.BTH{
					Transport: wire.UD,
					Op:        wire.SendOnly,
					PKey:      ib.DefaultPKey,
					DestQP:    i.Address().QPN,
				}
				p.QKey = ib.IPoIBQKey
				from.Send(&p)
				const ipoibHeaderSize = 4
				send(i, data[min(ipoibHeaderSize, len(data)):])
			})
			time.Sleep(time.Minute)
			qp := i.Device.Adapter.QP(i.Address().QPN)
			if !r.carries(r.find("a/y", 0), r.find("b/y", 0), 9) || qp.State() != ib.StateRTS {
				t.Error("the interfaces no longer work")
			}
		})
	})
}
