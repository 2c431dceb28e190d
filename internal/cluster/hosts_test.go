package cluster_test

import (
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// Without a switch, the built-in manager runs on one of the two hosts.
func TestASubnetComesBackWithItsManagersHost(t *testing.T) {
	c := FromYAML(t, `
hosts: [{name: a, adapters: [{name: x}]}, {name: b, adapters: [{name: x}]}]
cables: [[a/x, b/x]]`)
	for _, place := range []string{"a", "b", "a,b"} {
		orderly := fault.At(fault.Disable, place)
		orderly["orderly"] = "true"
		for undo, do := range map[fault.Action]fault.Settings{
			fault.HostUp: fault.At(fault.HostDown, place),
			fault.Enable: orderly,
		} {
			applySettings(c, do)
			applySettings(c, fault.At(undo, place))
			c.Net.Do(func() {
				for _, p := range c.AllPorts() {
					if state := p.Settings().State; state != ib.PortActive {
						t.Errorf("after %s and %s, %v is %v", do.Command(), undo, p, state)
					}
				}
			})
		}
	}
}

func TestAListWithASwitchChangesNoHost(t *testing.T) {
	c := FromYAML(t, `
hosts: [{name: a, adapters: [{name: x}]}]
switches: [{name: s, ports: 2}]
cables: [[a/x, s/1]]`)
	c.Net.Do(func() {
		for _, action := range []fault.Action{fault.HostDown, fault.Disable} {
			err := c.Apply(fault.Fault{Action: action, Place: "a,s"})
			if err == nil || !strings.HasPrefix(err.Error(), "s has no adapter") {
				t.Errorf("%s: the error is %v, want one that names the switch", action, err)
			}
		}
		if faults := c.Faults(); faults != nil {
			t.Errorf("these are in force: %v", faults)
		}
	})
}
