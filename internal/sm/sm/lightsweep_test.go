package sm_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// randomFabric has parallel cables, loops, and adapters whose two ports are on any switches.
func randomFabric(t *testing.T, random *rand.Rand) *Fabric {
	used := make([]int, 3+random.IntN(8))
	port := func(sw int) string {
		used[sw]++
		return fmt.Sprintf("s%d/%d", sw, used[sw])
	}
	anyPort := func() string { return port(random.IntN(len(used))) }
	var hosts, switches, cables string
	for sw := 1; sw < len(used); sw++ {
		cables += fmt.Sprintf("[%s, %s],", port(sw), port(random.IntN(sw)))
	}
	for range random.IntN(2 * len(used)) {
		cables += fmt.Sprintf("[%s, %s],", anyPort(), anyPort())
	}
	for h := range 6 {
		hosts += fmt.Sprintf("{name: h%d, adapters: [{name: x, ports: [{}, {lmc: %d}]}]},", h, h/5)
		cables += fmt.Sprintf("[h%d/x/1, %s], [h%[1]d/x/2, %[3]s],", h, anyPort(), anyPort())
	}
	for sw, count := range used {
		switches += fmt.Sprintf("{name: s%d, ports: %d},", sw, count+1)
	}
	text := fmt.Sprintf("hosts: [%s]\nswitches: [%s]\ncables: [%s]", hosts, switches, cables)
	return FromYAML(t, text)
}

// faultInjector makes and repairs random faults. Its methods need the Loop held.
type faultInjector struct {
	random  *rand.Rand
	cabled  []*fabric.Port
	first   *fabric.Node // which has the manager
	repairs []func()
}

func newFaultInjector(f *Fabric, random *rand.Rand) *faultInjector {
	s := &faultInjector{random: random, first: f.Switches[0]}
	for _, sw := range f.Switches {
		for _, p := range sw.Ports() {
			if p.Peer() != nil {
				s.cabled = append(s.cabled, p)
			}
		}
	}
	return s
}

// step makes one fault, or repairs one.
func (s *faultInjector) step() {
	if len(s.repairs) > s.random.IntN(6) {
		i := s.random.IntN(len(s.repairs))
		s.repairs[i]()
		s.repairs = slices.Delete(s.repairs, i, i+1)
		return
	}
	p := s.cabled[s.random.IntN(len(s.cabled))]
	node := p.Peer().Node
	switch kind := s.random.IntN(6); {
	case kind == 0:
		p.Retrain()
	case kind == 1 && node != s.first && !node.Off():
		node.SetOff(true)
		node.SetOff(false)
	case kind == 2 && node != s.first:
		node.SetOff(true)
		s.repairs = append(s.repairs, func() { node.SetOff(false) })
	default:
		p.SetCut(true)
		s.repairs = append(s.repairs, func() { p.SetCut(false) })
	}
}

// describeRouting lists what any right routing has in common: the state and LID of each port, and
// which switches reach it. Hops may differ, as a heavy sweep may rank the switches otherwise.
func describeRouting(f *Fabric) (lines []string) {
	f.Net.Do(func() {
		ends := Must(f.Ports(""))
		for _, sw := range f.Switches {
			ends = append(ends, sw.Port(0))
		}
		for _, to := range ends {
			state := to.Settings().State
			lines = append(lines, fmt.Sprint(to, " is ", state, " with LID ", to.LID(0)))
			for _, sw := range f.Switches {
				toFirstLID := distance(sw, to, 0) >= 0
				toLastLID := distance(sw, to, 255) >= 0
				lines = append(lines, fmt.Sprint(sw, " to ", to, ": ", toFirstLID, toLastLID))
			}
		}
	})
	return lines
}

