package hca

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// express is a Borrower in this process: the direct path of the embedded fabric.
type express struct {
	lease  Grant
	report GrantReport
}

// Revoke implements Borrower.
func (e *express) Revoke() GrantReport {
	report := e.report
	e.report = GrantReport{}
	return report
}

// Traffic implements Grantee.
func (e *express) Traffic() (out, back fabric.Traffic) { return e.report.Out, e.report.Back }

// Express carries out a send, write or read of one span at once, without packets, if it
// is plainly right. Otherwise it reports false, and the request must be posted. It never yields,
// so the caller must keep the lengths of a run of requests within SliceBytes.
func (qp *QP) Express(wr *ib.SendWR) bool {
	if n, _ := qp.Sends.Len(); n > 0 || qp.typ == ib.UD || wr.Op > ib.OpRead || len(wr.SGEs) > 1 {
		return false
	}
	if qp.outbound == nil {
		if qp.express == nil {
			qp.express = new(express)
		}
		if !qp.prepareGrant(&qp.express.lease) {
			return false
		}
		qp.express.lease.Accept(qp.express)
	}
	l := qp.outbound
	local, ok := wr.Inline, wr.Op != ib.OpRead
	if wr.Flags&ib.SendInline == 0 {
		local, ok = qp.adapter.plainSGEs(qp.pd, wr.SGEs, [...]ib.Access{ib.OpRead: ib.AccessLocalWrite}[wr.Op])
	}
	if !ok || len(local) > MaxMessage {
		return false
	}
	remote, ok := l.target(wr, len(local))
	if !ok {
		return false
	}
	if wr.Op == ib.OpRead {
		copy(local, remote)
	} else {
		copy(remote, local)
	}
	qp.express.report.add(l, wr.Op, len(local))
	if wr.Op != ib.OpWrite && wr.Op != ib.OpRead {
		l.completeRecv(wr, len(local))
	}
	if qp.config.SignalAll || wr.Flags&ib.SendSignaled != 0 {
		qp.req.wc = ib.WC{ID: wr.ID, Op: factsOf(wr.Op).completion, Len: uint32(len(local))}
		qp.complete(qp.config.SendCQ, &qp.req.wc, false)
	}
	return true
}

// target returns the peer's side of a request, and has the peer hold its receive.
func (l *Grant) target(wr *ib.SendWR, n int) (remote []byte, ok bool) {
	to := l.To
	if wr.Op == ib.OpSend || wr.Op == ib.OpSendImm {
		if ok = to.takeRecv() && len(to.resp.recv.SGEs) <= 1; ok {
			remote, ok = to.adapter.plainSGEs(l.RecvPD, to.resp.recv.SGEs, ib.AccessLocalWrite)
		}
		return remote, ok && len(remote) >= n
	}
	need := ib.AccessRemoteWrite
	if wr.Op == ib.OpRead {
		need = ib.AccessRemoteRead
	}
	remote, ok = to.adapter.plain(to.pd, ib.SGE{Addr: wr.RemoteAddr, Len: uint32(n), LKey: wr.RKey}, need)
	return remote, ok && l.Rights&need != 0 && (wr.Op != ib.OpWriteImm || to.takeRecv())
}

func (l *Grant) completeRecv(wr *ib.SendWR, n int) {
	wc := l.Recv
	if wc.Len = uint32(n); wr.Op != ib.OpSend {
		wc.Flags, wc.Imm = ib.WCWithImm, wr.Imm
	}
	if wr.Op == ib.OpWriteImm {
		wc.Op = ib.WCRecvWriteImm
	}
	l.To.completeRecv(&wc, wr.Flags&ib.SendSolicited != 0)
}

func (a *Adapter) plainSGEs(pd PD, sges []ib.SGE, need ib.Access) ([]byte, bool) {
	if len(sges) == 0 {
		return nil, true
	}
	return a.plain(pd, sges[0], need)
}

// plain returns the bytes of an access that is allowed, to a region in this process.
func (a *Adapter) plain(pd PD, s ib.SGE, need ib.Access) ([]byte, bool) {
	w := a.keys[SlotOf(s.LKey)]
	if w == nil || w.key != s.LKey || w.mw != nil || w.PD != pd || w.Access&need != need {
		return nil, s.Len == 0
	}
	buffer, local := w.Space.(*mem.Buffer)
	offset := uint64(s.Addr - w.IOVA)
	if !local || s.Addr < w.IOVA || offset > w.Len || uint64(s.Len) > w.Len-offset {
		return nil, false
	}
	return buffer.B[w.Addr+ib.Addr(offset):][:s.Len], true
}

// add counts what a message's packets would have added to the PSNs and the ports' counters.
func (r *GrantReport) add(l *Grant, op ib.WROpcode, n int) {
	const reth, aeth, imm = 16, 4, 4
	packets := l.MTU.Packets(n)
	out, outBytes := packets, wire.Padded(n)+[...]int{ib.OpWrite: reth, ib.OpWriteImm: reth + imm, ib.OpSendImm: imm, ib.OpRead: reth}[op]
	var back, backBytes int
	if op == ib.OpRead {
		out, outBytes, back, backBytes = 1, reth, packets, wire.Padded(n)+min(packets, 2)*aeth
	} else if l.From.typ == ib.RC {
		back = (packets-1)/BurstPackets + 1
		backBytes = back * aeth
	}
	r.Messages, r.PSNs = r.Messages+1, (r.PSNs+packets)&int(ib.MaxPSN)
	r.Out.Packets, r.Out.Words = r.Out.Packets+uint64(out), r.Out.Words+uint64(out*l.OutOverhead+outBytes)/4
	r.Back.Packets, r.Back.Words = r.Back.Packets+uint64(back), r.Back.Words+uint64(back*l.BackOverhead+backBytes)/4
}
