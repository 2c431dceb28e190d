package hca

// This file is the RC responder's side of RDMA reads and atomics, which get a response of their own
// in place of an ACK.

import (
	"encoding/binary"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// atomicResult is the value that an atomic found. It is kept so that a duplicate of the request
// can be answered without taking effect again.
type atomicResult struct {
	psn      ib.PSN
	original uint64
}

// saveAtomic keeps a result, in place of the oldest once as many are kept as may be outstanding.
func (r *responder) saveAtomic(result atomicResult) {
	if len(r.atomics) < MaxRdAtomic {
		r.atomics = append(r.atomics, result)
	} else {
		r.atomics[r.atomicsDone%MaxRdAtomic] = result
	}
	r.atomicsDone++
}

// executeReadOrAtomic carries out a read or an atomic, and sends its response.
func (qp *QP) executeReadOrAtomic(p *fabric.Packet) *fault {
	if f := qp.checkResponderResources(); f != nil {
		return f
	}
	if f := qp.checkReadLimit(p); f != nil {
		return f
	}
	if p.Op == wire.ReadRequest {
		return qp.answerRead(p, true)
	}
	if qp.postponeAtomic(p) {
		return nil
	}
	original, f := qp.runAtomic(p)
	if f != nil {
		return f
	}
	qp.resp.saveAtomic(atomicResult{psn: p.PSN, original: original})
	qp.resp.msn++
	if p.Op == wire.AtomicWrite {
		qp.count(ib.RxWriteRequests)
	} else {
		qp.count(ib.RxAtomicRequests)
	}
	qp.advancePSN(1)
	qp.answerAtomic(p, original)
	return nil
}

// checkResponderResources checks that the QP has been set up to serve reads and atomics.
func (qp *QP) checkResponderResources() *fault {
	if qp.attr.DestRdAtomic == 0 {
		return invalidRequest("the QP's max_dest_rd_atomic is 0, which allows no reads or atomics")
	}
	return nil
}

// answerRead checks a read and starts its response. One that is not new uses up no PSNs.
func (qp *QP) answerRead(p *fabric.Packet, isNew bool) *fault {
	from, f := qp.readSource(p)
	if f != nil {
		return f
	}
	if isNew {
		qp.resp.msn++
		qp.count(ib.RxReadRequests)
		qp.advancePSN(qp.attr.MTU.Packets(from.Len()))
	}
	if isNew && qp.sanitized != nil {
		qp.readLate(p)
		return nil
	}
	return qp.sendReadResponse(p, from, 0, isNew)
}

// readSource checks a read, and returns all the bytes that it asks for.
func (qp *QP) readSource(p *fabric.Packet) (mem.View, *fault) {
	if p.DMALength > MaxMessage {
		return mem.View{}, invalidRequest(
			"%d bytes exceed the longest message, %d", p.DMALength, MaxMessage)
	}
	if f := qp.checkAccessFlag(ib.AccessRemoteRead); f != nil {
		return mem.View{}, f
	}
	source, err := qp.remoteSpan(p.RKey, p.Addr, int(p.DMALength), ib.AccessRemoteRead)
	if err != nil {
		return mem.View{}, accessViolation(err)
	}
	return qp.adapter.fetch.Set(source), nil
}

// sendReadResponse sends a read's bytes from start on, in bursts. After SliceBytes it leaves the
// rest for later.
func (qp *QP) sendReadResponse(p *fabric.Packet, from mem.View, start int, isNew bool) *fault {
	length, mtu := from.Len(), qp.attr.MTU
	offset := start
	for {
		if offset-start >= SliceBytes && mtu.Packets(length-offset) >= sendWindow {
			qp.pauseRead(p, offset, isNew)
			return nil
		}
		n := min(length-offset, BurstPackets*mtu.Bytes())
		op := wire.ReadResponseOnly.Part(offset == 0, offset+n == length)
		response := qp.newResponse(op, p.PSN.Add(offset/mtu.Bytes()))
		response.Payload = from.Slice(offset, n)
		qp.port().Send(response)
		if err := from.ReadErr(); err != nil {
			f := accessViolation(err)
			f.psnOffset = offset / mtu.Bytes()
			return f
		}
		offset += n
		if offset == length {
			return nil
		}
	}
}

// runAtomic checks and carries out an atomic request, and returns the value that it found. The
// Loop makes it atomic among the fabric's adapters, but not against the CPU.
func (qp *QP) runAtomic(p *fabric.Packet) (original uint64, f *fault) {
	if qp.resp.executed.has(p.PSN) {
		return 0, nil // the requester has its result already
	}
	target, f := qp.atomicTarget(p)
	if f != nil {
		return 0, f
	}
	original, err := qp.adapter.applyAtomic(target, p)
	if err != nil {
		return 0, accessViolation(err)
	}
	return original, nil
}

// atomicTarget checks an atomic request, and returns the eight bytes that it names.
func (qp *QP) atomicTarget(p *fabric.Packet) (mem.View, *fault) {
	if err := qp.adapter.checkAtomics(); err != nil {
		return mem.View{}, invalidRequest("%w", err)
	}
	right := ib.AccessRemoteAtomic
	if p.Op == wire.AtomicWrite {
		right = ib.AccessRemoteWrite
		if p.Payload.Len() != atomicSize || p.DMALength != atomicSize {
			return mem.View{}, invalidRequest("an atomic write must have %d bytes", atomicSize)
		}
	}
	if f := qp.checkAccessFlag(right); f != nil {
		return mem.View{}, f
	}
	if p.Addr%atomicSize != 0 {
		return mem.View{}, invalidRequest(
			"address %v is not aligned to %d bytes, as an atomic's must be", p.Addr, atomicSize)
	}
	target, err := qp.remoteSpan(p.RKey, p.Addr, atomicSize, right)
	if err != nil {
		return mem.View{}, accessViolation(err)
	}
	if qp.sanitized != nil {
		qp.inspectRemote(p, target)
		qp.noteOvertaking(p, target.Len)
	}
	return qp.adapter.scatter.Set(target), nil
}

// applyAtomic changes the target as the request asks, and returns the value that it had.
func (a *Adapter) applyAtomic(target mem.View, p *fabric.Packet) (original uint64, err error) {
	if p.Op == wire.AtomicWrite {
		return 0, a.storePayload(target, p)
	}
	if err := target.Read(a.operand[:]); err != nil {
		return 0, err
	}
	original = binary.NativeEndian.Uint64(a.operand[:])
	result := p.SwapAdd
	if p.Op == wire.FetchAdd {
		result += original
	} else if original != p.Compare {
		return original, nil
	}
	binary.NativeEndian.PutUint64(a.operand[:], result)
	return original, target.Write(a.operand[:])
}

// answerAtomic sends an atomic's response. An atomic write gets that of a read of no bytes.
func (qp *QP) answerAtomic(p *fabric.Packet, original uint64) {
	response := qp.newResponse(wire.AtomicAcknowledge, p.PSN)
	response.Original = original
	if p.Op == wire.AtomicWrite {
		response.Op = wire.ReadResponseOnly
	}
	qp.respond(response)
}

// repeatRead answers a duplicate read, from memory as it is now.
func (qp *QP) repeatRead(p *fabric.Packet) {
	if f := qp.answerRead(p, false); f != nil {
		qp.refuseDuplicate(p, f)
	}
}

// repeatAtomic answers a duplicate atomic with its saved result, unless that is too old.
func (qp *QP) repeatAtomic(p *fabric.Packet) {
	for _, saved := range qp.resp.atomics {
		if saved.psn == p.PSN {
			qp.answerAtomic(p, saved.original)
			return
		}
	}
}

// refuseDuplicate reports a fault in a repeated read. That may be a straggler from before its
// region went, so the fault is for the requester to judge, and leaves this QP alone.
func (qp *QP) refuseDuplicate(p *fabric.Packet, f *fault) {
	qp.countFault(f)
	qp.causef("%v could not answer a repeated read from %s: %v", qp, p.Source(), f.why)
	if !processGone(f.why) {
		qp.acknowledgeWith(f.nak, p.PSN.Add(f.psnOffset))
	}
}
