package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

// The values of the LRH's Link Next Header (LNH), and of the GRH's NxtHdr and IPVer.
const (
	nextIsBTH    = 2
	nextIsGRH    = 3
	grhNextIsBTH = 0x1b
	grhVersion   = 6
)

// The masks of fields that do not fill their bytes.
const (
	lnhMask          = 0x03
	versionMask      = 0x0f // the LRH's LVer, and the BTH's TVer
	packetLengthMask = 0x7ff
	flowLabelMask    = 0xfffff
	transportMask    = 0xe0
	operationMask    = 0x1f
	qpnMask          = 0xffffff
	msnMask          = 0xffffff
)

// ErrCRC says that a packet was damaged on its way.
var ErrCRC = errors.New("bad CRC")

func bit(set bool, position uint) uint8 {
	if set {
		return 1 << position
	}
	return 0
}

// ParseGRH reads the GRH that starts b, which must hold all of it.
func ParseGRH(b []byte) GRH {
	first := binary.BigEndian.Uint32(b)
	return GRH{
		TrafficClass: uint8(first >> 20),
		FlowLabel:    first & flowLabelMask,
		HopLimit:     b[7],
		SGID:         ib.GID(b[8:]),
		DGID:         ib.GID(b[24:]),
	}
}

// AppendGRH appends the GRH as it would be sent with a payload of that length. On RoCE v2 it appends what an
// adapter puts before a datagram: the IPv6 header, or 20 zeros and the IPv4 header.
func (h *Headers) AppendGRH(b []byte, payload int) []byte {
	switch transport := h.transportSize(payload); {
	case h.overIPv4():
		return h.appendIP(append(b, make([]byte, GRHSize-ipv4Size)...), transport)
	case h.RoCE == ib.RoCEv2:
		return h.appendIP(b, transport)
	default:
		return h.appendIPv6(b, transport, grhNextIsBTH)
	}
}

// appendIPv6 appends a GRH or an IPv6 header, which differ only in what follows them.
func (h *Headers) appendIPv6(b []byte, length int, next uint8) []byte {
	be := binary.BigEndian
	b = be.AppendUint32(b, grhVersion<<28|uint32(h.TrafficClass)<<20|h.FlowLabel&flowLabelMask)
	b = be.AppendUint16(b, uint16(length))
	b = append(b, next, h.HopLimit)
	b = append(b, h.SGID[:]...)
	return append(b, h.DGID[:]...)
}

// Encode returns a whole packet, from its LRH to its VCRC.
func (h *Headers) Encode(payload []byte) []byte {
	size := h.Overhead(h.Op) + Padded(len(payload))

	b := make([]byte, 0, size+vcrcSize)
	b = h.appendLRH(b, size)
	if h.Global {
		b = h.AppendGRH(b, len(payload))
	}
	return appendCRCs(h.appendTransport(b, payload), h.Global)
}

// appendTransport appends a packet from its BTH to the end of its padding.
func (h *Headers) appendTransport(b, payload []byte) []byte {
	pad := Padded(len(payload)) - len(payload)
	b = h.appendBTH(b, pad)
	b = h.appendExtended(b)
	b = append(b, payload...)
	return append(b, make([]byte, pad)...)
}

// appendLRH appends the LRH of a packet that has size bytes before its VCRC.
func (h *Headers) appendLRH(b []byte, size int) []byte {
	be := binary.BigEndian
	next := uint8(nextIsBTH)
	if h.Global {
		next = nextIsGRH
	}
	b = append(b, uint8(h.VL)<<4, uint8(h.SL)<<4|next)
	b = be.AppendUint16(b, uint16(h.DLID))
	b = be.AppendUint16(b, uint16(size/4))
	return be.AppendUint16(b, uint16(h.SLID))
}

// appendBTH appends the BTH of a packet whose payload is followed by pad bytes.
func (h *Headers) appendBTH(b []byte, pad int) []byte {
	be := binary.BigEndian
	b = append(b, uint8(h.Transport)|uint8(h.Op))
	b = append(b, bit(h.Solicited, 7)|bit(h.Migrated, 6)|uint8(pad)<<4)
	b = be.AppendUint16(b, uint16(h.PKey))
	b = be.AppendUint32(b, uint32(h.DestQP))
	return be.AppendUint32(b, uint32(bit(h.AckRequest, 7))<<24|uint32(h.PSN))
}

func (h *Headers) appendExtended(b []byte) []byte {
	be := binary.BigEndian
	traits := h.Op.Traits()
	if h.Transport == UD {
		b = be.AppendUint32(b, uint32(h.QKey))
		b = be.AppendUint32(b, uint32(h.SrcQP))
	}
	if traits.Has(HasRETH | HasAtomicETH) {
		b = be.AppendUint64(b, uint64(h.Addr))
		b = be.AppendUint32(b, uint32(h.RKey))
	}
	if traits.Has(HasRETH) {
		b = be.AppendUint32(b, h.DMALength)
	}
	if traits.Has(HasAtomicETH) {
		b = be.AppendUint64(b, h.SwapAdd)
		b = be.AppendUint64(b, h.Compare)
	}
	if traits.Has(HasAETH) {
		b = be.AppendUint32(b, uint32(h.Syndrome)<<24|h.MSN&msnMask)
	}
	if traits.Has(HasAtomicAckETH) {
		b = be.AppendUint64(b, h.Original)
	}
	if traits.Has(HasImm) {
		b = append(b, h.Imm[:]...)
	}
	if traits.Has(HasIETH) {
		b = be.AppendUint32(b, uint32(h.RKey))
	}
	return b
}

