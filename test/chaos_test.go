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
type chaosGenerator struct {
	*rand.Rand
	// roce leaves out LIDs, management datagrams and partitions, which only InfiniBand has.
	roce bool
}

func (g chaosGenerator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g chaosGenerator) host() string { return g.oneOf("node1", "node2") }

func (g chaosGenerator) adapter() string { return g.host() + "/" + g.oneOf("hca0", "hca1") }

// program returns a host, followed by a command to run there.
func (g chaosGenerator) program() string {
	peerHost, peerAdapter, _ := strings.Cut(g.adapter(), "/")
	peerAddress := "$" + peerHost + peerAdapter
	const streams = "scenario threads_stream_checked_data_into_srqs"
	programs := []string{
		g.host() + " scenario checked_data_arrives_whole",
		g.host() + " scenario checked_data_arrives_whole",
		peerHost + " rping -s -P -V",
		g.host() + " rping -c -V -C 20000 -S 20000 -a " + peerAddress,
		g.host() + " ping -f -c 1000 -i 0.002 -s 9000 " + peerAddress,
		g.host() + " " + streams,
		g.host() + " prlimit --nofile=" + g.oneOf("40", "300", "1024:4096") + " " + streams,
		g.host() + " " + g.oneOf("", withoutLibrary) + "scenario opening_devices_replaces_no_descriptor",
		g.host() + " scenario closing_unknown_descriptors_loses_nothing",
		g.host() + " prlimit --nofile=200 scenario " +
			g.oneOf("contexts", "channels", "cm_channels") + "_fill_the_table",
		"node3 rping -c -V -C 20000 -a " + peerAddress, // the host that comes and goes
	}
	if !g.roce {
		programs = append(programs, g.host()+" scenario make_every_call",
			g.host()+" ibnetdiscover", g.host()+" saquery", g.host()+" ibping -S")
	}
	return g.oneOf(programs...)
}

// recablings change the cabling of chaosFabric. Undoing all of them in order restores it.
var recablings = []struct{ do, undo string }{
	{"cable move leaf1/1 leaf1/5", "cable move leaf1/5 leaf1/1"},
	{"cable move leaf2/2 leaf1/6", "cable move leaf1/6 leaf2/2"},
	{"cable remove node2/hca0", "cable add node2/hca0 leaf1/2"},
	// These two together split the subnet.
	{"cable remove spine1/1", "cable add spine1/1 leaf1/3"},
	{"cable remove spine2/2", "cable add spine2/2 leaf2/4"},
	{"cable add leaf1/7 leaf2/7", "cable remove leaf1/7"},
	{"host add node3 --to leaf1/8,leaf2/8", "host remove node3"},
	{"cable add spare leaf2/6", "cable remove leaf2/6"},
	{"switch add spare", "switch remove spare"},
}

// chaosFabric is twoSpines with free ports on its leaves.
var chaosFabric = strings.ReplaceAll(twoSpines, "ports: 4", "ports: 8")

// recabling returns the arguments of a verbena command that changes the cabling.
func (g chaosGenerator) recabling() string {
	change := recablings[g.IntN(len(recablings))]
	if strings.Contains(change.do, " add ") { // it breaks nothing
		return g.oneOf(change.do, change.undo)
	}
	return g.breakOrRepair(change.do, change.undo)
}

// breakOrRepair repairs three times as often as it breaks, so that there is traffic to disturb.
func (g chaosGenerator) breakOrRepair(breaks, repairs string) string {
	return g.oneOf(breaks, repairs, repairs, repairs)
}

