//go:build linux

package netns

// This file has what the TUN devices of IPoIB and the TAP devices of RoCE have in common.

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

const tunPath = "/dev/net/tun"

// createDevice makes a TUN or a TAP device in the namespace. It returns its descriptor, which may be open even
// after an error, or -1, and its name, in which the kernel has put a number in place of any %d.
func (s *Space) createDevice(pattern string, flags uint16) (fd int, name string, err error) {
	fd = -1
	request, err := unix.NewIfreq(pattern)
	if err != nil {
		return fd, pattern, err
	}
	request.SetUint16(flags | unix.IFF_NO_PI | unix.IFF_TUN_EXCL)
	err = rawpoll.OnOwnThread(func() (err error) {
		if err := unix.Setns(int(s.namespaces[0].Fd()), 0); err != nil {
			return err
		}
		fd, err = unix.Open(tunPath, unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		return unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	})
	if errors.Is(err, unix.EBUSY) {
		err = cause.Refuse("name the device", unix.EEXIST, "another link has that name")
	}
	return fd, request.Name(), err
}

// setCarrier tells the kernel whether a device can carry packets.
func (s *Space) setCarrier(fd int, device netlink.Link, on bool) {
	carrier := 0
	if on {
		carrier = 1
	}
	_ = unix.IoctlSetPointerInt(fd, unix.TUNSETCARRIER, carrier) // the device may have been deleted
	// The kernel puts off changing IFF_RUNNING for up to a second, unless it is asked for the link.
	_, _ = s.netlink.LinkByIndex(device.Attrs().Index)
}

// addAddress adds an address that is usable at once, without duplicate address detection.
func (s *Space) addAddress(device netlink.Link, p netip.Prefix) error {
	ipNet := &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
	return s.netlink.AddrAdd(device, &netlink.Addr{IPNet: ipNet, Flags: unix.IFA_F_NODAD})
}

// setLinkLocal gives a device its link-local address in place of the kernel's, unless the kernel lacks IPv6.
func (s *Space) setLinkLocal(device netlink.Link, address netip.Addr) {
	const generateNone = 1 // IN6_ADDR_GEN_MODE_NONE
	_ = s.netlink.LinkSetIP6AddrGenMode(device, generateNone)
	_ = s.addAddress(device, netip.PrefixFrom(address, 64))
}

// setUp sets a device up, and gives it addresses. It skips those of a family that the kernel has
// turned off, as IPv6 may be.
func (s *Space) setUp(device netlink.Link, addresses []netip.Prefix) error {
	err := s.netlink.LinkSetUp(device)
	for _, p := range addresses {
		addErr := s.addAddress(device, p)
		if addErr != nil && !errors.Is(addErr, unix.EOPNOTSUPP) {
			err = errors.Join(err, fmt.Errorf("give %s the address %v: %w", device.Attrs().Name, p, addErr))
		}
	}
	return err
}
