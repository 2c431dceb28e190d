//go:build linux

package procmem

import (
	"os"
	"strconv"
	"strings"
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
