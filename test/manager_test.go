//go:build linux

package test

import (
	"fmt"
	"testing"
)

func TestOpenSMBringsTheFabricUpAndTrafficFollowsItsTables(t *testing.T) {
	const bringUp = `
		ibstat hca0 | grep State
		ibswitches | awk '/switch[56]"/ { print $3 }' >roots
		start_opensm sm node1 $sm_adapter -R $routing -a roots
		await_subnet_up sm
		grep tables sm/log

		# The route has a line for each switch on the way, with its LID and the port of entry.
		ibtracert $(lid node1/hca0) $(lid node36/hca1) |
			sed -n 's/.*switch port.*\[\([0-9]*\)\] lid \([0-9]*\)-.*/\2 \1/p' >route`
	const checkCounters = `
		# PortRcvData counts in units of four bytes.
		while read lid port; do
			perfquery -x $lid $port |
				awk -F'[.]+' '/PortRcvData/ && $2 > 65536 * 100 / 4 { printf "carried " }'
		done <route
		echo .
		stop_opensm $sm`
	farServer := endpoint{host: "node36", args: "-d hca1"}
	for i, routing := range []string{"minhop", "updn", "ftree"} {
		t.Run(routing, func(t *testing.T) {
			variables := fmt.Sprintf("routing=%s sm_adapter=hca%d", routing, i%2)
			traffic := serverAndClient("ibv_rc_pingpong -s 65536 -n 100", client, farServer)
			output, _ := runOnFabric(t, "--hosts 36 --sm none",
				openSMFunctions+variables+bringUp+traffic+checkCounters)
			wantAll(t, output,
				"State: Initializing",
				routing+" tables configured on all switches",
				"100 iters in",
				"carried carried carried .",
			)
		})
	}
}

func TestManagersFailOver(t *testing.T) {
	const failOver = openSMFunctions + `
		start_opensm first node1 hca1 -p 9
		first=$sm
		await_subnet_up first
		start_opensm second node2 hca0 -p 1
		await "sminfo $(lid node2/hca0) | grep STANDBY"
		sminfo

		stop_opensm $first
		await_subnet_up second
		sminfo`
	const (
		firstIsMaster  = "priority 9 state 3 SMINFO_MASTER"
		secondIsMaster = "priority 1 state 3 SMINFO_MASTER"
	)
	traffic := serverAndClient("ibv_rc_pingpong -n 10", client, server)
	output, _ := runOnFabric(t, "--sm none", failOver+traffic+"stop_opensm $sm")
	wantAll(t, output, "guid 0x256420000000021", firstIsMaster, secondIsMaster, "10 iters in")

	// The built-in manager takes over when the second opensm has ended too.
	output, _ = runOnFabric(t, "", failOver+`
		stop_opensm $sm
		await "sminfo | grep 'sm lid 1 .*MASTER'"
		saquery -g
		must_fail grep ERR first/log`+serverAndClient("ibv_rc_pingpong -n 10", client, server))
	wantAll(t, output, firstIsMaster, secondIsMaster, "ff12:401b:ffff::ffff:ffff", "10 iters in")
}

func TestOpenSMOnThePortOfTheBuiltInManager(t *testing.T) {
	file := writeSharedFile(t, "direct.yaml", `version: 1
hosts:
  - {name: a, adapters: [{name: x}]}
  - {name: b, adapters: [{name: x}]}
cables:
  - [a/x, b/x]`)
	output, _ := runOnFabric(t, "-f "+file, openSMFunctions+`
		start_opensm sm a x -p 7
		await_subnet_up sm
		sminfo
		stop_opensm $sm
		await "sminfo | grep 'priority 0 .*MASTER'"
		saquery | grep -c NodeRecord`)
	wantAll(t, output, "priority 7 state 3 SMINFO_MASTER 2")
}
