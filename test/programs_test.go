//go:build linux

package test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// endpoint is a host, and the arguments that choose one of its ports.
type endpoint struct{ host, args string }

var (
	client = endpoint{"node1", "-d hca0"}
	server = endpoint{"node2", "-d hca1"}
)

// serverAndClient runs a program as a server and as its client.
func serverAndClient(program string, from, to endpoint) string {
	return fmt.Sprintf(`verbena on %[2]s -- %[1]s -p %[6]d %[3]s >server.log 2>&1 & listening %[6]d
verbena on %[4]s -- %[1]s -p %[6]d %[5]s localhost || { cat server.log; exit 1; }
wait $! || { cat server.log; exit 1; }
cat server.log
`, program, to.host, to.args, from.host, from.args, freePort())
}

func TestQueries(t *testing.T) {
	output, _ := runOnFabric(t, "--host node2", "ibv_devices; ibv_devinfo -v; ibstat; rdma link; verbena stat; env -i /usr/sbin/ibstatus hca1")
	wantAll(t, output,
		"hca0 0256420000000030 hca1 0256420000000040",
		"max_qp: 16384 max_qp_wr: 32767", "atomic_cap: ATOMIC_HCA", "state: PORT_ACTIVE (4) max_mtu: 4096",
		"port_lid: 5 port_lmc: 0x00 link_layer: InfiniBand", "GID[ 0]: fe80:0000:0000:0000:0256:4200:0000:0041",
		"State: Active Physical state: LinkUp Rate: 100 Base lid: 5 LMC: 0 SM lid: 1",
		"link hca1/1 subnet_prefix fe80:0000:0000:0000 lid 5 sm_lid 1 lmc 0 state ACTIVE physical_state LINK_UP",
		"node2/hca1/1 0x0256420000000040 0x0256420000000041 5 Active 100 Gb/s (4xEDR) switch1/4",
	)
}

func testPingpongs(t *testing.T, dir string) {
	for _, kind := range []string{"rc", "uc", "ud", "srq"} {
		for _, option := range []string{"-c", "-e"} {
			onBothPaths(t, kind+option, func(t *testing.T, flags string) {
				output, direct := runOnFabric(t, flags, serverAndClient(dir+"ibv_"+kind+"_pingpong -n 500 "+option, client, server))
				if strings.Count(output, "500 iters in") != 2 || strings.Contains(output, "invalid data") || flags == "" && direct == 0 {
					t.Errorf("with %d direct messages:\n%s", direct, output)
				}
			})
		}
	}
}

func TestPingpongs(t *testing.T) { testPingpongs(t, "") }

func TestPingpongsOfANewerRDMACore(t *testing.T) {
	prefix := os.Getenv("VERBENA_TEST_RDMA_CORE")
	if prefix == "" && os.Getenv("CI") == "" {
		t.Skip("set VERBENA_TEST_RDMA_CORE to the prefix of another rdma-core, such as conda-forge's")
	}
	testPingpongs(t, prefix+"/bin/")
}

func TestEveryPairOfAdapters(t *testing.T) {
	var places []endpoint
	for _, host := range []string{"node1", "node2"} {
		places = append(places, endpoint{host, "-d hca0"}, endpoint{host, "-d hca1"})
	}
	var script strings.Builder
	for _, from := range places {
		for _, to := range places {
			script.WriteString(serverAndClient("ibv_rc_pingpong -c -n 10", from, to))
		}
	}
	onBothPaths(t, "rc", func(t *testing.T, flags string) {
		if output, _ := runOnFabric(t, flags, script.String()); strings.Count(output, "10 iters in") != 32 {
			t.Error(output)
		}
	})
}

func TestOtherFabrics(t *testing.T) {
	file := writeSharedFile(t, "fabric.yaml", string(must(os.ReadFile("../examples/two-rails.yaml"))))
	output, _ := runOnFabric(t, "-f "+file, "ibstat mlx5_0 2\n"+serverAndClient("ibv_rc_pingpong -c", endpoint{"compute1", "-d mlx5_0 -i 2"}, endpoint{"storage1", "-d mlx5_0"}))
	wantAll(t, output, "Rate: 56", "1000 iters in")
	output, _ = runOnFabric(t, "--hosts 700 --hcas 3", serverAndClient("ibv_rc_pingpong -c", client, endpoint{"node700", "-d hca2"}))
	wantAll(t, output, "1000 iters in")
}

