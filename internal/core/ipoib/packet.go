package ipoib

// This file has the layouts of IPoIB's own header, and of what it needs of IP and ICMP.

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// etherType says what follows the IPoIB header.
type etherType uint16

const (
	typeIPv4 etherType = 0x0800
	typeARP  etherType = 0x0806
	typeIPv6 etherType = 0x86dd
)

// headerSize is the size of the IPoIB header: an EtherType, and two bytes that are reserved.
const headerSize = 4

// putHeader writes the IPoIB header at the start of data. sum must fit in the reserved bytes.
func putHeader(data []byte, t etherType, sum Checksum) {
	binary.BigEndian.PutUint16(data, uint16(t))
	data[2] = byte(sum.Start)
	data[3] = byte(sum.Offset)
}

// splitHeader returns what an IPoIB header says, and the packet that follows it.
func splitHeader(data []byte) (t etherType, sum Checksum, packet []byte) {
	sum = Checksum{Start: uint16(data[2]), Offset: uint16(data[3])}
	return etherType(binary.BigEndian.Uint16(data)), sum, data[headerSize:]
}

// withHeader returns a copy of a complete packet, behind an IPoIB header.
func withHeader(t etherType, packet []byte) []byte {
	data := make([]byte, headerSize, headerSize+len(packet))
	putHeader(data, t, Checksum{})
	return append(data, packet...)
}

// Checksum marks a packet whose TCP or UDP checksum holds only the sum of the pseudo-header, like
// Linux's CHECKSUM_PARTIAL. The checksum covers everything from Start on, and its field lies Offset
// bytes after Start. The zero value marks a packet whose checksum is complete.
//
// The fabric's own CRCs protect a packet, so two interfaces spare both stacks the work of
// checksums. They pass the mark in the IPoIB header's reserved bytes, unless a capture is running.
type Checksum struct{ Start, Offset uint16 }

func (c Checksum) fitsHeader() bool { return c.Start <= 0xff && c.Offset <= 0xff }

// complete computes the checksum of a packet that is marked as partial.
func (c Checksum) complete(packet []byte) {
	field := int(c.Start) + int(c.Offset)
	if c == (Checksum{}) || field+2 > len(packet) {
		return
	}
	sum := checksum(packet[c.Start:])
	if sum == 0 { // which to UDP would mean that there is none
		sum = 0xffff
	}
	binary.BigEndian.PutUint16(packet[field:], sum)
}

// checksum returns the Internet checksum (RFC 1071) of some parts. All but the last must have an
// even length.
func checksum(parts ...[]byte) uint16 {
	var sum uint64
	for _, b := range parts {
		for ; len(b) >= 2; b = b[2:] {
			sum += uint64(binary.BigEndian.Uint16(b))
		}
		if len(b) == 1 {
			sum += uint64(b[0]) << 8
		}
	}
	return ^fold(sum)
}

// fold reduces a sum of 16-bit words to their one's complement sum.
func fold(sum uint64) uint16 {
	for sum>>16 != 0 {
		sum = sum>>16 + sum&0xffff
	}
	return uint16(sum)
}

// These are the offsets of fields in an IPv4 header, and its size without options.
const (
	ipv4Length   = 2
	ipv4ID       = 4
	ipv4Fragment = 6
	ipv4TTL      = 8
	ipv4Protocol = 9
	ipv4Checksum = 10
	ipv4Src      = 12
	ipv4Dst      = 16
	ipv4Size     = 20
)

// These are the offsets of fields in an IPv6 header, and its size.
const (
	ipv6Length     = 4
	ipv6NextHeader = 6
	ipv6HopLimit   = 7
	ipv6Src        = 8
	ipv6Dst        = 24
	ipv6Size       = 40
)

const (
	protocolHopByHop = 0
	protocolICMP     = 1
	protocolIGMP     = 2
	protocolTCP      = 6
	protocolICMPv6   = 58
)

// ipHeader is what IPoIB needs to know of an IPv4 or IPv6 packet.
type ipHeader struct {
	typ      etherType
	src, dst netip.Addr
	protocol uint8
}

