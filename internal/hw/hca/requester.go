package hca

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	// BurstPackets is the length of the longest burst. Each burst of requests
	// asks for an ACK.
	BurstPackets = 256
	// sendWindow is how many packets may be unacknowledged before an RC
	// requester waits. It bounds what a slow link has to hold.
	sendWindow = 4 * BurstPackets
)

// extendedPSN is a PSN that does not wrap.
type extendedPSN uint64

func (s extendedPSN) psn() ib.PSN { return ib.PSN(s) & ib.MaxPSN }

// wqe is a send request that has been started.
type wqe struct {
	ib.SendWR
	length     int
	first, end extendedPSN // its PSNs
	executed   bool        // it is among the requester's executedRequests
	done       bool        // its outcome is known
	status     ib.WCStatus
	inline     mem.Buffer
}

// requester is the sending half of a QP. Always acked <= sent <= end.
type requester struct {
	lastPacketFate  string      // on the last packet, by whoever dropped or refused it
	started         ring[wqe]   // mirrors the head of the send queue
	cursor          int         // no request before this one has packets left to send
	acked           extendedPSN // the oldest packet not acknowledged
	sent            extendedPSN // the next packet to send
	end             extendedPSN // the first PSN of the next request
	readsAndAtomics int         // the reads and atomics among started that are not done

	retries, rnrRetries uint8 // used since the last progress
	rnrWait             bool
	resending           bool // a gap has been answered, and no progress seen since
	halted              bool // a request has failed, so no later one starts
	draining            bool

	stalls      *stalls // nil until a request has had to wait
	flushLogged bool

	// These are for leases.
	paused          bool
	executed        *executedRequests
	usesAtomics     bool
	lastDestination ib.Destination // of the last datagrams
	sameDestination int            // how many those were

	wc ib.WC // saves allocating
}

func (r *requester) startAt(s extendedPSN) { r.acked, r.sent, r.end = s, s, s }

// runSends sends what was on the queue when it was called, as far as it can.
func (qp *QP) runSends() {
	r := &qp.req
	posted, err := qp.Sends.Len()
	if err == nil && posted < r.started.count {
		err = errors.New("its producer index went back")
	}
	if err != nil {
		qp.fatal("the send queue is corrupt: " + err.Error())
		return
	}
	fresh := posted - r.started.count
	qp.running = true
	for qp.maySend() {
		w := r.unsent()
		if w == nil && fresh == 0 {
			break
		}
		if qp.mustYield(w) {
			qp.yield()
			break
		}
		if w == nil {
			if !qp.startNext() {
				break
			}
			fresh--
		} else {
			qp.transmit(w)
		}
		qp.retire()
	}
	qp.running = false
	qp.afterSending()
}

func (qp *QP) sending() bool { return qp.attr.State == ib.StateRTS || qp.attr.State == ib.StateSQD }

func (qp *QP) maySend() bool {
	r := &qp.req
	return qp.sending() && !r.rnrWait && !r.paused && r.sent-r.acked < sendWindow
}

func (qp *QP) afterSending() {
	r := &qp.req
	if !qp.sending() {
		return
	}
	if r.acked < r.sent {
		r.awaitAnswer()
		if wait := qp.attr.Timeout.Duration(); wait > 0 && !qp.timer.Running() {
			qp.timer.Start(wait)
		}
	}
	if r.paused {
		r.hold(heldByPause)
	}
	if r.draining && r.started.count == 0 {
		r.draining = false
		if qp.attr.NotifyDrained {
			qp.config.OnEvent.Raise(ib.EventSQDrained)
		}
	}
}

// unsent returns the started request that has the next packet to send, or nil.
func (r *requester) unsent() *wqe {
	for ; r.cursor < r.started.count; r.cursor++ {
		switch w := r.started.at(r.cursor); {
		case w.status != ib.WCSuccess:
			return nil
		case r.sent < w.end:
			return w
		}
	}
	return nil
}

