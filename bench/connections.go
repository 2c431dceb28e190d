//go:build linux

package main

import "fmt"

func connectionTargets() []target {
	return []target{
		{of: cycleRate(1), over: tcpCycleRate(), limit: atLeast(0.2)},
		{of: cycleRate(1000), over: tcpCycleRate(), limit: atLeast(0.2)},
		{of: cycleGrowth(), limit: atMost(10)},
	}
}

// besideCMServer measures the number that a script prints, while a server on node2 accepts and ends
// connections. The program `scenario` is built from test/testdata/scenario.
func besideCMServer(script string) measureFunc {
	const startServer = `
		export PEER=$(verbena addr node2/hca1)
		verbena on node2 -- scenario cm_serve &
		until verbena on node2 -- rdma res show cm_id | grep -q LISTEN; do sleep 0.01; done
	`
	return scraper(`^(-?[\d.]+) `, onFabric(direct, shell(startServer+script)))
}

// cycleRate is how many connections a client makes and ends in a second.
func cycleRate(atOnce int) *figure {
	return &figure{
		name:    fmt.Sprintf("connections made and ended, %d open at once", atOnce),
		unit:    "cycles/s",
		measure: besideCMServer(fmt.Sprintf("COUNT=3000 AT_ONCE=%d scenario cm_cycle", atOnce)),
	}
}

// tcpCycleRate is the same for TCP on loopback, one connection at a time, without Verbena.
func tcpCycleRate() *figure {
	return &figure{
		name:    "TCP connections made and ended",
		unit:    "cycles/s",
		measure: scraper(`^([\d.]+) cycles`, shell("COUNT=3000 scenario tcp_cycle")),
	}
}

// cycleGrowth compares the fabric's memory after two equal rounds of connections, since Go's heap
// takes the first round to find its size. Both must leave as many objects and descriptors.
func cycleGrowth() *figure {
	const script = `
		round() {
			for i in $(seq 10); do
				COUNT=1000 AT_ONCE=1 scenario cm_cycle
				COUNT=99999 AT_ONCE=5 timeout -s KILL 0.05 scenario cm_cycle || :
			done >/dev/null 2>&1
			sleep 1
			verbena doctor --json | grep objects
			ls /proc/$PPID/fd | wc -l
		}
		size() { awk '/VmRSS/ { print $2 }' /proc/$PPID/status; }

		held=$(round)
		before=$(size)
		[ "$(round)" = "$held" ]
		echo $((($(size) - before) * 100 / before)) percent`
	return &figure{
		name:    "growth of memory over 10,000 cycles, with kills",
		unit:    "%",
		slow:    true,
		timeout: longTimeout,
		measure: besideCMServer(script),
	}
}
