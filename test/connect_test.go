//go:build linux

package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// librdmacmExamples run each of librdmacm's example programs as a server and as its client.
var librdmacmExamples = []step{
	{want: "rdma-ping-2", script: `
		start_cm_server rping -s -V -C 3
		rping -c -V -v -C 3 -a $PEER
		wait_for_server`},
	{want: "rdma-ping-2", script: `
		start_cm_server rping -s -V -C 3 -a ::
		rping -c -V -v -C 3 -a $(verbena addr -6 node2)
		wait_for_server`},
	{want: "rdma-ping-2", script: `
		rping -s -V -C 3 -a 127.0.0.1 &
		await 'rdma res show cm_id | grep LISTEN'
		rping -c -V -v -C 3 -a localhost
		wait $!`},
	{want: "return status 0", script: `
		start_cm_server ucmatose -m -c 4
		ucmatose -m -c 4 -s $PEER -b $OWN
		wait_for_server`},
	udaddyStep,
	mckeyStep,
	{want: "rdma_client: end 0", script: `
		start_cm_server rdma_server
		rdma_client -s $PEER
		wait_for_server`},
	{want: "custom 97k 10 10", script: `
		start_cm_server rstream -I 10 -C 10 -S 100000 -T v
		rstream -I 10 -C 10 -S 100000 -T v -s $PEER
		wait_for_server`},
	{want: "3000000 bytes", script: `
		head -c 3000000 /dev/urandom >in
		start_cm_server rcopy
		rcopy in $PEER:out
		kill_server
		cmp in out`},
	{want: "disconnect :", script: `
		start_cm_server cmtime
		cmtime -c 100 -s $PEER
		kill_server`},
}

// connectByGID uses InfiniBand's own address family.
var connectByGID = step{want: "return status 0", script: `
	start_server ucmatose -f gid -P ib -b fe80::256:4200:0:41
	await "verbena on node2 -- rdma res | grep 'cm_id 1'"
	ucmatose -f gid -P ib -s fe80::256:4200:0:41
	wait_for_server`}

// benchmarksOverRDMACM run the benchmarks that can connect with rdma_cm. qperf listens on $port.
var benchmarksOverRDMACM = []step{
	{want: "65536 100", script: `
		start_cm_server ib_read_bw -R -F -n 100 -d hca1
		ib_read_bw -R -F -n 100 $PEER
		wait_for_server`},
	{want: "rc_bw: bw =", script: `
		start_server qperf -lp $port
		listening $port
		qperf $PEER -lp $port -cm1 -t 1 rc_bw quit
		wait_for_server`},
	{want: "io=8192KiB", script: `
		job="fio --name=x --ioengine=rdma --port=8998 --bs=64k --size=8m"
		start_cm_server $job --rw=read
		$job --rw=write --hostname=$PEER --verb=write
		wait_for_server`},
}

func TestRDMACMPrograms(t *testing.T) {
	steps := slices.Concat(librdmacmExamples, benchmarksOverRDMACM)
	if !roceAll() {
		steps = append(steps, connectByGID)
	}
	script := serverFunctions + setFreePort() + scriptOf(steps)
	underBothManagers(t, "", script, func(t *testing.T, output string) {
		wantSteps(t, steps, output)
	})
}

func TestRping(t *testing.T) {
	onBothPaths(t, "100 pings", func(t *testing.T, flags string) {
		output, directMessages := runOnFabric(t, flags, serverFunctions+`
			start_cm_server rping -s -V -C 100 -a $PEER
			rping -c -V -v -C 100 -a $PEER
			wait_for_server`)
		wantAll(t, output, "rdma-ping-99:")
		wantDirectPathUsed(t, flags, directMessages)
	})
}

// One listener accepts connections on every adapter at once. The clients connect in turn, and each
// is stopped until all have connected. That is because the rping of rdma-core 44 loses a request
// that arrives before it has picked up the previous one.
func TestEveryAdapterAcceptsAtOnce(t *testing.T) {
	onBothPaths(t, "rping", func(t *testing.T, flags string) {
		output, _ := runOnFabric(t, flags+" --hcas 3", serverFunctions+`
			start_cm_server rping -s -P -V
			for from in 0 1 2; do
				for to in 0 1 2; do
					stdbuf -oL rping -c -V -v -C 500 -I $(verbena addr node1/hca$from) \
						-a $(verbena addr node2/hca$to) >client$from$to &
					clients="$clients $!"
					await grep rdma-ping-0 client$from$to
					kill -STOP $! 2>/dev/null || :
				done
			done
			kill -CONT $clients 2>/dev/null || :
			for pid in $clients; do wait $pid; done
			kill_server
			cat client* | grep -c rdma-ping-499`)
		wantAll(t, output, "9")
	})
}

// The scenarios are in testdata/scenario/cm.c.
func TestConnectionScenarios(t *testing.T) {
	steps := []step{
		{want: "was rejected: nobody listens there", script: `
			scenario cm_fails_as_linux_does
			verbena why`},
		{script: "scenario cm_destroying_a_connected_qp_ends_its_connection_once"},
		{script: "scenario cm_a_killed_peer_disconnects"},
		{script: "scenario cm_event_reads_yield_restart_and_cancel"},
		{want: "cycles a second", script: `
			footprint >before
			own_qps=$(verbena on node2 -- rdma res show qp link hca1 | wc -l)
			start_cm_server scenario cm_serve
			COUNT=1000 AT_ONCE=1000 scenario cm_cycle

			# Clients that are killed at various moments must leave nothing at the server.
			for delay in 1 2 3 4 5 6 7 8 9; do
				COUNT=99999 AT_ONCE=3 timeout -s KILL 0.0${delay}5 scenario cm_cycle || :
			done
			await 'verbena on node2 -- rdma res show hca1 | grep "qp $own_qps cm_id 1"'
			kill_server
			footprint | cmp before -`},
	}
	output, _ := runOnFabric(t, "", serverFunctions+footprintFunction+scriptOf(steps))
	wantSteps(t, steps, output)
}

