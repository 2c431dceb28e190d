//go:build linux

package test

import (
	"regexp"
	"strings"
	"testing"
)

func TestFailuresHaveCauses(t *testing.T) {
	output, _ := runOnFabric(t, "", `verbena why --follow >followed & scenario wrong_lids_exceed_the_retries; scenario make_every_mistake
await grep overran followed; kill $!; verbena why`)
	for mistake, cause := range map[string]string{
		"mask": "RESET to INIT needs IBV_QP_ACCESS_FLAGS", "key": "node1/hca1 has no key 0x[0-9a-f]+\n", "another adapter's key": "that is one of node1/hca0",
		"bounds": `RDMA write on QP 0x\w+ \(node1/hca0, pid \d+\) failed with REM_ACCESS_ERR: .*8 bytes past the end of MR 0x\w+ on node1/hca1`,
		"rights": "lacks IBV_ACCESS_REMOTE_READ", "PD": "is in another PD", "LID": `to LID 999.*no route to that LID \(8 times\)`,
		"QP number": "QP 0x9999.*has no such QP", "PSN": "its PSN is 1000 and the QP expects 16777200", "MTU": "do not fit the QP's MTU of 1024",
		"P_Key": "its P_Key is 0x0000", "Q_Key": "its Q_Key is 0x0*1235", "receive": "no receive is posted", "peer": "RETRY_EXC_ERR.*the QP is in state RESET",
		"link": "RETRY_EXC_ERR.*(the port is Down|no route)", "overrun": "a CQ of 1 entries on node1/hca0 overran", "use": `QP 0x\w+ still uses CQ \d+ \(EBUSY\)`,
	} {
		if !regexp.MustCompile(cause).MatchString(output) {
			t.Errorf("a wrong %s has no cause like %q", mistake, cause)
		}
	}
	if t.Failed() {
		t.Log(output)
	}
}

func TestRunSaysWhatWentWrong(t *testing.T) {
	for script, want := range map[string]string{
		"-- sh -c 'verbena fail alloc_pd; ibv_rc_pingpong'":       "create PD: a fault was set for it (ENOMEM)",
		"--strict -- scenario print_a_mixed_workload >/dev/null":  "on node1/hca1 leaked PD",
		"--strict -- scenario parents_in_use_are_busy >/dev/null": "still uses PD",
	} {
		if output, status := runScript(t, "verbena run "+script); status.ExitStatus() != 1 || !strings.Contains(output, want) {
			t.Errorf("%s gave status %#x and:\n%s", script, status, output)
		}
	}
	runOnFabric(t, "--strict", serverAndClient("ibv_rc_pingpong", client, server))
}

func TestObjectsAreListed(t *testing.T) {
	output, _ := runOnFabric(t, "", serverFunctions+`serve rping -s; rping -c -a $PEER 2>/dev/null & await 'verbena objects node2 | grep RTS'
verbena objects node2; verbena objects --json | grep -c '"command": "rping"'
verbena stat --watch --json node2/hca1 | head -1; kill -9 $!; stop; wait`)
	wantAll(t, output, `"rping" on node2/hca1`, "MR 0x", "RC, RTS, to QP", "; holds CQ", "CM ID", " 3 ", "node2/hca1/1")
}

func TestWiresharkReadsCaptures(t *testing.T) {
	output, status := runScript(t, `verbena run --netns --capture all.pcapng -- sh -ec `+quote(prelude+serverFunctions+`
verbena capture - node2/hca0 >one.pcapng 2>log & capture=$!; await grep capturing log
serve rping -s -C 3 -S 9000; rping -c -C 3 -S 9000 -a $PEER; finish; saquery >/dev/null; perfquery >/dev/null
start udaddy; await 'verbena on node2 -- rdma res show cm_id | grep LISTEN'; udaddy -s $PEER; finish
ping -c 1 -s 5000 10.56.0.2; ping -c 1 fd56:4200::2; kill $capture; wait $capture`)+` >/dev/null
tshark() { command tshark -n "$@" 2>/dev/null; }
tshark -r all.pcapng -Y _ws.malformed | sed 's/^/BAD /'
tshark -r all.pcapng -T fields -e _ws.col.Protocol -e _ws.col.Info | sed 's/[0-9]*//g' | sort -u
tshark -r - -Y 'icmp || infiniband.cm.req' -T fields -e _ws.col.Protocol <one.pcapng | sort -u | sed 's/.*/only & ./'`)
	wantAll(t, output, "SubnGet(NodeInfo)", "SubnSet(PortInfo)", "ConnectRequest", "ReadyToUse", "RC RDMA Write First", "RC RDMA Read Request",
		"RC Acknowledge", "UD Send Only", "Who has", "Echo (ping) reply", "Neighbor Solicitation", "only ICMP .")
	if status != 0 || strings.Contains(output, "BAD") || strings.Contains(output, "only InfiniBand") {
		t.Errorf("status %#x:\n%s", status, output)
	}
}
