//go:build linux

package test

import (
	"fmt"
	"testing"
)

func TestALastingFabric(t *testing.T) {
	node3 := endpoint{host: "node3", args: "-d hca1"}
	steps := []step{
		{want: "there is no fabric here", script: "verbena stat || :"},
		{want: "already up", script: `
			verbena up --hosts 0 || verbena up --hosts 3
			verbena up || verbena ls`},
		{want: "700", script: "stat -c %a verbena"},
		{want: "1000 iters in", script: serverAndClient("ibv_rc_pingpong -c", client, node3) + `
			verbena on node1 -- verbena doctor --json | grep 'direct_messages": [1-9]'`},
		{want: "in d 0027 1 7", script: `
			# The input, directory, umask, environment and exit status pass through.
			mkdir d
			cd d
			echo in | (
				umask 027
				X=1 verbena on node2 -- sh -c 'cat; basename $PWD; umask; echo $X; exit 7'
			) || echo $?
			cd ..`},
		{want: "State: Down", script: `
			verbena link down node3
			verbena on node3 -- ibstat hca0`},
		{want: "choose one of default, other with --name node2", script: `
			verbena up --name other --netns
			verbena stat || verbena on --name other node2 -- hostname`},
		{want: "143", script: `
			# Stopping a fabric sends SIGTERM to its programs.
			verbena on --name other node1 -- sh -c 'echo $$ >pid; exec sleep 600' &
			await test -s pid
			verbena down --name other
			wait $! || echo $?
			[ ! -e /proc/$(cat pid) ]`},
		{want: `"fabrics": [] } .`, script: `
			verbena down
			verbena ls --json
			ls verbena
			echo .`},
	}
	wantSteps(t, steps, runWithLastingFabrics(t, timeout, scriptOf(steps)))
}

func TestProgramsDoNotOutliveAKilledFabric(t *testing.T) {
	// These four programs run for ever, and ignore the signals that a shell's end could send them.
	const programs = `
		trap "" HUP TERM
		port=$1
		ibv_rc_pingpong -e -n 99999999 -p $port &
		echo $! >pids
		until grep -q ":$(printf %04X $port) 0*:0000 0A" /proc/net/tcp /proc/net/tcp6; do :; done
		ibv_rc_pingpong -n 99999999 -p $port localhost &
		echo $! >>pids
		rping -s &
		echo $! >>pids
		ibping -S &
		echo $! >>pids
		wait`
	output := runWithLastingFabrics(t, timeout, "programs="+quote(programs)+`
		kill_fabric_and_await_programs() {
			await '[ $(wc -l <pids) = 4 ]'
			# A descriptor whose mode has the sticky bit is an open device.
			for pid in $(cat pids); do await "stat -Lc %a /proc/$pid/fd/* | grep ^16"; done
			kill -9 $fabric
			for pid in $(cat pids); do await "! grep -v ') Z' /proc/$pid/stat"; done
			rm pids
		}
		`+setFreePort()+`
		verbena run -- sh -c "$programs" sh $port >/dev/null 2>&1 &
		fabric=$!
		kill_fabric_and_await_programs
		rm -rf verbena-*
		`+setFreePort()+`
		verbena up
		fabric=$(fabric_pid default)
		verbena on node1 -- sh -c "$programs" sh $port >/dev/null 2>&1 &
		kill_fabric_and_await_programs

		# A new fabric can take the name of the one that was killed.
		verbena up
		verbena on node1 -- ibstat -l`)
	wantAll(t, output, "hca0 hca1")
}

// The kernel takes 30 ms to remove an interface, so the fabric with --netns gets fewer cycles.
func TestAThousandRemovalsLeaveNothing(t *testing.T) {
	const script = `
		verbena up $flags
		fabric=$(fabric_pid default)
		remove_and_restore() {
			for i in $(seq $1); do
				verbena hca disable node1/hca$((i % 2))
				verbena hca enable node1
			done
		}
		descriptors() { ls /proc/$fabric/fd | wc -l; }
		kib() { awk '/^RssAnon/ { print $2 }' /proc/$fabric/status; }

		remove_and_restore 50
		descriptors_before=$(descriptors) kib_before=$(kib)
		remove_and_restore $cycles
		descriptors_after=$(descriptors) kib_after=$(kib)

		echo "$descriptors_before to $descriptors_after descriptors, $kib_before to $kib_after KiB"
		[ $descriptors_after -le $((descriptors_before + 1)) ]
		[ $kib_after -lt $((kib_before + 4096)) ]
		ROUNDS=9 verbena on node1 -- scenario checked_data_arrives_whole`
	for flags, cycles := range map[string]int{"": 1000, "--netns": 50} {
		if testing.Short() {
			cycles /= 10
		}
		variables := fmt.Sprintf("flags=%s cycles=%d", flags, cycles)
		t.Log(runWithLastingFabrics(t, timeout, variables+script))
	}
}