func ipv4At(b []byte, offset int) netip.Addr { return netip.AddrFrom4([4]byte(b[offset:])) }
func ipv6At(b []byte, offset int) netip.Addr { return netip.AddrFrom16([16]byte(b[offset:])) }

func parseIP(b []byte) (h ipHeader, ok bool) {
	switch {
	case len(b) >= ipv4Size && b[0]>>4 == 4:
		return ipHeader{
			typ:      typeIPv4,
			src:      ipv4At(b, ipv4Src),
			dst:      ipv4At(b, ipv4Dst),
			protocol: b[ipv4Protocol],
		}, true
	case len(b) >= ipv6Size && b[0]>>4 == 6:
		return ipHeader{
			typ:      typeIPv6,
			src:      ipv6At(b, ipv6Src),
			dst:      ipv6At(b, ipv6Dst),
			protocol: b[ipv6NextHeader],
		}, true
	}
	return ipHeader{}, false
}

// mayReportGroups reports whether a packet may be one by which a stack tells routers of its
// multicast groups. That is IGMP, or MLD, which comes behind a hop-by-hop header.
func (h ipHeader) mayReportGroups() bool {
	return h.protocol == protocolIGMP || h.typ == typeIPv6 && h.protocol == protocolHopByHop
}

// icmpChecksum is the offset of the checksum in an ICMP or ICMPv6 message.
const icmpChecksum = 2

// icmpv4Packet fills in the checksum of an ICMP message, and returns it in an IPv4 packet.
func icmpv4Packet(src, dst netip.Addr, message []byte) []byte {
	binary.BigEndian.PutUint16(message[icmpChecksum:], checksum(message))
	header := make([]byte, ipv4Size, ipv4Size+len(message))
	header[0] = 4<<4 | ipv4Size/4 // the version, and the header's length in words
	binary.BigEndian.PutUint16(header[ipv4Length:], uint16(ipv4Size+len(message)))
	header[ipv4TTL] = 64
	header[ipv4Protocol] = protocolICMP
	copy(header[ipv4Src:], src.AsSlice())
	copy(header[ipv4Dst:], dst.AsSlice())
	binary.BigEndian.PutUint16(header[ipv4Checksum:], checksum(header))
	return append(header, message...)
}

// icmpv6Packet fills in the checksum of an ICMPv6 message, and returns it in an IPv6 packet.
func icmpv6Packet(src, dst netip.Addr, message []byte) []byte {
	header := make([]byte, ipv6Size, ipv6Size+len(message))
	header[0] = 6 << 4
	binary.BigEndian.PutUint16(header[ipv6Length:], uint16(len(message)))
	header[ipv6NextHeader] = protocolICMPv6
	header[ipv6HopLimit] = 255 // as neighbour discovery requires
	copy(header[ipv6Src:], src.AsSlice())
	copy(header[ipv6Dst:], dst.AsSlice())
	pseudoHeader := slices.Concat(
		header[ipv6Src:], header[ipv6Length:ipv6NextHeader], []byte{0, protocolICMPv6})
	binary.BigEndian.PutUint16(message[icmpChecksum:], checksum(pseudoHeader, message))
	return append(header, message...)
}

// tooBig returns the ICMP error that tells the sender of an IP packet of a smaller MTU.
func tooBig(packet []byte, mtu int) []byte {
	const (
		icmpUnreachable     = 3
		fragmentationNeeded = 4
		icmpv6PacketTooBig  = 2
		maxQuoted           = 512
	)
	// Both versions have a header of 8 bytes that ends with the MTU, and then quote the packet.
	message := binary.BigEndian.AppendUint16(make([]byte, 6), uint16(mtu))
	message = append(message, packet[:min(len(packet), maxQuoted)]...)
	h, _ := parseIP(packet)
	if h.typ == typeIPv4 {
		message[0] = icmpUnreachable
		message[1] = fragmentationNeeded
		return icmpv4Packet(h.dst, h.src, message)
	}
	message[0] = icmpv6PacketTooBig
	return icmpv6Packet(h.dst, h.src, message)
}
