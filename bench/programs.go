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

func run(argv ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%q: %w\n%s", argv, err, output)
	}
	return output, err
}

// find returns the number that a pattern's group finds.
func find(pattern string, output []byte) (float64, error) {
	match := regexp.MustCompile("(?m)" + pattern).FindSubmatch(output)
	if match == nil {
		return 0, fmt.Errorf("there is no result in:\n%s", output)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

// scrape finds a number in a command's output.
func scrape(pattern string, argv ...string) (float64, error) {
	output, err := run(argv...)
	if err != nil {
		return 0, err
	}
	return find(pattern, output)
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

// The columns of perftest's results, from 1: of bandwidth, and of latency.
const (
	average, millionsASecond = 4, 5
	typical, mean            = 5, 6
)

func perftestColumn(column int) string {
	return fmt.Sprintf(` *\d+(?: +\S+){%d}\s+([\d.]+|inf)\s`, column-2)
}

func perftest(name, unit, command, flags string, column int) *figure {
	return &figure{name: strings.Join(strings.Fields(name), " "), unit: unit, measure: func() (value float64, err error) {
		// perftest prints inf when it fails to measure the clock's rate.
		for value = math.Inf(1); err == nil && (value == 0 || math.IsInf(value, 0)); {
			script := pair("verbena on node2 -- "+command+" -F -d hca1 -p PORT", command+" -F -d hca0 -p PORT localhost")
			value, err = scrape("^"+perftestColumn(column), onFabric(flags, script...)...)
		}
		return value, err
	}}
}

func bytesText(size int) string {
	switch {
	case size >= 1<<20:
		return fmt.Sprint(size>>20, " MiB")
	case size >= 1<<10:
		return fmt.Sprint(size>>10, " KiB")
	}
	return fmt.Sprint(size, " B")
}

func sized(name string, size int) string { return strings.TrimSpace(name) + ", " + bytesText(size) }

// repeats returns how many messages take a good part of a second.
func repeats(size int) int { return 4 << 30 / max(size, 32<<10) }

func latency(program, flags string, size int) *figure {
	command := fmt.Sprintf("%s -s %d -n %d", program, size, repeats(size)/8)
	if program == "ib_atomic_lat" { // which takes no size
		command = program + " -n 16384"
	}
	return perftest(sized(program+" "+flags, size), "µs", command, flags, typical)
}

func meanLatency(program, flags string) *figure {
	return perftest(sized("mean of "+program+" "+flags, 2), "µs", program+" -s 2 -n 20000", flags, mean)
}

func bandwidth(program, flags string, size int) *figure {
	return perftest(sized(program+" "+flags, size), "MiB/s", fmt.Sprintf("%s -s %d -n %d -N", program, size, repeats(size)), flags, average)
}

func messageRate() *figure {
	return perftest("ib_write_bw in lists of 32, 2 B", "million/s", "ib_write_bw -s 2 -l 32 -n 1048576 -N", direct, millionsASecond)
}

// manyQPs keeps perftest's depth of 128. Each QP has buffers of its own, so with a much
// smaller one the figure would be that of the machine's memory.
func manyQPs() *figure {
	return perftest(sized("ib_write_bw on 1,000 QPs", bulk), "MiB/s", "ib_write_bw -s 65536 -q 1000 -n 500 -N", direct, average)
}

// UCX's transports.
const tcp, sharedMemory = "tcp", "sm"

func ucx(name, unit, transport, test string, size, column int) *figure {
	command := "env UCX_TLS=" + transport + " UCX_NET_DEVICES=lo ucx_perftest -p PORT"
	name = fmt.Sprintf("%s %s (ucx_perftest)", map[string]string{tcp: "polled TCP", sharedMemory: "shared memory"}[transport], name)
	return &figure{name: sized(name, size), unit: unit, measure: func() (float64, error) {
		client := fmt.Sprintf("%s 127.0.0.1 -t %s -s %d -w 100 -n %d", command, test, size, repeats(size)/8)
		return scrape(fmt.Sprintf(`^Final:(?: +\S+){%d} +([\d.]+)`, column), pair(command, client)...)
	}}
}

func ucxLatency(transport string, size int) *figure {
	return ucx("latency", "µs", transport, "tag_lat", size, 1)
}

func ucxBandwidth(transport string, size int) *figure {
	return ucx("bandwidth", "MiB/s", transport, "tag_bw", size, 5)
}

func blockingTCP() *figure {
	return &figure{name: "qperf tcp_lat", unit: "µs", measure: func() (float64, error) {
		ns, err := scrape(`latency += +([\d.]+) ns`, pair("qperf -lp PORT", "qperf 127.0.0.1 -lp PORT -uu -t 1 -m 2 tcp_lat quit")...)
		return ns / 1000, err
	}}
}

// eightRanks has them poll without yielding, on two cores.
func eightRanks() *figure {
	const script = `export UCX_TLS=rc_verbs,ud_verbs,self OMPI_MCA_pml=ucx OMPI_MCA_btl=self OMPI_MCA_mpi_yield_when_idle=0
export OMPI_MCA_opal_common_ucx_tls=any OMPI_MCA_opal_common_ucx_devices=any
taskset -c 0,1 mpirun --allow-run-as-root --oversubscribe --bind-to none -n 8 sh -c 'exec verbena on node$((OMPI_COMM_WORLD_RANK + 1)) -- ranks'`
	return &figure{name: "eight polling ranks, in their slowest half second", unit: "allreduces/s", slow: true, measure: func() (float64, error) {
		return scrape(`^(\d+) allreduces`, onFabric("--hosts 8 --hcas 1", "sh", "-c", script)...)
	}}
}
