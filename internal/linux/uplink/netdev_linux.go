package uplink

// This file keeps a port's GIDs, MTU and state in step with its interface.

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/wire"
)

// netdev is one of the machine's interfaces. It implements fabric.Netdev and fabric.Uplink.
type netdev struct {
	port       *fabric.Port
	device     *net.Interface
	ipv4, ipv6 *socket // ipv6 is nil if the kernel lacks IPv6
	changes    *os.File
	pending    syscall.RawConn // of changes
	poller     *rawpoll.Poller
	in         inbox
}

// attach puts a port on the interface that has an index.
func attach(p *fabric.Port, index int, poller *rawpoll.Poller) (remove func(), err error) {
	n := &netdev{port: p, poller: poller, in: inbox{port: p}}
	n.device, err = net.InterfaceByIndex(index)
	if err != nil {
		return nil, fmt.Errorf("the interface of %v: %w", p, err)
	}
	if err := n.open(); err != nil {
		n.close()
		return nil, err
	}
	p.Netdev, p.Uplink = n, n
	n.follow()
	go n.watch()
	return n.close, nil
}

func (n *netdev) open() (err error) {
	n.ipv4, err = n.listen(unix.AF_INET)
	if err != nil {
		return err
	}
	n.ipv6, err = n.listen(unix.AF_INET6)
	if err != nil && !errors.Is(err, unix.EAFNOSUPPORT) {
		return err
	}
	for _, s := range n.sockets() {
		if err := n.poller.Watch(s.fd, n.port.Node.Net, func() { n.in.receive(s) }); err != nil {
			return err
		}
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return fmt.Errorf("watch the interface %s: %w", n.Name(), err)
	}
	n.changes = os.NewFile(uintptr(fd), "rtnetlink")
	n.pending, err = n.changes.SyscallConn()
	groups := uint32(unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR)
	return errors.Join(err, unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}))
}

// sockets returns those that have been opened.
func (n *netdev) sockets() []*socket {
	return slices.DeleteFunc([]*socket{n.ipv4, n.ipv6}, func(s *socket) bool { return s == nil })
}

func (n *netdev) close() {
	for _, s := range n.sockets() {
		s.Run() // so that the peers learn of the connections that have just ended
		n.poller.Forget(s.fd)
		_ = unix.Close(s.fd)
	}
	_ = n.changes.Close() // it may be nil
	n.port.Netdev, n.port.Uplink = nil, nil
	n.port.SetAddresses(nil)
}

func (n *netdev) Name() string { return n.device.Name }
func (n *netdev) Index() int   { return n.device.Index }

// Deliver and SetCarrier do nothing, since the interface carries the machine's other traffic by itself.
func (n *netdev) Deliver([]byte)  {}
func (n *netdev) SetCarrier(bool) {}

// hasNotice reports whether the kernel has said that some interface has changed. Its notices can have been lost,
// which it says with an error.
func hasNotice(fd uintptr, flags int) bool {
	_, _, err := unix.Recvfrom(int(fd), make([]byte, 1), flags)
	return err == nil || errors.Is(err, unix.ENOBUFS)
}

// watch refreshes the port after each change, until the netdev is closed.
func (n *netdev) watch() {
	for n.pending.Read(func(fd uintptr) bool { return hasNotice(fd, unix.MSG_PEEK) }) == nil {
		n.port.Node.Net.Do(n.Refresh)
	}
}

func (n *netdev) Refresh() {
	changed := false
	_ = n.pending.Control(func(fd uintptr) { // which fails once the netdev is closed
		for hasNotice(fd, 0) {
			changed = true
		}
	})
	if changed {
		n.follow()
	}
}

// follow gives the port the addresses, the MTU and the state that its interface has now.
func (n *netdev) follow() {
	now, err := net.InterfaceByIndex(n.Index())
	if err != nil { // it has been deleted
		n.port.SetAddresses(nil)
		n.port.SetDisabled(true)
		return
	}
	n.device = now
	if addresses, err := addressesOf(now); err == nil {
		n.port.SetAddresses(addresses)
	}
	n.port.LimitMTU(wire.RoCEMTU(now.MTU))
	n.port.SetDisabled(now.Flags&net.FlagRunning == 0)
}

// socketFor returns the socket of an address's family.
func (n *netdev) socketFor(gid ib.GID) (*socket, error) {
	switch {
	case gid.IsIPv4():
		return n.ipv4, nil
	case n.ipv6 == nil:
		return nil, unix.EAFNOSUPPORT
	}
	return n.ipv6, nil
}

func (n *netdev) Carry(p *fabric.Packet) {
	if s, err := n.socketFor(p.DGID); err != nil {
		n.port.Dropf(p, "the machine has no IPv6")
	} else {
		s.queue(p)
	}
}

func (n *netdev) Join(group ib.GID) error {
	s, err := n.socketFor(group)
	if err != nil {
		return err
	}
	return s.setMembership(group, true)
}

func (n *netdev) Leave(group ib.GID) {
	if s, err := n.socketFor(group); err == nil {
		_ = s.setMembership(group, false) // the interface may have gone
	}
}

// udpAddress returns RoCE's port at an address that is reached through the interface.
func (n *netdev) udpAddress(a netip.Addr) *net.UDPAddr {
	if a.Is6() && a.IsLinkLocalUnicast() {
		a = a.WithZone(n.Name())
	}
	return net.UDPAddrFromAddrPort(netip.AddrPortFrom(a, wire.RoCEPort))
}

// SourceFor connects a UDP socket, which makes the kernel choose a route and sends nothing.
func (n *netdev) SourceFor(to netip.Addr) (netip.Addr, error) {
	if to.IsMulticast() {
		return n.firstAddressLike(to)
	}
	conn, err := net.DialUDP("udp", nil, n.udpAddress(to))
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap().WithZone(""), nil
}

func (n *netdev) firstAddressLike(other netip.Addr) (netip.Addr, error) {
	for _, a := range n.port.Addresses() {
		if a.Is4() == other.Is4() {
			return a, nil
		}
	}
	return netip.Addr{}, unix.EADDRNOTAVAIL
}

func (n *netdev) ReceiveBuffer() int { return n.ipv4.receiveBuffer }
