//go:build linux

package test

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestPartitionsAreEnforced(t *testing.T) {
	file := writeSharedFile(t, "partitions.conf", "p=0x10: 0x0256420000000011=full, 0x0256420000000021;")
	onBothPaths(t, "verbs", func(t *testing.T, flags string) {
		output, direct := runOnFabric(t, flags+" --partitions "+file, `scenario only_a_shared_key_with_a_full_member_works
scenario revoking_a_membership_stops_traffic
verbena partition add q 0x20 --full 0256:4200:0000:0021; cat /sys/class/infiniband/hca1/ports/1/pkeys/[012]
verbena partition list; perfquery 1 2 | grep XmitConstraint; saquery | grep -c NodeRecord; saquery --src-to-dst 2:4; verbena why`)
		wantAll(t, output, "0x7fff 0x0000 0x8020", "p 0x0010 false node1/hca0/1 -", "Errors:........8 2", "the switch enforces partitions", "its P_Key is 0x7fff and the QP's is 0x7fff")
		if flags == "" && direct == 0 || strings.Contains(output, "PathRecord") {
			t.Errorf("with %d direct messages:\n%s", direct, output)
		}
	})
}

func TestBadPartitionsChangeNothing(t *testing.T) {
	output, _ := runOnFabric(t, "", `verbena partition list >before
for args in 'add a 0' 'add a 0x10 --full node9' 'add a 0x7fff' 'remove a' 'drop a'; do if verbena partition $args; then exit 1; fi; done
verbena partition list | cmp before -; verbena ipoib list || :`)
	wantAll(t, output, "is not a P_Key", "the choices are node1, node2", `already the partition "Default"`, "the partitions are Default", "one of add, remove, list", "start it with --netns")
	if output, status := runScript(t, "verbena run --partitions "+writeSharedFile(t, "bad.conf", "\na=1:ALL=ful1;")+" -- echo ran"); status.ExitStatus() != 125 || !strings.Contains(output, "bad.conf:2:") {
		t.Error(output)
	}
}

const pingFunction = `once() { command ping -q -c 1 -W 2 "$@" | grep ' 0% packet loss'; }
ping() { once "$@" >/dev/null && once "$@"; }
`

func TestIPoIB(t *testing.T) {
	size := map[bool]string{false: "1G", true: "16M"}[testing.Short()]
	text := pingFunction + `for n in 1 2; do verbena on node$n -- sh -ec "echo 0x8010 >/sys/class/net/ib1/create_child
	ip addr add 10.1.0.$n/24 dev ib1.8010; ip addr add fd01::$n/64 dev ib1.8010; ip link set ib1.8010 up"; done
await '! verbena ipoib list | grep false'
verbena on node2 -- iperf3 -s >/dev/null 2>&1 & iperf=$!; await 'verbena on node2 -- ss -ltn | grep 5201'
head -c 16M /dev/urandom >block
receive='import socket, shutil, sys; shutil.copyfileobj(socket.create_server(("", 7000)).accept()[0].makefile("rb"), sys.stdout.buffer)'
data() { for i in $(seq $(($(numfmt --from=iec $1) >> 24))); do cat block; done; }
for mode in datagram connected; do
	for n in 1 2; do verbena on node$n -- sh -ec "for f in /sys/class/net/ib*/mode; do echo $mode >\$f; done"; done
	for to in 10.56.0.2 10.57.0.2 10.1.0.2 fd56:4200::2 fd56:4200:0:1::2 fd01::2 fe80::256:4200:0:31%ib0; do ping $to; ping -s 65000 $to; done
	for to in 10.56.0.2 10.57.0.2 10.1.0.2; do
		await iperf3 -c $to -n 4M
		[ $to = $LONG ] && size=` + size + ` || size=16M
		verbena on node2 -- /usr/bin/python3 -c "$receive" | cksum >got & await 'verbena on node2 -- ss -ltn | grep 7000'
		data $size | bash -c "cat >/dev/tcp/$to/7000"; wait $!
		data $size | cksum | cmp got -
	done
	cat /sys/class/net/ib1.8010/mode /sys/class/net/ib1.8010/mtu
done
kill $iperf; hostname; verbena on node2 -- hostname; cd /sys/class/net/ib1.8010; cat pkey type address; ls /sys/class/infiniband/hca1/device/net
cd /; echo 0x8010 >/sys/class/net/ib1/delete_child; echo $(ls /sys/class/net) .
`
	conf := writeSharedFile(t, "ipoib.conf", "Default=0x7fff,ipoib:ALL=full; p=0x10,ipoib:ALL=full;")
	for name, c := range map[string][2]string{
		"built-in": {"--partitions " + conf, "LONG=10.1.0.2\n" + text},
		"opensm":   {"--sm none", openSMFunctions + "LONG=none; start_opensm sm node1 hca0 -P " + conf + "; up sm\n" + text + "end_opensm $sm"},
	} {
		if longTestsWanted() {
			c[1] = strings.ReplaceAll(c[1], "[ $to = $LONG ]", "true")
		}
		t.Run(name, func(t *testing.T) {
			output, _ := runOnFabric(t, "--netns "+c[0], c[1])
			wantAll(t, output, "datagram 2044", "connected 65520 node1 node2 0x8010 32 80:00:00:", ":fe:80:00:00:00:00:00:00:02:56:42:00:00:00:00:21 ib1 ib1.8010 ib0 ib1 lo .")
		})
	}
}

