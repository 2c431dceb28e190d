//go:build linux

package test

// These tests run programs on fabrics of RoCE ports. Their scenarios are in testdata/scenario/roce.c.

import (
	"fmt"
	"strings"
	"testing"
)

// runRoCESteps runs steps on a RoCE fabric, and checks what each prints. They can use serverFunctions.
func runRoCESteps(t *testing.T, flags string, steps []step) {
	t.Helper()
	output, _ := runOnFabric(t, "--roce "+flags, serverFunctions+pingFunction+scriptOf(steps))
	wantSteps(t, steps, output)
}

// rpingStep pings node2's second adapter over rdma_cm.
var rpingStep = step{want: "rdma-ping-2", script: `
	start_cm_server rping -s -V -C 3
	rping -c -V -v -C 3 -a $PEER
	wait_for_server`}

func TestRoCEPortsShowAsOnLinux(t *testing.T) {
	const (
		linkLocal = "fe80:0000:0000:0000:0056:42ff:fe00:0021 "
		ipv4      = "0000:0000:0000:0000:0000:ffff:7f01:0102 "
		ipv6      = "fd56:4200:0000:0000:0000:0000:0001:0002 "
		empty     = "0000:0000:0000:0000:0000:0000:0000:0000"
	)
	runRoCESteps(t, "", []step{
		{script: "cd /sys/class/infiniband/hca1/ports/1"},
		{script: "cat link_layer lid sm_lid state", want: "Ethernet 0x0 0x0 4: ACTIVE"},
		{script: "cat gids/[0-6]", want: linkLocal + linkLocal + ipv4 + ipv4 + ipv6 + ipv6 + empty},
		{script: "cat gid_attrs/types/[0-3]", want: "IB/RoCE v1 RoCE v2 IB/RoCE v1 RoCE v2"},
		{script: "cat gid_attrs/ndevs/3", want: "lo"},
		{script: "must_fail cat gid_attrs/types/6"},
		{script: "ibv_devinfo -v -d hca1", want: "GID[ 3]: ::ffff:127.1.1.2, RoCE v2"},
		{script: "rdma link", want: "link hca1/1 state ACTIVE physical_state LINK_UP netdev lo"},
		{script: "verbena stat node1/hca1", want: "RoCE Active"},
		{script: "echo $(ls /dev/infiniband) .", want: "rdma_cm umad0 umad1 uverbs0 uverbs1 ."},
		{script: "must_fail smpquery -D nodeinfo 0; verbena why", want: "has no QP0"},
	})
}

func TestRoCECarriesDataFromEveryGID(t *testing.T) {
	const entries = 6 // link-local, IPv4 and IPv6, each as v1 and v2
	script := "scenario roce_datagrams_can_be_answered\n"
	for index := range entries {
		script += fmt.Sprintf("GID_INDEX=%d ROUNDS=4 scenario checked_data_arrives_whole\n", index)
	}
	kinds := []string{"rc", "uc", "ud", "srq"}
	for index, kind := range kinds {
		script += serverAndClient(fmt.Sprintf("ibv_%s_pingpong -c -n 200 -g %d", kind, index), client, server)
	}
	onBothPaths(t, "all", func(t *testing.T, flags string) {
		output, directMessages := runOnFabric(t, flags+" --roce", script)
		if strings.Count(output, "200 iters in") != 2*len(kinds) {
			t.Errorf("not all ends have finished:\n%s", output)
		}
		wantNone(t, output, "invalid data")
		wantDirectPathUsed(t, flags, directMessages)
	})
}

func TestRoCEGivesTheSameResultsOnBothPaths(t *testing.T) {
	direct, directMessages := runOnFabric(t, "--roce", mixedWorkload)
	engine, _ := runOnFabric(t, "--roce --no-direct", mixedWorkload)
	wantSameResults(t, direct, engine, directMessages)
}

