package rdmacm

// This file is the header that starts the private data of a request by IP address (IBA A11.4,
// and cma_hdr in Linux). It tells the listener both addresses, and the sender's port number.

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

// These are the offsets of the header's fields. An IPv4 address takes the last 4 of its 16 bytes.
const (
	headerVersion   = 0 // always 0
	headerIPVersion = 1 // in the upper four bits
	headerPort      = 2
	headerSrc       = 4
	headerDst       = 20
	headerSize      = 36
)

func encodeHeader(src, dst Addr) []byte {
	b := make([]byte, headerSize)
	if src.Family == IPv4 {
		b[headerIPVersion] = 4 << 4
	} else {
		b[headerIPVersion] = 6 << 4
	}
	binary.BigEndian.PutUint16(b[headerPort:], src.Port)
	putIP(b[headerSrc:headerDst], src.IP)
	putIP(b[headerDst:headerSize], dst.IP)
	return b
}

func putIP(field []byte, ip netip.Addr) {
	raw := ip.AsSlice()
	copy(field[len(field)-len(raw):], raw)
}

// parseHeader returns the addresses of a request's sender and receiver. The receiver's port number
// is not in the header, but in the service ID.
func parseHeader(b []byte) (sender, receiver Addr, err error) {
	if !isHeader(b) {
		return Addr{}, Addr{}, fmt.Errorf("the private data %.4x starts with no IP addresses", b)
	}
	ipAt := func(offset int) netip.Addr {
		field := [16]byte(b[offset:])
		if b[headerIPVersion]>>4 == 4 {
			return netip.AddrFrom4([4]byte(field[12:]))
		}
		return netip.AddrFrom16(field)
	}
	port := binary.BigEndian.Uint16(b[headerPort:])
	sender = AddrOf(netip.AddrPortFrom(ipAt(headerSrc), port))
	receiver = AddrOf(netip.AddrPortFrom(ipAt(headerDst), 0))
	return sender, receiver, nil
}

func isHeader(b []byte) bool {
	if len(b) < headerSize || b[headerVersion] != 0 {
		return false
	}
	ipVersion := b[headerIPVersion] >> 4
	return ipVersion == 4 || ipVersion == 6
}
