package wire

// This file frames packets for Ethernet: RoCE v1 (IBA annex A16) has a GRH, and v2 (A17) has IP and UDP.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/ib"
)

// RoCEPort is the UDP port of RoCE v2.
const RoCEPort = 4791

// RoCEHeaders is the room that Linux keeps in an interface's MTU for RoCE's headers: see iboe_get_mtu.
const RoCEHeaders = 96

// EthernetHeaderSize is that of a frame without a VLAN tag.
const EthernetHeaderSize = 14

const (
	etherTypeIPv4   = 0x0800
	etherTypeIPv6   = 0x86dd
	etherTypeRoCEv1 = 0x8915

	ipv4Size    = 20
	udpSize     = 8
	ipv4Start   = 0x45 // the version, and a header of five words
	protocolUDP = 17

	identificationAt = 4 // in an IPv4 header
)

// ErrNotRoCE says that a frame carries something else.
var ErrNotRoCE = errors.New("it is no RoCE packet")

// overIPv4 reports whether an IPv4 header takes the place of the GRH.
func (h *Headers) overIPv4() bool { return h.RoCE == ib.RoCEv2 && h.DGID.IsIPv4() }

// ReceivedSL returns the service level of a receive's completion. On RoCE, mlx5 puts the kind of the network
// header there, and UCX reads a datagram's address by that.
func (h *Headers) ReceivedSL() ib.SL {
	const grh, ipv6, ipv4 = 0, 1, 2
	switch {
	case h.RoCE == ib.NotRoCE:
		return h.SL
	case h.RoCE == ib.RoCEv1:
		return grh
	case h.overIPv4():
		return ipv4
	}
	return ipv6
}

// routingSize returns the bytes that a RoCE packet has between its Ethernet header and its BTH.
func (h *Headers) routingSize() int {
	switch {
	case h.overIPv4():
		return ipv4Size + udpSize
	case h.RoCE == ib.RoCEv2:
		return GRHSize + udpSize
	}
	return GRHSize
}

// appendIP appends the IP header of a RoCE v2 packet that has so many bytes from its BTH on.
func (h *Headers) appendIP(b []byte, transport int) []byte {
	const dontFragment = 0x4000
	be := binary.BigEndian
	if !h.overIPv4() {
		return h.appendIPv6(b, udpSize+transport, protocolUDP)
	}
	start := len(b)
	b = append(b, ipv4Start, h.TrafficClass)
	b = be.AppendUint16(b, uint16(ipv4Size+udpSize+transport))
	b = be.AppendUint32(b, dontFragment) // after an identification of 0
	b = append(b, h.HopLimit, protocolUDP, 0, 0)
	b = append(b, h.SGID[12:]...)
	b = append(b, h.DGID[12:]...)
	be.PutUint16(b[start+10:], ipChecksum(b[start:]))
	return b
}

// ipChecksum returns the checksum of an IPv4 header. It is 0 for one that has the right checksum already.
func ipChecksum(header []byte) uint16 {
	sum := 0
	for i := 0; i < ipv4Size; i += 2 {
		sum += int(binary.BigEndian.Uint16(header[i:]))
	}
	sum = sum>>16 + sum&0xffff
	return ^uint16(sum + sum>>16)
}

// sourcePort returns the UDP port that tells a flow from others, for the networks that spread flows by it.
func (h *Headers) sourcePort() uint16 {
	const first, bits = 0xc000, 14
	flow := h.FlowLabel
	if flow == 0 {
		flow = uint32(h.DestQP)
	}
	return first | uint16(flow^flow>>bits)
}

// EncodeFrame returns a RoCE packet as an Ethernet frame, without its frame check sequence.
func (h *Headers) EncodeFrame(from, to ib.MAC, payload []byte) []byte {
	be := binary.BigEndian
	b := make([]byte, 0, EthernetHeaderSize+h.Overhead(h.Op)+Padded(len(payload))+crc32.Size)
	b = append(append(b, to[:]...), from[:]...)
	transport := h.transportSize(len(payload))
	switch {
	case h.RoCE == ib.RoCEv1:
		b = h.appendIPv6(be.AppendUint16(b, etherTypeRoCEv1), transport, grhNextIsBTH)
	case h.overIPv4():
		b = h.appendIP(be.AppendUint16(b, etherTypeIPv4), transport)
	default:
		b = h.appendIP(be.AppendUint16(b, etherTypeIPv6), transport)
	}
	if h.RoCE == ib.RoCEv2 {
		b = appendUDP(b, h.sourcePort(), transport)
	}
	bthAt := len(b)
	b = h.appendTransport(b, payload)
	return binary.LittleEndian.AppendUint32(b, new(Framer).icrc(h, b[EthernetHeaderSize:bthAt], b[bthAt:]))
}

// appendUDP appends the UDP header of a packet that has so many bytes from its BTH on.
func appendUDP(b []byte, sourcePort uint16, transport int) []byte {
	be := binary.BigEndian
	b = be.AppendUint16(b, sourcePort)
	b = be.AppendUint16(b, RoCEPort)
	b = be.AppendUint16(b, uint16(udpSize+transport))
	return be.AppendUint16(b, 0) // no checksum: the ICRC does its job
}

