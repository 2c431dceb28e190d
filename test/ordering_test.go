//go:build linux

package test

import (
	"strings"
	"testing"
)

// perftest assumes that any completion event is that of its send, and then polls only once. So the
// peer's answer must not arrive before the send's completion, even when the engine finishes a
// request that the preloaded library has begun. That happens at the start of each run, and for
// every message under a limit that leaves the library no descriptors.
func TestAnAnswerDoesNotOvertakeTheSendsCompletion(t *testing.T) {
	const runs = 4
	for _, setLimit := range []string{"", "ulimit -n 500"} {
		script := setLimit
		for range runs {
			script += serverAndClient("timeout 20 ib_send_lat -F -e -s 2 -n 500", client, server)
		}
		output, _ := runOnFabric(t, "", script)
		if strings.Count(output, "t_typical") < runs {
			t.Error(output)
		}
	}
}
