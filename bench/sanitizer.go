//go:build linux

package main

// This file has what the sanitizer costs.

func sanitizerTargets() []target {
	sanitized := overFabricWith("under the sanitizer", "--sanitize")
	return []target{
		{of: sanitized.steps(), over: overFabric().steps(), limit: atMost(10)},
		{of: pings("under the sanitizer", "--sanitize"), over: pings("on Verbena", direct), limit: atMost(10)},
		{of: sanitized.latency(), over: overFabric().latency()},
	}
}

func (t mpiTransport) steps() *figure { return timeOf("MPI job of 4 ranks "+t.name, t.job(4, "steps")) }

func pings(name, flags string) *figure {
	const script = `
		verbena on node2 -- rping -s -V &
		until verbena on node2 -- rdma res show cm_id | grep -q LISTEN; do sleep 0.01; done
		rping -c -V -C 10000 -a $(verbena addr node2)`
	return timeOf("rping "+name, onFabric(flags, shell(script)))
}
