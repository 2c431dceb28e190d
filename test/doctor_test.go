//go:build linux

package test

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestDoctorMovesDataOnThePathThatItReports(t *testing.T) {
	const (
		usesLibibverbs = "libibverbs.so.1 ok open it"
		onDirectPath   = "checked, on the direct path"
		onEnginePath   = "checked, on the engine path"
	)
	for script, want := range map[string][]string{
		"verbena doctor":                         {"ok start a fabric", usesLibibverbs, onDirectPath},
		"verbena run verbena doctor":             {usesLibibverbs, onDirectPath},
		"verbena run --no-direct verbena doctor": {usesLibibverbs, onEnginePath},
		"verbena run --sm none verbena doctor":   {"ok move data"},
		verbenaWithoutCompiler + "doctor": {
			"without libibverbs", onEnginePath, "will use the engine",
		},
		"verbena run " + withoutLibrary + "verbena doctor": {
			"warning move data", "needs the library in LD_PRELOAD",
		},
	} {
		wantAll(t, runScriptOK(t, script), want...)
	}
}

func TestDoctorAndAFabricDoNotDisturbEachOther(t *testing.T) {
	output, directMessages := runOnFabric(t, "--strict", `
		print_state() {
			`+printCounters+`
			verbena why
			verbena objects
			ls -l /proc/$PPID/fd | grep -c 'memfd:verbena-uverbs\|pipe:\|inotify\|/mem$' || :
		}
		ibv_devinfo >/dev/null
		verbena link down node1/hca1
		verbena fail alloc_pd
		print_state >before

		verbena doctor >/dev/null &
		other=$!
		verbena doctor | grep 'move data'
		wait $other

		print_state >after
		diff before after
		ibv_rc_pingpong -d hca0 2>&1 || : # the fault is still there for a real program`)
	wantAll(t, output, "ok move data", "Couldn't allocate PD")
	if directMessages != 0 {
		t.Errorf("%d messages are counted as direct", directMessages)
	}
}

// These sed scripts make libibverbs look for its providers, or for their driver files, in vain.
const (
	hideProviders   = "s/-rdmav[0-9][0-9]/-rdmav00/g"
	hideDriverFiles = "s,/etc/libibverbs.d,/not/libibverbs.d,"
)

// withEditedLibibverbs returns the start of a command that uses a copy of libibverbs and of its rxe
// provider. A sed script changes the paths that are compiled into that libibverbs.
func withEditedLibibverbs(sedScript string) string {
	return `
		cp /usr/lib/*/libibverbs/librxe-* .
		sed ` + quote(sedScript) + ` /usr/lib/*/libibverbs.so.1 >libibverbs.so.1
		LD_LIBRARY_PATH=$PWD `
}

// inNamespaces returns a command that runs a script in new user and mount namespaces.
func inNamespaces(script string) string { return "unshare -rm sh -ec " + quote(script) }

func skipWithoutNamespaces(t *testing.T) {
	t.Helper()
	if _, status := runScript(t, inNamespaces("true")); status != 0 {
		t.Skip("this user cannot make user and mount namespaces")
	}
}

func TestDoctorNamesWhatIsInTheWay(t *testing.T) {
	for name, c := range map[string]step{
		"no provider": {
			script: withEditedLibibverbs(hideProviders) + "verbena doctor",
			want:   "has no rxe provider",
		},
		"no driver file": {
			script: withEditedLibibverbs(hideDriverFiles) + "verbena doctor",
			want:   "rxe.driver must",
		},
		"descriptors": {script: "ulimit -n 20; verbena doctor", want: "failed descriptors"},
		"file size":   {script: "ulimit -f 1000; verbena doctor", want: "failed file size"},
		"memory calls": {
			script: withFailingSyscall(unix.SYS_PROCESS_VM_READV, unix.EPERM) + "verbena doctor",
			want:   "process_vm_readv fails",
		},
		"inotify": {
			script: inNamespaces("echo 0 >/proc/sys/user/max_inotify_instances; verbena doctor"),
			want:   "failed inotify",
		},
		"watches": {
			script: inNamespaces("echo 0 >/proc/sys/user/max_inotify_watches; verbena doctor"),
			want:   "max_user_watches",
		},
		"proc": {
			script: inNamespaces("mount -t tmpfs none /proc; verbena doctor"),
			want:   "/proc is hidden",
		},
		"other proc": {script: "unshare -rpf verbena doctor", want: "another PID namespace"},
		"TMPDIR": {
			script: inNamespaces(`
				mount -t tmpfs -r none /dev/shm
				TMPDIR=/none PATH=` + binDir + ` HOME=$PWD verbena doctor`),
			want: "TMPDIR is unusable",
		},
		"dumpable": {
			script: `
				cp ` + binDir + `/verbena unreadable
				chmod 111 unreadable
				./unreadable doctor`,
			want: "is not dumpable",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if strings.Contains(c.script, "unshare") {
				skipWithoutNamespaces(t)
			}
			output := wantFailure(t, c.script, 1, c.want)
			wantNone(t, output, "ok  move data")
		})
	}
}

func TestAMissingDriverFileIsReported(t *testing.T) {
	run := withEditedLibibverbs(hideDriverFiles) + "verbena run "
	output, _ := runScript(t, run+"ibv_devices")
	wantAll(t, output, "does not load its rxe provider", "/not/libibverbs.d/rxe.driver")

	output, _ = runScript(t, run+"env RDMAV_DRIVERS=rxe ibv_devices")
	wantAll(t, output, "hca1")
	wantNone(t, output, "verbena:")
}
