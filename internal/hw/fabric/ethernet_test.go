package fabric

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// newEthernetRig is newRig on Ethernet, where the two cables between the switches make a loop. The
// adapters a, b and c have the addresses 10.0.0.1, 2 and 3.
func newEthernetRig(t *testing.T) *rig {
	r := &rig{T: t, net: new(Network)}
	add := func(name string, typ ib.NodeType, ports int) *Node {
		spec := NodeSpec{Name: name, Ports: slices.Repeat([]PortSpec{{Rate: rate(4, ib.QDR)}}, ports)}
		spec.Type = typ
		spec.LinkLayer = ib.Ethernet
		node := r.net.NewNode(spec)
		node.Endpoint = new(recorder)
		return node
	}
	r.net.Do(func() {
		r.a = add("a", ib.NodeCA, 1).Port(1)
		r.b = add("b", ib.NodeCA, 1).Port(1)
		r.c = add("c", ib.NodeCA, 1).Port(1)
		r.s = add("s", ib.NodeSwitch, 4)
		r.t = add("t", ib.NodeSwitch, 4)
		Connect(r.a, r.s.Port(1))
		Connect(r.c, r.s.Port(2))
		Connect(r.b, r.t.Port(1))
		Connect(r.s.Port(3), r.t.Port(3))
		Connect(r.s.Port(4), r.t.Port(4))
	})
	r.setAddresses(r.a, "10.0.0.1")
	r.setAddresses(r.b, "10.0.0.2")
	r.setAddresses(r.c, "10.0.0.3")
	return r
}

func (r *rig) setAddresses(p *Port, texts ...string) {
	var addresses []netip.Addr
	for _, text := range texts {
		addresses = append(addresses, netip.MustParseAddr(text))
	}
	r.net.Do(func() { p.SetAddresses(addresses) })
}

func gidAt(address string) ib.GID { return ib.GIDOf(netip.MustParseAddr(address)) }

// newRoCEPacket is newPacket for RoCE v2.
func newRoCEPacket(to string) *Packet {
	p := newPacket(0, 100)
	p.LRH = wire.LRH{}
	p.RoCE = ib.RoCEv2
	p.Global = true
	p.GRH = wire.GRH{HopLimit: 64, SGID: gidAt("10.0.0.1"), DGID: gidAt(to)}
	return p
}

func TestEthernetDeliversByGIDWithoutAManager(t *testing.T) {
	r := newEthernetRig(t)
	r.send(newRoCEPacket("10.0.0.1"))
	r.wantDelivered(1, 0, 0)
	r.send(newRoCEPacket("10.0.0.2"))
	r.wantDelivered(0, 1, 0)
	r.send(newRoCEPacket("10.0.0.3"))
	r.wantDelivered(0, 0, 1)
	r.wantDropped(r.send(newRoCEPacket("10.0.0.4")), r.a, "no port has that address")
}

func TestEthernetTakesAnyCableThatIsLeft(t *testing.T) {
	r := newEthernetRig(t)
	for _, trunk := range []*Port{r.s.Port(3), r.s.Port(4)} {
		r.net.Do(func() { trunk.SetCut(true) })
		r.send(newRoCEPacket("10.0.0.2"))
		r.wantDelivered(0, 1, 0)
		r.net.Do(func() { trunk.SetCut(false) })
	}
	r.net.Do(func() {
		r.s.Port(3).SetCut(true)
		r.s.Port(4).SetCut(true)
	})
	r.wantDropped(r.send(newRoCEPacket("10.0.0.2")), r.s.Port(1), "no links that are up lead")
	if r.a.Reaches(r.b) || !r.a.Reaches(r.c) {
		t.Errorf("a reaches b: %v, and c: %v", r.a.Reaches(r.b), r.a.Reaches(r.c))
	}
}

// frameRecorder is a Netdev that keeps its frames.
type frameRecorder struct{ frames [][]byte }

