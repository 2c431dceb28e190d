//go:build linux

package rtnl

// This file turns the kernel's descriptions of TUN devices into those of IPoIB interfaces.

import (
	"math"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// These are kinds of link.
const (
	kindTUN   = "tun"
	kindIPoIB = "ipoib"
)

// Mode is a value of IFLA_IPOIB_MODE.
type Mode uint16

// These are the modes.
const (
	Datagram Mode = iota
	Connected
)

// Link is how an IPoIB interface differs from the TUN device that stands for it.
type Link struct {
	Address, Broadcast ipoib.LinkAddress
	Parent             Index // 0 unless it is a child
	PKey               ib.PKey
	Mode               Mode
	UserMulticast      bool
}

// Flags returns the flags of an IPoIB interface, given those of its TUN device.
func Flags(tun uint32) uint32 {
	return tun&^(unix.IFF_POINTOPOINT|unix.IFF_NOARP) | unix.IFF_BROADCAST
}

// Rewrite changes each message of a datagram from the kernel that is about an IPoIB interface.
// describe reports false for any other interface.
//
// It works in place, and no message changes its length. The kernel has cut a dump to fit the
// program's buffer, and a program that has peeked at a datagram's length relies on that.
func Rewrite(datagram []byte, describe func(Index) (Link, bool)) {
	for m := range messages(datagram) {
		tun, ok := parseLinkMessage(m)
		if !ok || !tun.mayBeIPoIB() {
			continue
		}
		if link, isIPoIB := describe(Index(tun.Index)); isIPoIB {
			link.overwrite(m.payload(), tun)
		}
	}
}

// mayBeIPoIB reports whether a message is about this namespace, and does not name another kind than
// TUN. Those of the families AF_INET6 and AF_BRIDGE name none.
func (l linkMessage) mayBeIPoIB() bool {
	return !l.attrs.has(unix.IFLA_TARGET_NETNSID) && (l.kind() == kindTUN || l.kind() == "")
}

// overwrite replaces a message's payload, which has been parsed into tun.
func (l Link) overwrite(payload []byte, tun linkMessage) {
	tun.Type = unix.ARPHRD_INFINIBAND
	tun.Flags = Flags(tun.Flags)
	copy(payload, abi.Encode(tun.IfInfomsg))

	attrs := tun.attrs.with(unix.IFLA_ADDRESS, l.Address.Bytes())
	attrs = attrs.with(unix.IFLA_BROADCAST, l.Broadcast.Bytes())
	if l.Parent != 0 {
		attrs = attrs.with(unix.IFLA_LINK, abi.Encode(l.Parent))
	}
	if tun.kind() == kindTUN {
		info := tun.info.with(unix.IFLA_INFO_KIND, []byte(kindIPoIB+"\x00"))
		info = info.with(unix.IFLA_INFO_DATA, l.details().encode())
		attrs = attrs.with(unix.IFLA_LINKINFO, info.encode())
	}
	room := payload[unix.SizeofIfInfomsg:]
	if fitted, ok := fit(attrs, len(room)); ok {
		copy(room, fitted.encode())
	}
}

// details returns what `ip -details link` shows after "ipoib".
func (l Link) details() attributes {
	return attributes{
		{Type: unix.IFLA_IPOIB_PKEY, Data: abi.Encode(l.PKey)},
		{Type: unix.IFLA_IPOIB_MODE, Data: abi.Encode(l.Mode)},
		{Type: unix.IFLA_IPOIB_UMCAST, Data: abi.Encode(uint16(abi.Flag(l.UserMulticast)))},
	}
}

// fit returns attributes of exactly a size, by leaving some out and padding the rest.
func fit(attrs attributes, size int) (fitted attributes, ok bool) {
	// The first two say nothing of a TUN device: its I/O ports, and that it has no XDP program. The
	// third repeats IFLA_STATS64. Only the short messages of AF_INET6 and AF_BRIDGE lose more.
	expendable := []uint16{
		unix.IFLA_MAP, unix.IFLA_XDP, unix.IFLA_STATS, unix.IFLA_BROADCAST, unix.IFLA_ADDRESS, unix.IFLA_LINK,
	}
	for _, typ := range expendable {
		if attrs.size() > size {
			attrs = attrs.without(typ)
		}
	}
	spare := size - attrs.size()
	if spare < 0 || size != align(size) || size > math.MaxUint16 {
		return nil, false
	}
	if spare > 0 {
		padding := make([]byte, spare-unix.NLA_HDRLEN)
		attrs = append(attrs, netlink.Attribute{Type: unix.IFLA_PAD, Data: padding})
	}
	return attrs, true
}
