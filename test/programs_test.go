//go:build linux

package test

// These tests run stock verbs programs: those of rdma-core, perftest and qperf.

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestQueries(t *testing.T) {
	output, _ := runOnFabric(t, "--host node2", `
		ibv_devices
		ibv_devinfo -v
		ibstat
		rdma link
		verbena stat
		env -i /usr/sbin/ibstatus hca1`)
	wantAll(t, output,
		"hca0 0256420000000030 hca1 0256420000000040",
		"max_qp: 16384 max_qp_wr: 32767",
		"atomic_cap: ATOMIC_HCA",
		"state: PORT_ACTIVE (4) max_mtu: 4096",
		"port_lid: 5 port_lmc: 0x00 link_layer: InfiniBand",
		"GID[ 0]: fe80:0000:0000:0000:0256:4200:0000:0041",
		"State: Active Physical state: LinkUp Rate: 100 Base lid: 5 LMC: 0 SM lid: 1",
		"link hca1/1 subnet_prefix fe80:0000:0000:0000 lid 5 sm_lid 1 lmc 0 "+
			"state ACTIVE physical_state LINK_UP",
		"node2/hca1/1 0x0256420000000040 0x0256420000000041 5 Active 100 Gb/s (4xEDR) switch1/4",
	)
}

// testPingpongs runs the four ibv_*_pingpong programs, whose names follow pathPrefix. Each runs once
// with checks of its data, and once with completion events.
func testPingpongs(t *testing.T, pathPrefix string) {
	for _, kind := range []string{"rc", "uc", "ud", "srq"} {
		for _, option := range []string{"-c", "-e"} {
			program := fmt.Sprintf("%sibv_%s_pingpong -n 500 %s", pathPrefix, kind, option)
			onBothPaths(t, kind+option, func(t *testing.T, flags string) {
				output, directMessages := runOnFabric(t, flags, serverAndClient(program, client, server))
				if strings.Count(output, "500 iters in") != 2 {
					t.Errorf("not both ends have finished:\n%s", output)
				}
				wantNone(t, output, "invalid data")
				if kind != "ud" || datagramsGoDirect() {
					wantDirectPathUsed(t, flags, directMessages)
				}
			})
		}
	}
}

func TestPingpongs(t *testing.T) { testPingpongs(t, "") }

// newerRDMACore returns the prefix of an rdma-core other than the machine's.
func newerRDMACore(t *testing.T) string {
	t.Helper()
	prefix := os.Getenv("VERBENA_TEST_RDMA_CORE")
	if prefix == "" && os.Getenv("CI") == "" {
		t.Skip("set VERBENA_TEST_RDMA_CORE to the prefix of another rdma-core, such as conda-forge's")
	}
	return prefix
}

func TestPingpongsOfANewerRDMACore(t *testing.T) { testPingpongs(t, newerRDMACore(t)+"/bin/") }

func TestEveryPairOfAdapters(t *testing.T) {
	adapters := []endpoint{
		{host: "node1", args: "-d hca0"},
		{host: "node1", args: "-d hca1"},
		{host: "node2", args: "-d hca0"},
		{host: "node2", args: "-d hca1"},
	}
	var script strings.Builder
	for _, from := range adapters {
		for _, to := range adapters {
			script.WriteString(serverAndClient("ibv_rc_pingpong -c -n 10", from, to))
		}
	}
	programs := 2 * len(adapters) * len(adapters)
	onBothPaths(t, "rc", func(t *testing.T, flags string) {
		output, _ := runOnFabric(t, flags, script.String())
		if strings.Count(output, "10 iters in") != programs {
			t.Error(output)
		}
	})
}

func TestOtherFabrics(t *testing.T) {
	const pingpong = "ibv_rc_pingpong -c"
	file := writeSharedFile(t, "fabric.yaml", readFile("../examples/two-rails.yaml"))
	secondRail := endpoint{host: "compute1", args: "-d mlx5_0 -i 2"}
	storage := endpoint{host: "storage1", args: "-d mlx5_0"}
	output, _ := runOnFabric(t, "-f "+file,
		"ibstat mlx5_0 2"+serverAndClient(pingpong, secondRail, storage))
	wantAll(t, output, "Rate: 56", "1000 iters in")

	last := endpoint{host: "node700", args: "-d hca2"}
	output, _ = runOnFabric(t, "--hosts 700 --hcas 3", serverAndClient(pingpong, client, last))
	wantAll(t, output, "1000 iters in")
}

// perftestOptions returns the options of each run of the program ib_OP_KIND.
func perftestOptions(op, kind string) []string {
	const (
		forTwoSeconds = "-D 2 -f 0"
		allSizes      = "-a -n 5"
	)
	// An emulated machine posts a few hundred messages before the engine has answered the first.
	options := []string{"-n 1000"}
	if longTestsWanted() || op == "write" && !testing.Short() {
		options = append(options, forTwoSeconds)
	}
	if op != "atomic" && (longTestsWanted() || kind == "bw" && !testing.Short()) {
		options = append(options, allSizes)
	}
	if kind == "bw" {
		options = append(options, "-b -n 200", "-q 8 -n 200")
	}
	if op == "send" {
		// No more are sent than receives are posted at first, or UD and UC could lose some. With a shallow
		// queue, a sender on a busy machine cannot post them all before it has a grant.
		few := " -n 200"
		if kind == "bw" {
			few = " -n 500 -t 16"
		}
		options = append(options, "-c UD"+few, "-c UC"+few, "-e"+few)
	}
	return options
}

