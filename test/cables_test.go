//go:build linux

package test

// This file finds faulty cables with the stock diagnostics.

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// portsWithErrors returns, from ibqueryerrors' output, each port's node and number with the names
// of the counters that it reports.
func portsWithErrors(output string) (ports []string) {
	heading := regexp.MustCompile(`^Errors for .*"(.*)"`)
	port := regexp.MustCompile(`GUID \w+ port (\d+):`)
	counter := regexp.MustCompile(`\[(\w+) ==`)
	var node string
	for line := range strings.Lines(output) {
		if match := heading.FindStringSubmatch(line); match != nil {
			node = match[1]
		} else if match := port.FindStringSubmatch(line); match != nil {
			found := node + "/" + match[1] + ":"
			for _, name := range counter.FindAllStringSubmatch(line, -1) {
				found += " " + name[1]
			}
			ports = append(ports, found)
		}
	}
	slices.Sort(ports)
	return ports
}

func TestIbqueryerrorsFindsEachFaultAtItsEnds(t *testing.T) {
	skipOnRoCE(t, "has no performance agents")
	const (
		damaged = ": SymbolErrorCounter PortRcvErrors"
		flapped = ": LinkErrorRecoveryCounter LinkDownedCounter"
		// query sends up to three packets from node1/hca0 to node2/hca0.
		query = "must_fail perfquery -t 10 $(lid node2/hca0)"
	)
	cases := []struct {
		impairment, traffic string
		want                []string
	}{
		{
			"node2/hca1 --loss 1%", serverAndClient("ib_write_bw -F -b -n 50 -u 10", client, server),
			[]string{"node2 hca1/1" + damaged, "switch1/4" + damaged},
		},
		{"node2/hca0 --loss 100%", query, []string{"node2 hca0/1" + damaged}},
		{
			"node1/hca0 --corrupt 100%", query,
			[]string{"node2 hca0/1: PortRcvRemotePhysicalErrors", "switch1/1" + damaged},
		},
		{"node2/hca0 --overrun 100%", query, []string{"node2 hca0/1: PortRcvErrors"}},
		{
			"node2/hca0 --ber 1e-7", ":",
			[]string{"node2 hca0/1: SymbolErrorCounter", "switch1/3: SymbolErrorCounter"},
		},
		{
			"node2/hca0 --flap 100ms/1h", "await 'verbena stat node2/hca0 | grep Down'",
			[]string{"node2 hca0/1" + flapped, "switch1/3" + flapped},
		},
		{"node2/hca0 --duplicate 100% --reorder 50%", "perfquery $(lid node2/hca0)", nil},
	}
	var steps []step
	for _, c := range cases {
		steps = append(steps, step{script: "verbena link impair " + c.impairment + "\n" + c.traffic + `
			verbena link impair switch1 --clear
			ibqueryerrors --clear-errors || :`})
	}
	output, _ := runOnFabric(t, "--seed 1", openSMFunctions+scriptOf(steps))
	for i, part := range outputsOf(t, steps, output) {
		if got := portsWithErrors(part); !slices.Equal(got, cases[i].want) {
			t.Errorf("%s gives %q, want %q:\n%s", cases[i].impairment, got, cases[i].want, part)
		}
	}
}

func TestIblinkinfoFindsADegradedLink(t *testing.T) {
	skipOnRoCE(t, "has no subnet management")
	steps := []step{
		{script: "verbena link impair switch1/3 --width 1x --speed QDR"},
		{script: `await 'saquery -p --src-to-dst $(lid node1/hca0):$(lid node2/hca0) | grep "rate.*0x83"'`},
		{script: "await 'verbena stat node2/hca0 | grep Active'"},
		{script: "iblinkinfo | grep -c 'Could be'", want: "2"},
		{script: "iblinkinfo", want: `( 1X 10.0 Gbps Active/ LinkUp)==>`},
		{script: "iblinkinfo", want: `"node2 hca0" (Could be 4X Could be 25.78125 Gbps)`},
		{script: "verbena on node2 -- cat /sys/class/infiniband/hca0/ports/1/rate", want: "10 Gb/sec (1X QDR)"},
		{script: "must_fail verbena link impair switch1/3 --speed NDR", want: "does not support the speed NDR"},
		{script: "verbena link impair switch1/3 --clear"},
		{script: "iblinkinfo | must_fail grep 'Could be'"},
	}
	underBothManagers(t, "", scriptOf(steps), func(t *testing.T, output string) { wantSteps(t, steps, output) })
}

func TestOpenSMLogsTheTrapsOfThresholds(t *testing.T) {
	skipOnRoCE(t, "has no subnet manager")
	output, _ := runOnFabric(t, "--sm none", openSMFunctions+`
		start_opensm sm node1 hca0
		await_subnet_up sm
		echo "the switch has LID $(lid switch1), and the adapter $(lid node2/hca1)"

		verbena link impair node2/hca0 --loss 100%
		await 'verbena on node2 -- smpquery -t 1 -D nodeinfo 0,1; grep num:129 sm/log'
		verbena link impair node2/hca1 --overrun 100%
		await 'perfquery -t 1 $(lid node2/hca1); grep num:130 sm/log'
		await grep num:131 sm/log
		verbena link impair node2 --clear
		grep 'Generic Notice' sm/log
		ibqueryerrors || :
		stop_opensm $sm`)
	lids := regexp.MustCompile(`has LID (\d+), and the adapter (\d+)`).FindStringSubmatch(output)
	if lids == nil {
		t.Fatal(output)
	}
	wantAll(t, output,
		"(Local Link integrity threshold reached) Producer:2 (Switch) from LID:"+lids[1]+" Port 3",
		"(Excessive Buffer Overrun Threshold reached) Producer:1 (Channel Adapter) from LID:"+lids[2]+" Port 1",
		"(Flow Control Update watchdog timer expired) Producer:2 (Switch) from LID:"+lids[1]+" Port 3",
		"[LocalLinkIntegrityErrors ==", "[ExcessiveBufferOverrunErrors ==")
}

