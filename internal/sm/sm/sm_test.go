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
	}{{1, 1, 0, false}, {2, 2, 2, true}, {37, 1, 4, false}, {100, 3, 4, false}, {648, 1, 4, true}, {972, 1, 6, true}} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			f := Start(t, Must(topology.FatTree(size.hosts, size.adapters)), cluster.Options{})
			ports, longest := Must(f.Ports("")), 0
			var route fabric.Route
			var loads [7]map[*fabric.Port]int // on the longest paths, by hop
			for _, from := range ports {
				for _, to := range ports {
					var reached *fabric.Port
					if route, reached = from.Trace(route[:0], to.LID(0), ib.MTU4096, ib.DefaultPKey); reached != to {
						t.Fatalf("from %v, the LID of %v leads to %v", from, to, reached)
					}
					longest = max(longest, len(route))
					for hop := 0; hop < len(route) && len(route) == size.longest; hop++ {
						if loads[hop] == nil {
							loads[hop] = map[*fabric.Port]int{}
						}
						loads[hop][route[hop]]++
					}
				}
			}
			if longest != size.longest {
				t.Errorf("the ports are at most %d cables apart", longest)
			}
			for hop := 0; size.even && hop < longest; hop++ {
				// In a full tree, each level has as many cables as there are adapters.
				if all := slices.Collect(maps.Values(loads[hop])); len(all) != len(ports) || slices.Max(all) > slices.Min(all)*11/10 {
					t.Errorf("at hop %d, %d cables carry from %d to %d paths", hop, len(all), slices.Min(all), slices.Max(all))
				}
			}
		})
	}
}

func TestPortsThatCannotBeReachedWait(t *testing.T) {
	f := FromYAML(t, `
hosts:
  - {name: a, adapters: [{name: x, ports: 2}, {name: y}]}
  - {name: b, adapters: [{name: x, ports: 2, rate: 2xHDR}, {name: y}]}
cables: [[a/x/2, b/x/1], [a/y, b/y]]`)
	for place, want := range map[string]ib.PortState{"a/x/1": ib.PortDown, "a/x/2": ib.PortActive, "b/x/1": ib.PortActive, "a/y": ib.PortInit} {
		if got := f.Settings(place).State; got != want {
			t.Errorf("%s is %v, want %v", place, got, want)
		}
	}
	port := f.Port("a/x/2")
	f.Change(port.Retrain)
	if got := port.Rate().String(); got != "2xEDR" || f.Settings("b/x/1").State != ib.PortActive {
		t.Errorf("the link came back at %s and %v", got, f.Settings("b/x/1").State)
	}
	if got := FromYAML(t, "hosts: [{name: a, adapters: [{name: x}]}]").Settings("a").State; got != ib.PortDown {
		t.Errorf("a lone port is %v", got)
	}
}

func TestTrapsRerouteAndLIDsStay(t *testing.T) {
	f := FromYAML(t, Ring)
	trunk, b, lid := f.Port("s/4"), f.Port("b"), f.Settings("b").LID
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
		if way := f.Path("a", "b"); len(way) != step.cables || len(f.Path("b", "a")) != step.cables || way != nil && f.Settings("b").LID != lid {
			t.Fatalf("the way to b is %v, want %d cables; its LID went from %d to %d", way, step.cables, lid, f.Settings("b").LID)
		}
	}
}

func TestGivenLIDsAreKeptWithTheirLMC(t *testing.T) {
	f := FromYAML(t, `
hosts: [{name: a, adapters: [{name: x, ports: [{lid: 8, lmc: 2}]}, {name: y, ports: [{lmc: 3}]}, {name: z}]}]
switches: [{name: s, lid: 2}]
cables: [[a/x, s/1], [a/y, s/2], [a/z, s/3]]`)
	if got := fmt.Sprint(f.Settings("s").LID, f.Settings("a/x").LID, f.Settings("a/y").LID, f.Settings("a/z").LID); got != "2 8 16 1" {
		t.Errorf("the LIDs are %s", got)
	}
	if _, reached := f.Port("a/z").Trace(nil, 23, ib.MTU4096, ib.DefaultPKey); reached != f.Port("a/y") {
		t.Errorf("LID 23 leads to %v", reached)
	}
}

func TestSweepsSurviveLostSMPs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, random := FromYAML(t, Ring), rand.New(rand.NewPCG(1, 2))
		b := f.Port("b")
		for range 20 {
			f.Change(func() {
				b.Impair(fabric.Impairment{Loss: 0.6, Rand: random})
				b.Retrain()
			})
			if time.Sleep(time.Minute); len(f.Path("a", "b")) != 3 {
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
			if got := wire.Unpack[wire.SMInfo](Must(asker.Ask("s/0", wire.NewMAD(wire.ClassSubnet, wire.MethodGet, wire.AttrSMInfo, 0))).Bytes[64:]); got.State != want {
				t.Fatalf("the manager is in state %d, want %d", got.State, want)
			}
		}
		var remote *Agent
		info, hung := wire.SMInfo{GUID: 1, Priority: 5, State: wire.SMStandby}, false
		remote = f.Agent("b", mad.Registration{Class: wire.ClassDirected, Version: 1, Methods: mad.MethodsOf(wire.MethodGet, wire.MethodSet), Receive: func(m *mad.Message) {
			if m.MAD().Modifier() == wire.SMHandover {
				info.State = wire.SMMaster
			}
			if wire.Pack(m.Bytes[64:], &info); !hung {
				remote.Reply(m, wire.StatusOK)
			}
		}})
		var leave func()
		f.Change(func() { leave = Must(remote.Port.OpenISSM()) })
		if wantState(wire.SMStandby); info.State != wire.SMMaster {
			t.Error("a standby was not handed the subnet")
		}
		f.Change(f.Port("c").Retrain)
		if time.Sleep(time.Minute); f.Settings("c").State != ib.PortInit {
			t.Error("it acted while another was master")
		}
		f.WantCause("it configures no port while another manager runs")
		f.Net.Do(func() { hung = true })
		time.Sleep(2 * time.Second)
		wantWait(t, f, "an answer from the manager on port")
		time.Sleep(8 * time.Second)
		f.WantCause("a manager must answer for SMInfo, and it missed 3 polls")
		if wantState(wire.SMMaster); f.Settings("c").State != ib.PortActive {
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
	return slices.DeleteFunc(waits, func(w cause.Wait) bool { return w.Who != "the built-in subnet manager" })
}

func wantWait(t *testing.T, f *Fabric, part string) {
	t.Helper()
	waits := waitsOf(f)
	if !slices.ContainsFunc(waits, func(w cause.Wait) bool { return strings.Contains(w.For, part) }) {
		t.Errorf("the manager does not wait for %q: %v", part, waits)
	}
}

func TestASilentNodeHasACause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		b := f.Port("b")
		f.Change(func() { b.Impair(fabric.Impairment{Loss: 1, Rand: rand.New(rand.NewPCG(1, 2))}) })
		f.Change(f.Manager.Sweep)
		f.WantCause("its link is Active, but it does not answer SMPs")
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
