//go:build linux

package test

import "testing"

// The scenarios are in testdata/scenario/partitions.c.
func TestPartitionsAreEnforced(t *testing.T) {
	// node1/hca0 is a full member, and node1/hca1 a limited one.
	file := writeSharedFile(t, "partitions.conf", "p=0x10: 0x0256420000000011=full, 0x0256420000000021;")
	onBothPaths(t, "verbs", func(t *testing.T, flags string) {
		output, directMessages := runOnFabric(t, flags+" --partitions "+file, `
			scenario only_a_shared_key_with_a_full_member_works
			scenario revoking_a_membership_stops_traffic
			verbena partition add q 0x20 --full 0256:4200:0000:0021
			cat /sys/class/infiniband/hca1/ports/1/pkeys/[012]
			verbena partition list
			perfquery 1 2 | grep XmitConstraint
			saquery | grep -c NodeRecord
			saquery --src-to-dst 2:4
			verbena why`)
		wantAll(t, output,
			"0x7fff 0x0000 0x8020",
			"p 0x0010 false node1/hca0/1 -",
			"Errors:........8 2", // eight packets were stopped, and two nodes are visible
			"the switch enforces partitions",
			"its P_Key is 0x7fff and the QP's is 0x7fff",
		)
		wantNone(t, output, "PathRecord")
		wantDirectPathUsed(t, flags, directMessages)
	})
}

func TestBadPartitionsChangeNothing(t *testing.T) {
	const mustFail = "must_fail verbena partition "
	steps := []step{
		{script: "verbena partition list >before"},
		{script: mustFail + "add a 0", want: "is not a P_Key"},
		{script: mustFail + "add a 0x10 --full node9", want: "the choices are node1, node2"},
		{script: mustFail + "add a 0x7fff", want: `already the partition "Default"`},
		{script: mustFail + "remove a", want: "the partitions are Default"},
		{script: mustFail + "drop a", want: "one of add, remove, list"},
		{script: "verbena partition list | cmp before -"},
		{script: "verbena ipoib list || :", want: "start it with --netns"},
	}
	output, _ := runOnFabric(t, "", scriptOf(steps))
	wantSteps(t, steps, output)

	file := writeSharedFile(t, "bad.conf", "\na=1:ALL=ful1;")
	wantFailure(t, "verbena run --partitions "+file+" -- echo ran", 125, "bad.conf:2:")
}

// receiveStream is a Python program that copies one TCP connection on port 7000 to its output.
const receiveStream = `
import shutil, socket, sys
connection, _ = socket.create_server(("", 7000)).accept()
shutil.copyfileobj(connection.makefile("rb"), sys.stdout.buffer)`

// exerciseIPoIB is a script that carries pings and checked TCP streams over parent and child
// interfaces, in both modes. A stream has $long_size bytes if its address matches the pattern in
// $long_to, and otherwise 16 MiB.
var exerciseIPoIB = pingFunction + `
	for n in 1 2; do
		verbena on node$n -- sh -ec "
			echo 0x8010 >/sys/class/net/ib1/create_child
			ip addr add 10.1.0.$n/24 dev ib1.8010
			ip addr add fd01::$n/64 dev ib1.8010
			ip link set ib1.8010 up"
	done
	await '! verbena ipoib list | grep false' # every interface has carrier

	verbena on node2 -- iperf3 -s >/dev/null 2>&1 &
	iperf=$!
	await 'verbena on node2 -- ss -ltn | grep 5201'

	# print_data SIZE prints the same random data each time.
	head -c 16M /dev/urandom >block
	print_data() {
		for i in $(seq $(($(numfmt --from=iec $1) >> 24))); do cat block; done
	}

	# check_stream ADDRESS
	check_stream() {
		case $1 in
		$long_to) size=$long_size ;;
		*) size=16M ;;
		esac
		verbena on node2 -- ` + python(receiveStream) + ` | cksum >received &
		await 'verbena on node2 -- ss -ltn | grep 7000'
		print_data $size | bash -c "cat >/dev/tcp/$1/7000"
		wait $!
		print_data $size | cksum | cmp received -
	}

	ipv4='10.56.0.2 10.57.0.2 10.1.0.2'
	ipv6='fd56:4200::2 fd56:4200:0:1::2 fd01::2 fe80::256:4200:0:31%ib0'
	for mode in datagram connected; do
		for host in node1 node2; do
			verbena on $host -- sh -ec "for f in /sys/class/net/ib*/mode; do echo $mode >\$f; done"
		done
		for to in $ipv4 $ipv6; do
			ping_twice $to
			ping_twice -s 65000 $to
		done
		for to in $ipv4; do
			await iperf3 -c $to -n 4M
			check_stream $to
		done
		cat /sys/class/net/ib1.8010/mode /sys/class/net/ib1.8010/mtu
	done
	kill $iperf

	hostname
	verbena on node2 -- hostname
	cd /sys/class/net/ib1.8010
	cat pkey type address
	ls /sys/class/infiniband/hca1/device/net
	cd /
	echo 0x8010 >/sys/class/net/ib1/delete_child
	echo $(ls /sys/class/net) .
`

