//go:build linux

package main

import (
	"context"
	"fmt"
	"math"
	"net"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// listening is a shell function that waits for a TCP server.
const listening = `listening() { until grep -q ":$(printf %04X "$1") 0*:0000 0A" /proc/net/tcp /proc/net/tcp6; do sleep 0.01; done; }; `

// scrape runs a command, and returns the number that a pattern's group finds in its output.
func scrape(pattern string, argv ...string) (float64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput()
	match := regexp.MustCompile("(?m)" + pattern).FindSubmatch(output)
	if err != nil || match == nil {
		return 0, fmt.Errorf("%q gave no result (%w):\n%s", argv, err, output)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

// pair returns a script that runs a server and its client. In both, PORT stands for a free port.
func pair(server, client string) []string {
	port := 18515
	if l, err := net.Listen("tcp", "127.0.0.1:0"); err == nil {
		port = l.Addr().(*net.TCPAddr).Port
		_ = l.Close()
	}
	script := fmt.Sprintf("%s%s >/dev/null & listening PORT; %s; wait", listening, server, client)
	return []string{"sh", "-c", strings.ReplaceAll(script, "PORT", strconv.Itoa(port))}
}

func onFabric(flags string, argv ...string) []string {
	return append(strings.Fields("verbena run "+flags+" --"), argv...)
}

// perftest returns a column, counted from 1, of the result.
func perftest(command, flags string, column int) func() (float64, error) {
	return func() (value float64, err error) {
		pattern := fmt.Sprintf(`^ *\d+(?: +\S+){%d}\s+([\d.]+|inf)\s`, column-2)
		// perftest prints inf when it fails to measure the clock's rate.
		for value = math.Inf(1); err == nil && (value == 0 || math.IsInf(value, 0)); {
			script := pair("verbena on node2 -- "+command+" -F -d hca1 -p PORT", command+" -F -d hca0 -p PORT localhost")
			value, err = scrape(pattern, onFabric(flags, script...)...)
		}
		return value, err
	}
}

func latency(program, flags string) *figure {
	const typical = 5
	return &figure{name: strings.TrimSpace(program+" "+flags) + ", 2 B", unit: "µs", measure: perftest(program+" -s 2 -n 20000", flags, typical)}
}

func bandwidth(program, flags string, size int) *figure {
	const average = 4
	command := fmt.Sprintf("%s -s %d -n %d -N", program, size, 4<<30/size)
	return &figure{name: fmt.Sprintf("%s, %d KiB", strings.TrimSpace(program+" "+flags), size>>10), unit: "MiB/s", measure: perftest(command, flags, average)}
}

func polledTCP() *figure {
	const ucx = "env UCX_TLS=tcp UCX_NET_DEVICES=lo ucx_perftest -p PORT"
	return &figure{name: "polled TCP (ucx_perftest)", unit: "µs", measure: func() (float64, error) {
		return scrape(`^Final: +\d+ +([\d.]+)`, pair(ucx, ucx+" 127.0.0.1 -t tag_lat -s 2 -n 50000")...)
	}}
}

func blockingTCP() *figure {
	return &figure{name: "qperf tcp_lat", unit: "µs", measure: func() (float64, error) {
		ns, err := scrape(`latency += +([\d.]+) ns`, pair("qperf -lp PORT", "qperf 127.0.0.1 -lp PORT -uu -t 1 -m 2 tcp_lat quit")...)
		return ns / 1000, err
	}}
}
