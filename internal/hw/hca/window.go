package hca

// This file limits what RC requesters have in flight on a real network. That has no link-level flow control, and a
// receiver's socket drops what does not fit. The QPs of a port share one window, which starts at what a socket of
// Linux's default size holds, grows with acknowledgements up to the size of the port's own, and halves on a loss.

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
)

const (
	// defaultSocketBuffer is the largest receive buffer that Linux allows by default.
	defaultSocketBuffer = 416 << 10
	// outsideBurstBytes is the most that goes between two requests for an ACK, and that one read request asks for.
	outsideBurstBytes = 64 << 10
	// leastBurst is how many packets a QP that has none in flight may send, however full the window is. No QP
	// waits for another, then, whose peer may never answer.
	leastBurst = 2
)

// window is what the QPs of one port may have unacknowledged, in the bytes that it takes in a receiver's socket.
type window struct {
	size, largest int
	inFlight      int
	senders       int // the QPs that have a part of inFlight
}

// usable returns the part of a socket's buffer that is sure to be there. Linux frees the rest in one piece, later.
func usable(buffer int) int { return buffer / 4 * 3 }

// packetCost returns what Linux charges a socket for a packet, whose memory it rounds up to a power of two.
func packetCost(mtu ib.MTU) int { return 2*mtu.Bytes() + 256 }

// chooseWindow gives an RC QP its port's window if its peer is outside the fabric. Its send queue must be idle.
func (qp *QP) chooseWindow() {
	port := qp.port()
	if qp.typ != ib.RC || !port.IsOutside(qp.attr.Path.DGID) {
		return
	}
	a := qp.adapter
	if a.windows == nil {
		a.windows = map[ib.PortNum]*window{}
	}
	if a.windows[port.Num] == nil {
		largest := usable(port.Uplink.ReceiveBuffer())
		a.windows[port.Num] = &window{size: min(largest, usable(defaultSocketBuffer)), largest: largest}
	}
	qp.req.window = a.windows[port.Num]
}

// chargeWindow sets the QP's part of its window, if it has one, to some packets.
func (qp *QP) chargeWindow(packets int) {
	r := &qp.req
	if r.window == nil {
		return
	}
	charge := packets * packetCost(qp.attr.MTU)
	r.window.inFlight += charge - r.charged
	r.window.senders += min(charge, 1) - min(r.charged, 1)
	r.charged = charge
}

// widen makes the window grow after some packets have been acknowledged, if it is what holds the senders back.
func (w *window) widen(packets int, mtu ib.MTU) {
	const slowness = 64
	if w != nil && 2*w.inFlight >= w.size {
		w.size = min(w.largest, w.size+packets*packetCost(mtu)/slowness)
	}
}

// narrow makes the window shrink after a loss.
func (w *window) narrow() {
	if w != nil {
		w.size = max(w.size/2, min(w.largest, outsideBurstBytes))
	}
}

// nextBurst returns how many of a request's packets the QP is to send, or to ask for, in one go. It returns 0 if
// they have to wait for an acknowledgement.
func (qp *QP) nextBurst(w *wqe) int {
	r := &qp.req
	left := int(w.end - r.sent)
	switch {
	case r.window == nil && storesResult(w.Op):
		return left
	case r.window == nil:
		return min(left, BurstPackets)
	}

	own := int(r.sent - r.acked)
	qp.chargeWindow(own)
	cost := packetCost(qp.attr.MTU)
	share := r.window.size / max(1, r.window.senders) / cost
	room := min(share-own, (r.window.size-r.window.inFlight)/cost)
	// Half of its share lets a QP send one burst while the ACK of another is on its way.
	burst := min(left, max(leastBurst, share/2), outsideBurstBytes/qp.attr.MTU.Bytes())
	if own == 0 {
		burst = min(burst, max(room, leastBurst))
	} else if burst > room {
		return 0
	}
	if factsOf(w.Op).kind == readOrAtomicOp {
		return qp.nextPiece(burst)
	}
	return burst
}

// nextPiece is nextBurst for a read or an atomic, given how many packets the window has room for.
//
// Nothing but the size of a request limits its response, so a read is asked for in pieces, each of which counts
// against max_rd_atomic. A repeated request keeps its end, since responders check that it lies within the first.
func (qp *QP) nextPiece(packets int) int {
	r := &qp.req
	answered, _ := slices.BinarySearch(r.pieceEnds, r.acked+1)
	r.pieceEnds = slices.Delete(r.pieceEnds, 0, answered)
	inFlight, _ := slices.BinarySearch(r.pieceEnds, r.sent+1)
	if inFlight >= int(qp.attr.RdAtomic) {
		return 0
	}
	if inFlight == len(r.pieceEnds) {
		r.pieceEnds = append(r.pieceEnds, r.sent+extendedPSN(packets))
	}
	return int(r.pieceEnds[inFlight] - r.sent)
}

// endOfResponse returns the end of the response that is due next for a read or an atomic, the oldest request.
func (r *requester) endOfResponse(w *wqe) extendedPSN {
	if i, _ := slices.BinarySearch(r.pieceEnds, r.acked+1); i < len(r.pieceEnds) {
		return min(w.end, r.pieceEnds[i])
	}
	return w.end
}
