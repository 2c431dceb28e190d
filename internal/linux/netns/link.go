//go:build linux

package netns

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/linux/rtnl"
)

// link is the TUN device of one IPoIB interface. It implements ipoib.LargeLink.
type link struct {
	space          *Space
	owner          *ipoib.Interface
	fd             int
	device         netlink.Link
	parent         rtnl.Index // 0 unless it is a child
	largestMTU     int        // in its mode, or 0 until that is known
	addresses      []netip.Prefix
	addressesStale bool            // they must be read from the kernel again
	header         virtioNetHeader // of the packet that is being read or written
}

var _ ipoib.LargeLink = (*link)(nil)

// NewLink implements ipoib.Stack by creating a TUN device, without a carrier.
func (s *Space) NewLink(i *ipoib.Interface) (ipoib.Link, error) {
	l := &link{space: s, owner: i, fd: -1, addressesStale: true}
	if parent := i.Parent(); parent != nil {
		l.parent = parent.Link.(*link).index()
	}
	if err := l.open(); err != nil {
		l.Close()
		return nil, fmt.Errorf("make the interface %s: %w", i.Name, err)
	}
	l.SetCarrier(false)
	s.setLinkLocal(l.device, i.LinkLocal())
	return l, nil
}

// open creates the device, and starts to transmit what the host's stack sends on it.
func (l *link) open() (err error) {
	l.fd, l.owner.Name, err = l.space.createDevice(l.owner.Name, unix.IFF_TUN|unix.IFF_VNET_HDR)
	if err != nil {
		return err
	}
	err = errors.Join(
		// A TUN device that says it is InfiniBand has no link address, which some programs need.
		// Those whose netlink is not rewritten at least find one of Ethernet's.
		unix.IoctlSetInt(l.fd, unix.TUNSETLINK, unix.ARPHRD_ETHER),
		unix.IoctlSetInt(l.fd, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM),
	)
	if err != nil {
		return err
	}
	l.device, err = l.space.netlink.LinkByName(l.owner.Name)
	if err != nil {
		return err
	}
	l.space.links[l.device.Attrs().Index] = l
	return l.space.hosts.watch(l.fd, l.transmit)
}

// Close removes the device.
func (l *link) Close() {
	if l.device != nil {
		l.space.forget(l)
	}
	delete(l.space.hosts.readers, int32(l.fd))
	_ = unix.Close(l.fd) // nothing is buffered
}

// transmit passes a batch of the packets that the host's stack has queued to IPoIB. It reads each
// straight into a frame, and drops it if no frame is free.
func (l *link) transmit() {
	const batch = 16
	for range batch {
		frame := l.owner.Frame()
		room := l.header[:1] // a read into any buffer, however small, discards the packet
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
		length := n - len(l.header)
		if size, isLarge := l.header.segmentSize(); isLarge {
			l.owner.SendLarge(length, l.header.checksum(), size)
		} else {
			l.owner.Send(length, l.header.checksum())
		}
		l.space.hosts.net.Settle()
	}
}

// Deliver passes a packet that IPoIB has received to the host's stack.
func (l *link) Deliver(packet []byte, sum ipoib.Checksum) {
	l.header.set(sum)
	l.write(packet)
}

// DeliverLarge passes TCP segments that IPoIB has joined to the host's stack.
func (l *link) DeliverLarge(packet []byte, sum ipoib.Checksum, segmentSize int) {
	l.header.setLarge(packet, sum, segmentSize)
	l.write(packet)
}

// write writes the header and a packet to the device.
func (l *link) write(packet []byte) {
	_, errno := rawpoll.Vector(unix.SYS_WRITEV, l.fd, l.header[:], packet)
	switch errno {
	case 0:
	case unix.EIO:
		l.owner.Dropf("it came while the interface was set down")
	default:
		l.owner.Dropf("the host's stack refused it: %v", errno)
	}
}

// SetCarrier tells the kernel whether the interface can carry packets.
func (l *link) SetCarrier(on bool) { l.space.setCarrier(l.fd, l.device, on) }

// SetMTU sets the device's MTU. As in Linux, the device offers TSO only in datagram mode.
func (l *link) SetMTU(mtu int) {
	l.largestMTU = mtu
	offloads := unix.TUN_F_CSUM
	if mtu < ipoib.ConnectedMTU {
		offloads |= unix.TUN_F_TSO4 | unix.TUN_F_TSO6 | unix.TUN_F_TSO_ECN
	}
	// These fail if the device has been deleted.
	_ = unix.IoctlSetInt(l.fd, unix.TUNSETOFFLOAD, offloads)
	_ = l.space.netlink.LinkSetMTU(l.device, mtu)
}

// follow takes over a new name of the device's. As Linux does, it brings an MTU that is too large for the mode down.
func (l *link) follow() {
	now, err := l.space.netlink.LinkByIndex(l.device.Attrs().Index)
	if err != nil { // it has been deleted
		return
	}
	l.owner.Name = now.Attrs().Name
	if l.largestMTU != 0 && now.Attrs().MTU > l.largestMTU {
		_ = l.space.netlink.LinkSetMTU(l.device, l.largestMTU) // likewise
	}
}

// Up sets the device up, and gives it addresses.
func (l *link) Up(addresses []netip.Prefix) error { return l.space.setUp(l.device, addresses) }

// Addresses returns the device's current addresses, which programs may have changed.
func (l *link) Addresses() []netip.Prefix {
	l.space.checkChanges()
	if !l.addressesStale {
		return l.addresses
	}
	list, err := l.space.netlink.AddrList(l.device, netlink.FAMILY_ALL)
	l.addressesStale = err != nil
	l.addresses = nil
	for _, a := range list {
		bits, _ := a.Mask.Size()
		l.addresses = append(l.addresses, netip.PrefixFrom(addrOf(a.IP), bits))
	}
	return l.addresses
}
