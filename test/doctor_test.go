//go:build linux

package test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestDoctorMovesDataOnThePathThatItReports(t *testing.T) {
	const (
		withoutCompiler = "v=$(command -v verbena); PATH=/none HOME=$PWD $v "
		libibverbs      = "libibverbs.so.1 ok open it"
	)
	for _, c := range [][]string{
		{"verbena doctor", "ok start a fabric", libibverbs, "checked, on the direct path"},
		{"verbena run verbena doctor", libibverbs, "checked, on the direct path"},
		{"verbena run --no-direct verbena doctor", libibverbs, "checked, on the engine path"},
		{"verbena run --sm none verbena doctor", "ok move data"},
		{withoutCompiler + "doctor", "without libibverbs", "checked, on the engine path", "will use the engine"},
		{"verbena run env -u LD_PRELOAD verbena doctor", "warning move data", "needs the library in LD_PRELOAD"},
	} {
		script, says := c[0], c[1:]
		output, status := runScript(t, script)
		if status != 0 {
			t.Errorf("%s: status %#x:\n%s", script, status, output)
		}
		wantAll(t, output, says...)
	}
}

func TestDoctorAndAFabricDoNotDisturbEachOther(t *testing.T) {
	output, direct := runOnFabric(t, "--strict", `state() {
	grep . /sys/class/infiniband/*/ports/1/counters/*; verbena why; verbena objects
	ls -l /proc/$PPID/fd | grep -c 'memfd:verbena-uverbs\|pipe:\|inotify\|/mem$' || :
}
ibv_devinfo >/dev/null
verbena link down node1/hca1
verbena fail alloc_pd
state >before
verbena doctor >/dev/null & other=$!
verbena doctor | grep 'move data'; wait $other
state >after; diff before after
ibv_rc_pingpong -d hca0 2>&1 || :`)
	wantAll(t, output, "ok move data", "Couldn't allocate PD")
	if direct != 0 {
		t.Errorf("%d messages are counted as direct", direct)
	}
}

// withFailingSyscall returns the start of a command that runs with a system call failing.
func withFailingSyscall(call int) string {
	return fmt.Sprintf(`/usr/bin/python3 -c 'import ctypes, os, struct, sys
rules = struct.pack("HBBI" * 4, 0x20, 0, 0, 0, 0x15, 0, 1, %d, 6, 0, 0, 0x50001, 6, 0, 0, 0x7fff0000)
code = ctypes.create_string_buffer(rules)
prctl = ctypes.CDLL(None).prctl
prctl(38, 1, 0, 0, 0), prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code)))
os.execvp(sys.argv[1], sys.argv[1:])' `, call)
}

const moveConfig = "s,/etc/libibverbs.d,/not/libibverbs.d,"

// editedLibibverbs returns the start of a command that has a copy of libibverbs, and of its
// provider, in which a sed script has changed the places that it looks in.
func editedLibibverbs(script string) string {
	return "cp /usr/lib/*/libibverbs/librxe-* .; sed " + quote(script) +
		" /usr/lib/*/libibverbs.so.1 >libibverbs.so.1; LD_LIBRARY_PATH=$PWD "
}

func TestDoctorNamesWhatIsInTheWay(t *testing.T) {
	const inNamespaces = "unshare -rm sh -ec "
	_, namespaces := runScript(t, inNamespaces+"true")
	for _, c := range []struct{ name, script, says string }{
		{"no provider", editedLibibverbs("s/-rdmav[0-9][0-9]/-rdmav00/g") + "verbena doctor", "has no rxe provider"},
		{"no driver file", editedLibibverbs(moveConfig) + "verbena doctor", "rxe.driver must"},
		{"descriptors", "ulimit -n 20; verbena doctor", "failed descriptors"},
		{"file size", "ulimit -f 1000; verbena doctor", "failed file size"},
		{"memory calls", withFailingSyscall(unix.SYS_PROCESS_VM_READV) + "verbena doctor", "process_vm_readv fails"},
		{"inotify", inNamespaces + "'echo 0 >/proc/sys/user/max_inotify_instances; verbena doctor'", "failed inotify"},
		{"watches", inNamespaces + "'echo 0 >/proc/sys/user/max_inotify_watches; verbena doctor'", "max_user_watches"},
		{"proc", inNamespaces + "'mount -t tmpfs none /proc; verbena doctor'", "/proc is hidden"},
		{"other proc", "unshare -rpf verbena doctor", "another PID namespace"},
		{"TMPDIR", inNamespaces + "'mount -t tmpfs -r none /dev/shm; " +
			"TMPDIR=/none PATH=" + binDir + " HOME=$PWD verbena doctor'",
			"TMPDIR is unusable"},
		{"dumpable", "cp " + binDir + "/verbena unread; chmod 111 unread; ./unread doctor", "is not dumpable"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if strings.Contains(c.script, "unshare") && namespaces != 0 {
				t.Skip("user namespaces are not available")
			}
			output, status := runScript(t, c.script)
			if status.ExitStatus() != 1 || strings.Contains(output, "ok  move data") {
				t.Errorf("status %#x:\n%s", status, output)
			}
			wantAll(t, output, c.says)
		})
	}
}

func TestAMissingDriverFileIsReported(t *testing.T) {
	run := editedLibibverbs(moveConfig) + "verbena run "
	output, _ := runScript(t, run+"ibv_devices")
	wantAll(t, output, "does not load its rxe provider", "/not/libibverbs.d/rxe.driver")
	output, _ = runScript(t, run+"env RDMAV_DRIVERS=rxe ibv_devices")
	if !strings.Contains(output, "hca1") || strings.Contains(output, "verbena:") {
		t.Errorf("with RDMAV_DRIVERS:\n%s", output)
	}
}