// Decode validates a packet and splits it into its headers and its payload, which aliases b.
func Decode(b []byte) (h Headers, payload []byte, err error) {
	const crcsSize = icrcSize + vcrcSize
	if len(b) < lrhSize+bthSize+crcsSize {
		return h, nil, fmt.Errorf("%d bytes are too few for a packet", len(b))
	}
	h.LRH = parseLRH(b)
	next := b[1] & lnhMask
	words := int(binary.BigEndian.Uint16(b[4:]) & packetLengthMask)
	h.Global = next == nextIsGRH
	bthAt := lrhSize
	if h.Global {
		bthAt += GRHSize
	}
	switch {
	case len(b) < bthAt+bthSize+crcsSize || !crcsMatch(b, h.Global):
		return h, nil, ErrCRC
	case words*4+vcrcSize != len(b):
		return h, nil, fmt.Errorf("the LRH gives %d words for a packet of %d bytes", words, len(b))
	case b[0]&versionMask != 0 || next < nextIsBTH:
		return h, nil, errors.New("unknown link version or next header")
	}
	if h.Global {
		grh := b[lrhSize:]
		if grh[0]>>4 != grhVersion || grh[6] != grhNextIsBTH {
			return h, nil, errors.New("unknown GRH version or next header")
		}
		h.GRH = ParseGRH(grh)
	}

	payload, err = h.decodeTransport(b[bthAt : len(b)-crcsSize])
	return h, payload, err
}

// decodeTransport undoes appendTransport, for at least a BTH. The payload aliases b.
func (h *Headers) decodeTransport(b []byte) (payload []byte, err error) {
	h.BTH = parseBTH(b)
	opcode := b[0]
	if b[1]&versionMask != 0 {
		return nil, errors.New("unknown transport version")
	}
	if !h.Transport.Carries(h.Op) {
		return nil, fmt.Errorf("opcode %#x is not supported", opcode)
	}
	pad := int(b[1] >> 4 & 3)
	start := bthSize + extendedSize(h.Transport, h.Op)
	end := len(b) - pad
	if start > end || start < end && !h.Op.Traits().Has(HasPayload) {
		return nil, fmt.Errorf("%d bytes do not fit opcode %#x", len(b), opcode)
	}
	h.decodeExtended(b[bthSize:start])
	return b[start:end], nil
}

func parseLRH(b []byte) LRH {
	return LRH{
		VL:   VL(b[0] >> 4),
		SL:   ib.SL(b[1] >> 4),
		DLID: ib.LID(binary.BigEndian.Uint16(b[2:])),
		SLID: ib.LID(binary.BigEndian.Uint16(b[6:])),
	}
}

func parseBTH(b []byte) BTH {
	be := binary.BigEndian
	return BTH{
		Transport:  Transport(b[0] & transportMask),
		Op:         Operation(b[0] & operationMask),
		Solicited:  b[1]&0x80 != 0,
		Migrated:   b[1]&0x40 != 0,
		PKey:       ib.PKey(be.Uint16(b[2:])),
		DestQP:     ib.QPN(be.Uint32(b[4:]) & qpnMask),
		AckRequest: b[8]&0x80 != 0,
		PSN:        ib.PSN(be.Uint32(b[8:])) & ib.MaxPSN,
	}
}

func (h *Headers) decodeExtended(b []byte) {
	be := binary.BigEndian
	traits := h.Op.Traits()
	if h.Transport == UD {
		h.QKey = ib.QKey(be.Uint32(b))
		h.SrcQP = ib.QPN(be.Uint32(b[4:]) & qpnMask)
		b = b[dethSize:]
	}
	if traits.Has(HasRETH | HasAtomicETH) {
		h.Addr = ib.Addr(be.Uint64(b))
		h.RKey = ib.Key(be.Uint32(b[8:]))
		b = b[12:]
	}
	if traits.Has(HasRETH) {
		h.DMALength = be.Uint32(b)
		b = b[4:]
	}
	if traits.Has(HasAtomicETH) {
		h.SwapAdd = be.Uint64(b)
		h.Compare = be.Uint64(b[8:])
	}
	if traits.Has(HasAETH) {
		h.Syndrome = Syndrome(b[0])
		h.MSN = be.Uint32(b) & msnMask
		b = b[aethSize:]
	}
	if traits.Has(HasAtomicAckETH) {
		h.Original = be.Uint64(b)
	}
	if traits.Has(HasImm) {
		h.Imm = ib.Immediate(b)
	}
	if traits.Has(HasIETH) {
		h.RKey = ib.Key(be.Uint32(b))
	}
}
