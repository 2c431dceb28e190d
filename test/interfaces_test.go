//go:build linux

package test

// This file tests what programs see of IPoIB interfaces, and how they change them.

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	// gidOfIB0 ends the link address of node1's ib0, and of its children.
	gidOfIB0       = ":fe:80:00:00:00:00:00:00:02:56:42:00:00:00:00:11"
	broadcastOfIB0 = "00:ff:ff:ff:ff:12:40:1b:ff:ff:00:00:00:00:00:00:ff:ff:ff:ff"
)

// runStepsWithAndWithoutLibrary runs steps with --netns. Programs without the preloaded library
// reach Verbena in another way, as static ones do.
func runStepsWithAndWithoutLibrary(t *testing.T, steps []step) {
	for name, setUp := range map[string]string{"preloaded": "", "plain": "unset LD_PRELOAD\n"} {
		t.Run(name, func(t *testing.T) {
			output, _ := runOnFabric(t, "--netns", pingFunction+setUp+scriptOf(steps))
			wantSteps(t, steps, output)
		})
	}
}

// The scenarios are in testdata/scenario/interfaces.c.
func TestInterfacesShowAsInfiniBand(t *testing.T) {
	const awaitCarrier = "await 'ip link show ib0 | grep LOWER_UP'\n"
	runStepsWithAndWithoutLibrary(t, []step{
		{script: awaitCarrier + "ip link show ib0", want: "ib0: <BROADCAST,MULTICAST,UP,LOWER_UP> mtu 2044"},
		{script: "ip addr show ib0", want: gidOfIB0 + " brd " + broadcastOfIB0 + " inet 10.56.0.1/16"},
		{script: `ip link show ib0 | grep "link/infiniband $(cat /sys/class/net/ib0/address) "`},
		{script: "ip -d link show ib0", want: "ipoib pkey 0xffff mode datagram umcast 0000"},
		{script: "ip -j link show ib0", want: `"link_type":"infiniband"`},
		{script: "ip -6 addr show ib0", want: "ib0: <BROADCAST,MULTICAST,UP,LOWER_UP>"},
		{script: "ip -br link show type ipoib | cut -d' ' -f1", want: "ib0 ib1"},
		{script: "verbena on node2 -- ip link show ib0", want: "02:56:42:00:00:00:00:31 brd"},
		{script: "scenario libc_shows_infiniband"},
		{script: "scenario route_netlink_peeks_and_truncates"},
		{script: "scenario route_netlink_waits_as_on_linux"},
		{script: "[ -z \"$LD_PRELOAD\" ] || scenario signals_do_not_fail_the_listing_of_interfaces"},
	})
}

func TestIPMakesChangesAndDeletesChildren(t *testing.T) {
	runStepsWithAndWithoutLibrary(t, []step{
		{script: `
			ip monitor link >events &
			monitor=$!
			await 'ip link set lo alias "$(date +%N)" && grep lo: events'

			verbena partition add blue 0x10 --ipoib --full node1,node2
			ip link add link ib0 name blue mtu 9000 up type ipoib pkey 0x10 mode connected
			ip addr add 10.1.0.1/24 dev blue
			verbena on node2 -- sh -ec '
				echo 0x8010 >/sys/class/net/ib0/create_child
				ip addr add 10.1.0.2/24 dev ib0.8010
				ip link set ib0.8010 up'
			await ping_twice 10.1.0.2
			ip link show blue`,
			want: "blue@ib0: <BROADCAST,MULTICAST,UP,LOWER_UP> mtu 9000"},
		{script: "ip -d link show blue", want: "ipoib pkey 0x8010 mode connected umcast 0000"},
		{script: "verbena on node2 -- ip link show ib0.8010", want: "ib0.8010@ib0:"},
		{script: "verbena ipoib list node1", want: "blue 0x8010 connected true 10.1.0.1/24"},
		{script: "ip link set blue type ipoib mode datagram umcast 1"},
		{script: "ip -d link show blue", want: "mode datagram umcast 0001"},
		{script: "cat /sys/class/net/blue/mode /sys/class/net/blue/mtu", want: "datagram 2044"},
		{script: "ip link add link ib1 type ipoib; ip -d link show ipoib0", want: "ipoib pkey 0xffff"},

		{script: "ping_twice 10.1.0.2; ip neigh show dev blue", want: ":00:00:00:00:31 REACHABLE"},
		{script: `
			ip link add near type veth peer name far
			ip neigh add 10.2.0.2 lladdr 02:00:00:00:00:01 dev near nud stale
			ip -4 neigh | cut -d' ' -f1`,
			want: "10.1.0.2 10.2.0.2"},
		{script: "ip neigh flush all; ip neigh | must_fail grep .; ping_twice 10.1.0.2"},

		{script: "ip link del blue; ip link del ib0"},
		{script: "ip -br link show type ipoib | cut -d' ' -f1", want: "ib0 ib1 ipoib0@ib1"},
		{script: "verbena hca disable node1/hca1; await grep \"'Deleted.* ib1:'\" events; kill $monitor; wait"},
		{script: "grep -A1 'Deleted.*blue@ib0' events", want: "link/infiniband"},
		{script: "grep -A1 'Deleted.* ib1:' events", want: "link/infiniband"},
	})
}

