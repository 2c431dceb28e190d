//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// scaleTargets compare the cost of an operation at two sizes, one ten times the other.
func scaleTargets() []target {
	constant := atMost(1.5)
	linear := atMost(10)
	return []target{
		{of: objectCost("channels", 2000), over: objectCost("channels", 200), limit: constant},
		{of: objectCost("contexts", 500), over: objectCost("contexts", 50), limit: constant},
		{of: hostLinkChange(20000), over: hostLinkChange(2000), limit: linear},
		{of: switchLinkChange(20000), over: switchLinkChange(2000), limit: linear},
	}
}

// objectCost is the time to create and destroy each of count completion channels or contexts.
func objectCost(kind string, count int) *figure {
	measure := func(ctx context.Context) (float64, error) {
		dir, err := os.MkdirTemp("", "bench-")
		if err != nil {
			return 0, err
		}
		defer os.RemoveAll(dir)
		program := filepath.Join(dir, "objects")
		_, err = run(ctx, "cc", "-O1", "bench/testdata/objects.c", "-libverbs", "-o", program)
		if err != nil {
			return 0, err
		}
		argv := []string{program, kind, strconv.Itoa(count)}
		return scrape(ctx, `^([\d.]+) microseconds`, onFabric(direct, argv))
	}
	return &figure{name: fmt.Sprintf("each of %d %s", count, kind), unit: "µs", measure: measure}
}

func hostLinkChange(hosts int) *figure { return linkChange("to a host", "node100/hca0", hosts) }

// switchLinkChange uses port 36 of a leaf, which is an uplink at both sizes.
func switchLinkChange(hosts int) *figure { return linkChange("between switches", "switch2/36", hosts) }

// linkChange is the time of `verbena link down` or `up` on a fat tree. Those return once the routes
// are right again.
func linkChange(kind, place string, hosts int) *figure {
	script := meanTimeScript("verbena link down "+place+"; verbena link up "+place, 2)
	flags := fmt.Sprint("--hcas 1 --hosts ", hosts)
	return &figure{
		name:    fmt.Sprintf("change of a link %s, %d hosts", kind, hosts),
		unit:    "ms",
		slow:    true,
		measure: scraper(meanTime, onFabric(flags, shell(script))),
	}
}