func TestPerftest(t *testing.T) {
	for _, op := range []string{"send", "write", "read", "atomic"} {
		for _, kind := range []string{"lat", "bw"} {
			for _, options := range perftestOptions(op, kind) {
				program := fmt.Sprintf("ib_%s_%s -F %s", op, kind, options)
				onBothPaths(t, program, func(t *testing.T, flags string) {
					testPerftestProgram(t, flags, program)
				})
			}
		}
	}
}

func testPerftestProgram(t *testing.T, flags, program string) {
	// A row of results has a size, a number of messages, and figures.
	resultRow := regexp.MustCompile(`(?m)^ *\d+\s+[1-9]\d*\s+[\d.]+\s`)
	wantRows := 1
	if strings.Contains(program, " -a") {
		wantRows = 23 // the powers of two from 2 B to 8 MiB
	}
	output, directMessages := runOnFabric(t, flags, serverAndClient(program, client, server))
	if len(resultRow.FindAllString(output, -1)) < wantRows {
		t.Errorf("want %d rows of results in:\n%s", wantRows, output)
	}
	if !strings.Contains(program, "-c UD") || datagramsGoDirect() {
		wantDirectPathUsed(t, flags, directMessages)
	}
}

func TestQperf(t *testing.T) {
	tests := []string{
		"rc_lat", "rc_bw", "rc_bi_bw",
		"rc_rdma_write_lat", "rc_rdma_write_poll_lat", "rc_rdma_write_bw",
		"rc_rdma_read_lat", "rc_rdma_read_bw",
		"rc_compare_swap_mr", "rc_fetch_add_mr", "ver_rc_compare_swap", "ver_rc_fetch_add",
		"uc_lat", "uc_bw", "uc_bi_bw",
		"uc_rdma_write_lat", "uc_rdma_write_poll_lat", "uc_rdma_write_bw",
		"ud_lat", "ud_bw", "ud_bi_bw",
	}
	peer := "localhost -li hca0 -ri hca1"
	if roceAll() { // qperf knows no GIDs, and uses rdma_cm only for RC
		peer = "$(verbena addr node2/hca1) -cm1"
		tests = slices.DeleteFunc(tests, func(test string) bool { return !strings.Contains(test, "rc_") })
	}
	if testing.Short() {
		tests = tests[:2]
	}
	onBothPaths(t, "all", func(t *testing.T, flags string) {
		t.Parallel()
		output, _ := runOnFabric(t, flags, setFreePort()+`
			verbena on node2 -- qperf -lp $port &
			listening $port
			qperf `+peer+` -lp $port -t 1 `+strings.Join(tests, " ")+` quit
			wait`)
		for _, test := range tests {
			result := regexp.MustCompile(`(?m)^` + test + `:\n +\w+ += +[1-9]`)
			if !result.MatchString(output) {
				t.Errorf("%s has no result:\n%s", test, output)
			}
		}
	})
}

// pyverbsPassesOnLinux returns the pyverbs tests that pass on Linux's Soft-RoCE, on InfiniBand without
// those of RoCE itself. It returns none unless a table of the outcomes is beside the checkout.
func pyverbsPassesOnLinux() []string {
	table, _ := os.ReadFile("../../shared/data/pyverbs-rxe.tsv")
	var names []string
	for row := range strings.Lines(string(table)) {
		name, passes := strings.CutSuffix(strings.TrimSpace(row), "\tpass")
		if passes && (roceAll() || !strings.Contains(name, "roce")) {
			names = append(names, name)
		}
	}
	return names
}

// Debian ships rdma-core's test suite, gzipped, with python3-pyverbs.
func TestPyverbs(t *testing.T) {
	const minPasses = 100 // on rdma-core 44; the other tests need other hardware
	passedTest := regexp.MustCompile(`(?m)^\w+ \(([\w.]+)\)(?:\n.*?)? \.\.\. ok$`)
	onBothPaths(t, "suite", func(t *testing.T, flags string) {
		output, _ := runOnFabric(t, flags+" --netns", `
			cp -r /usr/share/doc/rdma-core/tests .
			cd tests
			gunzip -f ./*.gz
			/usr/bin/python3 run_tests.py -v --dev hca1`)
		var passed []string
		for _, match := range passedTest.FindAllStringSubmatch(output, -1) {
			passed = append(passed, match[1])
		}
		if len(passed) < minPasses {
			t.Errorf("%d tests passed, want %d:\n%s", len(passed), minPasses, output)
		}
		t.Logf("%d tests passed", len(passed))
		for _, name := range pyverbsPassesOnLinux() {
			if !slices.Contains(passed, name) {
				t.Errorf("%s passes on Linux, and not here", name)
			}
		}
	})
}
