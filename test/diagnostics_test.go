//go:build linux

package test

import (
	"os"
	"regexp"
	"slices"
	"testing"
)

// diagnostics run in order on a fat tree of 20 hosts, where $near and $far are the LIDs of the first
// and the last adapter, and $leaf is that of the first switch. Each want is a regular expression
// for the single-spaced output.
var diagnostics = []step{
	{
		script: "ibstatus hca1",
		want:   `state: 4: ACTIVE phys state: 5: LinkUp rate: 100 Gb/sec \(4X EDR\)`,
	},
	{script: "ibnetdiscover | grep -c 4xEDR", want: `^188$`},
	{script: "iblinkinfo -l | grep -c 'Active/ *LinkUp'", want: `^188$`},
	{script: "ibswitches | wc -l; ibhosts | wc -l", want: `^5 40$`},
	{
		script: "ibroute $leaf | tail -1; dump_fts | grep -c '^45 valid'",
		want:   `^45 valid lids dumped 5$`,
	},
	{
		script: "ibtracert $near $far",
		want: `^From ca .*"node1 hca0" .*"switch1" .*"switch[45]" .*"switch3" ` +
			`.*To ca .*"node20 hca1"$`,
	},
	{script: "sminfo", want: `state 3 SMINFO_MASTER$`},
	{
		script: `
			smpquery nodedesc $far
			smpquery -D nodedesc 0,1,2
			smpquery -c nodedesc $leaf 0,3`,
		want: `node20 hca1 .*node1 hca1 .*node2 hca0$`,
	},
	{
		script: "smpquery portinfo $leaf 2; smpquery pkeys $far | head -1",
		want: `LinkWidthActive:\.+4X .*LinkState:\.+Active ` +
			`.*LinkSpeedExtActive:\.+25.78125 Gbps.* 0: 0xffff 0x0000`,
	},
	{
		script: `
			saquery | grep -c NodeRecord
			saquery LR | grep -c LinkRecord
			saquery -p | grep -c PathRecord`,
		want: `^45 188 2025$`,
	},
	{script: "saquery --src-to-dst $near:$far", want: `mtu\.+0x85 rate\.+0x90`},
	{
		script: "saquery -g; saquery -s; saquery --smkey 1 PKTR $far",
		want: `ff12:401b:ffff::ffff:ffff Mlid\.+0xC000 Mtu\.+0x84 ` +
			`.*IsSM ports PortInfoRecord .*0xffff 0x0000`,
	},
	{
		script: `ibaddr; ibaddr -L -G 0x0256420000000281 | grep -c "start $far "`,
		want:   `^GID fe80::256:4200:0:11 .* 1$`,
	},
	{
		script: `
			verbena on node20 -- ibping -S -C hca1 &
			await ibping -t 50 -c 1 $far '| grep Pong'
			ibping -f -c 500 $far
			kill -9 $!`,
		want: `500 packets transmitted, 500 received`,
	},
	{
		script: `
			verbena on node20 -- ibsysstat -S -C hca1 &
			await ibsysstat -t 50 $far
			ibsysstat $far ping
			ibsysstat $far cpu
			kill -9 $!`,
		want: `sysstat ping succeeded cpu 0: model`,
	},
	{
		script: "perfquery -x $far; perfquery -R $far; perfquery $far",
		want:   `PortRcvPkts:\.+[5-9]\d\d .*PortRcvPkts:\.+\d .*`,
	},
	{script: "ibqueryerrors", want: `45 nodes checked, 0 bad nodes found`},
	{
		script: `
			# Disable the uplink that the route takes, and wait for another route.
			uplink_in_use() { ibtracert $near $far | sed -n '3s/^.\([0-9]*\).*/\1/p'; }
			uplink=$(uplink_in_use)
			ibportstate $leaf $uplink disable >/dev/null
			await '[ $(uplink_in_use) != $uplink ] && smpquery nodedesc $far'
			ibportstate $leaf $uplink | grep PhysLinkState

			# Bring it back with one lane.
			ibportstate $leaf $uplink width 1 >/dev/null
			ibportstate $leaf $uplink enable >/dev/null
			await 'ibportstate $leaf $uplink | grep "LinkState.*Active"'
			ibportstate $leaf $uplink | grep -m1 WidthActive
			perfquery $leaf $uplink | grep Downed
			ibqueryerrors | grep -c 'port [0-9].*LinkDownedCounter == 1'`,
		want: `Disabled LinkWidthActive:\.+1X LinkDownedCounter:\.+1 2$`,
	},
	{
		script: `
			# Fifty clients use one port at once. The link with one lane is no longer 4xEDR.
			for i in $(seq 50); do
				(ibnetdiscover | grep -c 4xEDR; saquery | grep -c NodeRecord) >client$i &
				clients="$clients $!"
			done
			wait $clients
			cat client* | sort | uniq -c`,
		want: `^50 186 50 45$`,
	},
	{
		script: `
			ibportstate $far 1 mkey 0x77 mkeyprot 2 >/dev/null
			smpquery -t 50 nodedesc $far 2>/dev/null || echo refused
			smpquery -y 0x77 portinfo $far | grep -i MkeyViol`,
		want: `refused MkeyViolations:\.+[1-9]`,
	},
}

