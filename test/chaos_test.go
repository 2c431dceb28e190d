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

// chaosGenerator writes the commands of a chaos run.
type chaosGenerator struct{ *rand.Rand }

func (m chaosGenerator) oneOf(choices ...string) string { return choices[m.IntN(len(choices))] }

func (m chaosGenerator) host() string { return m.oneOf("node1", "node2") }

func (m chaosGenerator) adapter() string { return m.host() + "/" + m.oneOf("hca0", "hca1") }

func (m chaosGenerator) program() string {
	to := m.adapter()
	return m.oneOf(
		m.host()+" scenario checked_data_arrives_whole", m.host()+" scenario checked_data_arrives_whole", m.host()+" scenario make_every_call",
		to[:5]+" rping -s -P -V", m.host()+" rping -c -V -C 20000 -S 20000 -a $"+strings.Replace(to, "/", "", 1),
		m.host()+" ping -f -c 1000 -i 0.002 -s 9000 $"+strings.Replace(to, "/", "", 1),
		m.host()+" scenario threads_stream_checked_data_into_srqs",
		m.host()+" prlimit --nofile="+m.oneOf("40", "300", "1024:4096")+" scenario threads_stream_checked_data_into_srqs",
		m.host()+" "+m.oneOf("", "env -u LD_PRELOAD ")+"scenario opening_devices_replaces_no_descriptor",
		m.host()+" scenario closing_unknown_descriptors_loses_nothing",
		m.host()+" prlimit --nofile=200 scenario "+m.oneOf("contexts", "channels", "cm_channels")+"_fill_the_table",
		m.host()+" ibnetdiscover", m.host()+" saquery", m.host()+" ibping -S",
	)
}

// fault mends three times as often as it breaks, so that there is traffic to disturb.
func (m chaosGenerator) fault() string {
	way := func(breaks, mends string) string { return m.oneOf(breaks, mends, mends, mends) }
	return m.oneOf(
		way("hca disable "+m.adapter(), "hca enable "+m.host()),
		way("link down "+m.oneOf(m.adapter(), "leaf1/3", "leaf2/4"), "link up "+m.oneOf("leaf1", "leaf2")),
		way("switch down ", "switch up ")+m.oneOf("spine1", "spine2", "spine1", "spine2", "leaf1", "leaf2"),
		"link impair "+m.adapter()+way(" --loss 1% --corrupt 1% --reorder 1% --duplicate 1%", " --clear"),
		m.oneOf("partition add p 0x10 --ipoib --full "+m.adapter(), "partition remove p", "ipoib add "+m.adapter()+" 0x10", "ipoib remove "+m.adapter()+" 0x10"),
		"fail "+m.oneOf("create_qp", "reg_mr", "modify_qp", "accept", "completion", "qp", "cq", "--clear")+" --on "+m.adapter(),
	)
}

// step acts on one of a few slots, each of which has at most one program.
func (m chaosGenerator) step() string {
	slot := m.IntN(5)
	start := fmt.Sprintf("end $p%d; start %s; p%[1]d=$!", slot, m.program())
	signal := fmt.Sprintf("signal %s $p%d", m.oneOf("TSTP", "CONT", "CONT", "CONT", "TERM"), slot)
	fault := "change " + m.fault()
	return m.oneOf(start, start, signal, fault, fault, fault) + fmt.Sprintf("; sleep 0.0%d\n", m.IntN(5))
}

const beforeChaos = `export ROUNDS=5000
verbena up --netns --seed $seed -f $file; fabric=$(pid default)
for place in node1/hca0 node1/hca1 node2/hca0 node2/hca1; do eval $(echo $place | tr -d /)=$(verbena addr $place); done
held() { # but for the few sysfs files that the fabric may keep
	verbena objects; ls -l /proc/$fabric/fd | awk '!/memfd:verbena-sysfs/ || ++kept > 17' | grep -c 'memfd\|/mem$\|/pagemap$\|tun$'
	grep -c verbena-uverbs /proc/$fabric/maps || :
}
held >before 2>&1
start() { host=$1; shift; verbena on $host -- "$@" >/dev/null 2>>log & }
signal() { [ -z "$2" ] || ! grep -qs "^$2 (verbena) . $$ " /proc/$2/stat || kill -$1 $2 2>/dev/null || :; }
end() { signal KILL $1; [ -z "$1" ] || wait $1 2>/dev/null || :; }
change() { timeout 60 verbena "$@" 2>/dev/null || [ $? = 1 ] || { echo "$* hangs"; exit 1; }; kill -0 $fabric; }
`

const afterChaos = `trap '[ $? = 0 ] || { verbena stat; verbena ipoib list; verbena why | tail -20; }' EXIT
for p in $p0 $p1 $p2 $p3 $p4; do end $p; done
for s in leaf1 leaf2 spine1 spine2; do verbena switch up $s; done; verbena fail --clear; change partition remove p
for host in node1 node2; do
	verbena link impair $host --clear; verbena hca enable $host; for hca in hca0 hca1; do change ipoib remove $host/$hca 0x10; done
done
verbena link up leaf1; verbena link up leaf2
await 'held >after 2>&1; cmp before after' || { cat before after; exit 1; }
 await '[ $(verbena stat | grep -c Active) = 4 ]'
for to in $node1hca0 $node1hca1; do await verbena on node2 -- ping -c 1 -W 1 -s 9000 $to; done
for host in node1 node2; do ROUNDS=50 verbena on $host -- sh -c 'scenario checked_data_arrives_whole && scenario make_every_call'; done
ROUNDS=20 verbena on node2 -- scenario threads_stream_checked_data_into_srqs
! grep 'WRONG BYTE\|WRONG DESCRIPTOR\|data mismatch' log
`

// VERBENA_TEST_CHAOS is how long it runs, and VERBENA_TEST_SEED chooses its steps.
func TestChaos(t *testing.T) {
	duration := must(time.ParseDuration(cmp.Or(os.Getenv("VERBENA_TEST_CHAOS"), "10s")))
	seed := must(strconv.ParseUint(cmp.Or(os.Getenv("VERBENA_TEST_SEED"), "1"), 10, 64))
	m := chaosGenerator{rand.New(rand.NewPCG(seed, 0))}
	var steps strings.Builder
	for range duration / (20 * time.Millisecond) { // more than there is time for
		steps.WriteString(m.step() + "[ $(date +%s) -lt $until ] || return 0\n")
	}
	runWithLastingFabrics(t, duration+timeout, fmt.Sprintf("seed=%d file=%s\n%suntil=$(($(date +%%s) + %.0f)); . %s\n%s",
		seed, writeSharedFile(t, "spines.yaml", twoSpines), beforeChaos, duration.Seconds(), writeSharedFile(t, "steps", steps.String()), afterChaos))
}
