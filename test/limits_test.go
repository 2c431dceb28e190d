//go:build linux

package test

// These tests run programs on adapters with low limits, and over links of different MTUs. The
// scenarios are in testdata/scenario/limits.c.

import (
	"strings"
	"testing"
)

// unlikeAdapters is the usual fabric, but each host's hca1 is small. So is the usual server's.
const unlikeAdapters = `
version: 1
hosts:
  - name: node1
    adapters: &adapters
      - name: hca0
      - name: hca1
        mtu: 1024
        limits:
          max_inline_data: 70
          max_sge: 4
          max_srq_sge: 3
          max_qp_wr: 200
          max_srq_wr: 100
          max_cqe: 1000
          max_qp_init_rd_atom: 4
          max_qp_rd_atom: 6
          max_qp: 7
          max_cq: 8
          max_pd: 9
          max_mr: 10
          max_srq: 11
          max_ah: 12
          max_mw: 0
          atomics: false
          on_demand_paging: false
  - {name: node2, adapters: *adapters}
switches: [{name: switch1}]
cables:
  - [node1/hca0, switch1/1]
  - [node1/hca1, switch1/2]
  - [node2/hca0, switch1/3]
  - [node2/hca1, switch1/4]
`

// smallBroadcastGroup, after unlikeAdapters, makes a broadcast group that every port can join.
const smallBroadcastGroup = `
partitions: [{name: Default, pkey: 0x7fff, full: [ALL], ipoib: true, mtu: 1024}]`

// fabricFlag returns the flag that selects the fabric of a description.
func fabricFlag(t *testing.T, description string) string {
	t.Helper()
	return " -f " + writeSharedFile(t, "limits.yaml", description)
}

func TestLowLimitsAreReported(t *testing.T) {
	output, _ := runOnFabric(t, fabricFlag(t, unlikeAdapters), "ibv_devinfo -v -d hca1")
	wantAll(t, output,
		"max_qp: 7 max_qp_wr: 200 ",
		"max_sge: 4 max_sge_rd: 4 max_cq: 8 max_cqe: 1000 max_mr: 10 max_pd: 9 max_qp_rd_atom: 6 ",
		"max_qp_init_rd_atom: 4 ",
		"atomic_cap: ATOMIC_NONE",
		"max_mw: 0 ",
		"max_ah: 12 ",
		"max_srq: 11 max_srq_wr: 100 max_srq_sge: 3 ",
		"general_odp_caps: rc_odp_caps: NO SUPPORT",
	)
	wantNone(t, output, "MEM_WINDOW")
}

func TestARunningFabricPrintsItsLimits(t *testing.T) {
	output := runScriptOK(t, `
		verbena run`+fabricFlag(t, unlikeAdapters)+` -- verbena topology --format yaml >first
		verbena run -f first -- verbena topology --format yaml | cmp first -
		cat first`)
	wantAll(t, output, "mtu: 1024 limits: max_inline_data: 70 max_sge: 4", "atomics: false")
}

func TestLowLimitsAreEnforced(t *testing.T) {
	steps := []step{
		{script: "scenario sizes_past_low_limits_are_refused"},
		{script: "verbena why", want: "not 71: that is the max_inline_data of node1/hca1"},
		{script: "scenario requests_past_low_limits_are_refused"},
		{script: "scenario objects_past_low_limits_are_refused"},
		{script: "verbena why", want: "node1/hca1 has reached its limit of 12 (max_ah)"},
		{script: "scenario features_that_are_off_are_refused"},
		{script: "verbena why", want: "node1/hca1 has no on-demand paging"},
		{script: "scenario rdma_cm_keeps_to_low_limits"},
	}
	onBothPaths(t, "verbs", func(t *testing.T, flags string) {
		flags += fabricFlag(t, unlikeAdapters)
		output, directMessages := runOnFabric(t, flags, serverFunctions+scriptOf(steps))
		wantSteps(t, steps, output)
		wantDirectPathUsed(t, flags, directMessages)
	})
}

// failingPerftest returns a script that runs a program of perftest's between the usual ends, which
// must both fail, and then prints the causes.
func failingPerftest(program string) string {
	return setFreePort() + `
		verbena on node2 -- ` + program + ` -p $port -d hca1 >/dev/null 2>&1 &
		listening $port
		must_fail ` + program + ` -p $port -d hca0 localhost
		must_fail wait $!
		verbena why`
}

