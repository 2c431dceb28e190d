package sm_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestFatTreesHaveShortestAndBalancedPaths(t *testing.T) {
	for _, size := range []struct {
		hosts, adapters, longest int
		even                     bool
	}{
		{hosts: 1, adapters: 1, longest: 0},
		{hosts: 2, adapters: 2, longest: 2, even: true},
		{hosts: 37, adapters: 1, longest: 4},
		{hosts: 100, adapters: 3, longest: 4},
		{hosts: 648, adapters: 1, longest: 4, even: true},
		{hosts: 972, adapters: 1, longest: 6, even: true},
	} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			f := Start(t, Must(topology.FatTree(size.hosts, size.adapters)), cluster.Options{})
			ports := Must(f.Ports(""))
			longest, loads := traceAllPairs(t, ports, size.longest)
			if longest != size.longest {
				t.Errorf("the ports are at most %d cables apart", longest)
			}
			if !size.even {
				return
			}
			for hop, load := range loads {
				// In a full tree, each level has as many cables as there are adapters.
				all := slices.Collect(maps.Values(load))
				if len(all) != len(ports) || slices.Max(all) > slices.Min(all)*11/10 {
					t.Errorf("at hop %d, %d cables carry from %d to %d paths",
						hop, len(all), slices.Min(all), slices.Max(all))
				}
			}
		})
	}
}

// traceAllPairs checks that each port reaches each other, and returns the most cables on any path.
// For the paths that have a given length, it counts how many use each cable, hop by hop.
func traceAllPairs(
	t *testing.T, ports []*fabric.Port, length int,
) (longest int, loads []map[*fabric.Port]int) {
	t.Helper()
	for range length {
		loads = append(loads, map[*fabric.Port]int{})
	}
	var route fabric.Route
	for _, from := range ports {
		for _, to := range ports {
			var reached *fabric.Port
			route, reached = from.Trace(route[:0], to.LID(0), ib.MTU4096, ib.DefaultPKey)
			if reached != to {
				t.Fatalf("from %v, the LID of %v leads to %v", from, to, reached)
			}
			longest = max(longest, len(route))
			if len(route) == length {
				for hop, port := range route {
					loads[hop][port]++
				}
			}
		}
	}
	return longest, loads
}

func TestAdaptersComeUpBackToBack(t *testing.T) {
	f := FromYAML(t, `
hosts:
  - {name: a, adapters: [{name: x, ports: 2}, {name: y}]}
  - {name: b, adapters: [{name: x, ports: 2, rate: 2xHDR}, {name: y}]}
cables: [[a/x/2, b/x/1], [a/y, b/y]]`)
	for place, want := range map[string]ib.PortState{
		"a/x/1": ib.PortDown,
		"a/x/2": ib.PortActive,
		"b/x/1": ib.PortActive,
		"a/y":   ib.PortActive,
	} {
		if got := f.Settings(place).State; got != want {
			t.Errorf("%s is %v, want %v", place, got, want)
		}
	}
	port := f.Port("a/x/2")
	f.Change(port.Retrain)
	if got := port.Rate().String(); got != "2xEDR" || f.Settings("b/x/1").State != ib.PortActive {
		t.Errorf("the link came back at %s and %v", got, f.Settings("b/x/1").State)
	}
	lone := FromYAML(t, "hosts: [{name: a, adapters: [{name: x}]}]")
	if got := lone.Settings("a").State; got != ib.PortDown {
		t.Errorf("a lone port is %v", got)
	}
}

func TestTrapsRerouteAndLIDsStay(t *testing.T) {
	f := FromYAML(t, Ring)
	trunk := f.Port("s/4")
	b := f.Port("b")
	lid := f.Settings("b").LID
	for _, step := range []struct {
		change func()
		cables int
	}{
		{func() { trunk.SetCut(true) }, 4},
		{func() { b.Node.SetOff(true) }, 0},
		{func() { b.Node.SetOff(false) }, 4},
		{func() { trunk.SetCut(false) }, 3},
		{func() { trunk.Peer().Node.SetOff(true) }, 0},
		{func() { trunk.Peer().Node.SetOff(false) }, 3},
	} {
		f.Change(step.change)
		there := f.Path("a", "b")
		back := f.Path("b", "a")
		if len(there) != step.cables || len(back) != step.cables {
			t.Fatalf("the paths to and from b are %v and %v, want %d cables",
				there, back, step.cables)
		}
		if now := f.Settings("b").LID; there != nil && now != lid {
			t.Fatalf("b's LID went from %d to %d", lid, now)
		}
	}
}

