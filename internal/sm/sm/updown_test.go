package sm_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/routecheck"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// checkRoutes checks the routes between all end ports that the manager reaches, also the switches'.
func checkRoutes(t *testing.T, f *Fabric) routecheck.Result {
	t.Helper()
	var tables *routecheck.Tables
	f.Net.Do(func() {
		ends := f.AllPorts()[:0]
		for _, p := range f.AllPorts() {
			if p == p.End() && p.LID(0) != 0 && f.Switches[0].Port(0).FollowLID(p.LID(0), 0).End == p {
				ends = append(ends, p)
			}
		}
		tables = routecheck.Copy(ends)
	})
	result := tables.Check(nil)
	if result.LinksLoop || result.Unreached != nil {
		t.Fatalf("there are the credit loops %v, and the unreached ports %v", result.Loops, result.Unreached)
	}
	return result
}

// wantShortestAllowedRoutes compares the switches' tables with distances that are measured anew.
func wantShortestAllowedRoutes(t *testing.T, f *Fabric) {
	t.Helper()
	f.Net.Lock()
	defer f.Net.Unlock()
	hops := f.Manager().FreshHops()
	for _, from := range f.Switches {
		for _, to := range f.Switches {
			want, isPlanned := hops[[2]ib.GUID{from.GUID, to.GUID}]
			if got := distance(from, to.Port(0), 0); isPlanned && got != want {
				t.Fatalf("the route from %v to %v has %d hops, want %d", from, to, got, want)
			}
		}
	}
}

func TestToriHaveNoCreditLoopsWhateverFails(t *testing.T) {
	for _, size := range [][2]int{{5, 1}, {100, 1}, {4, 4}, {7, 6}} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			f := FromYAML(t, Torus(size[0], size[1]))
			if result := checkRoutes(t, f); len(result.Loads) < 2*size[0]*size[1] {
				t.Fatalf("only %d links were checked", len(result.Loads))
			}
			if size[0] == 100 {
				return // with a cut, directed routes no longer reach all of it
			}
			s := newFaultInjector(f, rand.New(rand.NewPCG(1, 2)))
			for range 40 {
				f.Change(s.step)
				checkRoutes(t, f)
				wantShortestAllowedRoutes(t, f)
			}
		})
	}
}

// The ranking hangs the other spines from the first leaf, which must not make its links special.
func TestAFatTreeKeepsShortestRoutesWithoutAnyOneTrunk(t *testing.T) {
	f := Start(t, Must(topology.FatTree(72, 1)), cluster.Options{})
	for _, p := range newFaultInjector(f, nil).cabled {
		if p.Peer().Node.Switch == nil || p.Node.Name > p.Peer().Node.Name {
			continue
		}
		f.Change(func() { p.SetCut(true) })
		if r := Must(f.CheckRoutes()); r.HasFindings() || r.LongestRoute != 4 {
			t.Fatalf("without %v, the routes are %+v", p, r)
		}
		f.Change(func() { p.SetCut(false) })
	}
}
