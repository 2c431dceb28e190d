package sm_test

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// The manager runs on s, from which t can be reached by two cables, and u by one.
const twoWaysAndOne = `version: 1
hosts: [{name: a, adapters: [{name: x}]}, {name: b, adapters: [{name: x}]}, {name: c, adapters: [{name: x}]}]
switches: [{name: s, ports: 4}, {name: t, ports: 4}, {name: u, ports: 4}]
cables: [[a/x, s/1], [b/x, t/1], [c/x, u/1], [s/2, t/2], [s/3, t/3], [s/4, u/4]]`

func apply(t *testing.T, f *Fabric, settings fault.Settings) {
	f.Change(func() {
		if err := f.Apply(Must(fault.Parse(settings))); err != nil {
			t.Error(err)
		}
	})
}

// startWithDeadLink restarts a host while a link loses all packets.
func startWithDeadLink(t *testing.T, link, host string) *Fabric {
	f := Start(t, Must(topology.Parse("test", []byte(twoWaysAndOne))), cluster.Options{})
	apply(t, f, fault.Settings{"do": "link impair", "place": link, "loss": "100%"})
	apply(t, f, fault.At(fault.HostDown, host))
	apply(t, f, fault.At(fault.HostUp, host))
	f.Change(f.Manager().Sweep)
	return f
}

func TestASweepGoesAroundADeadLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startWithDeadLink(t, "s/2", "b")
		if state := f.Settings("b/x").State; state != ib.PortActive {
			t.Fatalf("the host behind it is %v", state)
		}
		if route := f.Path("a/x", "b/x"); slices.Contains(route, f.Port("s/2")) {
			t.Errorf("the route is %v", route)
		}
		f.WantCause("routes around port 2")
		apply(t, f, fault.At(fault.Impair, "s/2"))
		f.WantNoWaits()
	})
}

func TestWhatHappenedBehindADeadLinkIsSeenWhenItIsMended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startWithDeadLink(t, "s/4", "c")
		f.WantCause("keeps the routes")
		apply(t, f, fault.At(fault.Impair, "s/4"))
		if state := f.Settings("c/x").State; state != ib.PortActive {
			t.Errorf("the host behind it is %v", state)
		}
	})
}
