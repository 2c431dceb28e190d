//go:build linux

package main

// ipoibTargets compare TCP between two hosts' network namespaces over IPoIB, in both its modes, and
// over a veth pair.
func ipoibTargets() []target {
	const useConnectedMode = `
		for host in node1 node2; do
			verbena on $host -- sh -c 'echo connected >/sys/class/net/ib0/mode'
		done`
	const addVethPair = `
		ip link add v0 type veth peer name v1 netns $server
		ip addr add 10.9.0.1/24 dev v0
		ip link set v0 up
		verbena on node2 -- sh -c 'ip addr add 10.9.0.2/24 dev v1; ip link set v1 up'`
	ipoibRate, ipoibPerCore := iperf("IPoIB", useConnectedMode, "10.56.0.2")
	datagramRate, _ := iperf("IPoIB in datagram mode", "", "10.56.0.2")
	vethRate, vethPerCore := iperf("veth", addVethPair, "10.9.0.2")
	return []target{
		{of: ipoibRate, over: vethRate, limit: atLeast(0.5)},
		{of: ipoibPerCore, over: vethPerCore, limit: atLeast(0.5)},
		{of: datagramRate, over: ipoibRate, limit: atLeast(0.3)},
	}
}

// iperf measures TCP from node1 to node2, at an address that the script setUp makes usable. In that
// script, $server is the id of a process on node2. perCore divides the rate by the number of cores
// that were busy, whichever process kept them so.
func iperf(name, setUp, address string) (rate, perCore *figure) {
	script := `
		verbena on node2 -- iperf3 -s -1 >/dev/null &
		server=$!
		until verbena on node2 -- ss -ltn | grep -q 5201; do sleep 0.01; done
		` + setUp + `

		# A core that is busy for the two seconds of the run counts 200 ticks.
		busy_ticks() { awk '/^cpu / { print $2 + $3 + $4 + $7 + $8 }' /proc/stat; }
		before=$(busy_ticks)
		gbps=$(iperf3 -c ` + address + ` -t 2 -f g | awk '/receiver/ { print $7 }')
		ticks=$(($(busy_ticks) - before))
		echo "$gbps in all"
		awk "BEGIN { print $gbps / $ticks * 200, \"for each core\" }"`
	argv := onFabric("--netns", shell(script))
	rate = &figure{
		name:    "iperf3 over " + name,
		unit:    "Gb/s",
		measure: scraper(`^([\d.]+) in all`, argv),
	}
	perCore = &figure{
		name:    "iperf3 over " + name + ", for each busy core",
		unit:    "Gb/s",
		measure: scraper(`^([\d.]+) for each core`, argv),
	}
	return rate, perCore
}