// startNext takes up the next request, unless it has to wait.
func (qp *QP) startNext() bool {
	r := &qp.req
	if r.halted {
		return false
	}
	if qp.attr.State == ib.StateSQD {
		r.hold(heldInSQD)
		return false
	}
	w := r.started.spare()
	qp.Sends.Read(r.started.count, &w.SendWR)
	kind := factsOf(w.Op).kind
	switch {
	case r.readsAndAtomics == 0:
	case w.Flags&ib.SendFence != 0:
		r.hold(heldByFence)
		return false
	case kind == readOrAtomicOp && r.readsAndAtomics >= int(qp.attr.RdAtomic):
		r.hold(heldByReadLimit)
		return false
	}
	r.started.count++
	w.first, w.end, w.length, w.done, w.status = r.end, r.end, 0, false, ib.WCSuccess
	w.executed = r.executed.startRequest()
	r.usesAtomics = r.usesAtomics || w.Op.IsAtomic()
	length, status, err := qp.checkSend(&w.SendWR)
	w.length = length
	switch {
	case err != nil:
		qp.failSend(w, status, err)
	case kind == localOp:
		qp.runLocal(w)
	default:
		r.end += extendedPSN(qp.mtu().Packets(w.length))
		w.end = r.end
		if w.executed {
			r.executed.psns += int(w.end - w.first)
		}
		if kind == readOrAtomicOp {
			r.readsAndAtomics++
		}
	}
	return true
}

// mtu returns the largest payload of the QP's packets.
func (qp *QP) mtu() ib.MTU {
	if qp.transport == wire.UD {
		return qp.port().Settings().MTU
	}
	return qp.attr.MTU
}

// isInline reports whether the request holds its own data.
func isInline(wr *ib.SendWR) bool {
	return wr.Op == ib.OpAtomicWrite || wr.Flags&ib.SendInline != 0
}

// checkSend checks a request against its QP. It returns the length of the message, or the status
// that the request fails with and why. Keys are checked later, when the bytes are needed.
func (qp *QP) checkSend(wr *ib.SendWR) (length int, status ib.WCStatus, err error) {
	if hook := qp.adapter.sendFault; hook != nil {
		if status := hook(qp); status != ib.WCSuccess {
			return 0, status, errInjected
		}
	}
	if err := qp.checkOpcode(wr); err != nil {
		return 0, ib.WCLocalQPOpErr, err
	}
	kind := factsOf(wr.Op).kind
	if kind == localOp {
		return 0, ib.WCSuccess, nil
	}
	total := ib.TotalLength(wr.SGEs)
	if isInline(wr) {
		total = uint64(len(wr.Inline))
	}
	switch {
	case kind == readOrAtomicOp && wr.Op != ib.OpRead && total != atomicSize:
		return 0, ib.WCLocalLengthErr,
			fmt.Errorf("its length is %d, and an atomic's must be %d", total, atomicSize)
	case total > MaxMessage:
		return 0, ib.WCLocalLengthErr,
			fmt.Errorf("%d bytes exceed the longest message, %d", total, MaxMessage)
	case qp.transport == wire.UD:
		status, err = qp.checkDatagram(&wr.To, int(total))
	}
	return int(total), status, err
}

// checkOpcode checks that the request is well formed, and that the QP can do what it asks.
func (qp *QP) checkOpcode(wr *ib.SendWR) error {
	switch {
	case wr.Malformed != nil:
		return wr.Malformed
	case !factsOf(wr.Op).supportedBy(qp.transport):
		return fmt.Errorf("a %v QP cannot do that", qp.transport)
	case storesResult(wr.Op) && isInline(wr):
		return errors.New("it cannot be inline, since its result is stored in its SGEs")
	case factsOf(wr.Op).kind == readOrAtomicOp && qp.attr.RdAtomic == 0:
		return errors.New("the QP's max_rd_atomic is 0, which allows no reads or atomics")
	}
	return nil
}

func (qp *QP) runLocal(w *wqe) {
	var err error
	if w.Op == ib.OpBind {
		err = qp.bind(&w.Bind, w.RKey)
	} else {
		err = qp.invalidate(w.RKey, false)
	}
	if w.done = true; err != nil {
		qp.failSend(w, ib.WCBindErr, err)
	}
}

// source returns the bytes that a request sends.
func (qp *QP) source(w *wqe) (mem.View, error) {
	a := qp.adapter
	if !isInline(&w.SendWR) {
		return a.localView(&a.gather, qp.pd, w.SGEs, 0)
	}
	w.inline.B = w.Inline
	return a.gather.Set(mem.Span{Space: &w.inline, Len: w.length}), nil
}

