package hca

// This file is the direct path for a user in this process, such as the Go library's embedded
// fabric. It has no rules of its own. It calls the checks that the requester and the responder
// make, and then copies the bytes where they would have built and sent packets.

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// localGrantee is the Grantee of a QP whose user is in this process. It runs under the Loop, so
// revocation never finds it in the middle of a request.
type localGrantee struct {
	grant  Grant
	report GrantReport
	// request and response are the headers that the connection's packets would have.
	request, response wire.Headers
}

// Revoke implements Grantee.
func (l *localGrantee) Revoke() GrantReport {
	report := l.report
	l.report = GrantReport{}
	return report
}

// Traffic implements Grantee.
func (l *localGrantee) Traffic() (out, back fabric.Traffic) { return l.report.Out, l.report.Back }

// Requests implements Grantee.
func (l *localGrantee) Requests() RDMARequests { return l.report.Requests }

// TryDirect carries out a send, an RDMA write or an RDMA read under a grant, at once and without
// packets, if it has at most one SGE on each side and passes every check. Otherwise it reports
// false, and the caller must post the request, so that the transport runs it or reports its error.
//
// It never yields the Loop, so the caller must keep the lengths of a run of requests within
// SliceBytes.
func (qp *QP) TryDirect(wr *ib.SendWR) bool {
	if !qp.mayBypassQueue(wr) || !qp.acquireLocalGrant() {
		return false
	}
	if _, _, err := qp.checkSend(wr); err != nil {
		return false
	}
	local, ok := qp.requesterBytes(wr)
	if !ok {
		return false
	}
	l, peer := qp.local, qp.outbound.To
	remote, ok := peer.responderBytes(wr, len(local))
	if !ok {
		return false
	}
	if wr.Op == ib.OpRead {
		copy(local, remote)
	} else {
		copy(remote, local)
	}

	l.request.Op = factsOf(wr.Op).wire
	l.count(len(local))
	if consumesRecv(l.request.Op) {
		l.request.Imm = wr.Imm
		l.request.Solicited = wr.Flags&ib.SendSolicited != 0
		peer.completeMessage(&l.request, len(local))
	}
	qp.reportSend(wr, len(local), ib.WCSuccess)
	return true
}

// mayBypassQueue reports whether the request is of a kind that this path handles, the send queue
// would take it, and no earlier request is waiting there.
func (qp *QP) mayBypassQueue(wr *ib.SendWR) bool {
	if qp.transport == wire.UD || wr.Op > ib.OpRead || len(wr.SGEs) > 1 {
		return false
	}
	queue, isLocal := qp.Sends.(*LocalSends)
	return isLocal && queue.count == 0 && queue.limit > 0 && queue.fits(wr)
}

// acquireLocalGrant reports whether the QP's own grantee has the grant, and gets it one if it can.
func (qp *QP) acquireLocalGrant() bool {
	if qp.local == nil {
		qp.local = new(localGrantee)
	}
	l := qp.local
	if qp.outbound != nil {
		return qp.outbound == &l.grant
	}
	if !qp.prepareGrant(&l.grant) {
		return false
	}
	qp.initHeaders(&l.request)
	l.grant.To.initHeaders(&l.response)
	l.grant.Accept(l)
	return true
}

// requesterBytes returns the bytes that a request sends, or that a read fills.
func (qp *QP) requesterBytes(wr *ib.SendWR) (b []byte, ok bool) {
	switch {
	case isInline(wr):
		return wr.Inline, true
	case storesResult(wr.Op):
		return qp.adapter.sgeBytes(qp.pd, wr.SGEs, ib.AccessLocalWrite)
	default:
		return qp.adapter.sgeBytes(qp.pd, wr.SGEs, 0)
	}
}

// responderBytes returns the bytes of this QP that its peer's request fills or reads. If the
// request needs a receive, that becomes the current one.
func (qp *QP) responderBytes(wr *ib.SendWR, length int) (b []byte, ok bool) {
	switch wr.Op {
	case ib.OpWrite:
		return qp.rdmaBytes(wr, length, ib.AccessRemoteWrite)
	case ib.OpWriteImm:
		b, ok = qp.rdmaBytes(wr, length, ib.AccessRemoteWrite)
		return b, ok && qp.canCompleteRecv()
	case ib.OpRead:
		if qp.checkResponderResources() != nil {
			return nil, false
		}
		return qp.rdmaBytes(wr, length, ib.AccessRemoteRead)
	default:
		if !qp.canCompleteRecv() || qp.checkRecv(length) != nil {
			return nil, false
		}
		return qp.adapter.sgeBytes(qp.recvPD(), qp.resp.recv.SGEs, ib.AccessLocalWrite)
	}
}

// canCompleteRecv takes a receive request, unless its completion would overrun the CQ. An overrun
// is left to the transport, since it also keeps the message from being acknowledged.
func (qp *QP) canCompleteRecv() bool { return qp.config.RecvCQ.hasRoom() && qp.takeRecv() }

// sgeBytes returns the bytes that a list of at most one SGE names, if the access is allowed and
// they are in this process.
func (a *Adapter) sgeBytes(pd PD, sges []ib.SGE, need ib.Access) (b []byte, ok bool) {
	if len(sges) != 1 {
		return nil, len(sges) == 0
	}
	return bytesOf(a.localSpan(pd, sges[0], need))
}

// rdmaBytes returns the bytes that an RDMA request names, if the access is allowed and they are in
// this process.
func (qp *QP) rdmaBytes(wr *ib.SendWR, length int, need ib.Access) (b []byte, ok bool) {
	if qp.checkAccessFlag(need) != nil {
		return nil, false
	}
	return bytesOf(qp.remoteSpan(wr.RKey, wr.RemoteAddr, length, need))
}

func bytesOf(span mem.Span, err error) (b []byte, ok bool) {
	if err != nil {
		return nil, false
	}
	return span.Bytes()
}

// count adds to the report the PSNs and the packets that the transport would have used for a
// message whose operation is in l.request.
func (l *localGrantee) count(length int) {
	r, mtu := &l.report, l.grant.MTU
	packets := mtu.Packets(length)
	r.Messages++
	r.PSNs = (r.PSNs + packets) & int(ib.MaxPSN)
	if l.request.Op == wire.ReadRequest {
		r.Requests.Reads++
		l.response.Op = wire.ReadResponseOnly
		r.Out = r.Out.Plus(fabric.TrafficOf(&l.request, mtu, 0))
		r.Back = r.Back.Plus(fabric.TrafficOf(&l.response, mtu, length))
		return
	}
	if l.request.Op.Traits().Has(wire.IsWrite) {
		r.Requests.Writes++
	}
	r.Out = r.Out.Plus(fabric.TrafficOf(&l.request, mtu, length))
	if l.request.Transport != wire.RC {
		return
	}
	l.response.Op = wire.Acknowledge
	for sent := 0; sent < packets; sent += BurstPackets { // each burst gets one ACK
		r.Back = r.Back.Plus(fabric.TrafficOf(&l.response, mtu, 0))
	}
}
