package routecheck_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/routecheck"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	ringSize  = 4
	clockwise = 2 // a port of each switch
)

// clockwiseRing returns a ring whose switches send everything the same way round, and its hosts' ports.
func clockwiseRing(t *testing.T) (*Fabric, []*fabric.Port) {
	f := FromYAML(t, Torus(ringSize, 1))
	hosts := Must(f.Ports(""))
	f.Net.Do(func() {
		for _, sw := range f.Switches {
			for _, to := range hosts {
				if to.Peer().Node != sw {
					sw.Switch.SetRoutes(to.LID(0), []ib.PortNum{clockwise})
				}
			}
		}
	})
	return f, hosts
}

func check(f *Fabric, ends []*fabric.Port, sls routecheck.SLs) routecheck.Result {
	var tables *routecheck.Tables
	f.Net.Do(func() { tables = routecheck.Copy(ends) })
	return tables.Check(sls)
}

// slsOf gives the pairs whose routes pass from the last switch to the first one SL, and others 0.
func slsOf(hosts []*fabric.Port, wrapping ib.SL) routecheck.SLs {
	sls := routecheck.SLs{}
	for i, from := range hosts {
		sls[from] = make([]ib.SL, 2*ringSize+1)
		for _, to := range hosts[:i] {
			sls[from][to.LID(0)] = wrapping
		}
	}
	return sls
}

func TestALoopIsNamedLinkByLink(t *testing.T) {
	f, hosts := clockwiseRing(t)
	r := check(f, hosts, nil)
	if len(r.Loops) != 1 || len(r.Loops[0]) != ringSize || r.Unreached != nil || r.Longest != ringSize+1 {
		t.Fatalf("got %+v, want one loop round the ring", r)
	}
	for i, c := range r.Loops[0] {
		if next := r.Loops[0][(i+1)%ringSize]; c.Out.Num != clockwise || c.In.Node != next.Out.Node {
			t.Errorf("%v does not wait for %v", c, next)
		}
	}
	for _, load := range r.Loads {
		if want := map[ib.PortNum]int{clockwise: 1 + 2 + 3}[load.Out.Num]; load.Routes != want {
			t.Errorf("%v has %d routes, want %d", load.Out, load.Routes, want)
		}
	}
}

func TestLanesBreakALoop(t *testing.T) {
	f, hosts := clockwiseRing(t)
	// SL 8 shares VL 0, and a pair without a path sends nothing.
	for sl, loops := range map[ib.SL]int{8: 1, routecheck.NoPath: 0} {
		if r := check(f, hosts, slsOf(hosts, sl)); len(r.Loops) != loops {
			t.Errorf("with SL %d, the loops are %v", sl, r.Loops)
		}
	}
	// On VL 1 alone, the routes that wrap round would still make a circle. So they take it only
	// after they have wrapped.
	if r := check(f, hosts, slsOf(hosts, 1)); len(r.Loops) != 1 || r.Loops[0][0].VL != 1 {
		t.Errorf("with SL 1, the loops are %v", r.Loops)
	}
	f.Net.Do(func() {
		for _, sw := range f.Switches[2:] {
			for _, in := range sw.Ports() {
				sw.Port(clockwise).SetSLToVL(in, wire.SLToVLTable{})
			}
		}
		f.Switches[1].Port(clockwise).SetSLToVL(f.Switches[1].Port(1), wire.SLToVLTable{})
	})
	if r := check(f, hosts, slsOf(hosts, 1)); r.Loops != nil || !r.LinksLoop || r.Unreached != nil {
		t.Errorf("with a dateline, got %+v", r)
	}
}

func TestEachWayToMissAPortIsFound(t *testing.T) {
	for name, port := range map[string]ib.PortNum{
		"no route": fabric.NoRoute, "port 0": 0, "no cable": 7, "back": 3, "round and round": clockwise,
	} {
		f, hosts := clockwiseRing(t)
		f.Net.Do(func() { f.Switches[2].Switch.SetRoutes(hosts[2].LID(0), []ib.PortNum{port}) })
		r := check(f, hosts, nil)
		if len(r.Unreached) != 1 || r.Unreached[0].To != hosts[2] || r.Unreached[0].Sources != ringSize-1 {
			t.Errorf("%s: the unreached ports are %v", name, r.Unreached)
		}
	}
}

// Two ports of a switch stand for each other only while their lanes are the same.
func TestADroppedSLCutsOffOnlyItsInputPort(t *testing.T) {
	f := FromYAML(t, TwoPorts)
	ends := Must(f.Ports(""))
	sw := f.Switches[0]
	f.Change(func() {
		sw.Port(3).SetSLToVL(sw.Port(2), wire.SLToVLTable{wire.ManagementVL})
		sw.Port(4).SetCut(true)
	})
	r := check(f, ends, nil)
	want := fmt.Sprintf("[{b/x/1 1 a/x/2 %d 0}]", ends[2].LID(0))
	if fmt.Sprint(r.Unreached) != want || !slices.Equal(r.Inactive, ends[3:]) {
		t.Errorf("got %+v", r)
	}
}
