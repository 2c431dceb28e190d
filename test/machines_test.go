//go:build linux

package test

// These tests run Verbena with --interface. Their machines are network namespaces on one bridge.

import (
	"fmt"
	"strings"
	"testing"
)

// machineFunctions make the machines m1, m2 and so on, whose eth0 have 192.0.2.N and 2001:db8::N.
const machineFunctions = `
ip link set lo up
ip link add lan type bridge
ip addr add 192.0.2.254/24 dev lan
ip link set lan up
trap 'kill $(cat m*.pid)' EXIT

cat >at <<'END'
#!/bin/sh
# at MACHINE COMMAND runs a command on a machine, as ssh would but for its quoting.
holder=$(cat $(dirname $0)/$1.pid)
shift
exec nsenter -t $holder -n -u -i "$@"
END
chmod +x at
PATH=$PWD:$PATH

new_machine() {
	unshare -n -u -i sh -c "hostname m$1; touch m$1.ready; exec sleep 1000" >/dev/null 2>&1 &
	echo $! >m$1.pid
	await test -e m$1.ready
	ip link add to$1 mtu 4200 type veth peer name eth0 mtu 4200 netns $!
	ip link set to$1 master lan up
	at m$1 sh -ec "ip link set lo up; ip link set eth0 up
		ip addr add 192.0.2.$1/24 dev eth0; ip addr add 2001:db8::$1/64 dev eth0 nodad"
	await "at m$1 ip link show eth0 | grep 'state UP'"
}

# on MACHINE COMMAND runs a command under a Verbena of its own.
on() {
	machine=$1
	shift
	at $machine verbena run --interface eth0 -- "$@"
}

# serve COMMAND starts a server on m2, whose output is in server.log once wait_for_server has returned.
serve() {
	on m2 "$@" >server.log 2>&1 &
	server=$!
}
wait_for_server() { wait $server || { cat server.log; exit 1; }; }

# both COMMAND runs a server that is reached by TCP, and its client on m1.
both() {
	serve "$@"
	await 'at m2 ss -Hltn | grep .'
	on m1 "$@" 192.0.2.2
	wait_for_server
}

# both_cm SERVER CLIENT is that for a server that listens with rdma_cm.
both_cm() {
	serve sh -c "$1 & until rdma res show cm_id | grep -q LISTEN; do sleep 0.02; done; touch listens; wait \$!"
	await rm listens
	on m1 $2
	wait_for_server
}
`

// runOnMachines runs a script in a network of its own, with some machines. It can use machineFunctions.
func runOnMachines(t *testing.T, machines int, script string) string {
	t.Helper()
	setUp := fmt.Sprintf("for n in $(seq %d); do new_machine $n; done\n", machines)
	script = prelude + machineFunctions + setUp + script
	return runScriptOK(t, "XDG_RUNTIME_DIR=$PWD XDG_CACHE_HOME=$HOME/.cache exec unshare -Urn sh -c "+quote(script))
}

func runMachineSteps(t *testing.T, machines int, steps []step) {
	t.Helper()
	wantSteps(t, steps, runOnMachines(t, machines, scriptOf(steps)))
}

func TestStockProgramsBetweenMachines(t *testing.T) {
	const perftestsRow = "BW average"
	runMachineSteps(t, 2, []step{
		{script: "both ibv_rc_pingpong -g 3 -c -n 20 -s 300000", want: "20 iters"},
		{script: "both ibv_rc_pingpong -g 5 -c -n 20 -s 300000 -e", want: "GID 2001:db8::2"},
		{script: "both ibv_uc_pingpong -g 3 -c -n 20", want: "20 iters"},
		{script: "both ibv_ud_pingpong -g 5 -c -n 20", want: "20 iters"},
		{script: "both ib_write_bw -F -n 50 -q 8", want: perftestsRow},
		{script: "both ib_read_bw -F -n 50 -s 200000", want: perftestsRow},
		{script: "both ib_atomic_bw -F -n 50", want: perftestsRow},
		{script: "both_cm 'rping -s -V -C 3' 'rping -c -V -v -C 3 -a 192.0.2.2'", want: "rdma-ping-2"},
		{script: "both_cm 'rping -s -V -C 3 -a ::' 'rping -c -V -v -C 3 -a 2001:db8::2'", want: "rdma-ping-2"},
		{script: "both_cm udaddy 'udaddy -s 192.0.2.2'", want: "return status 0"},
		{want: "return status 0", script: `
			serve mckey -m 239.1.2.3 -b 192.0.2.2 -C 5
			await 'at m2 ip maddr show dev eth0 | grep 239.1.2.3'
			on m1 mckey -s -m 239.1.2.3 -b 192.0.2.1 -C 5
			wait_for_server`},
		{script: "at m1 nstat -asz UdpRcvbufErrors; at m2 nstat -asz UdpRcvbufErrors", want: "UdpRcvbufErrors 0"},
	})
}

