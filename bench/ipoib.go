//go:build linux

package main

// iperf measures TCP between two hosts' namespaces, at an address that a script has set up.
// It also divides by the time that all cores were busy, whoever kept them so.
func iperf(name, setUp, address string) (rate, perCore *figure) {
	const run = `verbena on node2 -- iperf3 -s -1 >/dev/null & until verbena on node2 -- ss -ltn | grep -q 5201; do sleep 0.01; done
busy() { awk '/^cpu / { print $2 + $3 + $4 + $7 + $8 }' /proc/stat; }
`
	measure := func(divisor string) func() (float64, error) {
		script := run + setUp + "\nbefore=$(busy); gbps=$(iperf3 -c " + address + " -t 2 -f g | awk '/receiver/ { print $7 }')\n" +
			`awk "BEGIN { print $gbps / ` + divisor + `, \"result\" }"`
		return func() (float64, error) {
			return scrape(`^([\d.]+) result`, onFabric("--netns", "sh", "-ec", script)...)
		}
	}
	return &figure{name: "iperf3 over " + name, unit: "Gb/s", measure: measure("1")},
		&figure{name: "iperf3 over " + name + ", for each busy core", unit: "Gb/s", measure: measure("($(busy) - $before) * 200")}
}

func ipoibTargets() []target {
	rate, perCore := iperf("IPoIB", `for h in node1 node2; do verbena on $h -- sh -c 'echo connected >/sys/class/net/ib0/mode'; done`, "10.56.0.2")
	vethRate, vethPerCore := iperf("veth", `ip link add v0 type veth peer name v1 netns $!; ip addr add 10.9.0.1/24 dev v0; ip link set v0 up
verbena on node2 -- sh -c 'ip addr add 10.9.0.2/24 dev v1; ip link set v1 up'`, "10.9.0.2")
	return []target{{"ipoib", rate, vethRate, atLeast, 0.5}, {"ipoib", perCore, vethPerCore, atLeast, 0.5}}
}
