//go:build linux

package launch

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// CheckKernel returns the kernel's release, and an error if that is too old for Verbena.
func CheckKernel() (release string, err error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return "", err
	}
	release = unix.ByteSliceToString(name.Release[:])
	if tooOld(release) {
		return release, fmt.Errorf(
			"this kernel, Linux %s, is too old; use Linux 5.19 or newer, in a virtual machine if need be", release)
	}
	return release, nil
}

// tooOld reports whether a kernel's release is known to come before 5.19.
func tooOld(release string) bool {
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err != nil {
		return false
	}
	return major < 5 || (major == 5 && minor < 19)
}

// CheckPtrace returns Yama's ptrace_scope, which is empty on a kernel without Yama. It also returns
// an error if that keeps Verbena from its programs' memory.
func CheckPtrace() (scope string, err error) {
	const adminOnly, noAttach = "2", "3"
	text, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	scope = strings.TrimSpace(string(text))
	if scope == noAttach || (scope == adminOnly && os.Geteuid() != 0) {
		return scope, fmt.Errorf(
			"kernel.yama.ptrace_scope is %s, which keeps Verbena from its programs' memory; it must be 0 or 1", scope)
	}
	return scope, nil
}

// CheckSeccomp returns an error if the seccomp filter cannot be installed here.
func CheckSeccomp() error {
	thread := newDedicatedThread()
	defer thread.close()
	listener, err := thread.installFilter(seccomp.Options{})
	if err != nil {
		return err
	}
	return listener.Close()
}
