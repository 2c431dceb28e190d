//go:build linux

package direct

import (
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
)

// wordsEach is the size of the tests' messages, which are of one packet each.
const wordsEach = 9

// record writes the totals after some messages, a field at a time, where the next commit will make
// them current.
func record(j *journal, messages uint64) {
	next := &j.Totals[(j.state().commits()+1)%2]
	atomic.StoreUint64(&next.Messages, messages)
	atomic.StoreUint64(&next.OutPackets, messages)
	atomic.StoreUint64(&next.OutWords, messages*wordsEach)
}

func commit(j *journal) { j.State.Store(uint64((j.state()+oneCommit)&commitsMask | grantedBit)) }

func newRunningGrant() (*Manager, *grant) {
	m := NewManager(nil, true)
	g := &grant{journal: new(journal), meter: meter{since: time.Now()}}
	m.grants[m.newTag()] = g
	return m, g
}

func wantMessages(t *testing.T, m *Manager, g *grant, want uint64) {
	t.Helper()
	out, _ := g.Traffic()
	if out != (fabric.Traffic{Packets: want, Words: want * wordsEach}) || m.Carried() != want {
		t.Errorf("got %+v and %d messages, want %d messages", out, m.Carried(), want)
	}
}

func TestOnlyCommittedTotalsCount(t *testing.T) {
	m, g := newRunningGrant()
	g.journal.State.Store(uint64(commitsMask - oneCommit)) // so that the count wraps
	for messages := range uint64(4) {
		record(g.journal, messages+1)
		wantMessages(t, m, g, messages)
		commit(g.journal)
		wantMessages(t, m, g, messages+1)
	}
}

func TestScribbledTotalsNeitherLowerNorWrapACounter(t *testing.T) {
	m, g := newRunningGrant()
	for _, claimed := range []uint64{5, 2, 0, math.MaxUint64, 1 << 59} {
		record(g.journal, claimed)
		commit(g.journal)
		wantMessages(t, m, g, 5)
	}
}

func TestTotalsAreNeverTorn(t *testing.T) {
	const messages = 2_000_000
	j := new(journal)
	var owner sync.WaitGroup
	defer owner.Wait()
	owner.Go(func() {
		for n := range uint64(messages) {
			record(j, n+1)
			commit(j)
		}
	})
	for last := uint64(0); last < messages; {
		got, ok := j.committedTotals()
		if !ok {
			continue
		}
		committed := uint64(j.state().commits())
		whole := got.OutPackets == got.Messages && got.OutWords == got.Messages*wordsEach
		if !whole || got.Messages < last || got.Messages > committed {
			t.Fatalf("read %+v after %d messages, with %d committed", got, last, committed)
		}
		last = got.Messages
	}
}

func TestRequestsWrapAndNeverOutnumberMessages(t *testing.T) {
	const many = 1 << 32
	m := meter{since: time.Now().Add(-time.Hour)}
	for _, step := range []struct {
		claimed totals
		want    uint32
	}{
		{claimed: totals{Messages: 5, Writes: 4}, want: 4},
		{claimed: totals{Messages: 6, Writes: 3}, want: 4},
		{claimed: totals{Messages: 7, Writes: 5, Reads: 9}, want: 4},
		{claimed: totals{Messages: many + 7, Writes: 2}, want: 2},
	} {
		m.advance(step.claimed)
		if m.requests != (hca.RDMARequests{Writes: step.want}) {
			t.Errorf("after %+v the meter has %+v, want %d writes", step.claimed, m.requests, step.want)
		}
	}
}
