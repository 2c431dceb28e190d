//go:build linux

package test

// This file tests virtual lanes with opensm, the diagnostics and perftest.

import (
	"fmt"
	"testing"

	"github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// laneFunctions run opensm on a fabric with --sm none, and read the counters by SL.
const laneFunctions = openSMFunctions + `
# manage [OPTION...] starts opensm on node1 with the options in the file conf, and waits for it.
manage() {
	start_opensm sm node1 hca0 -F conf "$@"
	await_subnet_up sm
}

# counter NAME ARGUMENT... prints one of the counters that perfquery shows.
counter() {
	name=$1
	shift
	perfquery "$@" | sed -n "s/^$name:\.*//p"
}

# ping_by_cm HOST has rping on node1 connect to it, which takes the SL from a path record.
ping_by_cm() {
	verbena on $1 -- rping -s -a $(verbena addr $1/hca0) -C 20 -S 4096 &
	server=$!
	await "verbena on $1 -- rdma res show cm_id | grep LISTEN"
	rping -c -a $(verbena addr $1/hca0) -C 20 -S 4096
	wait $server
}
`

// routes_test.go checks that the same engines leave no credit loop.
func TestOpenSMsEnginesUseLanesOnATorus(t *testing.T) {
	skipOnRoCE(t, "RoCE has no lanes")
	file := writeSharedFile(t, "lanes-torus.yaml", "version: 1\n"+fabrictest.Torus(5, 5))
	guid := fabrictest.TorusGUID
	seed := fmt.Sprintf("corner=%#x next_x=%#x next_y=%#x", guid(0, 0), guid(1, 0), guid(0, 1))
	const script = `
		printf 'torus 5 5 1\nxp_link %s %s\nyp_link %s %s\n' $corner $next_x $corner $next_y >torus.conf
		touch conf
		if [ $engine = torus-2QoS ]; then
			echo 'qos_swe_vlarb_low 0:8,1:8,2:8,3:8,4:8,5:8,6:8,7:8
				qos_swe_vlarb_high 0:0,1:0,2:0,3:0,4:0,5:0,6:0,7:0' >conf
		fi
		start_opensm sm h0-0 x -F conf -Q -R $engine --torus_config torus.conf
		await_subnet_up sm
		cat sm/log

		# Find a host that the engine reaches by another SL than 0. dfsssp's varies from query to query.
		for host in $(verbena stat | grep -o '^h[0-9]-[0-9]' | sort -r); do
			sl=$(saquery -p --src-to-dst $(lid h0-0):$(lid $host) | sed -n 's/^\s*sl\.\.*//p')
			[ $((sl)) = 0 ] || break
		done
		[ $((sl)) != 0 ]
		pingpong="ibv_rc_pingpong -p $port -l $((sl)) -n 20 -s 4096"
		verbena on $host -- $pingpong &
		listening $port
		$pingpong localhost
		wait $!
		[ $(counter RcvDataSL$((sl)) -S $(lid $host) 1) -gt $((20 * 4096 / 4)) ]
		stop_opensm $sm`
	for _, engine := range []string{"torus-2QoS", "lash", "dfsssp"} {
		t.Run(engine, func(t *testing.T) {
			setUp := laneFunctions + seed + " engine=" + engine + setFreePort()
			output, _ := runOnFabric(t, "--sm none -f "+file, setUp+script)
			wantAll(t, output, engine+" tables configured on all switches")
			wantNone(t, output, "ERR", "minhop")
		})
	}
}

func TestOpenSMsQoSReachesTheTablesAndTheTraffic(t *testing.T) {
	skipOnRoCE(t, "RoCE has no lanes")
	const configure = `
		cat >conf <<-END
			qos_high_limit 6
			qos_ca_sl2vl 0,1,2,7,4,15,6,7,0,0,0,0,0,0,0,1
			qos_swe_sl2vl 0,1,2,6,4,5,15,7,0,0,0,0,0,0,0,2
			qos_vlarb_high 1:32
			qos_vlarb_low 0:16,6:48
			use_optimized_slvl $optimized
		END
		rping_service=0x1061c06
		printf 'qos-ulps\ndefault : 0\nany, service-id %s : 3\nend-qos-ulps\n' $rping_service >policy
		manage -Q -Y policy
		must_fail grep ERR sm/log
		adapter=$(lid node2/hca0) switch=$(lid switch1)
		smpquery sl2vl $adapter
		smpquery sl2vl $switch 3
		smpquery vlarb $adapter | grep -v '^#' | sed 's/^/adapter /'
		smpquery vlarb $switch 3 | grep -v '^#' | sed 's/^/switch /'
		smpquery portinfo $switch 3 | tr -s .
		ibv_devinfo -v -d hca0 | grep max_vl_num`
	const useTables = `
		verbena capture far.pcapng node2/hca0 2>capture.log &
		capture=$!
		await test -s far.pcapng
		ping_by_cm node2
		kill -INT $capture
		wait $capture
		echo lanes: $(tshark -r far.pcapng -Y 'infiniband.bth.destqp > 1' -T fields \
			-e infiniband.lrh.sl -e infiniband.lrh.vl | sort -u) end

		# The adapters discard SL 5, and the switch discards SL 6.
		for sl in 5 6; do
			verbena on node2 -- ibv_rc_pingpong -d hca0 -p $port -l $sl >/dev/null &
			listening $port
			must_fail ibv_rc_pingpong -d hca0 -p $port -l $sl localhost
			kill $!
			wait $! || :
		done
		[ $(counter PortXmitDiscards -C hca0) -gt 0 ]
		[ $(counter PortVLMappingErrors -E $switch 1) -gt 0 ]
		verbena why
		stop_opensm $sm`
	for _, optimized := range []string{"FALSE", "TRUE"} {
		t.Run("optimized="+optimized, func(t *testing.T) {
			script := laneFunctions + "optimized=" + optimized + setFreePort() + configure + useTables
			output, _ := runOnFabric(t, "--sm none", script)
			wantAll(t, output,
				"in 0, out 0: | 0| 1| 2| 7| 4|15| 6| 7| 0| 0| 0| 0| 0| 0| 0| 1|",
				"in 1, out 3: | 0| 1| 2| 6| 4| 5|15| 7| 0| 0| 0| 0| 0| 0| 0| 2|",
				"in 36, out 3: | 0| 1| 2| 6| 4| 5|15| 7| 0| 0| 0| 0| 0| 0| 0| 2|",
				"VLCap:.VL0-7", "OperVLs:.VL0-7", "VLHighLimit:.6", "max_vl_num: 8",
				"lanes: 3 0x06 3 0x07 end",
				"the port's SL-to-VL table maps SL 5 to VL 15", "from port 1 to port 3 maps SL 6 to VL 15")
			for _, node := range []string{"adapter", "switch"} {
				wantAll(t, output,
					node+" VL : |0x0 |0x6 |0x0 |", node+" WEIGHT: |0x10|0x30|0x0 |",
					node+" VL : |0x1 |0x0 |0x0 |", node+" WEIGHT: |0x20|0x0 |0x0 |")
			}
		})
	}
}

// writeWords is what ports count for an RDMA write of 1024 bytes, with its LRH, BTH, RETH and ICRC.
const writeWords = (8 + 12 + 16 + 1024 + 4) / 4

// writesOnSL returns a script in which ib_write_bw makes such writes from node1/hca0 to node2/hca1.
// Its ACK timeout is hours, so none is sent twice.
func writesOnSL(sl, writes int) string {
	program := fmt.Sprintf("ib_write_bw -s 1024 -u 31 -S %d -n %d", sl, writes)
	return serverAndClient(program, client, server)
}

func TestDataIsCountedBySLOnEitherPath(t *testing.T) {
	skipOnRoCE(t, "RoCE has no performance agents")
	const writes = 500
	const read = `
		switch=$(lid switch1) far=$(lid node2/hca1)
		echo words $(counter XmtDataSL9 -X -C hca0) $(counter RcvDataSL9 -S $switch 1) \
			$(counter XmtDataSL9 -X $switch 4) $(counter RcvDataSL9 -S $far 1) end
		echo others $(counter XmtDataSL1 -X -C hca0) $(counter PortXmitWait $switch 4) end
		[ $(counter RcvDataSL9 -S -C hca0) -gt 0 ] # the ACKs

		perfquery -X -R $switch 4
		echo reset $(counter XmtDataSL9 -X $switch 4) $(counter RcvDataSL9 -S $far 1) end

		verbena counter set node2/hca1 RcvDataSL9 max
		verbena counter set node2/hca1 XmtDataSL15 7
		must_fail verbena counter set node2/hca1 XmtDataSL15 4294967296
		echo set $(counter RcvDataSL9 -S $far 1) $(counter XmtDataSL15 -X $far 1) end`
	for _, flags := range []string{"", "--no-direct"} {
		t.Run("flags="+flags, func(t *testing.T) {
			output, direct := runOnFabric(t, flags, laneFunctions+writesOnSL(9, writes)+read)
			wantAll(t, output, "others 0 0 end", "set 4294967295 7 end",
				fmt.Sprintf("words %d %[1]d %[1]d %[1]d end", writes*writeWords),
				fmt.Sprintf("reset 0 %d end", writes*writeWords))
			if allowsDirectPath(flags) && direct == 0 {
				t.Error("no message took the direct path")
			}
		})
	}
}

// How the flows share the link is for tests in simulated time, in packages fabric and hca.
func TestFlowsOnTwoSLsWaitAtASlowLink(t *testing.T) {
	skipOnRoCE(t, "RoCE has no lanes")
	const slowDown = `
		printf 'qos_vlarb_high 0:0\nqos_vlarb_low 0:64,1:64,2:192\n' >conf
		manage -Q
		verbena link impair node2/hca1 --rate 20Mb/s
		mkdir light heavy`
	const read = `
		switch=$(lid switch1)
		echo words $(counter RcvDataSL1 -S $(lid node2/hca1) 1) $(counter XmtDataSL2 -X $switch 4) end
		[ $(counter PortXmitWait -x $switch 4) -gt 0 ]
		echo elsewhere $(counter PortXmitWait $switch 1) $(counter PortXmitDiscards $switch 4) end
		echo tick $(counter Tick -c $switch 4)
		stop_opensm $sm`
	output, _ := runOnFabric(t, "--sm none", laneFunctions+slowDown+
		"\n(cd light"+writesOnSL(1, 200)+") & light=$!"+
		"\n(cd heavy"+writesOnSL(2, 600)+")"+
		"\nwait $light"+read)
	wantAll(t, output, fmt.Sprintf("words %d %d end", 200*writeWords, 600*writeWords),
		"elsewhere 0 0 end", "tick 0x09")
}
