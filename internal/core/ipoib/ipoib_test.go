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

// stack has every address on its links.
type stack struct{ open *int }

type link struct {
	stack
	addresses []netip.Prefix
	packets   [][]byte
}

func (s stack) NewLink(*Interface) (Link, error)                  { *s.open++; return &link{stack: s}, nil }
func (stack) Route(netip.Addr, netip.Addr, uint32) (Route, error) { return Route{}, nil }
func (l *link) Deliver(packet []byte, _ Checksum)                 { l.packets = append(l.packets, bytes.Clone(packet)) }
func (l *link) Up(addresses []netip.Prefix) error                 { l.addresses = addresses; return nil }
func (l *link) Addresses() []netip.Prefix                         { return l.addresses }
func (*link) Groups() []netip.Addr                                { return nil }
func (*link) SetCarrier(bool)                                     {}
func (*link) SetMTU(int)                                          {}
func (l *link) Close()                                            { *l.open-- }

type rig struct {
	*Fabric
	open int // links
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
	options.StackOf = func(*fabric.Network, *device.Host) (Stack, error) { return stack{&r.open}, nil }
	r.Fabric = Start(t, Must(topology.Parse("f", []byte(description))), options)
	return r
}

func (r *rig) find(place string, key ib.PKey) (i *Interface) {
	d, p := r.Device(place), r.Port(place)
	r.Net.Do(func() { i = r.IPoIB.Find(d.Host, p, key) })
	return i
}

// carries reports whether a packet of a size gets from one interface to another.
func (r *rig) carries(from, to *Interface, size int) (arrived bool) {
	packet := slices.Concat([]byte{0x45, 11: 0}, from.Link.Addresses()[0].Addr().AsSlice(), to.Link.Addresses()[0].Addr().AsSlice(), bytes.Repeat([]byte{7}, size))
	r.Change(func() { from.Send(copy(from.Frame().Packet(), packet), Checksum{}) })
	time.Sleep(5 * time.Second)
	r.Net.Do(func() {
		l := to.Link.(*link)
		arrived, l.packets = len(l.packets) == 1 && bytes.Equal(l.packets[0], packet), nil
	})
	return arrived
}

// Case 4.
func TestInterfacesComeUpByThemselves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, cluster.Options{})
		child, farChild, port := r.find("a/y", 0x10), r.find("b/y", 0x10), r.Port("a/y")
		add := func() {
			Must(0, r.AddPartition(cluster.Partition{Name: "p", PKey: 0x10, IPoIB: true, Full: []string{"a", "b/y"}}))
		}
		for i, step := range []struct {
			change          func()
			parent, carries bool
		}{
			{func() {}, true, false},
			{func() { port.SetCut(true); add() }, false, false},
			{func() { port.SetCut(false) }, true, true},
			{func() { Must(0, r.RemovePartition("p", nil)) }, true, false},
			{add, true, true},
			{func() { r.Switches[0].Port(4).Retrain() }, true, true},
			{func() { farChild.SetConnected(false) }, true, false},
		} {
			r.Change(step.change)
			if parent, carries := r.carries(r.find("a/y", 0), r.find("b/y", 0), 100), r.carries(child, farChild, 60000); parent != step.parent || carries != step.carries {
				t.Fatalf("after step %d, the parents carry: %v, and the children: %v", i, parent, carries)
			}
		}
		if told := child.Link.(*link).packets; len(told) != 1 || told[0][20] != 3 || !r.carries(child, farChild, 2000) {
			t.Errorf("a sender to a peer in datagram mode was told %x", told)
		}
		if r.Change(r.Device("a/y").Remove); r.open != 4 || !r.carries(r.find("a/x", 0), r.find("b/x", 0), 9) {
			t.Errorf("%d links are left", r.open)
		}
	})
}

func TestWithoutAManagerInterfacesWait(t *testing.T) {
	if r := newRig(t, cluster.Options{NoManager: true}); r.open != 6 || r.find("a/x", 0).Carrier() {
		t.Errorf("there are %d links", r.open)
	}
}

// Case 1: a failure at any step of starting an adapter leaves nothing, and the other one working.
func TestAFailedStartLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, cluster.Options{})
		d := r.Device("a/y")
		r.Change(d.Remove)
		for step, err := 1, error(syscall.ENOMEM); err != nil; step++ {
			calls := 0
			r.Change(func() {
				var added *device.Device
				d.Host.Fault = func(on *device.Device, _ device.Owner, _ string) error {
					if added, calls = on, calls+1; calls == step {
						return syscall.ENOMEM
					}
					return nil
				}
				_, err = d.Host.Add("y", d.Adapter)
				if d.Host.Fault = nil; err != nil && (!errors.Is(err, syscall.ENOMEM) || len(added.Contexts()) != 0 || r.open != 4) || err == nil && step < 25 {
					t.Errorf("step %d gave %v, and left %d contexts and %d links", step, err, len(added.Contexts()), r.open)
				}
			})
		}
		if !r.carries(r.find("a/x", 0), r.find("b/x", 0), 9) || !r.carries(r.find("b/y", 0), r.find("a/y", 0), 9) {
			t.Error("packets do not pass")
		}
	})
}

// FuzzDatagrams gives an interface any datagram, from the link and from its stack.
func FuzzDatagrams(f *testing.F) {
	arp := slices.Concat([]byte{8, 6, 0, 0, 0, 32, 8, 0, 20, 4, 0, 1}, make([]byte, 20), []byte{10, 56, 0, 9}, make([]byte, 20), []byte{10, 56, 0, 2})
	f.Add(arp)
	f.Add([]byte{0x86, 0xdd, 0, 0, 0x60, 10: 58, 44: 135, 52: 0xfd, 0x56, 0x42, 67: 2, 99: 0})
	f.Add([]byte{8, 0, 20, 16, 0x45, 20: 224, 40: 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		synctest.Test(t, func(t *testing.T) {
			r, data := newRig(t, cluster.Options{}), data[:min(len(data), 4096)]
			i, from := r.find("b/x", 0), r.Port("a/x")
			r.Change(func() {
				p := fabric.Packet{Payload: mem.Bytes(data), MTU: ib.MTU4096}
				p.LRH, p.QKey = wire.LRH{SLID: from.LID(0), DLID: i.Port.LID(0)}, ib.IPoIBQKey
				p.BTH = wire.BTH{Transport: wire.UD, Op: wire.SendOnly, PKey: ib.DefaultPKey, DestQP: i.Address().QPN}
				from.Send(&p)
				i.Send(copy(i.Frame().Packet(), data[min(4, len(data)):]), Checksum{})
			})
			if time.Sleep(time.Minute); !r.carries(r.find("a/y", 0), r.find("b/y", 0), 9) || i.Device.Adapter.QP(i.Address().QPN).State() != ib.StateRTS {
				t.Error("the interfaces no longer work")
			}
		})
	})
}
