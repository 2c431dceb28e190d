//go:build linux

package kernel

// This file serves the receives of route netlink. Verbena receives from the program's own socket,
// with the program's flags and as much room as the program has. So the kernel cuts dumps, keeps
// what is peeked at and reports overruns as it would for the program itself.

import (
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/rtnl"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// routeReceive is a recvmsg, a recvfrom or a read.
type routeReceive struct {
	hostSocket
	call   *seccomp.Call
	header msghdr // the caller's, or one that stands for the arguments of the other two calls
	pieces []iovec
	flags  int
}

// blockedReceives are the goroutines that wait for programs without the preloaded library. The
// library does its own waiting.
type blockedReceives struct {
	sync.WaitGroup
	closing atomic.Bool
}

func (b *blockedReceives) close() {
	b.closing.Store(true)
	b.Wait()
}

func (k *Kernel) onRouteReceive(call *seccomp.Call) {
	r, ok := parseReceive(call)
	if ok {
		r.hostSocket, ok = k.borrowSocket(call)
	}
	if !ok {
		call.Continue()
		return
	}
	n, err := k.tryReceive(r)
	if errors.Is(err, unix.EAGAIN) && r.mayBlock() {
		k.blockedReceives.Go(func() { r.finish(k.awaitDatagram(r)) })
		return
	}
	r.finish(n, err)
}

// finish lets go of the socket first, so that the program's close is the last one.
func (r *routeReceive) finish(n int, err error) {
	r.close()
	r.call.Return(n, err)
}

// parseReceive reports false for a call that the kernel answers without receiving anything.
func parseReceive(call *seccomp.Call) (r *routeReceive, ok bool) {
	r = &routeReceive{call: call}
	args := call.Args
	switch call.Op {
	case seccomp.Read:
		r.pieces = []iovec{{Base: args[1], Len: args[2]}}
		return r, args[2] != 0
	case seccomp.RecvFrom:
		r.header.Name = args[1]
		r.pieces = []iovec{{Base: args[3], Len: args[4]}}
		r.flags = args[5].Int()
		ok = r.header.Name == 0 || copyIn(call, args[2], &r.header.NameLen) == nil
	default:
		var err error
		r.header, r.pieces, err = copyInMessage(call)
		r.flags = args[2].Int()
		ok = err == nil
	}
	return r, ok && (r.header.Name == 0 || r.header.NameLen >= 0)
}

func (r *routeReceive) mayBlock() bool {
	flags, _ := unix.FcntlInt(uintptr(r.fd), unix.F_GETFL, 0) // it is open
	return r.flags&unix.MSG_DONTWAIT == 0 && flags&unix.O_NONBLOCK == 0
}

// room returns the size of the caller's buffer, as far as any datagram could need it.
func (r *routeReceive) room() int {
	const ample = 1 << 20
	var size seccomp.Arg
	for _, piece := range r.pieces {
		size += min(piece.Len, ample)
	}
	return int(min(size, ample))
}

// tryReceive carries out the call, or returns EAGAIN if the socket is empty.
func (k *Kernel) tryReceive(r *routeReceive) (int, error) {
	const ampleControl = 1 << 10
	datagram := make([]byte, r.room())
	control := make([]byte, min(r.header.ControlLen, ampleControl))
	length, controlLen, flags, from, err := unix.Recvmsg(r.fd, datagram, control,
		r.flags|unix.MSG_DONTWAIT|unix.MSG_TRUNC)
	if err != nil {
		return 0, err
	}
	datagram = datagram[:min(length, len(datagram))]
	control = control[:controlLen]

	sender := unix.RawSockaddrNetlink{Family: unix.AF_NETLINK}
	if address, ok := from.(*unix.SockaddrNetlink); ok {
		sender.Pid = address.Pid
		sender.Groups = address.Groups
	}
	switch {
	case rtnl.PortID(sender.Pid) == r.space.PortID():
		sender.Pid = 0 // Verbena speaks for the kernel
	case sender.Pid == 0 && !isFromAnotherNamespace(control):
		rtnl.Rewrite(datagram, func(index rtnl.Index) (link rtnl.Link, isIPoIB bool) {
			k.Cluster.Net.Do(func() { link, isIPoIB = r.space.Describe(index) })
			return link, isIPoIB
		})
	}
	if r.scatter(datagram) != nil || r.describe(sender, control, flags) != nil {
		return 0, unix.EFAULT
	}
	if r.flags&unix.MSG_TRUNC != 0 {
		return length, nil
	}
	return len(datagram), nil
}

// isFromAnotherNamespace reports whether a datagram's control messages have a namespace's id.
func isFromAnotherNamespace(control []byte) bool {
	messages, _ := unix.ParseSocketControlMessage(control) // the kernel has written them
	for _, m := range messages {
		if m.Header.Level == unix.SOL_NETLINK && m.Header.Type == unix.NETLINK_LISTEN_ALL_NSID {
			return true
		}
	}
	return false
}

// scatter copies a datagram to the caller's buffer.
func (r *routeReceive) scatter(datagram []byte) error {
	for _, piece := range r.pieces {
		size := min(piece.Len, seccomp.Arg(len(datagram)))
		if err := r.call.Thread.Write(datagram[:size], piece.Base.Addr()); err != nil {
			return err
		}
		datagram = datagram[size:]
	}
	return nil
}

// describe gives the caller what its call has room for of a datagram's sender, control messages and flags.
func (r *routeReceive) describe(sender unix.RawSockaddrNetlink, control []byte, flags int) error {
	call := r.call
	header := r.header
	if header.Name != 0 {
		address, _ := binary.Append(nil, binary.NativeEndian, sender) // it is of a fixed size
		address = address[:min(len(address), int(header.NameLen))]
		if err := call.Thread.Write(address, header.Name.Addr()); err != nil {
			return err
		}
		header.NameLen = unix.SizeofSockaddrNetlink
	}
	switch {
	case call.Op == seccomp.RecvMsg:
		header.ControlLen = seccomp.Arg(len(control))
		header.Flags = int32(flags)
		err := call.Thread.Write(control, header.Control.Addr())
		return errors.Join(err, copyOut(call, call.Args[1], header))
	case header.Name != 0:
		return copyOut(call, call.Args[2], header.NameLen)
	default:
		return nil
	}
}

// awaitDatagram waits until the call can be carried out, a signal comes or SO_RCVTIMEO has passed.
// The kernel does not tell a supervisor of signals, so it checks for one at intervals.
func (k *Kernel) awaitDatagram(r *routeReceive) (int, error) {
	const (
		interval = 25 * time.Millisecond
		// errRestart is ERESTARTSYS: the kernel runs the handler, and then heeds SA_RESTART.
		errRestart = unix.Errno(512)
	)
	limit, err := unix.GetsockoptTimeval(r.fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO)
	if err != nil {
		return 0, err
	}
	timeout := time.Duration(limit.Nano())
	t := r.call.Thread
	for start := time.Now(); !k.blockedReceives.closing.Load(); {
		fds := []unix.PollFd{{Fd: int32(r.fd), Events: unix.POLLIN}}
		ready, _ := unix.Poll(fds, int(interval.Milliseconds())) // an interruption is only an early turn
		if !r.call.Waiting() {
			break
		}
		if ready > 0 {
			if n, err := k.tryReceive(r); !errors.Is(err, unix.EAGAIN) {
				return n, err
			}
		}
		// A signal turns the thread's sleep into one that only death can end, which shows as state D.
		signalled := t.Status(int(t)).State == 'D'
		switch {
		case signalled && timeout == 0:
			return 0, errRestart
		case signalled:
			return 0, unix.EINTR
		case timeout != 0 && time.Since(start) >= timeout:
			return 0, unix.EAGAIN
		}
	}
	return 0, unix.EINTR
}
