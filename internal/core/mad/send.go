package mad

import (
	"cmp"
	"context"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

const opSend = "send MAD"

// RetryPolicy is how long a request waits for its response. The zero value expects none.
type RetryPolicy struct {
	Timeout time.Duration // for each try
	Retries int
}

// Done takes the outcome of a send: a response if one was expected, or an error.
type Done func(response *Message, err error)

// outgoing is a message that waits for its response, or for RMPP's acknowledgements.
type outgoing struct {
	agent   *Endpoint
	key     transactionKey
	message *Message
	policy  RetryPolicy
	retried int
	since   time.Time // when it was first sent, or last got further
	timer   *loop.Timer
	done    Done // may be nil
	window       // of RMPP

	response *Message
	err      error
}

// Send sends a message as it is, and holds it until done has been called, which
// happens only if Send succeeds. done may be nil.
func (a *Endpoint) Send(m *Message, patience RetryPolicy, done Done) error {
	_, err := a.send(m, patience, done)
	return err
}

func (a *Endpoint) send(m *Message, patience RetryPolicy, done Done) (*outgoing, error) {
	segmented := a.RMPP && m.MAD().RMPP().Active
	out := &outgoing{agent: a, key: keyOf(m, m.MAD().Method().IsResponse(), true), message: m, policy: patience, done: done}
	switch header := m.MAD().Class().HeaderSize(); {
	case a.gone:
		return nil, a.errGone()
	case len(m.Bytes) < header || len(m.Bytes) > wire.MADSize && !segmented:
		return nil, cause.Refuse(opSend, syscall.EINVAL, "without RMPP, a MAD of this class has from %d to %d bytes, not %d", header, wire.MADSize, len(m.Bytes))
	case m.Peer.PKeyIndex >= fabric.PKeyTableSize:
		return nil, cause.Refuse(opSend, syscall.EINVAL, "a P_Key index must be below %d, and is %d",
			fabric.PKeyTableSize, m.Peer.PKeyIndex)
	case a.outgoing[out.key] != nil && (a.RMPP || !m.MAD().RMPP().Active):
		return nil, cause.Refuse(opSend, syscall.EINVAL,
			"a transaction id may be used once at a time, and %#x is still in progress", uint64(out.key.tid))
	case segmented:
		out.window = newWindow(m)
	case patience.Timeout == 0 || a.outgoing[out.key] != nil:
		err := a.Port.post(a.QP, m.MAD(), &m.Peer)
		if err == nil && done != nil {
			a.Port.net.Defer(out)
		}
		return out, err
	}
	if err := a.pool.Take(len(m.Bytes)); err != nil {
		return nil, err
	}
	if a.outgoing == nil {
		a.outgoing = map[transactionKey]*outgoing{}
	}
	a.outgoing[out.key], out.timer = out, a.Port.net.NewTimer(out.retry)
	out.since = time.Now()
	err := out.transmit()
	if err != nil {
		out.done = nil
		out.finish(nil, err)
	}
	return out, err
}

func (o *outgoing) transmit() error {
	if o.segments > 0 {
		o.sent = o.acked
		return o.sendSegments()
	}
	o.timer.Start(o.policy.Timeout)
	return o.agent.Port.post(o.agent.QP, o.message.MAD(), &o.message.Peer)
}

func (o *outgoing) retry() {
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
		causes.Addf("%s sent %s again: it was given a timeout and retries, and nothing answers a response",
			o.agent.who(), o.message.MAD().Describe())
	} else {
		causes.Addf("%s timed out waiting for %s, and sent again", o.agent.who(), o.awaited())
	}
	if o.acked == o.segments {
		o.acked, o.end = 0, 1 // it is the response that was lost, so all goes again
	}
	if err := o.transmit(); err != nil {
		o.fail(err)
	}
}

// fail ends a send with an error that its sender may not be listening for.
func (o *outgoing) fail(err error) {
	o.agent.Port.net.Causes.Addf("%s: %v", o.agent.who(), err)
	o.finish(nil, err)
}

func (o *outgoing) finish(response *Message, err error) {
	a := o.agent
	if a.outgoing[o.key] != o {
		return
	}
	delete(a.outgoing, o.key)
	o.timer.Stop()
	a.pool.Give(len(o.message.Bytes))
	if o.response, o.err = response, err; o.done != nil {
		a.Port.net.Defer(o)
	}
}

// Run reports the outcome.
func (o *outgoing) Run() { o.done(o.response, o.err) }

// Request sends a request under a new transaction id. done is called once, later,
// whatever happens; cancel makes that soon.
func (a *Endpoint) Request(m *Message, patience RetryPolicy, done Done) (cancel func()) {
	m.MAD().SetTID(a.NextTID())
	out, err := a.send(m, patience, done)
	if err != nil {
		a.Port.net.Defer(&outgoing{done: done, err: err})
		return func() {}
	}
	return func() { out.finish(nil, cause.Refuse(opSend, syscall.ECANCELED, "the request was withdrawn")) }
}

// Call is Request for a caller that can wait. It takes the Loop itself.
func (a *Endpoint) Call(ctx context.Context, m *Message, patience RetryPolicy) (response *Message, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	done, net := make(chan struct{}), a.Port.net
	net.Lock()
	cancel := a.Request(m, patience, func(r *Message, e error) {
		response, err = r, e
		close(done)
	})
	net.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
		if net.Do(cancel); err != nil {
			err = cmp.Or(ctx.Err(), err)
		}
	}
	return response, err
}

// Reply answers a request, whose data the caller has changed in place.
func (a *Endpoint) Reply(request *Message, status wire.Status) {
	request.MAD().Answer(status)
	a.Port.logError(a.Send(request, RetryPolicy{}, nil))
}
