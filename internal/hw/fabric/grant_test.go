package fabric

import (
	"slices"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
)

// fakeGrant carries traffic from a to b.
type fakeGrant struct {
	net       *Network
	route     Route
	uncounted Traffic
	revoked   int
}

func (g *fakeGrant) CountTraffic() {
	g.route.Count(0, g.uncounted)
	g.uncounted = Traffic{}
}

func (g *fakeGrant) Revoke() {
	g.CountTraffic()
	g.revoked++
	g.net.RemoveGrant(g)
}

func (r *rig) trace(to ib.LID) (Route, *Port) { return r.a.Trace(nil, to, ib.MTU1024, ib.DefaultPKey) }

func (r *rig) grant() *fakeGrant {
	g := &fakeGrant{net: r.net}
	g.route, _ = r.trace(lidB)
	r.net.AddGrant(g)
	return g
}

func TestTraceFindsTheWayOfPackets(t *testing.T) {
	r := newRig(t)
	if route, end := r.trace(lidB); end != r.b || !slices.Equal(route, Route{r.a, r.s.Port(3), r.t.Port(1)}) {
		t.Errorf("the way to b is %v, and ends at %v", route, end)
	}
	if route, end := r.trace(lidA); end != r.a || len(route) != 0 {
		t.Errorf("the way to a itself is %v, and ends at %v", route, end)
	}
	if _, end := r.trace(lidT); end != nil {
		t.Errorf("the way to a switch ends at %v, which is no adapter", end)
	}
}

// routeChanges returns changes after each of which packets from a to b are dropped, harmed or seen.
func routeChanges() map[string]func(*rig) {
	changes := map[string]func(*rig){
		"a tap":                func(r *rig) { r.net.AddTap(new(Tap)) },
		"an impairment":        func(r *rig) { r.s.Port(3).Impair(Impairment{Delay: time.Second}) },
		"a disabled port":      func(r *rig) { r.b.SetDisabled(true) },
		"a retrained link":     func(r *rig) { r.b.Retrain() },
		"a switch that is off": func(r *rig) { r.t.SetOff(true) },
		"a new LID":            func(r *rig) { configure(r.b, func(s *Settings) { s.LID = unusedLID }) },
	}
	for name, o := range obstacles() {
		changes[name] = func(r *rig) { o.set(r) }
	}
	return changes
}

func TestEveryChangeRevokesGrantsAndTraceSeesIt(t *testing.T) {
	for name, change := range routeChanges() {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			g := r.grant()
			g.uncounted = Traffic{Packets: 5}
			change(r)
			if g.revoked != 1 {
				t.Errorf("the grant was revoked %d times", g.revoked)
			}
			r.wantCount(r.a, ib.SentPackets, 5)
			if route, end := r.trace(lidB); end != nil {
				t.Errorf("Trace still finds the way %v", route)
			}
		})
	}
}

func TestCountersIncludeGrantsWithoutRevokingThem(t *testing.T) {
	r, asPackets := newRig(t), newRig(t)
	g := r.grant()
	g.uncounted = asPackets.send(newPacket(lidB, 3000)).traffic()
	if r.a.CountedSoFar() != (ib.Counters{}) {
		t.Error("CountedSoFar asked the grant")
	}
	route, _ := asPackets.trace(lidB)
	for i, out := range g.route {
		if out.Counters() != route[i].Counters() || out.Peer().Counters() != route[i].Peer().Counters() {
			t.Errorf("the link from %v counted %v, and for packets %v", out, out.Counters(), route[i].Counters())
		}
	}

	g.uncounted = Traffic{Packets: 2}
	r.a.ResetCounters(1 << ib.SentPackets)
	g.uncounted = g.uncounted.Plus(Traffic{Packets: 1})
	r.wantCount(r.a, ib.SentPackets, 1)
	r.wantCount(r.b, ib.ReceivedPackets, 6)

	r.send(newPacket(lidC, 8))
	r.a.Configure(r.a.Settings())
	if g.revoked != 0 {
		t.Error("the grant was revoked although nothing changed")
	}
}
