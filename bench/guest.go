//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/shellword"
)

// guestRun runs all the benchmarks of one round in one virtual machine, since that is slow to boot.
type guestRun struct {
	// program starts the machine, and runs a script in it.
	program string
	script  strings.Builder
	// patterns find the figures in the script's output.
	patterns []string
	// output and err are the outcome of the latest run, and unread has the patterns of the
	// figures that have yet to take their sample from it.
	output []byte
	err    error
	unread map[string]bool
}

// guestTargets compares Verbena with Linux's Soft-RoCE, both inside one emulated machine. There
// are none if the program that starts the machine does not exist.
func guestTargets(program string) []target {
	if _, err := os.Stat(program); err != nil {
		return nil
	}
	g := &guestRun{program: program}
	cache, _ := os.UserCacheDir() // without it, the guest builds the preloaded library again
	fmt.Fprintf(&g.script, "export PATH=%s XDG_CACHE_HOME=%s\n",
		shellword.Quote(os.Getenv("PATH")), shellword.Quote(cache))

	all := []target{g.compare("ib_write_lat", "-s 2 -n 3000", "µs", typicalLatency, atMost(1))}
	for _, program := range []string{"ib_write_bw", "ib_read_bw", "ib_send_bw"} {
		all = append(all, g.compare(program, "-s 65536 -n 2000 -N", "MiB/s", averageBandwidth, atLeast(3)))
	}
	return append(all, g.compareAcrossVeth())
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

// compareAcrossVeth adds ib_write_bw between the ends of a veth pair, once on Verbena and once on
// Soft-RoCE.
func (g *guestRun) compareAcrossVeth() target {
	const messages = 2000
	command := fmt.Sprintf("ib_write_bw -F -N -s %d -n %d", bulk, messages)
	add := func(stack string, argv []string) *figure {
		return g.add("ib_write_bw across veth on "+stack+", in a guest", "MiB/s", averageBandwidth, argv)
	}
	return target{
		of:    add("Verbena", verbenaAcrossVeth(command)),
		over:  add("Soft-RoCE", softRoCEAcrossVeth(command, messages*bulk)),
		limit: atLeast(1),
	}
}

// softRoCEAcrossVeth returns a command that runs a perftest command between two Soft-RoCE adapters,
// one on each end of a veth pair. It prints the result only if the pair has carried the payload's
// bytes.
//
// The rxe driver of Linux 6.1 has its sockets and routes in the first network namespace, so both
// ends stay there. It routes by its own interface, so its packets cross the pair all the same. Each
// end has to accept packets whose source is an address of its own machine.
func softRoCEAcrossVeth(command string, payload int) []string {
	command += " -x 1 -p $port" // the GID of the IPv4 address
	pair := serverAndClient(command+" -d rxe_far", command+" -d rxe_near 127.0.0.1")
	return shell(fmt.Sprintf(`
		ip link add near mtu %[1]d type veth peer name far mtu %[1]d
		trap 'ip link del near' EXIT
		ip addr add 198.51.100.1/24 dev near
		ip addr add 198.51.100.2/24 dev far
		for end in near far; do
			echo 1 >/proc/sys/net/ipv4/conf/$end/accept_local
			ip link set $end up
		done
		for end in near far; do
			until ip link show $end | grep -q 'state UP'; do sleep 0.01; done
			rdma link add rxe_$end type rxe netdev $end
			until grep -q :ffff: /sys/class/infiniband/rxe_$end/ports/1/gids/1; do sleep 0.01; done
		done
		result=$(%s)
		if [ "$(cat /sys/class/net/far/statistics/rx_bytes)" -lt %d ]; then
			echo "Soft-RoCE's packets have not crossed the veth pair"
			exit 1
		fi
		echo "$result"`, vethMTU, commandLine(pair), payload))
}

// add appends a command to the script, with the name before each line of its output. The figure
// reads its value from the output of the latest run. If it has done so before, it starts a new run,
// so that all the figures of a round come from one.
func (g *guestRun) add(name, unit string, c column, argv []string) *figure {
	fmt.Fprintf(&g.script, "%s | sed 's/^/%s:/'\n", commandLine(argv), name)
	pattern := "^" + name + ":" + c.pattern()
	g.patterns = append(g.patterns, pattern)
	measure := func(ctx context.Context) (float64, error) {
		if !g.unread[pattern] {
			g.boot(ctx)
		}
		delete(g.unread, pattern)
		if g.err != nil {
			return 0, g.err
		}
		return findNumber(pattern, g.output)
	}
	return &figure{name: name, unit: unit, measure: measure, timeout: longTimeout}
}

// boot runs the script, and does so again while any of its results is unclocked.
func (g *guestRun) boot(ctx context.Context) {
	for {
		g.output, g.err = run(ctx, g.program, "-c", "2", g.script.String())
		if g.err != nil || !slices.ContainsFunc(g.patterns, g.hasUnclocked) {
			break
		}
	}
	g.unread = map[string]bool{}
	for _, pattern := range g.patterns {
		g.unread[pattern] = true
	}
}

func (g *guestRun) hasUnclocked(pattern string) bool {
	value, err := findNumber(pattern, g.output)
	return err == nil && isUnclocked(value)
}
