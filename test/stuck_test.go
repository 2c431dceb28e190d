//go:build linux

package test

// The scenarios of these tests are in testdata/scenario/stuck.c and streams.c.

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestThreadsStreamIntoSRQs(t *testing.T) {
	onBothPaths(t, "scenario", func(t *testing.T, flags string) {
		_, directMessages := runOnFabric(t, flags, "scenario threads_stream_checked_data_into_srqs")
		wantDirectPathUsed(t, flags, directMessages)
	})
}

func TestASenderThatCannotGoOnStopsNobody(t *testing.T) {
	for _, name := range []string{
		"a_starved_sender_stops_nobody",
		"a_stopped_sender_keeps_no_event_back",
	} {
		t.Run(name, func(t *testing.T) { runOnFabric(t, "", "scenario "+name) })
	}
}

// runScenario runs a scenario on a fabric, with a command that adjust has changed.
func runScenario(t *testing.T, name string, adjust func(*exec.Cmd)) {
	t.Helper()
	cmd := scriptCommand(t, "exec verbena run -- scenario "+name)
	adjust(cmd)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}

// allowKernelPageFaults gives a command the capability that userfaultfd needs to hold up a page
// fault which the kernel takes.
func allowKernelPageFaults(cmd *exec.Cmd) {
	cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_PTRACE}
}

func canHoldUpPageFaults(t *testing.T) bool {
	fd, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, unix.O_CLOEXEC, 0, 0)
	if errno != 0 {
		return false
	}
	unix.Close(int(fd))
	cmd := scriptCommand(t, "true")
	allowKernelPageFaults(cmd)
	return cmd.Run() == nil
}

func TestASenderInAPageFault(t *testing.T) {
	if !canHoldUpPageFaults(t) {
		t.Skip("holding up the kernel's page faults needs userfaultfd and CAP_SYS_PTRACE")
	}
	for _, name := range []string{
		"revocation_waits_alone_for_a_page_fault",
		"a_send_in_a_page_fault_keeps_only_its_own_receive",
	} {
		t.Run(name, func(t *testing.T) { runScenario(t, name, allowKernelPageFaults) })
	}
}

// freezer is the file that freezes a cgroup, and the value in it that thaws the cgroup.
type freezer struct{ file, thawed string }

var (
	freezerV1 = freezer{file: "freezer.state", thawed: "THAWED"}
	freezerV2 = freezer{file: "cgroup.freeze", thawed: "0"}
)

// newCgroup makes a cgroup that the scripts' user controls, under the first of the parents where it
// gets the freezer. It skips the test if there is no such parent.
func newCgroup(t *testing.T, f freezer, parents ...string) string {
	t.Helper()
	for _, parent := range parents {
		if !exists(filepath.Join(parent, "cgroup.procs")) {
			continue
		}
		dir, err := os.MkdirTemp(parent, "verbena-test-")
		if err != nil {
			continue
		}
		t.Cleanup(func() { removeCgroup(dir, f) })
		err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			return os.Chown(path, nobody, nobody)
		})
		if err == nil && exists(filepath.Join(dir, f.file)) {
			return dir
		}
	}
	t.Skipf("cannot make a cgroup with %s", f.file)
	return ""
}

// removeCgroup thaws a cgroup, in case its test has failed, and removes it once it is empty.
func removeCgroup(dir string, f freezer) {
	_ = os.WriteFile(filepath.Join(dir, f.file), []byte(f.thawed), 0)
	deadline := time.Now().Add(10 * time.Second)
	for os.Remove(dir) != nil && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestAFrozenSenderStopsNobody(t *testing.T) {
	const name = "a_frozen_sender_stops_nobody"
	t.Run("cgroup v1", func(t *testing.T) {
		frozen := newCgroup(t, freezerV1, "/sys/fs/cgroup/freezer")
		runScenario(t, name, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "CGROUP="+frozen) })
	})
	t.Run("cgroup v2", func(t *testing.T) {
		// A user may move a process only within a tree of their own, so the script starts in one.
		parent := newCgroup(t, freezerV2, "/sys/fs/cgroup", "/sys/fs/cgroup/unified")
		frozen := newCgroup(t, freezerV2, parent)
		parentFD := must(syscall.Open(parent, syscall.O_RDONLY|syscall.O_CLOEXEC, 0))
		defer syscall.Close(parentFD)
		runScenario(t, name, func(cmd *exec.Cmd) {
			cmd.Env = append(cmd.Env, "CGROUP="+frozen)
			cmd.SysProcAttr.UseCgroupFD = true
			cmd.SysProcAttr.CgroupFD = parentFD
		})
	})
}
