//go:build linux

package kernel

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/nldev"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/trap"
)

// newNetlinkSocket gives the caller a NETLINK_USERSOCK socket for NETLINK_RDMA.
// It binds, receives and polls like the real one, so only its sends are caught.
func newNetlinkSocket(call *trap.Call) (int, error) {
	typ := call.Args[1].Int()
	fd, err := unix.Socket(unix.AF_NETLINK, typ|unix.SOCK_CLOEXEC, unix.NETLINK_USERSOCK)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	return call.GiveIn(fd, call.Numbers().Sockets, typ) // SOCK_CLOEXEC is O_CLOEXEC
}

// netlinkAddress returns the address of a bound socket from newNetlinkSocket.
func netlinkAddress(t procmem.Thread, fd int) (nldev.PortID, bool) {
	name, _ := t.Dir(fd)
	var inode uint64
	if _, err := fmt.Sscanf(name, "socket:[%d]", &inode); err != nil || !t.IsNetlink(fd) {
		return 0, false
	}
	// The table is read in pieces, and loses entries if others come or go meanwhile.
	for range 20 {
		if id, found := findSocket(inode); found {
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

func (k *Kernel) send(call *trap.Call) {
	if to, ours := netlinkAddress(call.Thread, call.Args[0].Int()); ours {
		call.Return(k.answerNetlink(call, to))
	} else {
		call.Continue()
	}
}

func (k *Kernel) answerNetlink(call *trap.Call, to nldev.PortID) (int, error) {
	datagram, err := sentBytes(call)
	if err != nil {
		return 0, err
	}
	if k.netlink < 0 {
		if k.netlink, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_USERSOCK); err != nil {
			return 0, err
		}
	}
	if nldev.SeeksProvider(datagram) && !k.warned {
		if err := checkProviderOf(call.Thread); err != nil {
			k.warned = true
			k.Warn(err.Error())
		}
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
func sentBytes(call *trap.Call) (datagram []byte, err error) {
	const maxDatagram, maxPieces = 64 << 10, 1024
	type iovec struct{ Base, Len trap.Arg }
	header := struct {
		_, _          uint64
		Pieces, Count trap.Arg
	}{Count: 1}
	piece := iovec{call.Args[1], call.Args[2]}
	if call.Op == trap.SendMsg {
		if err := get(call, call.Args[1], &header); err != nil {
			return nil, err
		}
	}
	for i := range header.Count {
		if call.Op == trap.SendMsg {
			if err := get(call, header.Pieces+16*i, &piece); err != nil {
				return nil, err
			}
		}
		if i == maxPieces || piece.Len > trap.Arg(maxDatagram-len(datagram)) {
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
