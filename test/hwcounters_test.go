//go:build linux

package test

import (
	"os"
	"regexp"
	"testing"
)

// hwCounterFunction defines `hw_counter HOST ADAPTER NAME`.
const hwCounterFunction = `
hw_counter() { verbena on $1 -- cat /sys/class/infiniband/$2/ports/1/hw_counters/$3; }
`

func TestHardwareCountersCountRequests(t *testing.T) {
	onBothPaths(t, "perftest", func(t *testing.T, flags string) {
		output, directMessages := runOnFabric(t, flags, hwCounterFunction+
			serverAndClient("ib_write_bw -F -n 300", client, server)+
			serverAndClient("ib_read_bw -F -n 200", client, server)+
			serverAndClient("ib_atomic_bw -F -n 100", client, server)+`
			verbena on node2 -- rdma statistic show link hca1/1
			echo sysfs $(hw_counter node2 hca1 rx_read_requests) $(hw_counter node1 hca0 rx_read_requests) .
			verbena hca disable node2/hca1
			verbena hca enable node2/hca1
			echo afresh $(hw_counter node2 hca1 rx_read_requests) .`)
		wantAll(t, output, "rx_write_requests 300 rx_read_requests 200 rx_atomic_requests 100 out_of_buffer 0",
			"sysfs 200 0 .", "afresh 0 .")
		wantDirectPathUsed(t, flags, directMessages)
	})
}

// Debian 12's node exporter reads the ports' counters. A newer one also reads hw_counters.
func TestMonitoringSeesALossyLink(t *testing.T) {
	exporter := "prometheus-node-exporter"
	raised := []string{"symbol_error_total", "port_errors_received_total"}
	if newer := os.Getenv("VERBENA_TEST_NODE_EXPORTER"); newer != "" {
		exporter = newer
		raised = append(raised, "out_of_sequence_packets_received_total", "rx_write_requests_total")
	}
	output, _ := runOnFabric(t, "--seed 1", hwCounterFunction+"verbena link impair node2/hca1 --loss 2%\n"+
		serverAndClient("ib_write_bw -F -n 50 -s 16384 -u 10", client, server)+setFreePort()+`
		verbena on node2 -- `+exporter+` --collector.disable-defaults --collector.infiniband \
			--web.listen-address 127.0.0.1:$port 2>/dev/null &
		listening $port
		busybox wget -qO- http://127.0.0.1:$port/metrics | grep ^node_infiniband
		kill $!
		[ $(hw_counter node2 hca1 rx_write_requests) = 50 ]
		[ $(hw_counter node2 hca1 out_of_sequence) -gt 0 ]
		[ $(hw_counter node1 hca0 packet_seq_err) -gt 0 ]
		[ $(hw_counter node1 hca0 req_cqe_error) = 0 ]`)
	for _, metric := range raised {
		if !regexp.MustCompile(metric + `{device="hca1",port="1"} [1-9]`).MatchString(output) {
			t.Errorf("%s has not risen:\n%s", metric, output)
		}
		wantAll(t, output, metric+`{device="hca0",port="1"} 0`)
	}
}

func TestRDMAStatistic(t *testing.T) {
	const lifespan = "/sys/class/infiniband/hca0/ports/1/hw_counters/lifespan"
	steps := []step{
		{script: "rdma -j statistic show", want: `"ifname":"hca1","port":1,"rx_write_requests":0`},
		{script: "rdma statistic qp mode", want: "link hca0/1 mode qp auto off"},
		{script: "rdma statistic qp show"},
		{script: "rdma statistic mode supported"},
		{script: "must_fail rdma statistic qp set link hca0/1 auto type on", want: "not supported"},
		{script: "must_fail rdma statistic show mr", want: "not supported"},
		{script: "echo 500 >" + lifespan},
		{script: "must_fail sh -c 'echo 10001 >" + lifespan + "'"},
		{script: "cat " + lifespan, want: "500"},
	}
	output, _ := runOnFabric(t, "--netns", scriptOf(steps))
	wantSteps(t, steps, output)
}

func TestSettingAHardwareCounter(t *testing.T) {
	steps := []step{
		{script: "verbena counter set node1 out_of_buffer max"},
		{script: "rdma statistic show link hca1/1", want: "out_of_buffer 4294967295 out_of_sequence 0"},
		{script: "must_fail verbena counter set node1 out_of_buffer 4294967296", want: "from 0 to 4294967295"},
		{script: "must_fail verbena counter set switch1/1 out_of_buffer 1", want: "only adapters have"},
		{script: "verbena hca disable node2/hca1"},
		{script: "must_fail verbena counter set node2 out_of_buffer 1", want: "node2/hca1 has been removed"},
	}
	output, _ := runOnFabric(t, "", scriptOf(steps))
	wantSteps(t, steps, output)
}
