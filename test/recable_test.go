//go:build linux

package test

// This file changes the hosts, switches and cables of running fabrics.

import "testing"

func TestTheManualsRecablingShowsItsDifferences(t *testing.T) {
	output := runScriptOK(t, commandsFromManual(t, "recabling.md", "--diff"))
	wantAll(t, output, "State: Active", singleSpaced(codeBlocks("../docs/recabling.md")[1].text))
}

func TestTheDiagnosticsSeeEachChange(t *testing.T) {
	script := `
		active() { await "verbena on $1 -- ibstat $2 | grep 'State: Active'"; }
		ibnetdiscover >before
		verbena topology --diff before

		verbena switch add leaf --ports 8
		verbena host add node3 --to leaf --rate 4xFDR
		verbena cable add leaf/8 switch1/20
		verbena cable move switch1/4 leaf/5
		active node3 hca1
		active node2 hca1
		await '[ $(saquery | grep -c NodeRecord) = 8 ]'
		iblinkinfo >links
		grep -c 'Active.*"node3 hca' links
		ibnetdiscover >after
		verbena topology --diff after
		verbena topology --diff links
		verbena topology --diff before || echo status $?
		ibtracert $(lid node1/hca0) $(lid node2/hca1) | grep -c 'switch port'` +
		serverAndClient("ibv_rc_pingpong -n 10", client, endpoint{host: "node3", args: "-d hca1"}) + `
		verbena cable move leaf/5 switch1/4
		verbena host remove node3
		verbena switch remove leaf
		active node2 hca1
		await '[ $(saquery | grep -c NodeRecord) = 5 ]'
		ibnetdiscover >again
		verbena topology -f again --diff before
		verbena topology --diff no-such-file || echo status $?` +
		serverAndClient("ibv_rc_pingpong -n 11", client, server)
	skipOnRoCE(t, "has no diagnostics")
	underBothManagers(t, "", script, func(t *testing.T, output string) {
		wantAll(t, output, "2 extra adapter node3/hca0 extra adapter node3/hca1 extra switch leaf",
			"moved cable node2/hca1/1: it leads to leaf/5, not switch1/4", "status 1 2 ",
			"10 iters in", "status 2", "11 iters in")
	})
}

func TestProgramsRunOnAnAddedHostUntilItIsRemoved(t *testing.T) {
	const script = serverFunctions + `
		cat /etc/hosts >/dev/null
		verbena host add node3
		ssh node3 hostname
		verbena hostfile --format slurm
		address=$(verbena addr node3/hca1)
		grep "^$address[[:space:]].*node3" /etc/hosts >/dev/null

		serve() {
			verbena on node3 -- rping -s "$@" >server.log 2>&1 &
			server=$!
			await 'verbena on node3 -- rdma res show cm_id | grep LISTEN'
		}
		serve
		rping -c -v -a $address >client.out 2>&1 &
		client=$!
		await test -s client.out
		must_fail verbena host remove node1
		verbena host remove node3
		wait $server || echo server status $?
		kill -9 $client 2>/dev/null || :
		wait
		must_fail grep node3 /etc/hosts
		must_fail verbena on node3 -- true

		verbena host add node3 --hcas 3
		serve -C 1
		rping -c -C 1 -a $address
		wait $server
		verbena on node3 -- ls /sys/class/infiniband`
	for _, flags := range []string{"", "--netns", "--roce", "--roce --netns"} {
		t.Run(flags, func(t *testing.T) {
			output, _ := runOnFabric(t, flags, script)
			wantAll(t, output, "node3 node[1-3]", "server status 137", `there is no host "node3"`, "hca0 hca1 hca2")
		})
	}
}

func TestIPoIBFollowsSubnetsThatJoinAndSplit(t *testing.T) {
	skipOnRoCE(t, "has no IPoIB")
	underBothManagers(t, "--netns", pingFunction+`
		reaches() { await "verbena on $1 -- ping -c 1 -W 0.2 $2"; }
		verbena switch add leaf
		verbena host add node3 --hcas 1 --to leaf
		verbena host add node4
		verbena cable add leaf/30 switch1
		reaches node1 node3
		reaches node4 node3
		verbena cable remove leaf/30
		must_fail ping -c 1 -W 0.1 node3 >/dev/null
		verbena cable add leaf/31 switch1
		reaches node2 node4
		ping_twice node3`, func(t *testing.T, output string) { wantAll(t, output, " 0% packet loss") })
}

func TestALastingFabricOutlivesItsFirstHost(t *testing.T) {
	output := runWithLastingFabrics(t, timeout, `
		verbena up --hosts 1 --netns
		verbena host add other
		verbena on node1 -- sh -c 'touch started; exec sleep 600' &
		await test -e started
		verbena host remove node1
		wait $! || echo status $?
		verbena on other -- sh -c 'hostname; ip -br address show ib0; verbena hostfile --format slurm'
		verbena down`)
	wantAll(t, output, "status 137 other ib0 UP 10.56.0.2/16")
}
