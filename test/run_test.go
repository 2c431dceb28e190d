//go:build linux

package test

import (
	"encoding/json"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// runCase is a script, how it should end, and a part of what it should print.
type runCase struct {
	script string
	status syscall.WaitStatus
	want   string
}

func exited(code int) syscall.WaitStatus { return syscall.WaitStatus(code << 8) }

func killedBy(signal syscall.Signal) syscall.WaitStatus { return syscall.WaitStatus(signal) }

func checkRunCases(t *testing.T, cases []runCase) {
	t.Helper()
	for _, c := range cases {
		output, status := runScript(t, c.script)
		if status != c.status {
			t.Errorf("%s: status %#x, want %#x:\n%s", c.script, status, c.status, output)
			continue
		}
		wantAll(t, output, c.want)
	}
}

func TestRunBehavesLikeEnv(t *testing.T) {
	checkRunCases(t, []runCase{
		{script: "verbena run sh -c 'exit 42'", status: exited(42)},
		{script: "exec verbena run -- sh -c 'kill -TERM $$'", status: killedBy(syscall.SIGTERM)},
		{script: "exec verbena run -- sh -c 'kill -KILL $$'", status: killedBy(syscall.SIGKILL)},
		{script: "echo in | verbena run -- sh -c 'cat; echo third >&3' 3>&1", want: "in third"},
		{script: "trap '' HUP; verbena run -- sh -c 'kill -HUP $$; echo survived'", want: "survived"},
		{script: "echo 'echo $1' >s; chmod +x s; verbena run ./s plain", want: "plain"},
		{script: "echo 'ls /dev/infiniband' | SHELL=/bin/dash verbena shell --hcas 3", want: "uverbs2"},
		{
			script: "verbena run no-such-program",
			status: exited(127),
			want:   "cannot run no-such-program: executable file not found",
		},
		{script: "verbena run /etc/passwd", status: exited(126), want: "permission denied"},
	})
}

// `run` and `on` exit with 125 for a failure of their own, and other commands with 1.
func TestBadArgumentsAreExplained(t *testing.T) {
	const noSuchHost = `no host "node3"; the hosts are node1, node2`
	for _, c := range []step{
		{script: "verbena run", want: "run needs a command"},
		{script: "verbena run --hosts 0 true", want: "at least 1 host"},
		{script: "verbena run --host node3 true", want: noSuchHost},
		{script: "verbena run verbena on node3 true", want: noSuchHost},
		{
			script: `printf 'version: 1\nhosts: 3\n' >f; verbena run -f f true`,
			want:   "f:2: hosts must be a list",
		},
		{script: "verbena run -f /dev/zero true", want: "at most 64 MiB"},
		{script: "verbena run -f f --hosts 2 true", want: "give either -f"},
		{script: "verbena run verbena run true", want: "already inside a fabric"},
	} {
		wantFailure(t, c.script, 125, c.want)
	}
	wantFailure(t, "verbena run verbena stat node1/hca2", 1, "the choices are node1/hca0, node1/hca1")
	wantFailure(t, "verbena stat", 1, "there is no fabric here")
}

func TestAnUnfitMachineIsExplained(t *testing.T) {
	const withOldKernel = "setarch --uname-2.6 "
	withoutSeccomp := withFailingSyscall(unix.SYS_SECCOMP, unix.ENOSYS)
	wantFailure(t, "unshare -rpf verbena run true", 125, "another PID namespace")
	wantFailure(t, withOldKernel+"verbena run true", 125, "too old; use Linux 5.19")
	wantFailure(t, withOldKernel+"verbena doctor", 1, "failed kernel")
	wantFailure(t, withoutSeccomp+"verbena run true", 125,
		"seccomp notification is unavailable (function not implemented); it needs")
	wantFailure(t, withoutSeccomp+"verbena doctor", 1, "failed seccomp")
}

func TestCommandsThatSucceed(t *testing.T) {
	const (
		printAdapter    = "cat /sys/class/infiniband/hca0/node_desc"
		withoutProvider = "cp /usr/lib/*/libibverbs.so.1 .; LD_LIBRARY_PATH=$PWD "
	)
	checkRunCases(t, []runCase{
		{
			script: "verbena run verbena on node2 env -i /usr/bin/setsid -w " + printAdapter,
			want:   "node2 hca0",
		},
		{script: "verbena run verbena on 0256:4200:0000:0041 " + printAdapter, want: "node2 hca0"},
		{
			script: withoutProvider + "verbena run ibv_devices",
			want:   "has no rxe provider, so its programs see no adapter; install",
		},
		{script: "verbena doctor", want: "Programs will use the direct path."},
		{script: "verbena run --no-direct verbena doctor", want: "This fabric uses the engine path."},
		{script: verbenaWithoutCompiler + "doctor", want: "no C compiler to build it"},
		{script: verbenaWithoutCompiler + "run /bin/sh -c 'verbena stat'", want: "node2/hca1/1"},
		{script: "ulimit -n 200; verbena run ibv_devinfo", want: "PORT_ACTIVE"},
		{script: "verbena run sh -c 'ulimit -Sn 100; ibv_devinfo'", want: "PORT_ACTIVE"},
		{script: "verbena version", want: "linux/"},
	})
}

func TestStatAsJSON(t *testing.T) {
	output, _ := runOnFabric(t, "", "verbena stat --json node1/hca1")
	var got struct{ Ports []json.RawMessage }
	if err := json.Unmarshal([]byte(output), &got); err != nil || len(got.Ports) != 1 {
		t.Fatal(err, output)
	}
	const upToTheCounters = `{
		"place": "node1/hca1/1",
		"node_guid": "0x0256420000000020",
		"port_guid": "0x0256420000000021",
		"lid": 3,
		"sm_lid": 1,
		"state": "Active",
		"physical_state": "LinkUp",
		"rate": "4xEDR",
		"gbps": 100,
		"peer": "switch1/2",
		"present": true,
		"sent_bytes":`
	wantAll(t, output,
		singleSpaced(upToTheCounters),
		`"received_bytes": `,
		`"ipv4": "127.1.1.2", "ipv6": "fd56:4200::1:2", "link_layer": "InfiniBand" }`,
	)
}

// The command leaves two processes behind, in a session of their own, that ignore SIGTERM.
func TestNoProcessIsLeftBehind(t *testing.T) {
	const daemon = `
		trap "" TERM
		sleep 1000 &
		echo $$ $! >pids
		wait`
	startDaemon := "setsid sh -c " + quote(daemon) + ` >/dev/null 2>&1 &
		until [ -s pids ]; do sleep 0.01; done`
	output := runScriptOK(t, "verbena run -- sh -c "+quote(startDaemon)+`
		for pid in $(cat pids); do [ -e /proc/$pid ] || echo gone; done`)
	wantWords(t, output, "gone gone")
}
