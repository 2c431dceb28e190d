package fabric

import (
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestUnicastFollowsTheTablesAndIsCountedAtEveryPort(t *testing.T) {
	r := newRig(t)
	r.send(newPacket(lidB, 2049))
	r.wantDelivered(0, 1, 0)
	const words = (3*sendOverhead + 2052) / 4
	for _, out := range []*Port{r.a, r.s.Port(3), r.t.Port(1)} {
		sent := ib.Counters{ib.SentPackets: 3, ib.SentUnicast: 3, ib.SentWords: words}
		received := ib.Counters{ib.ReceivedPackets: 3, ib.ReceivedUnicast: 3, ib.ReceivedWords: words}
		if out.Counters() != sent || out.Peer().Counters() != received {
			t.Errorf("the link from %v counted %v and %v", out, out.Counters(), out.Peer().Counters())
		}
	}
	r.wantCount(r.s.Port(4), ib.SentPackets, 0)

	r.a.ResetCounters(1 << ib.SentWords)
	r.wantCount(r.a, ib.SentWords, 0)
	r.wantCount(r.a, ib.SentPackets, 3)
}

func TestPacketsForThePortItselfAndForSwitches(t *testing.T) {
	r := newRig(t)
	r.send(newPacket(lidA, 8))
	r.wantDelivered(1, 0, 0)
	r.wantCount(r.a, ib.SentPackets, 0)

	r.send(newPacket(lidT, 8))
	directed := newPacket(ib.PermissiveLID, 8)
	directed.VL = wire.ManagementVL
	r.send(directed)
	atS, atT := take(r.s.Port(0)), take(r.t.Port(0))
	if len(atS) != 1 || atS[0].DLID != ib.PermissiveLID || len(atT) != 1 {
		t.Errorf("the switches got %v and %v", atS, atT)
	}

	r.t.Port(0).Send(newPacket(lidC, 8))
	r.wantDelivered(0, 0, 1)
}

func TestAnLMCGivesAPortSeveralLIDs(t *testing.T) {
	p := newAdapter(new(Network), "a", PortSpec{Rate: rate(4, ib.QDR), LID: 8, LMC: 2})
	for lid := range ib.LID(16) {
		if p.Owns(lid) != (lid >= 8 && lid <= 11) {
			t.Errorf("Owns(%d) is %v", lid, p.Owns(lid))
		}
	}
	if p.LID(7) != 11 || p.PathBits(10) != 2 {
		t.Errorf("path bits 7 give LID %d, and LID 10 has path bits %d", p.LID(7), p.PathBits(10))
	}
}

// obstacle is something that keeps the packets from a to b from arriving.
type obstacle struct {
	reason  string
	counter ib.Counter
	set     func(*rig) (dropsAt *Port)
}

func obstacles() map[string]obstacle {
	route := func(sw *Node, port ib.PortNum) { sw.Switch.SetRoutes(lidB, []ib.PortNum{port}) }
	enforce := func(p *Port, in, out bool, key ib.PKey) *Port {
		configure(p, func(s *Settings) {
			s.EnforceIn, s.EnforceOut = in, out
			s.PKeys = &PKeyTable{key}
		})
		return p
	}
	return map[string]obstacle{
		"no route": {"no route to that LID", ib.RelayErrors, func(r *rig) *Port {
			route(r.t, NoRoute)
			return r.t.Port(3)
		}},
		"a LID above the top": {"no route to that LID", ib.RelayErrors, func(r *rig) *Port {
			r.s.Switch.SetTop(lidA)
			return r.s.Port(1)
		}},
		"a route that turns back": {"no packet may turn back", ib.RelayErrors, func(r *rig) *Port {
			route(r.t, 3)
			return r.t.Port(3)
		}},
		"a loop": {"make a loop", ib.RelayErrors, func(r *rig) *Port {
			route(r.t, 4)
			return r.t.Port(3) // where it is after MaxSwitches
		}},
		"a route to the wrong adapter": {"only packets for its own LID", ib.ReceiveErrors, func(r *rig) *Port {
			route(r.s, 2)
			return r.c
		}},
		"a cut cable": {"the port is Down", ib.SendDiscards, func(r *rig) *Port {
			r.s.Port(3).SetCut(true)
			return r.s.Port(3)
		}},
		"a smaller MTU": {"the MTU of 512 on the link to b/1", ib.SendDiscards, func(r *rig) *Port {
			configure(r.t.Port(1), func(s *Settings) { s.MTU = ib.MTU512 })
			return r.t.Port(1)
		}},
		"VL 15 at the adapter": {"maps SL 0 to VL 15, which means to discard", ib.SendDiscards, func(r *rig) *Port {
			r.a.SetSLToVL(nil, wire.SLToVLTable{wire.ManagementVL})
			return r.a
		}},
		"VL 15 at a switch": {"from port 3 to port 1 maps SL 0 to VL 15", ib.RelayErrors, func(r *rig) *Port {
			r.t.Port(1).SetSLToVL(r.t.Port(3), wire.SLToVLTable{wire.ManagementVL})
			return r.t.Port(3)
		}},
		"a VL that the sender lacks": {"s/3 operates only VLs 0 to 7", ib.RelayErrors, func(r *rig) *Port {
			r.s.Port(3).SetSLToVL(r.s.Port(1), wire.SLToVLTable{8})
			return r.s.Port(1)
		}},
		"another partition inbound": {"does not have P_Key", ib.ReceiveConstraintErrors, func(r *rig) *Port {
			return enforce(r.s.Port(1), true, false, 0x8001)
		}},
		"another partition outbound": {"does not have P_Key", ib.SendConstraintErrors, func(r *rig) *Port {
			return enforce(r.t.Port(1), false, true, 0x8001)
		}},
		"a limited member": {"a limited member may not", ib.ReceiveConstraintErrors, func(r *rig) *Port {
			return enforce(r.s.Port(1), true, false, 0x7fff)
		}},
	}
}

func TestADroppedBurstIsCountedAndExplained(t *testing.T) {
	for name, o := range obstacles() {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			at := o.set(r)
			r.wantDropped(r.send(newPacket(lidB, 2048)), at, o.reason)
			r.wantCount(at, o.counter, 2)
			var want []wire.Trap
			if o.counter == ib.SendConstraintErrors || o.counter == ib.ReceiveConstraintErrors {
				want = []wire.Trap{wire.TrapBadSwitchPKey}
			}
			if got := recorderOf(at).traps; !slices.Equal(got, want) {
				t.Errorf("the violations are %v, want %v", got, want)
			}
		})
	}
}

