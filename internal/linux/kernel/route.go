//go:build linux

package kernel

// This file makes the sockets of route netlink, and serves what is sent on them. With --netns, such
// a socket is a real one whose sends and receives are caught. Nearly every send continues into the
// kernel, which so judges the sender's own credentials. routereceive.go rewrites what comes back.

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/netns"
	"github.com/verbena-ib/verbena/internal/linux/privilege"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rtnl"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// hostSocket is Verbena's duplicate of a program's socket in a host's network namespace.
type hostSocket struct {
	fd    int
	space *netns.Space
}

// borrowSocket duplicates the socket that is a call's first argument. It reports false if that is
// out of reach, or is not in a host's network namespace.
func (k *Kernel) borrowSocket(call *seccomp.Call) (s hostSocket, ok bool) {
	fd, err := call.Thread.GetFD(call.Args[0].Int())
	if err != nil {
		return s, false
	}
	s.fd = fd
	k.Cluster.Net.Do(func() { s.space = k.Namespaces.SpaceOfSocket(fd) })
	if s.space == nil {
		s.close()
	}
	return s, s.space != nil
}

func (s hostSocket) close() { _ = unix.Close(s.fd) } // the program still has it

// spaceOf returns the namespaces that a thread is in, or nil if they are no host's.
func (k *Kernel) spaceOf(t procmem.Thread) (space *netns.Space) {
	if k.Namespaces != nil {
		k.Cluster.Net.Do(func() { space = k.Namespaces.SpaceOfThread(t) })
	}
	return space
}

// onRouteSocket gives a program without the preloaded library its socket at a reserved number. If
// that cannot be done, the kernel makes the socket or gives the error, and shows TUN devices.
func (k *Kernel) onRouteSocket(call *seccomp.Call) {
	space := k.spaceOf(call.Thread)
	if space == nil {
		call.Continue()
		return
	}
	number, err := addRouteSocket(call, space)
	if err == nil {
		call.Return(number, nil)
		return
	}
	if call.Waiting() {
		_ = k.refused(call.Thread, "will see IPoIB interfaces as TUN devices", err)
	}
	call.Continue()
}

func addRouteSocket(call *seccomp.Call, space *netns.Space) (int, error) {
	t := call.Thread
	if !t.SharesDescriptors() {
		return 0, cause.Refuse("serve route netlink", unix.EPERM,
			"pidfd_getfd is forbidden, or the process is not dumpable")
	}
	typ := call.Args[1].Int()
	fd, err := space.NetlinkSocket(typ, unix.NETLINK_ROUTE, privilege.NetAdmin().HeldBy(t))
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	if err := seccomp.Mark(fd, seccomp.KindRoute); err != nil {
		return 0, err
	}
	return call.AddFDIn(fd, call.FDRanges().Sockets, typ) // SOCK_CLOEXEC is O_CLOEXEC
}

// onRouteSend serves a send, a sendmsg or a write on route netlink.
func (k *Kernel) onRouteSend(call *seccomp.Call) {
	datagram, _ := sentBytes(call) // the kernel gives the error, or takes a longer one
	requests := rtnl.ParseRequests(datagram)
	if requests == nil || !isSentToKernel(call) {
		call.Continue()
		return
	}
	s, ok := k.borrowSocket(call)
	if !ok {
		call.Continue()
		return
	}
	defer s.close()
	if list, ok := requests[0].Op.(*rtnl.ListNeighbours); ok && len(requests) == 1 {
		k.startNeighbourDump(call.Thread, s, list)
		call.Continue()
		return
	}
	if !k.mustServe(s, requests) {
		call.Continue()
		return
	}
	err := privilege.NetAdmin().Require(call.Thread, "ask route netlink", unix.EPERM, "a change")
	if err != nil {
		_ = k.refused(call.Thread, "was refused", err)
		call.Continue() // the kernel refuses each request for the same reason
		return
	}
	if call.Waiting() { // so it was the caller who had the capability
		call.Return(len(datagram), k.serveRequests(call.Thread, s, requests))
	}
}

