package uplink

// This file opens the UDP sockets, and translates between their control messages and IP headers.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// wantedBuffer is asked for as each socket's buffers. Linux grants up to net.core.rmem_max and wmem_max.
const wantedBuffer = 4 << 20

// socket is RoCE's UDP port on one interface, for one version of IP.
type socket struct {
	netdev        *netdev
	isIPv4        bool
	fd            int
	receiveBuffer int
	out           outbox
}

type option struct{ level, name, value int }

var (
	commonOptions = []option{
		{unix.SOL_SOCKET, unix.SO_RCVBUF, wantedBuffer},
		{unix.SOL_SOCKET, unix.SO_SNDBUF, wantedBuffer},
		{unix.SOL_UDP, unix.UDP_GRO, 1},
	}
	ipv4Options = []option{
		// This sets Don't Fragment and, on a socket that is not connected, an identification of 0.
		{unix.SOL_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO},
		{unix.SOL_IP, unix.IP_PKTINFO, 1},
		{unix.SOL_IP, unix.IP_RECVTOS, 1},
		{unix.SOL_IP, unix.IP_RECVTTL, 1},
		{unix.SOL_IP, unix.IP_MULTICAST_LOOP, 0}, // the adapter delivers its own copy
		{unix.SOL_IP, unix.IP_MULTICAST_ALL, 0},
	}
	ipv6Options = []option{
		{unix.SOL_IPV6, unix.IPV6_V6ONLY, 1},
		{unix.SOL_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_DO},
		{unix.SOL_IPV6, unix.IPV6_RECVPKTINFO, 1},
		{unix.SOL_IPV6, unix.IPV6_RECVTCLASS, 1},
		{unix.SOL_IPV6, unix.IPV6_RECVHOPLIMIT, 1},
		{unix.SOL_IPV6, unix.IPV6_MULTICAST_LOOP, 0},
		{unix.SOL_IPV6, unix.IPV6_MULTICAST_ALL, 0},
		{unix.SOL_UDP, unix.UDP_NO_CHECK6_RX, 1}, // adapters leave the checksum 0
	}
)

// listen opens the interface's socket for an address family.
func (n *netdev) listen(family int) (*socket, error) {
	s := &socket{netdev: n, isIPv4: family == unix.AF_INET}
	err := s.open(family)
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, fmt.Errorf("UDP port %d is taken on %s, by another Verbena or by Soft-RoCE: %w",
			wire.RoCEPort, n.Name(), unix.EADDRINUSE)
	}
	if err != nil {
		return nil, fmt.Errorf("open RoCE's port on %s: %w", n.Name(), err)
	}
	return s, nil
}

func (s *socket) open(family int) (err error) {
	s.fd, err = unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	options, address := ipv6Options, unix.Sockaddr(&unix.SockaddrInet6{Port: wire.RoCEPort})
	if s.isIPv4 {
		options, address = ipv4Options, &unix.SockaddrInet4{Port: wire.RoCEPort}
	}
	err = s.configure(s.fd, options)
	if err == nil {
		err = unix.Bind(s.fd, address)
	}
	if err != nil {
		_ = unix.Close(s.fd) // nothing is buffered
	}
	return err
}

// setMembership joins or leaves a multicast group.
func (s *socket) setMembership(group ib.GID, isMember bool) error {
	ipv4Option, ipv6Option := unix.IP_DROP_MEMBERSHIP, unix.IPV6_LEAVE_GROUP
	if isMember {
		ipv4Option, ipv6Option = unix.IP_ADD_MEMBERSHIP, unix.IPV6_JOIN_GROUP
	}
	if s.isIPv4 {
		request := unix.IPMreqn{Multiaddr: group.Addr().As4(), Ifindex: int32(s.netdev.Index())}
		return unix.SetsockoptIPMreqn(s.fd, unix.SOL_IP, ipv4Option, &request)
	}
	request := unix.IPv6Mreq{Multiaddr: group, Interface: uint32(s.netdev.Index())}
	return unix.SetsockoptIPv6Mreq(s.fd, unix.SOL_IPV6, ipv6Option, &request)
}