func TestWhatObstaclesLetThrough(t *testing.T) {
	r := newRig(t)
	obstacles()["a smaller MTU"].set(r)
	r.send(newPacket(lidB, 512))
	r.wantDelivered(0, 1, 0)

	obstacles()["a limited member"].set(r)
	limited := newPacket(lidB, 8)
	limited.PKey = 0x7fff
	r.send(limited)
	r.wantDelivered(0, 1, 0)

	obstacles()["another partition inbound"].set(r)
	obstacles()["another partition outbound"].set(r)
	smp := newPacket(lidB, 8)
	smp.VL = wire.ManagementVL
	r.send(smp)
	r.wantDelivered(0, 1, 0)
}

func TestPKeyIndexPrefersAFullMember(t *testing.T) {
	r := newRig(t)
	configure(r.a, func(s *Settings) { s.PKeys = &PKeyTable{0, 0x0001, 0x0002, 0x8001} })
	for key, want := range map[ib.PKey]uint16{0x0001: 3, 0x8002: 2, 0x8003: 0, 0x8000: 0} {
		if index, found := r.a.PKeyIndex(key); index != want || found != (want != 0) {
			t.Errorf("P_Key %v is at %d (%v), want %d", key, index, found, want)
		}
	}
}

func TestMulticast(t *testing.T) {
	const group = ib.FirstMulticastLID + 1
	setGroup := func(sw *Node, ports ...ib.PortNum) {
		var set PortSet
		for _, port := range ports {
			set.Add(port)
		}
		sw.Switch.SetGroup(group, set)
	}
	t.Run("reaches every member but the sender", func(t *testing.T) {
		r := newRig(t)
		setGroup(r.s, 1, 2, 3)
		setGroup(r.t, 1, 3)
		r.send(newPacket(group, 8))
		r.wantDelivered(0, 1, 1)
		r.wantCount(r.a, ib.SentMulticast, 1)
		r.wantCount(r.b, ib.ReceivedMulticast, 1)
		r.wantCount(r.b, ib.ReceivedUnicast, 0)

		r.s.Switch.MulticastTop = group - 1
		r.wantDropped(r.send(newPacket(group, 8)), r.s.Port(1), "no route to that group")
	})
	t.Run("ends in a loop", func(t *testing.T) {
		r := newRig(t)
		setGroup(r.s, 3, 4)
		setGroup(r.t, 3, 4)
		r.wantDropped(r.send(newPacket(group, 8)), r.s.Port(3), "make a loop")
	})
	t.Run("to an empty IP group is counted without a cause", func(t *testing.T) {
		r := newRig(t)
		p := newPacket(group, 8)
		p.DGID = ib.GID{0xff, 0x12, 0x60, 0x1b}
		r.send(p)
		r.wantCount(r.s.Port(1), ib.RelayErrors, 1)
		if causes := r.net.Causes.Entries(); len(causes) != 0 {
			t.Errorf("the causes are %v", causes)
		}
	})
}