// distance follows the tables to one of a port's LIDs. It returns -1 if they do not lead there.
func distance(at *fabric.Node, to *fabric.Port, pathBits uint8) int {
	for hops := 0; hops < 64 && to.LID(0) != 0; hops++ {
		if at == to.Node {
			return hops
		}
		if at.Switch == nil {
			break
		}
		out := at.Port(at.Switch.Route(to.LID(pathBits)))
		if out == nil || out.Num == 0 || out.Settings().State != ib.PortActive {
			break
		}
		at = out.Peer().Node
	}
	return -1
}

func wantAsAfterAHeavySweep(t *testing.T, f *Fabric) {
	t.Helper()
	checkRoutes(t, f)
	wantShortestAllowedRoutes(t, f)
	got := describeRouting(f)
	f.Change(f.Manager().Sweep)
	checkRoutes(t, f)
	for i, want := range describeRouting(f) {
		if got[i] != want {
			t.Fatalf("after the changes, %s; after a heavy sweep, %s", got[i], want)
		}
	}
}

// eachSeed runs a test in simulated time on random fabrics, and on a few fat trees.
func eachSeed(t *testing.T, seeds uint64, test func(*testing.T, *Fabric, *faultInjector)) {
	if testing.Short() {
		seeds /= 10
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 1))
				var f *Fabric
				if seed%20 == 0 {
					f = Start(t, Must(topology.FatTree(80, 1)), cluster.Options{})
				} else {
					f = randomFabric(t, random)
				}
				test(t, f, newFaultInjector(f, random))
			})
		})
	}
}

func TestChangesLeaveThePathsOfAHeavySweep(t *testing.T) {
	eachSeed(t, 200, func(t *testing.T, f *Fabric, s *faultInjector) {
		for range 1 + s.random.IntN(25) {
			f.Change(func() {
				for range 1 + s.random.IntN(3) {
					s.step()
				}
			})
		}
		wantAsAfterAHeavySweep(t, f)
	})
}

func TestChangesDuringASweepAreFound(t *testing.T) {
	eachSeed(t, 100, func(t *testing.T, f *Fabric, s *faultInjector) {
		steps := 12
		tap := &fabric.Tap{Take: func(ib.LinkLayer, []byte) {
			if steps > 0 && s.random.IntN(50) == 0 {
				steps--
				f.Net.Defer(loop.Func(s.step))
			}
		}}
		f.Net.Do(func() { f.Net.AddTap(tap) })
		for range 6 {
			f.Change(s.step)
		}
		f.Net.Do(func() { f.Net.RemoveTap(tap) })
		time.Sleep(10 * time.Minute)
		wantAsAfterAHeavySweep(t, f)
	})
}

func TestChangesAreFoundOverLossyLinks(t *testing.T) {
	eachSeed(t, 50, func(t *testing.T, f *Fabric, s *faultInjector) {
		impair := func(i fabric.Impairment) {
			for _, p := range s.cabled {
				p.Impair(i)
			}
		}
		f.Change(func() { impair(fabric.Impairment{Loss: 0.15, Rand: s.random}) })
		for range 10 {
			f.Change(s.step)
		}
		f.Change(func() {
			impair(fabric.Impairment{})
			// All traps of the last change may have been lost, so there is one more.
			isUp := func(p *fabric.Port) bool { return p.Settings().State != ib.PortDown }
			if i := slices.IndexFunc(s.first.Ports(), isUp); i >= 0 {
				s.first.Ports()[i].Retrain()
			}
		})
		time.Sleep(10 * time.Minute)
		wantAsAfterAHeavySweep(t, f)
	})
}

