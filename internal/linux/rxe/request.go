//go:build linux

package rxe

import (
	"encoding/binary"
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// The offsets in struct rxe_send_wqe and struct rxe_recv_wqe.
const (
	sendOpcode = 12
	sendFlags  = 16
	sendImm    = 20
	sendUnion  = 24
	sendLength = 184
	sendSGEs   = 196
	sendData   = 208
	recvSGEs   = 28
	recvData   = 40
	sgeSize    = 16
)

// entry is a work request in shared memory. Each field is read once.
type entry []byte

func (e entry) u32(offset int) uint32 { return binary.NativeEndian.Uint32(e[offset:]) }
func (e entry) u64(offset int) uint64 { return binary.NativeEndian.Uint64(e[offset:]) }

func (e entry) sges(into []ib.SGE, offset int, n, most uint32) ([]ib.SGE, error) {
	if n > most {
		return into, fmt.Errorf("it has %d SGEs and the queue takes %d", n, most)
	}
	for range n {
		into = append(into, ib.SGE{Addr: ib.Addr(e.u64(offset)), Len: e.u32(offset + 8), LKey: ib.Key(e.u32(offset + 12))})
		offset += sgeSize
	}
	return into, nil
}

func decodeRecv(e entry, maxSGEs uint32, wr *ib.RecvWR) {
	wr.ID = ib.WRID(e.u64(0))
	wr.SGEs, wr.Malformed = e.sges(wr.SGEs[:0], recvData, e.u32(recvSGEs), maxSGEs)
}

func decodeSend(e entry, maxSGEs uint32, wr *ib.SendWR, findAH func(AHNumber) *hca.AH) {
	*wr = ib.SendWR{
		ID: ib.WRID(e.u64(0)), Op: ib.WROpcode(e.u32(sendOpcode)), Flags: ib.SendFlags(e.u32(sendFlags)),
		SGEs: wr.SGEs[:0], Inline: wr.Inline[:0], Imm: ib.Immediate(e[sendImm:]),
	}
	union := e[sendUnion:]
	switch wr.Op {
	case ib.OpSend, ib.OpSendImm:
		if number := AHNumber(union.u32(12)); number != 0 {
			wr.To = ib.Destination{AH: findAH(number), QPN: ib.QPN(union.u32(0)), QKey: ib.QKey(union.u32(4))}
		}
	case ib.OpSendInvalidate, ib.OpLocalInvalidate:
		wr.RKey = ib.Key(e.u32(sendImm))
	case ib.OpCompareSwap, ib.OpFetchAdd:
		wr.RemoteAddr, wr.CompareAdd, wr.Swap, wr.RKey = ib.Addr(union.u64(0)), union.u64(8), union.u64(16), ib.Key(union.u32(24))
	case ib.OpBind:
		wr.RKey = ib.Key(union.u32(24))
		wr.Bind = ib.WindowBinding{
			Addr: ib.Addr(union.u64(0)), Len: union.u64(8),
			Region: ib.Key(union.u32(16)), Window: ib.Key(union.u32(20)), Access: ib.Access(union.u32(28)),
		}
	default:
		wr.RemoteAddr, wr.RKey = ib.Addr(union.u64(0)), ib.Key(union.u32(8))
	}

	// The length field is trusted only for inline data, since ibv_wr_set_sge_list
	// miscomputes it in rdma-core 44. ibv_wr_set_inline_data sets no flag, and
	// shows as a length with no SGEs.
	length, sges := e.u32(sendLength), e.u32(sendSGEs)
	if wr.Flags&ib.SendInline == 0 && wr.Op != ib.OpAtomicWrite && (sges > 0 || length == 0) {
		wr.SGEs, wr.Malformed = e.sges(wr.SGEs, sendData, sges, maxSGEs)
		return
	}
	wr.Flags |= ib.SendInline
	if room := maxSGEs * sgeSize; length > room {
		wr.Malformed = fmt.Errorf("it has %d inline bytes and the queue takes %d", length, room)
		return
	}
	wr.Inline = append(wr.Inline, e[sendData:][:length]...)
}
