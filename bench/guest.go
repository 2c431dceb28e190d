//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"strings"
)

// guestRun runs all the benchmarks of one round in one virtual machine, since that is slow to boot.
type guestRun struct {
	// program starts the machine, and runs a script in it.
	program string
	script  strings.Builder
	// output and err are the outcome of the latest run.
	output []byte
	err    error
}

// guestTargets compares Verbena with Linux's Soft-RoCE, both inside one emulated machine. There
// are none if the program that starts the machine does not exist.
func guestTargets(program string) []target {
	if _, err := os.Stat(program); err != nil {
		return nil
	}
	g := &guestRun{program: program}
	cache, _ := os.UserCacheDir() // without it, the guest builds the preloaded library again
	fmt.Fprintf(&g.script, "export PATH=%s XDG_CACHE_HOME=%s\n", quote(os.Getenv("PATH")), quote(cache))

	all := []target{g.compare("ib_write_lat", "-s 2 -n 3000", "µs", typicalLatency, atMost(1))}
	for _, program := range []string{"ib_write_bw", "ib_read_bw", "ib_send_bw"} {
		all = append(all, g.compare(program, "-s 65536 -n 2000 -N", "MiB/s", averageBandwidth, atLeast(3)))
	}
	g.bootFor(all[0].of)
	return all
}

// compare adds a perftest program to the script, once on Verbena and once on Soft-RoCE.
func (g *guestRun) compare(program, options, unit string, c column, l limit) target {
	const softRoCEAddress = "192.0.2.1"
	command := program + " " + options + " -F -p $port"
	onVerbena := onFabric(direct, serverAndClient("verbena on node2 -- "+command, command+" localhost"))
	onSoftRoCE := serverAndClient(command, command+" "+softRoCEAddress)
	return target{
		of:    g.add(program+" on Verbena, in a guest", unit, c, onVerbena),
		over:  g.add(program+" on Soft-RoCE, in a guest", unit, c, onSoftRoCE),
		limit: l,
	}
}

// add appends a command to the script, with the name before each line of its output. The figure
// reads its value from the output of the latest run.
func (g *guestRun) add(name, unit string, c column, argv []string) *figure {
	for _, word := range argv {
		g.script.WriteString(quote(word) + " ")
	}
	fmt.Fprintf(&g.script, "| sed 's/^/%s:/'\n", name)
	measure := func(context.Context) (float64, error) {
		if g.err != nil {
			return 0, g.err
		}
		return findNumber("^"+name+":"+c.pattern(), g.output)
	}
	return &figure{name: name, unit: unit, measure: measure}
}

// bootFor makes the measurement of a figure run the script first. It must be the first figure.
func (g *guestRun) bootFor(first *figure) {
	readValue := first.measure
	first.timeout = longTimeout
	first.measure = func(ctx context.Context) (float64, error) {
		g.output, g.err = run(ctx, g.program, "-c", "2", g.script.String())
		return readValue(ctx)
	}
}
