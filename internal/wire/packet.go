package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

// The values of the LRH's and the GRH's next-header fields.
const (
	nextIsBTH    = 2
	nextIsGRH    = 3
	grhNextIsBTH = 0x1b
	grhVersion   = 6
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
	return GRH{uint8(first >> 20), b[7], first & 0xfffff, ib.GID(b[8:]), ib.GID(b[24:])}
}

// AppendGRH appends the GRH as it would be sent with a payload of that length.
func (h *Headers) AppendGRH(b []byte, payload int) []byte {
	be := binary.BigEndian
	b = be.AppendUint32(b, grhVersion<<28|uint32(h.TrafficClass)<<20|h.FlowLabel&0xfffff)
	b = be.AppendUint16(b, uint16(bthSize+extendedSize(h.Transport, h.Op)+Padded(payload)+icrcSize))
	b = append(b, grhNextIsBTH, h.HopLimit)
	return append(append(b, h.SGID[:]...), h.DGID[:]...)
}

// Encode returns a whole packet, from its LRH to its VCRC.
func (h *Headers) Encode(payload []byte) []byte {
	be := binary.BigEndian
	size := h.Overhead(h.Op) + Padded(len(payload))
	pad := Padded(len(payload)) - len(payload)

	b := make([]byte, 0, size+vcrcSize)
	b = append(b, uint8(h.VL)<<4, uint8(h.SL)<<4|nextIsBTH|bit(h.Global, 0))
	b = be.AppendUint16(b, uint16(h.DLID))
	b = be.AppendUint16(b, uint16(size/4))
	b = be.AppendUint16(b, uint16(h.SLID))
	if h.Global {
		b = h.AppendGRH(b, len(payload))
	}
	b = append(b, uint8(h.Transport)|uint8(h.Op), bit(h.Solicited, 7)|bit(h.Migrated, 6)|uint8(pad)<<4)
	b = be.AppendUint16(b, uint16(h.PKey))
	b = be.AppendUint32(b, uint32(h.DestQP))
	b = be.AppendUint32(b, uint32(bit(h.AckRequest, 7))<<24|uint32(h.PSN))
	b = h.appendExtended(b)
	b = append(append(b, payload...), make([]byte, pad)...)
	return appendCRCs(b, h.Global)
}

func (h *Headers) appendExtended(b []byte) []byte {
	be, traits := binary.BigEndian, h.Op.Traits()
	if h.Transport == UD {
		b = be.AppendUint32(be.AppendUint32(b, uint32(h.QKey)), uint32(h.SrcQP))
	}
	if traits.Has(HasRETH | HasAtomicETH) {
		b = be.AppendUint32(be.AppendUint64(b, uint64(h.Addr)), uint32(h.RKey))
	}
	if traits.Has(HasRETH) {
		b = be.AppendUint32(b, h.DMALength)
	}
	if traits.Has(HasAtomicETH) {
		b = be.AppendUint64(be.AppendUint64(b, h.SwapAdd), h.Compare)
	}
	if traits.Has(HasAETH) {
		b = be.AppendUint32(b, uint32(h.Syndrome)<<24|h.MSN&0xffffff)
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

// Decode checks a packet and splits it. The payload aliases b.
func Decode(b []byte) (h Headers, payload []byte, err error) {
	be := binary.BigEndian
	if len(b) < lrhSize+bthSize+icrcSize+vcrcSize {
		return h, nil, fmt.Errorf("%d bytes are too few for a packet", len(b))
	}
	h.LRH = LRH{VL(b[0] >> 4), ib.SL(b[1] >> 4), ib.LID(be.Uint16(b[2:])), ib.LID(be.Uint16(b[6:]))}
	h.Global = b[1]&3 == nextIsGRH
	bth := lrhSize
	if h.Global {
		bth += GRHSize
	}
	switch words := int(be.Uint16(b[4:]) & 0x7ff); {
	case len(b) < bth+bthSize+icrcSize+vcrcSize || !crcsMatch(b, h.Global):
		return h, nil, ErrCRC
	case words*4+vcrcSize != len(b):
		return h, nil, fmt.Errorf("the LRH gives %d words for a packet of %d bytes", words, len(b))
	case b[0]&0xf != 0 || b[1]&3 < nextIsBTH || b[bth+1]&0xf != 0:
		return h, nil, errors.New("unknown link version, transport version or next header")
	}
	if h.Global {
		g := b[lrhSize:]
		if g[0]>>4 != grhVersion || g[6] != grhNextIsBTH {
			return h, nil, errors.New("unknown GRH version or next header")
		}
		h.GRH = ParseGRH(g)
	}

	t := b[bth : len(b)-icrcSize-vcrcSize]
	h.BTH = BTH{
		Transport: Transport(t[0] & 0xe0), Op: Operation(t[0] & 0x1f),
		Solicited: t[1]&0x80 != 0, Migrated: t[1]&0x40 != 0, AckRequest: t[8]&0x80 != 0,
		PKey:   ib.PKey(be.Uint16(t[2:])),
		DestQP: ib.QPN(be.Uint32(t[4:])) & ib.MulticastQPN,
		PSN:    ib.PSN(be.Uint32(t[8:])) & ib.MaxPSN,
	}
	if !h.Transport.Carries(h.Op) {
		return h, nil, fmt.Errorf("opcode %#x is not supported", t[0])
	}
	start, end := bthSize+extendedSize(h.Transport, h.Op), len(t)-int(t[1]>>4&3)
	if start > end || start < end && !h.Op.Traits().Has(HasPayload) {
		return h, nil, fmt.Errorf("%d bytes do not fit opcode %#x", len(b), t[0])
	}
	h.decodeExtended(t[bthSize:start])
	return h, t[start:end], nil
}

func (h *Headers) decodeExtended(b []byte) {
	be, traits := binary.BigEndian, h.Op.Traits()
	if h.Transport == UD {
		h.QKey, h.SrcQP, b = ib.QKey(be.Uint32(b)), ib.QPN(be.Uint32(b[4:]))&ib.MulticastQPN, b[8:]
	}
	if traits.Has(HasRETH | HasAtomicETH) {
		h.Addr, h.RKey, b = ib.Addr(be.Uint64(b)), ib.Key(be.Uint32(b[8:])), b[12:]
	}
	if traits.Has(HasRETH) {
		h.DMALength, b = be.Uint32(b), b[4:]
	}
	if traits.Has(HasAtomicETH) {
		h.SwapAdd, h.Compare = be.Uint64(b), be.Uint64(b[8:])
	}
	if traits.Has(HasAETH) {
		h.Syndrome, h.MSN, b = Syndrome(b[0]), be.Uint32(b)&0xffffff, b[4:]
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
