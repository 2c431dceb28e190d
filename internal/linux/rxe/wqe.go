//go:build linux

package rxe

// This file decodes work queue entries (WQEs).

import (
	"encoding/binary"
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// The offsets in struct rxe_send_wqe.
const (
	sendID     = 0
	sendOpcode = 12
	sendFlags  = 16
	sendImm    = 20 // or the key to invalidate
	sendUnion  = 24
	sendLength = 184
	sendSGEs   = 196
	sendData   = 208 // the SGEs, or inline data
)

// The offsets in its union wr, for each kind of request.
const (
	rdmaAddr = sendUnion + 0
	rdmaRKey = sendUnion + 8

	atomicAddr       = sendUnion + 0
	atomicCompareAdd = sendUnion + 8
	atomicSwap       = sendUnion + 16
	atomicRKey       = sendUnion + 24

	udQPN  = sendUnion + 0
	udQKey = sendUnion + 4
	udAH   = sendUnion + 12

	bindAddr      = sendUnion + 0
	bindLength    = sendUnion + 8
	bindRegionKey = sendUnion + 16
	bindWindowKey = sendUnion + 20
	bindNewKey    = sendUnion + 24
	bindAccess    = sendUnion + 28
)

// The offsets in struct rxe_recv_wqe.
const (
	recvID   = 0
	recvSGEs = 28
	recvData = 40
)

// The offsets in struct rxe_sge, and its size.
const (
	sgeAddr   = 0
	sgeLength = 8
	sgeLKey   = 12
	sgeSize   = 16
)

// entry is a structure that the program has written. That may change at any time, so each field
// must be read only once.
type entry []byte

func (e entry) u32(offset int) uint32   { return binary.NativeEndian.Uint32(e[offset:]) }
func (e entry) u64(offset int) uint64   { return binary.NativeEndian.Uint64(e[offset:]) }
func (e entry) addr(offset int) ib.Addr { return ib.Addr(e.u64(offset)) }
func (e entry) key(offset int) ib.Key   { return ib.Key(e.u32(offset)) }

// appendSGEs appends the n SGEs that lie at an offset.
func (e entry) appendSGEs(to []ib.SGE, offset int, n, most uint32) ([]ib.SGE, error) {
	if n > most {
		return to, fmt.Errorf("it has %d SGEs and the queue takes %d", n, most)
	}
	for range n {
		sge := e[offset:]
		to = append(to, ib.SGE{Addr: sge.addr(sgeAddr), Len: sge.u32(sgeLength), LKey: sge.key(sgeLKey)})
		offset += sgeSize
	}
	return to, nil
}

// decodeRecv reuses the slice that wr has.
func decodeRecv(e entry, maxSGEs uint32, wr *ib.RecvWR) {
	wr.ID = ib.WRID(e.u64(recvID))
	wr.SGEs, wr.Malformed = e.appendSGEs(wr.SGEs[:0], recvData, e.u32(recvSGEs), maxSGEs)
}

// decodeSend reuses the slices that wr has.
func decodeSend(e entry, maxSGEs uint32, wr *ib.SendWR, findAH func(AHNumber) *hca.AH) {
	*wr = ib.SendWR{
		ID:     ib.WRID(e.u64(sendID)),
		Op:     ib.WROpcode(e.u32(sendOpcode)),
		Flags:  ib.SendFlags(e.u32(sendFlags)),
		Imm:    ib.Immediate(e[sendImm:]),
		SGEs:   wr.SGEs[:0],
		Inline: wr.Inline[:0],
	}
	decodeTarget(e, wr, findAH)
	decodeData(e, maxSGEs, wr)
}

// decodeTarget decodes the fields that depend on the opcode.
func decodeTarget(e entry, wr *ib.SendWR, findAH func(AHNumber) *hca.AH) {
	switch wr.Op {
	case ib.OpSend, ib.OpSendImm:
		if number := AHNumber(e.u32(udAH)); number != 0 {
			wr.To = ib.Destination{AH: findAH(number), QPN: ib.QPN(e.u32(udQPN)), QKey: ib.QKey(e.u32(udQKey))}
		}
	case ib.OpSendInvalidate, ib.OpLocalInvalidate:
		wr.RKey = e.key(sendImm)
	case ib.OpCompareSwap, ib.OpFetchAdd:
		wr.RemoteAddr = e.addr(atomicAddr)
		wr.CompareAdd = e.u64(atomicCompareAdd)
		wr.Swap = e.u64(atomicSwap)
		wr.RKey = e.key(atomicRKey)
	case ib.OpBind:
		wr.RKey = e.key(bindNewKey)
		wr.Bind = ib.WindowBinding{
			Addr:   e.addr(bindAddr),
			Len:    e.u64(bindLength),
			Region: e.key(bindRegionKey),
			Window: e.key(bindWindowKey),
			Access: ib.Access(e.u32(bindAccess)),
		}
	default:
		wr.RemoteAddr = e.addr(rdmaAddr)
		wr.RKey = e.key(rdmaRKey)
	}
}

// decodeData decodes the SGEs or the inline data. The length field is trusted only for inline
// data, since ibv_wr_set_sge_list miscomputes it in rdma-core 44.
func decodeData(e entry, maxSGEs uint32, wr *ib.SendWR) {
	length := e.u32(sendLength)
	sges := e.u32(sendSGEs)
	// ibv_wr_set_inline_data sets no flag, and shows as a length with no SGEs.
	unflaggedInline := sges == 0 && length > 0
	isInline := wr.Flags&ib.SendInline != 0 || wr.Op == ib.OpAtomicWrite || unflaggedInline
	if !isInline {
		wr.SGEs, wr.Malformed = e.appendSGEs(wr.SGEs, sendData, sges, maxSGEs)
		return
	}
	wr.Flags |= ib.SendInline
	if room := maxSGEs * sgeSize; length > room {
		wr.Malformed = fmt.Errorf("it has %d inline bytes and the queue takes %d", length, room)
		return
	}
	wr.Inline = append(wr.Inline, e[sendData:][:length]...)
}