func TestRoCEMistakesHaveCauses(t *testing.T) {
	output, _ := runOnFabric(t, "--roce", `
		scenario roce_refuses_wrong_paths
		scenario roce_ends_must_agree
		must_fail rping -c -C 1 -a 127.1.99.1
		verbena why`)
	wantAll(t, output,
		"a path needs a GRH",
		"sgid_index 6 names an empty entry",
		"both must be IPv4, or neither",
		"the dgid is 0",
		"no Ethernet port has the address 127.1.99.1",
		"both ends must use the same version",
		"takes packets only from that address",
		"takes packets only for that address",
		"resolve 127.1.99.1: no Ethernet port has that address",
	)
}

func TestRoCEConnectsByAddress(t *testing.T) {
	runRoCESteps(t, "", []step{
		rpingStep,
		{want: "rdma-ping-2", script: `
			start_cm_server rping -s -V -C 3 -a ::
			rping -c -V -v -C 3 -a $(verbena addr -6 node2)
			wait_for_server`},
		udaddyStep,
		mckeyStep,
	})
}

func TestRoCEUnderFaults(t *testing.T) {
	file := writeSharedFile(t, "roce-spines.yaml", twoSpines)
	runRoCESteps(t, "--seed 7 -f "+file, []step{
		{script: "export ROUNDS=12"},
		{script: `
			for spine in spine1 spine2; do
				HALFWAY="verbena switch down $spine" scenario checked_data_arrives_whole
				verbena switch up $spine
			done`},
		{script: `
			for port in leaf1/3 leaf1/4; do
				HALFWAY="verbena link down $port" scenario checked_data_arrives_whole
				verbena link up $port
			done`},
		{want: "dropped a damaged packet", script: `
			verbena link impair node1/hca1 --loss 1% --corrupt 1% --reorder 1% --duplicate 1%
			scenario checked_data_arrives_whole
			verbena link impair node1/hca1 --clear
			verbena why | grep 'lost a packet'
			verbena why`},
		{want: "no links that are up lead from node1/hca0/1 to node2/hca1/1", script: `
			verbena switch down leaf2
			must_fail rping -c -C 1 -a $PEER
			verbena switch up leaf2
			verbena why`},
		{want: "node2/hca1 was removed", script: `
			verbena hca disable node2/hca1
			must_fail rping -c -C 1 -a $PEER
			verbena hca enable node2/hca1
			verbena why`},
		rpingStep,
	})
}

func TestRoCEProgramsSeeCutsAndRemovals(t *testing.T) {
	onBothPaths(t, "scenarios", func(t *testing.T, flags string) {
		runRoCESteps(t, flags, []step{
			{script: "scenario cutting_the_only_link_fails_and_then_flushes"},
			{script: "scenario unplugging_gives_fatal_and_then_eio"},
			rpingStep,
		})
	})
}

func TestRoCEUnderTheSanitizer(t *testing.T) {
	wantFailure(t, sanitized("--roce", "scenario reuse_the_buffer_of_a_datagram"), 1,
		"has succeeded", "sanitizer: buffer-changed", "post_datagram")
	output := runScriptOK(t, sanitized("--roce", "scenario reuse_buffers_when_that_is_allowed"))
	wantWords(t, output, "the command has succeeded")
}

func TestWiresharkReadsRoCE(t *testing.T) {
	traffic := prelude + serverFunctions + "scenario roce_datagrams_can_be_answered" + rpingStep.script
	output := runScriptOK(t, `
		verbena run --roce --capture all.pcapng -- sh -c `+quote(traffic)+` >/dev/null
		tshark -n -r all.pcapng -o ip.check_checksum:TRUE -T fields \
			-e frame.protocols -e udp.dstport -e _ws.col.Info -e _ws.expert.message 2>/dev/null`)
	wantAll(t, output,
		"eth:ethertype:infiniband", "eth:ethertype:ip:udp:infiniband", "eth:ethertype:ipv6:udp:infiniband",
		"4791", "ConnectRequest", "RC RDMA Read Request", "RC Acknowledge", "UD Send Only",
	)
	wantNone(t, output, "Malformed", "Bad checksum")
}