func TestAnAdapterFollowsItsInterface(t *testing.T) {
	const port = "/sys/class/infiniband/hca0/ports/1"
	shows := func(file, value string) string {
		return fmt.Sprintf(`await "verbena on m1 -- cat %s/%s | grep %s"`, port, file, value)
	}
	runMachineSteps(t, 1, []step{
		{script: "at m1 verbena up --interface eth0; trap 'verbena down; kill $(cat m1.pid)' EXIT"},
		{script: "verbena on m1 -- cat " + port + "/gid_attrs/ndevs/3", want: "eth0"},
		{script: "verbena on m1 -- ibv_devinfo", want: "active_mtu: 4096"},
		{script: "at m1 ip link set eth0 mtu 1500; await 'verbena on m1 -- ibv_devinfo | grep active_mtu.*1024'"},
		{script: "at m1 ip addr add 192.0.2.77/24 dev eth0;" + shows("gids/7", "ffff:c000:024d")},
		{script: "ip link set to1 down;" + shows("state", "DOWN")},
		{script: "ip link set to1 up;" + shows("state", "ACTIVE")},
		{script: "verbena hca disable m1/hca0; echo $(at m1 ss -Hlun | wc -l) sockets", want: "0 sockets"},
		{script: "verbena hca enable m1/hca0; at m1 ss -Hlun", want: "eth0:4791"},
		{script: "ip link del to1;" + shows("state", "DOWN")},
	})
}

func TestProgramsOnOneMachineTakeTheDirectPath(t *testing.T) {
	output := runOnMachines(t, 1, "on m1 sh -c "+quote(prelude+`
		ib_write_bw -F -n 2000 -s 64 >/dev/null &
		listening 18515
		ib_write_bw -F -n 2000 -s 64 192.0.2.1 >/dev/null
		wait $!
		verbena doctor --json`))
	wantAll(t, output, `"direct_messages": `)
	wantNone(t, output, `"direct_messages": 0,`)
}

func TestMistakesWithInterfacesHaveCauses(t *testing.T) {
	runMachineSteps(t, 1, []step{
		{script: "echo $(at m1 verbena run --roce -- ss -Hlun | wc -l) sockets", want: "0 sockets"},
		{script: "must_fail at m1 verbena run --interface eth9 true", want: "this machine has lo, eth0"},
		{script: "must_fail at m1 verbena run --interface eth0 --netns true", want: "does not go with --netns"},
		{script: "at m1 ip link add bare type bridge"},
		{script: "must_fail at m1 verbena run --interface bare true", want: "bare has no IP address"},
		{script: "must_fail on m1 rping -c -a 198.51.100.1", want: "network is unreachable"},
		{script: "at m1 verbena up --interface eth0; trap 'verbena down; kill $(cat m1.pid)' EXIT"},
		{script: "must_fail on m1 true", want: "UDP port 4791 is taken on eth0"},
	})
}

