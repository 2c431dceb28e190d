package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

// wantJourney compares the ports that a route leaves by, its end, and the start of its cause.
func wantJourney(t *testing.T, f *Fabric, from, to, want string) {
	t.Helper()
	var got string
	f.Net.Do(func() {
		j, err := f.Follow(from, to)
		got = fmt.Sprintf("%v %v: %s.", j.Route, j.End, j.Why)
		if err != nil {
			got = err.Error()
		}
	})
	if !strings.HasPrefix(got, want) {
		t.Errorf("from %s to %s: got %q, want %q", from, to, got, want)
	}
}

func TestRoutesAreFollowedBetweenAnyPlaces(t *testing.T) {
	f := FromYAML(t, Ring)
	wantJourney(t, f, "a", "b", "[a/x/1 s/4 u/1] b/x/1: .")
	wantJourney(t, f, "a/x/1", fmt.Sprint(f.Settings("b").LID), "[a/x/1 s/4 u/1] b/x/1: .")
	wantJourney(t, f, "s/2", "u", "[s/4] u/0: .")
	wantJourney(t, f, "a", "a", "[] a/x/1: .")
	wantJourney(t, f, "a", "999", "[a/x/1] s/1: the switch has no route to LID 999")
	wantJourney(t, f, "a", "nobody", "there is no place")
	wantJourney(t, f, "", "a", "a route needs two places")
	f.Change(func() { f.Switches[0].Port(4).SetCut(true) })
	wantJourney(t, f, "a", "b", "[a/x/1 s/2 t/3 u/1] b/x/1: .")
	f.Change(func() { f.Switches[0].Port(1).SetCut(true) })
	wantJourney(t, f, "a", "b", "[] a/x/1: the port is Down")
	wantJourney(t, f, "b", "a", "[b/x/1] u/1: the switch has no route")
}

func TestARouteSaysWhereWrongTablesEndIt(t *testing.T) {
	f := FromYAML(t, Ring)
	lid := f.Settings("b").LID
	for want, ports := range map[string][]ib.PortNum{
		"[a/x/1 s/2 t/3 u/4] s/4: the forwarding tables make a loop": {2, 3, 4},
		"[a/x/1 s/2] t/2: the switch's route to LID":                 {2, 2, 1},
		"[a/x/1 s/2 t/1] c/x/1: the route to LID":                    {2, 1, 1},
		"[a/x/1] s/5: the port has no cable":                         {5, 3, 1},
		"[a/x/1] s/1: the switch has no route":                       {0, 3, 1},
	} {
		f.Net.Do(func() {
			for i, port := range ports {
				f.Switches[i].Switch.SetRoutes(lid, []ib.PortNum{port})
			}
		})
		wantJourney(t, f, "a", "b", want)
	}
	out, in := f.Port("s/2"), f.Port("s/1")
	f.Net.Do(func() { out.SetSLToVL(in, wire.SLToVLTable{wire.ManagementVL}) })
	wantJourney(t, f, "a", "c", "[a/x/1] s/2: the SL-to-VL table maps SL 0 to VL 15")
}

func TestARouteTakesPortsThatTheCablingConnects(t *testing.T) {
	f := FromYAML(t, `
hosts:
  - {name: a, adapters: [{name: e, link_layer: ethernet}, {name: x, ports: 2}]}
  - {name: b, adapters: [{name: x, ports: 2}]}
switches: [{name: s}, {name: t}]
cables: [[a/x/1, s/1], [a/x/2, t/1], [b/x/1, t/2], [b/x/2, s/2]]`)
	wantJourney(t, f, "a", "b", "[a/x/1 s/2] b/x/2: .")
	wantJourney(t, f, "a/e", "b", "a/e/1 and b/x/1 have different link layers")
	wantJourney(t, f, "a/e", "3", "a/e/1 is an Ethernet port")
	f.Net.Do(func() {
		if j := Must(f.Follow("a/x/1", "b/x/1")); j.Why == "" {
			t.Errorf("a route to another subnet arrives at %v", j.End)
		}
	})
	f.Change(func() { f.Switches[0].Port(2).SetCut(true) })
	wantJourney(t, f, "a", "b", "[a/x/2 t/2] b/x/1: .")
}

func TestRoutesAreFollowedOnEthernet(t *testing.T) {
	f := FromYAML(t, "link_layer: ethernet"+Ring)
	wantJourney(t, f, "a", "b", "[a/x/1 s/4 u/1] b/x/1: .")
	wantJourney(t, f, "a", "u", "an Ethernet switch has no address")
	f.Change(func() { f.Switches[2].Port(1).SetCut(true) })
	wantJourney(t, f, "a", "b", "[a/x/1] s/1: no links that are up lead from the switch to b/x/1")
}
