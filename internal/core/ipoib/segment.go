package ipoib

// This file is TCP segmentation offload (TSO): it cuts a large TCP packet into the segments that
// the stack would otherwise have sent one by one.

import "encoding/binary"

// These are the offsets of fields in a TCP header, and its size without options.
const (
	tcpSequence   = 4
	tcpDataOffset = 12
	tcpFlags      = 13
	tcpChecksum   = 16
	tcpSize       = 20
)

// These are TCP's flags.
const (
	tcpFIN = 1 << iota
	tcpSYN
	tcpRST
	tcpPSH
	tcpACK
	tcpURG
	tcpECE
	tcpCWR

	lastSegmentFlags = tcpFIN | tcpPSH // only the last segment of a large packet has these
)

// maxHeaders is the size of the longest IPv4 header and the longest TCP header together.
const maxHeaders = 60 + 60

// tcpPacket is a view of an unfragmented IP packet that holds TCP, with a partial checksum.
type tcpPacket struct {
	bytes              []byte
	tcpStart, tcpLimit int // where the TCP header starts and ends
}

// parseTCP checks that a packet is such a one, and that its lengths agree. It takes sum's word for
// where the TCP header is if IPv6 extension headers come before that.
func parseTCP(b []byte, sum Checksum) (p tcpPacket, ok bool) {
	start := int(sum.Start)
	if sum.Offset != tcpChecksum || start < ipv4Size || start+tcpSize > len(b) {
		return tcpPacket{}, false
	}
	p = tcpPacket{bytes: b, tcpStart: start, tcpLimit: start + 4*int(b[start+tcpDataOffset]>>4)}
	if p.tcpLimit < start+tcpSize || p.tcpLimit > len(b) {
		return tcpPacket{}, false
	}
	switch b[0] >> 4 {
	case 4:
		return p, p.hasValidIPv4()
	case 6:
		return p, p.hasValidIPv6()
	}
	return tcpPacket{}, false
}

func (p tcpPacket) hasValidIPv4() bool {
	const moreFragmentsAndOffset = 0x3fff
	b := p.bytes
	return b[ipv4Protocol] == protocolTCP &&
		4*int(b[0]&0xf) == p.tcpStart &&
		int(binary.BigEndian.Uint16(b[ipv4Length:])) == len(b) &&
		binary.BigEndian.Uint16(b[ipv4Fragment:])&moreFragmentsAndOffset == 0 &&
		checksum(b[:p.tcpStart]) == 0
}

func (p tcpPacket) hasValidIPv6() bool {
	b := p.bytes
	isTCPNext := b[ipv6NextHeader] == protocolTCP
	return p.tcpStart >= ipv6Size &&
		isTCPNext == (p.tcpStart == ipv6Size) &&
		int(binary.BigEndian.Uint16(b[ipv6Length:])) == len(b)-ipv6Size
}

func (p tcpPacket) isIPv4() bool    { return p.bytes[0]>>4 == 4 }
func (p tcpPacket) headers() []byte { return p.bytes[:p.tcpLimit] }
func (p tcpPacket) payload() []byte { return p.bytes[p.tcpLimit:] }
func (p tcpPacket) flags() byte     { return p.bytes[p.tcpStart+tcpFlags] }
func (p tcpPacket) sum() Checksum   { return Checksum{Start: uint16(p.tcpStart), Offset: tcpChecksum} }

// span is the part of a large packet's payload that one segment carries.
type span struct {
	index          int // how many segments come before it
	offset, length int
}

// putHeaders writes the headers of a segment, which may be over p's own. They are p's, but for the
// lengths, the IPv4 ID, the sequence number, the checksums and the flags.
func (p tcpPacket) putHeaders(to []byte, s span, flags byte) {
	copy(to, p.headers())
	length := p.tcpLimit + s.length
	if p.isIPv4() {
		id := binary.BigEndian.Uint16(to[ipv4ID:])
		binary.BigEndian.PutUint16(to[ipv4ID:], id+uint16(s.index))
		binary.BigEndian.PutUint16(to[ipv4Length:], uint16(length))
		binary.BigEndian.PutUint16(to[ipv4Checksum:], 0)
		binary.BigEndian.PutUint16(to[ipv4Checksum:], checksum(to[:p.tcpStart]))
	} else {
		binary.BigEndian.PutUint16(to[ipv6Length:], uint16(length-ipv6Size))
	}

	tcp := to[p.tcpStart:]
	sequence := binary.BigEndian.Uint32(tcp[tcpSequence:])
	binary.BigEndian.PutUint32(tcp[tcpSequence:], sequence+uint32(s.offset))
	tcp[tcpFlags] = flags

	// Replace the length in the sum of the pseudo-header (RFC 1624).
	oldLength := uint16(len(p.bytes) - p.tcpStart)
	newLength := uint16(length - p.tcpStart)
	sum := binary.BigEndian.Uint16(tcp[tcpChecksum:])
	sum = fold(uint64(sum) + uint64(^oldLength) + uint64(newLength))
	binary.BigEndian.PutUint16(tcp[tcpChecksum:], sum)
}

// segments returns how many segments p makes, if each carries size bytes.
func (p tcpPacket) segments(size int) int { return max(1, (len(p.payload())+size-1)/size) }

// putSegment writes one of those segments, and returns its length.
func (p tcpPacket) putSegment(to []byte, index, size int) int {
	rest := p.payload()[index*size:]
	s := span{index: index, offset: index * size, length: min(size, len(rest))}
	flags := p.flags()
	if index > 0 {
		flags &^= tcpCWR
	}
	if s.length < len(rest) {
		flags &^= lastSegmentFlags
	}
	p.putHeaders(to, s, flags)
	return p.tcpLimit + copy(to[p.tcpLimit:], rest[:s.length])
}

// SendLarge is Send for a TCP packet with a partial checksum, which it cuts into segments that
// carry segmentSize bytes each. There may be more of those than frames, so it may settle the Loop:
// only the caller that took the Loop may use it.
func (i *Interface) SendLarge(length int, sum Checksum, segmentSize int) {
	large := i.Frame()
	p, ok := parseTCP(large.Packet()[:length], sum)
	if !ok || segmentSize <= 0 {
		i.Dropf("its stack may ask for segmentation only of well-formed TCP with a partial checksum")
		return
	}
	i.free = i.free[:len(i.free)-1] // so that nothing overwrites the packet
	defer func() { i.free = append(i.free, large) }()

	for index := range p.segments(segmentSize) {
		if i.Frame() == nil {
			i.net.Settle() // the adapter sends what is posted
		}
		if i.removed {
			return
		}
		if f := i.Frame(); f != nil {
			i.Send(p.putSegment(f.Packet(), index, segmentSize), sum)
		} else {
			i.DropForLackOfFrames()
		}
	}
}
