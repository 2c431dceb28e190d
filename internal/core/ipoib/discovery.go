package ipoib

// This file has the layouts of link addresses, of ARP and of IPv6's neighbour discovery.

import (
	"encoding/binary"
	"net"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/ib"
)

// LinkAddress is an interface's 20-byte hardware address: flags, the number of its UD QP, and its
// port's GID.
type LinkAddress struct {
	Connected bool // it accepts RC connections (RFC 4755)
	QPN       ib.QPN
	GID       ib.GID
}

const (
	linkAddressSize = 20
	flagRC          = 0x80 // in the first byte
)

// Bytes returns the 20 bytes of the address.
func (a LinkAddress) Bytes() []byte {
	b := binary.BigEndian.AppendUint32(nil, uint32(a.QPN))
	if a.Connected {
		b[0] = flagRC
	}
	return append(b, a.GID[:]...)
}

// String spells the address as sysfs does.
func (a LinkAddress) String() string { return net.HardwareAddr(a.Bytes()).String() }

func parseLinkAddress(b []byte) LinkAddress {
	const qpnMask = 1<<24 - 1
	return LinkAddress{
		Connected: b[0]&flagRC != 0,
		QPN:       ib.QPN(binary.BigEndian.Uint32(b) & qpnMask),
		GID:       ib.GID(b[4:]),
	}
}

// discovery is an ARP request or reply, or an IPv6 neighbour solicitation or advertisement.
type discovery struct {
	answer bool // a reply or an advertisement
	sender netip.Addr
	link   LinkAddress // the sender's
	// other is the address that is asked for or, in an answer, the address that asked.
	other netip.Addr
}

// An ARP message (RFC 826) has these fields, by offset.
const (
	// arpPrefix is the hardware type InfiniBand, the protocol type IPv4, the sizes of their
	// addresses, and the upper byte of the operation.
	arpPrefix     = "\x00\x20\x08\x00\x14\x04\x00"
	arpOperation  = len(arpPrefix)
	arpSenderLink = arpOperation + 1
	arpSenderIP   = arpSenderLink + linkAddressSize
	arpTargetLink = arpSenderIP + 4
	arpTargetIP   = arpTargetLink + linkAddressSize
	arpSize       = arpTargetIP + 4
)

const (
	arpRequest = 1
	arpReply   = 2
)

// A neighbour solicitation or advertisement (RFC 4861) has these fields, by offset. Its one option
// is a link address, after two bytes of padding.
const (
	ndType         = 0
	ndFlags        = 4
	ndTarget       = 8
	ndOptionType   = 24
	ndOptionLength = 25 // in units of 8 bytes
	ndLink         = 28
	ndSize         = ndLink + linkAddressSize
)

const (
	icmpSolicitation  = 135
	icmpAdvertisement = 136
	flagSolicited     = 0x40
	flagOverride      = 0x20
	optionSourceLink  = 1
	optionTargetLink  = 2
)

// solicitedNode returns the multicast group to which solicitations for an IPv6 address go:
// ff02::1:ff, followed by the address's last three bytes.
func solicitedNode(a netip.Addr) netip.Addr {
	b := a.As16()
	return netip.AddrFrom16([16]byte{0xff, 2, 11: 1, 0xff, b[13], b[14], b[15]})
}

// encode returns the message behind an IPoIB header. to is the link address of the one who asked,
// which only an ARP reply carries.
func (d discovery) encode(to LinkAddress) []byte {
	if d.sender.Is4() {
		return withHeader(typeARP, d.encodeARP(to))
	}
	return withHeader(typeIPv6, d.encodeND())
}

func (d discovery) encodeARP(to LinkAddress) []byte {
	b := make([]byte, arpSize)
	copy(b, arpPrefix)
	b[arpOperation] = arpRequest
	if d.answer {
		b[arpOperation] = arpReply
	}
	copy(b[arpSenderLink:], d.link.Bytes())
	copy(b[arpSenderIP:], d.sender.AsSlice())
	copy(b[arpTargetLink:], to.Bytes())
	copy(b[arpTargetIP:], d.other.AsSlice())
	return b
}

func (d discovery) encodeND() []byte {
	b := make([]byte, ndSize)
	b[ndOptionLength] = (ndSize - ndOptionType) / 8
	copy(b[ndLink:], d.link.Bytes())
	if !d.answer {
		b[ndType] = icmpSolicitation
		b[ndOptionType] = optionSourceLink
		copy(b[ndTarget:], d.other.AsSlice())
		return icmpv6Packet(d.sender, solicitedNode(d.other), b)
	}
	b[ndType] = icmpAdvertisement
	b[ndOptionType] = optionTargetLink
	b[ndFlags] = flagOverride
	if !d.other.IsMulticast() {
		b[ndFlags] |= flagSolicited
	}
	copy(b[ndTarget:], d.sender.AsSlice())
	return icmpv6Packet(d.sender, d.other, b)
}

// parseDiscovery reports whether a packet belongs to ARP or neighbour discovery, and decodes it.
func parseDiscovery(t etherType, packet []byte) (d discovery, ok bool) {
	switch t {
	case typeARP:
		return parseARP(packet)
	case typeIPv6:
		return parseND(packet)
	default:
		return discovery{}, false
	}
}

func parseARP(b []byte) (d discovery, ok bool) {
	if len(b) < arpSize || string(b[:len(arpPrefix)]) != arpPrefix {
		return discovery{}, false
	}
	return discovery{
		answer: b[arpOperation] == arpReply,
		sender: ipv4At(b, arpSenderIP),
		link:   parseLinkAddress(b[arpSenderLink:]),
		other:  ipv4At(b, arpTargetIP),
	}, true
}

func parseND(packet []byte) (d discovery, ok bool) {
	h, _ := parseIP(packet)
	if h.protocol != protocolICMPv6 || len(packet) < ipv6Size+ndSize {
		return discovery{}, false
	}
	b := packet[ipv6Size:]
	target := ipv6At(b, ndTarget)
	link := parseLinkAddress(b[ndLink:])
	switch b[ndType] {
	case icmpSolicitation:
		return discovery{sender: h.src, link: link, other: target}, true
	case icmpAdvertisement:
		return discovery{answer: true, sender: target, link: link, other: h.dst}, true
	default:
		return discovery{}, false
	}
}
