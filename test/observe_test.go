//go:build linux

package test

import (
	"regexp"
	"testing"
)

// The mistakes are made in testdata/scenario/mistakes.c.
func TestFailuresHaveCauses(t *testing.T) {
	output, _ := runOnFabric(t, "", `
		verbena why --follow >followed &
		scenario wrong_lids_exceed_the_retries
		scenario make_every_mistake
		await grep overran followed
		kill $!
		verbena why`)
	for mistake, cause := range map[string]string{
		"a missing attribute":   "RESET to INIT needs IBV_QP_ACCESS_FLAGS",
		"a wrong key":           `node1/hca1 has no key 0x[0-9a-f]+\n`,
		"another adapter's key": "that is one of node1/hca0",
		"a write out of bounds": `RDMA write on QP 0x\w+ \(node1/hca0, pid \d+\) failed with ` +
			`REM_ACCESS_ERR: .*8 bytes past the end of MR 0x\w+ on node1/hca1`,
		"a missing access right":   "lacks IBV_ACCESS_REMOTE_READ",
		"a wrong PD":               "is in another PD",
		"a wrong LID":              `to LID 999.*no route to that LID \(8 times\)`,
		"a wrong QP number":        "QP 0x9999.*has no such QP",
		"a wrong PSN":              "its PSN is 1000 and the QP expects 16777200",
		"a wrong MTU":              "do not fit the QP's MTU of 1024",
		"a wrong P_Key":            "its P_Key is 0x0000",
		"a wrong Q_Key":            "its Q_Key is 0x0*1235",
		"a missing receive":        "no receive is posted",
		"a peer that is not ready": "RETRY_EXC_ERR.*the QP is in state RESET",
		"a link that is down":      "RETRY_EXC_ERR.*(the port is Down|no route)",
		"a CQ that is too small":   "a CQ of 1 entries on node1/hca0 overran",
		"destroying a CQ in use":   `QP 0x\w+ still uses CQ \d+ \(EBUSY\)`,
	} {
		if !regexp.MustCompile(cause).MatchString(output) {
			t.Errorf("%s has no cause like %q", mistake, cause)
		}
	}
	if t.Failed() {
		t.Log(output)
	}
}

func TestRunSaysWhatWentWrong(t *testing.T) {
	wantFailure(t, "verbena run -- sh -c 'verbena fail alloc_pd; ibv_rc_pingpong'",
		1, "create PD: a fault was set for it (ENOMEM)")
	wantFailure(t, "verbena run --strict -- scenario print_a_mixed_workload >/dev/null",
		1, "on node1/hca1 leaked PD")
	wantFailure(t, "verbena run --strict -- scenario parents_in_use_are_busy >/dev/null",
		1, "still uses PD")
	runOnFabric(t, "--strict", serverAndClient("ibv_rc_pingpong", client, server))
}

func TestObjectsAreListed(t *testing.T) {
	output, _ := runOnFabric(t, "", serverFunctions+`
		start_cm_server rping -s
		rping -c -a $PEER 2>/dev/null &
		await 'verbena objects node2 | grep RTS'
		verbena objects node2
		verbena objects --json | grep -c '"command": "rping"'
		verbena stat --watch --json node2/hca1 | head -1
		kill -9 $!
		kill_server
		wait`)
	const entriesInJSON = " 3 "
	wantAll(t, output,
		`"rping" on node2/hca1`, "MR 0x", "RC, RTS, to QP", "; holds CQ", "CM ID",
		entriesInJSON, "node2/hca1/1")
}

func TestWiresharkReadsCaptures(t *testing.T) {
	// The rdma_cm traffic goes to node2/hca1, so the capture of node2/hca0 should have only pings.
	const traffic = prelude + serverFunctions + `
		verbena capture - node2/hca0 >one.pcapng 2>log &
		capture=$!
		await grep capturing log

		start_cm_server rping -s -C 3 -S 9000
		rping -c -C 3 -S 9000 -a $PEER
		wait_for_server
		saquery >/dev/null
		perfquery >/dev/null
		start_cm_server udaddy
		udaddy -s $PEER
		wait_for_server
		ping -c 1 -s 5000 10.56.0.2
		ping -c 1 fd56:4200::2

		kill $capture
		wait $capture`
	output := runScriptOK(t, `
		verbena run --netns --capture all.pcapng -- sh -ec `+quote(traffic)+` >/dev/null

		decode() { tshark -n "$@" 2>/dev/null; }
		decode -r all.pcapng -Y _ws.malformed | sed 's/^/BAD /'
		decode -r all.pcapng -T fields -e _ws.col.Protocol -e _ws.col.Info |
			sed 's/[0-9]*//g' | sort -u
		decode -r - -Y 'icmp || infiniband.cm.req' -T fields -e _ws.col.Protocol <one.pcapng |
			sort -u | sed 's/.*/only & ./'`)
	wantAll(t, output,
		"SubnGet(NodeInfo)", "SubnSet(PortInfo)",
		"ConnectRequest", "ReadyToUse",
		"RC RDMA Write First", "RC RDMA Read Request", "RC Acknowledge", "UD Send Only",
		"Who has", "Echo (ping) reply", "Neighbor Solicitation",
		"only ICMP .",
	)
	wantNone(t, output, "BAD", "only InfiniBand")
}
