//go:build linux

package test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/config/fault"
)

// twoSpines is a fabric that has each host's adapters on different leaves, and two ways between
// the leaves.
const twoSpines = `version: 1
hosts:
  - {name: node1, adapters: [{name: hca0}, {name: hca1}]}
  - {name: node2, adapters: [{name: hca0}, {name: hca1}]}
switches:
  - {name: leaf1, ports: 4}
  - {name: leaf2, ports: 4}
  - {name: spine1, ports: 2}
  - {name: spine2, ports: 2}
cables:
  - [node1/hca0, leaf1/1]
  - [node2/hca0, leaf1/2]
  - [node1/hca1, leaf2/1]
  - [node2/hca1, leaf2/2]
  - [leaf1/3, spine1/1]
  - [leaf1/4, spine2/1]
  - [leaf2/3, spine1/2]
  - [leaf2/4, spine2/2]
`

// When one of a host's adapters is removed, the other keeps its objects and its traffic.
func TestDisablingAdaptersInTurn(t *testing.T) {
	const script = openSMFunctions + `
		# start_traffic ADAPTER starts two servers on an adapter of node1, and a client on node2.
		start_traffic() {
			hca=$1
			ibping -S -C $hca &
			programs="$programs $!"
			rping -s -V -a $(verbena addr node1/$hca) 2>$hca.log &
			programs="$programs $!"
			await "rdma res show cm_id link $hca | grep LISTEN"
			verbena on node2 -- rping -c -V -v -a $(verbena addr node1/$hca) >$hca.out 2>/dev/null &
			programs="$programs $!"
			await test -s $hca.out
			await "verbena objects node1/$hca | grep ibping"
		}

		remove_in_order() {
			removed=$1 kept=$2 programs=
			start_traffic $removed
			start_traffic $kept
			verbena objects node1/$kept >before
			verbena hca disable node1/$removed
			verbena objects node1/$kept | cmp before -

			size=$(stat -c %s $kept.out)
			await '[ $(stat -c %s $kept.out) -gt $((size + 100000)) ]'
			await grep removal $removed.log
			verbena on node2 -- ibping -f -c 1 $(lid node1/$kept) | grep received
			echo $(ls /sys/class/infiniband) $(rdma dev | wc -l) .

			verbena hca disable node1/$kept
			kill -9 $programs 2>/dev/null || :
			wait
			rm $removed.out $kept.out
			verbena hca enable node1
		}

		remove_in_order hca0 hca1
		remove_in_order hca1 hca0
		remove_in_order hca0 hca1`
	onBothPaths(t, "rping", func(t *testing.T, flags string) {
		output, _ := runOnFabric(t, flags, script+serverAndClient("ibv_rc_pingpong -c", client, server))
		wantAll(t, output, "1 received", "hca1 1 .", "hca0 1 .", "1000 iters in")
	})
}

func TestInterfacesGoWithTheirAdapter(t *testing.T) {
	output, _ := runOnFabric(t, "--netns", pingFunction+`
		verbena ipoib add node1/hca1 0x10
		verbena hca disable node1/hca1
		echo $(ip -br link | cut -d' ' -f1) .
		verbena hca enable node1/hca1
		await ping_twice 10.57.0.2`)
	wantAll(t, output, "lo ib0 .")
}

func TestEachCallFailsAndLeaksNothing(t *testing.T) {
	calls := slices.Sorted(maps.Keys(fault.Calls()))
	output, _ := runOnFabric(t, "--strict", footprintFunction+`
		footprint >before
		for call in `+strings.Join(calls, " ")+`; do
			case $call in
			create_id | bind_addr) nth=2 ;; # librdmacm first makes these calls for itself
			*) nth=1 ;;
			esac
			verbena fail $call --nth $nth --errno EACCES --on node1
			scenario make_every_call
		done
		until footprint | cmp -s before -; do sleep 0.01; done`)
	want := strings.Join(calls, " EACCES\n") + " EACCES"
	if strings.TrimSpace(output) != want {
		t.Errorf("the calls that failed were:\n%s", output)
	}
}

