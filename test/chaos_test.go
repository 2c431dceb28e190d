//go:build linux

package test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// chaosGenerator writes the random steps of a chaos run, in terms of the shell functions that
// beforeChaos defines.
type chaosGenerator struct{ *rand.Rand }

func (g chaosGenerator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g chaosGenerator) host() string { return g.oneOf("node1", "node2") }

func (g chaosGenerator) adapter() string { return g.host() + "/" + g.oneOf("hca0", "hca1") }

// program returns a host, followed by a command to run there.
func (g chaosGenerator) program() string {
	peerHost, peerAdapter, _ := strings.Cut(g.adapter(), "/")
	peerAddress := "$" + peerHost + peerAdapter
	const streams = "scenario threads_stream_checked_data_into_srqs"
	return g.oneOf(
		g.host()+" scenario checked_data_arrives_whole",
		g.host()+" scenario checked_data_arrives_whole",
		g.host()+" scenario make_every_call",
		peerHost+" rping -s -P -V",
		g.host()+" rping -c -V -C 20000 -S 20000 -a "+peerAddress,
		g.host()+" ping -f -c 1000 -i 0.002 -s 9000 "+peerAddress,
		g.host()+" "+streams,
		g.host()+" prlimit --nofile="+g.oneOf("40", "300", "1024:4096")+" "+streams,
		g.host()+" "+g.oneOf("", withoutLibrary)+"scenario opening_devices_replaces_no_descriptor",
		g.host()+" scenario closing_unknown_descriptors_loses_nothing",
		g.host()+" prlimit --nofile=200 scenario "+
			g.oneOf("contexts", "channels", "cm_channels")+"_fill_the_table",
		g.host()+" ibnetdiscover",
		g.host()+" saquery",
		g.host()+" ibping -S",
	)
}

// breakOrRepair repairs three times as often as it breaks, so that there is traffic to disturb.
func (g chaosGenerator) breakOrRepair(breaks, repairs string) string {
	return g.oneOf(breaks, repairs, repairs, repairs)
}

// fault returns the arguments of a verbena command that changes the fabric.
func (g chaosGenerator) fault() string {
	const impairments = " --loss 1% --corrupt 1% --reorder 1% --duplicate 1%"
	failures := []string{
		"create_qp", "reg_mr", "modify_qp", "accept", "completion", "qp", "cq", "--clear",
	}
	return g.oneOf(
		g.breakOrRepair("hca disable "+g.adapter(), "hca enable "+g.host()),
		g.breakOrRepair("hca disable --orderly "+g.adapter(), "hca enable "+g.host()),
		g.breakOrRepair(
			"link down "+g.oneOf(g.adapter(), "leaf1/3", "leaf2/4"),
			"link up "+g.oneOf("leaf1", "leaf2"),
		),
		g.breakOrRepair("switch down ", "switch up ")+
			g.oneOf("spine1", "spine2", "spine1", "spine2", "leaf1", "leaf2"),
		"link impair "+g.adapter()+g.breakOrRepair(impairments, " --clear"),
		g.oneOf(
			"partition add p 0x10 --ipoib --full "+g.adapter(),
			"partition remove p",
			"ipoib add "+g.adapter()+" 0x10",
			"ipoib remove "+g.adapter()+" 0x10",
		),
		"fail "+g.oneOf(failures...)+" --on "+g.adapter(),
	)
}

// step returns a line that replaces a program, signals one or changes the fabric, and then pauses.
// At most five programs run at once. The variables p0 to p4 hold their process ids.
func (g chaosGenerator) step() string {
	pid := fmt.Sprint("p", g.IntN(5))
	replace := fmt.Sprintf("end_program $%s; start_program %s; %s=$!", pid, g.program(), pid)
	signal := fmt.Sprintf("signal %s $%s", g.oneOf("TSTP", "CONT", "CONT", "CONT", "TERM"), pid)
	fault := "change_fabric " + g.fault()
	action := g.oneOf(replace, replace, signal, fault, fault, fault)
	return fmt.Sprintf("%s; sleep 0.0%d\n", action, g.IntN(5))
}

