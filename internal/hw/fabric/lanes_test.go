package fabric

import (
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

func packetOnSL(sl ib.SL, to ib.LID, size int) *Packet {
	p := newPacket(to, size)
	p.SL = sl
	return p
}

func TestDefaultTablesUseEveryOperationalLaneAndTakeNoMemory(t *testing.T) {
	for vls, want := range map[wire.DataVLs]wire.SLToVLTable{
		wire.OneVL:    {},
		wire.TwoVLs:   {0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1},
		wire.EightVLs: {0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7},
	} {
		r := newRig(t)
		configure(r.t.Port(1), func(s *Settings) { s.VLs = vls })
		for sl, vl := range want {
			r.send(packetOnSL(ib.SL(sl), lidB, 8))
			if got := take(r.b); len(got) != 1 || got[0].VL != vl || got[0].SL != ib.SL(sl) {
				t.Errorf("with VLs up to %d, SL %d arrived as %v, want VL %d", vls.Last(), sl, got, vl)
			}
		}
		if got := r.t.Port(1).SLToVL(nil); got != want || r.t.Port(1).lanes != nil {
			t.Errorf("the table reads as %v, and the port holds %v", got, r.t.Port(1).lanes)
		}
	}
}

func TestEachHopChoosesTheLaneAndCapturesShowIt(t *testing.T) {
	r := newRig(t)
	r.a.SetSLToVL(nil, wire.SLToVLTable{3: 5})
	r.s.Port(3).SetSLToVL(r.s.Port(1), wire.SLToVLTable{3: 6})
	r.s.Port(3).SetSLToVL(r.s.Port(2), wire.SLToVLTable{3: 1})
	var lanes []wire.VL
	r.net.AddTap(&Tap{
		Ports: map[*Port]bool{r.s.Port(1): true, r.s.Port(2): true, r.s.Port(3): true, r.b: true},
		Take: func(_ ib.LinkLayer, frame []byte) {
			h, _, err := wire.Decode(frame)
			if err != nil {
				t.Error(err)
			}
			lanes = append(lanes, h.VL)
		},
	})
	r.send(packetOnSL(3, lidB, 8))
	r.c.Send(packetOnSL(3, lidB, 8))
	if want := []wire.VL{5, 6, 3, 3, 1, 3}; !slices.Equal(lanes, want) {
		t.Errorf("the packets from a and c took the VLs %v, want %v", lanes, want)
	}
}

func TestATableDropsOnlyItsSLAndNeverSMPs(t *testing.T) {
	r := newRig(t)
	table := wire.SLToVLTable{2: wire.ManagementVL}
	r.s.Port(3).SetSLToVL(r.s.Port(1), table)
	for sl, want := range map[ib.SL]*Port{1: r.b, 2: nil} {
		p := packetOnSL(sl, lidB, 8)
		if _, end := r.a.TraceHeaders(nil, &p.Headers, p.MTU); end != want {
			t.Errorf("the way of SL %d ends at %v, want %v", sl, end, want)
		}
	}
	smp := packetOnSL(2, lidB, 8)
	smp.VL = wire.ManagementVL
	r.send(smp)
	r.wantDelivered(0, 1, 0)

	var group PortSet
	group.Add(2)
	group.Add(3)
	r.s.Switch.SetGroup(ib.FirstMulticastLID, group)
	r.send(packetOnSL(2, ib.FirstMulticastLID, 8))
	r.wantDelivered(0, 0, 1)
	r.wantCount(r.s.Port(1), ib.RelayErrors, 1)

	r.s.Port(0).SetSLToVL(r.s.Port(1), table)
	r.wantDropped(r.send(packetOnSL(2, lidS, 8)), r.s.Port(1), "from port 1 to port 0 maps SL 2 to VL 15")

	g := r.grant()
	r.s.Port(3).SetSLToVL(r.s.Port(1), table)
	r.s.Port(3).SetArbitration(Arbitration{})
	if g.revoked != 0 {
		t.Error("the grant was revoked although no packet's fate changed")
	}
}

func TestAPortTakesOnlyItsOperationalLanes(t *testing.T) {
	r := newRig(t)
	configure(r.t.Port(3), func(s *Settings) { s.VLs = wire.TwoVLs })
	p := packetOnSL(2, lidB, 2048)
	if _, end := r.a.TraceHeaders(nil, &p.Headers, p.MTU); end != nil {
		t.Errorf("the way ends at %v", end)
	}
	r.wantDropped(r.send(p), r.t.Port(3), "it came on VL 2, and t/3 operates only VLs 0 to 1")
	r.wantCount(r.t.Port(3), ib.ReceiveErrors, 2)
}

func TestALossOfPowerErasesTheTables(t *testing.T) {
	r := newRig(t)
	out := r.s.Port(3)
	out.SetSLToVL(nil, wire.SLToVLTable{wire.ManagementVL})
	out.SetArbitration(Arbitration{})
	configure(out, func(s *Settings) { s.VLs = wire.OneVL })
	r.s.SetOff(true)
	r.s.SetOff(false)
	if out.SLToVL(nil) != r.a.SLToVL(nil) || out.Arbitration() != r.a.Arbitration() {
		t.Errorf("the tables are %v and %v", out.SLToVL(nil), out.Arbitration())
	}
}