func TestAChangeWhoseTrapsWereLostIsFoundWithTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		b, c := f.Port("b"), f.Port("c")
		trunks := []*fabric.Port{f.Port("u/3"), f.Port("u/4")}
		impair := func(i fabric.Impairment) {
			for _, p := range trunks {
				p.Impair(i)
			}
		}
		f.Change(func() {
			impair(fabric.Impairment{Loss: 1, Rand: rand.New(rand.NewPCG(1, 2))})
			b.Retrain()
		})
		time.Sleep(time.Minute)
		f.Change(func() { impair(fabric.Impairment{}) })
		if state := f.Settings("b").State; state != ib.PortInit {
			t.Fatalf("b is %v, though no trap can have arrived", state)
		}
		f.Change(c.Retrain)
		if len(f.Path("c", "b")) != 3 {
			t.Errorf("b is still %v", f.Settings("b").State)
		}
	})
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("its fabrics are large")
	}
}

// countPackets returns how many packets set out until the manager has dealt with a change.
func countPackets(f *Fabric, change func()) (count int) {
	tap := &fabric.Tap{Take: func(ib.LinkLayer, []byte) { count++ }}
	f.Change(func() {
		f.Net.AddTap(tap)
		change()
	})
	f.Net.Do(func() { f.Net.RemoveTap(tap) })
	return count
}

func TestTheSMPsOfAChangeGrowAtMostLinearly(t *testing.T) {
	skipIfShort(t)
	const fewer, more = 1000, 5000
	counts := map[string][]int{}
	for _, hosts := range []int{fewer, more} {
		f := Start(t, Must(topology.FatTree(hosts, 1)), cluster.Options{})
		for _, c := range changesOf(f) {
			down := countPackets(f, func() { c.set(true) })
			up := countPackets(f, func() { c.set(false) })
			counts[c.name] = append(counts[c.name], down+up)
		}
		counts["sweep"] = append(counts["sweep"], countPackets(f, f.Manager().Sweep))
	}
	for name, count := range counts {
		if name != "sweep" && (count[1] > count[0]*more/fewer || count[1] > counts["sweep"][1]/4) {
			t.Errorf("%s: down and up take %v packets at %d and %d hosts, "+
				"and a heavy sweep takes %v", name, count, fewer, more, counts["sweep"])
		}
	}
}

// busiest returns the most paths between adapters that share one direction of a link between
// switches.
func busiest(f *Fabric) int {
	loads := map[*fabric.Port]int{}
	f.Net.Do(func() {
		var route fabric.Route
		ports := Must(f.Ports(""))
		for i := 0; i < len(ports); i += 18 { // the hosts of a leaf all take the same paths
			for _, to := range ports {
				route, _ = ports[i].Trace(route[:0], to.LID(0), ib.MTU4096, ib.DefaultPKey)
				for hop := 1; hop < len(route)-1; hop++ {
					loads[route[hop]]++
				}
			}
		}
	})
	return slices.Max(slices.Collect(maps.Values(loads)))
}

func TestDetoursAreAboutAsBalancedAsAHeavySweep(t *testing.T) {
	skipIfShort(t)
	for _, size := range []struct{ hosts, faults int }{{648, 1}, {648, 40}, {972, 1}, {972, 100}} {
		f := Start(t, Must(topology.FatTree(size.hosts, 1)), cluster.Options{})
		s := newFaultInjector(f, rand.New(rand.NewPCG(1, 2)))
		trunks := slices.DeleteFunc(s.cabled, func(p *fabric.Port) bool {
			return p.Peer().Node.Switch == nil
		})
		s.random.Shuffle(len(trunks), func(i, j int) {
			trunks[i], trunks[j] = trunks[j], trunks[i]
		})
		setCut := func(cut bool) {
			for _, p := range trunks[:size.faults] {
				f.Change(func() { p.SetCut(cut) })
			}
		}
		whole := busiest(f)
		setCut(true)
		detoured := busiest(f)
		setCut(false)
		mended := busiest(f)
		setCut(true)
		f.Change(f.Manager().Sweep)
		swept := busiest(f)
		if mended != whole || detoured > swept*11/10 {
			t.Errorf("%+v: the busiest cable has %d paths at first, %d with detours, "+
				"%d once mended and %d after a heavy sweep", size, whole, detoured, mended, swept)
		}
	}
}