func (*frameRecorder) Name() string           { return "eth0" }
func (*frameRecorder) Index() int             { return 2 }
func (*frameRecorder) SetCarrier(bool)        {}
func (*frameRecorder) Refresh()               {}
func (f *frameRecorder) Deliver(frame []byte) { f.frames = append(f.frames, slices.Clone(frame)) }

func TestFramesArriveOnceDespiteALoop(t *testing.T) {
	r := newEthernetRig(t)
	for to, want := range map[ib.MAC][3]int{
		r.b.MAC:                              {0, 1, 0},
		{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}: {0, 1, 1},
		{2, 9, 9, 9, 9, 9}:                   {0, 0, 0},
	} {
		var netdevs [3]frameRecorder
		r.a.Netdev = &netdevs[0]
		r.b.Netdev = &netdevs[1]
		r.c.Netdev = &netdevs[2]
		frame := slices.Concat(to[:], r.a.MAC[:], []byte("\x08\x06 a request of ARP"))
		r.net.Do(func() { r.a.SendFrame(frame) })
		for i, n := range netdevs {
			if !slices.EqualFunc(n.frames, slices.Repeat([][]byte{frame}, want[i]), bytes.Equal) {
				t.Errorf("for %v, adapter %d got %q", to, i, n.frames)
			}
		}
		r.wantDelivered(0, 0, 0)
	}
}

func TestAnAddressKeepsItsEntries(t *testing.T) {
	r := newEthernetRig(t)
	wantPair := func(index uint8, gid ib.GID) {
		t.Helper()
		v1, v2 := r.a.GIDEntry(index), r.a.GIDEntry(index+1)
		if v1 != (ib.GIDEntry{GID: gid, Type: ib.RoCEv1}) || v2 != (ib.GIDEntry{GID: gid, Type: ib.RoCEv2}) {
			t.Errorf("the entries from %d are %v and %v, want %v", index, v1, v2, gid)
		}
		if got, found := r.a.GIDIndex(gid, ib.RoCEv2); got != index+1 || !found {
			t.Errorf("%v is found at %d: %v", gid, got, found)
		}
	}
	r.setAddresses(r.a, "10.0.0.1", "fd00::1")
	wantPair(0, r.a.MAC.LinkLocal())
	wantPair(2, gidAt("10.0.0.1"))
	wantPair(4, gidAt("fd00::1"))

	r.setAddresses(r.a, "fd00::1")
	wantPair(4, gidAt("fd00::1"))
	if !r.a.GIDEntry(3).IsEmpty() || r.b.Neighbour(gidAt("10.0.0.1")) != nil {
		t.Error("an address is left after its removal")
	}

	r.setAddresses(r.a, "fd00::1", "10.0.0.9")
	wantPair(2, gidAt("10.0.0.9"))
	before := r.a.Settings()
	r.setAddresses(r.a, "10.0.0.9", "fd00::1")
	if r.a.Settings().GIDVersion != before.GIDVersion {
		t.Error("the same addresses count as a change")
	}
}

func TestAFullGIDTableLeavesAddressesOut(t *testing.T) {
	r := newEthernetRig(t)
	var many []netip.Addr
	for i := range byte(roceGIDTableSize) {
		many = append(many, netip.AddrFrom4([4]byte{10, 1, 0, i}))
	}
	r.net.Do(func() { r.a.SetAddresses(many) })
	if got := r.a.Addresses(); !slices.Equal(got, many[:roceGIDTableSize/2-1]) {
		t.Errorf("the port has %v", got)
	}
}

func TestTheFirstPortToTakeAnAddressHasIt(t *testing.T) {
	r := newEthernetRig(t)
	r.setAddresses(r.c, "10.0.0.2")
	r.send(newRoCEPacket("10.0.0.2"))
	r.wantDelivered(0, 1, 0)
	r.setAddresses(r.b)
	r.send(newRoCEPacket("10.0.0.2"))
	r.wantDelivered(0, 0, 1)
}
