//go:build linux

package test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/config/fault"
)

// twoSpines puts each host's adapters on different leaves.
const twoSpines = `version: 1
hosts:
  - {name: node1, adapters: [{name: hca0}, {name: hca1}]}
  - {name: node2, adapters: [{name: hca0}, {name: hca1}]}
switches: [{name: leaf1, ports: 4}, {name: leaf2, ports: 4}, {name: spine1, ports: 2}, {name: spine2, ports: 2}]
cables: [[node1/hca0, leaf1/1], [node2/hca0, leaf1/2], [node1/hca1, leaf2/1], [node2/hca1, leaf2/2],
  [leaf1/3, spine1/1], [leaf1/4, spine2/1], [leaf2/3, spine1/2], [leaf2/4, spine2/2]]
`

// Case 5: the adapter that stays keeps its objects and its traffic.
func TestDisablingAdaptersInTurn(t *testing.T) {
	onBothPaths(t, "rping", func(t *testing.T, flags string) {
		output, _ := runOnFabric(t, flags, openSMFunctions+`for adapters in 'hca0 hca1' 'hca1 hca0' 'hca0 hca1'; do
	set -- $adapters; all=
	for hca in $1 $2; do
		ibping -S -C $hca & all="$all $!"
		rping -s -V -a $(verbena addr node1/$hca) 2>$hca.log & all="$all $!"
		await "rdma res show cm_id link $hca | grep LISTEN"
		verbena on node2 -- rping -c -V -v -a $(verbena addr node1/$hca) >$hca.out 2>/dev/null & all="$all $!"
		await test -s $hca.out; await "verbena objects node1/$hca | grep ibping"
	done
	verbena objects node1/$2 >before; verbena hca disable node1/$1; verbena objects node1/$2 | cmp before -
	out=$2.out; size=$(stat -c %s $out); await '[ $(stat -c %s $out) -gt $((size + 100000)) ]'
	await grep removal $1.log; verbena on node2 -- ibping -f -c 1 $(lid node1/$2) | grep received
	echo $(ls /sys/class/infiniband) $(rdma dev | wc -l) .
	verbena hca disable node1/$2; kill -9 $all 2>/dev/null || :; wait; rm $1.out $2.out; verbena hca enable node1
done 2>&1
`+serverAndClient("ibv_rc_pingpong -c", client, server))
		wantAll(t, output, "1 received", "hca1 1 .", "hca0 1 .", "1000 iters in")
	})
}

func TestInterfacesGoWithTheirAdapter(t *testing.T) {
	output, _ := runOnFabric(t, "--netns", pingFunction+`verbena ipoib add node1/hca1 0x10; verbena hca disable node1/hca1; echo $(ip -br link | cut -d' ' -f1) .
verbena hca enable node1/hca1; await ping 10.57.0.2`)
	wantAll(t, output, "lo ib0 .")
}

func TestEachCallFailsAndLeaksNothing(t *testing.T) {
	calls := slices.Sorted(maps.Keys(fault.Calls()))
	output, _ := runOnFabric(t, "--strict", footprintFunction+`footprint >before
for call in `+strings.Join(calls, " ")+`; do
	case $call in create_id|bind_addr) nth=2;; *) nth=1;; esac # librdmacm first tries these for itself
	verbena fail $call --nth $nth --errno EACCES --on node1; scenario make_every_call
done
until footprint | cmp -s before -; do sleep 0.01; done`)
	if want := strings.Join(calls, " EACCES\n") + " EACCES\n"; strings.TrimSpace(output) != strings.TrimSpace(want) {
		t.Errorf("the calls that failed were:\n%s", output)
	}
}

// Case 13, with a stock program that registers two regions.
func TestTheChosenCallFails(t *testing.T) {
	output, _ := runOnFabric(t, "", serverFunctions+`serve rping -s -P; verbena fail reg_mr --nth 2 --errno EFAULT --on node1
rping -c -C 1 -a $PEER || :; rping -c -v -C 1 -a $PEER
verbena fail create_qp --nth all; verbena fail --clear; rping -c -C 1 -a $PEER; stop`)
	wantAll(t, output, "send_buf reg_mr failed", "rdma-ping-0")
}

func TestReliableTrafficSurvives(t *testing.T) {
	output, _ := runOnFabric(t, "--seed 7 -f "+writeSharedFile(t, "spines.yaml", twoSpines), serverFunctions+`export ROUNDS=60
for spine in spine1 spine2; do HALFWAY="verbena switch down $spine" scenario checked_data_arrives_whole; verbena switch up $spine; done
verbena link impair node1/hca1 --loss 1% --corrupt 1% --reorder 1% --duplicate 1%
scenario checked_data_arrives_whole
serve rping -s -V -C 20 -S 60000; rping -c -V -C 20 -S 60000 -a $PEER -I $OWN; finish
verbena link impair node1/hca1 --clear; perfquery -C hca1 | grep 'PortRcvErrors:\.*[1-9]'; perfquery 1 3 | grep 'LinkDownedCounter:\.*1'; verbena why`)
	wantAll(t, output, "lost a packet", "dropped a damaged packet")
}

func TestFaultsReachTheDirectPath(t *testing.T) {
	if _, direct := runOnFabric(t, "", "scenario faults_interrupt_the_direct_path"); direct == 0 {
		t.Error("no message went direct")
	}
}

func TestFaultsFromAFile(t *testing.T) {
	output, _ := runOnFabric(t, "-f "+writeSharedFile(t, "faults.yaml", twoSpines+`faults:
  - {do: link down, place: node1/hca1}
  - {do: fail, what: alloc_pd, place: node1}
  - {do: hca disable, place: node2/hca0, after: 50ms}`), `ibstat hca1; ibv_rc_pingpong || :; await 'verbena stat node2/hca0 | grep Removed'`)
	wantAll(t, output, "State: Down", "Couldn't allocate PD")
}

func TestBadFaultsChangeNothing(t *testing.T) {
	output, _ := runOnFabric(t, "", `verbena stat >before
for args in 'hca disable node1/hca7' 'hca disable switch1' 'hca off node1' 'link down node3' 'switch down node1' 'link impair node1' \
	'link impair node1 --loss 2' 'fail reg' 'fail reg_mr --errno E' 'fail reg_mr --on n' 'fail completion --status OK' 'fail qp' 'capture f n'; do
	if verbena $args; then exit 1; fi
done
verbena stat | cmp before -; [ ! -e f ]; scenario make_every_call`)
	wantAll(t, output, "node1/hca0, node1/hca1", "the hosts are node1, node2", "one of disable, enable", "the switches are switch1", "give either --clear",
		"a percentage such as 1%", "query_srq, reg_mr", "EINVAL, EIO", "RETRY_EXC_ERR", "no program has such a QP")
}

func TestFaultRecipes(t *testing.T) {
	output, _ := runOnFabric(t, "", commandsFromManual(t, "faults.md", "hca disable"))
	wantAll(t, output, "Couldn't register MR", "a fault was set for it")
}
