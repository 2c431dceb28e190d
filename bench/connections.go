//go:build linux

package main

import "fmt"

// cycles runs a script beside a server that accepts and ends connections. The
// program `scenario` is that of the tests.
func cycles(name, unit, script string) *figure {
	const start = `export PEER=$(verbena addr node2/hca1); verbena on node2 -- scenario cm_serve &
until verbena on node2 -- rdma res show cm_id | grep -q LISTEN; do sleep 0.01; done
`
	return &figure{name: name, unit: unit, measure: func() (float64, error) {
		return scrape(`^(-?[\d.]+) `, onFabric("", "sh", "-ec", start+script)...)
	}}
}

func cycleRate(atOnce int) *figure {
	return cycles(fmt.Sprintf("connections made and ended, %d open at once", atOnce), "cycles/s", fmt.Sprintf("COUNT=3000 AT_ONCE=%d scenario cm_cycle", atOnce))
}

// cycleGrowth compares two equal runs, since Go's heap takes the first to find its size.
func cycleGrowth() *figure {
	f := cycles("growth of memory over 10,000 cycles, with kills", "%", `
round() {
	for i in $(seq 10); do COUNT=1000 AT_ONCE=1 scenario cm_cycle; COUNT=99999 AT_ONCE=5 timeout -s KILL 0.05 scenario cm_cycle || :; done >/dev/null 2>&1
	sleep 1; verbena doctor --json | grep objects; ls /proc/$PPID/fd | wc -l
}
size() { awk '/VmRSS/ { print $2 }' /proc/$PPID/status; }
held=$(round); before=$(size); [ "$(round)" = "$held" ]; echo $((($(size) - before) * 100 / before)) percent`)
	f.slow = true
	return f
}
