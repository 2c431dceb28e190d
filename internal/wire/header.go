// Package wire holds the layouts of packets and management datagrams.
package wire

import (
	"github.com/verbena-ib/verbena/internal/ib"
)

// The sizes of a packet's parts.
const (
	lrhSize = 8
	GRHSize = 40
	bthSize = 12
	icrcSize = 4
	vcrcSize = 2
)

// VL is a virtual lane.
type VL uint8

// ManagementVL carries subnet management packets and nothing else.
const ManagementVL VL = 15

// LRH is the Local Route Header (IBA 7.7).
type LRH struct {
	VL         VL
	SL         ib.SL
	DLID, SLID ib.LID
}

// GRH is the Global Route Header (IBA 8.3).
type GRH struct {
	TrafficClass uint8
	HopLimit     uint8
	FlowLabel    uint32
	SGID, DGID   ib.GID
}

// BTH is the Base Transport Header (IBA 9.2).
type BTH struct {
	Transport  Transport
	Op         Operation
	Solicited  bool
	Migrated   bool
	AckRequest bool
	PKey       ib.PKey
	DestQP     ib.QPN
	PSN        ib.PSN
}

// DETH is the Datagram Extended Transport Header.
type DETH struct {
	QKey  ib.QKey
	SrcQP ib.QPN
}

// Syndrome is the first byte of an AETH: an ACK, an RNR NAK or a NAK.
type Syndrome uint8

// The syndromes (IBA 9.7.5.2).
const (
	ACK               Syndrome = 0x1f // with the credit count that means "none given"
	rnrNAK            Syndrome = 0x20
	NAKSequence       Syndrome = 0x60
	NAKInvalidRequest Syndrome = 0x61
	NAKRemoteAccess   Syndrome = 0x62
	NAKRemoteOp       Syndrome = 0x63
)

// RNR returns the syndrome that asks the requester to wait for t.
func RNR(t ib.RNRTimer) Syndrome { return rnrNAK | Syndrome(t&ib.MaxRNRTimer) }

// IsACK reports whether the syndrome is a positive acknowledgement.
func (s Syndrome) IsACK() bool { return s>>5 == 0 }

// RNRTimer returns the wait that an RNR NAK asks for.
func (s Syndrome) RNRTimer() (t ib.RNRTimer, isRNR bool) {
	return ib.RNRTimer(s) & ib.MaxRNRTimer, s>>5 == rnrNAK>>5
}

// Headers are all the headers of one packet, decoded. Which of the extended
// ones count follows from the transport and the operation.
type Headers struct {
	LRH
	Global bool // whether there is a GRH
	GRH
	BTH
	DETH

	Addr      ib.Addr // RETH, AtomicETH
	RKey      ib.Key  // RETH, AtomicETH, IETH
	DMALength uint32  // RETH
	SwapAdd   uint64  // AtomicETH
	Compare   uint64  // AtomicETH
	Syndrome  Syndrome
	MSN       uint32 // AETH, 24 bits
	Original  uint64 // AtomicAckETH
	Imm       ib.Immediate
}

// extendedSize returns the length of the headers that follow the BTH.
func extendedSize(t Transport, op Operation) (n int) {
	traits := op.Traits()
	for _, h := range [...]struct {
		trait Traits
		size  int
	}{{HasRETH, 16}, {HasAtomicETH, 28}, {HasAETH, 4}, {HasAtomicAckETH, 8}, {HasImm | HasIETH, 4}} {
		if traits.Has(h.trait) {
			n += h.size
		}
	}
	if t == UD {
		n += 8
	}
	return n
}

// Overhead returns the bytes that a packet has beside its payload, padding and
// VCRC, if its operation is op.
func (h *Headers) Overhead(op Operation) int {
	n := lrhSize + bthSize + extendedSize(h.Transport, op) + icrcSize
	if h.Global {
		n += GRHSize
	}
	return n
}

// Padded rounds a payload's length up to whole words.
func Padded(n int) int { return (n + 3) &^ 3 }
