package mad

// This file sends messages, and retries those that get no response.

import (
	"context"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

const opSend = "send MAD"

// RetryPolicy says how long a request waits for its response, and how often it is sent again. The
// zero value expects no response.
type RetryPolicy struct {
	Timeout time.Duration // for each try
	Retries int
}

// Done is called with the outcome of a send: an error, or the response if one was expected.
type Done func(response *Message, err error)

// outgoing is a message that waits for its response or for RMPP ACKs. As a loop.Task, it reports
// its outcome.
type outgoing struct {
	agent   *Endpoint
	key     transactionKey
	message *Message
	policy  RetryPolicy
	retried int
	since   time.Time // when it was first sent, or last made progress
	timer   *loop.Timer
	done    Done // may be nil
	window       // zero without RMPP

	response *Message
	err      error
}

// Send sends a message with the transaction ID that it has. If Send succeeds, done is called
// later, and the message must not change until then. done may be nil.
func (a *Endpoint) Send(m *Message, policy RetryPolicy, done Done) error {
	_, err := a.send(m, policy, done)
	return err
}

func (a *Endpoint) send(m *Message, policy RetryPolicy, done Done) (*outgoing, error) {
	out := &outgoing{agent: a, key: requestKey(m), message: m, policy: policy, done: done}
	if m.isResponse() {
		out.key = responseKey(m)
	}
	isRMPP := m.MAD().RMPP().Active
	segmented := isRMPP && a.RMPP
	if err := a.checkSend(m, segmented); err != nil {
		return nil, err
	}
	// An agent that does RMPP itself sends many MADs with one transaction ID. Only the first of
	// them waits for the response.
	ownSegment := isRMPP && !a.RMPP
	inProgress := a.outgoing[out.key] != nil
	if inProgress && !ownSegment {
		return nil, cause.Refuse(opSend, syscall.EINVAL,
			"a transaction id may be used once at a time, and %#x is still in progress",
			uint64(out.key.tid))
	}
	if segmented {
		out.window = newWindow(m)
	} else if policy.Timeout == 0 || inProgress {
		return out, out.sendOnce()
	}
	return out, out.start()
}

func (a *Endpoint) checkSend(m *Message, segmented bool) error {
	tooLong := len(m.Bytes) > wire.MADSize && !segmented
	switch {
	case a.gone:
		return a.errGone()
	case len(m.Bytes) < m.headerSize() || tooLong:
		return cause.Refuse(opSend, syscall.EINVAL,
			"without RMPP, a MAD of this class has from %d to %d bytes, not %d",
			m.headerSize(), wire.MADSize, len(m.Bytes))
	case m.Peer.PKeyIndex >= fabric.PKeyTableSize:
		return cause.Refuse(opSend, syscall.EINVAL, "a P_Key index must be below %d, and is %d",
			fabric.PKeyTableSize, m.Peer.PKeyIndex)
	}
	return nil
}

// post sends one MAD to the message's peer.
func (o *outgoing) post(m *wire.MAD) error {
	return o.agent.Port.post(o.agent.QP, m, &o.message.Peer)
}

// sendOnce sends a MAD that waits for nothing.
func (o *outgoing) sendOnce() error {
	if err := o.post(o.message.MAD()); err != nil {
		return err
	}
	if o.done != nil {
		o.agent.Port.net.Defer(o)
	}
	return nil
}

// start makes the first try of a message, and keeps it until finish.
func (o *outgoing) start() error {
	a := o.agent
	if err := a.pool.Reserve(len(o.message.Bytes)); err != nil {
		return err
	}
	if a.outgoing == nil {
		a.outgoing = map[transactionKey]*outgoing{}
	}
	a.outgoing[o.key] = o
	o.timer = a.Port.net.NewTimer(o.timeout)
	o.since = time.Now()
	if err := o.transmit(); err != nil {
		o.done = nil // the caller gets the error instead
		o.finish(nil, err)
		return err
	}
	return nil
}

// transmit makes one try. An RMPP transfer goes on from the last segment that was acknowledged.
func (o *outgoing) transmit() error {
	if o.segments > 0 {
		o.sent = o.acked
		return o.sendSegments()
	}
	o.timer.Start(o.policy.Timeout)
	return o.post(o.message.MAD())
}

// timeout tries again, or fails the send if it has no retries left.
func (o *outgoing) timeout() {
	causes := &o.agent.Port.net.Causes
	o.retried++
	if o.retried > o.policy.Retries {
		if !o.unanswerable() {
			causes.Addf("%s gave up waiting for %s: try %d timed out, and it has no more",
				o.agent.who(), o.awaited(), o.retried)
		}
		o.finish(nil, cause.Refuse(opSend, syscall.ETIMEDOUT, "%s did not answer %s in %d tries",
			o.message.PeerName(), o.message.MAD().Describe(), o.retried))
		return
	}
	if o.unanswerable() {
		causes.Addf("%s sent %s again: "+
			"it was given a timeout and retries, and nothing answers a response",
			o.agent.who(), o.message.MAD().Describe())
	} else {
		causes.Addf("%s timed out waiting for %s, and sent again", o.agent.who(), o.awaited())
	}
	if o.acked == o.segments {
		// The whole request arrived and it is the response that was lost, so start over.
		o.acked = 0
		o.last = initialWindow
	}
	if err := o.transmit(); err != nil {
		o.fail(err)
	}
}

// fail ends a send with an error. That is also a cause, since the sender may have no Done.
func (o *outgoing) fail(err error) {
	o.agent.Port.net.Causes.Addf("%s: %v", o.agent.who(), err)
	o.finish(nil, err)
}

// finish ends a send, unless it has ended already.
func (o *outgoing) finish(response *Message, err error) {
	a := o.agent
	if a.outgoing[o.key] != o {
		return
	}
	delete(a.outgoing, o.key)
	o.timer.Stop()
	a.pool.Release(len(o.message.Bytes))
	o.response = response
	o.err = err
	if o.done != nil {
		a.Port.net.Defer(o)
	}
}

// Run reports the outcome.
func (o *outgoing) Run() { o.done(o.response, o.err) }

// Request sends a request with a new transaction ID. done is called exactly once, after Request
// has returned, whatever happens. cancel ends the wait with ECANCELED.
func (a *Endpoint) Request(m *Message, policy RetryPolicy, done Done) (cancel func()) {
	m.MAD().SetTID(a.NextTID())
	out, err := a.send(m, policy, done)
	if err != nil {
		a.Port.net.Defer(&outgoing{done: done, err: err})
		return func() {}
	}
	return func() {
		out.finish(nil, cause.Refuse(opSend, syscall.ECANCELED, "the request was withdrawn"))
	}
}

// Call sends a request and waits for its response. It takes the Loop itself.
func (a *Endpoint) Call(
	ctx context.Context, m *Message, policy RetryPolicy,
) (response *Message, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	done := make(chan struct{})
	net := a.Port.net
	net.Lock()
	cancel := a.Request(m, policy, func(r *Message, e error) {
		response, err = r, e
		close(done)
	})
	net.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
		// Releasing the Loop runs the callback, unless the response has won the race.
		net.Do(cancel)
		if err != nil {
			err = ctx.Err()
		}
	}
	return response, err
}

// Reply turns a request into its response, and sends that back. The caller has written the
// response's data over the request's.
func (a *Endpoint) Reply(request *Message, status wire.Status) {
	request.MAD().Answer(status)
	a.Port.logError(a.Send(request, RetryPolicy{}, nil))
}
