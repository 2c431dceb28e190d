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
	lidOfB := c.Settings("b").LID
	for place, want := range map[string]string{
		fmt.Sprint(lidOfB):                       "[b/x/1]",
		fmt.Sprintf("lid:%#x,a", uint16(lidOfB)): "[b/x/1 a/x/1]",
		"t/[4-5],b,0xb0,t/5":                     "[t/4 t/5 b/x/1]",
		"a,d":                                    "the choices are a, b, c, s, t, u",
		"40000":                                  "the choices are a, b, c, s, t, u",
		"t/[1-":                                  "a [ has no ]",
		"b":                                      "[b/x/1]",
		"a/x/1":                                  "[a/x/1]",
		"t/5":                                    "[t/5]",
		"0000:0000:0000:00b0":                    "[b/x/1]",
		"d":                                      "the choices are a, b, c, s, t, u",
		"a/y":                                    "the choices are a/x",
		"a/x/2":                                  "the choices are a/x/1",
	} {
		got, err := c.Ports(place)
		if fmt.Sprint(got) != want && !strings.HasSuffix(fmt.Sprint(err), want) {
			t.Errorf("%s is %v, %v; want %s", place, got, err, want)
		}
	}
}

func TestCompletionsGoDownOnePartAtATime(t *testing.T) {
	c := FromYAML(t, Ring)
	for start, want := range map[string]string{
		"": "[a b c s t u]", "b": "[b]", "b/": "[b/x]", "b/x/": "[b/x/1]", "t/5": "[t/5]", "d": "[]",
	} {
		if got := c.PlacesFrom(start); fmt.Sprint(got) != want {
			t.Errorf("%q gives %v, want %s", start, got, want)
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
	if rate := f.Switches[1].Ports[0].Rate; rate.Gbps() != 100 || f.Faults != nil {
		t.Errorf("t/1, whose peer is slower, is described at %v with the faults %v", rate, f.Faults)
	}
}
