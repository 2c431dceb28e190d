//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// scaleTargets hold what things cost at ten times their number.
func scaleTargets() []target {
	const flat, linear = 1.5, 10
	small, large := newLinkChanges(2000), newLinkChanges(20000)
	return []target{
		{"scale", objectCost("channels", 2000), objectCost("channels", 200), atMost, flat},
		{"scale", objectCost("contexts", 500), objectCost("contexts", 50), atMost, flat},
		{"scale", large.host, small.host, atMost, linear},
		{"scale", large.trunk, small.trunk, atMost, linear},
	}
}

// objectCost times creating and destroying completion channels or contexts.
func objectCost(kind string, count int) *figure {
	measure := func() (float64, error) {
		dir, err := os.MkdirTemp("", "bench-")
		if err != nil {
			return 0, err
		}
		defer os.RemoveAll(dir)
		program := filepath.Join(dir, "objects")
		if _, err := run("cc", "-O1", "bench/testdata/objects.c", "-libverbs", "-o", program); err != nil {
			return 0, err
		}
		return scrape(`^([\d.]+) microseconds`, onFabric(direct, program, kind, strconv.Itoa(count))...)
	}
	return &figure{name: fmt.Sprintf("each of %d %s", count, kind), unit: "µs", measure: measure}
}

// linkChanges is the time of `verbena link down` or `up`, which return once the routes are right.
type linkChanges struct{ host, trunk *figure }

// newLinkChanges measures in a fat tree, where port 36 of each leaf is an uplink at both sizes.
func newLinkChanges(hosts int) linkChanges {
	const script = `start=$(date +%s%N)
for i in 1 2 3 4 5 6 7 8 9 10; do verbena link down $0; verbena link up $0; done
echo "$((($(date +%s%N) - start) / 20000))e-3 ms"`
	change := func(name, place string) *figure {
		argv := onFabric(fmt.Sprint("--hcas 1 --hosts ", hosts), "sh", "-ec", script, place)
		return &figure{
			name: fmt.Sprintf("change of a link %s, %d hosts", name, hosts), unit: "ms", slow: true,
			measure: func() (float64, error) { return scrape(`^(\d+e-3) ms`, argv...) },
		}
	}
	return linkChanges{change("to a host", "node100/hca0"), change("between switches", "switch2/36")}
}