func TestBadRequestsOnInterfacesChangeNothing(t *testing.T) {
	const (
		add          = "must_fail ip link add "
		unprivileged = "must_fail " + withoutCapabilities + "ip link "
	)
	runStepsWithAndWithoutLibrary(t, []step{
		{script: "ip link add link ib0 name child type ipoib pkey 1; ip -o link | cut -d: -f2 >before"},
		{script: add + "name x type ipoib", want: "Invalid argument"},
		{script: add + "link lo name x type ipoib", want: "No such device"},
		{script: add + "link child name x type ipoib", want: "Invalid argument"},
		{script: add + "link ib0 name x type ipoib pkey 0x8000", want: "Invalid argument"},
		{script: add + "link ib0 name x:y type ipoib", want: "Invalid argument"},
		{script: add + "link ib0 name x mtu 1 type ipoib", want: "Invalid argument"},
		{script: add + "link ib0 name lo type ipoib", want: "File exists"},
		{script: add + "link ib0 name x netns $$ type ipoib", want: "Operation not supported"},
		{script: "must_fail ip link set lo type ipoib mode connected", want: "Operation not supported"},

		{script: unprivileged + "add link ib0 name x type ipoib", want: "Operation not permitted"},
		{script: unprivileged + "set child type ipoib mode connected", want: "Operation not permitted"},
		{script: unprivileged + "del child", want: "Operation not permitted"},
		{script: "must_fail unshare -r ip link del child", want: "Operation not permitted"},
		{script: withoutCapabilities + "scenario route_netlink_keeps_to_the_senders_privilege"},
		{script: withoutCapabilities + "ip -d link show child", want: "ipoib pkey 0x8001 mode datagram"},

		{script: "ip -o link | cut -d: -f2 | cmp before -"},
		{script: "verbena why", want: "a child needs a parent"},
		{script: "verbena why", want: "needs CAP_NET_ADMIN"},
	})
}

func TestOtherLinksAndNamespacesAreLeftAlone(t *testing.T) {
	runStepsWithAndWithoutLibrary(t, []step{
		{script: "ip tuntap add own mode tun; ip -d link show own", want: "link/none"},
		{script: "ip link add br0 type bridge; ip link show br0", want: "link/ether"},
		// Here the TUN device has the index that ib0 has outside.
		{script: "unshare --net sh -c 'ip tuntap add t mode tun; ip link show t'", want: "2: t: <POINTOPOINT,"},
		{script: "must_fail unshare --net ip link add link lo name x type ipoib"},
	})
}

func TestWithoutPidfdGetfdInterfacesShowAsTUNDevices(t *testing.T) {
	const script = "ip link; " + withoutLibrary + "ip link; rdma dev; ping -c 1 10.56.0.2; verbena why"
	output := runScriptOK(t, withFailingSyscall(unix.SYS_PIDFD_GETFD, unix.EPERM)+
		"verbena run --netns -- sh -ec "+quote(script))
	wantAll(t, output, "link/ether", "hca1: node_type ca", "1 received", "pidfd_getfd is forbidden")
}

func TestALongDumpReachesAStaticProgram(t *testing.T) {
	build := exec.CommandContext(t.Context(), "go", "build", "-o", binDir+"/interfaces", "./testdata/interfaces")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	steps := []step{
		{script: `
			for n in $(seq 20); do
				echo link add link ib0 name child$n type ipoib pkey $n
				echo link add near$n type veth peer name far$n
			done | ip -batch -
			interfaces >found
			grep ib0 found`,
			want: gidOfIB0 + " [10.56.0.1/16"},
		{script: "grep -c 'child.* broadcast|multicast 00:.*" + gidOfIB0 + "' found; wc -l <found", want: "20 63"},
		{script: "ip link | grep -c link/infiniband; ip link | grep -c link/ether", want: "22 40"},
	}
	output, _ := runOnFabric(t, "--netns", scriptOf(steps))
	wantSteps(t, steps, output)
}

func TestRefusedWritesToSysfsFail(t *testing.T) {
	const writeByPython = `import os; os.write(os.open("mode", os.O_WRONLY), b"fast")`
	steps := []step{
		{script: "cd /sys/class/net/ib0; must_fail sh -c 'echo fast >mode'"},
		{script: "must_fail bash -c 'echo 0x8000 >create_child'", want: "write error: Invalid argument"},
		{script: "must_fail /bin/echo 0x8022 >delete_child", want: "write error: No such device"},
		{script: "echo junk | must_fail tee create_child", want: "create_child: Invalid argument"},
		{script: "must_fail " + python(writeByPython), want: "[Errno 22]"},
		{script: "bash -c 'echo connected >mode'; echo 0x22 | tee create_child; cat mode", want: "connected"},
		{script: "cd /; ip link show ib0.8022", want: "ib0.8022@ib0"},
	}
	output, _ := runOnFabric(t, "--netns", scriptOf(steps))
	wantSteps(t, steps, output)
}

func TestTheManualsRecipeForIBACM(t *testing.T) {
	blocks := codeBlocks("../docs/ipoib.md")
	recipe := blocks[slices.IndexFunc(blocks, func(b codeBlock) bool { return strings.Contains(b.text, "ibacm") })]
	start, stop, _ := strings.Cut(recipe.text, "\nkill ")
	output, _ := runOnFabric(t, "--netns", start+`
		with_acm node1 scenario getaddrinfo_has_a_route_to_node2
		kill `+stop)
	wantAll(t, output, "dgid: fe80::256:4200:0:31", "SA verification: success", "route to fe80::256:4200:0:31")
}
