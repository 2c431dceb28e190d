//go:build linux

package test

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
		if _, direct := runOnFabric(t, flags, "scenario threads_stream_checked_data_into_srqs"); flags == "" && direct == 0 {
			t.Error("no message went direct")
		}
	})
}

func TestASenderThatCannotGoOnStopsNobody(t *testing.T) {
	for _, name := range []string{"a_starved_sender_stops_nobody", "a_stopped_sender_keeps_no_event_back"} {
		t.Run(name, func(t *testing.T) { runOnFabric(t, "", "scenario "+name) })
	}
}

func runScenario(t *testing.T, name string, adjust func(*exec.Cmd)) {
	t.Helper()
	cmd := scriptCommand(t, "exec verbena run -- scenario "+name)
	adjust(cmd)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}

func TestASenderInAPageFault(t *testing.T) {
	probe := scriptCommand(t, "true")
	allow := func(cmd *exec.Cmd) { cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_PTRACE} }
	allow(probe)
	faults, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, unix.O_CLOEXEC, 0, 0)
	if errno == 0 {
		unix.Close(int(faults))
	}
	if errno != 0 || probe.Run() != nil {
		t.Skip("holding up the kernel's page faults needs userfaultfd and CAP_SYS_PTRACE")
	}
	for _, name := range []string{
		"revocation_waits_alone_for_a_page_fault", "a_send_in_a_page_fault_keeps_only_its_own_receive",
	} {
		t.Run(name, func(t *testing.T) { runScenario(t, name, allow) })
	}
}

// newCgroup makes a cgroup that the tests' user controls, in the first of the hierarchies that
// gives it the named file. It skips the test if there is none.
func newCgroup(t *testing.T, control, thawed string, hierarchies ...string) string {
	t.Helper()
	for _, hierarchy := range hierarchies {
		if _, err := os.Stat(hierarchy + "/cgroup.procs"); err != nil {
			continue
		}
		dir, err := os.MkdirTemp(hierarchy, "verbena-test-")
		if err != nil {
			continue
		}
		t.Cleanup(func() {
			_ = os.WriteFile(dir+"/"+control, []byte(thawed), 0) // in case the test has failed
			deadline := time.Now().Add(10 * time.Second)
			for os.Remove(dir) != nil && time.Now().Before(deadline) {
				time.Sleep(10 * time.Millisecond)
			}
		})
		err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chown(path, nobody, nobody) })
		if _, missing := os.Stat(dir + "/" + control); err == nil && missing == nil {
			return dir
		}
	}
	t.Skipf("cannot make a cgroup with %s", control)
	return ""
}

func TestAFrozenSenderStopsNobody(t *testing.T) {
	const name = "a_frozen_sender_stops_nobody"
	t.Run("cgroup v1", func(t *testing.T) {
		paused := newCgroup(t, "freezer.state", "THAWED", "/sys/fs/cgroup/freezer")
		runScenario(t, name, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "CGROUP="+paused) })
	})
	t.Run("cgroup v2", func(t *testing.T) {
		// A user may move a process only within a tree of their own.
		parent := newCgroup(t, "cgroup.freeze", "0", "/sys/fs/cgroup", "/sys/fs/cgroup/unified")
		paused := newCgroup(t, "cgroup.freeze", "0", parent)
		fd := must(syscall.Open(parent, syscall.O_RDONLY|syscall.O_CLOEXEC, 0))
		defer syscall.Close(fd)
		runScenario(t, name, func(cmd *exec.Cmd) {
			cmd.Env = append(cmd.Env, "CGROUP="+paused)
			cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, fd
		})
	})
}
