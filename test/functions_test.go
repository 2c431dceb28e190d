//go:build linux

package test

// This file has the shell functions and other pieces of script that several tests use.

import (
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
)

// prelude starts every script. It makes the script stop at the first command that fails.
const prelude = `set -e

# listening PORT waits until a TCP server listens on the port.
listening() {
	until grep -q ":$(printf %04X "$1") 0*:0000 0A" /proc/net/tcp /proc/net/tcp6 2>/dev/null; do
		sleep 0.01
	done
}

# await COMMAND repeats a command until it succeeds, and fails after a minute.
await() {
	deadline=$(($(date +%s) + 60))
	until eval "$*" >/dev/null 2>&1; do
		if [ $(date +%s) -ge $deadline ]; then
			echo "gave up on: $*"
			return 1
		fi
		sleep 0.02
	done
}

# must_fail COMMAND ends the script if the command succeeds. "! COMMAND" would not, under set -e.
must_fail() {
	if "$@"; then
		echo "this should have failed: $*"
		exit 1
	fi
}
`

// serverFunctions run one server at a time on node2, with its output in server.log. PEER is the
// address of the server's second adapter, and OWN that of the client's.
const serverFunctions = `
export PEER=$(verbena addr node2/hca1) OWN=$(verbena addr node1/hca1)

start_server() {
	: >server.log # now, or a wait for the server's words could find the last server's
	verbena on node2 -- "$@" >server.log 2>&1 &
	server=$!
}

# start_cm_server COMMAND also waits until the server listens with rdma_cm.
start_cm_server() {
	start_server "$@"
	await 'verbena on node2 -- rdma res show cm_id | grep LISTEN'
}

# wait_for_server waits until the server has succeeded, and prints its output.
wait_for_server() {
	wait $server || { cat server.log; exit 1; }
	cat server.log
}

kill_server() {
	kill -9 $server
	wait $server 2>/dev/null || :
}
`

// openSMFunctions start and stop instances of opensm.
const openSMFunctions = `
# start_opensm NAME HOST ADAPTER [OPTION...] puts the process id in $sm, and the log in NAME/log.
start_opensm() {
	name=$1 host=$2 adapter=$3
	shift 3
	mkdir "$name"
	printf 'sminfo_polling_timeout 100\npolling_retry_number 2\n' >"$name/conf"
	guid=$(verbena on "$host" -- ibstat -p "$adapter" | head -1)
	OSM_TMP_DIR=$name OSM_CACHE_DIR=$name verbena on "$host" -- \
		opensm -F "$name/conf" -f "$name/log" -d2 -g "$guid" "$@" >/dev/null &
	sm=$!
}

# await_subnet_up NAME waits until that opensm has brought the fabric up.
await_subnet_up() { await grep -q "'SUBNET UP'" "$1/log"; }

# stop_opensm PID
stop_opensm() {
	kill -9 "$1"
	wait "$1" 2>/dev/null || :
}

# lid PLACE prints the LID of a port.
lid() { verbena stat "$1" | awk 'NR == 2 { print $4 }'; }
`

// pingFunction defines `ping_twice ARGUMENT...`, which fails unless two pings in a row are
// answered. The first may have to find the neighbour, and the second uses what it has set up.
const pingFunction = `
ping_once() { ping -q -c 1 -W 2 "$@" | grep ' 0% packet loss'; }
ping_twice() { ping_once "$@" >/dev/null && ping_once "$@"; }
`

// footprintFunction defines `footprint`, which prints how many descriptors and queue mappings the
// fabric's process holds for programs.
const footprintFunction = `
ibv_devinfo >/dev/null # opening the first device makes a pipe that stays

footprint() {
	verbena doctor >/dev/null # makes the fabric notice the processes that have ended
	ls -l /proc/$PPID/fd | grep -c 'memfd:verbena-uverbs\|pipe:\|/mem$\|/pagemap$'
	grep -c verbena-uverbs /proc/$PPID/maps || :
}
`

// printCounters prints the name and value of each of this host's port counters.
const printCounters = "grep . /sys/class/infiniband/*/ports/1/counters/*"

// withoutLibrary, before a command, runs it without the preloaded library.
const withoutLibrary = "env -u LD_PRELOAD "

// verbenaWithoutCompiler, before its arguments, runs verbena where it finds neither a C compiler
// nor a library in its cache.
const verbenaWithoutCompiler = "verbena=$(command -v verbena); PATH=/none HOME=$PWD $verbena "

// withFailingSyscall returns the start of a command that runs under a seccomp filter, which makes
// one system call fail.
func withFailingSyscall(number int, errno syscall.Errno) string {
	const program = `
import ctypes, os, struct, sys
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
SECCOMP_RET_ERRNO, SECCOMP_RET_ALLOW = 0x50000, 0x7fff0000
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2

number, errno, command = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
instructions = [
    (LOAD, 0, 0, 0),
    (JUMP_IF_EQUAL, 0, 1, number),
    (RETURN, 0, 0, SECCOMP_RET_ERRNO | errno),
    (RETURN, 0, 0, SECCOMP_RET_ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
sock_fprog = struct.pack("HP", len(instructions), ctypes.addressof(code))
prctl = ctypes.CDLL(None).prctl
prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, sock_fprog)
os.execvp(command[0], command)`
	return fmt.Sprintf("%s %d %d ", python(program), number, errno)
}

// python returns a command that runs a Python program.
func python(program string) string { return "/usr/bin/python3 -c " + quote(program) }

// endpoint is a host, and the arguments that make a program use one of its ports.
type endpoint struct{ host, args string }

// The usual ends of a connection differ in both host and adapter.
var (
	client = endpoint{host: "node1", args: "-d hca0"}
	server = endpoint{host: "node2", args: "-d hca1"}
)

// serverAndClient returns a script that runs a program as a server on to, and as its client on
// from. Both must succeed. It prints the client's output, and then the server's.
func serverAndClient(program string, from, to endpoint) string {
	program += gidOption(program)
	on := func(e endpoint) string {
		return fmt.Sprintf("verbena on %s -- %s -p $port %s", e.host, program, e.args)
	}
	return setFreePort() +
		on(to) + " >server.log 2>&1 &\n" +
		"listening $port\n" +
		on(from) + " localhost || { cat server.log; exit 1; }\n" +
		"wait $! || { cat server.log; exit 1; }\n" +
		"cat server.log\n"
}

// gidOption returns what libibverbs' pingpongs need if all fabrics are RoCE's. Other programs choose a GID.
func gidOption(program string) string {
	if roceAll() && strings.Contains(program, "_pingpong") && !strings.Contains(program, " -g ") {
		return " -g 3"
	}
	return ""
}

// setFreePort returns a line of script that puts the number of a free TCP port in $port.
func setFreePort() string { return fmt.Sprintf("\nport=%d\n", freePort()) }

var portsTried atomic.Int32

// freePort returns a TCP port that is free, and that it has not returned before. These ports lie
// below the range from which the kernel picks those of clients.
func freePort() int {
	const base = 21000
	for {
		port := base + int(portsTried.Add(1))
		if listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil {
			listener.Close()
			return port
		}
	}
}
