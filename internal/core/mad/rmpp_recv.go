package mad

// This file is RMPP's receiver.

import (
	"time"

	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	// totalTimeout is how long a whole message may take to arrive.
	totalTimeout = 40 * time.Second
	// cleanupTimeout is how long a complete message is remembered, in case its last ACK is lost.
	cleanupTimeout = 10 * time.Second
)

// incoming is a message that is being reassembled, or has just been.
type incoming struct {
	agent    *Endpoint
	key      transactionKey
	message  Message   // its Bytes are nil again once it is complete
	received uint32    // the last segment that has come
	last     uint32    // the last segment that the window allows
	reserved int       // bytes of the agent's pool
	since    time.Time // when the latest segment came
	timer    *loop.Timer
}

// arriving reports whether the message has begun and is not complete.
func (in *incoming) arriving() bool { return in.message.Bytes != nil }

// receiveData takes a DATA segment. It returns the message that this completes, or nil.
func (a *Endpoint) receiveData(m *Message, r wire.RMPP) *Message {
	in := a.incoming[messageKey(m)]
	// Programs use a transaction ID again as soon as its transaction has ended. So while a request
	// waits, a first segment starts its response and is no duplicate from the previous one.
	if in != nil && !in.arriving() && r.First && a.outgoing[requestKey(m)] != nil {
		in.release()
		in = nil
	}
	switch {
	case in == nil && !r.First:
		a.Port.dropf(m,
			"an RMPP transfer must begin with its first segment, and this is a later one")
		return nil
	case in == nil:
		in = a.newIncoming(m)
	case r.Segment != in.received+1 || !in.arriving():
		in.dropOutOfOrder(m, r)
		return nil
	}
	if err := a.pool.Reserve(wire.MADSize); err != nil {
		a.Port.dropf(m, "%s has no room for it: %v", a.who(), err)
		a.sendControl(m, wire.RMPP{Type: wire.RMPPStop, Status: wire.RMPPNoResources})
		in.release()
		return nil
	}
	in.reserved += wire.MADSize
	return in.add(m, r)
}

func (a *Endpoint) newIncoming(first *Message) *incoming {
	in := &incoming{
		agent:   a,
		key:     messageKey(first),
		message: Message{Peer: first.Peer},
		last:    initialWindow,
	}
	if a.incoming == nil {
		a.incoming = map[transactionKey]*incoming{}
	}
	a.incoming[in.key] = in
	in.timer = a.Port.net.NewTimer(in.timeout)
	in.timer.Start(totalTimeout)
	return in
}

// timeout runs after totalTimeout or, once the message is complete, after cleanupTimeout.
func (in *incoming) timeout() {
	if in.arriving() {
		in.agent.Port.dropf(&in.message, "an RMPP transfer may take %v, and segment %d never came",
			totalTimeout, in.received+1)
		in.agent.sendControl(&in.message, wire.RMPP{Type: wire.RMPPAbort, Status: wire.RMPPTooSlow})
	}
	in.release()
}

// dropOutOfOrder drops a segment that is not the next.
func (in *incoming) dropOutOfOrder(m *Message, r wire.RMPP) {
	port := in.agent.Port
	switch {
	case r.Segment <= in.received:
		port.dropf(m, "it repeats an RMPP segment, which is acknowledged again")
		in.sendACK(m)
	case in.arriving():
		port.dropf(m, "RMPP segments must come in order, and segment %d is missing", in.received+1)
	default:
		port.dropf(m, "it is an RMPP segment past the last")
	}
}

// add appends the next segment. It returns the whole message if that was the last, or else nil.
func (in *incoming) add(m *Message, r wire.RMPP) *Message {
	in.received = r.Segment
	if r.First {
		in.message.Bytes = m.Bytes
	} else {
		in.message.Bytes = append(in.message.Bytes, m.Bytes[m.headerSize():]...)
	}
	if r.Last {
		return in.complete(m, r)
	}
	in.since = time.Now()
	if in.received == in.last {
		in.last += windowSize
		in.sendACK(m)
	}
	return nil
}

// complete acknowledges the last segment, and returns the message without that segment's padding.
func (in *incoming) complete(m *Message, r wire.RMPP) *Message {
	in.sendACK(m)
	whole := in.message
	if padding := payloadSize - int(r.Extent); padding > 0 && padding <= dataPerSegment(m) {
		whole.Bytes = whole.Bytes[:len(whole.Bytes)-padding]
	}
	in.agent.pool.Release(in.reserved)
	in.reserved = 0
	in.message.Bytes = nil
	in.timer.Start(cleanupTimeout)
	return &whole
}

func (in *incoming) sendACK(to *Message) {
	in.agent.sendControl(to, wire.RMPP{Type: wire.RMPPAck, Segment: in.received, Extent: in.last})
}

func (in *incoming) release() {
	in.timer.Stop()
	in.agent.pool.Release(in.reserved)
	delete(in.agent.incoming, in.key)
}
