//go:build linux

package test

// Verbena records a process's host in its limit on file locks, which `ulimit -x` reads and sets.

import (
	"os"
	"testing"
)

// printHost is a command that prints the name of the host that it runs on.
const printHost = `cut -d" " -f1 /sys/class/infiniband/hca0/node_desc`

func TestAProcessKeepsItsHostWhateverSetsItsLimits(t *testing.T) {
	const setLimitWhileNotDumpable = `
import ctypes, os, sys
PR_SET_DUMPABLE, RLIMIT_LOCKS = 4, 10
libc = ctypes.CDLL(None)
libc.prctl(PR_SET_DUMPABLE, 0)
libc.setrlimit(RLIMIT_LOCKS, (ctypes.c_ulong * 2)(3, 3))
os.execv("/bin/sh", ["sh", "-c", sys.argv[1]])`
	for name, c := range map[string]step{
		"ulimit": {
			script: "ulimit -x; ulimit -Sx 9; ulimit -x; ulimit -x unlimited; " + printHost,
			want:   "unlimited 9 node2",
		},
		"hard limit": {
			script: "ulimit -x 0; ulimit -x 1 2>/dev/null || ulimit -Hx; " + printHost,
			want:   "0 node2",
		},
		"prlimit": {
			script: "prlimit --locks=5:6 " + printHost,
			want:   "node2",
		},
		"another process": {
			script: "verbena on node3 prlimit --pid $$ --locks=5:6; ulimit -Hx; " + printHost,
			want:   "6 node2",
		},
		"static": {
			script: "env -i /bin/busybox sh -c " + quote("ulimit -x 4; ulimit -x; "+printHost),
			want:   "4 node2",
		},
		"not dumpable": {
			script: python(setLimitWhileNotDumpable) + " " + quote(printHost),
			want:   "node2",
		},
		"moving on": {
			script: "ulimit -x 0; verbena on node3 bash -c " + quote("ulimit -x; "+printHost),
			want:   "0 node3",
		},
		"daemon": {
			script: `
				ulimit -x 2
				mkfifo go said
				(setsid sh -c ` + quote("read x <go; "+printHost+" >said") + ` &)
				echo >go
				cat said`,
			want: "node2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			output, _ := runOnFabric(t, "--hosts 3", "verbena on node2 bash -ec "+quote(c.script))
			wantWords(t, output, c.want)
		})
	}
}

func TestHostsUnderALowHardLimitOnLocks(t *testing.T) {
	const runOnNode2 = " verbena run verbena on node2 "
	output, _ := runScript(t, "prlimit --locks=8:8"+runOnNode2+"bash -c "+quote("ulimit -x; "+printHost))
	wantWords(t, output, "8 node2")

	output, _ = runScript(t, "prlimit --locks=0:0"+runOnNode2+"true")
	wantAll(t, output, "cannot move to node2", "ulimit -Hx")
}

// Calls from outside the fabric are not intercepted, so they do overwrite the record of the host.
func TestALimitThatIsSetFromOutside(t *testing.T) {
	// The victim prints its host once its limit has been overwritten.
	const victim = "echo $$ >pid; read x <go; " + printHost
	runAndOverwrite := func(arguments string) string {
		output, _ := runScript(t, `
			mkfifo pid go said
			verbena run `+arguments+` &
			read pid <pid
			prlimit --pid $pid --locks=1:1
			echo >go
			wait`)
		return output
	}

	// A process falls back on its ancestors' host, and can still move to another.
	script := victim + "; verbena on node3 " + printHost
	wantWords(t, runAndOverwrite("--hosts 3 verbena on node2 sh -c "+quote(script)), "node2 node3")

	// An orphan has no ancestor on its host.
	startOrphan := "sh -c " + quote(victim+" >said") + " &"
	script = "(verbena on node2 sh -c " + quote(startOrphan) + "); cat said; verbena why"
	wantAll(t, runAndOverwrite("sh -c "+quote(script)),
		"is taken to be on node1", "overwritten from outside the fabric")
}

func TestALoginKeepsItsHost(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("su needs root")
	}
	afterSu := printHost + "; " + binDir + "/verbena on node3 " + printHost
	logins := "su nobody -s /bin/sh -c " + quote(afterSu) + "\nrunuser -u nobody -- " + printHost
	cmd := scriptCommand(t, "HOME=$PWD verbena run --hosts 3 verbena on node2 sh -ec "+quote(logins))
	cmd.SysProcAttr.Credential = nil // stays root
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Error(err)
	}
	wantWords(t, string(output), "node2 node3 node2")
}
