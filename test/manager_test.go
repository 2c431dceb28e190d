//go:build linux

package test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

// openSMFunctions defines `start_opensm NAME HOST ADAPTER [OPTION...]`, which leaves its
// process id in $sm and its log in NAME/log, and `up NAME`, which waits for it.
const openSMFunctions = `start_opensm() {
	name=$1 host=$2 adapter=$3; shift 3; mkdir "$name"
	printf 'sminfo_polling_timeout 100\npolling_retry_number 2\n' >"$name/conf"
	guid=$(verbena on "$host" -- ibstat -p "$adapter" | head -1)
	OSM_TMP_DIR=$name OSM_CACHE_DIR=$name verbena on "$host" -- opensm -F "$name/conf" -f "$name/log" -d2 -g "$guid" "$@" >/dev/null & sm=$!
}
up() { await grep -q "'SUBNET UP'" "$1/log"; }
end_opensm() { kill -9 "$1"; wait "$1" 2>/dev/null || :; }
lid() { verbena stat "$1" | awk 'NR == 2 { print $4 }'; }
`

// underBothManagers runs a script on a fabric that is up.
func underBothManagers(t *testing.T, flags, script string, check func(t *testing.T, output string)) {
	t.Run("built-in", func(t *testing.T) {
		output, _ := runOnFabric(t, flags, openSMFunctions+script)
		check(t, output)
	})
	t.Run("opensm", func(t *testing.T) {
		output, _ := runOnFabric(t, flags+" --sm none", openSMFunctions+"start_opensm sm node1 hca0; up sm; manager=$sm\n"+script+"\nend_opensm $manager")
		check(t, output)
	})
}

func TestOpenSMBringsTheFabricUpAndTrafficFollowsItsTables(t *testing.T) {
	for i, engine := range []string{"minhop", "updn", "ftree"} {
		t.Run(engine, func(t *testing.T) {
			output, _ := runOnFabric(t, "--hosts 36 --sm none", openSMFunctions+fmt.Sprintf(`ibstat hca0 | grep State
ibswitches | awk '/switch[56]"/ { print $3 }' >roots
start_opensm sm node1 hca%d -R %s -a roots; up sm; grep tables sm/log
ibtracert $(lid node1/hca0) $(lid node36/hca1) | sed -n 's/.*switch port.*\[\([0-9]*\)\] lid \([0-9]*\)-.*/\2 \1/p' >way
`, i%2, engine)+serverAndClient("ibv_rc_pingpong -s 65536 -n 100", client, endpoint{"node36", "-d hca1"})+`
while read lid port; do perfquery -x $lid $port | awk -F'[.]+' '/PortRcvData/ && $2 > 65536 * 100 / 4 { printf "carried " }'; done <way
echo .; end_opensm $sm`)
			wantAll(t, output, "State: Initializing", engine+" tables configured on all switches", "100 iters in", "carried carried carried .")
		})
	}
}

func TestManagersFailOver(t *testing.T) {
	const steps = `start_opensm first node1 hca1 -p 9; first=$sm; up first
start_opensm second node2 hca0 -p 1; await "sminfo $(lid node2/hca0) | grep STANDBY"
sminfo; end_opensm $first; up second; sminfo
`
	output, _ := runOnFabric(t, "--sm none", openSMFunctions+steps+serverAndClient("ibv_rc_pingpong -n 10", client, server)+"end_opensm $sm")
	wantAll(t, output, "guid 0x256420000000021", "priority 9 state 3 SMINFO_MASTER", "priority 1 state 3 SMINFO_MASTER", "10 iters in")

	output, _ = runOnFabric(t, "", openSMFunctions+steps+`end_opensm $sm; await "sminfo | grep 'sm lid 1 .*MASTER'"; saquery -g; ! grep ERR first/log`+"\n"+serverAndClient("ibv_rc_pingpong -n 10", client, server))
	wantAll(t, output, "priority 9 state 3 SMINFO_MASTER", "priority 1 state 3 SMINFO_MASTER", "ff12:401b:ffff::ffff:ffff", "10 iters in")
}

func TestOpenSMOnThePortOfTheBuiltInManager(t *testing.T) {
	file := writeSharedFile(t, "direct.yaml", "{version: 1, hosts: [{name: a, adapters: [{name: x}]}, {name: b, adapters: [{name: x}]}], cables: [[a/x, b/x]]}")
	output, _ := runOnFabric(t, "-f "+file, openSMFunctions+`start_opensm sm a x -p 7; up sm; sminfo; end_opensm $sm; await "sminfo | grep 'priority 0 .*MASTER'"; saquery | grep -c NodeRecord`)
	wantAll(t, output, "priority 7 state 3 SMINFO_MASTER 2")
}