func TestAFabricOfBothLinkLayers(t *testing.T) {
	file := writeSharedFile(t, "mixed.yaml", blockFromManual(t, "roce.md", "yaml"))
	overInfiniBand := endpoint{host: "node2", args: "-d hca0"}
	steps := []step{
		{script: "cat /sys/class/infiniband/*/ports/1/link_layer", want: "InfiniBand Ethernet"},
		{script: serverAndClient("ibv_rc_pingpong -n 10 -g 0", client, overInfiniBand), want: "10 iters"},
		rpingStep,
		{want: "node2/hca1/1 is RoCE's, and node1/hca0/1 InfiniBand's", script: `
			must_fail rping -c -C 1 -I $(verbena addr node1/hca0) -a $PEER
			verbena why`},
		{want: "link_layer: ethernet", script: `
			verbena topology --format yaml >first.yaml
			verbena topology --format yaml -f first.yaml | cmp first.yaml -
			cat first.yaml`},
		{script: "must_fail verbena topology --format ibnetdiscover", want: "cannot describe RoCE adapters"},
	}
	output, _ := runOnFabric(t, "-f "+file, serverFunctions+scriptOf(steps))
	wantSteps(t, steps, output)
}

// blockFromManual returns the first block of a language on a page in docs.
func blockFromManual(t *testing.T, page, language string) string {
	t.Helper()
	for _, block := range codeBlocks("../docs/" + page) {
		if block.language == language {
			return block.text
		}
	}
	t.Fatalf("%s has no block of %s", page, language)
	return ""
}

func TestRoCEPortsFollowTheirInterfaces(t *testing.T) {
	runRoCESteps(t, "--netns", []step{
		{script: "rdma link", want: "link hca1/1 state ACTIVE physical_state LINK_UP netdev eth1"},
		{script: "cat /sys/class/infiniband/hca1/ports/1/gid_attrs/ndevs/3", want: "eth1"},
		{script: "ping_twice -s 4000 10.56.0.2; ping_twice fd56:4200::2"},
		{script: "must_fail verbena ipoib list", want: "this fabric has no IPoIB interface"},
		rpingStep,
		{script: "scenario roce_gids_follow_the_interface; verbena why", want: "has been removed"},
		{want: "active_mtu: 1024", script: `
			ip link set eth1 mtu 1500
			ibv_devinfo -d hca1`},
		rpingStep,
		{want: "PORT_DOWN", script: `
			ip link set eth1 down
			ibv_devinfo -d hca1`},
		{want: "PORT_ACTIVE", script: `
			ip link set eth1 up
			ibv_devinfo -d hca1`},
		rpingStep,
		{script: `
			verbena link down node1/hca0
			await 'ip link show eth0 | grep NO-CARRIER'
			verbena link up node1/hca0
			await ping_twice 10.56.0.2`},
		{want: "lo eth0 .", script: `
			verbena hca disable node1/hca1
			echo $(ip -br link | cut -d' ' -f1) .
			verbena hca enable node1/hca1
			await ping_twice 10.57.0.2`},
		rpingStep,
	})
}

func TestTheManualsMPILineOnRoCE(t *testing.T) {
	debianOpenMPI.compile(t, "a.out", mebibyte)
	flags, job, _ := strings.Cut(commandsFromManual(t, "connecting.md", "mpirun"), " -- ")
	flags = strings.TrimPrefix(flags, "verbena run ") + " --roce"
	output, directMessages := runOnFabric(t, flags, trafficFunctions+job+"want_traffic node1 node2 node3 node4")
	wantRanks(t, output, 4)
	wantDirectPathUsed(t, flags, directMessages)
}