// isSentToKernel reports whether a send has no address, or the kernel's.
func isSentToKernel(call *seccomp.Call) bool {
	var header msghdr
	switch call.Op {
	case seccomp.SendTo:
		header.Name = call.Args[4]
		header.NameLen = int32(call.Args[5])
	case seccomp.SendMsg:
		if copyIn(call, call.Args[1], &header) != nil {
			return false
		}
	default:
	}
	if header.Name == 0 || header.NameLen == 0 {
		return true
	}
	var to unix.RawSockaddrNetlink
	if header.NameLen < unix.SizeofSockaddrNetlink || copyIn(call, header.Name, &to) != nil {
		return false
	}
	return to.Family == unix.AF_NETLINK && to.Pid == 0 && to.Groups == 0
}

// mustServe reports whether a datagram has requests for Verbena, and none that only its sender can
// make. A request may name the sender's descriptors, or need more than CAP_NET_ADMIN. The deletions
// that `ip neighbour flush` sends together do neither.
func (k *Kernel) mustServe(s hostSocket, requests []rtnl.Request) (must bool) {
	k.Cluster.Net.Do(func() {
		needsSender := func(r rtnl.Request) bool {
			_, deletesNeighbour := r.Op.(*rtnl.DeleteNeighbour)
			return !deletesNeighbour && !s.space.Owns(r)
		}
		must = slices.ContainsFunc(requests, s.space.Owns) && !slices.ContainsFunc(requests, needsSender)
	})
	return must
}

// serveRequests has the replies in the caller's socket by the time that its send returns.
func (k *Kernel) serveRequests(t procmem.Thread, s hostSocket, requests []rtnl.Request) error {
	to, err := s.portID(t)
	if err != nil {
		return err
	}
	for _, r := range requests {
		var owned bool
		var refusal error
		k.Cluster.Net.Do(func() {
			owned = s.space.Owns(r)
			if owned {
				refusal = s.space.Change(r)
			}
		})
		var errno unix.Errno
		if refusal != nil {
			errno = cause.Errno(k.refused(t, "was refused", refusal))
		}
		if _, deletesNeighbour := r.Op.(*rtnl.DeleteNeighbour); !owned && deletesNeighbour {
			err = unix.Sendto(s.fd, r.Bytes(), 0, netlinkPeer(0))
		} else {
			if !owned { // an earlier request has deleted the link
				errno = unix.ENODEV
			}
			err = s.acknowledge(r, errno, to)
		}
		if err != nil {
			return unix.ENOBUFS
		}
	}
	return nil
}

func (s hostSocket) acknowledge(r rtnl.Request, errno unix.Errno, to rtnl.PortID) error {
	if reply := r.Acknowledgement(errno); reply != nil {
		return s.space.Reply(reply, to)
	}
	return nil
}

// portID returns the socket's address. It binds one that has none as a send does: to the caller's
// process id, if that is free.
func (s hostSocket) portID(t procmem.Thread) (rtnl.PortID, error) {
	pid, _ := t.PID() // the kernel chooses for 0
	for _, wanted := range []int{pid, 0} {
		if address, err := netlinkName(s.fd); err == nil && address.Pid == 0 {
			address.Pid = uint32(wanted)
			_ = unix.Bind(s.fd, address) // it may be taken
		}
	}
	address, err := netlinkName(s.fd)
	if err != nil {
		return 0, err
	}
	return rtnl.PortID(address.Pid), nil
}

// startNeighbourDump sends the neighbours of the IPoIB interfaces. It leaves room in the socket for
// the kernel, which adds its own and ends the dump.
func (k *Kernel) startNeighbourDump(t procmem.Thread, s hostSocket, list *rtnl.ListNeighbours) {
	var datagrams [][]byte
	k.Cluster.Net.Do(func() { datagrams = s.space.Neighbours(list) })
	if datagrams == nil {
		return
	}
	to, err := s.portID(t)
	capacity, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF) // it is a socket
	// The kernel counts up to twice a datagram's length against it.
	room := capacity / 4
	for _, datagram := range datagrams {
		room -= len(datagram)
		if err == nil && room < 0 {
			err = cause.Refuse("list neighbours", unix.ENOBUFS, "the socket's receive buffer is too small")
		}
		if err == nil {
			err = s.space.Reply(datagram, to)
		}
	}
	if err != nil {
		_ = k.refused(t, "misses some neighbours", err)
	}
}
