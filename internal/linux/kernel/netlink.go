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
	"github.com/verbena-ib/verbena/internal/linux/nldev"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// newNetlinkSocket gives the caller a NETLINK_USERSOCK socket for NETLINK_RDMA. It binds,
// receives and polls like the real one, but its sends are caught.
func (k *Kernel) newNetlinkSocket(call *seccomp.Call) (int, error) {
	number, err := addNetlinkSocket(call)
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.EACCES) {
		err = k.refused(call.Thread, "finds no device", err)
	}
	return number, err
}

func addNetlinkSocket(call *seccomp.Call) (int, error) {
	if call.Thread.AccessDenied() { // its requests could not be read
		return 0, unix.EACCES
	}
	typ := call.Args[1].Int()
	fd, err := unix.Socket(unix.AF_NETLINK, typ|unix.SOCK_CLOEXEC, unix.NETLINK_USERSOCK)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	if err := seccomp.Mark(fd, seccomp.KindNetlink); err != nil {
		return 0, err
	}
	return call.AddFDIn(fd, call.FDRanges().Sockets, typ) // SOCK_CLOEXEC is O_CLOEXEC
}

// netlinkAddress returns the address of a socket from newNetlinkSocket. It binds one that has
// none, as a send does.
func netlinkAddress(t procmem.Thread, fd int) (nldev.PortID, bool) {
	if kindOf(t, fd) != seccomp.KindNetlink {
		return 0, false
	}
	if own, err := t.GetFD(fd); err == nil {
		defer unix.Close(own)
		_ = unix.Bind(own, netlinkPeer(0)) // it fails if the socket is bound
		name, _ := unix.Getsockname(own)
		address, ok := name.(*unix.SockaddrNetlink)
		if !ok {
			return 0, false
		}
		return nldev.PortID(address.Pid), true
	}
	// Some containers forbid pidfd_getfd.
	file, _ := t.File(fd)
	// The table is read in pieces, and loses entries if others come or go meanwhile.
	const tries = 20
	for range tries {
		if id, found := findSocket(file.Inode); found {
			return id, true
		}
	}
	return 0, false
}

// findSocket returns the port id of the NETLINK_USERSOCK socket that has an inode.
func findSocket(inode uint64) (nldev.PortID, bool) {
	// The table's columns start with sk, Eth (the protocol) and Pid, and end with Inode.
	const protocolColumn, portIDColumn = 1, 2
	wantProtocol := strconv.Itoa(unix.NETLINK_USERSOCK)
	wantInode := strconv.FormatUint(inode, 10)
	table, _ := os.ReadFile("/proc/self/net/netlink")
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

// onSend answers a sendto or a sendmsg on RDMA netlink, and lets others continue.
func (k *Kernel) onSend(call *seccomp.Call) {
	if to, ours := netlinkAddress(call.Thread, call.Args[0].Int()); ours {
		call.Return(k.answerNetlink(call, to))
	} else {
		call.Continue()
	}
}

// answerNetlink has the replies in the caller's socket by the time that its send returns, as far
// as they fit.
func (k *Kernel) answerNetlink(call *seccomp.Call, to nldev.PortID) (int, error) {
	datagram, err := sentBytes(call)
	if err != nil {
		return 0, err
	}
	if k.netlink < 0 {
		fd, err := newReplySocket()
		if err != nil {
			return 0, err
		}
		k.netlink = fd
	}
	if nldev.IsGetChardev(datagram) {
		k.checkProvider(call.Thread)
	}
	var refusal error
	caller := nldev.Caller{
		Thread:  call.Thread,
		Socket:  to,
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
		err := unix.Sendto(k.netlink, reply, unix.MSG_DONTWAIT, netlinkPeer(to))
		if errors.Is(err, unix.EAGAIN) {
			go sendSlowly(replies[i:], to)
			break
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

// onReceive makes a reply seem to come from the kernel, whose port id is 0. The kernel stores only
// as much of the sender's address as there is said to be room for, and then its true length. So
// this clears the address, and leaves room only for the part before the port id.
func onReceive(call *seccomp.Call) {
	const (
		beforePortID = 4 // the offset of nl_pid in struct sockaddr_nl
		lengthOffset = 8 // of msg_namelen in struct msghdr
	)
	defer call.Continue()
	if kindOf(call.Thread, call.Args[0].Int()) != seccomp.KindNetlink {
		return
	}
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

func newReplySocket() (int, error) {
	return unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_USERSOCK)
}

func netlinkPeer(id nldev.PortID) *unix.SockaddrNetlink {
	return &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Pid: uint32(id)}
}

// sendSlowly sends the rest of a long answer as the program reads it. It gives up if the program
// reads nothing for ten minutes.
func sendSlowly(replies [][]byte, to nldev.PortID) {
	fd, err := newReplySocket()
	if err != nil {
		return
	}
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

// iovec is struct iovec, in the caller's memory.
type iovec struct{ Base, Len seccomp.Arg }

// msghdr is the start of struct msghdr.
type msghdr struct {
	_, _          uint64 // the address, and its length
	Iovecs, Count seccomp.Arg
}

// sentBytes gathers the datagram of a sendto or a sendmsg.
func sentBytes(call *seccomp.Call) ([]byte, error) {
	const maxIovecs = 1024 // UIO_MAXIOV
	if call.Op == seccomp.SendTo {
		return appendPiece(nil, call.Thread, iovec{Base: call.Args[1], Len: call.Args[2]})
	}
	var header msghdr
	if copyIn(call, call.Args[1], &header) != nil {
		return nil, unix.EFAULT
	}
	var datagram []byte
	for i := range header.Count {
		var piece iovec
		if copyIn(call, header.Iovecs+i*unix.SizeofIovec, &piece) != nil {
			return nil, unix.EFAULT
		}
		if i == maxIovecs {
			return nil, unix.EMSGSIZE
		}
		var err error
		datagram, err = appendPiece(datagram, call.Thread, piece)
		if err != nil {
			return nil, err
		}
	}
	return datagram, nil
}

// appendPiece appends some of a thread's memory to a datagram.
func appendPiece(datagram []byte, t procmem.Thread, piece iovec) ([]byte, error) {
	const maxDatagram = 64 << 10
	if piece.Len > seccomp.Arg(maxDatagram-len(datagram)) {
		return nil, unix.EMSGSIZE
	}
	b := make([]byte, piece.Len)
	if t.Read(b, piece.Base.Addr()) != nil {
		return nil, unix.EFAULT
	}
	return append(datagram, b...), nil
}
