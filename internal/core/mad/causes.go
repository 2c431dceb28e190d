package mad

// This file says why MADs are retried or dropped, and which are waiting.

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// PeerName names the message's peer for people, by its LID or by its directed route.
func (m *Message) PeerName() string {
	if m.MAD().Class() == wire.ClassDirected && m.Peer.DLID == ib.PermissiveLID {
		return "directed route " + (*wire.SMP)(m.MAD()).DescribeRoute()
	}
	return m.Peer.Name()
}

// logError records an error that has no caller to go to.
func (p *Port) logError(err error) {
	if err != nil {
		p.net.Causes.Addf("the MAD layer on %v: %v", p, err)
	}
}

// dropf records why a MAD that has arrived goes no further.
func (p *Port) dropf(m *Message, format string, args ...any) {
	p.net.Causes.Addf("%v dropped %s from %s: %s",
		p, m.MAD().Describe(), m.PeerName(), fmt.Sprintf(format, args...))
}

// whyNoAgent says why agentFor has found none.
func whyNoAgent(m *wire.MAD) string {
	switch {
	case m.Method().IsResponse():
		return "a response goes to the agent that the upper half of its transaction id names, " +
			"and that one has been closed or never was"
	case m.Class().HasOUI():
		return fmt.Sprintf("no agent is registered for that method, class version %d and OUI %#x",
			m.ClassVersion(), m.OUI())
	}
	return fmt.Sprintf("no agent is registered for that method and class version %d",
		m.ClassVersion())
}

// who names the agent in causes and waits.
func (a *Endpoint) who() string { return fmt.Sprintf("the MAD agent of %v on %v", a.ctx.Owner, a.Port) }

// unanswerable reports whether the message is a response that was sent with a timeout, as
// ibping's are. Nothing answers a response, so its timing out is no failure.
func (o *outgoing) unanswerable() bool { return o.key.response && o.segments == 0 }

// awaited says what a message that has been sent is waiting for.
func (o *outgoing) awaited() string {
	m := o.message
	if o.inTransfer() {
		return fmt.Sprintf("%s to acknowledge segment %d of %d of %s",
			m.PeerName(), o.acked+1, o.segments, m.MAD().Describe())
	}
	return fmt.Sprintf("%s to answer %s", m.PeerName(), m.MAD().Describe())
}

func (o *outgoing) wait() cause.Wait {
	return cause.Wait{Who: o.agent.who(), For: o.awaited(), Since: o.since}
}

func (in *incoming) wait() cause.Wait {
	m := &in.message
	what := fmt.Sprintf("%s to send segment %d of %s",
		m.PeerName(), in.received+1, m.MAD().Describe())
	return cause.Wait{Who: in.agent.who(), For: what, Since: in.since}
}

func (a *Endpoint) waits() (all []cause.Wait) {
	for _, out := range a.outgoing {
		if !out.unanswerable() {
			all = append(all, out.wait())
		}
	}
	for _, in := range a.incoming {
		if in.arriving() {
			all = append(all, in.wait())
		}
	}
	return all
}

// waits is the layer's cause.Source.
func (l *Layer) waits() (all []cause.Wait) {
	for _, p := range l.ports {
		for _, a := range p.agents {
			all = append(all, a.waits()...)
		}
	}
	return all
}
