//go:build linux

package test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// serverFunctions has the addresses of both ends, and `serve COMMAND`, which starts a
// server on node2 and waits until it listens. `finish` waits for it to end.
const serverFunctions = `export PEER=$(verbena addr node2/hca1) OWN=$(verbena addr node1/hca1)
start() { verbena on node2 -- "$@" >server.log 2>&1 & server=$!; }
serve() { start "$@"; await 'verbena on node2 -- rdma res show cm_id | grep LISTEN'; }
finish() { wait $server || { cat server.log; exit 1; }; cat server.log; }
stop() { kill -9 $server; wait $server 2>/dev/null || :; }
`

// step is a script, and what it prints.
type step struct{ script, want string }

// joinSteps joins steps, and returns a function that checks their output.
func joinSteps(steps []step) (string, func(*testing.T, string)) {
	var all strings.Builder
	for _, s := range steps {
		all.WriteString(s.script + "\necho @@\n")
	}
	return all.String(), func(t *testing.T, output string) {
		for i, part := range strings.Split(output, "@@")[:len(steps)] {
			wantAll(t, part, steps[i].want)
		}
	}
}

func TestRDMACMPrograms(t *testing.T) {
	text, check := joinSteps([]step{
		{"serve rping -s -V -C 3; rping -c -V -v -C 3 -a $PEER; finish", "rdma-ping-2"},
		{"serve rping -s -V -C 3 -a ::; rping -c -V -v -C 3 -a $(verbena addr -6 node2); finish", "rdma-ping-2"},
		{"rping -s -V -C 3 -a 127.0.0.1 & await 'rdma res show cm_id | grep LISTEN'; rping -c -V -v -C 3 -a localhost; wait $!", "rdma-ping-2"},
		{"serve ucmatose -m -c 4; ucmatose -m -c 4 -s $PEER -b $OWN; finish", "return status 0"},
		{"start ucmatose -f gid -P ib -b fe80::256:4200:0:41; await \"verbena on node2 -- rdma res | grep 'cm_id 1'\"; ucmatose -f gid -P ib -s fe80::256:4200:0:41; finish", "return status 0"},
		{"serve udaddy; udaddy -s $PEER; finish", "return status 0"},
		{"start stdbuf -oL mckey -m 239.1.1.1 -b $PEER; await grep receiving server.log; mckey -s -m 239.1.1.1 -b $OWN; finish", "receiving data transfers data transfers complete"},
		{"serve rdma_server; rdma_client -s $PEER; finish", "rdma_client: end 0"},
		{"serve rstream -I 10 -C 10 -S 100000 -T v; rstream -I 10 -C 10 -S 100000 -T v -s $PEER; finish", "custom 97k 10 10"},
		{"head -c 3000000 /dev/urandom >in; serve rcopy; rcopy in $PEER:out; stop; cmp in out", "3000000 bytes"},
		{"serve cmtime; cmtime -c 100 -s $PEER; stop", "disconnect :"},
		{"serve ib_read_bw -R -F -n 100 -d hca1; ib_read_bw -R -F -n 100 $PEER; finish", "65536 100"},
		{fmt.Sprintf("start qperf -lp %d; listening %[1]d; qperf $PEER -lp %[1]d -cm1 -t 1 rc_bw quit; finish", freePort()), "rc_bw: bw ="},
		{`job="fio --name=x --ioengine=rdma --port=8998 --bs=64k --size=8m"; serve $job --rw=read; $job --rw=write --hostname=$PEER --verb=write; finish`, "io=8192KiB"},
	})
	underBothManagers(t, "", serverFunctions+text, check)
}

// Case 2: one listener accepts on every adapter at once. The clients connect in turn and are
// then held, since rping 44 loses a request that comes before it has taken up the last.
func TestEveryAdapterAcceptsAtOnce(t *testing.T) {
	onBothPaths(t, "rping", func(t *testing.T, flags string) {
		output, _ := runOnFabric(t, flags+" --hcas 3", serverFunctions+`serve rping -s -P -V
for from in 0 1 2; do for to in 0 1 2; do
	stdbuf -oL rping -c -V -v -C 500 -I $(verbena addr node1/hca$from) -a $(verbena addr node2/hca$to) >client$from$to & all="$all $!"
	await grep rdma-ping-0 client$from$to; kill -STOP $! 2>/dev/null || :
done; done
kill -CONT $all 2>/dev/null || :; for p in $all; do wait $p; done; stop; cat client* | grep -c rdma-ping-499`)
		wantAll(t, output, "9")
	})
}

