package hca_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// busyGrantee is inside a copy until finish is called.
type busyGrantee struct {
	fakeGrantee
	from  *end
	grant *hca.Grant
}

// startCopy grants the end's send queue to a busyGrantee. With takesReceive, its copy goes to the
// peer's next receive.
func (e *end) startCopy(takesReceive bool) *busyGrantee {
	g := &busyGrantee{from: e}
	g.report = hca.GrantReport{Busy: true, Copying: true}
	g.grant = e.grantTo(g)
	if takesReceive {
		g.report.Reserved = new(ib.RecvWR)
		e.Net.Do(func() { g.grant.To.Recvs.Take(g.report.Reserved) })
	}
	return g
}

// lockedRecvs is a receive queue that a grantee has locked, and is slow to let go of.
type lockedRecvs struct {
	hca.RecvQueue
	holder *hca.Grant
}

func (q lockedRecvs) Hold() { q.holder.RevokeSoon() }

func (g *busyGrantee) finish() {
	g.report = hca.GrantReport{}
	g.from.Net.Do(g.grant.Revoke)
}

func (e *end) wantReceives(status ib.WCStatus, ids ...ib.WRID) {
	e.Helper()
	for i, wc := range e.want(slices.Repeat([]ib.WCStatus{status}, len(ids))...) {
		if wc.ID != ids[i] {
			e.Fatalf("receive %d completed in the place of %d", wc.ID, ids[i])
		}
	}
}

func TestAFilledReceiveServesTheSendAgain(t *testing.T) {
	simulate(t, "RC", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		a.post(a.request(ib.OpWrite, b, 8))
		a.want(ib.WCSuccess)
		b.recv(1, b.sge(0, 8))
		b.recv(2, b.sge(8, 8))
		grantee := a.startCopy(true)
		grantee.report.Busy = false
		grantee.report.Copying = false
		a.post(a.request(ib.OpSend, b, 8))
		a.want(ib.WCSuccess)
		b.wantReceives(ib.WCSuccess, 1)
	})
}

func TestAPendingRevocation(t *testing.T) {
	simulate(t, "keeps flushed buffers from their owners", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		a.post(a.request(ib.OpWrite, b, 8))
		a.want(ib.WCSuccess)
		b.recv(1, b.sge(0, 8))
		b.recv(2, b.sge(8, 8))
		grantee := a.startCopy(true)
		a.post(a.request(ib.OpSend, b, 8))
		a.modify(ib.QPAttr{State: ib.StateError}, 0)
		b.modify(ib.QPAttr{State: ib.StateError}, 0)
		a.want()
		b.want()
		grantee.finish()
		a.want(ib.WCFlushErr)
		b.wantReceives(ib.WCFlushErr, 1, 2)
	})
	simulate(t, "holds up the adapter's atomics without a retry", func(t *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		c, d := r.pair(ib.RC, func(from, _ *ib.QPAttr) { from.Retries, from.RNRRetries = 0, 0 })
		a.post(a.request(ib.OpFetchAdd, b, 8))
		a.want(ib.WCSuccess)
		grantee := a.startCopy(false)
		add := c.request(ib.OpFetchAdd, d, 8)
		add.CompareAdd = 1
		c.post(c.request(ib.OpRead, d, 8), add)
		elapse(100 * ackTimeout.Duration())
		c.want(ib.WCSuccess)
		before := binary.NativeEndian.Uint64(d.buf)
		grantee.finish()
		c.want(ib.WCSuccess)
		if after := binary.NativeEndian.Uint64(d.buf); before != 0 || after != 1 {
			t.Errorf("the target was %d during the copy and %d after it, want 0 and 1", before, after)
		}
	})
	simulate(t, "keeps the order of receives that other senders take", func(_ *testing.T, r *rig) {
		a, b, grantee := r.interruptDatagram()
		datagram := a.request(ib.OpSend, b, 8)
		a.post(datagram, datagram)
		b.want()
		grantee.finish()
		b.wantReceives(ib.WCSuccess, 1, 2, 3)
	})
	simulate(t, "gives the receive of a sender that has gone to the next datagram", func(_ *testing.T, r *rig) {
		a, b, grantee := r.interruptDatagram()
		r.Net.Do(a.qp.Destroy)
		b.want()
		grantee.finish()
		b.wantReceives(ib.WCSuccess, 1)
	})
}

// interruptDatagram leaves a in the middle of a copy to the first of b's three receives, and has
// another QP send b a datagram meanwhile.
func (r *rig) interruptDatagram() (a, b *end, grantee *busyGrantee) {
	const streak = 8
	a, b = r.pair(ib.UD)
	other, _ := r.pair(ib.UD)
	datagram := a.request(ib.OpSend, b, 8)
	for range streak {
		b.recv(0, b.sge(0, wire.GRHSize+8))
		a.post(datagram)
		b.want(ib.WCSuccess)
	}
	for id := ib.WRID(1); id <= 3; id++ {
		b.recv(id, b.sge(0, wire.GRHSize+8))
	}
	grantee = a.startCopy(true)
	b.qp.Recvs = lockedRecvs{b.qp.Recvs, grantee.grant}
	other.post(other.request(ib.OpSend, b, 8))
	other.want(ib.WCSuccess)
	return a, b, grantee
}
