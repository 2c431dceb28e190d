//go:build linux

package direct

// This file reads a grant's totals for the ports' counters, while its owner may be writing them
// ("Totals").

import (
	"sync/atomic"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
)

// meter is the traffic that a grant is known to have carried. It never decreases.
type meter struct {
	since     time.Time // when the grant was given
	messages  uint64
	out, back fabric.Traffic
	requests  hca.RDMARequests
}

// advance takes in committed totals. The program can write anything to its journal, so those that
// no sender could have reached in the time are ignored: they might make a counter wrap.
func (m *meter) advance(t totals) {
	const mostPerMicrosecond = 1 << 20 // in words, that is 4 TB/s
	most := uint64(time.Since(m.since).Microseconds()+1) * mostPerMicrosecond
	if max(t.Messages, t.OutPackets, t.OutWords, t.BackPackets, t.BackWords) > most {
		return
	}
	messages := max(m.messages, t.Messages)
	requests := hca.RDMARequests{Writes: t.Writes, Reads: t.Reads, Atomics: t.Atomics}
	if requests.Since(m.requests).Total() <= messages-m.messages {
		m.requests = requests
	}
	m.messages = messages
	m.out.Packets = max(m.out.Packets, t.OutPackets)
	m.out.Words = max(m.out.Words, t.OutWords)
	m.back.Packets = max(m.back.Packets, t.BackPackets)
	m.back.Words = max(m.back.Words, t.BackWords)
}

// totalsAt returns the totals that are current in a state. They are whole only if there has been
// no commit since that state was read.
func (j *journal) totalsAt(s state) totals {
	t := &j.Totals[s.commits()%len(j.Totals)]
	return totals{
		Messages:    atomic.LoadUint64(&t.Messages),
		PSNs:        atomic.LoadUint32(&t.PSNs),
		OutPackets:  atomic.LoadUint64(&t.OutPackets),
		OutWords:    atomic.LoadUint64(&t.OutWords),
		BackPackets: atomic.LoadUint64(&t.BackPackets),
		BackWords:   atomic.LoadUint64(&t.BackWords),
		RecvEvents:  atomic.LoadUint32(&t.RecvEvents),
		SendEvents:  atomic.LoadUint32(&t.SendEvents),
		Writes:      atomic.LoadUint32(&t.Writes),
		Reads:       atomic.LoadUint32(&t.Reads),
		Atomics:     atomic.LoadUint32(&t.Atomics),
	}
}

// committedTotals reads the totals of a running grant as one reads under a sequence lock. It never
// waits for the owner, and fails if that has committed during every try.
func (j *journal) committedTotals() (t totals, ok bool) {
	const tries = 16
	for range tries {
		before := j.state()
		t := j.totalsAt(before)
		if j.state().commits() == before.commits() {
			return t, true
		}
	}
	return totals{}, false
}

// updateMeter does nothing for a grant that has stopped, whose meter is final.
func (g *grant) updateMeter() {
	if g.stopped {
		return
	}
	if t, ok := g.journal.committedTotals(); ok {
		g.meter.advance(t)
	}
}

// Traffic implements hca.Grantee.
func (g *grant) Traffic() (out, back fabric.Traffic) {
	g.updateMeter()
	return g.meter.out, g.meter.back
}

// Requests implements hca.Grantee.
func (g *grant) Requests() hca.RDMARequests { return g.meter.requests }

// Carried returns the number of messages that have taken the direct path. It revokes no grant.
func (m *Manager) Carried() uint64 {
	sum := m.carried
	for _, g := range m.grants {
		if !g.stopped {
			g.updateMeter()
			sum += g.meter.messages
		}
	}
	return sum
}