// The diagnostics of each rdma-core give right answers, under each manager.
func TestDiagnostics(t *testing.T) {
	checks := [][2]string{
		{"ibstatus hca1", `state: 4: ACTIVE phys state: 5: LinkUp rate: 100 Gb/sec \(4X EDR\)`},
		{"ibnetdiscover | grep -c 4xEDR", `^188$`},
		{"iblinkinfo -l | grep -c 'Active/ *LinkUp'", `^188$`},
		{"ibswitches | wc -l; ibhosts | wc -l", `^5 40$`},
		{"ibroute $leaf | tail -1; dump_fts | grep -c '^45 valid'", `^45 valid lids dumped 5$`},
		{"ibtracert $near $far", `^From ca .*"node1 hca0" .*"switch1" .*"switch[45]" .*"switch3" .*To ca .*"node20 hca1"$`},
		{"sminfo", `state 3 SMINFO_MASTER$`},
		{"smpquery nodedesc $far; smpquery -D nodedesc 0,1,2; smpquery -c nodedesc $leaf 0,3", `node20 hca1 .*node1 hca1 .*node2 hca0$`},
		{"smpquery portinfo $leaf 2; smpquery pkeys $far | head -1", `LinkWidthActive:\.+4X .*LinkState:\.+Active .*LinkSpeedExtActive:\.+25.78125 Gbps.* 0: 0xffff 0x0000`},
		{"saquery | grep -c NodeRecord; saquery LR | grep -c LinkRecord; saquery -p | grep -c PathRecord", `^45 188 2025$`},
		{"saquery --src-to-dst $near:$far", `mtu\.+0x85 rate\.+0x90`},
		{"saquery -g; saquery -s; saquery --smkey 1 PKTR $far", `ff12:401b:ffff::ffff:ffff Mlid\.+0xC000 Mtu\.+0x84 .*IsSM ports PortInfoRecord .*0xffff 0x0000`},
		{"ibaddr; ibaddr -L -G 0x0256420000000281 | grep -c \"start $far \"", `^GID fe80::256:4200:0:11 .* 1$`},
		{"verbena on node20 -- ibping -S -C hca1 & await ibping -t 50 -c 1 $far '| grep Pong'; ibping -f -c 500 $far; kill -9 $!", `500 packets transmitted, 500 received`},
		{"verbena on node20 -- ibsysstat -S -C hca1 & await ibsysstat -t 50 $far; ibsysstat $far ping; ibsysstat $far cpu; kill -9 $!", `sysstat ping succeeded cpu 0: model`},
		{"perfquery -x $far; perfquery -R $far; perfquery $far", `PortRcvPkts:\.+[5-9]\d\d .*PortRcvPkts:\.+\d .*`},
		{"ibqueryerrors", `45 nodes checked, 0 bad nodes found`},
		{
			`hop() { ibtracert $near $far | sed -n '3s/^.\([0-9]*\).*/\1/p'; }; port=$(hop)
			ibportstate $leaf $port disable >/dev/null; await '[ $(hop) != $port ] && smpquery nodedesc $far'; ibportstate $leaf $port | grep PhysLinkState
			ibportstate $leaf $port width 1 >/dev/null; ibportstate $leaf $port enable >/dev/null; await 'ibportstate $leaf $port | grep "LinkState.*Active"'
			ibportstate $leaf $port | grep -m1 WidthActive; perfquery $leaf $port | grep Downed; ibqueryerrors | grep -c 'port [0-9].*LinkDownedCounter == 1'`,
			`Disabled LinkWidthActive:\.+1X LinkDownedCounter:\.+1 2$`,
		},
		{"for i in $(seq 50); do (ibnetdiscover | grep -c 4xEDR; saquery | grep -c NodeRecord) >client$i & all=\"$all $!\"; done; wait $all; cat client* | sort | uniq -c", `^50 186 50 45$`},
		{
			`ibportstate $far 1 mkey 0x77 mkeyprot 2 >/dev/null; smpquery -t 50 nodedesc $far 2>/dev/null || echo refused; smpquery -y 0x77 portinfo $far | grep -i MkeyViol`,
			`refused MkeyViolations:\.+[1-9]`,
		},
	}
	prefixes := map[string]string{"Debian": "/usr"}
	if newer := os.Getenv("VERBENA_TEST_RDMA_CORE"); newer != "" && longTestsWanted() {
		prefixes["newer"] = newer
	}
	for name, prefix := range prefixes {
		script := fmt.Sprintf("PATH=%s/sbin:%[1]s/bin:$PATH; near=$(lid node1/hca0) far=$(lid node20/hca1) leaf=$(lid switch1)\n", prefix)
		for _, c := range checks {
			script += "{ " + c[0] + "; } || :; echo @@\n"
		}
		t.Run(name, func(t *testing.T) {
			underBothManagers(t, "--hosts 20", script, func(t *testing.T, output string) {
				for i, part := range strings.Split(output, "@@")[:len(checks)] {
					if !regexp.MustCompile(checks[i][1]).MatchString(strings.Join(strings.Fields(part), " ")) {
						t.Errorf("%s\nprinted %s\nwant %s", checks[i][0], part, checks[i][1])
					}
				}
			})
		})
	}
}

func TestNodeExporter(t *testing.T) {
	output, _ := runOnFabric(t, "", serverAndClient("ibv_rc_pingpong -s 4096 -n 1000", client, server)+fmt.Sprintf(`
prometheus-node-exporter --collector.disable-defaults --collector.infiniband --web.listen-address 127.0.0.1:%d 2>/dev/null & listening %[1]d
busybox wget -qO- http://127.0.0.1:%[1]d/metrics | grep ^node_infiniband; kill $!`, freePort()))
	wantAll(t, output, `node_infiniband_rate_bytes_per_second{device="hca1",port="1"} 1.25e+10`, `node_infiniband_port_data_received_bytes_total{device="hca0",port="1"} 4.2`)
}

func TestResources(t *testing.T) {
	output, _ := runOnFabric(t, "", fmt.Sprintf(`ibv_srq_pingpong -d hca1 -q 200 -r 200 -p %d >/dev/null & listening %[1]d
rdma dev; rdma res; rdma res show qp link hca1 | grep -c "type RC state INIT .* pid $! comm ibv_srq"; rdma res show mr dev hca1; rdma res show srq; rdma res show ctx; kill $!; wait`, freePort()))
	wantAll(t, output, "1: hca1: node_type ca", "1: hca1: pd 2 cq 2 qp 202 cm_id 0 mr 2 ctx 1 srq 1 200", "mrlen 4096", "type BASIC")
}
