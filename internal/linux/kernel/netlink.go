//go:build linux

package kernel

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/nldev"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// newNetlinkSocket gives the caller a NETLINK_USERSOCK socket for NETLINK_RDMA. It binds,
// receives and polls like the real one, but its sends are caught.
func (k *Kernel) newNetlinkSocket(call *seccomp.Call) (int, error) {
	number, err := giveNetlinkSocket(call)
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.EACCES) {
		err = k.refused(call.Thread, "finds no device", err)
	}
	return number, err
}

func giveNetlinkSocket(call *seccomp.Call) (int, error) {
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
	return call.GiveIn(fd, call.FDRanges().Sockets, typ) // SOCK_CLOEXEC is O_CLOEXEC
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
	// Some containers forbid borrowing.
	file, _ := t.File(fd)
	// The table is read in pieces, and loses entries if others come or go meanwhile.
	for range 20 {
		if id, found := findSocket(file.Inode); found {
			return id, true
		}
	}
	return 0, false
}

func findSocket(inode uint64) (nldev.PortID, bool) {
	table, _ := os.ReadFile("/proc/self/net/netlink")
	for line := range strings.Lines(string(table)) {
		// The columns start with sk, Eth and Pid, and end with Inode.
		if f := strings.Fields(line); len(f) > 3 && f[len(f)-1] == strconv.FormatUint(inode, 10) && f[1] == strconv.Itoa(unix.NETLINK_USERSOCK) {
			id, err := strconv.ParseUint(f[2], 10, 32)
			return nldev.PortID(id), err == nil
		}
	}
	return 0, false
}

func (k *Kernel) send(call *seccomp.Call) {
	if to, ours := netlinkAddress(call.Thread, call.Args[0].Int()); ours {
		call.Return(k.answerNetlink(call, to))
	} else {
		call.Continue()
	}
}

func (k *Kernel) answerNetlink(call *seccomp.Call, to nldev.PortID) (int, error) {
	datagram, err := sentBytes(call)
	if err != nil {
		return 0, err
	}
	if k.netlink < 0 {
		if k.netlink, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_USERSOCK); err != nil {
			return 0, err
		}
	}
	if nldev.SeeksProvider(datagram) {
		k.checkProvider(call.Thread)
	}
	host := k.hostOf(call.Thread)
	var replies [][]byte
	k.Cluster.Net.Do(func() { replies = nldev.Answer(host, to, datagram) })
	for i, reply := range replies {
		if err := unix.Sendto(k.netlink, reply, unix.MSG_DONTWAIT, netlinkPeer(to)); errors.Is(err, unix.EAGAIN) {
			go sendSlowly(replies[i:], to)
			break
		} else if err != nil {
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

// receive has a reply seem to come from the kernel, whose port id is 0. The kernel stores only
// as much of the sender's address as there is said to be room for, and then its true length. So
// this clears the address, and leaves room only for the part before the port id.
func receive(call *seccomp.Call) {
	const (
		beforePortID = 4
		lengthOffset = 8 // of msg_namelen
	)
	defer call.Continue()
	if kindOf(call.Thread, call.Args[0].Int()) != seccomp.KindNetlink {
		return
	}
	address, length := call.Args[1], call.Args[2]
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

func netlinkPeer(id nldev.PortID) *unix.SockaddrNetlink {
	return &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Pid: uint32(id)}
}

// sendSlowly sends the rest of a long answer as the program reads it, unless that stops.
func sendSlowly(replies [][]byte, to nldev.PortID) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_USERSOCK)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	err = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: 600})
	for len(replies) > 0 && (err == nil || errors.Is(err, unix.EINTR)) {
		if err = unix.Sendto(fd, replies[0], 0, netlinkPeer(to)); err == nil {
			replies = replies[1:]
		}
	}
}

// sentBytes gathers the datagram of a sendto or a sendmsg.
func sentBytes(call *seccomp.Call) (datagram []byte, err error) {
	const maxDatagram, maxPieces = 64 << 10, 1024
	type iovec struct{ Base, Len seccomp.Arg }
	header := struct {
		_, _          uint64
		Pieces, Count seccomp.Arg
	}{Count: 1}
	piece := iovec{call.Args[1], call.Args[2]}
	if call.Op == seccomp.SendMsg {
		if err := copyIn(call, call.Args[1], &header); err != nil {
			return nil, err
		}
	}
	for i := range header.Count {
		if call.Op == seccomp.SendMsg {
			if err := copyIn(call, header.Pieces+16*i, &piece); err != nil {
				return nil, err
			}
		}
		if i == maxPieces || piece.Len > seccomp.Arg(maxDatagram-len(datagram)) {
			return nil, unix.EMSGSIZE
		}
		b := make([]byte, piece.Len)
		if call.Thread.Read(b, piece.Base.Addr()) != nil {
			return nil, unix.EFAULT
		}
		datagram = append(datagram, b...)
	}
	return datagram, nil
}
