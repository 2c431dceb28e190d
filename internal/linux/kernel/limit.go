//go:build linux

package kernel

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// onLimit serves a call on RLIMIT_LOCKS, whose real value is the caller's label.
func (k *Kernel) onLimit(call *seccomp.Call) {
	switch {
	case call.Op == seccomp.GetLimit:
		k.swapLimit(call, call.Thread, 0, call.Args[1])
	case call.Op == seccomp.SetLimit:
		k.swapLimit(call, call.Thread, call.Args[1], 0)
	case call.Args[0].Int() == requestPID:
		k.onRequest(call)
	case call.Args[0].Int() == 0:
		k.swapLimit(call, call.Thread, call.Args[2], call.Args[3])
	default:
		k.onLimitOfOther(call)
	}
}

// onLimitOfOther serves a prlimit that names a process.
func (k *Kernel) onLimitOfOther(call *seccomp.Call) {
	target := procmem.Thread(call.Args[0].Int())
	if !call.Thread.SharesPIDs() {
		target = call.Thread.FindInPIDNamespace(call.Args[0].Int())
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

// swapLimit is prlimit, with the addresses of the new limit and of the old one.
func (k *Kernel) swapLimit(call *seccomp.Call, target procmem.Thread, newAt, oldAt seccomp.Arg) {
	old := k.labelValueOf(target)
	var err error
	if newAt != 0 {
		err = k.setLimit(call, target, old, newAt)
	}
	if err == nil && oldAt != 0 {
		err = call.Thread.Write(bytesOfLimit(&old.limit), oldAt.Addr())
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
	err := call.Thread.Read(bytesOfLimit(&limit), at.Addr())
	switch {
	case errors.Is(err, unix.EFAULT):
		return unix.EFAULT
	case err != nil:
		return nil //nolint:nilerr // the caller is not dumpable
	case limit.Cur > limit.Max:
		return unix.EINVAL
	case limit.Max > old.limit.Max && !call.Thread.MayRaiseLimits():
		return unix.EPERM
	}
	if next, ok := k.labels.labelFor(labelValue{old.host, limit}); ok {
		actual := unix.Rlimit{Cur: uint64(next), Max: k.labels.values[0].limit.Max}
		_ = unix.Prlimit(int(target), unix.RLIMIT_LOCKS, &actual, nil)
	}
	return nil
}

func bytesOfLimit(limit *unix.Rlimit) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(limit)), unsafe.Sizeof(*limit))
}
