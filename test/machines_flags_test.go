//go:build linux

package test

// These tests combine --interface with other flags, and with itself, on the machines of machines_test.go.

import "testing"

// withFlags returns a script after which `on`, and so the other machineFunctions, give Verbena more
// flags. In these, $machine is the machine's name.
func withFlags(flags string) string {
	return `on() { machine=$1; shift; at $machine verbena run --interface eth0 ` + flags + ` -- "$@"; }` + "\n"
}

// secondNetwork joins m1 and m2 by a cable between their eth1, which have only 2001:db8:1::N.
const secondNetwork = `
	ip link add eth1 netns $(cat m1.pid) type veth peer name eth1 netns $(cat m2.pid)
	for n in 1 2; do
		at m$n ip addr add 2001:db8:1::$n/64 dev eth1 nodad
		at m$n ip link set eth1 up
	done
	for n in 1 2; do await "at m$n ip link show eth1 | grep 'state UP'"; done
`

func TestCapturesBetweenMachines(t *testing.T) {
	const decode = `tshark -n -r m1.pcapng -o ip.check_checksum:TRUE -T fields \
		-e ip.src -e ip.dst -e ipv6.src -e ipv6.dst -e _ws.col.Info -e _ws.expert.message 2>/dev/null`
	for name, addresses := range map[string]struct{ client, server string }{
		"IPv4": {"192.0.2.1", "192.0.2.2"},
		"IPv6": {"2001:db8::1", "2001:db8::2"},
	} {
		t.Run(name, func(t *testing.T) {
			ping := "-V -C 2 -S 10000 -a " + addresses.server
			output := runOnMachines(t, 2, withFlags("--capture $machine.pcapng")+
				"both_cm 'rping -s "+ping+"' 'rping -c "+ping+"'\n"+decode)
			sent := addresses.client + " " + addresses.server
			received := addresses.server + " " + addresses.client
			wantAll(t, singleSpaced(output),
				sent+" CM: ConnectRequest", received+" CM: ConnectReply",
				received+" RC RDMA Read Request", sent+" RC RDMA Read Response Middle",
				received+" RC RDMA Write First", received+" RC RDMA Write Middle", received+" RC RDMA Write Last",
				sent+" RC Acknowledge")
			wantNone(t, output, "Malformed", "Bad checksum")
		})
	}
}

// A report would make its command fail.
func TestTheSanitizerPassesStockProgramsBetweenMachines(t *testing.T) {
	runMachineSteps(t, 2, []step{
		{script: withFlags("--sanitize")},
		{script: "both ibv_rc_pingpong -g 3 -n 20 -s 100000", want: "20 iters"},
		{script: "both ibv_ud_pingpong -g 5 -n 20", want: "20 iters"},
		{script: "both ib_read_bw -F -n 50 -s 200000", want: "BW average"},
		{script: "both_cm 'rping -s -V -C 3' 'rping -c -V -v -C 3 -a 192.0.2.2'", want: "rdma-ping-2"},
	})
}

func TestTheSanitizerReportsOnInterfaces(t *testing.T) {
	output := runOnMachines(t, 2, secondNetwork+withFlags("--interface eth1 --sanitize")+`
		at m1 ip addr add 198.51.100.1/24 dev eth1 # the scenario sends from hca0 to hca1, by IPv4
		must_fail on m1 sh -c 'scenario reuse_the_buffer_of_a_datagram && echo it has succeeded'`)
	wantAll(t, output, "it has succeeded", "sanitizer: buffer-changed", "post_datagram")
}

func TestTwoInterfacesOnEachMachine(t *testing.T) {
	runMachineSteps(t, 2, []step{
		{script: secondNetwork + withFlags("--interface eth1")},
		{script: "on m1 cat /sys/class/infiniband/hca1/ports/1/gid_attrs/ndevs/3", want: "eth1"},
		{script: "both ibv_rc_pingpong -d hca0 -g 3 -c -n 20", want: "GID ::ffff:192.0.2.2"},
		{script: "both_cm 'rping -s -V -C 3' 'rping -c -V -v -C 3 -a 192.0.2.2'", want: "rdma-ping-2"},
		// Without m2 on the first network, only the second can carry RoCE.
		{script: "ip link set to2 nomaster; at m1 ip route add 192.0.2.2 via inet6 2001:db8:1::2 dev eth1"},
		{script: "at m2 ip route add 192.0.2.1 via inet6 2001:db8:1::1 dev eth1"},
		{script: "both ibv_rc_pingpong -d hca1 -g 3 -c -n 20 -s 100000", want: "GID 2001:db8:1::2"},
		{script: "both ibv_rc_pingpong -d hca1 -g 1 -c -n 20", want: "GID fe80::"},
		{script: "both_cm 'rping -s -V -C 3 -a ::' 'rping -c -V -v -C 3 -a 2001:db8:1::2'", want: "rdma-ping-2"},
	})
}
