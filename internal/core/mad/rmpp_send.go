package mad

// This file is RMPP's sender.

import (
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/wire"
)

// maxACKTimeout is how long a sender waits for an ACK, unless its RetryPolicy is shorter.
const maxACKTimeout = 2 * time.Second

// window is a sender's progress. Segments are numbered from 1.
type window struct {
	segments uint32 // how many the message has
	sent     uint32 // the last that has been sent
	acked    uint32 // the last that has been acknowledged
	last     uint32 // the last that the receiver allows
}

// dataPerSegment returns how much of a message's data fits after the headers of one segment.
func dataPerSegment(m *Message) int { return wire.MADSize - m.headerSize() }

func newWindow(m *Message) window {
	data := len(m.Bytes) - m.headerSize()
	room := dataPerSegment(m)
	segments := max(1, (data+room-1)/room)
	return window{segments: uint32(segments), last: initialWindow}
}

// inTransfer reports whether o has segments that are not acknowledged yet. o may be nil.
func (o *outgoing) inTransfer() bool { return o != nil && o.acked < o.segments }

// sendSegments sends all that the window allows, and waits for an ACK.
func (o *outgoing) sendSegments() error {
	timeout := maxACKTimeout
	if o.policy.Timeout != 0 {
		timeout = min(o.policy.Timeout, maxACKTimeout)
	}
	o.timer.Start(timeout)
	for o.sent < min(o.last, o.segments, o.acked+windowSize) {
		var m wire.MAD
		o.fillSegment(&m, o.sent+1)
		if err := o.post(&m); err != nil {
			return err
		}
		o.sent++
	}
	return nil
}

// fillSegment writes DATA segment number n into a zeroed MAD.
func (o *outgoing) fillSegment(m *wire.MAD, n uint32) {
	headerSize := o.message.headerSize()
	data := o.message.Bytes[headerSize:]
	room := dataPerSegment(o.message)
	copy(m[:], o.message.Bytes[:headerSize])
	copy(m[headerSize:], data[int(n-1)*room:])

	r := wire.RMPP{Type: wire.RMPPData, Segment: n, First: n == 1, Last: n == o.segments}
	padding := o.segments*uint32(room) - uint32(len(data))
	if r.First { // has the length of the whole transfer
		r.Extent = o.segments*payloadSize - padding
	} else if r.Last { // has its own length
		r.Extent = payloadSize - padding
	}
	m.SetRMPP(r)
}

// abort fails a transfer that either side has stopped or aborted.
func (o *outgoing) abort(why wire.RMPPStatus) {
	o.fail(cause.Refuse(opSend, syscall.ECONNABORTED, "the transfer of %s to %s was aborted: %s",
		o.message.MAD().Describe(), o.message.PeerName(), why.Describe()))
}

// receiveACK moves the window, and goes on sending.
func (o *outgoing) receiveACK(m *Message, r wire.RMPP) {
	switch {
	case r.Segment > o.segments:
		o.agent.abortTransfer(m, wire.RMPPSegmentTooBig)
		return
	case r.Segment < o.acked || r.Extent < o.last:
		o.agent.Port.dropf(m, "it is an RMPP ACK that a later one has overtaken")
		return
	case r.Segment == o.acked && r.Extent == o.last:
		if r.Segment > 0 {
			o.agent.Port.dropf(m, "it is an RMPP ACK that repeats the last")
		}
		return
	}
	if r.Segment > o.acked { // progress earns a new set of retries
		o.retried = 0
		o.since = time.Now()
	}
	o.acked = r.Segment
	o.sent = max(o.sent, r.Segment)
	o.last = r.Extent
	switch {
	case o.inTransfer():
		if err := o.sendSegments(); err != nil {
			o.fail(err)
		}
	case o.policy.Timeout == 0 || o.key.response:
		o.finish(nil, nil)
	default:
		// In a double-sided transfer, an ACK of segment 0 opens the window for the response.
		o.agent.sendControl(m, wire.RMPP{Type: wire.RMPPAck, Extent: initialWindow})
		o.timer.Start(o.policy.Timeout)
	}
}
