package ib

// This file has what RDMA over Converged Ethernet (IBA annexes A16 and A17) adds to addresses.

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// LinkLayer is the kind of network that a node's ports are for.
type LinkLayer uint8

// The link layers.
const (
	InfiniBand LinkLayer = iota
	Ethernet
)

// String names the link layer as sysfs does.
func (l LinkLayer) String() string {
	if l == Ethernet {
		return "Ethernet"
	}
	return "InfiniBand"
}

// ParseLinkLayer reads the name of a link layer, in either case.
func ParseLinkLayer(text string) (LinkLayer, error) {
	for _, l := range []LinkLayer{InfiniBand, Ethernet} {
		if strings.EqualFold(text, l.String()) {
			return l, nil
		}
	}
	return 0, fmt.Errorf("a link layer is infiniband or ethernet, not %q", text)
}

// GIDType says how packets from a GID are framed (enum ibv_gid_type).
type GIDType uint8

// The types of GIDs.
const (
	NotRoCE GIDType = iota
	RoCEv1          // a GRH in an Ethernet frame
	RoCEv2          // UDP, over IPv4 or IPv6
)

// String names the type as sysfs does.
func (t GIDType) String() string {
	if t == RoCEv2 {
		return "RoCE v2"
	}
	return "IB/RoCE v1"
}

// GIDEntry is an entry of a port's GID table. The zero value is an empty one.
type GIDEntry struct {
	GID  GID
	Type GIDType
}

// IsEmpty reports whether the entry has no GID.
func (e GIDEntry) IsEmpty() bool { return e.GID == GID{} }

// GIDOf returns the GID that stands for an IP address on RoCE.
func GIDOf(ip netip.Addr) GID { return ip.As16() }

// Addr returns the IP address that a GID stands for on RoCE.
func (g GID) Addr() netip.Addr { return netip.AddrFrom16(g).Unmap() }

// IsIPv4 reports whether that is an IPv4 address.
func (g GID) IsIPv4() bool { return g.Addr().Is4() }

// IsIPGroup reports whether that is a multicast address, of either family.
func (g GID) IsIPGroup() bool { return g.Addr().IsMulticast() }

// MAC is an Ethernet address.
type MAC [6]byte

func (m MAC) String() string { return net.HardwareAddr(m[:]).String() }

// IsGroup reports whether the address is a multicast one, or the broadcast one.
func (m MAC) IsGroup() bool { return m[0]&1 != 0 }

// LinkLocal returns the GID that follows from the address, by the modified EUI-64 of RFC 4291.
func (m MAC) LinkLocal() GID {
	return GID{0xfe, 0x80, 8: m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]}
}

// GroupMAC returns the address that carries a multicast GID (RFC 1112 and RFC 2464).
func GroupMAC(g GID) MAC {
	if g.IsIPv4() {
		return MAC{0x01, 0x00, 0x5e, g[13] & 0x7f, g[14], g[15]}
	}
	return MAC{0x33, 0x33, g[12], g[13], g[14], g[15]}
}
