package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// threeSubnets has two rails that share no switch, the second of two switches, and a cable back to back.
const threeSubnets = `
hosts:
  - {name: a, adapters: [{name: x, ports: 2}, {name: y}]}
  - {name: b, adapters: [{name: x, ports: 2}, {name: y}]}
switches: [{name: s, ports: 6}, {name: t, ports: 6}, {name: u, ports: 6}]
cables: [[a/x/1, s/1], [b/x/1, s/2], [a/x/2, t/1], [b/x/2, u/1], [t/2, u/2], [a/y, b/y]]`

func inject(c *Fabric, action fault.Action, place string) {
	c.T.Helper()
	var err error
	c.Change(func() { err = c.Apply(Must(fault.Parse(fault.Settings{"do": string(action), "place": place}))) })
	if err != nil {
		c.T.Fatalf("%s %s: %v", action, place, err)
	}
}

// wantManagers checks which ports say that they have a subnet manager.
func wantManagers(t *testing.T, c *Fabric, want string) {
	t.Helper()
	var got []string
	c.Net.Do(func() {
		for _, p := range c.AllPorts() {
			if p.Caps()&ib.CapIsSM != 0 {
				got = append(got, p.String())
			}
		}
	})
	if strings.Join(got, " ") != want {
		t.Errorf("the managers are on %v, want %s", got, want)
	}
}

func wantPath(t *testing.T, c *Fabric, from, to, want string) {
	t.Helper()
	if got := fmt.Sprint(c.Path(from, to)); got != want {
		t.Errorf("the path from %s to %s is %s, want %s", from, to, got, want)
	}
}

func TestEachSubnetHasAManager(t *testing.T) {
	c := FromYAML(t, threeSubnets)
	wantManagers(t, c, "a/y/1 s/0 t/0")
	wantPath(t, c, "a/x/1", "b/x/1", "[a/x/1 s/2]")
	wantPath(t, c, "a/x/2", "b/x/2", "[a/x/2 t/2 u/1]")
	wantPath(t, c, "b/y", "a/y", "[b/y/1]")

	inject(c, fault.Disable, "a")
	inject(c, fault.Enable, "a")
	wantPath(t, c, "b/y", "a/y", "[b/y/1]")
}

func TestAFaultStartsNoManager(t *testing.T) {
	c := FromYAML(t, threeSubnets)
	inject(c, fault.LinkDown, "t/2")
	inject(c, fault.LinkDown, "u/1")
	inject(c, fault.LinkUp, "u/1")
	wantManagers(t, c, "a/y/1 s/0 t/0")
	if state := c.Settings("b/x/2").State; state != ib.PortInit {
		t.Errorf("the port that is cut off is %v", state)
	}
}

func TestEachSubnetHasThePartitions(t *testing.T) {
	c := FromYAML(t, threeSubnets)
	var err error
	c.Change(func() { err = c.AddPartition(cluster.Partition{Name: "blue", PKey: 0x10, Full: []string{"b"}}) })
	if err != nil {
		t.Fatal(err)
	}
	for _, place := range []string{"b/x/1", "b/x/2", "b/y"} {
		if key := c.Port(place).PKey(1); key != 0x8010 {
			t.Errorf("%s has the P_Key %v", place, key)
		}
	}
}

func TestSubnetsKeepTheirEqualLIDsInAFile(t *testing.T) {
	c := FromYAML(t, threeSubnets)
	if c.Settings("s").LID != c.Settings("t").LID {
		t.Fatal("the subnets have no LID in common")
	}
	lids := func(f *topology.Fabric) (all []ib.LID) {
		for _, cable := range f.Cables {
			all = append(all, cable[0].Addressed().LID, cable[1].Addressed().LID)
		}
		return slices.Sorted(slices.Values(all))
	}
	for _, format := range []render.Format{render.YAML, render.IBNetDiscover} {
		again, err := topology.Parse("again", Must(render.Fabric(c.Describe(), format)))
		if err != nil || again.Warnings != nil || !slices.Equal(lids(again), lids(c.Describe())) {
			t.Errorf("%s loads as %+v, %v", format, again, err)
		}
	}
}
