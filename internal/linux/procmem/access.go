//go:build linux

package procmem

// This file says what a thread has access to, and what this process has of the thread.

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Capable reports whether the thread has a capability, such as unix.CAP_NET_RAW, in this process's
// user namespace. Those that a thread has in a namespace of its own making do not count.
func (t Thread) Capable(capability int) bool {
	effective, _ := strconv.ParseUint(strings.Join(t.statusRow("CapEff"), ""), 16, 64)
	if effective&(1<<capability) == 0 {
		return false
	}
	// On a kernel without user namespaces, both of these are empty.
	theirs, _ := os.Readlink(t.path("ns/user"))
	ours, _ := os.Readlink("/proc/self/ns/user")
	return theirs == ours
}

// NetworkNamespace identifies the thread's network namespace, as IDOf does an open one.
func (t Thread) NetworkNamespace() (FileID, error) {
	var st unix.Stat_t
	err := unix.Stat(t.path("ns/net"), &st)
	return fileID(&st), err
}

// SharesDescriptors reports whether GetFD works on the thread. Some containers forbid it.
func (t Thread) SharesDescriptors() bool {
	_, err := t.GetFD(-1)
	return errors.Is(err, unix.EBADF)
}