// The diagnostics of each rdma-core give the right answers, under each subnet manager.
func TestDiagnostics(t *testing.T) {
	// Only the output of a step counts, and not its status.
	steps := slices.Clone(diagnostics)
	for i := range steps {
		steps[i].script = "{ " + steps[i].script + "; } || :"
	}
	check := func(t *testing.T, output string) {
		for i, part := range outputsOf(t, steps, output) {
			if !regexp.MustCompile(steps[i].want).MatchString(singleSpaced(part)) {
				t.Errorf("%s\nprinted %s\nwant %s", diagnostics[i].script, part, steps[i].want)
			}
		}
	}

	prefixes := map[string]string{"Debian": "/usr"}
	if newer := os.Getenv("VERBENA_TEST_RDMA_CORE"); newer != "" && longTestsWanted() {
		prefixes["newer"] = newer
	}
	for name, prefix := range prefixes {
		setUp := "prefix=" + prefix + `
			PATH=$prefix/sbin:$prefix/bin:$PATH
			near=$(lid node1/hca0) far=$(lid node20/hca1) leaf=$(lid switch1)
		`
		t.Run(name, func(t *testing.T) {
			underBothManagers(t, "--hosts 20", setUp+scriptOf(steps), check)
		})
	}
}

func TestNodeExporter(t *testing.T) {
	traffic := serverAndClient("ibv_rc_pingpong -s 4096 -n 1000", client, server)
	output, _ := runOnFabric(t, "", traffic+setFreePort()+`
		prometheus-node-exporter --collector.disable-defaults --collector.infiniband \
			--web.listen-address 127.0.0.1:$port 2>/dev/null &
		listening $port
		busybox wget -qO- http://127.0.0.1:$port/metrics | grep ^node_infiniband
		kill $!`)
	wantAll(t, output,
		`node_infiniband_rate_bytes_per_second{device="hca1",port="1"} 1.25e+10`,
		`node_infiniband_port_data_received_bytes_total{device="hca0",port="1"} 4.2`,
	)
}

func TestResources(t *testing.T) {
	output, _ := runOnFabric(t, "", setFreePort()+`
		ibv_srq_pingpong -d hca1 -q 200 -r 200 -p $port >/dev/null &
		listening $port
		rdma dev
		rdma res
		rdma res show qp link hca1 | grep -c "type RC state INIT .* pid $! comm ibv_srq"
		rdma res show mr dev hca1
		rdma res show srq
		rdma res show ctx
		kill $!
		wait`)
	const matchingQPs = " 200"
	wantAll(t, output,
		"1: hca1: node_type ca",
		"1: hca1: pd 2 cq 2 qp 202 cm_id 0 mr 2 ctx 1 srq 1"+matchingQPs,
		"mrlen 4096",
		"type BASIC",
	)
}
