//go:build linux

package test

// These tests run programs that use no RDMA, and that a fabric must not disturb.

import "testing"

// Each job that ends sends the shell a SIGCHLD, which may interrupt an intercepted call.
func TestDashWithBackgroundJobsEnding(t *testing.T) {
	const script = `
		failed=0 i=0
		while [ $((i += 1)) -le 30000 ]; do
			[ $((i % 20)) = 0 ] && { : & }
			[ -e /etc/passwd ] && [ -r /etc/passwd ] && [ -c /dev/infiniband/uverbs0 ] &&
				read line </etc/passwd || failed=$((failed + 1))
			set -- /etc/libibverbs.d/rx*.driver
			[ "$1" = /etc/libibverbs.d/rxe.driver ] || failed=$((failed + 1))
		done
		echo "$failed of $((i - 1)) failed"`
	output, _ := runOnFabric(t, "", "dash -c "+quote(script))
	wantWords(t, output, "0 of 30000 failed")
}

func TestPythonUnderAnIntervalTimer(t *testing.T) {
	output, _ := runOnFabric(t, "", python(`
import glob, os, pwd, signal

def calls_succeed():
    return (os.path.isfile("/etc/passwd")
            and os.access("/etc/passwd", os.R_OK)
            and pwd.getpwuid(0)
            and os.path.exists("/dev/infiniband/uverbs0")
            and glob.glob("/etc/libibverbs.d/rx*.driver"))

signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
failed = sum(not calls_succeed() for _ in range(30000))
signal.setitimer(signal.ITIMER_REAL, 0)
print(failed, "failed")`))
	wantWords(t, output, "0 failed")
}

// busybox is static, so it has neither the preloaded library nor glibc's choice of system calls.
func TestEmulatedPaths(t *testing.T) {
	steps := []step{
		{want: "0x3 node1 hca1", script: `
			cat /sys/class/infiniband/hca1/ports/1/lid \
				/sys/class/../class//infiniband/hca1/../hca1/node_desc`},
		{
			script: "ls /sys/class/infiniband /sys/class/infiniband_verbs/uverbs1",
			want: "/sys/class/infiniband: hca0 hca1 " +
				"/sys/class/infiniband_verbs/uverbs1: abi_version dev device ibdev subsystem uevent",
		},
		{want: "character special file e7:c1", script: `
			stat -c '%F %t:%T' /dev/infiniband/uverbs1`},
		{want: "/sys/class/infiniband/hca0/ports/1/state", script: `
			find /sys/class/infiniband/hca0/ -name state`},
		{want: "missing", script: `
			cat /sys/class/infiniband/hca2/node_desc 2>/dev/null || echo missing`},
		{want: "128 0xffff 0x0000", script: `
			keys=/sys/class/infiniband/hca0/ports/1/pkeys
			ls $keys | wc -l
			cat $keys/0 $keys/00 $keys/127 $keys/128 $keys/0/0 2>/dev/null`},
		{want: "refused", script: `
			(echo 1 >/sys/class/infiniband/hca0/node_guid) 2>/dev/null || echo refused`},
		{want: "1: CA", script: `
			(cd /sys/class && cat infiniband/hca0/node_type)`},
		{want: "100 Gb/sec (4X EDR) 4: ACTIVE ../../../..", script: `
			cd /sys/class/infiniband/hca0 && cd -P ports &&
				cat 1/rate ../../hca0/ports/1/state && ls -d ../../../..`},
		{want: "contained", script: `
			ls ../../../../../../../../../../node1 2>/dev/null || echo contained`},
	}
	for _, shell := range []string{"dash", "bash", "env -i /bin/dash", "busybox sh"} {
		t.Run(shell, func(t *testing.T) {
			output, _ := runOnFabric(t, "", shell+" -c "+quote(scriptOf(steps)))
			for i, part := range outputsOf(t, steps, output) {
				wantWords(t, part, steps[i].want)
			}
		})
	}
}

// The preloaded library has its own realpath, which must differ from libc's only in speed.
func TestRealpathIsAsOutside(t *testing.T) {
	// The program prints how realpath resolves each of the 4,096 paths of three components.
	resolveAll := python(`
import ctypes, errno, itertools
libc = ctypes.CDLL(None, use_errno=True)
libc.realpath.restype = ctypes.c_char_p
components = ["", ".", "..", "...", "f", "d", "g", "in", "abs", "up",
              "loop", "dangling", "none", "root", "shut", "x" * 300]
for path in map("/".join, itertools.product(components, repeat=3)):
    ctypes.set_errno(0)
    buffer = ctypes.create_string_buffer(4096)
    resolved = libc.realpath(path.encode(), buffer)
    error = 0 if resolved else ctypes.get_errno()
    missing_prefix = buffer.value if error == errno.ENOENT else ""
    same_when_allocated = resolved == libc.realpath(path.encode(), None)
    print(path, resolved, error, missing_prefix, same_when_allocated)`)
	output, _ := runScript(t, `
		mkdir -p d/e shut
		chmod 0 shut
		touch f d/g
		ln -s d/e in
		ln -s $PWD/d abs
		ln -s loop loop
		ln -s none dangling
		ln -s ../../f d/e/up
		ln -s / root

		`+resolveAll+` >outside
		verbena run -- `+resolveAll+` | diff outside - | head -20
		wc -l <outside
		chmod 700 shut`)
	wantWords(t, output, "4096")
}
