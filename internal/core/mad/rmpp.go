package mad

// This file is the Reliable Multi-Packet Protocol (IBA 13.6).

import (
	"cmp"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	receiveWindow = 64
	ackTimeout    = 2 * time.Second
	// totalTimeout is how long a message may take to arrive.
	totalTimeout = 40 * time.Second
	// cleanupTimeout is how long the last segment is acknowledged again.
	cleanupTimeout = 10 * time.Second
	// payloadSize is what a full segment counts for in lengths.
	payloadSize = wire.MADSize - wire.RMPPEnd
)

// window is a sender's progress, in segments, which count from 1.
type window struct {
	segments, sent, acked uint32
	end                   uint32 // the last that may be sent
}

func newWindow(m *Message) window {
	header := m.MAD().Class().HeaderSize()
	room := wire.MADSize - header
	return window{segments: uint32(max(1, (len(m.Bytes)-header+room-1)/room)), end: 1}
}

func (o *outgoing) sendSegments() error {
	whole, header := o.message.Bytes, o.message.MAD().Class().HeaderSize()
	room := wire.MADSize - header
	padding := o.segments*uint32(room) - uint32(len(whole)-header)
	o.timer.Start(min(cmp.Or(o.policy.Timeout, ackTimeout), ackTimeout))
	for ; o.sent < min(o.end, o.segments, o.acked+receiveWindow); o.sent++ {
		var m wire.MAD
		copy(m[:], whole[:header])
		copy(m[header:], whole[header+int(o.sent)*room:])
		r := wire.RMPP{Type: wire.RMPPData, Segment: o.sent + 1, First: o.sent == 0, Last: o.sent+1 == o.segments}
		if r.First || r.Last {
			r.Extent = (o.segments-o.sent)*payloadSize - padding
		}
		m.SetRMPP(r)
		if err := o.agent.Port.post(o.agent.QP, &m, &o.message.Peer); err != nil {
			return err
		}
	}
	return nil
}

// sendControl answers a segment with one that has no data.
func (a *Endpoint) sendControl(to *Message, r wire.RMPP) {
	var m wire.MAD
	copy(m[:], to.Bytes[:to.MAD().Class().HeaderSize()])
	m.SetMethod(m.Method() ^ wire.ResponseBit)
	m.SetRMPP(r)
	a.Port.logError(a.Port.post(a.QP, &m, &to.Peer))
}

// receiveSegment returns the message that a segment completes, or nil.
func (a *Endpoint) receiveSegment(m *Message, r wire.RMPP) *Message {
	// What is not data concerns a message that goes the other way.
	out := a.outgoing[keyOf(m, !m.MAD().Method().IsResponse(), true)]
	var fault wire.RMPPStatus
	switch {
	case r.Version != 1:
		fault = wire.RMPPBadVersion
	case r.Type == wire.RMPPStop || r.Type == wire.RMPPAbort:
		if !out.abort(r.Status) {
			a.Port.dropf(m, "it ends an RMPP transfer, and none is being sent: %s", r.Status.Describe())
		}
	case r.Status != 0:
		fault = wire.RMPPBadStatus
	case r.Type == wire.RMPPData && r.Segment > 0 && r.First == (r.Segment == 1):
		return a.receiveData(m, r)
	case r.Type == wire.RMPPData:
		fault = wire.RMPPBadSegment
	case r.Type != wire.RMPPAck:
		fault = wire.RMPPBadType
	case r.Extent < r.Segment:
		fault = wire.RMPPWindowTooSmall
	case out != nil && out.acked < out.segments:
		fault = out.acknowledge(m, r)
	case r.Segment > 0: // an ACK of segment 0 only turns a transfer round
		a.Port.dropf(m, "it is an RMPP ACK, and no transfer waits for one")
	}
	if fault != 0 {
		a.Port.dropf(m, "%s", fault.Describe())
		a.sendControl(m, wire.RMPP{Type: wire.RMPPAbort, Status: fault})
		out.abort(fault)
	}
	return nil
}

// abort ends a transfer, and reports whether there was one. o may be nil.
func (o *outgoing) abort(why wire.RMPPStatus) bool {
	if o == nil || o.acked == o.segments {
		return false
	}
	o.fail(cause.Refuse(opSend, syscall.ECONNABORTED, "the transfer of %s to %s was aborted: %s",
		o.message.MAD().Describe(), o.message.PeerName(), why.Describe()))
	return true
}