func TestGivenLIDsAreKeptWithTheirLMC(t *testing.T) {
	f := FromYAML(t, `
hosts:
  - name: a
    adapters: [{name: x, ports: [{lid: 8, lmc: 2}]}, {name: y, ports: [{lmc: 3}]}, {name: z}]
switches: [{name: s, lid: 2}]
cables: [[a/x, s/1], [a/y, s/2], [a/z, s/3]]`)
	for place, want := range map[string]ib.LID{"s": 2, "a/x": 8, "a/y": 16, "a/z": 1} {
		if got := f.Settings(place).LID; got != want {
			t.Errorf("%s has LID %d, want %d", place, got, want)
		}
	}
	_, reached := f.Port("a/z").Trace(nil, 23, ib.MTU4096, ib.DefaultPKey)
	if reached != f.Port("a/y") {
		t.Errorf("LID 23 leads to %v", reached)
	}
}

func TestSweepsSurviveLostSMPs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		random := rand.New(rand.NewPCG(1, 2))
		b := f.Port("b")
		for range 20 {
			f.Change(func() {
				b.Impair(fabric.Impairment{Loss: 0.6, Rand: random})
				b.Retrain()
			})
			time.Sleep(time.Minute)
			if len(f.Path("a", "b")) != 3 {
				t.Fatalf("b is %v", f.Settings("b").State)
			}
		}
	})
}

func TestItYieldsAndTakesOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		asker := f.Agent("a", mad.Registration{})
		wantState := func(want wire.SMState) {
			t.Helper()
			request := wire.NewMAD(wire.ClassSubnet, wire.MethodGet, wire.AttrSMInfo, 0)
			response := (*wire.SMP)(Must(asker.Ask("s/0", request)).MAD())
			if got := wire.Unpack[wire.SMInfo](response.Data()[:]); got.State != want {
				t.Fatalf("the manager is in state %d, want %d", got.State, want)
			}
		}

		// The remote manager is a standby until it is handed the subnet.
		var remote *Agent
		info := wire.SMInfo{GUID: 1, Priority: 5, State: wire.SMStandby}
		hung := false
		answer := func(m *mad.Message) {
			if m.MAD().Modifier() == wire.SMHandover {
				info.State = wire.SMMaster
			}
			wire.Pack((*wire.SMP)(m.MAD()).Data()[:], &info)
			if !hung {
				remote.Reply(m, wire.StatusOK)
			}
		}
		remote = f.Agent("b", mad.Registration{
			Class:   wire.ClassDirected,
			Version: 1,
			Methods: mad.MethodsOf(wire.MethodGet, wire.MethodSet),
			Receive: answer,
		})

		var leave func()
		f.Change(func() { leave = Must(remote.Port.OpenISSM()) })
		wantState(wire.SMStandby)
		if info.State != wire.SMMaster {
			t.Error("a standby was not handed the subnet")
		}
		f.Change(f.Port("c").Retrain)
		time.Sleep(time.Minute)
		if f.Settings("c").State != ib.PortInit {
			t.Error("it acted while another was master")
		}
		f.WantCause("it configures no port while another manager runs")
		f.Net.Do(func() { hung = true })
		time.Sleep(2 * time.Second)
		wantWait(t, f, "an answer from the manager on port")
		time.Sleep(8 * time.Second)
		f.WantCause("a manager must answer for SMInfo, and it missed 3 polls")
		wantState(wire.SMMaster)
		if f.Settings("c").State != ib.PortActive {
			t.Error("it did not take over from a manager that hung")
		}
		f.Net.Do(func() { hung = false })
		time.Sleep(3 * time.Second)
		wantState(wire.SMStandby)
		f.Change(leave)
		wantState(wire.SMMaster)
	})
}

func waitsOf(f *Fabric) (waits []cause.Wait) {
	f.Net.Do(func() { waits = f.Net.Causes.Waits() })
	return slices.DeleteFunc(waits, func(w cause.Wait) bool {
		return w.Who != "the built-in subnet manager"
	})
}

func wantWait(t *testing.T, f *Fabric, part string) {
	t.Helper()
	waits := waitsOf(f)
	matches := func(w cause.Wait) bool { return strings.Contains(w.For, part) }
	if !slices.ContainsFunc(waits, matches) {
		t.Errorf("the manager does not wait for %q: %v", part, waits)
	}
}

func TestASilentNodeHasACause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		b := f.Port("b")
		f.Change(func() { b.Impair(fabric.Impairment{Loss: 1, Rand: rand.New(rand.NewPCG(1, 2))}) })
		f.Change(f.Manager().Sweep)
		f.WantCause("it does not answer SMPs, although its link was last seen Active")
		f.Change(b.Retrain)
		f.WantCause("left a sweep unfinished, and will sweep again: a node must answer each SMP")
		wantWait(t, f, "a sweep that finishes")
		f.Change(func() { b.Impair(fabric.Impairment{}) })
		time.Sleep(time.Minute)
		if waits := waitsOf(f); len(waits) != 0 || f.Settings("b").State != ib.PortActive {
			t.Errorf("b is %v, and the manager has the waits %v", f.Settings("b").State, waits)
		}
	})
}
