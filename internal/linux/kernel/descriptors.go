//go:build linux

package kernel

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// onDevice serves a call whose first argument is an open device, and lets others continue.
func (k *Kernel) onDevice(call *seccomp.Call) {
	if k.servedAsOwnCall(call) {
		return
	}
	if call.Op == seccomp.Ioctl && seccomp.IsInterfaceIoctl(call.Args[1]) {
		k.onInterfaceIoctl(call)
		return
	}
	id := k.fdCache.File(call.Thread, call.Args[0].Int()) // no device has the zero id
	net := k.Cluster.Net
	net.Lock()
	k.CloseWatcher.Reap()
	answer := k.serveDevice(call, id)
	net.Unlock()
	if answer != nil {
		answer()
	}
}

// servedAsOwnCall answers the preloaded library's frequent calls; see uverbs.Server.ServeOwnCall.
func (k *Kernel) servedAsOwnCall(call *seccomp.Call) (served bool) {
	if call.Op != seccomp.Ioctl || uint32(call.Args[1]) != direct.CallRequest {
		return false
	}
	var err error
	k.Cluster.Net.Do(func() { served, err = k.Uverbs.ServeOwnCall(call) })
	if served {
		call.Return(0, err)
	}
	return served
}

// serveDevice needs the Loop held. It returns the function that answers the call once the Loop is
// free, or nil if the answer is left to the device.
func (k *Kernel) serveDevice(call *seccomp.Call, id procmem.FileID) (answer func()) {
	verbs := k.Uverbs.File(id)
	charDev := k.charDevs.File(id)
	attribute := k.attributes.byFile[id]
	isStat := call.Op == seccomp.Fstat || call.Op.HasPath()
	switch {
	case verbs != nil && isStat:
		return func() { call.Return(0, answerStat(call, deviceStat(verbs.Number()))) }
	case charDev != nil && isStat:
		return func() { call.Return(0, answerStat(call, deviceStat(charDev.Number))) }
	case verbs != nil && call.Op == seccomp.Ioctl:
		err := verbs.Ioctl(call)
		answer = func() { call.Return(0, err) }
		if verbs.PostponeAnswer(call, answer) {
			return nil
		}
		return answer
	case charDev != nil:
		charDev.Serve(call)
		return nil
	case attribute != nil && call.Op == seccomp.Ioctl && call.Args[1] == seccomp.AttributeResult:
		errno := attribute.takeError()
		return func() { call.Return(int(errno), nil) }
	default:
		return func() { k.onUnknownDescriptor(call) }
	}
}

// onUnknownDescriptor leaves a call to the kernel, unless it is on route netlink, or is surely meant
// for a device that Verbena can no longer recognise. A write would then land in the device's pipe.
func (k *Kernel) onUnknownDescriptor(call *seccomp.Call) {
	onRoute := k.Namespaces != nil && kindOf(call.Thread, call.Args[0].Int()) == seccomp.KindRoute
	switch {
	case onRoute && call.Op == seccomp.Read:
		k.onRouteReceive(call)
	case onRoute && call.Op == seccomp.Write:
		k.onRouteSend(call)
	case (call.FromLibrary || call.Op == seccomp.Ioctl) && call.Thread.AccessDenied():
		call.Return(0, k.refused(call.Thread, "cannot use its device", unix.EACCES))
	default:
		call.Continue()
	}
}

// kindOf returns the kind of a thread's descriptor, if it is served.
func kindOf(t procmem.Thread, fd int) seccomp.Kind {
	mode, _ := t.FileMode(fd) // one that is not open is of no kind
	return seccomp.KindOf(mode)
}

// onDup keeps the duplicate of a served descriptor among the reserved numbers. Where it may
// not (some containers forbid pidfd_getfd), the duplicate still takes ioctls.
func onDup(call *seccomp.Call) {
	fd := call.Args[0].Int()
	var reserved seccomp.RangeList
	switch kindOf(call.Thread, fd) {
	case seccomp.KindUverbs:
		reserved = call.FDRanges().Uverbs
	case seccomp.KindCharDev, seccomp.KindUmad:
		reserved = call.FDRanges().CharDevs
	case seccomp.KindNetlink, seccomp.KindRoute:
		reserved = call.FDRanges().Sockets
	default:
		if !isListing(call, fd) {
			call.Continue()
			return
		}
		reserved = call.FDRanges().CharDevs
	}
	flags := 0
	if call.Op == seccomp.Fcntl {
		reserved = reserved.From(call.Args[2].Int())
		if call.Args[1].Int() == unix.F_DUPFD_CLOEXEC {
			flags = unix.O_CLOEXEC
		}
	}
	own, err := call.Thread.GetFD(fd)
	if err != nil {
		call.Continue()
		return
	}
	number, err := call.AddFDIn(own, reserved, flags)
	_ = unix.Close(own) // the caller still has it
	if err != nil {
		call.Continue()
		return
	}
	call.Return(number, nil)
}

// onClose lets a call close some of the preloaded library's own descriptors, once the grants that
// use them have been revoked.
func (k *Kernel) onClose(call *seccomp.Call) {
	first := uint32(call.Args[0])
	last := first
	if call.Op == seccomp.CloseRange {
		last = min(uint32(call.Args[1]), math.MaxInt32)
	}
	closed := seccomp.Range{First: int(first), End: int(last) + 1}
	k.Cluster.Net.Do(func() { k.Uverbs.BeforeClose(call.Thread, closed) })
	call.Continue()
}
