//go:build linux

package test

// These tests start containers inside a fabric, and a fabric inside a container. Their root has the
// machine's /usr, so no image is needed.

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// makeRoot is a script that makes the directory root, for a container that has /usr mounted there.
const makeRoot = `
	mkdir -p root/usr root/etc root/tmp root/proc root/sys root/dev
	for dir in bin sbin lib lib64; do ln -s usr/$dir root/$dir; done
	cp -r /etc/libibverbs.d root/etc
	echo '127.0.0.1 localhost box' >root/etc/hosts
`

// podmanFunction defines `podman_run ARGUMENT...`, for a podman that keeps all it has in the script's directory.
const podmanFunction = `
	mkdir runtime
	podman_run() {
		XDG_RUNTIME_DIR=$PWD/runtime podman --root $PWD/store --runroot $PWD/run --tmpdir $PWD/tmp \
			--storage-driver vfs --runtime runc --cgroup-manager cgroupfs --events-backend none --log-level fatal \
			run --rm --network none -v /usr:/usr:ro "$@"
	}
`

// skipWithoutLongTool skips a test unless the long ones are wanted, and a program is installed.
func skipWithoutLongTool(t *testing.T, name string) {
	t.Helper()
	skipWithoutNamespaces(t)
	if _, err := exec.LookPath(name); err != nil || !longTestsWanted() {
		t.Skip("it needs VERBENA_TEST_LONG, and", name)
	}
}

func TestASandboxOfBubblewrapHasItsHostsAdapters(t *testing.T) {
	skipWithoutNamespaces(t)
	const sandbox = makeRoot + `
		sandbox() {
			verbena on node2 -- bwrap --bind root / --ro-bind /usr /usr --dev /dev --proc /proc \
				--unshare-user --unshare-pid --unshare-uts "$@"
		}
		loader=$(ls /usr/lib/*/ld-linux-*.so.? | head -n 1)
		cp $loader root/other-loader
	` + "\n"
	const whichLibrary = `grep -o 'libverbena\|memfd:verbena' /proc/self/maps`
	steps := []step{
		{setFreePort() + `
			sandbox --dev-bind /dev/infiniband /dev/infiniband ibv_rc_pingpong -p $port -n 100 &
			listening $port
			ibv_rc_pingpong -p $port -n 100 node2
			wait $!`, "100 iters"},
		{"sandbox --dev-bind /dev/infiniband/uverbs1 /dev/infiniband/uverbs1 ibv_devices", "hca1 0256420000000040"},
		{"sandbox --ro-bind /sys/class/infiniband /sys/class/infiniband ls /sys/class/infiniband", "hca0 hca1"},
		{"sandbox " + whichLibrary, "libverbena"},
		{"sandbox /other-loader /usr/bin/" + whichLibrary, "memfd:verbena"},
		{"sandbox hostname; sandbox --hostname box hostname", "node2 box"},
		{"sandbox cat /etc/hosts | wc -l; echo line", "1 line"},
	}
	output, _ := runOnFabric(t, "", sandbox+scriptOf(steps))
	wantSteps(t, steps, output)
	wantNone(t, output, "ERROR")
}

func TestAProgramOfMuslRunsWithoutTheLibrary(t *testing.T) {
	output, _ := runOnFabric(t, "", `
		printf '%s\n' '#include <unistd.h>' \
			'int main(void) { return access("/dev/infiniband/uverbs1", W_OK); }' >musl.c
		musl-gcc musl.c -o musl
		./musl
		echo found`)
	wantWords(t, output, "found")
}

func TestAContainerOfRuncHasItsHostsAdapters(t *testing.T) {
	skipWithoutLongTool(t, "runc")
	editConfig := python(`
import json, os
c = json.load(open("config.json"))
c["root"]["path"] = "root"
c["process"].update(terminal=False, args=["ibv_devinfo", "-d", "hca1"])
c["process"]["env"].append("LD_PRELOAD=" + os.environ["LD_PRELOAD"])
c["mounts"].append(dict(destination="/usr", source="/usr", type="bind", options=["rbind", "ro"]))
c["linux"]["devices"] = [dict(path="/dev/infiniband/uverbs1", type="c", major=231, minor=193)]
json.dump(c, open("config.json", "w"))`)
	output, _ := runOnFabric(t, "--host node2", makeRoot+`
		runc spec --rootless
		`+editConfig+`
		runc --root $PWD/state run box`)
	wantAll(t, output, "node_guid: 0256:4200:0000:0040", "PORT_ACTIVE")
	wantNone(t, output, "ERROR")
}

func TestAContainerOfPodmanHasItsHostsAdapters(t *testing.T) {
	skipWithoutLongTool(t, "podman")
	var steps []step
	for _, options := range []string{
		"--device /dev/infiniband/uverbs0 --device /dev/infiniband/uverbs1 --device /dev/infiniband/rdma_cm",
		"--device /dev/infiniband --env LD_PRELOAD",
		"-v /dev/infiniband:/dev/infiniband --env-host",
	} {
		steps = append(steps, step{want: "ping data", script: `
			podman_run ` + options + ` --rootfs $PWD/root rping -s -C 1 &
			await 'rdma res show cm_id | grep LISTEN'
			verbena on node1 -- rping -c -v -C 1 -a node2
			wait $!`})
	}
	output, _ := runOnFabric(t, "--host node2", makeRoot+podmanFunction+scriptOf(steps))
	wantSteps(t, steps, output)
	wantNone(t, output, "ERROR")
}

func TestAFabricRunsInAnUnprivilegedContainer(t *testing.T) {
	skipWithoutLongTool(t, "podman")
	output := runScriptOK(t, makeRoot+podmanFunction+`
		verbena run -- true # which builds the library
		podman_run --cap-drop all --security-opt no-new-privileges -v $HOME:$HOME --env HOME --env PATH \
			--rootfs $PWD/root verbena run -- verbena doctor --json
		kill $(cat tmp/pause.pid) # podman leaves that process for its next run`)
	wantAll(t, output, `"direct": true`)
}

func TestTheGitHubActionInstallsVerbena(t *testing.T) {
	if !longTestsWanted() {
		t.Skip("it needs VERBENA_TEST_LONG")
	}
	var action struct {
		Runs struct{ Steps []struct{ Name, Run string } }
	}
	if err := yaml.Unmarshal([]byte(readFile("../action.yml")), &action); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for _, s := range action.Runs.Steps {
		if s.Name != "Install" {
			continue
		}
		cmd := exec.CommandContext(t.Context(), "bash", "-e", "-c", s.Run)
		cmd.Env = append(os.Environ(), "GITHUB_ACTION_PATH=..", "RUNNER_TEMP="+dir, "GITHUB_PATH="+dir+"/path")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v:\n%s", err, output)
		}
	}
	if err := exec.Command(strings.TrimSpace(readFile(dir+"/path"))+"/verbena", "version").Run(); err != nil {
		t.Errorf("the directory that it adds to PATH has no verbena: %v", err)
	}
}
