package hca

// This file takes the liberties with order that the specification gives an adapter (IBA 9.5 and 10.8.3).
//
// A sanitized responder answers reads and atomics only once its requester has sent all that it may.
// Meanwhile later requests gather their bytes and land, and the unanswered ones count against
// max_dest_rd_atomic.

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/sanitizer"
	"github.com/verbena-ib/verbena/internal/wire"
)

// lateResponse is a response that a sanitized responder has put off. Responses stay in order, so an ACK
// waits behind the others too.
type lateResponse struct {
	read   *pausedRead   // whose bytes have not been fetched yet
	packet fabric.Packet // if read is nil
}

func (l *lateResponse) isACK() bool { return l.read == nil && l.packet.Op == wire.Acknowledge }

func (qp *QP) respondLate(response lateResponse) {
	if len(qp.resp.late) == 0 {
		qp.adapter.net.Defer(loop.Func(qp.sendLateResponses))
	}
	qp.resp.late = append(qp.resp.late, response)
}

// readLate puts off fetching the bytes of a read that has been checked.
func (qp *QP) readLate(request *fabric.Packet) {
	if source, err := qp.remoteSpan(request.RKey, request.Addr, int(request.DMALength), 0); err == nil {
		qp.inspectRemote(request, source)
	}
	qp.respondLate(lateResponse{read: &pausedRead{request: fabric.Packet{Headers: request.Headers}, isNew: true}})
}

// respond sends a response that has no payload, or puts it off.
func (qp *QP) respond(p *fabric.Packet) {
	isLate := len(qp.resp.late) > 0 || qp.sanitized != nil && p.Op != wire.Acknowledge
	if isLate {
		qp.respondLate(lateResponse{packet: *p})
	} else {
		qp.port().Send(p)
	}
}

// sendLateResponses sends those that have been put off. It must also go before a NAK, the answer to a
// duplicate, and an invalidation.
func (qp *QP) sendLateResponses() {
	late := qp.resp.late
	qp.resp.late = nil
	for i := range late {
		switch response := &late[i]; {
		case qp.attr.State == ib.StateError:
			return
		case response.read != nil:
			qp.resumeRead(response.read)
		default:
			qp.port().Send(&response.packet)
		}
	}
}

// checkReadLimit refuses a new read or atomic for which a sanitized responder has no room.
func (qp *QP) checkReadLimit(p *fabric.Packet) *fault {
	if qp.sanitized == nil {
		return nil
	}
	qp.compareReadLimits(p)
	unanswered := 0
	for i := range qp.resp.late {
		if !qp.resp.late[i].isACK() {
			unanswered++
		}
	}
	if unanswered > 0 && unanswered >= int(qp.attr.DestRdAtomic) {
		return invalidRequest("it has more reads and atomics in flight than the QP's max_dest_rd_atomic of %d",
			qp.attr.DestRdAtomic)
	}
	return nil
}

// compareReadLimits reports a requester that may have more in flight than the responder takes. That is
// harmless on a connection without reads and atomics, so it waits for the first.
func (qp *QP) compareReadLimits(p *fabric.Packet) {
	s := qp.sanitized
	if qp.resp.readLimitsCompared {
		return
	}
	qp.resp.readLimitsCompared = true
	peer, request := qp.postOf(p)
	if request == nil || min(int(peer.attr.RdAtomic), peer.config.Caps.SendWRs) <= int(qp.attr.DestRdAtomic) {
		return
	}
	what := fmt.Sprintf("%v has a max_rd_atomic of %d, and its peer %v a max_dest_rd_atomic of only %d",
		peer, peer.attr.RdAtomic, qp, qp.attr.DestRdAtomic)
	s.program.report(sanitizer.TooManyReads, what, request.as(rolePost),
		peer.sanitized.rdAtomicSet.as("max_rd_atomic was set"), s.destRdAtomicSet.as("max_dest_rd_atomic was set"))
}

// noteModify records the calls that set a sanitized QP's limits of reads and atomics.
func (qp *QP) noteModify(set ib.QPAttrMask) {
	s := qp.sanitized
	if s == nil {
		return
	}
	if set&ib.AttrRdAtomic != 0 {
		s.rdAtomicSet = s.program.currentCall()
	}
	if set&ib.AttrDestRdAtomic != 0 {
		s.destRdAtomicSet = s.program.currentCall()
	}
}

// noteOvertaking counts a write or an atomic that lands in what an earlier read has yet to fetch.
func (qp *QP) noteOvertaking(p *fabric.Packet, length int) {
	for _, late := range qp.resp.late {
		if late.read == nil {
			continue
		}
		read := &late.read.request
		if overlap([]ib.SGE{{Addr: read.Addr, Len: read.DMALength}}, []ib.SGE{{Addr: p.Addr, Len: uint32(length)}}) {
			qp.sanitized.program.liberties[overtakenRead]++
			return
		}
	}
}

// placeTailFirst stores the last bytes of the QP's next request at its target, if that is an RDMA write
// to a region with relaxed ordering. It reports whether it has, in which case the rest is to wait.
func (qp *QP) placeTailFirst() bool {
	const cacheLine = 64
	s := qp.sanitized
	if s.posts.count == 0 || s.released > 0 || qp.attr.State != ib.StateRTS {
		return false
	}
	p := s.at(0)
	length := int(min(p.Len(), MaxMessage))
	isWrite := p.Op == ib.OpWrite || p.Op == ib.OpWriteImm
	if !isWrite || p.inspected || length <= atomicSize || qp.checkOpcode(&p.SendWR) != nil {
		return false
	}
	target := qp.relaxedTarget(p, length)
	source, err := qp.source(&wqe{SendWR: p.SendWR, length: length})
	if target == nil || err != nil {
		return false
	}
	qp.inspectSend(p)
	tail := make([]byte, 1+s.program.random.IntN(min(cacheLine, length/2)))
	start := length - len(tail)
	if source.Slice(start, len(tail)).Peek(tail) != nil {
		return false
	}
	s.program.liberties[tailFirst]++
	return target.Space.Write(tail, target.Addr+ib.Addr(start)) == nil
}

// relaxedTarget returns the memory that a write goes to, if it would get there and the region has
// relaxed ordering.
func (qp *QP) relaxedTarget(p *post, length int) *mem.Span {
	peer, _ := qp.tracePeer(nil, new(wire.Headers))
	if peer == nil || peer.checkAccessFlag(ib.AccessRemoteWrite) != nil || peer.resp.expected != qp.req.end.psn() {
		return nil
	}
	target, err := peer.remoteSpan(p.RKey, p.RemoteAddr, length, ib.AccessRemoteWrite)
	if err != nil || !peer.adapter.keys[SlotOf(p.RKey)].Relaxed {
		return nil
	}
	return &target
}