func TestConnectionScenarios(t *testing.T) {
	text, check := joinSteps([]step{
		{"scenario cm_fails_as_linux_does; verbena why", "was rejected: nobody listens there"},
		{"scenario cm_destroying_a_connected_qp_ends_its_connection_once; scenario cm_a_killed_peer_disconnects", ""},
		{"scenario cm_event_reads_yield_restart_and_cancel", ""},
		{`footprint >before; serve scenario cm_serve; COUNT=1000 AT_ONCE=1000 scenario cm_cycle
for delay in 1 2 3 4 5 6 7 8 9; do COUNT=99999 AT_ONCE=3 timeout -s KILL 0.0${delay}5 scenario cm_cycle || :; done
await 'verbena on node2 -- rdma res show hca1 | grep "qp 2 cm_id 1"'; stop; footprint | cmp before -`, "cycles a second"},
	})
	output, _ := runOnFabric(t, "", serverFunctions+footprintFunction+text)
	check(t, output)
}

// uDAPL's programs exit with 0 whatever happens.
func TestUDAPL(t *testing.T) {
	var steps []step
	for way, peer := range map[string]string{"scm": "localhost", "ucm": "$PEER", "cma": "$PEER"} {
		add := func(server, ready, client, end, want string) {
			text := fmt.Sprintf("start stdbuf -oL %s; await \"grep -i '%s' server.log\"; %s; %s", server, ready, client, end)
			steps = append(steps, step{strings.NewReplacer("THERE", "hca1-1-"+way, "HERE", "hca0-1-"+way, "PEER_", peer).Replace(text), want})
		}
		add("dtest -P THERE -B 10", "waiting for client", "dtest -P HERE -B 10 -h PEER_ | grep PASSED", "finish", "PASSED")
		// dtestcm takes it that all connections are up before the first ends, and scm's sockets keep no such order.
		count := map[bool]string{false: "20", true: "1"}[way == "scm"]
		add("dtestcm -P THERE -c "+count, "waiting for client", "dtestcm -P HERE -h PEER_ -c "+count+" | grep Num="+count, "finish", "TOTAL")
		if way == "ucm" {
			const lidAndQP = `$(sed -n 's/.*(QPN)=\(0x[0-9a-f]*\), port(LID)=\(0x[0-9a-f]*\).*/-q \1 -l \2/p' server.log)`
			add("dtestsrq -v -P THERE", "Accepting", "dtestsrq -P HERE "+lidAndQP+" | grep 'Test Complete'", "finish", "Test Complete")
			continue // dapltest knows only IP addresses
		}
		add("dtestsrq -P THERE", "Accepting", "dtestsrq -P HERE -h PEER_ | grep 'Test Complete'", "finish", "Test Complete")
		add("dapltest -T S -D THERE", "Point Ready", "dapltest -T T -s PEER_ -D HERE -i 100 -V client SR 256 server RW 4096 server SR 256", "stop", "Total RDMA Write : 0.40 MB")
	}
	text, check := joinSteps(steps)
	output, _ := runOnFabric(t, "", serverFunctions+text)
	if check(t, output); strings.Contains(output, "ERR") || strings.Contains(output, "FAILED") {
		t.Error(output)
	}
}

// Case 7.
func TestUCX(t *testing.T) {
	steps := []step{{"ucx_info -d | grep -c 'Transport: \\(rc\\|ud\\)_verbs'", "4"}}
	for _, transports := range []string{"rc_verbs,ud_verbs", "ud_verbs"} {
		steps = append(steps, step{fmt.Sprintf(`export UCX_TLS=%s; start ucx_perftest -p %d; listening %[2]d
ucx_perftest $PEER -p %[2]d -t tag_bw -s 65536 -n 200 -w 10; finish`, transports, freePort()), "Final: 200"})
	}
	text, check := joinSteps(steps)
	output, _ := runOnFabric(t, "", serverFunctions+text)
	check(t, output)
}

func TestMPI(t *testing.T) {
	if output, err := exec.Command("mpicc", "-Wall", "-Werror", "testdata/mpi.c", "-o", binDir+"/mpi").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	output, _ := runOnFabric(t, "--hosts 4 --hcas 1", `export OMPI_MCA_oob_tcp_if_include=lo
`+commandsFromManual(t, "connecting.md", "mpirun")+`
for host in 1 2 3 4; do [ $(verbena on node$host -- cat /sys/class/infiniband/hca0/ports/1/counters/port_xmit_data) -gt 750000 ]; done`)
	wantAll(t, output, "rank 0 of 4 is right", "rank 1 of 4 is right", "rank 2 of 4 is right", "rank 3 of 4 is right")
}

func TestRecipes(t *testing.T) {
	for word, want := range map[string]string{"rping": "rdma-ping-2", "dtest": "PASSED", "ucx_perftest": "Final:"} {
		output, _ := runOnFabric(t, "", commandsFromManual(t, "connecting.md", word))
		wantAll(t, output, want)
	}
}
