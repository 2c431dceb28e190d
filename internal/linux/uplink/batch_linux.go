package uplink

// This file has sendmmsg and recvmmsg, on sockets that Go's poller does not know. That would wake a thread of its
// own for each packet, which takes a core from a program that polls.

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// message is one datagram, or several that the kernel cuts or has joined.
type message struct {
	data    []byte
	control []byte

	address unix.RawSockaddrInet6
	vector  unix.Iovec
}

// mmsghdr is struct mmsghdr.
type mmsghdr struct {
	unix.Msghdr
	length uint32
}

// batch is the messages of one call.
type batch struct {
	messages []message
	headers  []mmsghdr
}

// call makes SYS_SENDMMSG or SYS_RECVMMSG, which do not wait, for the messages from an index on.
func (b *batch) call(number uintptr, fd, from int) (int, error) {
	b.headers = b.headers[:0]
	for i := from; i < len(b.messages); i++ {
		m := &b.messages[i]
		m.vector = unix.Iovec{Base: unsafe.SliceData(m.data), Len: uint64(len(m.data))}
		b.headers = append(b.headers, mmsghdr{Msghdr: unix.Msghdr{
			Name: (*byte)(unsafe.Pointer(&m.address)), Namelen: unix.SizeofSockaddrInet6,
			Iov: &m.vector, Iovlen: 1,
			Control: unsafe.SliceData(m.control), Controllen: uint64(len(m.control)),
		}})
	}
	n, _, errno := unix.RawSyscall6(number, uintptr(fd), uintptr(unsafe.Pointer(&b.headers[0])),
		uintptr(len(b.headers)), unix.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// send sends the messages from an index on, and returns how many the kernel has taken.
func (b *batch) send(fd, from int) (int, error) { return b.call(unix.SYS_SENDMMSG, fd, from) }

// receive fills as many messages as have come, each up to its capacity, and returns them.
func (b *batch) receive(fd int) []message {
	for i := range b.messages {
		m := &b.messages[i]
		m.data = m.data[:cap(m.data)]
		m.control = m.control[:cap(m.control)]
	}
	n, _ := b.call(unix.SYS_RECVMMSG, fd, 0) // nothing has come, or the kernel was short of memory
	for i := range n {
		m := &b.messages[i]
		m.data = m.data[:b.headers[i].length]
		m.control = m.control[:b.headers[i].Controllen]
	}
	return b.messages[:n]
}

// asIPv4 returns the message's address as a struct sockaddr_in, whose family and port are at the same place.
func (m *message) asIPv4() *unix.RawSockaddrInet4 {
	return (*unix.RawSockaddrInet4)(unsafe.Pointer(&m.address))
}

func (m *message) port() []byte { return (*[2]byte)(unsafe.Pointer(&m.address.Port))[:] }

// setPeer sets where a message goes. The socket is bound to an interface, so no address needs a scope.
func (m *message) setPeer(to netip.AddrPort) {
	if to.Addr().Is4() {
		*m.asIPv4() = unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: to.Addr().As4()}
	} else {
		m.address = unix.RawSockaddrInet6{Family: unix.AF_INET6, Addr: to.Addr().As16()}
	}
	binary.BigEndian.PutUint16(m.port(), to.Port())
}

// peer returns where a message has come from.
func (m *message) peer() netip.AddrPort {
	port := binary.BigEndian.Uint16(m.port())
	if m.address.Family == unix.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4(m.asIPv4().Addr), port)
	}
	return netip.AddrPortFrom(netip.AddrFrom16(m.address.Addr), port)
}
