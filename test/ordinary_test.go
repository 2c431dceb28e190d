//go:build linux

package test

import (
	"strings"
	"testing"
)

func TestDashWithBackgroundJobsEnding(t *testing.T) {
	output, _ := runOnFabric(t, "", `dash -c '
failed=0 i=0
while [ $((i += 1)) -le 30000 ]; do
	[ $((i % 20)) = 0 ] && { : & }
	[ -e /etc/passwd ] && [ -r /etc/passwd ] && [ -c /dev/infiniband/uverbs0 ] && read line </etc/passwd || failed=$((failed + 1))
	set -- /etc/libibverbs.d/rx*.driver
	[ "$1" = /etc/libibverbs.d/rxe.driver ] || failed=$((failed + 1))
done
echo "$failed of $((i - 1)) failed"'`)
	wantAll(t, "."+output, ".0 of 30000 failed")
}

func TestPythonUnderAnIntervalTimer(t *testing.T) {
	output, _ := runOnFabric(t, "", `/usr/bin/python3 -c '
import glob, os, pwd, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
failed = 0
for _ in range(30000):
    failed += not (os.path.isfile("/etc/passwd") and os.access("/etc/passwd", os.R_OK) and pwd.getpwuid(0)
                   and os.path.exists("/dev/infiniband/uverbs0") and glob.glob("/etc/libibverbs.d/rx*.driver"))
signal.setitimer(signal.ITIMER_REAL, 0)
print(failed, "failed")'`)
	wantAll(t, "."+output, ".0 failed")
}

// busybox is static, so it has neither the library nor glibc's way of doing things.
func TestServedPaths(t *testing.T) {
	const script = `
cat /sys/class/infiniband/hca1/ports/1/lid /sys/class/../class//infiniband/hca0/../hca1/node_desc
ls /sys/class/infiniband /sys/class/infiniband_verbs/uverbs1
stat -c '%F %t:%T' /dev/infiniband/uverbs1
find /sys/class/infiniband/hca0 -name state
cat /sys/class/infiniband/hca2/node_desc 2>/dev/null || echo missing
keys=/sys/class/infiniband/hca0/ports/1/pkeys; ls $keys | wc -l; cat $keys/0 $keys/00 $keys/127 $keys/128 $keys/0/0 2>/dev/null
(echo 1 >/sys/class/infiniband/hca0/node_desc) 2>/dev/null || echo refused
(cd /sys/class && cat infiniband/hca0/node_type)
cd /sys/class/infiniband/hca0 && cd -P ports && cat 1/rate ../../hca1/ports/1/state && ls -d ../../../..
ls ../../../../../../../../../../node1 2>/dev/null || echo contained`
	const want = `0x3 node1 hca1 /sys/class/infiniband: hca0 hca1 /sys/class/infiniband_verbs/uverbs1: abi_version dev ibdev ` +
		`character special file e7:c1 /sys/class/infiniband/hca0/ports/1/state missing 128 0xffff 0x0000 refused 1: CA ` +
		`100 Gb/sec (4X EDR) 4: ACTIVE ../../../.. contained`
	for _, shell := range []string{"dash", "bash", "env -i /bin/dash", "busybox sh"} {
		t.Run(shell, func(t *testing.T) {
			if output, _ := runOnFabric(t, "", shell+" -c "+quote(script)); strings.Join(strings.Fields(output), " ") != want {
				t.Error(output)
			}
		})
	}
}

// The library has a realpath of its own, which must be libc's in all but speed.
func TestRealpathIsAsOutside(t *testing.T) {
	const script = `mkdir -p d/e shut; touch f d/g; ln -s d/e in; ln -s $PWD/d abs; ln -s loop loop; ln -s none dangling; ln -s ../../f d/e/up; ln -s / root; chmod 0 shut
program='import ctypes, itertools
c = ctypes.CDLL(None, use_errno=True); c.realpath.restype = ctypes.c_char_p
parts = ["", ".", "..", "...", "f", "d", "g", "in", "abs", "up", "loop", "dangling", "none", "root", "shut", "x" * 300]
for path in map("/".join, itertools.product(parts, repeat=3)):
    ctypes.set_errno(0); out = ctypes.create_string_buffer(4096)
    found = c.realpath(path.encode(), out); errno = 0 if found else ctypes.get_errno()
    print(path, found, errno, out.value if errno == 2 else "", found == c.realpath(path.encode(), None))'
/usr/bin/python3 -c "$program" >outside; verbena run -- /usr/bin/python3 -c "$program" | diff outside - | head -20; wc -l <outside; chmod 700 shut`
	if output, _ := runScript(t, script); output != "4096\n" {
		t.Error(output)
	}
}
