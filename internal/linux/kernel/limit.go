//go:build linux

package kernel

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// onLimit serves a call on RLIMIT_LOCKS, whose real value is the caller's label.
func (k *Kernel) onLimit(call *seccomp.Call) {
	if call.Op == seccomp.GetLimit {
		k.swapLimit(call, call.Thread, 0, call.Args[1])
		return
	}
	if call.Op == seccomp.SetLimit {
		k.swapLimit(call, call.Thread, call.Args[1], 0)
		return
	}
	switch pid := call.Args[0].Int(); pid {
	case requestPID:
		k.onRequest(call)
	case 0:
		k.swapLimit(call, call.Thread, call.Args[2], call.Args[3])
	default:
		k.onLimitOfOther(call, pid)
	}
}

// onLimitOfOther serves a prlimit that names a process.
func (k *Kernel) onLimitOfOther(call *seccomp.Call, pid int) {
	target := procmem.Thread(pid)
	if !call.Thread.SharesNamespace(procmem.PIDNamespace) {
		target = call.Thread.FindInPIDNamespace(pid)
	}
	if _, labelled := k.labels.carriedBy(target); target <= 0 || !labelled {
		call.Continue()
		return
	}
	if !call.Thread.MayPrlimit(target) {
		call.Return(0, unix.EPERM)
		return
	}
	k.swapLimit(call, target, call.Args[2], call.Args[3])
}

// swapLimit does what prlimit does, given the addresses of the new limit and of the old one.
// Either may be null.
func (k *Kernel) swapLimit(call *seccomp.Call, target procmem.Thread, newAt, oldAt seccomp.Arg) {
	old := k.labelValueOf(target)
	var err error
	if newAt != 0 {
		err = k.setLimit(call, target, old, newAt)
	}
	if err == nil && oldAt != 0 {
		err = copyOut(call, oldAt, old.limit)
	}
	if err != nil && newAt == 0 {
		call.Continue() // to the same error, or to show the label where its memory is closed to us
		return
	}
	call.Return(0, err)
}

// setLimit gives the target the label for a new limit on the same host. Where it cannot, the
// call still succeeds: the limit has no effect, whereas its failure would end a login.
func (k *Kernel) setLimit(call *seccomp.Call, target procmem.Thread, old labelValue, at seccomp.Arg) error {
	var limit unix.Rlimit
	err := copyIn(call, at, &limit)
	switch {
	case errors.Is(err, unix.EFAULT):
		return unix.EFAULT
	case err != nil:
		return nil // the caller is not dumpable
	case limit.Cur > limit.Max:
		return unix.EINVAL
	case limit.Max > old.limit.Max && !call.Thread.MayRaiseLimits():
		return unix.EPERM
	}
	k.Cluster.Net.Lock()
	defer k.Cluster.Net.Unlock()
	if next, ok := k.labels.labelFor(labelValue{host: old.host, limit: limit}); ok {
		actual := unix.Rlimit{Cur: uint64(next), Max: k.labels.values[0].limit.Max}
		_ = unix.Prlimit(int(target), unix.RLIMIT_LOCKS, &actual, nil)
	}
	return nil
}
