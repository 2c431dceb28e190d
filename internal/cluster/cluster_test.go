package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPlaces(t *testing.T) {
	c := FromYAML(t, Ring)
	for place, want := range map[string]string{
		"b":                   "[b/x/1]",
		"a/x/1":               "[a/x/1]",
		"t/5":                 "[t/5]",
		"0000:0000:0000:00b0": "[b/x/1]",
		"d":                   "the choices are a, b, c, s, t, u",
		"a/y":                 "the choices are a/x",
		"a/x/2":               "the choices are a/x/1",
	} {
		got, err := c.Ports(place)
		if fmt.Sprint(got) != want && !strings.HasSuffix(fmt.Sprint(err), want) {
			t.Errorf("%s is %v, %v; want %s", place, got, err, want)
		}
	}
}

func TestADescriptionHasTheLinksThatAreUp(t *testing.T) {
	c := FromYAML(t, Ring)
	trunk := c.Port("s/4")
	c.Change(func() { trunk.SetCut(true) })
	f := c.Describe()
	if len(f.Cables) != 6 {
		t.Errorf("%d cables are described, want 6", len(f.Cables))
	}
	if got, want := f.Hosts[1].Adapters[0].Ports[0].LID, c.Settings("b").LID; got != want {
		t.Errorf("b is described with LID %d, and has %d", got, want)
	}
	if rate := f.Switches[1].Ports[0].Rate; rate.Gbps() != 56 {
		t.Errorf("t/1 is described at %v, want 56 Gb/s", rate)
	}
}
