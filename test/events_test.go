//go:build linux

package test

import (
	"strings"
	"testing"
)

// perftest takes any event for that of its send, and polls once. So the peer's answer must not
// come before the send's completion, also when the engine finishes what the library began: at the
// start of each run, and for every message under a limit that leaves the library no descriptors.
func TestAnAnswerDoesNotOvertakeTheSendsCompletion(t *testing.T) {
	const runs = 4
	for _, limit := range []string{"", "ulimit -n 500\n"} {
		script := limit
		for range runs {
			script += serverAndClient("timeout 20 ib_send_lat -F -e -s 2 -n 500", client, server) + "\n"
		}
		if output, _ := runOnFabric(t, "", script); strings.Count(output, "t_typical") < runs {
			t.Error(output)
		}
	}
}
