package fabric

import (
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

func newLink(a, b ib.Rate) (*Port, *Port) {
	net := new(Network)
	near := newAdapter(net, "a", PortSpec{Rate: a})
	far := newAdapter(net, "b", PortSpec{Rate: b})
	Connect(near, far)
	return near, far
}

func wantState(t *testing.T, p *Port, state ib.PortState, phys ib.PhysState) {
	t.Helper()
	if p.Settings().State != state || p.Phys() != phys {
		t.Errorf("%v is %v and %v, want %v and %v", p, p.Settings().State, p.Phys(), state, phys)
	}
}

func TestALinkTrainsToTheBestThatBothEndsSupport(t *testing.T) {
	for _, c := range []struct{ a, b, want ib.Rate }{
		{rate(4, ib.QDR), rate(4, ib.QDR), rate(4, ib.QDR)},
		{rate(1, ib.EDR), rate(4, ib.DDR), rate(1, ib.DDR)},
		{rate(4, ib.FDR10), rate(4, ib.EDR), rate(4, ib.FDR10)},
		{rate(4, ib.FDR10), rate(4, ib.QDR), rate(4, ib.QDR)},
	} {
		a, b := newLink(c.a, c.b)
		wantState(t, a, ib.PortInit, ib.PhysLinkUp)
		wantState(t, b, ib.PortInit, ib.PhysLinkUp)
		if a.Rate() != c.want || b.Rate() != c.want {
			t.Errorf("%v and %v trained to %v and %v, want %v", c.a, c.b, a.Rate(), b.Rate(), c.want)
		}
	}
}

func TestWhatIsEnabledAppliesAtTheNextTraining(t *testing.T) {
	a, b := newLink(rate(4, ib.QDR), rate(4, ib.QDR))
	a.Enabled.Speeds = ib.DDR.Only()
	if b.Rate() != rate(4, ib.QDR) {
		t.Errorf("the link went to %v without training", b.Rate())
	}
	a.Retrain()
	if b.Rate() != rate(4, ib.DDR) {
		t.Errorf("the link trained to %v", b.Rate())
	}
	b.Enabled.Speeds = ib.QDR.Only()
	a.Retrain()
	wantState(t, a, ib.PortDown, ib.PhysPolling)
}

func TestALinkGoesDownAndComesBackInInit(t *testing.T) {
	for name, c := range map[string]struct {
		set  func(p *Port, broken bool)
		phys ib.PhysState
	}{
		"cut":          {(*Port).SetCut, ib.PhysPolling},
		"disabled":     {(*Port).SetDisabled, ib.PhysDisabled},
		"switched off": {func(p *Port, off bool) { p.Node.SetOff(off) }, ib.PhysPolling},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			far := r.a.Peer()
			r.s.Switch.StateChanged = false
			c.set(r.a, true)
			wantState(t, r.a, ib.PortDown, c.phys)
			wantState(t, far, ib.PortDown, ib.PhysPolling)
			r.wantCount(far, ib.LinkDowned, 1)
			if !r.s.Switch.StateChanged {
				t.Error("the switch did not note the change")
			}
			c.set(r.a, false)
			wantState(t, far, ib.PortInit, ib.PhysLinkUp)
			want := []ib.PortState{ib.PortInit, ib.PortActive, ib.PortDown, ib.PortInit}
			if got := recorderOf(r.a).states; !slices.Equal(got, want) {
				t.Errorf("the endpoint was told of %v, want %v", got, want)
			}
		})
	}
}

func TestANodeThatIsSwitchedOffForgets(t *testing.T) {
	r := newRig(t)
	r.send(newPacket(lidB, 8))
	r.s.SetOff(true)
	r.s.SetOff(false)
	r.wantCount(r.s.Port(1), ib.ReceivedPackets, 0)
	if sw := r.s.Switch; sw.Top() != 0 || sw.Route(lidB) != NoRoute || r.s.Port(0).Owns(lidS) {
		t.Errorf("the switch still has routes up to %d, or LID %d", sw.Top(), r.s.Port(0).LID(0))
	}
}

func TestWhatEachPortStateCarries(t *testing.T) {
	const dataVL = 0
	for _, c := range []struct {
		state               ib.PortState
		vl                  wire.VL
		canSend, canReceive bool
	}{
		{ib.PortDown, dataVL, false, false},
		{ib.PortDown, wire.ManagementVL, false, false},
		{ib.PortInit, dataVL, false, false},
		{ib.PortInit, wire.ManagementVL, true, true},
		{ib.PortArmed, dataVL, false, true},
		{ib.PortArmed, wire.ManagementVL, true, true},
		{ib.PortActive, dataVL, true, true},
	} {
		for _, sending := range []bool{true, false} {
			r := newRig(t)
			port, passes := r.b, c.canReceive
			if sending {
				port, passes = r.a, c.canSend
			}
			port.setState(c.state)
			p := newPacket(lidB, 8)
			p.VL = c.vl
			r.send(p)
			if passes {
				r.wantDelivered(0, 1, 0)
			} else {
				r.wantDropped(p, port, "the port is "+c.state.String())
			}
		}
	}
}