func (s *socket) configure(fd int, ofFamily []option) (err error) {
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, s.netdev.Index()); err != nil {
		return fmt.Errorf("bind to the interface: %w", err)
	}
	for _, options := range [][]option{commonOptions, ofFamily} {
		for _, o := range options {
			if err := unix.SetsockoptInt(fd, o.level, o.name, o.value); err != nil {
				return fmt.Errorf("set option %d of level %d: %w", o.name, o.level, err)
			}
		}
	}
	s.receiveBuffer, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	return err
}

// appendControl appends a control message.
func appendControl(b []byte, level, kind int32, data []byte) []byte {
	header := unix.Cmsghdr{Level: level, Type: kind}
	header.SetLen(unix.CmsgLen(len(data)))
	b = append(b, unsafe.Slice((*byte)(unsafe.Pointer(&header)), unix.SizeofCmsghdr)...)
	b = append(b, data...)
	return append(b, make([]byte, unix.CmsgSpace(len(data))-unix.CmsgLen(len(data)))...)
}

func appendIntControl(b []byte, level, kind int32, value uint8) []byte {
	var data [4]byte
	binary.NativeEndian.PutUint32(data[:], uint32(value))
	return appendControl(b, level, kind, data[:])
}

// appendIPControls appends the control messages that give datagrams the source and the other fields of an IP header.
func (s *socket) appendIPControls(b []byte, ip *wire.GRH) []byte {
	// Linux takes a hop limit of 0 or 1 on RoCE v2 for none, and uses the route's.
	const usualHopLimit = 64
	hopLimit := ip.HopLimit
	if hopLimit <= 1 {
		hopLimit = usualHopLimit
	}
	if s.isIPv4 {
		var info [unix.SizeofInet4Pktinfo]byte
		copy(info[unsafe.Offsetof(unix.Inet4Pktinfo{}.Spec_dst):], ip.SGID[12:])
		b = appendControl(b, unix.SOL_IP, unix.IP_PKTINFO, info[:])
		b = appendIntControl(b, unix.SOL_IP, unix.IP_TOS, ip.TrafficClass)
		return appendIntControl(b, unix.SOL_IP, unix.IP_TTL, hopLimit)
	}
	var info [unix.SizeofInet6Pktinfo]byte
	copy(info[:], ip.SGID[:])
	b = appendControl(b, unix.SOL_IPV6, unix.IPV6_PKTINFO, info[:])
	b = appendIntControl(b, unix.SOL_IPV6, unix.IPV6_TCLASS, ip.TrafficClass)
	return appendIntControl(b, unix.SOL_IPV6, unix.IPV6_HOPLIMIT, hopLimit)
}

// parseControls reads what the kernel says of a message that has been received: the fields of its IP header but for
// the source, and the length of the datagrams that it consists of, or 0 if it is only one.
func parseControls(b []byte) (ip wire.GRH, segment int) {
	type kind struct{ level, name int32 }
	for len(b) > 0 {
		header, data, rest, err := unix.ParseOneSocketControlMessage(b)
		if err != nil {
			break
		}
		b = rest
		switch (kind{header.Level, header.Type}) {
		case kind{unix.SOL_UDP, unix.UDP_GRO}:
			segment = int(binary.NativeEndian.Uint32(data))
		case kind{unix.SOL_IP, unix.IP_PKTINFO}:
			ip.DGID = ib.GIDOf(netip.AddrFrom4([4]byte(data[unsafe.Offsetof(unix.Inet4Pktinfo{}.Addr):])))
		case kind{unix.SOL_IPV6, unix.IPV6_PKTINFO}:
			ip.DGID = ib.GID(data)
		case kind{unix.SOL_IP, unix.IP_TOS}:
			ip.TrafficClass = data[0]
		case kind{unix.SOL_IPV6, unix.IPV6_TCLASS}:
			ip.TrafficClass = uint8(binary.NativeEndian.Uint32(data))
		case kind{unix.SOL_IP, unix.IP_TTL}, kind{unix.SOL_IPV6, unix.IPV6_HOPLIMIT}:
			ip.HopLimit = uint8(binary.NativeEndian.Uint32(data))
		}
	}
	return ip, segment
}
