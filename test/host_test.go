//go:build linux

package test

import (
	"os"
	"strings"
	"testing"
)

// printHost is a script that prints its host.
const printHost = `cut -d" " -f1 /sys/class/infiniband/hca0/node_desc`

func wantWords(t *testing.T, output, want string) {
	t.Helper()
	if strings.Join(strings.Fields(output), " ") != want {
		t.Errorf("want %q, got:\n%s", want, output)
	}
}

func TestAProcessKeepsItsHostWhateverSetsItsLimits(t *testing.T) {
	const notDumpable = `/usr/bin/python3 -c 'import ctypes, os, resource, sys
ctypes.CDLL(None).prctl(4, 0); limit = (ctypes.c_ulong * 2)(3, 3); ctypes.CDLL(None).setrlimit(10, limit)
os.execv("/bin/sh", ["sh", "-c", sys.argv[1]])' `
	for _, c := range []struct{ name, script, want string }{
		{"ulimit", "ulimit -x; ulimit -Sx 9; ulimit -x; ulimit -x unlimited; " + printHost, "unlimited 9 node2"},
		{"hard limit", "ulimit -x 0; ulimit -x 1 2>/dev/null || ulimit -Hx; " + printHost, "0 node2"},
		{"prlimit", "prlimit --locks=5:6 " + printHost, "node2"},
		{"another process", "verbena on node3 prlimit --pid $$ --locks=5:6; ulimit -Hx; " + printHost, "6 node2"},
		{"static", "env -i /bin/busybox sh -c " + quote("ulimit -x 4; ulimit -x; "+printHost), "4 node2"},
		{"not dumpable", notDumpable + quote(printHost), "node2"},
		{"moving on", "ulimit -x 0; verbena on node3 bash -c " + quote("ulimit -x; "+printHost), "0 node3"},
		{"daemon", "ulimit -x 2; mkfifo go said; (setsid sh -c " + quote("read x <go; "+printHost+" >said") + " &)\n" +
			"echo >go; cat said", "node2"},
	} {
		t.Run(c.name, func(t *testing.T) {
			output, _ := runOnFabric(t, "--hosts 3", "verbena on node2 bash -ec "+quote(c.script))
			wantWords(t, output, c.want)
		})
	}
}

func TestHostsUnderALowHardLimitOnLocks(t *testing.T) {
	output, _ := runScript(t, "prlimit --locks=8:8 verbena run verbena on node2 bash -c "+quote("ulimit -x; "+printHost))
	wantWords(t, output, "8 node2")
	output, _ = runScript(t, "prlimit --locks=0:0 verbena run verbena on node2 true")
	wantAll(t, output, "cannot move to node2", "ulimit -Hx")
}

// Calls from outside are not caught, so these do overwrite the label.
func TestALimitThatIsSetFromOutside(t *testing.T) {
	const victim = "echo $$ >pid; read x <go; " + printHost
	const overwrite = " &\nread pid <pid; prlimit --pid $pid --locks=1:1; echo >go; wait\n"
	output, _ := runScript(t, "mkfifo pid go; verbena run --hosts 3 verbena on node2 sh -c "+
		quote(victim+"; verbena on node3 "+printHost)+overwrite)
	wantWords(t, output, "node2 node3")

	orphan := "(verbena on node2 sh -c " + quote("sh -c "+quote(victim+" >said")+" &") + "); cat said; verbena why"
	output, _ = runScript(t, "mkfifo pid go said; verbena run sh -c "+quote(orphan)+overwrite)
	wantAll(t, output, "is taken to be on node1", "overwritten from outside the fabric")
}

func TestALoginKeepsItsHost(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("su needs root")
	}
	login := "su nobody -s /bin/sh -c " + quote(printHost+"; "+binDir+"/verbena on node3 "+printHost) +
		"\nrunuser -u nobody -- " + printHost
	cmd := scriptCommand(t, "HOME=$PWD verbena run --hosts 3 verbena on node2 sh -ec "+quote(login))
	cmd.SysProcAttr.Credential = nil
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Error(err)
	}
	wantWords(t, string(output), "node2 node3 node2")
}