// udaddyStep exchanges datagrams with node2's second adapter.
var udaddyStep = step{want: "return status 0", script: `
	start_cm_server udaddy
	udaddy -s $PEER
	wait_for_server`}

// mckeyStep sends to a multicast group that node2 has joined.
var mckeyStep = step{want: "receiving data transfers data transfers complete", script: `
	start_server stdbuf -oL mckey -m 239.1.1.1 -b $PEER
	await grep receiving server.log
	mckey -s -m 239.1.1.1 -b $OWN
	wait_for_server`}

// udaplSteps run uDAPL's test programs with one provider, which finds the server at peer.
func udaplSteps(provider, peer string) []step {
	// dtestcm assumes that all its connections are up before the first one ends. The sockets of
	// the scm provider do not keep that order.
	connections := 20
	if provider == "scm" {
		connections = 1
	}
	setVariables := fmt.Sprintf("client_port=hca0-1-%s server_port=hca1-1-%s peer=%s count=%d",
		provider, provider, peer, connections)
	steps := []step{
		{script: setVariables},
		{want: "PASSED", script: `
			start_dapl_server 'waiting for client' dtest -P $server_port -B 10
			dtest -P $client_port -B 10 -h $peer | grep PASSED
			wait_for_server`},
		{want: "TOTAL", script: `
			start_dapl_server 'waiting for client' dtestcm -P $server_port -c $count
			dtestcm -P $client_port -h $peer -c $count | grep Num=$count
			wait_for_server`},
	}
	if provider == "ucm" {
		// Here dtestsrq needs the server's QP number and LID. dapltest knows only IP addresses.
		return append(steps, step{want: "Test Complete", script: `
			start_dapl_server Accepting dtestsrq -v -P $server_port
			qp_and_lid=$(sed -n \
				's/.*(QPN)=\(0x[0-9a-f]*\), port(LID)=\(0x[0-9a-f]*\).*/-q \1 -l \2/p' server.log)
			dtestsrq -P $client_port $qp_and_lid | grep 'Test Complete'
			wait_for_server`})
	}
	return append(steps,
		step{want: "Test Complete", script: `
			start_dapl_server Accepting dtestsrq -P $server_port
			dtestsrq -P $client_port -h $peer | grep 'Test Complete'
			wait_for_server`},
		step{want: "Total RDMA Write : 0.40 MB", script: `
			start_dapl_server 'Point Ready' dapltest -T S -D $server_port
			dapltest -T T -s $peer -D $client_port -i 100 -V \
				client SR 256 server RW 4096 server SR 256
			kill_server`},
	)
}

// uDAPL's programs exit with 0 whatever happens, so only their output tells.
func TestUDAPL(t *testing.T) {
	const functions = serverFunctions + `
		# start_dapl_server TEXT COMMAND... waits until the server has printed the text.
		start_dapl_server() {
			ready=$1
			shift
			start_server stdbuf -oL "$@"
			await "grep -i '$ready' server.log"
		}
	`
	steps := slices.Concat(udaplSteps("scm", "localhost"), udaplSteps("cma", "$PEER"))
	if !roceAll() { // this provider's addresses are LIDs
		steps = append(steps, udaplSteps("ucm", "$PEER")...)
	}
	output, _ := runOnFabric(t, "", functions+scriptOf(steps))
	wantSteps(t, steps, output)
	wantNone(t, output, "ERR", "FAILED")
}

func TestUCX(t *testing.T) {
	steps := []step{{want: "4", script: `ucx_info -d | grep -c 'Transport: \(rc\|ud\)_verbs'`}}
	for _, transports := range []string{"rc_verbs,ud_verbs", "ud_verbs"} {
		steps = append(steps, step{want: "Final: 200", script: setFreePort() + `
			export UCX_TLS=` + transports + `
			start_server ucx_perftest -p $port
			listening $port
			ucx_perftest $PEER -p $port -t tag_bw -s 65536 -n 200 -w 10
			wait_for_server`})
	}
	steps = append(steps, step{want: "Final: 300", script: setFreePort() + `
		export UCX_TLS=rc_verbs,ud_verbs
		start_server ucx_perftest -p $port
		listening $port
		ucx_perftest $PEER -p $port -t tag_lat -n 300 -w 10 -E sleep
		wait_for_server`})
	output, _ := runOnFabric(t, "", serverFunctions+scriptOf(steps))
	wantSteps(t, steps, output)
}

func TestUCXUsesTheFabricBetweenHosts(t *testing.T) {
	example := commandsFromManual(t, "connecting.md", "ucx_perftest")
	byHand := "export UCX_TLS=rc_verbs,ud_verbs\n" +
		strings.Replace(example, "ucx_perftest node2", "ucx_perftest localhost", 1)
	for _, script := range []string{example, byHand} {
		output, _ := runOnFabric(t, "", trafficFunctions+script+"[ $(($(sent node1) + $(sent node2))) -gt 60000000 ]")
		wantAll(t, output, "Final:")
	}
}

func TestTheManualsConnectionExamples(t *testing.T) {
	for program, want := range map[string]string{
		"rping": "rdma-ping-2",
		"dtest": "PASSED",
	} {
		output, _ := runOnFabric(t, "", commandsFromManual(t, "connecting.md", program))
		wantAll(t, output, want)
	}
}
