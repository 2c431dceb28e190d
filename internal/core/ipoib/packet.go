package ipoib

// This file has the layouts of what the interface reads and writes.

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
)

// etherType says what follows IPoIB's header.
type etherType uint16

const (
	typeIPv4 etherType = 0x0800
	typeARP  etherType = 0x0806
	typeIPv6 etherType = 0x86dd

	headerSize     = 4
	ipv4Size       = 20
	ipv6Size       = 40
	protocolICMP   = 1
	protocolIGMP   = 2
	protocolICMPv6 = 58
)

// Checksum says that a packet's TCP or UDP checksum holds only the sum of its
// pseudo-header: it covers all from Start on, and lies Offset after that. The zero
// value says that the packet is complete.
//
// The fabric's own CRCs protect a packet, so two interfaces spare both stacks that
// work. They say so in the header's reserved field, unless a capture is running.
type Checksum struct{ Start, Offset uint16 }

// complete fills the checksum in.
func (c Checksum) complete(packet []byte) {
	if at := int(c.Start) + int(c.Offset); c != (Checksum{}) && at+2 <= len(packet) {
		sum := checksum(packet[c.Start:])
		if sum == 0 { // which to UDP would mean none
			sum = 0xffff
		}
		binary.BigEndian.PutUint16(packet[at:], sum)
	}
}

// checksum returns the Internet checksum of some parts, all but the last of even length.
func checksum(parts ...[]byte) uint16 {
	var sum uint64
	for _, b := range parts {
		for i, v := range b {
			sum += uint64(v) << (8 * (1 - i&1))
		}
	}
	for sum>>16 != 0 {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}

func withHeader(t etherType, packet []byte) []byte {
	return append([]byte{byte(t >> 8), byte(t), 0, 0}, packet...)
}

// ipHeader is what matters of an IP packet.
type ipHeader struct {
	typ      etherType
	src, dst netip.Addr
	protocol uint8
}

func parseIP(b []byte) (h ipHeader, ok bool) {
	switch {
	case len(b) >= ipv4Size && b[0]>>4 == 4:
		return ipHeader{typeIPv4, netip.AddrFrom4([4]byte(b[12:])), netip.AddrFrom4([4]byte(b[16:])), b[9]}, true
	case len(b) >= ipv6Size && b[0]>>4 == 6:
		return ipHeader{typeIPv6, netip.AddrFrom16([16]byte(b[8:])), netip.AddrFrom16([16]byte(b[24:])), b[6]}, true
	}
	return h, false
}

// icmp returns an IP packet of either version around an ICMP message, whose checksum it fills in.
func icmp(src, dst netip.Addr, message []byte) []byte {
	be, addresses := binary.BigEndian, slices.Concat(src.AsSlice(), dst.AsSlice())
	if src.Is4() {
		be.PutUint16(message[2:], checksum(message))
		header := slices.Concat(be.AppendUint16([]byte{0x45, 0}, uint16(ipv4Size+len(message))), []byte{0, 0, 0, 0, 64, protocolICMP, 0, 0}, addresses)
		be.PutUint16(header[10:], checksum(header))
		return append(header, message...)
	}
	length := be.AppendUint16(nil, uint16(len(message)))
	be.PutUint16(message[2:], checksum(addresses, length, []byte{0, protocolICMPv6}, message))
	return slices.Concat([]byte{0x60, 0, 0, 0}, length, []byte{protocolICMPv6, 255}, addresses, message)
}

// tooBig returns the message that tells a packet's sender of a smaller MTU.
func tooBig(packet []byte, h ipHeader, mtu int) []byte {
	message := []byte{2, 0, 0, 0, 0, 0, byte(mtu >> 8), byte(mtu)}
	if h.typ == typeIPv4 {
		message[0], message[1] = 3, 4
	}
	return icmp(h.dst, h.src, append(message, packet[:min(len(packet), 512)]...))
}

// LinkAddress is an interface's address on the link.
type LinkAddress struct {
	Connected bool // it takes reliable connections
	QPN       ib.QPN
	GID       ib.GID
}

const linkAddressSize = 20

func (a LinkAddress) bytes() []byte {
	b := binary.BigEndian.AppendUint32(nil, uint32(a.QPN))
	if a.Connected {
		b[0] = 0x80
	}
	return append(b, a.GID[:]...)
}

// String spells the address as sysfs does.
func (a LinkAddress) String() string { return net.HardwareAddr(a.bytes()).String() }

func parseLinkAddress(b []byte) LinkAddress {
	return LinkAddress{b[0]&0x80 != 0, ib.QPN(binary.BigEndian.Uint32(b)) & ib.MulticastQPN, ib.GID(b[4:])}
}

// discovery is an ARP message, or one of IPv6's neighbour discovery.
type discovery struct {
	answer bool
	// Sender has the link address. Other is who is asked for or, in an answer, who asked.
	sender, other netip.Addr
	link          LinkAddress
}

const (
	arpPrefix         = "\x00\x20\x08\x00\x14\x04\x00"
	arpSize           = 8 + 2*(linkAddressSize+4)
	icmpSolicitation  = 135
	icmpAdvertisement = 136
	discoverySize     = 24 + 24 // with the option that has a link address
)

// solicitedNode returns the group on which an IPv6 address is asked for.
func solicitedNode(a netip.Addr) netip.Addr {
	b := a.As16()
	return netip.AddrFrom16([16]byte{0xff, 2, 11: 1, 0xff, b[13], b[14], b[15]})
}

// encode returns the message with IPoIB's header.
func (s discovery) encode(to LinkAddress) []byte {
	op := map[bool]byte{false: 1, true: 2}[s.answer]
	if s.sender.Is4() {
		return withHeader(typeARP, slices.Concat([]byte(arpPrefix), []byte{op}, s.link.bytes(), s.sender.AsSlice(), to.bytes(), s.other.AsSlice()))
	}
	start, target, dst := []byte{icmpSolicitation, 7: 0}, s.other, solicitedNode(s.other)
	if s.answer {
		const solicited, override = 0x40, 0x20
		if start, target, dst = []byte{icmpAdvertisement, 4: override, 7: 0}, s.sender, s.other; !dst.IsMulticast() {
			start[4] |= solicited
		}
	}
	return withHeader(typeIPv6, icmp(s.sender, dst, slices.Concat(start, target.AsSlice(), []byte{op, 3, 0, 0}, s.link.bytes())))
}

func parseDiscovery(t etherType, b []byte) (s discovery, ok bool) {
	if t == typeARP && len(b) >= arpSize && string(b[:len(arpPrefix)]) == arpPrefix {
		return discovery{b[7] == 2, netip.AddrFrom4([4]byte(b[28:])), netip.AddrFrom4([4]byte(b[52:])), parseLinkAddress(b[8:])}, true
	}
	h, _ := parseIP(b)
	if t != typeIPv6 || h.protocol != protocolICMPv6 || len(b) < ipv6Size+discoverySize || b[ipv6Size] != icmpSolicitation && b[ipv6Size] != icmpAdvertisement {
		return s, false
	}
	b = b[ipv6Size:]
	target, link := netip.AddrFrom16([16]byte(b[8:])), parseLinkAddress(b[28:])
	if b[0] == icmpAdvertisement {
		return discovery{true, target, h.dst, link}, true
	}
	return discovery{false, h.src, target, link}, true
}
