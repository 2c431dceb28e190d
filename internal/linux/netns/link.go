//go:build linux

package netns

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

const tunPath = "/dev/net/tun"

// link is a TUN device.
type link struct {
	space          *Space
	owner          *ipoib.Interface
	fd             int
	device         netlink.Link
	addresses      []netip.Prefix
	addressesStale bool
	header         virtioNetHeader
}

// virtioNetHeader is struct virtio_net_hdr, which goes before each packet.
type virtioNetHeader [10]byte

func (h *virtioNetHeader) checksum() ipoib.Checksum {
	if h[0]&unix.VIRTIO_NET_HDR_F_NEEDS_CSUM == 0 {
		return ipoib.Checksum{}
	}
	return ipoib.Checksum{Start: binary.NativeEndian.Uint16(h[6:]), Offset: binary.NativeEndian.Uint16(h[8:])}
}

func (h *virtioNetHeader) set(sum ipoib.Checksum) {
	if *h = (virtioNetHeader{}); sum != (ipoib.Checksum{}) {
		h[0] = unix.VIRTIO_NET_HDR_F_NEEDS_CSUM
		binary.NativeEndian.PutUint16(h[6:], sum.Start)
		binary.NativeEndian.PutUint16(h[8:], sum.Offset)
	}
}

// NewLink implements ipoib.Stack.
func (s *Space) NewLink(i *ipoib.Interface) (ipoib.Link, error) {
	l := &link{space: s, owner: i, fd: -1, addressesStale: true}
	err := rawpoll.OnOwnThread(l.createTUN)
	if err == nil {
		l.device, err = s.netlink.LinkByName(i.Name)
	}
	if err == nil {
		s.links[l.device.Attrs().Index] = l
		err = s.hosts.watch(l.fd, l.transmit)
	}
	if err != nil {
		l.Close()
		return nil, fmt.Errorf("make the interface %s: %w", i.Name, err)
	}
	l.SetCarrier(false)
	_ = l.addAddress(netip.PrefixFrom(i.LinkLocal(), 64)) // the kernel may lack IPv6
	return l, nil
}

// createTUN runs on a thread of its own. Only a TUN device that says it is Ethernet has
// a link address, which some programs insist on.
func (l *link) createTUN() error {
	request, err := unix.NewIfreq(l.owner.Name)
	if err = errors.Join(err, unix.Setns(int(l.space.namespaces[0].Fd()), 0)); err != nil {
		return err
	}
	if l.fd, err = unix.Open(tunPath, unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0); err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI | unix.IFF_VNET_HDR | unix.IFF_TUN_EXCL)
	return errors.Join(
		unix.IoctlIfreq(l.fd, unix.TUNSETIFF, request),
		unix.IoctlSetInt(l.fd, unix.TUNSETLINK, unix.ARPHRD_ETHER),
		unix.IoctlSetInt(l.fd, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM),
	)
}

func (l *link) Close() {
	if l.device != nil {
		delete(l.space.links, l.device.Attrs().Index)
	}
	delete(l.space.hosts.readers, int32(l.fd))
	_ = unix.Close(l.fd) // which removes the device
}

// transmit sends a batch of what the stack has queued. With no frame free, it drops a packet.
func (l *link) transmit() {
	const batch = 16
	for range batch {
		frame, room := l.owner.Frame(), l.header[:1]
		if frame != nil {
			room = frame.Packet()
		}
		n, errno := rawpoll.Vector(unix.SYS_READV, l.fd, l.header[:], room)
		if errno == unix.EBADFD { // someone has deleted the device
			l.owner.Remove()
		}
		if errno != 0 {
			return
		}
		if frame == nil {
			l.owner.DropForLackOfFrames()
			continue
		}
		l.owner.Send(n-len(l.header), l.header.checksum())
		l.space.hosts.net.Settle()
	}
}

func (l *link) Deliver(packet []byte, sum ipoib.Checksum) {
	l.header.set(sum)
	switch _, errno := rawpoll.Vector(unix.SYS_WRITEV, l.fd, l.header[:], packet); errno {
	case 0:
	case unix.EIO:
		l.owner.Dropf("it came while the interface was set down")
	default:
		l.owner.Dropf("the host's stack refused it: %v", errno)
	}
}

func (l *link) SetCarrier(on bool) {
	_ = unix.IoctlSetPointerInt(l.fd, unix.TUNSETCARRIER, map[bool]int{true: 1}[on]) // the device may have been deleted
	// The kernel puts off changing IFF_RUNNING for up to a second, unless it is asked for the link.
	_, _ = l.space.netlink.LinkByIndex(l.device.Attrs().Index)
}

func (l *link) SetMTU(mtu int) { _ = l.space.netlink.LinkSetMTU(l.device, mtu) }

func (l *link) addAddress(p netip.Prefix) error {
	return l.space.netlink.AddrAdd(l.device, &netlink.Addr{IPNet: &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}, Flags: unix.IFA_F_NODAD})
}

func (l *link) Up(addresses []netip.Prefix) error {
	err := l.space.netlink.LinkSetUp(l.device)
	for _, p := range addresses {
		if addErr := l.addAddress(p); addErr != nil && !errors.Is(addErr, unix.EOPNOTSUPP) { // as for IPv6, where that is off
			err = errors.Join(err, fmt.Errorf("give %s the address %v: %w", l.owner.Name, p, addErr))
		}
	}
	return err
}

func (l *link) Addresses() []netip.Prefix {
	if l.space.checkAddressChanges(); l.addressesStale {
		list, err := l.space.netlink.AddrList(l.device, netlink.FAMILY_ALL)
		l.addresses, l.addressesStale = nil, err != nil
		for _, a := range list {
			bits, _ := a.Mask.Size()
			l.addresses = append(l.addresses, netip.PrefixFrom(addrOf(a.IP), bits))
		}
	}
	return l.addresses
}
