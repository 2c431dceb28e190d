//go:build linux

package test

import (
	"fmt"
	"strconv"
	"testing"
	"time"
)

// runWithLastingFabrics runs a script whose lasting fabrics are in its directory, and ends those that it leaves.
func runWithLastingFabrics(t *testing.T, limit time.Duration, script string) string {
	t.Helper()
	cmd := scriptCommandWithin(t, limit, `export XDG_RUNTIME_DIR=$PWD; pid() { verbena ls | awk -v name=$1 '$1 == name { print $2 }'; }`+"\n"+script)
	output, err := cmd.CombinedOutput()
	runScript(t, "export XDG_RUNTIME_DIR="+cmd.Dir+`; for name in $(verbena ls | awk 'NR > 1 { print $1 }'); do verbena down --name $name; done`)
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	return string(output)
}

func TestALastingFabric(t *testing.T) {
	text, check := joinSteps([]step{
		{"verbena stat || :", "there is no fabric here"},
		{"verbena up --hosts 0 || verbena up --hosts 3; verbena up || verbena ls", "already up"},
		{"stat -c %a verbena", "700"},
		{serverAndClient("ibv_rc_pingpong -c", client, endpoint{"node3", "-d hca1"}) + `verbena on node1 -- verbena doctor --json | grep 'direct_messages": [1-9]'`, "1000 iters in"},
		{`mkdir d; cd d; echo in | (umask 027; X=1 verbena on node2 -- sh -c 'cat; basename $PWD; umask; echo $X; exit 7') || echo $?; cd ..`, "in d 0027 1 7"},
		{"verbena link down node3; verbena on node3 -- ibstat hca0", "State: Down"},
		{"verbena up --name other --netns; verbena stat || verbena on --name other node2 -- hostname", "choose one of default, other with --name node2"},
		{"verbena on --name other node1 -- sh -c 'echo $$ >pid; exec sleep 600' & await test -s pid; verbena down --name other; wait $! || echo $?; [ ! -e /proc/$(cat pid) ]", "143"},
		{"verbena down; verbena ls --json; ls verbena; echo .", `"fabrics": [] } .`},
	})
	check(t, runWithLastingFabrics(t, timeout, text))
}

func TestProgramsDoNotOutliveAKilledFabric(t *testing.T) {
	const programs = `sh -c 'trap "" HUP TERM; ibv_rc_pingpong -e -n 99999999 -p $0 & echo $! >pids
until grep -q ":$(printf %04X $0) 0*:0000 0A" /proc/net/tcp /proc/net/tcp6; do :; done
ibv_rc_pingpong -n 99999999 -p $0 localhost & echo $! >>pids; rping -s & echo $! >>pids; ibping -S & echo $! >>pids; wait' $port >/dev/null 2>&1`
	const ended = `await '[ $(wc -l <pids) = 4 ]'; for pid in $(cat pids); do await "stat -Lc %a /proc/$pid/fd/* | grep ^16"; done; kill -9 $fabric
for pid in $(cat pids); do await "! grep -v ') Z' /proc/$pid/stat"; done; rm pids
`
	output := runWithLastingFabrics(t, timeout, "port="+strconv.Itoa(freePort())+"; verbena run -- "+programs+" & fabric=$!; "+ended+"rm -rf verbena-*; port="+strconv.Itoa(freePort())+
		"; verbena up; fabric=$(pid default); verbena on node1 -- "+programs+" & "+ended+"verbena up; verbena on node1 -- ibstat -l")
	wantAll(t, output, "hca0 hca1")
}

// The kernel takes 30 ms to remove an interface, so the fabric that has them gets fewer cycles.
func TestAThousandRemovalsLeaveNothing(t *testing.T) {
	for flags, cycles := range map[string]int{"": 1000, "--netns": 50} {
		if testing.Short() {
			cycles /= 10
		}
		output := runWithLastingFabrics(t, timeout, fmt.Sprintf(`verbena up %s; fabric=$(pid default)
cycle() { for i in $(seq $1); do verbena hca disable node1/hca$((i %% 2)); verbena hca enable node1; done; }
held() { echo $(ls /proc/$fabric/fd | wc -l) $(awk '/^RssAnon/ { print $2 }' /proc/$fabric/status); }
cycle 50; held >before; cycle %d; held | paste before - | awk '{ print; print($3 <= $1 + 1 && $4 < $2 + 4096 ? "flat" : "grew") }'
ROUNDS=9 verbena on node1 -- scenario checked_data_arrives_whole`, flags, cycles))
		t.Log(output)
		wantAll(t, output, "flat")
	}
}
