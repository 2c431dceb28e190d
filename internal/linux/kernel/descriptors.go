//go:build linux

package kernel

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// onDevice serves a call whose first argument is an open device, and lets others continue.
func (k *Kernel) onDevice(call *seccomp.Call) {
	id := k.fdCache.File(call.Thread, call.Args[0].Int()) // no device has the zero id
	isStat := call.Op == seccomp.Fstat || call.Op.HasPath()
	net := k.Cluster.Net
	net.Lock()
	k.Closings.Reap()
	var answer func() // once the Loop is free
	switch verbs, other := k.Uverbs.File(id), k.charDevs.File(id); {
	case verbs != nil && isStat:
		answer = func() { call.Return(0, answerStat(call, deviceStat(verbs.Number()))) }
	case other != nil && isStat:
		answer = func() { call.Return(0, answerStat(call, deviceStat(other.Number))) }
	case verbs != nil && call.Op == seccomp.Ioctl:
		err := verbs.Ioctl(call)
		answer = func() { call.Return(0, err) }
		if verbs.Postpone(call, answer) {
			answer = nil
		}
	case other != nil:
		other.Serve(call)
	default:
		answer = func() { k.onUnknownDescriptor(call) }
	}
	net.Unlock()
	if answer != nil {
		answer()
	}
}

// onUnknownDescriptor leaves a call to the kernel, unless it is surely meant for a device that
// Verbena can no longer recognise. A write would then land in the device's pipe.
func (k *Kernel) onUnknownDescriptor(call *seccomp.Call) {
	if (call.FromLibrary || call.Op == seccomp.Ioctl) && call.Thread.AccessDenied() {
		call.Return(0, k.refused(call.Thread, "cannot use its device", unix.EACCES))
	} else {
		call.Continue()
	}
}

// kindOf returns the kind of a thread's descriptor, if it is served.
func kindOf(t procmem.Thread, fd int) seccomp.Kind {
	mode, _ := t.FileMode(fd) // one that is not open is of no kind
	return seccomp.KindOf(mode)
}

// dup keeps the duplicate of a served descriptor in its reserve. Where it may
// not (some containers forbid pidfd_getfd), the duplicate still takes ioctls.
func dup(call *seccomp.Call) {
	fd := call.Args[0].Int()
	var reserve seccomp.RangeList
	switch kindOf(call.Thread, fd) {
	case seccomp.KindDevice:
		reserve = call.FDRanges().Devices
	case seccomp.KindStream, seccomp.KindMADs:
		reserve = call.FDRanges().CharDevs
	case seccomp.KindNetlink:
		reserve = call.FDRanges().Sockets
	default:
		call.Continue()
		return
	}
	flags := 0
	if call.Op == seccomp.Fcntl {
		reserve = reserve.From(call.Args[2].Int())
		if call.Args[1].Int() == unix.F_DUPFD_CLOEXEC {
			flags = unix.O_CLOEXEC
		}
	}
	own, err := call.Thread.GetFD(fd)
	if err != nil {
		call.Continue()
		return
	}
	number, err := call.GiveIn(own, reserve, flags)
	_ = unix.Close(own) // the caller still has it
	if err != nil {
		call.Continue()
		return
	}
	call.Return(number, nil)
}

// close lets a call close descriptors, once the preloaded library has lost those that were its own.
func (k *Kernel) close(call *seccomp.Call) {
	first := uint32(call.Args[0])
	last := first
	if call.Op == seccomp.CloseRange {
		last = min(uint32(call.Args[1]), math.MaxInt32)
	}
	k.Cluster.Net.Do(func() { k.Uverbs.Closing(call.Thread, seccomp.Range{First: int(first), End: int(last) + 1}) })
	call.Continue()
}
