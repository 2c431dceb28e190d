package hca

// This file is the requester, which turns send work requests into packets. completer.go has what
// happens when the responses come.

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

// extendedPSN is a packet sequence number that does not wrap, so that two can be compared
// directly.
type extendedPSN uint64

func (s extendedPSN) psn() ib.PSN { return ib.PSN(s) & ib.MaxPSN }

// wqe is a work queue element: a send request that has been started, and its progress.
type wqe struct {
	ib.SendWR
	length     int
	first, end extendedPSN // its PSNs are [first, end); a read has one for each packet of its response
	executed   bool        // it is among the requester's executedRequests
	done       bool        // its outcome is known
	status     ib.WCStatus
	inline     mem.Buffer // Inline, as an address space
}

// requester is the sending half of a QP. Three PSNs, always in this order, divide its packets:
//
//	acknowledged | sent, not acknowledged | started, not sent | not started
//	           acked                     sent                end
//
// A retry moves sent back to acked (go-back-N).
type requester struct {
	acked extendedPSN // the oldest packet that is not acknowledged
	sent  extendedPSN // the next packet to send
	end   extendedPSN // the first PSN of the next request to start

	started         ring[wqe] // the requests at the head of the send queue that have been started
	cursor          int       // no request before this one in started has packets left to send
	readsAndAtomics int       // those among started that are not done; max_rd_atomic limits them

	window    *window       // nil unless the peer is outside the fabric
	charged   int           // its part of what is in flight there
	pieceEnds []extendedPSN // of the responses that it has asked for from there

	retries, rnrRetries uint8 // used since the last progress
	rnrWait             bool  // it is waiting out an RNR NAK's timer
	resending           bool  // it has gone back, and has seen no progress since
	halted              bool  // a request has failed, so no later one starts
	draining            bool  // it is in SQD, and started requests are not done

	// These are for causes.
	lastPacketFate string  // who dropped or refused the last packet and why, if that is known
	stalls         *stalls // nil until a request has had to wait
	flushLogged    bool

	// These are for grants.
	paused          bool // it sends nothing until Resume, or the end of a pending revocation
	executed        *executedRequests
	usesAtomics     bool           // it has started one, so a grant should include them
	lastDestination ib.Destination // of the last datagram
	sameDestination int            // how many datagrams in a row have gone there

	wc ib.WC // saves allocating
}

func (r *requester) startAt(s extendedPSN) { r.acked, r.sent, r.end = s, s, s }

// runSends starts and transmits the requests that were on the send queue when it was called. It
// stops early if the QP has to wait or to yield; a response, a timer or the Loop then rings the
// doorbell.
func (qp *QP) runSends() {
	r := &qp.req
	posted, err := qp.startable()
	if err == nil && posted < r.started.count {
		err = errors.New("its producer index went back")
	}
	if err != nil {
		qp.fatal("the send queue is corrupt: " + err.Error())
		return
	}
	unstarted := posted - r.started.count
	qp.running = true
	for qp.maySend() {
		w := r.unsent()
		if w == nil && unstarted == 0 {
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
			unstarted--
		} else if packets := qp.nextBurst(w); packets > 0 {
			qp.transmit(w, packets)
		} else {
			break
		}
		qp.retire()
	}
	qp.running = false
	qp.afterSending()
}

// startable returns how many requests at the head of the send queue have been started, or may be.
func (qp *QP) startable() (int, error) {
	if qp.sanitized != nil {
		return qp.sanitized.released, nil
	}
	return qp.sends.Len()
}

// sending reports whether the QP is in a state in which started requests go on.
func (qp *QP) sending() bool { return qp.attr.State == ib.StateRTS || qp.attr.State == ib.StateSQD }

// maySend reports whether the next packet may go now.
func (qp *QP) maySend() bool {
	r := &qp.req
	return qp.sending() && !r.rnrWait && !r.paused && r.sent-r.acked < sendWindow
}

