package cluster_test

import (
	"fmt"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func TestRoCEPortsAreActiveWithoutAManager(t *testing.T) {
	c := FromYAML(t, "link_layer: ethernet"+TwoPorts)
	for place, want := range map[string]string{
		"a/x/1": "[127.1.1.1 fd56:4200::1:1]",
		"b/x/2": "[127.1.2.2 fd56:4200::2:2]",
	} {
		if s := c.Settings(place); s.State != ib.PortActive || s.LID != 0 {
			t.Errorf("%s is %v, with LID %d", place, s.State, s.LID)
		}
		if got := fmt.Sprint(c.Port(place).Addresses()); got != want {
			t.Errorf("%s has the addresses %s, want %s", place, got, want)
		}
	}
	c.WantQuiet()
}

func TestARingOfEthernetSurvivesOneCut(t *testing.T) {
	c := FromYAML(t, "link_layer: ethernet"+Ring)
	a, b := c.Port("a"), c.Port("b")
	for i, place := range []string{"s/4", "s/2"} {
		trunk := c.Port(place)
		c.Change(func() {
			trunk.SetCut(true)
			if reaches := a.Reaches(b); reaches != (i == 0) {
				t.Errorf("after %d cuts, a reaches b: %v", i+1, reaches)
			}
		})
	}
}

// The first adapter is RoCE's, so the subnet manager has to look further for its port.
func TestTheManagerServesOnlyInfiniBand(t *testing.T) {
	c := FromYAML(t, `
hosts:
  - {name: a, adapters: [{name: e, link_layer: ethernet}, {name: i}]}
  - {name: b, adapters: [{name: e, link_layer: ethernet}, {name: i}]}
cables: [[a/e, b/e], [a/i, b/i]]`)
	for place, hasLID := range map[string]bool{"a/e": false, "b/e": false, "a/i": true, "b/i": true} {
		if s := c.Settings(place); s.State != ib.PortActive || (s.LID != 0) != hasLID {
			t.Errorf("%s is %v, with LID %d", place, s.State, s.LID)
		}
	}
	if adapters := c.Describe().Hosts[0].Adapters; adapters[0].LinkLayer != ib.Ethernet {
		t.Errorf("a/e is described as %v", adapters[0].LinkLayer)
	}
	c.WantQuiet()
}
