//go:build linux

package test

// This file tests the commands that take lists of hosts.

import "testing"

func TestOnManyHosts(t *testing.T) {
	runSteps(t, "--hosts 10", []step{
		{
			script: "verbena on 'node[9-10],node2,node9' -- hostname | sort",
			want:   "node10: node10 node2: node2 node9: node9",
		},
		{script: "verbena on 'node[1]' printf -- '%s' '--a b'", want: "node1: --a b"},
		{script: "verbena on node1,node1 sh -c 'echo out; echo error >&2' 2>&1 >/dev/null", want: "node1: error"},
		{
			script: `status verbena on 'node[1-4]' sh -c 'case $(hostname) in *[23]) exit 3;; *4) exit 1;; esac'`,
			want:   "status 1 on node4 verbena: the command gave status 3 on node[2-3] status 3",
		},
		{script: "status verbena on node1,node2 no-such-program", want: "on node[1-2] status 127"},
		{script: "status verbena on 'node[1-11]' touch ran; [ ! -e ran ]", want: `no host "node11"`},
		{script: "status verbena on 'node[2-1]' true", want: "the range 2-1 runs backwards status 125"},
	})
}

func TestOnManyHostsOfALastingFabric(t *testing.T) {
	output := runWithLastingFabrics(t, timeout, statusFunction+`
		verbena up --hosts 3
		verbena on node1 -- ssh node3 hostname
		verbena on 'node[2-3]' -- sh -c 'trap "echo ended; exit 4" TERM; hostname; sleep 100 & wait' >out &
		await '[ $(wc -l <out) = 2 ]'
		kill $!
		status wait $!
		sort out
		verbena hostfile --format slurm`)
	wantWords(t, output, "node3 verbena: the command gave status 4 on node[2-3] status 4 "+
		"node2: ended node2: node2 node3: ended node3: node3 node[1-3]")
}

func TestHostfile(t *testing.T) {
	const lines = " | tr '\\n' /"
	runSteps(t, "--hosts 3", []step{
		{script: "verbena hostfile" + lines, want: "node1/node2/node3/"},
		{script: "verbena hostfile --slots 2 node3,node1" + lines, want: "node3/node3/node1/node1/"},
		{script: "verbena hostfile --format openmpi 'node[2-3]'" + lines, want: "node2 slots=1/node3 slots=1/"},
		{script: "verbena hostfile --format mpich --slots 4" + lines, want: "node1:4/node2:4/node3:4/"},
		{script: "verbena hostfile --format list", want: "node1:1,node2:1,node3:1"},
		{script: "verbena hostfile --json node2", want: `{ "hosts": [ "node2" ], "slots": 1 }`},
		{script: "status verbena hostfile --format lsf", want: `or slurm, not "lsf" status 1`},
		{script: "status verbena hostfile --slots 0", want: "from 1 to 4096, not 0 status 1"},
		{script: "status verbena hostfile --format slurm --slots 2", want: "have no slots"},
	})
}
