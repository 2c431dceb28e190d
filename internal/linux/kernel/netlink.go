//go:build linux

package kernel

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/netns"
	"github.com/verbena-ib/verbena/internal/linux/nldev"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// onSocket serves the making of a netlink socket.
func (k *Kernel) onSocket(call *seccomp.Call) {
	if call.Args[2].Int() == unix.NETLINK_ROUTE {
		k.onRouteSocket(call)
	} else {
		call.Return(k.newNetlinkSocket(call))
	}
}

// newNetlinkSocket gives the caller a NETLINK_USERSOCK socket for NETLINK_RDMA. It binds,
// receives and polls like the real one, but its sends are caught. It is in the network namespace
// of the caller's host, if that has one.
func (k *Kernel) newNetlinkSocket(call *seccomp.Call) (int, error) {
	number, err := addNetlinkSocket(call, k.spaceOf(call.Thread))
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.EACCES) {
		err = k.refused(call.Thread, "finds no device", err)
	}
	return number, err
}

func addNetlinkSocket(call *seccomp.Call, space *netns.Space) (int, error) {
	if call.Thread.AccessDenied() { // its requests could not be read
		return 0, unix.EACCES
	}
	typ := call.Args[1].Int()
	fd, err := space.NetlinkSocket(typ, unix.NETLINK_USERSOCK, false)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	if err := seccomp.Mark(fd, seccomp.KindNetlink); err != nil {
		return 0, err
	}
	return call.AddFDIn(fd, call.FDRanges().Sockets, typ) // SOCK_CLOEXEC is O_CLOEXEC
}

// netlinkAddress is where a socket from newNetlinkSocket is.
type netlinkAddress struct {
	space *netns.Space // nil for Verbena's own network namespace
	id    nldev.PortID
}

func netlinkName(fd int) (*unix.SockaddrNetlink, error) {
	name, _ := unix.Getsockname(fd)
	address, ok := name.(*unix.SockaddrNetlink)
	if !ok {
		return nil, unix.ENOTSOCK
	}
	return address, nil
}

// addressOf returns the address of a socket from newNetlinkSocket. It binds one that has none, as a
// send does.
func (k *Kernel) addressOf(t procmem.Thread, fd int) (address netlinkAddress, ok bool) {
	if own, err := t.GetFD(fd); err == nil {
		defer unix.Close(own)
		_ = unix.Bind(own, netlinkPeer(0)) // it fails if the socket is bound
		name, err := netlinkName(own)
		if err != nil {
			return address, false
		}
		address.id = nldev.PortID(name.Pid)
		k.Cluster.Net.Do(func() { address.space = k.Namespaces.SpaceOfSocket(own) })
		return address, true
	}
	// Some containers forbid pidfd_getfd.
	file, _ := t.File(fd)
	address.space = k.spaceOf(t)
	neighbour := procmem.Thread(os.Getpid()) // a thread in the socket's namespace
	if address.space != nil {
		neighbour = t
	}
	// The table is read in pieces, and loses entries if others come or go meanwhile.
	const tries = 20
	for range tries {
		address.id, ok = findSocket(neighbour, file.Inode)
		if ok {
			break
		}
	}
	return address, ok
}

// findSocket returns the port id of the NETLINK_USERSOCK socket that has an inode, in a thread's
// network namespace.
func findSocket(t procmem.Thread, inode uint64) (nldev.PortID, bool) {
	// The table's columns start with sk, Eth (the protocol) and Pid, and end with Inode.
	const protocolColumn, portIDColumn = 1, 2
	wantProtocol := strconv.Itoa(unix.NETLINK_USERSOCK)
	wantInode := strconv.FormatUint(inode, 10)
	table, _ := os.ReadFile("/proc/" + strconv.Itoa(int(t)) + "/net/netlink")
	for line := range strings.Lines(string(table)) {
		row := strings.Fields(line)
		last := len(row) - 1
		if last > portIDColumn && row[last] == wantInode && row[protocolColumn] == wantProtocol {
			id, err := strconv.ParseUint(row[portIDColumn], 10, 32)
			return nldev.PortID(id), err == nil
		}
	}
	return 0, false
}

// onSend answers a sendto or a sendmsg on netlink, and lets others continue.
func (k *Kernel) onSend(call *seccomp.Call) {
	fd := call.Args[0].Int()
	switch kindOf(call.Thread, fd) {
	case seccomp.KindRoute:
		k.onRouteSend(call)
		return
	case seccomp.KindNetlink:
		if to, found := k.addressOf(call.Thread, fd); found {
			call.Return(k.answerNetlink(call, to))
			return
		}
	default:
	}
	call.Continue()
}

