//go:build linux

package kernel

import (
	"bytes"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/seccomp/seccomptest"
	"github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// listDevices is RDMA_NLDEV_CMD_GET of the family RDMA_NL_NLDEV, as a dump.
func listDevices() unix.NlMsghdr {
	return unix.NlMsghdr{Len: unix.NLMSG_HDRLEN, Type: 5<<10 | 1, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP}
}

// wholeMsghdr is struct msghdr.
type wholeMsghdr struct {
	name, nameLen int
	iovecs, count int
	_             [3]int // control messages and flags
}

func (r rig) netlinkSocket() int {
	return r.Must(unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_RDMA)
}

// libnl drops a reply that does not seem to come from the kernel.
func wantFromKernel(t *testing.T, from *unix.RawSockaddrNetlink, length int) {
	t.Helper()
	if *from != (unix.RawSockaddrNetlink{Family: unix.AF_NETLINK}) || length != unix.SizeofSockaddrNetlink {
		t.Errorf("the reply is from %+v, of %d bytes", from, length)
	}
}

func TestNetlinkBySendtoAndRecvfrom(t *testing.T) {
	r := start(t)
	fd := r.netlinkSocket()
	if !r.FDRanges.Sockets.Has(fd) || !r.CloseOnExec(fd) {
		t.Errorf("the socket is at %d, or has lost its flag", fd)
	}
	_, request := seccomptest.Share(r.Process, listDevices())
	if n := r.Must(unix.SYS_SENDTO, fd, request, unix.NLMSG_HDRLEN); n != unix.NLMSG_HDRLEN {
		t.Errorf("the send returned %d", n)
	}

	b, addr := r.Buffer(4096)
	from, fromAddr := seccomptest.Share(r.Process, unix.RawSockaddrNetlink{Pid: 99})
	length, lengthAddr := seccomptest.Share(r.Process, int32(unix.SizeofSockaddrNetlink))
	n := r.Must(unix.SYS_RECVFROM, fd, addr, len(b), unix.MSG_DONTWAIT, fromAddr, lengthAddr)
	wantFromKernel(t, from, int(*length))
	if !bytes.Contains(b[:n], []byte("x\x00")) {
		t.Errorf("the reply %q does not name the adapter", b[:n])
	}

	want, _ := r.kernel.addressOf(r.Thread, fd)
	if got, _ := findSocket(r.Thread, fabrictest.Must(r.Thread.File(fd)).Inode); got != want.id || got == 0 {
		t.Errorf("by /proc the socket's port id is %d, want %d", got, want.id)
	}
}

func TestNetlinkBySendmsgAndRecvmsg(t *testing.T) {
	r := start(t)
	fd := r.netlinkSocket()
	_, request := seccomptest.Share(r.Process, listDevices())
	_, pieces := seccomptest.Share(r.Process, [2][2]int{{request, 5}, {request + 5, unix.NLMSG_HDRLEN - 5}})
	_, header := seccomptest.Share(r.Process, wholeMsghdr{iovecs: pieces, count: 2})
	r.Must(unix.SYS_SENDMSG, fd, header, 0)

	b, addr := r.Buffer(4096)
	from, fromAddr := seccomptest.Share(r.Process, unix.RawSockaddrNetlink{Pid: 99})
	_, piece := seccomptest.Share(r.Process, [2]int{addr, len(b)})
	reply, header := seccomptest.Share(r.Process,
		wholeMsghdr{name: fromAddr, nameLen: unix.SizeofSockaddrNetlink, iovecs: piece, count: 1})
	for _, want := range []uint16{listDevices().Type, unix.NLMSG_DONE} {
		r.Must(unix.SYS_RECVMSG, fd, header, unix.MSG_DONTWAIT)
		wantFromKernel(t, from, reply.nameLen)
		if got := abi.Decode[unix.NlMsghdr](b).Type; got != want {
			t.Errorf("got a reply of type %#x, want %#x", got, want)
		}
	}
}

func TestRefusedNetlinkSends(t *testing.T) {
	r := start(t)
	fd := r.netlinkSocket()
	r.MustFail(unix.EFAULT, unix.SYS_SENDTO, fd, 0, unix.NLMSG_HDRLEN)
	r.MustFail(unix.EMSGSIZE, unix.SYS_SENDTO, fd, r.String(""), 1<<20)
	r.MustFail(unix.EFAULT, unix.SYS_SENDMSG, fd, 0, 0)
	_, empty := seccomptest.Share(r.Process, [1025]iovec{})
	_, header := seccomptest.Share(r.Process, wholeMsghdr{iovecs: empty, count: 1025})
	r.MustFail(unix.EMSGSIZE, unix.SYS_SENDMSG, fd, header, 0)
}

func TestAnAnswerThatOverfillsTheSocketComesAsItIsRead(t *testing.T) {
	r := start(t)
	fd := r.netlinkSocket()
	_, smallest := seccomptest.Share(r.Process, int32(0))
	r.Must(unix.SYS_SETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_RCVBUF, smallest, 4)
	const count = 50
	requests, addr := seccomptest.Share(r.Process, [count]unix.NlMsghdr{})
	for i := range requests {
		requests[i] = listDevices()
		requests[i].Seq = uint32(i)
	}
	r.Must(unix.SYS_SENDTO, fd, addr, count*unix.NLMSG_HDRLEN)
	for i := range uint32(2 * count) { // the adapter, and the end of the dump
		if got := abi.Decode[unix.NlMsghdr]([]byte(r.Read(fd))).Seq; got != i/2 {
			t.Fatalf("reply %d is to request %d", i, got)
		}
	}
}