// RoCEMTU returns the largest MTU whose packets fit in an interface's, or else the smallest.
func RoCEMTU(ofInterface int) ib.MTU {
	mtu := ib.MTU4096
	for mtu > ib.MTU256 && mtu.Bytes()+RoCEHeaders > ofInterface {
		mtu--
	}
	return mtu
}

// Framer makes and checks the ICRCs of RoCE packets. It is working storage, which saves allocating for each packet.
type Framer struct {
	// head has what the ICRC covers up to the end of the BTH, after zeros. This length is the least that the
	// processor's instructions for CRCs are used for.
	head [4 + GRHSize + udpSize + bthSize]byte
}

// icrc returns the invariant CRC of a packet, given before its BTH and from that to the end of its padding.
// Ones stand in for an LRH, and for the fields that routers may change.
//
// The first four bytes of those ones clear the CRC's register, and zeros leave it clear. So this starts with a clear
// register, at the other four.
func (f *Framer) icrc(h *Headers, routing, transport []byte) uint32 {
	const clearRegister = ^uint32(0)
	clear(f.head[:])
	bthAt := len(routing)
	start := len(f.head) - bthAt - bthSize
	binary.BigEndian.PutUint32(f.head[start-4:], ^uint32(0))
	head := f.head[start:]
	copy(head, routing)
	copy(head[bthAt:], transport)
	variant := []int{1, 2, 3, 7} // the traffic class, the flow label and the hop limit
	if h.overIPv4() {
		variant = []int{1, 8, 10, 11} // the type of service, the time to live and the checksum
	} else {
		head[0] |= 0x0f
	}
	for _, i := range variant {
		head[i] = 0xff
	}
	if h.RoCE == ib.RoCEv2 {
		binary.BigEndian.PutUint16(head[bthAt-2:], 0xffff) // UDP's checksum
	}
	head[bthAt+4] = 0xff // the BTH's congestion bits
	return crc32.Update(crc32.Update(clearRegister, crc32.IEEETable, f.head[:]), crc32.IEEETable, transport[bthSize:])
}

// DecodeFrame validates a frame, and splits it into its headers and its payload, which aliases it.
func DecodeFrame(frame []byte) (h Headers, payload []byte, err error) {
	if len(frame) < EthernetHeaderSize+ipv4Size+udpSize+bthSize+icrcSize {
		return h, nil, ErrNotRoCE
	}
	b := frame[EthernetHeaderSize:]
	length, ok := h.decodeRouting(binary.BigEndian.Uint16(frame[12:]), b)
	bthAt := h.routingSize()
	if !ok || len(b) < bthAt || h.RoCE == ib.RoCEv2 && binary.BigEndian.Uint16(b[bthAt-6:]) != RoCEPort {
		return h, nil, ErrNotRoCE
	}
	if length > len(b) || length < bthAt+bthSize+icrcSize {
		return h, nil, fmt.Errorf("its header gives %d bytes for a packet of %d", length, len(b))
	}
	icrcAt := length - icrcSize
	if binary.LittleEndian.Uint32(b[icrcAt:]) != new(Framer).icrc(&h, b[:bthAt], b[bthAt:icrcAt]) {
		return h, nil, ErrCRC
	}
	payload, err = h.decodeTransport(b[bthAt:icrcAt])
	return h, payload, err
}

// decodeRouting reads the IP header or the GRH that starts b, and returns the length that it gives the packet.
func (h *Headers) decodeRouting(etherType uint16, b []byte) (length int, ok bool) {
	h.Global = true
	h.RoCE = ib.RoCEv2
	if etherType == etherTypeIPv4 {
		h.GRH = parseIPv4(b)
		return int(binary.BigEndian.Uint16(b[2:])), b[0] == ipv4Start && b[9] == protocolUDP && ipChecksum(b) == 0
	}
	h.GRH = ParseGRH(b)
	length = GRHSize + int(binary.BigEndian.Uint16(b[4:]))
	if etherType == etherTypeRoCEv1 {
		h.RoCE = ib.RoCEv1
		return length, b[0]>>4 == grhVersion && b[6] == grhNextIsBTH
	}
	return length, etherType == etherTypeIPv6 && b[0]>>4 == grhVersion && b[6] == protocolUDP && !h.DGID.IsIPv4()
}

func parseIPv4(b []byte) GRH {
	return GRH{
		TrafficClass: b[1],
		HopLimit:     b[8],
		SGID:         ib.GIDOf(netip.AddrFrom4([4]byte(b[12:]))),
		DGID:         ib.GIDOf(netip.AddrFrom4([4]byte(b[16:]))),
	}
}

// ParseReceivedRoCE reads the 40 bytes that a RoCE adapter has put before a datagram. See [Headers.AppendGRH].
func ParseReceivedRoCE(b []byte) (GRH, ib.GIDType) {
	switch {
	case b[0]>>4 != grhVersion:
		return parseIPv4(b[GRHSize-ipv4Size:]), ib.RoCEv2
	case b[6] == protocolUDP:
		return ParseGRH(b), ib.RoCEv2
	}
	return ParseGRH(b), ib.RoCEv1
}