// perftest turns -I off on an adapter that it does not know, so a scenario tests inline data.
func TestPerftestMeetsLowLimits(t *testing.T) {
	working := func(program string) string { return serverAndClient(program, client, server) }
	steps := []step{
		{script: working("ib_write_bw -F -n 500 -t 200"), want: "TX depth : 200"},
		{script: failingPerftest("ib_write_bw -F -t 201"), want: "max_qp_wr of node2/hca1"},
		{script: failingPerftest("ib_write_bw -F -t 8 -q 8"), want: "its limit of 7 (max_qp)"},
		{script: failingPerftest("ib_atomic_bw -F"), want: "node2/hca1 has no atomic operations"},
		// perftest lowers these two to what the adapter reports.
		{script: working("ib_read_bw -F -n 200 -o 16"), want: "Outstand reads : 6"},
		{script: working("ib_write_bw -F -n 200 -m 4096"), want: "Mtu : 1024[B]"},
	}
	output, _ := runOnFabric(t, fabricFlag(t, unlikeAdapters), scriptOf(steps))
	wantSteps(t, steps, output)
}

func TestManagersFindEachLinksMTU(t *testing.T) {
	const pathMTU = `
		path_mtu() { saquery --src-to-dst $(lid $1):$(lid $2) | grep mtu | tr -s .; }
	`
	steps := []step{
		{script: "ibv_devinfo -d hca0", want: "max_mtu: 4096 (5) active_mtu: 4096 (5)"},
		{script: "ibv_devinfo -d hca1", want: "max_mtu: 1024 (3) active_mtu: 1024 (3)"},
		{
			script: "verbena on node2 -- ibv_devinfo -d hca0",
			want:   "max_mtu: 4096 (5) active_mtu: 2048 (4)",
		},
		{
			script: "smpquery -D portinfo 0,1 2 | grep -i mtu | tr -s .",
			want:   "NeighborMTU:.1024 MtuCap:.4096",
		},
		// The codes of 1024, 2048 and 4096 are 3, 4 and 5, after the selector "exactly".
		{script: "path_mtu node1/hca0 node2/hca1", want: "mtu.0x83"},
		{script: "path_mtu node1/hca0 node2/hca0", want: "mtu.0x84"},
		{script: "path_mtu node2/hca0 node2/hca0", want: "mtu.0x85"},
		{
			script: `
				start_cm_server rping -s -C 3 -S 10000 -V
				rping -c -C 3 -S 10000 -V -I $(verbena addr node1/hca0) -a $PEER
				wait_for_server`,
			want: "server DISCONNECT EVENT",
		},
		{
			// Its path MTU is above that of the link, which a loopback does not take.
			script: `
				address=$(verbena addr node2/hca0)
				start_cm_server rping -s -C 3 -S 10000 -V
				verbena on node2 -- rping -c -C 3 -S 10000 -V -I $address -a $address
				wait_for_server`,
			want: "server DISCONNECT EVENT",
		},
	}
	script := serverFunctions + pathMTU + scriptOf(steps)
	// The link of node2/hca0 gets its MTU from the switch's end.
	description := strings.Replace(unlikeAdapters,
		"{name: switch1}", "{name: switch1, ports: [{}, {}, {mtu: 2048}, {}]}", 1)
	underBothManagers(t, fabricFlag(t, description), script, func(t *testing.T, output string) {
		wantSteps(t, steps, output)
	})
}

func TestAPathMTUAboveALinksLosesLargePackets(t *testing.T) {
	onBothPaths(t, "RC", func(t *testing.T, flags string) {
		output, _ := runOnFabric(t, flags+fabricFlag(t, unlikeAdapters), `
			scenario a_path_mtu_above_a_links_loses_large_packets
			perfquery 1 2 | grep XmitDiscards | tr -s .
			verbena why`)
		wantAll(t, output,
			"PortXmitDiscards:.8 ",
			"switch1/2 dropped it: 1025 bytes exceed the MTU of 1024 on the link to node1/hca1/1; "+
				"the sender uses an MTU of 4096",
		)
	})
}

func TestIPoIBNeedsTheMTUOfItsBroadcastGroup(t *testing.T) {
	underBothManagers(t, "--netns"+fabricFlag(t, unlikeAdapters), `
		await grep 1 /sys/class/net/ib0/carrier
		await "verbena why | grep 'ib1 of node1 has no carrier'"
		grep . /sys/class/net/ib0/mtu /sys/class/net/ib1/carrier`,
		func(t *testing.T, output string) {
			wantAll(t, output, "ib0/mtu:2044", "ib1/carrier:0")
		})

	flags := "--netns" + fabricFlag(t, unlikeAdapters+smallBroadcastGroup)
	output, _ := runOnFabric(t, flags, pingFunction+`
		ping_twice -s 5000 $(verbena addr node2/hca1)
		grep . /sys/class/net/ib[01]/mtu`)
	wantAll(t, output, "ib0/mtu:1020", "ib1/mtu:1020")
}
