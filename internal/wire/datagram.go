package wire

// This file has RoCE v2 packets as a UDP socket sends and receives them: from the BTH to the ICRC.
//
// The ICRC covers the identification in the IPv4 header, which a socket neither sets nor shows. A sender has to
// know what its kernel will write there. A receiver checks that some identification gives the packet's ICRC.

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/verbena-ib/verbena/internal/ib"
)

// MaxDatagram bounds the length of a packet in a UDP datagram: the largest MTU, and room for any headers.
const MaxDatagram = 4096 + 64

// Envelope is what the ICRC covers of the IP and UDP headers, besides addresses and lengths.
type Envelope struct {
	SourcePort     uint16
	Identification uint16 // only in IPv4
}

// DatagramSize returns the length of the datagram that carries a payload.
func (h *Headers) DatagramSize(payload int) int { return h.transportSize(payload) }

// Append appends a RoCE v2 packet from its BTH on.
func (f *Framer) Append(b []byte, h *Headers, payload []byte, e Envelope) []byte {
	return f.AppendICRC(h.appendTransport(b, payload), len(b), h, e)
}

// AppendICRC appends the ICRC of the packet that is in b from start on. That must have at least a BTH.
func (f *Framer) AppendICRC(b []byte, start int, h *Headers, e Envelope) []byte {
	return binary.LittleEndian.AppendUint32(b, f.datagramICRC(h, b[start:], e))
}

// datagramICRC returns the ICRC of a packet, given from its BTH to the end of its padding.
func (f *Framer) datagramICRC(h *Headers, transport []byte, e Envelope) uint32 {
	var buf [GRHSize + udpSize]byte
	size := len(transport) + icrcSize
	routing := appendUDP(h.appendIP(buf[:0], size), e.SourcePort, size)
	if h.overIPv4() {
		binary.BigEndian.PutUint16(routing[identificationAt:], e.Identification)
	}
	return f.icrc(h, routing, transport)
}

// Decode validates a datagram that has come with the fields of an IP header, and splits it into its
// headers and its payload, which aliases it.
func (f *Framer) Decode(ip GRH, sourcePort uint16, b []byte) (h Headers, payload []byte, err error) {
	if len(b) < bthSize+icrcSize || len(b) > MaxDatagram {
		return h, nil, fmt.Errorf("no packet has %d bytes", len(b))
	}
	h = Headers{Global: true, RoCE: ib.RoCEv2, GRH: ip}
	transport := b[:len(b)-icrcSize]
	icrc := binary.LittleEndian.Uint32(b[len(transport):])
	difference := icrc ^ f.datagramICRC(&h, transport, Envelope{SourcePort: sourcePort})
	fits := difference == 0 || h.overIPv4() && isOfIdentification(difference, len(transport))
	if !fits {
		return h, nil, ErrCRC
	}
	payload, err = h.decodeTransport(transport)
	if len(payload) > ib.MTU4096.Bytes() {
		return h, nil, fmt.Errorf("its %d bytes exceed the largest MTU", len(payload))
	}
	return h, payload, err
}

// isOfIdentification reports whether a change of the identification alone can make such a difference to an ICRC.
//
// A CRC is linear: a change of two bytes changes it by their polynomial, times x for each bit from them on.
// Dividing by that power of x must therefore leave only two bytes.
func isOfIdentification(difference uint32, transport int) bool {
	following := ipv4Size - identificationAt + udpSize + transport
	return multiplyModCRC(difference, inversePowers()[following])>>16 == 0
}

// polynomialOne is the polynomial 1. As in hash/crc32, the lowest bit stands for the highest power.
const polynomialOne uint32 = 1 << 31

// inversePowers returns, at index n, the polynomial that divides by x to the power 8n.
var inversePowers = sync.OnceValue(func() []uint32 {
	powers := make([]uint32, ipv4Size+udpSize+MaxDatagram)
	power := polynomialOne
	for i := range powers {
		powers[i] = power
		for range 8 {
			if power&polynomialOne != 0 {
				power = (power^crc32.IEEE)<<1 | 1
			} else {
				power <<= 1
			}
		}
	}
	return powers
})

// multiplyModCRC multiplies two polynomials, modulo that of CRC-32.
func multiplyModCRC(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = b>>1 ^ crc32.IEEE*(b&1) // times x
	}
	return product
}