// afterSending starts the ACK timer if packets are unacknowledged, and notices a drained send
// queue.
func (qp *QP) afterSending() {
	r := &qp.req
	if !qp.sending() {
		return
	}
	qp.chargeWindow(int(r.sent - r.acked))
	if r.acked < r.sent {
		r.awaitAnswer()
		wait := qp.attr.Timeout.Duration() // 0 means for ever
		if wait > 0 && !qp.timer.Running() {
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

// startNext starts the next request of the send queue, and reports false if that has to wait.
// Starting checks the request and gives it its PSNs, but sends nothing.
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
	qp.sends.Read(r.started.count, &w.SendWR)
	kind := factsOf(w.Op).kind
	if r.readsAndAtomics > 0 {
		if w.Flags&ib.SendFence != 0 {
			r.hold(heldByFence)
			return false
		}
		if kind == readOrAtomicOp && r.readsAndAtomics >= int(qp.attr.RdAtomic) {
			r.hold(heldByReadLimit)
			return false
		}
	}

	r.started.count++
	r.usesAtomics = r.usesAtomics || w.Op.IsAtomic()
	length, status, err := qp.checkSend(&w.SendWR)
	w.length = length
	w.first, w.end = r.end, r.end
	w.executed = r.executed.startRequest()
	w.done = false
	w.status = ib.WCSuccess
	switch {
	case err != nil:
		qp.failSend(w, status, err)
	case kind == localOp:
		qp.runLocal(w)
	default:
		r.assignPSNs(w, qp.mtu().Packets(length))
		if kind == readOrAtomicOp {
			r.readsAndAtomics++
		}
	}
	return true
}

// assignPSNs gives the newest started request the next PSNs.
func (r *requester) assignPSNs(w *wqe, psns int) {
	r.end += extendedPSN(psns)
	w.end = r.end
	if w.executed {
		r.executed.psns += psns
	}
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
	isAtomic := kind == readOrAtomicOp && wr.Op != ib.OpRead
	if isAtomic {
		if err := qp.adapter.checkAtomics(); err != nil {
			return 0, ib.WCLocalQPOpErr, err
		}
	}
	total := ib.TotalLength(wr.SGEs)
	if isInline(wr) {
		total = uint64(len(wr.Inline))
	}
	switch {
	case isAtomic && total != atomicSize:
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

// runLocal carries out a request that sends nothing: a bind or a local invalidate.
func (qp *QP) runLocal(w *wqe) {
	var err error
	if w.Op == ib.OpBind {
		err = qp.bind(&w.Bind, w.RKey)
	} else {
		err = qp.invalidate(w.RKey, false)
	}
	w.done = true
	if err != nil {
		qp.failSend(w, ib.WCBindErr, err)
	}
}

// source returns the bytes that a request sends, after checking its lkeys.
func (qp *QP) source(w *wqe) (mem.View, error) {
	a := qp.adapter
	if !isInline(&w.SendWR) {
		return a.localView(&a.gather, qp.pd, w.SGEs, 0)
	}
	w.inline.B = w.Inline
	return a.gather.Set(mem.Span{Space: &w.inline, Len: w.length}), nil
}

// transmit sends the next packets of a request, as one burst. An RC responder's answer may have been
// handled by the time that it returns.
func (qp *QP) transmit(w *wqe, packets int) {
	r := &qp.req
	offset := int(r.sent-w.first) * qp.mtu().Bytes()
	if qp.sanitized != nil {
		qp.inspectSend(qp.sanitized.at(r.cursor))
	}
	p := qp.newRequest(w, offset)
	if storesResult(w.Op) {
		// One packet asks for all of them, and uses up the PSNs of its response. As on
		// hardware, the SGEs are checked only when that response is stored.
		setAtomicOperands(&p.Headers, &w.SendWR)
		r.sent += extendedPSN(packets)
		p.DMALength = uint32(min(w.length-offset, packets*p.MTU.Bytes()))
		qp.adapter.timeSlice.charge(int(p.DMALength))
	} else if err := qp.loadBurst(p, w, offset, packets); err != nil {
		qp.failSend(w, ib.WCLocalProtectionErr, err)
		return
	}

	if qp.transport == wire.UD {
		qp.sendDatagram(w, p)
	} else {
		r.lastPacketFate = "" // a NAK may set it during Send
		qp.port().Send(p)
		r.lastPacketFate = cmp.Or(p.DropReason, r.lastPacketFate)
	}
	if err := p.Payload.ReadErr(); err != nil {
		qp.failSend(w, ib.WCLocalProtectionErr, err)
		return
	}
	if qp.typ != ib.RC { // the unreliable transports wait for no ACK
		r.acked = r.sent
		w.done = r.sent == w.end
	}
}

// newRequest returns the adapter's request packet, with the headers for the part of a request that
// starts at offset. The operation decides which of the extended headers count.
func (qp *QP) newRequest(w *wqe, offset int) *fabric.Packet {
	p := &qp.adapter.request
	*p = fabric.Packet{MTU: qp.mtu()}
	qp.initHeaders(&p.Headers)
	p.Op = factsOf(w.Op).wire
	p.PSN = qp.req.sent.psn()
	p.AckRequest = qp.typ == ib.RC
	p.Addr = w.RemoteAddr + ib.Addr(offset)
	p.RKey = w.RKey
	p.DMALength = uint32(w.length - offset)
	p.Imm = w.Imm
	return p
}

// setAtomicOperands fills in the AtomicETH. A work request keeps the addend with the value to
// compare, and the header keeps it with the value to swap.
func setAtomicOperands(h *wire.Headers, wr *ib.SendWR) {
	if wr.Op == ib.OpFetchAdd {
		h.SwapAdd = wr.CompareAdd
		return
	}
	h.SwapAdd = wr.Swap
	h.Compare = wr.CompareAdd
}

// loadBurst gives the packet some packets' worth of the request's bytes, and counts
// those as sent. The lkeys are checked for each burst, since a region may have gone since the last.
func (qp *QP) loadBurst(p *fabric.Packet, w *wqe, offset, packets int) error {
	source, err := qp.source(w)
	if err != nil {
		return err
	}
	r := &qp.req
	n := min(w.length-offset, packets*p.MTU.Bytes())
	p.Payload = source.Slice(offset, n)
	qp.adapter.timeSlice.charge(n)
	r.sent += extendedPSN(p.Count())
	isLast := r.sent == w.end
	p.Op = p.Op.Part(offset == 0, isLast)
	p.Solicited = isLast && w.Flags&ib.SendSolicited != 0 && w.Op != ib.OpWrite
	return nil
}
