//go:build linux

package seccomp

import (
	"fmt"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

// makeWaitKillable keeps a signal from discarding the reply that is about to be sent.
//
// A caller starts in an interruptible wait, and changes to a killable one only when it next
// wakes. Before Linux's commit cce436aafc2a it does not if it has been answered by then:
//
//  1. A signal ends the caller's wait, and it has yet to take the filter's lock again.
//  2. Its call is received, carried out and answered.
//  3. It takes the lock, drops the answer, and makes the call again or fails with EINTR.
//
// To be given a descriptor, the caller has to wake while its call is still unanswered. So it is
// given one under a number that no process can have, which fails and leaves it waiting killably.
func (c *Call) makeWaitKillable() {
	// A call on a path has either had a descriptor already, or has changed nothing.
	if !c.listener.losesReplies || c.Op.HasPath() || c.Op == Fstat {
		return
	}
	request := addFDRequest{
		id:    c.id,
		flags: unix.SECCOMP_ADDFD_FLAG_SETFD,
		from:  uint32(c.listener.stop), // any descriptor will do
		to:    math.MaxInt32,
	}
	_, _ = c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

// mayLoseReplies reports whether a release of Linux may lack that commit. It is in 6.18 and in
// later updates of older releases, but distributions' release strings do not tell the update.
func mayLoseReplies(release string) bool {
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err != nil {
		return true
	}
	return major < 6 || major == 6 && minor < 18
}

func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // the address is valid
	return unix.ByteSliceToString(name.Release[:])
}