// resultRow is a row of perftest's table: a size, a count and figures.
var resultRow = regexp.MustCompile(`(?m)^ *\d+\s+[1-9]\d*\s+[\d.]+\s`)

func TestPerftest(t *testing.T) {
	for _, op := range []string{"send", "write", "read", "atomic"} {
		for _, kind := range []string{"lat", "bw"} {
			options := []string{"-n 200"}
			if longTestsWanted() || op == "write" && !testing.Short() {
				options = append(options, "-D 2 -f 0")
			}
			if op != "atomic" && (longTestsWanted() || kind == "bw" && !testing.Short()) {
				options = append(options, "-a -n 5")
			}
			if kind == "bw" {
				options = append(options, "-b -n 200", "-q 8 -n 200")
			}
			if op == "send" {
				options = append(options, "-c UD -n 200", "-c UC -n 200", "-e -n 200")
			}
			for _, option := range options {
				program := fmt.Sprintf("ib_%s_%s -F %s", op, kind, option)
				onBothPaths(t, program, func(t *testing.T, flags string) {
					rows := 1
					if strings.Contains(option, "-a") {
						rows = 23
					}
					output, direct := runOnFabric(t, flags, serverAndClient(program, client, server))
					if len(resultRow.FindAllString(output, -1)) < rows || flags == "" && direct == 0 {
						t.Errorf("with %d direct messages:\n%s", direct, output)
					}
				})
			}
		}
	}
}

func TestQperf(t *testing.T) {
	tests := strings.Fields(`rc_lat rc_bw rc_bi_bw rc_rdma_write_lat rc_rdma_write_poll_lat rc_rdma_write_bw rc_rdma_read_lat
		rc_rdma_read_bw rc_compare_swap_mr rc_fetch_add_mr ver_rc_compare_swap ver_rc_fetch_add
		uc_lat uc_bw uc_bi_bw uc_rdma_write_lat uc_rdma_write_poll_lat uc_rdma_write_bw ud_lat ud_bw ud_bi_bw`)
	if testing.Short() {
		tests = tests[:2]
	}
	onBothPaths(t, "all", func(t *testing.T, flags string) {
		t.Parallel()
		output, _ := runOnFabric(t, flags, fmt.Sprintf(`verbena on node2 -- qperf -lp %d & listening %[1]d
qperf localhost -lp %[1]d -li hca0 -ri hca1 -t 1 %s quit; wait`, freePort(), strings.Join(tests, " ")))
		for _, test := range tests {
			if !regexp.MustCompile(`(?m)^` + test + `:\n +\w+ += +[1-9]`).MatchString(output) {
				t.Errorf("%s has no result:\n%s", test, output)
			}
		}
	})
}

// Debian ships rdma-core's test suite, gzipped, with python3-pyverbs.
func TestPyverbs(t *testing.T) {
	const passes = 100 // on rdma-core 44; the rest need other hardware
	// The outcomes on Linux's Soft-RoCE, where they are at hand.
	reference, _ := os.ReadFile("../../shared/data/pyverbs-rxe.tsv")
	onBothPaths(t, "suite", func(t *testing.T, flags string) {
		output, _ := runOnFabric(t, flags+" --netns", `cp -r /usr/share/doc/rdma-core/tests .; cd tests; gunzip -f ./*.gz
/usr/bin/python3 run_tests.py -v --dev hca1`)
		var passed []string
		for _, m := range regexp.MustCompile(`(?m)^\w+ \(([\w.]+)\)(?:\n.*?)? \.\.\. ok$`).FindAllStringSubmatch(output, -1) {
			passed = append(passed, m[1])
		}
		if len(passed) < passes {
			t.Errorf("%d tests passed, want %d:\n%s", len(passed), passes, output)
		}
		for line := range strings.Lines(string(reference)) {
			if name, ok := strings.CutSuffix(strings.TrimSpace(line), "\tpass"); ok && !strings.Contains(name, "roce") && !slices.Contains(passed, name) {
				t.Errorf("%s passes on Linux, and not here", name)
			}
		}
	})
}
