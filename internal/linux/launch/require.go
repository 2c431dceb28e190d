//go:build linux

package launch

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// CheckKernel returns the kernel's release, and says so if it is too old.
func CheckKernel() (release string, err error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return "", err
	}
	release = unix.ByteSliceToString(name.Release[:])
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err == nil && (major < 5 || major == 5 && minor < 19) {
		return release, fmt.Errorf("this kernel, Linux %s, is too old; use Linux 5.19 or newer, in a virtual machine if need be", release)
	}
	return release, nil
}

// CheckPtrace returns Yama's ptrace_scope, or "" without Yama, and says so if it
// keeps Verbena from its programs' memory.
func CheckPtrace() (scope string, err error) {
	text, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	scope = strings.TrimSpace(string(text))
	if scope == "3" || scope == "2" && os.Geteuid() != 0 {
		return scope, fmt.Errorf("kernel.yama.ptrace_scope is %s, which keeps Verbena from its programs' memory; it must be 0 or 1", scope)
	}
	return scope, nil
}

// CheckSeccomp says why calls cannot be caught here, if they cannot.
func CheckSeccomp() (err error) {
	thread := newDedicatedThread()
	defer close(thread)
	var listener *seccomp.Listener
	if thread.do(func() { listener, err = installFilter() }); err != nil {
		return err
	}
	return listener.Close()
}

func installFilter() (*seccomp.Listener, error) {
	listener, err := seccomp.Install()
	switch {
	case errors.Is(err, unix.EBUSY):
		return nil, errors.New("seccomp notification is taken by a supervisor of this process, such as a container runtime " +
			"or WSL's mirrored networking, and there can be only one; run Verbena outside it")
	case err != nil:
		return nil, fmt.Errorf("seccomp notification is unavailable (%w); it needs a kernel with CONFIG_SECCOMP_FILTER, "+
			"no emulator such as gVisor or qemu-user, and a container profile that allows the seccomp call", err)
	}
	return listener, nil
}
