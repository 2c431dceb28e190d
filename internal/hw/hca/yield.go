package hca

// This file cuts long transfers into time slices, so that others get the Loop in between. A slice
// is measured in bytes, which keeps runs in simulated time repeatable.

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
)

const (
	// SliceBytes is how much an adapter sends before it yields the Loop. It takes a millisecond
	// or two to copy, which is long enough to hide the cost of handing the Loop over.
	SliceBytes = 8 << 20
	// minRequestCost is what a request counts as however short it is, so that a deep queue of small
	// ones yields too.
	minRequestCost = 2 << 10
)

// timeSlice measures how much an adapter's send queues have sent in one run. The run ends once no
// doorbell is pending, so many QPs that ring together share one slice.
type timeSlice struct {
	doorbells int // QPs that are scheduled
	spent     int // bytes
}

func (s *timeSlice) charge(bytes int) { s.spent += max(bytes, minRequestCost) }

func (s *timeSlice) doorbellAnswered() {
	s.doorbells--
	if s.doorbells == 0 {
		s.spent = 0
	}
}

// mustYield reports whether the QP has to leave the rest of its send queue for later, given the
// request that it is in the middle of, if any. It finishes one that has less than a slice left,
// since a queue can be granted only between requests. The stack's own QPs never yield: their
// callers count on a datagram having gone when the Loop is released.
func (qp *QP) mustYield(w *wqe) bool {
	if qp.adapter.timeSlice.spent < SliceBytes || qp.config.Internal {
		return false
	}
	return w == nil || int(w.end-qp.req.sent)*qp.mtu().Bytes() > SliceBytes
}

// yield rings the QP's doorbell once others have had the Loop.
func (qp *QP) yield() {
	if qp.yielded {
		return
	}
	qp.yielded = true
	qp.adapter.net.Yield(loop.Func(func() {
		qp.yielded = false
		switch {
		case qp.destroyed(): // there is nothing left to send
		case qp.Continue != nil:
			qp.Continue()
		default:
			qp.Doorbell()
		}
	}))
}

// pausedRead is an RDMA read whose response has yielded.
//
// A response pauses only while at least sendWindow of its packets are left. Its requester sends
// nothing new with so many unacknowledged, so no later request has to be queued behind it.
type pausedRead struct {
	request fabric.Packet
	offset  int  // of the first byte that has not been sent
	isNew   bool // the request was no duplicate
}

// pauseRead has the rest of a response sent later. It takes the place of any that is paused,
// whose requester has gone back or moved on.
func (qp *QP) pauseRead(request *fabric.Packet, offset int, isNew bool) {
	read := &pausedRead{request: fabric.Packet{Headers: request.Headers}, offset: offset, isNew: isNew}
	qp.resp.paused = read
	qp.adapter.net.Yield(loop.Func(func() {
		if qp.resp.paused == read {
			qp.resp.paused = nil
			qp.resumeRead(read)
		}
	}))
}

// resumeRead sends more of a paused response. It checks the key again, since the region may have
// gone meanwhile.
func (qp *QP) resumeRead(read *pausedRead) {
	if qp.attr.State == ib.StateError {
		return
	}
	request := &read.request
	from, f := qp.readSource(request)
	if f == nil {
		f = qp.sendReadResponse(request, from, read.offset, read.isNew)
	} else {
		f.psnOffset = read.offset / qp.attr.MTU.Bytes()
	}
	if f == nil {
		return
	}
	if read.isNew {
		qp.handleFault(request, f)
	} else {
		qp.refuseDuplicate(request, f)
	}
}

// awaitsPausedRead reports whether the QP has had no answer only because its peer has yielded.
// That time is the simulation's and not the fabric's, so it does not count towards a timeout.
func (qp *QP) awaitsPausedRead() bool {
	peer := qp.destination()
	return peer != nil && peer.resp.paused != nil && peer.attr.DestQP == qp.num
}