func TestCommandsOnOneMachineShareItsAdapter(t *testing.T) {
	const startTwo = `
		mkfifo first.in second.in
		at m1 verbena run --interface eth0 -- sh -c 'touch first; read line <first.in; exit 3' &
		first=$!
		await rm first
		at m1 verbena run --interface eth0 -- sh -c 'touch second; cat second.in; ibv_devices' &
		second=$!
		await rm second
	`
	const statuses = `
		a=0 b=0
		wait $first || a=$?
		wait $second || b=$?
		echo statuses $a $b
		rm *.in`
	runMachineSteps(t, 2, []step{
		{want: "rdma-ping-2", script: `
			serve rping -s -V -C 3
			await 'on m2 rdma res show cm_id | grep LISTEN'
			on m2 rping -c -V -v -C 3 -a 192.0.2.2
			wait_for_server`},
		{want: "statuses 3 0", script: startTwo + `
			echo >first.in
			await '! kill -0 $first'
			echo >second.in` + statuses},
		{script: startTwo + "kill -9 $first; echo >second.in" + statuses, want: "statuses 137 0"},
		{script: "echo $(at m1 ss -Hlun | wc -l) sockets", want: "0 sockets"},
		{want: "statuses 125 125", script: startTwo + `
			kill -9 $(at m1 ss -Hlunp | sed -n '1s/.*pid=\([0-9]*\).*/\1/p')
			rm -rf verbena-*` + statuses},
		{want: "ended", script: `
			at m1 verbena run --interface eth0 -- sh -c 'ibv_asyncwatch >watching & echo $! >pid; wait' &
			await 'test -s pid && on m1 verbena objects | grep ibv_asyncwatch'
			must_fail at m1 verbena run --interface eth0 --capture c.pcapng true 2>&1 |
				grep 'theirs: none; yours: --capture=/'
			kill -9 $!
			await '! grep -s "^State:.[^Z]" /proc/$(cat pid)/status'
			echo ended`},
		{script: "on m1 verbena addr m1", want: "192.0.2.1"},
		{want: "8 adapters", script: `
			echo $(for i in $(seq 8); do on m1 ibv_devices & done | grep -c hca0) adapters`},
	})
}

// The faults are those of m1's own cable, which has them both ways.
func TestDataSurvivesFaultsBetweenMachines(t *testing.T) {
	const ping = "verbena on m1 -- rping -c -V -v -S 60000 -a 192.0.2.2"
	startServer := "serve sh -c " + quote(prelude+`rping -s -V -S 60000 &
		echo $! >rping.pid; await 'rdma res show cm_id | grep LISTEN'; touch listens; wait $!`) + "; await rm listens\n"
	runMachineSteps(t, 2, []step{
		{script: "at m1 verbena up --interface eth0; trap 'verbena down; kill $(cat m*.pid)' EXIT"},
		{script: "verbena link impair m1/hca0 --loss 1% --reorder 1%"},
		{script: startServer + ping + " -C 30 | cut -c 1-30; wait_for_server", want: "rdma-ping-29"},
		{script: "verbena link impair m1/hca0 --clear"},
		{want: "healed", script: startServer + ping + ` >pings &
			client=$!
			await grep -q rdma-ping-3: pings
			ip link set to2 nomaster
			await '{ verbena why; on m2 verbena why; } | grep "no answer came"' # whichever has sent last
			ip link set to2 master lan
			before=$(wc -l <pings)
			await '[ $(wc -l <pings) -gt $((before + 3)) ]'
			echo healed`},
		{script: "kill -9 $(cat rping.pid); wait $client || :; wait $server || :; echo ended", want: "ended"},
	})
}

func TestMPIAcrossMachines(t *testing.T) {
	const ranks = 16
	debianOpenMPI.compile(t, "a.out", mebibyte/8)
	job := strings.Replace(commandsFromManual(t, "launchers.md", "mpirun"), "mpirun", debianOpenMPI.launcher, 1)
	output := runOnMachines(t, 4, `
		printf '#!/bin/sh\nmachine=$1; shift; exec at $machine sh -c "$*"\n' >agent
		chmod +x agent
		export OMPI_MCA_plm_rsh_agent=$PWD/agent OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
		# The machines have one boot id and share their cores, and nothing but the adapters may carry the job.
		export UCX_TLS=rc_verbs,ud_verbs,self OMPI_MCA_opal_common_ucx_tls=any OMPI_MCA_btl=self
		export OMPI_MCA_hwloc_base_binding_policy=none
		`+job)
	wantRanks(t, output, ranks)
}

func TestTheGoLibraryBetweenMachines(t *testing.T) {
	if !longTestsWanted() {
		t.Skip("it needs VERBENA_TEST_LONG")
	}
	build := []string{"env", "CGO_ENABLED=0", "go", "build", "-o", binDir + "/netcopy", "./testdata/netcopy"}
	if err := runCommands([][]string{build}); err != nil {
		t.Fatal(err)
	}
	runOnMachines(t, 2, `
		head -c 20000000 /dev/urandom >sent
		at m2 netcopy >received 2>log &
		await grep listening log
		at m1 netcopy 192.0.2.2 <sent
		wait $!
		cmp sent received`)
}
