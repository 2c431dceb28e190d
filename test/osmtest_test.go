//go:build linux

package test

import "testing"

func TestTheBuiltInManagerPassesOsmtest(t *testing.T) {
	flows := []string{"v", "m", "q", "f -s2"}
	if longTestsWanted() { // these wait for leases and time-outs, or repeat their queries
		flows = append(flows, "a", "m -M4", "f -s1", "f -s3", "f -s4")
	}
	for _, flow := range flows {
		t.Run(flow, func(t *testing.T) {
			output, _ := runOnFabric(t, "", `
				osmtest -f c -l log >/dev/null
				osmtest -l log -f `+flow+` || cat log`)
			wantAll(t, output, `" PASS`)
		})
	}
}
