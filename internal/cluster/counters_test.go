package cluster_test

import (
	"testing"

	"github.com/verbena-ib/verbena/internal/config/fault"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func TestOnlyAdaptersHaveHardwareCounters(t *testing.T) {
	c := FromYAML(t, `
hosts: [{name: a, adapters: [{name: x}]}]
switches: [{name: s, ports: 2}]
routers: [{name: r}]
cables: [[a/x, s/1], [r, s/2]]`)
	for _, place := range []string{"s", "r"} {
		settings := fault.Settings{"do": "counter set", "place": place, "counter": "out_of_buffer", "value": "1"}
		var err error
		c.Net.Do(func() { err = c.Apply(Must(fault.Parse(settings))) })
		want := "only adapters have out_of_buffer, and " + place + " is not one"
		if err == nil || err.Error() != want {
			t.Errorf("the error is %v, want %q", err, want)
		}
	}
}
