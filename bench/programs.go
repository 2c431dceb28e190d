//go:build linux

package main

// This file has the figures of stock programs: perftest, UCX and qperf.

import (
	"context"
	"fmt"
	"math"
	"strings"
)

// column is a column of perftest's results, counted from 1.
type column int

const (
	timedLatency     column = 3 // the mean of a run with -D
	averageBandwidth column = 4
	millionsASecond  column = 5
	typicalLatency   column = 5
	averageLatency   column = 6
)

// pattern matches a row of results, and has the column as its group.
func (c column) pattern() string {
	return fmt.Sprintf(` *\d+(?: +\S+){%d}\s+([\d.]+|inf)\s`, c-2)
}

// perftest measures one column of a perftest command, between two hosts of a fabric.
func perftest(command, flags string, c column) measureFunc {
	server := "verbena on node2 -- " + command + " -F -d hca1 -p $port"
	client := command + " -F -d hca0 -p $port localhost"
	return untilClocked(func(ctx context.Context) (float64, error) {
		return scrape(ctx, "^"+c.pattern(), onFabric(flags, serverAndClient(server, client)))
	})
}

// isUnclocked reports whether a result is what perftest prints when it fails to measure the clock's rate.
func isUnclocked(value float64) bool { return value == 0 || math.IsInf(value, 0) }

// untilClocked repeats a measurement by perftest while its result is unclocked.
func untilClocked(measure measureFunc) measureFunc {
	return func(ctx context.Context) (float64, error) {
		for {
			value, err := measure(ctx)
			if err != nil || !isUnclocked(value) {
				return value, err
			}
		}
	}
}

func bytesText(size int) string {
	switch {
	case size >= mib:
		return fmt.Sprint(size/mib, " MiB")
	case size >= kib:
		return fmt.Sprint(size/kib, " KiB")
	}
	return fmt.Sprint(size, " B")
}

// withSize adds a message size to the name of a figure.
func withSize(name string, size int) string {
	return strings.TrimSpace(name) + ", " + bytesText(size)
}

// bandwidthMessages returns how many messages of a size take a good part of a second to stream.
func bandwidthMessages(size int) int { return 4096 * mib / max(size, 32*kib) }

// latencyMessages is bandwidthMessages for a test that sends one message at a time.
func latencyMessages(size int) int { return bandwidthMessages(size) / 8 }

func latency(program, flags string, size int) *figure {
	command := fmt.Sprintf("%s -s %d -n %d", program, size, latencyMessages(size))
	if program == "ib_atomic_lat" { // which takes no size
		command = fmt.Sprintf("%s -n %d", program, latencyMessages(size))
	}
	return &figure{
		name:    withSize(program+" "+flags, size),
		unit:    "µs",
		measure: perftest(command, flags, typicalLatency),
	}
}

func meanLatency(program, flags string) *figure {
	return &figure{
		name:    withSize("mean of "+program+" "+flags, 2),
		unit:    "µs",
		measure: perftest(program+" -s 2 -n 20000", flags, averageLatency),
	}
}

func bandwidth(program, flags string, size int) *figure {
	command := fmt.Sprintf("%s -s %d -n %d -N", program, size, bandwidthMessages(size))
	return &figure{
		name:    withSize(program+" "+flags, size),
		unit:    "MiB/s",
		measure: perftest(command, flags, averageBandwidth),
	}
}

func messageRate() *figure {
	return &figure{
		name:    "ib_write_bw in lists of 32, 2 B",
		unit:    "million/s",
		measure: perftest("ib_write_bw -s 2 -l 32 -n 1048576 -N", direct, millionsASecond),
	}
}

// rateMessages is how many small messages take a good part of a second.
const rateMessages = 4 << 20

func sendRate() *figure {
	return &figure{
		name:    "ib_send_bw rate, 2 B",
		unit:    "million/s",
		measure: perftest(fmt.Sprint("ib_send_bw -s 2 -N -n ", rateMessages), direct, millionsASecond),
	}
}

// manyQPs keeps perftest's queue depth of 128. Each QP has buffers of its own, so with a much
// smaller depth the figure would be the bandwidth of the machine's memory.
func manyQPs() *figure {
	return &figure{
		name:    withSize("ib_write_bw on 1,000 QPs", bulk),
		unit:    "MiB/s",
		measure: perftest("ib_write_bw -s 65536 -q 1000 -n 500 -N", direct, averageBandwidth),
	}
}

// ucxTransport is a transport of UCX: its name in the figures, and its name in UCX_TLS.
type ucxTransport struct{ name, tls string }

func polledTCP() ucxTransport { return ucxTransport{name: "polled TCP", tls: "tcp"} }

func sharedMemory() ucxTransport { return ucxTransport{name: "shared memory", tls: "sm"} }

// perftest measures a test of ucx_perftest, without Verbena. The result is the number that follows
// the first skip numbers of the final line.
func (u ucxTransport) perftest(test string, size, messages, skip int) measureFunc {
	server := "env UCX_TLS=" + u.tls + " UCX_NET_DEVICES=lo ucx_perftest -p $port"
	client := fmt.Sprintf("%s 127.0.0.1 -t %s -s %d -w 100 -n %d", server, test, size, messages)
	pattern := fmt.Sprintf(`^Final:(?: +\S+){%d} +([\d.]+)`, skip)
	return func(ctx context.Context) (float64, error) {
		return scrape(ctx, pattern, serverAndClient(server, client))
	}
}

func (u ucxTransport) latency(size int) *figure {
	return &figure{
		name:    withSize(u.name+" latency (ucx_perftest)", size),
		unit:    "µs",
		measure: u.perftest("tag_lat", size, latencyMessages(size), 1),
	}
}

func (u ucxTransport) bandwidth(size int) *figure {
	return &figure{
		name:    withSize(u.name+" bandwidth (ucx_perftest)", size),
		unit:    "MiB/s",
		measure: u.perftest("tag_bw", size, latencyMessages(size), 5),
	}
}

func (u ucxTransport) messageRate() *figure {
	measure := func(ctx context.Context) (float64, error) {
		rate, err := u.perftest("tag_bw", 2, rateMessages, 7)(ctx)
		return rate / 1e6, err
	}
	return &figure{name: u.name + " rate (ucx_perftest), 2 B", unit: "million/s", measure: measure}
}

// qperfLatency runs a command that has qperf print a latency, and returns that in microseconds.
func qperfLatency(ctx context.Context, argv []string) (float64, error) {
	ns, err := scrape(ctx, `latency += +([\d.]+) ns`, argv)
	return ns / 1000, err
}

// blockingTCP is the latency of TCP between two processes that sleep while they wait.
func blockingTCP() *figure {
	const (
		server = "qperf -lp $port"
		client = "qperf 127.0.0.1 -lp $port -uu -t 1 -m 2 tcp_lat quit"
	)
	measure := func(ctx context.Context) (float64, error) {
		return qperfLatency(ctx, serverAndClient(server, client))
	}
	return &figure{name: "qperf tcp_lat", unit: "µs", measure: measure}
}
