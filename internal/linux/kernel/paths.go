//go:build linux

package kernel

// This file answers the calls on paths.

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// onPath answers a call whose first two arguments are a directory and a path.
func (k *Kernel) onPath(call *seccomp.Call) {
	given, err := call.Thread.ReadString(call.Args[1].Addr())
	if err != nil {
		k.onUnreadablePath(call, err)
		return
	}
	if isFstat(call, given) {
		k.onDevice(call)
		return
	}
	name := given
	if staysInItsDirectory(call) {
		name = "./" + given
	}
	if k.servedAsHostFile(call, name) || k.servedAsLibrary(call, name) {
		return
	}
	k.applyAttributeWrites()
	t, err := k.find(call, call.Args[0].Int(), name)
	if err == nil && !t.isServed() && call.Op == seccomp.Relink {
		given, _ = call.Thread.ReadString(call.Args[3].Addr()) // if it cannot be read, it is not ours
		t, err = k.find(call, call.Args[2].Int(), given)
	}
	switch {
	case err != nil:
		call.Return(0, err)
	case t.kind == sharedDirectory && k.servedAsListing(call, t):
	case !t.isServed():
		call.Continue()
	case isForMounting(call, t):
		mountStandIn(call, given, t)
	case call.Op == seccomp.Chdir:
		k.chdir(call, given, t)
	default:
		k.answer(call, t)
	}
}

// isFstat reports whether a call with a path is really a stat of its first argument.
func isFstat(call *seccomp.Call, given string) bool {
	isStat := call.Op == seccomp.Stat || call.Op == seccomp.Statx
	return isStat && given == "" && call.AtFlags()&unix.AT_EMPTY_PATH != 0
}

// staysInItsDirectory reports whether a call takes its directory for the root, as those do that set up
// a container.
func staysInItsDirectory(call *seccomp.Call) bool {
	var how unix.OpenHow
	hasHow := call.Op == seccomp.OpenHow && copyIn(call, call.Args[2], &how) == nil
	return hasHow && how.Resolve&unix.RESOLVE_IN_ROOT != 0
}

// onUnreadablePath answers a call whose path cannot be read. If the pointer is bad, the kernel
// gives the same error. But a path that the preloaded library knows to be served must not reach it.
func (k *Kernel) onUnreadablePath(call *seccomp.Call, err error) {
	if call.FromLibrary && errors.Is(err, unix.EPERM) {
		call.Return(0, k.refused(call.Thread, "finds no device", err))
	} else {
		call.Continue()
	}
}

// answer answers a call on a served path, other than a chdir.
func (k *Kernel) answer(call *seccomp.Call, t target) {
	switch call.Op {
	case seccomp.Open, seccomp.OpenHow:
		k.open(call, t)
	case seccomp.Readlink:
		call.Return(readlink(call, t))
	case seccomp.StatFS:
		call.Return(0, answerStatFS(call, t))
	case seccomp.GetXattr:
		call.Return(0, unix.ENODATA)
	case seccomp.ListXattr: // the list is empty
		call.Return(0, nil)
	case seccomp.Change, seccomp.Relink:
		call.Return(0, unix.EPERM)
	default:
		call.Return(0, k.explainLookUp(call, t, k.statOrAccess(call, t)))
	}
}

// explainLookUp gives a cause if Verbena itself has run out of descriptors.
func (k *Kernel) explainLookUp(call *seccomp.Call, t target, err error) error {
	if errors.Is(err, unix.EMFILE) {
		return k.refused(call.Thread, "could not look up "+t.name, err)
	}
	return err
}

func readlink(call *seccomp.Call, t target) (length int, err error) {
	room := call.Args[3].Int()
	if t.kind == machineFile {
		t.text, err = os.Readlink(call.Thread.InRoot(t.path))
	} else if t.kind != symbolicLink {
		err = unix.EINVAL
	}
	if err != nil || room <= 0 {
		return 0, unix.EINVAL
	}
	length = min(room, len(t.text))
	if call.Thread.Write([]byte(t.text[:length]), call.Args[2].Addr()) != nil {
		return 0, unix.EFAULT
	}
	return length, nil
}

func (k *Kernel) statOrAccess(call *seccomp.Call, t target) error {
	st, err := k.stat(call, t)
	if err != nil {
		return err
	}
	if call.Op == seccomp.Access {
		return checkAccess(uint32(call.Args[2]), st.Mode)
	}
	if t.kind == attribute || t.kind == hostFile {
		k.inodes.pin(t, &st)
	}
	return answerStat(call, st)
}

// checkAccess grants every caller, even root, just what a mode grants to others.
func checkAccess(wanted, mode uint32) error {
	if wanted&^mode&unix.S_IRWXO != 0 {
		return unix.EACCES
	}
	return nil
}