func (o *outgoing) acknowledge(m *Message, r wire.RMPP) (fault wire.RMPPStatus) {
	switch {
	case r.Segment > o.segments:
		return wire.RMPPSegmentTooBig
	case r.Segment < o.acked || r.Extent < o.end:
		o.agent.Port.dropf(m, "it is an RMPP ACK that a later one has overtaken")
		return 0
	case r.Segment > o.acked:
		o.retried = 0
		o.since = time.Now()
	case r.Extent == o.end:
		if r.Segment > 0 {
			o.agent.Port.dropf(m, "it is an RMPP ACK that repeats the last")
		}
		return 0
	}
	o.acked, o.sent, o.end = r.Segment, max(o.sent, r.Segment), r.Extent
	switch {
	case o.acked < o.segments:
		if err := o.sendSegments(); err != nil {
			o.fail(err)
		}
	case o.policy.Timeout == 0 || o.key.response:
		o.finish(nil, nil)
	default: // the transfer turns round
		o.agent.sendControl(m, wire.RMPP{Type: wire.RMPPAck, Extent: 1})
		o.timer.Start(o.policy.Timeout)
	}
	return 0
}

// incoming is a message that is arriving, or has just arrived.
type incoming struct {
	agent      *Endpoint
	key        transactionKey
	message    Message   // without bytes once it is complete
	count, end uint32    // segments: those that have come, and the last that may
	taken      int       // from the pool
	since      time.Time // when the last segment came
	timer      *loop.Timer
}

func (a *Endpoint) receiveData(m *Message, r wire.RMPP) *Message {
	key := keyOf(m, m.MAD().Method().IsResponse(), false)
	in := a.incoming[key]
	switch {
	case in == nil && !r.First:
		a.Port.dropf(m, "an RMPP transfer must begin with its first segment, and this is a later one")
		return nil
	case in == nil || r.First && in.message.Bytes == nil && a.outgoing[keyOf(m, false, true)] != nil:
		// Programs use an id again as soon as its transaction has ended.
		in = a.newIncoming(key, m.Peer)
	case r.Segment != in.count+1 || in.message.Bytes == nil:
		in.dropOutOfOrder(m, r)
		return nil
	}
	if err := a.pool.Take(wire.MADSize); err != nil {
		a.Port.dropf(m, "%s has no room for it: %v", a.who(), err)
		a.sendControl(m, wire.RMPP{Type: wire.RMPPStop, Status: wire.RMPPNoResources})
		in.release()
		return nil
	}
	return in.add(m, r)
}

func (a *Endpoint) newIncoming(key transactionKey, from Peer) *incoming {
	if old := a.incoming[key]; old != nil {
		old.release()
	} else if a.incoming == nil {
		a.incoming = map[transactionKey]*incoming{}
	}
	in := &incoming{agent: a, key: key, message: Message{Peer: from}, end: 1}
	a.incoming[key], in.timer = in, a.Port.net.NewTimer(func() {
		if in.arriving() {
			a.Port.dropf(&in.message, "an RMPP transfer may take %v, and segment %d never came",
				totalTimeout, in.count+1)
			a.sendControl(&in.message, wire.RMPP{Type: wire.RMPPAbort, Status: wire.RMPPTooSlow})
		}
		in.release()
	})
	in.timer.Start(totalTimeout)
	return in
}

// dropOutOfOrder drops a segment that is not the next.
func (in *incoming) dropOutOfOrder(m *Message, r wire.RMPP) {
	switch port := in.agent.Port; {
	case r.Segment <= in.count:
		port.dropf(m, "it repeats an RMPP segment, which is acknowledged again")
		in.acknowledge(m)
	case in.arriving():
		port.dropf(m, "RMPP segments must come in order, and segment %d is missing", in.count+1)
	default:
		port.dropf(m, "it is an RMPP segment past the last")
	}
}

func (in *incoming) add(m *Message, r wire.RMPP) (complete *Message) {
	header := m.MAD().Class().HeaderSize()
	if in.count, in.taken = r.Segment, in.taken+wire.MADSize; r.First {
		in.message.Bytes = m.Bytes
	} else {
		in.message.Bytes = append(in.message.Bytes, m.Bytes[header:]...)
	}
	if !r.Last {
		in.since = time.Now()
		if in.count == in.end {
			in.end += receiveWindow
			in.acknowledge(m)
		}
		return nil
	}
	in.acknowledge(m)
	whole := in.message
	if padding := payloadSize - int(r.Extent); padding > 0 && padding <= wire.MADSize-header {
		whole.Bytes = whole.Bytes[:len(whole.Bytes)-padding]
	}
	in.agent.pool.Give(in.taken)
	in.message.Bytes, in.taken = nil, 0
	in.timer.Start(cleanupTimeout)
	return &whole
}

func (in *incoming) acknowledge(m *Message) {
	in.agent.sendControl(m, wire.RMPP{Type: wire.RMPPAck, Segment: in.count, Extent: in.end})
}

func (in *incoming) release() {
	in.timer.Stop()
	in.agent.pool.Give(in.taken)
	delete(in.agent.incoming, in.key)
}