func TestIPoIB(t *testing.T) {
	// longStreams chooses the addresses that get a long stream.
	longStreams := func(pattern string) string {
		if longTestsWanted() {
			pattern = "*"
		}
		size := "1G"
		if testing.Short() {
			size = "16M"
		}
		return "long_size=" + size + " long_to=" + quote(pattern)
	}
	check := func(t *testing.T, output string) {
		wantAll(t, output,
			"datagram 2044",
			"connected 65520 node1 node2 0x8010 32 80:00:00:",
			":fe:80:00:00:00:00:00:00:02:56:42:00:00:00:00:21 ib1 ib1.8010 ib0 ib1 lo .",
		)
	}
	conf := writeSharedFile(t, "ipoib.conf", "Default=0x7fff,ipoib:ALL=full; p=0x10,ipoib:ALL=full;")

	t.Run("built-in", func(t *testing.T) {
		output, _ := runOnFabric(t, "--netns --partitions "+conf, longStreams("10.1.0.2")+exerciseIPoIB)
		check(t, output)
	})
	t.Run("opensm", func(t *testing.T) {
		output, _ := runOnFabric(t, "--netns --sm none", openSMFunctions+`
			start_opensm sm node1 hca0 -P `+conf+`
			await_subnet_up sm
			`+longStreams("none")+exerciseIPoIB+`
			stop_opensm $sm`)
		check(t, output)
	})
}

func TestTenantsReachOnlyTheirServer(t *testing.T) {
	file := writeSharedFile(t, "tenants.yaml", readFile("../examples/tenants.yaml"))
	output, _ := runOnFabric(t, "--netns --host red1 -f "+file, pingFunction+`
		for host in server blue1; do
			verbena on $host -- rping -s -P &
			servers="$servers $!"
			await "verbena on $host -- rdma res show cm_id | grep LISTEN"
		done

		# Both tenants reach the server.
		ping_twice -s 9000 10.1.0.1
		await verbena on blue1 -- ping -c 1 -W 0.1 -s 9000 10.1.0.1
		rping -c -v -C 1 -a 10.1.0.1

		# They do not reach each other, until one becomes a full member.
		must_fail ping_twice -W 0.3 10.1.0.3
		must_fail ping_twice -W 0.3 10.56.0.3
		must_fail rping -c -C 1 -a 10.1.0.3
		verbena partition add storage 0x10 --full blue1
		await ping_twice 10.1.0.3

		verbena ipoib remove red1 0x10
		verbena ipoib add red1 0x10 --address 10.1.0.9/24
		ping_twice 10.1.0.1
		verbena ipoib list red1
		kill -9 $servers
		wait`)
	wantAll(t, output,
		"rdma-ping-0",
		"RDMA_CM_EVENT_ADDR_ERROR",
		"red1/hca0/1 ib0.8010 0x8010 datagram true 10.1.0.9/24",
	)
}

func TestLibrariesOverIPoIB(t *testing.T) {
	const libfabricPingpong = `
		start_server fi_pingpong -p verbs -e $endpoint_type -I 10 -S 4096 -c
		await 'verbena on node2 -- ss -ltn | grep 47592'
		fi_pingpong -p verbs -e $endpoint_type -I 10 -S 4096 -c 10.56.0.2
		wait_for_server`
	steps := []step{
		{want: "4k 10 =10", script: "endpoint_type=msg" + libfabricPingpong},
		{want: "4k 10 =10", script: "endpoint_type=rdm" + libfabricPingpong},
		{want: "PASSED", script: `
			start_server stdbuf -oL dtest -P hca1-1-cma -B 10
			await "grep 'waiting for client' server.log"
			dtest -P hca1-1-cma -B 10 -h $PEER | grep PASSED
			wait_for_server`},
		{want: "custom 100", script: `
			start_cm_server rstream -b $PEER -C 10 -S 100
			rstream -s $PEER -C 10 -S 100
			wait_for_server`},
		{want: "Final: 100", script: `
			for transports in rc_verbs,ud_verbs tcp; do
				start_server env UCX_TLS=$transports ucx_perftest
				await 'verbena on node2 -- ss -ltn | grep 13337'
				UCX_TLS=$transports ucx_perftest $PEER -t tag_lat -n 100 -w 10
				wait_for_server
			done`},
	}
	if !roceAll() { // the datagrams of rsockets need a path without a GRH
		steps = append(steps, step{want: "custom 100", script: `
			start_server udpong -b $PEER -C 10 -S 100
			await 'verbena on node2 -- ss -lun | grep 7174'
			udpong -s $PEER -C 10 -S 100
			kill_server`})
	}
	output, _ := runOnFabric(t, "--netns", serverFunctions+scriptOf(steps))
	wantSteps(t, steps, output)
}

func TestTheManualsPartitionExample(t *testing.T) {
	output, _ := runOnFabric(t, "--netns", commandsFromManual(t, "ipoib.md", "ping"))
	wantAll(t, output, "1 received")
}