// transmit sends the next burst of a request. The keys of its payload are checked each time,
// since a region may have gone since the last.
func (qp *QP) transmit(w *wqe) {
	r, a, mtu := &qp.req, qp.adapter, qp.mtu()
	facts := factsOf(w.Op)
	offset := int(r.sent-w.first) * mtu.Bytes()

	p := &a.request
	*p = fabric.Packet{MTU: mtu}
	qp.initHeaders(&p.Headers)
	p.Op, p.PSN, p.AckRequest = facts.wire, r.sent.psn(), qp.typ == ib.RC
	p.Addr, p.RKey, p.DMALength, p.Imm = w.RemoteAddr+ib.Addr(offset), w.RKey, uint32(w.length-offset), w.Imm

	var err error
	if storesResult(w.Op) {
		// As on hardware, its SGEs are checked only when the response is stored.
		p.SwapAdd, p.Compare = w.Swap, w.CompareAdd
		if w.Op == ib.OpFetchAdd {
			p.SwapAdd, p.Compare = w.CompareAdd, 0
		}
		r.sent = w.end
		a.timeSlice.charge(w.length - offset)
	} else if p.Payload, err = qp.source(w); err == nil {
		n := min(w.length-offset, BurstPackets*mtu.Bytes())
		p.Payload = p.Payload.Slice(offset, n)
		a.timeSlice.charge(n)
		r.sent += extendedPSN(p.Count())
		p.Op = p.Op.Part(offset == 0, r.sent == w.end)
		p.Solicited = w.Flags&ib.SendSolicited != 0 && r.sent == w.end && w.Op != ib.OpWrite
	}
	if err == nil {
		if qp.transport == wire.UD {
			qp.sendDatagram(w, p)
		} else {
			r.lastPacketFate = ""
			qp.port().Send(p)
			r.lastPacketFate = cmp.Or(p.DropReason, r.lastPacketFate)
		}
		err = p.Payload.ReadErr()
	}
	if err != nil {
		qp.failSend(w, ib.WCLocalProtectionErr, err)
	} else if qp.typ != ib.RC {
		r.acked, w.done = r.sent, r.sent == w.end
	}
}

// failSend records a request's error, which is reported once all before it are.
func (qp *QP) failSend(w *wqe, status ib.WCStatus, why error) {
	if remark := qp.req.lastPacketFate; remark != "" && status >= ib.WCRemoteInvalidErr && status <= ib.WCRetryExceededErr {
		why = fmt.Errorf("%w: %s", why, remark)
	}
	misuse := status < ib.WCRetryExceededErr && !errors.Is(why, errInjected) && !qp.config.Own
	qp.adapter.net.Causes.Logf(misuse, "%v on %v failed with %v: %v", w.Op, qp, status, why)
	w.done, w.status, qp.req.halted, qp.failure = true, status, true, cmp.Or(qp.failure, why)
}

// retire completes the requests that are done, in order.
func (qp *QP) retire() {
	r := &qp.req
	for r.started.count > 0 && r.started.at(0).done && qp.sending() {
		status := r.started.at(0).status
		qp.completeSend(status)
		switch {
		case status == ib.WCSuccess:
		case qp.typ == ib.RC:
			qp.enterError()
		case qp.attr.State != ib.StateError:
			qp.attr.State = ib.StateSQE
			qp.Doorbell()
		}
	}
}

// completeSend removes the oldest started request and reports it.
func (qp *QP) completeSend(status ib.WCStatus) {
	r := &qp.req
	w := r.started.at(0)
	r.started.Pop()
	r.cursor = max(0, r.cursor-1)
	qp.Sends.Pop()
	qp.reportSend(&w.SendWR, w.length, status)
}

// reportSend adds a send request's completion to the CQ, if the request is signalled or has failed.
func (qp *QP) reportSend(wr *ib.SendWR, length int, status ib.WCStatus) {
	signalled := qp.config.SignalAll || wr.Flags&ib.SendSignaled != 0
	if status == ib.WCSuccess && !signalled {
		return
	}
	wc := &qp.req.wc
	*wc = ib.WC{ID: wr.ID, Status: status, Op: factsOf(wr.Op).completion, Len: uint32(length)}
	qp.complete(qp.config.SendCQ, wc, false)
}

func (qp *QP) flushSends() {
	r := &qp.req
	for n, _ := qp.Sends.Len(); n > 0; n-- {
		if r.started.count == 0 {
			qp.noteLateSend()
			w := r.started.spare()
			qp.Sends.Read(0, &w.SendWR)
			w.length, r.started.count = 0, 1
		}
		qp.completeSend(ib.WCFlushErr)
	}
	r.started.count = 0
	r.executed.setUnstarted(0)
	end := r.end
	*r = requester{started: r.started, executed: r.executed, flushLogged: r.flushLogged}
	r.startAt(end)
}