// rping registers two regions, of which the second is its send buffer.
func TestTheChosenCallFails(t *testing.T) {
	output, _ := runOnFabric(t, "", serverFunctions+`
		start_cm_server rping -s -P
		verbena fail reg_mr --nth 2 --errno EFAULT --on node1
		rping -c -C 1 -a $PEER || :
		rping -c -v -C 1 -a $PEER

		verbena fail create_qp --nth all
		verbena fail --clear
		rping -c -C 1 -a $PEER
		kill_server`)
	wantAll(t, output, "send_buf reg_mr failed", "rdma-ping-0")
}

func TestReliableTrafficSurvives(t *testing.T) {
	file := writeSharedFile(t, "spines.yaml", twoSpines)
	output, _ := runOnFabric(t, "--seed 7 -f "+file, serverFunctions+`
		export ROUNDS=60
		for spine in spine1 spine2; do
			HALFWAY="verbena switch down $spine" scenario checked_data_arrives_whole
			verbena switch up $spine
		done

		verbena link impair node1/hca1 --loss 1% --corrupt 1% --reorder 1% --duplicate 1%
		scenario checked_data_arrives_whole
		start_cm_server rping -s -V -C 20 -S 60000
		rping -c -V -C 20 -S 60000 -a $PEER -I $OWN
		wait_for_server
		verbena link impair node1/hca1 --clear

		perfquery -C hca1 | grep 'PortRcvErrors:\.*[1-9]'
		perfquery 1 3 | grep 'LinkDownedCounter:\.*1'
		verbena why`)
	wantAll(t, output, "lost a packet", "dropped a damaged packet")
}

func TestFaultsReachTheDirectPath(t *testing.T) {
	_, directMessages := runOnFabric(t, "", "scenario faults_interrupt_the_direct_path")
	wantDirectPathUsed(t, "", directMessages)
}

func TestFaultsFromAFile(t *testing.T) {
	file := writeSharedFile(t, "faults.yaml", twoSpines+`faults:
  - {do: link down, place: node1/hca1}
  - {do: fail, what: alloc_pd, place: node1}
  - {do: hca disable, place: node2/hca0, after: 50ms}`)
	output, _ := runOnFabric(t, "-f "+file, `
		ibstat hca1
		ibv_rc_pingpong || :
		await 'verbena stat node2/hca0 | grep Removed'`)
	wantAll(t, output, "State: Down", "Couldn't allocate PD")
}

func TestBadFaultsChangeNothing(t *testing.T) {
	steps := []step{
		{script: "verbena stat >before"},
		{script: "must_fail verbena hca disable node1/hca7", want: "node1/hca0, node1/hca1"},
		{script: "must_fail verbena hca disable switch1"},
		{script: "must_fail verbena hca off node1", want: "one of disable, enable"},
		{script: "must_fail verbena link down node3"},
		{script: "must_fail verbena switch down node1", want: "the switches are switch1"},
		{script: "must_fail verbena link impair node1", want: "give either --clear"},
		{script: "must_fail verbena link impair node1 --loss 2", want: "a percentage such as 1%"},
		{script: "must_fail verbena fail reg", want: "query_srq, reg_mr"},
		{script: "must_fail verbena fail reg_mr --errno E", want: "EINVAL, EIO"},
		{script: "must_fail verbena fail reg_mr --on n"},
		{script: "must_fail verbena fail completion --status OK", want: "RETRY_EXC_ERR"},
		{script: "must_fail verbena fail qp", want: "no program has such a QP"},
		{script: "must_fail verbena capture f n"},
		{script: "verbena stat | cmp before -"},
		{script: "[ ! -e f ]"},
		{script: "scenario make_every_call"},
	}
	output, _ := runOnFabric(t, "", scriptOf(steps))
	wantSteps(t, steps, output)
	wantAll(t, output, "the hosts are node1, node2")
}

func TestTheManualsFaultExample(t *testing.T) {
	output, _ := runOnFabric(t, "", commandsFromManual(t, "faults.md", "hca disable"))
	wantAll(t, output, "Couldn't register MR", "a fault was set for it")
}
