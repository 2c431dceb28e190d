//go:build linux

package kernel

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// request is something that a command of Verbena's asks about its own process. Unlike the
// control socket, a caught call tells who makes it. So a request is a prlimit on RLIMIT_LOCKS
// of requestPID, with the request and its argument in place of the two limits.
type request uint64

const (
	// askForLabel takes a host's index, and returns the label that puts the caller there.
	askForLabel request = iota + 1
	// beginTrial starts a trial fabric for the caller's children.
	beginTrial
	// endTrial takes the address of maxReport bytes for a TrialReport in JSON, and returns its length.
	endTrial
	// becomeRelay has the caller, which has moved, outlive a crash of its host.
	becomeRelay
)

// requestPID is no process's id, so outside a fabric a request fails with ESRCH.
const requestPID = -0x5642

// ask makes a request from inside a fabric. It is repeated if a signal withdraws it.
func ask(r request, argument uintptr) (uintptr, error) {
	pid := requestPID
	for {
		value, _, errno := unix.Syscall6(unix.SYS_PRLIMIT64, uintptr(pid), unix.RLIMIT_LOCKS,
			uintptr(r), argument, 0, 0)
		if errno == 0 {
			return value, nil
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// onRequest is the supervisor's side of ask.
func (k *Kernel) onRequest(call *seccomp.Call) {
	pid, err := call.Thread.PID()
	if err != nil {
		call.Return(0, err)
		return
	}
	switch request(call.Args[2]) {
	case askForLabel:
		call.Return(k.move(procmem.Thread(pid), call.Args[3].Int()))
	case beginTrial:
		call.Return(0, k.beginTrial(pid))
	case endTrial:
		k.endTrial(call, pid)
	case becomeRelay:
		k.Cluster.Net.Do(func() { k.labels.noteRelay(procmem.Thread(pid)) })
		call.Return(0, nil)
	default:
		call.Return(0, unix.ESRCH)
	}
}

// move returns the label that puts a process on a host, with the limit that it has now.
func (k *Kernel) move(process procmem.Thread, host int) (int, error) {
	k.Cluster.Net.Lock()
	defer k.Cluster.Net.Unlock()
	if host < 0 || host >= len(k.Cluster.Hosts) {
		return 0, unix.ENXIO
	}
	if k.Cluster.Hosts[host].Down {
		return 0, unix.EHOSTDOWN
	}
	old, found := k.labels.find(process)
	if !found {
		old = k.labels.values[0]
	}
	to, ok := k.labels.labelFor(labelValue{host: host, limit: old.limit})
	if !ok {
		return 0, unix.ENOSPC
	}
	k.labels.noteMove(process, to)
	return int(to), nil
}

// BecomeRelay is for a process that has moved only to start a session on a host, and stands for the client's
// end of it, as ssh does. A crash of the host then kills the session, and leaves this process to report that.
func BecomeRelay() {
	_, _ = ask(becomeRelay, 0) // it fails only outside a fabric
}

// LabelHost puts this process, and those that it starts, on a host of the fabric that it is in.
func LabelHost(index int) error {
	to, err := ask(askForLabel, uintptr(index))
	if errors.Is(err, unix.EHOSTDOWN) {
		return errors.New("the host is down")
	}
	if errors.Is(err, unix.ENOSPC) {
		return errors.New("the fabric was started under too low a hard limit on file locks (ulimit -Hx), " +
			"which carries a process's host")
	}
	if err != nil {
		return fmt.Errorf("ask the fabric for a label: %w", err)
	}
	// The process sets the label itself, since the fabric may not once it has changed users.
	// If a process outside has lowered the hard limit, this fails, and the move that the fabric
	// has noted stands in for the label.
	var limit unix.Rlimit
	realLimit(nil, &limit)
	limit.Cur = uint64(to)
	realLimit(&limit, nil)
	return nil
}

// realLimit is a prlimit on this process's RLIMIT_LOCKS that is not caught.
func realLimit(set, old *unix.Rlimit) {
	_, _, _ = unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_LOCKS,
		uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), 0, seccomp.PassMarker)
}
