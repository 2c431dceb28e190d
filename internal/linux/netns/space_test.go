//go:build linux

package netns

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

// rerunInNamespaces runs the calling test again, as root of a new user namespace that has a host name
// of its own. It returns true in that second run, and false in the first once the second has passed.
func rerunInNamespaces(t *testing.T) bool {
	const argv0 = "test-in-namespaces"
	if os.Args[0] == argv0 {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=30s")
	cmd.Args[0] = argv0
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWUTS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		t.Fatalf("%v:\n%s", err, output)
	}
	if err != nil || bytes.Contains(output, []byte("--- SKIP")) {
		t.Skipf("this needs a user namespace whose limits can be set: %v\n%s", err, output)
	}
	return false
}

func TestAFailureToMakeNamespacesLeavesTheHostNameAlone(t *testing.T) {
	if !rerunInNamespaces(t) {
		return
	}
	// This limit is the new user namespace's own.
	if err := os.WriteFile("/proc/sys/user/max_net_namespaces", []byte("0"), 0); err != nil {
		t.Skip(err)
	}
	const hostName = "simulated-host"
	s := &Space{hosts: New()}
	if err := rawpoll.OnOwnThread(func() error { return s.create(hostName) }); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("creating the namespaces gave %v, want ENOSPC", err)
	}
	if name, err := os.Hostname(); err != nil || name == hostName {
		t.Errorf("the machine's name is now %q (%v)", name, err)
	}
}
