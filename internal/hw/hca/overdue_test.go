package hca_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/wire"
)

// slowBorrower is inside a copy until finish is called.
type slowBorrower struct {
	from     *end
	lease    *hca.Grant
	reserved *hca.RecvWR
	finished bool
}

func (b *slowBorrower) Revoke() hca.GrantReport {
	if b.finished {
		return hca.GrantReport{}
	}
	return hca.GrantReport{Busy: true, Copying: true, Reserved: b.reserved}
}

// lendSlowly lends the end's send queue. With takesReceive, the copy goes to the peer's next receive.
func (e *end) lendSlowly(takesReceive bool) *slowBorrower {
	b := &slowBorrower{from: e}
	e.Net.Do(func() { b.lease = e.qp.OfferGrant() })
	if b.lease == nil {
		e.Fatalf("%v offers no lease", e.qp)
	}
	e.Net.Do(func() {
		b.lease.Accept(b)
		if takesReceive {
			b.reserved = new(hca.RecvWR)
			b.lease.To.Recvs.Take(b.reserved)
		}
	})
	return b
}

func (b *slowBorrower) finish() {
	b.finished = true
	b.from.Net.Do(b.lease.Revoke)
}

func (e *end) wantReceives(status hca.WCStatus, ids ...hca.WRID) {
	e.Helper()
	for i, wc := range e.want(slices.Repeat([]hca.WCStatus{status}, len(ids))...) {
		if wc.ID != ids[i] {
			e.Fatalf("receive %d completed in the place of %d", wc.ID, ids[i])
		}
	}
}

func TestAnOverdueLease(t *testing.T) {
	simulate(t, "keeps flushed buffers from their owners", func(_ *testing.T, r *rig) {
		a, b := r.pair(hca.RC)
		a.post(a.request(hca.OpWrite, b, 8))
		a.want(hca.WCSuccess)
		b.recv(1, b.sge(0, 8))
		b.recv(2, b.sge(8, 8))
		borrower := a.lendSlowly(true)
		a.post(a.request(hca.OpSend, b, 8))
		a.modify(hca.QPAttr{State: hca.StateError}, 0)
		b.modify(hca.QPAttr{State: hca.StateError}, 0)
		a.want()
		b.want()
		borrower.finish()
		a.want(hca.WCFlushErr)
		b.wantReceives(hca.WCFlushErr, 1, 2)
	})
	simulate(t, "holds up the adapter's atomics without a retry", func(t *testing.T, r *rig) {
		a, b := r.pair(hca.RC)
		c, d := r.pair(hca.RC, func(from, _ *hca.QPAttr) { from.Retries, from.RNRRetries = 0, 0 })
		a.post(a.request(hca.OpFetchAdd, b, 8))
		a.want(hca.WCSuccess)
		borrower := a.lendSlowly(false)
		add := c.request(hca.OpFetchAdd, d, 8)
		add.CompareAdd = 1
		c.post(c.request(hca.OpRead, d, 8), add)
		elapse(100 * ackTimeout.Duration())
		c.want(hca.WCSuccess)
		before := binary.NativeEndian.Uint64(d.buf)
		borrower.finish()
		c.want(hca.WCSuccess)
		if after := binary.NativeEndian.Uint64(d.buf); before != 0 || after != 1 {
			t.Errorf("the target was %d during the lease and %d after it, want 0 and 1", before, after)
		}
	})
	simulate(t, "keeps the order of receives that other senders take", func(_ *testing.T, r *rig) {
		const streak = 8
		a, b := r.pair(hca.UD)
		other, _ := r.pair(hca.UD)
		datagram := a.request(hca.OpSend, b, 8)
		for range streak {
			b.recv(0, b.sge(0, wire.GRHSize+8))
			a.post(datagram)
			b.want(hca.WCSuccess)
		}
		for id := hca.WRID(1); id <= 3; id++ {
			b.recv(id, b.sge(0, wire.GRHSize+8))
		}
		borrower := a.lendSlowly(true)
		other.post(other.request(hca.OpSend, b, 8))
		other.want(hca.WCSuccess)
		a.post(datagram, datagram)
		b.want()
		borrower.finish()
		b.wantReceives(hca.WCSuccess, 1, 2, 3)
	})
}