// onReceive is the same for a recvfrom or a recvmsg.
func (k *Kernel) onReceive(call *seccomp.Call) {
	switch kindOf(call.Thread, call.Args[0].Int()) {
	case seccomp.KindRoute:
		k.onRouteReceive(call)
		return
	case seccomp.KindNetlink:
		hideSender(call)
	default:
	}
	call.Continue()
}

// answerNetlink has the replies in the caller's socket by the time that its send returns, as far
// as they fit.
func (k *Kernel) answerNetlink(call *seccomp.Call, to netlinkAddress) (int, error) {
	datagram, err := sentBytes(call)
	if err != nil {
		return 0, err
	}
	from, exists := k.replySockets[to.space]
	if !exists {
		k.closeStaleReplySockets()
		from, err = newReplySocket(to.space)
		if err != nil {
			return 0, err
		}
		k.replySockets[to.space] = from
	}
	if nldev.IsGetChardev(datagram) {
		k.checkProvider(call.Thread)
	}
	var refusal error
	caller := nldev.Caller{
		Thread:  call.Thread,
		Socket:  to.id,
		Host:    k.hostOf(call.Thread),
		QKeys:   &k.Uverbs.QKeys,
		Refused: func(err error) { refusal = err },
	}
	var replies [][]byte
	k.Cluster.Net.Do(func() { replies = nldev.Answer(caller, datagram) })
	if refusal != nil {
		_ = k.refused(call.Thread, "was refused", refusal) // the errno is among the replies
	}
	for i, reply := range replies {
		err := unix.Sendto(from, reply, unix.MSG_DONTWAIT, netlinkPeer(to.id))
		if errors.Is(err, unix.EAGAIN) {
			var slow int
			slow, err = newReplySocket(to.space)
			if err == nil {
				go sendSlowly(slow, replies[i:], to.id)
				break
			}
		}
		if err != nil {
			return 0, unix.ENOBUFS
		}
	}
	return len(datagram), nil
}

// checkProvider gives a cause to each process that lacks the provider, and warns of the first.
func (k *Kernel) checkProvider(t procmem.Thread) {
	err := checkProviderOf(t)
	if err == nil {
		return
	}
	_ = k.refused(t, "finds no device", cause.Refuse("load the provider", unix.ENODEV, "%v", err))
	if !k.warned {
		k.warned = true
		k.Warn(err.Error())
	}
}

// hideSender makes a reply seem to come from the kernel, whose port id is 0. The kernel stores only
// as much of the sender's address as there is said to be room for, and then its true length. So
// this clears the address, and leaves room only for the part before the port id.
func hideSender(call *seccomp.Call) {
	const (
		beforePortID = 4 // the offset of nl_pid in struct sockaddr_nl
		lengthOffset = 8 // of msg_namelen in struct msghdr
	)
	address := call.Args[1] // where the sender's address goes
	length := call.Args[2]  // where its length is
	if call.Op == seccomp.RecvMsg {
		length = call.Args[1] + lengthOffset
		if copyIn(call, call.Args[1], &address) != nil {
			return
		}
	}
	var room int32
	if address == 0 || copyIn(call, length, &room) != nil || room < unix.SizeofSockaddrNetlink {
		return
	}
	if copyOut(call, address, unix.RawSockaddrNetlink{}) == nil {
		_ = copyOut(call, length, int32(beforePortID)) // else the kernel gives EFAULT too
	}
}

func newReplySocket(space *netns.Space) (int, error) {
	return space.NetlinkSocket(unix.SOCK_RAW, unix.NETLINK_USERSOCK, false)
}

func netlinkPeer(id nldev.PortID) *unix.SockaddrNetlink {
	return &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Pid: uint32(id)}
}

// sendSlowly sends the rest of a long answer as the program reads it, and closes the socket that it
// sends from. It gives up if the program reads nothing for ten minutes.
func sendSlowly(fd int, replies [][]byte, to nldev.PortID) {
	defer unix.Close(fd)
	timeout := unix.NsecToTimeval(int64(10 * time.Minute))
	if unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &timeout) != nil {
		return
	}
	for len(replies) > 0 {
		err := unix.Sendto(fd, replies[0], 0, netlinkPeer(to))
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return
		}
		replies = replies[1:]
	}
}

// closeStaleReplySockets lets go of the namespaces that crashed hosts have left behind.
func (k *Kernel) closeStaleReplySockets() {
	k.Cluster.Net.Lock()
	defer k.Cluster.Net.Unlock()
	for space, fd := range k.replySockets {
		if space != nil && space.Retired() {
			_ = unix.Close(fd) // nothing is buffered
			delete(k.replySockets, space)
		}
	}
}