// beforeChaos starts the fabric of $file with $seed, and records what its process holds.
const beforeChaos = `
export ROUNDS=5000
verbena up --netns --seed $seed -f $file
fabric=$(fabric_pid default)

# Variables such as node1hca0 hold the addresses of the ports.
for place in node1/hca0 node1/hca1 node2/hca0 node2/hca1; do
	eval $(echo $place | tr -d /)=$(verbena addr $place)
done

# print_resources leaves out the few sysfs files that the fabric may keep open.
print_resources() {
	verbena objects
	ls -l /proc/$fabric/fd | awk '!/memfd:verbena-sysfs/ || ++kept > 17' |
		grep -c 'memfd\|/mem$\|/pagemap$\|tun$'
	grep -c verbena-uverbs /proc/$fabric/maps || :
}
print_resources >before 2>&1

# start_program HOST COMMAND...
start_program() {
	host=$1
	shift
	verbena on $host -- "$@" >/dev/null 2>>log &
}

# signal NAME [PID] checks that the process is still a child of this script, since ids are reused.
signal() {
	if [ -n "$2" ] && grep -qs "^$2 (verbena) . $$ " /proc/$2/stat; then
		kill -$1 $2 2>/dev/null || :
	fi
}

# end_program [PID]
end_program() {
	signal KILL $1
	[ -z "$1" ] || wait $1 2>/dev/null || :
}

# change_fabric ARGUMENT... may be refused, but must not hang, and the fabric must survive it.
change_fabric() {
	timeout 60 verbena "$@" 2>/dev/null || [ $? = 1 ] || { echo "$* hangs"; exit 1; }
	kill -0 $fabric
}
`

// afterChaos repairs every fault, and checks that the fabric is as good as new.
const afterChaos = `
trap '[ $? = 0 ] || { verbena stat; verbena ipoib list; verbena why | tail -20; }' EXIT
for pid in $p0 $p1 $p2 $p3 $p4; do end_program $pid; done

for switch in leaf1 leaf2 spine1 spine2; do verbena switch up $switch; done
verbena fail --clear
change_fabric partition remove p
for host in node1 node2; do
	verbena link impair $host --clear
	verbena hca enable $host
	for hca in hca0 hca1; do change_fabric ipoib remove $host/$hca 0x10; done
done
verbena link up leaf1
verbena link up leaf2

# Nothing has leaked.
await 'print_resources >after 2>&1; cmp before after' || { cat before after; exit 1; }

# Everything works again.
await '[ $(verbena stat | grep -c Active) = 4 ]'
for to in $node1hca0 $node1hca1; do await verbena on node2 -- ping -c 1 -W 1 -s 9000 $to; done
for host in node1 node2; do
	ROUNDS=50 verbena on $host -- \
		sh -c 'scenario checked_data_arrives_whole && scenario make_every_call'
done
ROUNDS=20 verbena on node2 -- scenario threads_stream_checked_data_into_srqs

# Programs were free to fail during the faults, but none may have seen corruption.
must_fail grep 'WRONG BYTE\|WRONG DESCRIPTOR\|data mismatch' log
`

// TestChaos starts, stops and kills programs among random faults. VERBENA_TEST_CHAOS is how long it
// runs, and VERBENA_TEST_SEED chooses its steps.
func TestChaos(t *testing.T) {
	duration := must(time.ParseDuration(cmp.Or(os.Getenv("VERBENA_TEST_CHAOS"), "10s")))
	seed := must(strconv.ParseUint(cmp.Or(os.Getenv("VERBENA_TEST_SEED"), "1"), 10, 64))

	// The pauses alone fill the time, so there are more steps than can run.
	const meanPause = 20 * time.Millisecond
	g := chaosGenerator{Rand: rand.New(rand.NewPCG(seed, 0))}
	var steps strings.Builder
	for range duration / meanPause {
		steps.WriteString(g.step())
		steps.WriteString("[ $(date +%s) -lt $end_time ] || return 0\n")
	}

	script := fmt.Sprintf("seed=%d file=%s", seed, writeSharedFile(t, "spines.yaml", twoSpines)) +
		beforeChaos +
		fmt.Sprintf("end_time=$(($(date +%%s) + %.0f))\n", duration.Seconds()) +
		". " + writeSharedFile(t, "steps", steps.String()) +
		afterChaos
	runWithLastingFabrics(t, duration+timeout, script)
}