// fault returns the arguments of a verbena command that changes the fabric.
func (g chaosGenerator) fault() string {
	impairment := g.oneOf(
		" --loss 1% --corrupt 1% --reorder 1% --duplicate 1%",
		" --width 1x",
		" --ber 1e-7",
		" --flap 400ms/100ms",
		" --width 1x --ber 1e-8 --flap 1s/100ms",
	)
	failures := []string{
		"create_qp", "reg_mr", "modify_qp", "accept", "completion", "qp", "cq", "--clear",
	}
	faults := []string{
		g.breakOrRepair("host down ", "host up ") + g.host(),
		g.breakOrRepair("hca disable "+g.adapter(), "hca enable "+g.host()),
		g.breakOrRepair("hca disable --orderly "+g.adapter(), "hca enable "+g.host()),
		g.breakOrRepair(
			"link down "+g.oneOf(g.adapter(), "leaf1/3", "leaf2/4"),
			"link up "+g.oneOf("leaf1", "leaf2"),
		),
		g.breakOrRepair("switch down ", "switch up ") +
			g.oneOf("spine1", "spine2", "spine1", "spine2", "leaf1", "leaf2"),
		"link impair " + g.oneOf(g.adapter(), g.adapter(), "leaf1/3", "leaf2/4") +
			g.breakOrRepair(impairment, " --clear"),
		"fail " + g.oneOf(failures...) + " --on " + g.adapter(),
		g.recabling(),
		g.recabling(),
	}
	if !g.roce {
		faults = append(faults, g.oneOf(
			"partition add p 0x10 --ipoib --full "+g.adapter(),
			"partition remove p",
			"ipoib add "+g.adapter()+" 0x10",
			"ipoib remove "+g.adapter()+" 0x10",
		))
	}
	return g.oneOf(faults...)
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

// beforeChaos starts the fabric of $file with $flags, opens its view, and records what its
// process holds.
const beforeChaos = `
export ROUNDS=5000
export GORACE="$GORACE log_path=$PWD/race" # the fabric's standard error leads nowhere
explain_failure() {
	cat race.* view.log 2>/dev/null || :
	verbena stat && verbena faults && verbena ipoib list && verbena why | tail -20
}
trap '[ $? = 0 ] || explain_failure' EXIT

verbena up --netns --view $flags -f $file >up.log 2>&1 || { cat up.log; exit 1; }
fabric=$(fabric_pid default)

# Like a tab, follow the view's updates and ask about places, some of which are there only at times.
api=$(grep -o 'http://[^ ]*/' up.log)api
curl -sSfN $api/live >updates 2>>view.log &
follower=$!
while [ ! -e enough ]; do
	curl -sS --fail-early --max-time 60 --write-out '\nstatus %{http_code}\n' \
		"$api/details?place={node1,node2/hca1,node3,leaf1,spine2/1}" \
		"$api/route?from=node1&to={node2/hca1,node3}" >answer
	grep ^status answer
	sleep 0.2
done >statuses 2>>view.log &
asker=$!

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
touch changes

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
	if timeout 60 verbena "$@" 2>/dev/null; then
		echo $1 $2 >>changes
	elif [ $? != 1 ]; then
		echo "$* hangs"
		exit 1
	fi
	kill -0 $fabric
}
`

// afterChaos repairs every fault, and checks that the fabric is as good as new.
const afterChaos = `
for pid in $p0 $p1 $p2 $p3 $p4; do end_program $pid; done

verbena host up 'node[1-2]'
for switch in leaf1 leaf2 spine1 spine2; do verbena switch up $switch; done
restore_cabling
verbena fail --clear
change_fabric partition remove p
for host in node1 node2; do
	verbena hca enable $host
	for hca in hca0 hca1; do change_fabric ipoib remove $host/$hca 0x10; done
done
for leaf in leaf1 leaf2; do
	verbena link impair $leaf --clear
	verbena link up $leaf
done
verbena faults --json >faults
must_fail grep command faults
verbena topology --diff $file

# The view has kept up, and has answered every question, if only by refusing it.
touch enough
wait $asker
kill $follower
grep -q ^data: updates
grep -q 'status 200' statuses
must_fail grep -v 'status \(200\|400\)' statuses

# Nothing has leaked.
await 'print_resources >after 2>&1; cmp before after' || { cat before after; exit 1; }

# Everything works again.
await '[ $(verbena stat | grep -c Active) = 4 ]'
for to in $node1hca0 $node1hca1; do await verbena on node2 -- ping -c 1 -W 1 -s 9000 $to; done
for host in node1 node2; do
	ROUNDS=50 verbena on $host -- scenario checked_data_arrives_whole
	$roce || verbena on $host -- scenario make_every_call
done
ROUNDS=20 verbena on node2 -- scenario threads_stream_checked_data_into_srqs

# Programs were free to fail during the faults, but none may have seen corruption.
must_fail grep 'WRONG BYTE\|WRONG DESCRIPTOR\|data mismatch' log
must_fail grep -s 'DATA RACE' race.*

echo changes made: $(sort changes | uniq -c | paste -s -d ,)
`

// restoreCablingFunction defines `restore_cabling`, which undoes all recablings.
func restoreCablingFunction() string {
	var body strings.Builder
	for _, change := range recablings {
		body.WriteString("change_fabric " + change.undo + "\n")
	}
	return "restore_cabling() {\n" + body.String() + "}\n"
}

// TestChaos starts, stops and kills programs among random faults. VERBENA_TEST_CHAOS is the time
// that its fabrics share, and VERBENA_TEST_SEED chooses its steps.
func TestChaos(t *testing.T) {
	duration := must(time.ParseDuration(cmp.Or(os.Getenv("VERBENA_TEST_CHAOS"), "6s")))
	seed := must(strconv.ParseUint(cmp.Or(os.Getenv("VERBENA_TEST_SEED"), "1"), 10, 64))
	fabrics := []struct{ name, flags string }{
		{name: "InfiniBand"},
		{name: "RoCE", flags: "--roce"},
		{name: "sanitized", flags: "--sanitize"},
	}
	share := duration / time.Duration(len(fabrics))
	for i, fabric := range fabrics {
		t.Run(fabric.name, func(t *testing.T) {
			g := chaosGenerator{
				Rand: rand.New(rand.NewPCG(seed, uint64(i))),
				roce: fabric.flags == "--roce",
			}
			runChaos(t, g, fmt.Sprintf("--seed %d %s", seed, fabric.flags), share)
		})
	}
}

// runChaos takes a generator's steps for a time, on a fabric with the given flags.
func runChaos(t *testing.T, g chaosGenerator, flags string, duration time.Duration) {
	// The pauses alone fill the time, so there are more steps than can run.
	const meanPause = 20 * time.Millisecond
	var steps strings.Builder
	for range duration / meanPause {
		steps.WriteString(g.step())
		steps.WriteString("[ $(date +%s%3N) -lt $end_time ] || return 0\n")
	}

	file := writeSharedFile(t, "chaos.yaml", chaosFabric)
	script := fmt.Sprintf("flags=%s file=%s roce=%t", quote(flags), file, g.roce) +
		beforeChaos +
		restoreCablingFunction() +
		fmt.Sprintf("end_time=$(($(date +%%s%%3N) + %d))\n", duration.Milliseconds()) +
		". " + writeSharedFile(t, "steps", steps.String()) +
		afterChaos
	output := runWithLastingFabrics(t, duration+timeout, script)
	t.Log(output[strings.LastIndex(output, "changes made:"):])
}