// nonzeroFunction defines `nonzero ARGUMENT...`, which prints the counters above 0 that perfquery
// shows of port 5 of the switch, where there is no traffic.
const nonzeroFunction = `
nonzero() {
	perfquery "$@" 1 5 >counters
	echo "<" $(grep -v '^#\|Select\|\.0$' counters | sed 's/:\.*/=/') ">"
}
`

func TestPerfqueryShowsAndResetsTheDetails(t *testing.T) {
	skipOnRoCE(t, "has no performance agents")
	const (
		received = "PortLocalPhysicalErrors=1 PortMalformedPktErrors=2 PortBufferOverrunErrors=3 " +
			"PortDLIDMappingErrors=4 PortVLMappingErrors=5 PortLoopingErrors=6"
		discarded = "PortInactiveDiscards=7 PortNeighborMTUDiscards=8 PortSwLifetimeLimitDiscards=9 " +
			"PortSwHOQLifetimeLimitDiscards=10"
	)
	steps := []step{
		{script: "for set in " + received + " " + discarded + ` PortRcvErrors=11; do
			verbena counter set switch1/5 ${set%=*} ${set#*=}
		done`},
		{script: "nonzero -E", want: "< " + received + " >"},
		{script: "nonzero -D", want: "< " + discarded + " >"},
		{script: "perfquery -E -R 1 5 0x2d; nonzero -E", want: "< PortMalformedPktErrors=2 PortVLMappingErrors=5 >"},
		{script: "nonzero -D -r", want: "< " + discarded + " >"},
		{script: "nonzero -D", want: "< >"},
		{script: "nonzero", want: "< PortRcvErrors=11 >"},
		{script: "perfquery -R 1 5; nonzero -E", want: "< PortMalformedPktErrors=2 PortVLMappingErrors=5 >"},
		{script: "must_fail perfquery -t 10 99"},
		{script: `perfquery -E 1 1 | grep 'Errors:\.*[1-3]$'`, want: "PortDLIDMappingErrors"},
	}
	output, _ := runOnFabric(t, "", nonzeroFunction+scriptOf(steps))
	wantSteps(t, steps, output)
}

func TestCountersSaturate(t *testing.T) {
	skipOnRoCE(t, "has no performance agents")
	steps := []step{
		{script: `for name in symbol_error link_downed local_link_integrity_errors port_xmit_data; do
			verbena counter set switch1/5,node1/hca1 $name 5000000000
		done`},
		{
			script: "nonzero",
			want: "< SymbolErrorCounter=65535 LinkDownedCounter=255 LocalLinkIntegrityErrors=15 " +
				"PortXmitData=4294967295 >",
		},
		{script: "nonzero -x", want: "< PortXmitData=5000000000 SymbolErrorCounter=5000000000"},
		{
			script: `(cd /sys/class/infiniband/hca1/ports/1/counters
				cat symbol_error link_downed local_link_integrity_errors port_xmit_data)`,
			want: "65535 255 15 5000000000",
		},
		{script: "perfquery -R 1 5; nonzero", want: "< >"},
		{
			script: "verbena counter set node1/hca0 PortXmitData max; perfquery -x 1 5; perfquery -x | tr -d .",
			want:   "PortXmitData:18446744073709551615",
		},
	}
	output, _ := runOnFabric(t, "", nonzeroFunction+scriptOf(steps))
	wantSteps(t, steps, output)
}

func TestTheListedCommandsUndoAndRepeatTheFaults(t *testing.T) {
	output, _ := runOnFabric(t, "-f "+writeSharedFile(t, "spines.yaml", twoSpines), `
		listed() { verbena faults --json | sed -n "s/^ *\"$1\": \"\(.*\)\",*$/\1/p"; }
		verbena hca disable node2/hca1
		verbena switch down spine2
		verbena link down spine1/2
		verbena link impair leaf1/2 --delay 5us --rate '1 Gb/s' --width 1 --flap 1h
		verbena fail ibv_reg_mr --nth all --on 'node[1-2]'
		verbena fail completion --status REM_OP_ERR
		verbena faults | tee before
		listed command >again
		listed undo_command | sh -e
		verbena faults
		verbena faults --json
		sh -e again
		verbena faults | cmp before -`)
	wantAll(t, output,
		"verbena hca disable node2/hca1 verbena hca enable node2/hca1",
		"verbena switch down spine2 verbena switch up spine2",
		"verbena link down leaf2/3 verbena link up leaf2/3",
		"verbena link impair node2/hca0/1 --delay 5us --flap 1h0m0s/1s --rate 1Gb/s --width 1x",
		"verbena fail reg_mr --nth all --on 'node[1-2]' verbena fail --clear --on 'node[1-2]'",
		"verbena fail completion --status REM_OP_ERR verbena fail --clear",
		"no fault is in force", `"faults": []`)
}
