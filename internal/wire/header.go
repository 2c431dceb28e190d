package wire

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

// The sizes of a packet's parts, in bytes.
const (
	lrhSize          = 8
	GRHSize          = 40
	bthSize          = 12
	dethSize         = 8
	rethSize         = 16
	atomicETHSize    = 28
	aethSize         = 4
	atomicAckETHSize = 8
	immSize          = 4 // of the ImmDt, and of the IETH
	icrcSize         = 4
	vcrcSize         = 2
)

// VL is a virtual lane: one of the separately buffered channels that share a link.
type VL uint8

// ManagementVL carries subnet management packets and nothing else.
const ManagementVL VL = 15

// LRH is the Local Route Header (IBA 7.7), which starts every packet. Switches forward by it.
type LRH struct {
	VL         VL
	SL         ib.SL
	DLID, SLID ib.LID
}

// GRH is the Global Route Header (IBA 8.3), which has the layout of an IPv6 header. Multicast
// packets and those between subnets need one, and any other may have one.
type GRH struct {
	TrafficClass uint8
	HopLimit     uint8
	FlowLabel    uint32
	SGID, DGID   ib.GID
}

// BTH is the Base Transport Header (IBA 9.2).
type BTH struct {
	Transport  Transport // with Op, the OpCode
	Op         Operation
	Solicited  bool // SE: the receiver is to raise a solicited event
	Migrated   bool // MigReq: the sender's path migration state is Migrated
	AckRequest bool // AckReq: the responder must acknowledge this packet
	PKey       ib.PKey
	DestQP     ib.QPN
	PSN        ib.PSN
}

// DETH is the Datagram Extended Transport Header, which follows the BTH of every UD packet.
type DETH struct {
	QKey  ib.QKey
	SrcQP ib.QPN
}

// Syndrome is the first byte of an ACK Extended Transport Header (AETH). Its top three bits tell
// an ACK, an RNR NAK and a NAK apart; the other five are a credit count, a timer or a NAK code.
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

// RNRTimer reports whether the syndrome is an RNR NAK, and the wait that it asks for.
func (s Syndrome) RNRTimer() (t ib.RNRTimer, isRNR bool) {
	return ib.RNRTimer(s) & ib.MaxRNRTimer, s>>5 == rnrNAK>>5
}

// Headers are all the headers of one packet, decoded. The opcode's Traits say which of the extended
// transport headers the packet has:
//
//	RETH          RDMA: the remote range of a read or a write
//	AtomicETH     the remote address and the operands of an atomic
//	AETH          an acknowledgement
//	AtomicAckETH  the result of an atomic
//	ImmDt         immediate data
//	IETH          the R_Key to invalidate
type Headers struct {
	LRH               // on Ethernet there is none, and the LIDs are 0
	RoCE   ib.GIDType // the framing on Ethernet
	Global bool       // whether there is a GRH, or an IP header in its place
	GRH
	BTH
	DETH

	Addr      ib.Addr      // RETH, AtomicETH
	RKey      ib.Key       // RETH, AtomicETH, IETH
	DMALength uint32       // RETH
	SwapAdd   uint64       // AtomicETH
	Compare   uint64       // AtomicETH
	Syndrome  Syndrome     // AETH
	MSN       uint32       // AETH: the message sequence number, of 24 bits
	Original  uint64       // AtomicAckETH: the remote value before the operation
	Imm       ib.Immediate // ImmDt
}

// extendedSize returns the length of the headers that follow the BTH.
func extendedSize(t Transport, op Operation) (n int) {
	traits := op.Traits()
	if t == UD {
		n += dethSize
	}
	if traits.Has(HasRETH) {
		n += rethSize
	}
	if traits.Has(HasAtomicETH) {
		n += atomicETHSize
	}
	if traits.Has(HasAETH) {
		n += aethSize
	}
	if traits.Has(HasAtomicAckETH) {
		n += atomicAckETHSize
	}
	if traits.Has(HasImm | HasIETH) {
		n += immSize
	}
	return n
}

// Overhead returns the bytes that a packet has beside its payload, padding and
// VCRC, if its operation is op. Ethernet's own header and CRC do not count either.
func (h *Headers) Overhead(op Operation) int {
	n := bthSize + extendedSize(h.Transport, op) + icrcSize
	switch {
	case h.RoCE != ib.NotRoCE:
		return h.routingSize() + n
	case h.Global:
		return lrhSize + GRHSize + n
	}
	return lrhSize + n
}

// transportSize returns the bytes from the BTH to the ICRC, with a payload of a length.
func (h *Headers) transportSize(payload int) int {
	return bthSize + extendedSize(h.Transport, h.Op) + Padded(payload) + icrcSize
}

// ToGroup reports whether the packet is a multicast one.
func (h *Headers) ToGroup() bool {
	if h.RoCE != ib.NotRoCE {
		return h.DGID.IsIPGroup()
	}
	return h.DLID.IsMulticast()
}

// Source names the packet's sender, for people.
func (h *Headers) Source() string { return h.describe(h.SLID, h.SGID) }

// Destination names the packet's receiver, for people.
func (h *Headers) Destination() string { return h.describe(h.DLID, h.DGID) }

func (h *Headers) describe(lid ib.LID, gid ib.GID) string {
	if h.RoCE != ib.NotRoCE {
		return gid.Addr().String()
	}
	return fmt.Sprint("LID ", lid)
}

// Padded rounds a payload's length up to whole words of four bytes.
func Padded(n int) int { return (n + 3) &^ 3 }