func TestTenantsReachOnlyTheirServer(t *testing.T) {
	file := writeSharedFile(t, "tenants.yaml", string(must(os.ReadFile("../examples/tenants.yaml"))))
	output, _ := runOnFabric(t, "--netns --host red1 -f "+file, pingFunction+`for host in server blue1; do verbena on $host -- rping -s -P & all="$all $!"
	await "verbena on $host -- rdma res show cm_id | grep LISTEN"; done
ping -s 9000 10.1.0.1; await verbena on blue1 -- ping -c 1 -W 0.1 -s 9000 10.1.0.1; rping -c -v -C 1 -a 10.1.0.1
for attempt in 'ping -W 0.3 10.1.0.3' 'ping -W 0.3 10.56.0.3' 'rping -c -C 1 -a 10.1.0.3'; do if $attempt; then exit 1; fi; done
verbena partition add storage 0x10 --full blue1; await ping 10.1.0.3
verbena ipoib remove red1 0x10; verbena ipoib add red1 0x10 --address 10.1.0.9/24; ping 10.1.0.1; verbena ipoib list red1; kill -9 $all; wait`)
	wantAll(t, output, "rdma-ping-0", "RDMA_CM_EVENT_ADDR_ERROR", "red1/hca0/1 ib0.8010 0x8010 datagram true 10.1.0.9/24")
}

func TestLibrariesOverIPoIB(t *testing.T) {
	var steps []step
	for _, kind := range []string{"msg", "rdm"} {
		steps = append(steps, step{fmt.Sprintf(`start fi_pingpong -p verbs -e %s -I 10 -S 4096 -c; await 'verbena on node2 -- ss -ltn | grep 47592'
fi_pingpong -p verbs -e %[1]s -I 10 -S 4096 -c 10.56.0.2; finish`, kind), "4k 10 =10"})
	}
	text, check := joinSteps(append(steps,
		step{`start stdbuf -oL dtest -P hca1-1-cma -B 10; await "grep 'waiting for client' server.log"; dtest -P hca1-1-cma -B 10 -h $PEER | grep PASSED; finish`, "PASSED"},
		step{`start udpong -b $PEER -C 10 -S 100; await 'verbena on node2 -- ss -lun | grep 7174'; udpong -s $PEER -C 10 -S 100; stop`, "custom 100"},
	))
	output, _ := runOnFabric(t, "--netns", serverFunctions+text)
	check(t, output)
}

func TestPartitionRecipe(t *testing.T) {
	output, _ := runOnFabric(t, "--netns", commandsFromManual(t, "partitions.md", "ping"))
	wantAll(t, output, "1 received")
}
