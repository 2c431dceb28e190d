package hca_test

import (
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// fakeGrantee reports whatever a test has put in it.
type fakeGrantee struct {
	report      hca.GrantReport
	revocations int
}

func (g *fakeGrantee) Revoke() hca.GrantReport {
	g.revocations++
	return g.report
}

func (g *fakeGrantee) Traffic() (out, back fabric.Traffic) { return g.report.Out, g.report.Back }

func (g *fakeGrantee) Requests() hca.RDMARequests { return g.report.Requests }

// grantTo grants the end's send queue.
func (e *end) grantTo(grantee hca.Grantee) (grant *hca.Grant) {
	e.Helper()
	e.do(func() error {
		grant = e.qp.OfferGrant()
		if grant == nil {
			return fmt.Errorf("%v offers no grant", e.qp)
		}
		grant.Accept(grantee)
		return nil
	})
	return grant
}

func TestAGrantsTrafficIsCountedExactlyOnce(t *testing.T) {
	for _, busy := range []bool{false, true} {
		simulate(t, fmt.Sprint("busy: ", busy), func(t *testing.T, r *rig) {
			a, b := r.pair(ib.RC)
			establish(a, b)
			beforeA, beforeB := a.counters(), b.counters()
			wantCounted := func(packets uint64) {
				t.Helper()
				nowA, nowB := a.counters(), b.counters()
				got := [...]uint64{
					nowA[ib.SentPackets] - beforeA[ib.SentPackets],
					nowB[ib.ReceivedWords] - beforeB[ib.ReceivedWords],
					nowB[ib.SentPackets] - beforeB[ib.SentPackets],
					nowA[ib.ReceivedWords] - beforeA[ib.ReceivedWords],
				}
				if want := [...]uint64{packets, 100 * packets, 2 * packets, 7 * packets}; got != want {
					t.Errorf("counted %v, want %v", got, want)
				}
			}
			grantee := new(fakeGrantee)
			carry := func(packets uint64) {
				grantee.report.Out = fabric.Traffic{Packets: packets, Words: 100 * packets}
				grantee.report.Back = fabric.Traffic{Packets: 2 * packets, Words: 7 * packets}
			}
			grant := a.grantTo(grantee)
			carry(3)
			wantCounted(3)
			wantCounted(3)
			carry(2) // a reading that lags
			wantCounted(3)
			if grantee.revocations != 0 {
				t.Error("reading the counters revoked the grant")
			}

			carry(5)
			grantee.report.Busy = busy
			r.Net.Do(grant.Revoke)
			wantCounted(5)
			carry(9) // only the first report counts
			wantCounted(5)
			grantee.report.Busy = false
			r.Net.Do(grant.Revoke)
			wantCounted(5)
		})
	}
}

func TestWhatAGranteeExecutedTakesNoEffectAgain(t *testing.T) {
	write := func(a, b *end, at ib.Addr) ib.SendWR {
		wr := a.request(ib.OpWrite, b, 3000)
		wr.RemoteAddr = at
		return wr
	}
	start := func(r *rig, typ ib.QPType, report hca.GrantReport) (a, b *end) {
		a, b = r.pair(typ)
		establish(a, b)
		a.buf[0] = 1
		a.grantTo(&fakeGrantee{report: report})
		return a, b
	}
	for _, typ := range []ib.QPType{ib.RC, ib.UC} {
		for _, delay := range []time.Duration{0, time.Millisecond} {
			simulate(t, fmt.Sprint(typ, " writes with a delay of ", delay), func(t *testing.T, r *rig) {
				a, b := start(r, typ, hca.GrantReport{RequestsExecuted: 2})
				a.impair(fabric.Impairment{Delay: delay})
				a.post(write(a, b, 0), write(a, b, 4000), write(a, b, 8000))
				elapse(time.Second)
				a.want(ib.WCSuccess, ib.WCSuccess, ib.WCSuccess)
				if got := [...]byte{b.buf[0], b.buf[4000], b.buf[8000]}; got != [...]byte{0, 0, 1} {
					t.Errorf("the writes left %v, and only the last should land", got)
				}
			})
		}
	}
	simulate(t, "an atomic that was in doubt", func(t *testing.T, r *rig) {
		a, b := start(r, ib.RC, hca.GrantReport{ExecutionInDoubt: true})
		add := a.request(ib.OpFetchAdd, b, 8)
		add.CompareAdd = 5
		a.post(add)
		a.want()
		r.Net.Do(func() { a.qp.Resume(1) })
		a.want(ib.WCSuccess)
		if a.buf[0] != 1 {
			t.Error("the result that the grantee had stored was overwritten")
		}
		a.post(add)
		if sum := binary.NativeEndian.Uint64(b.buf); sum != 5 {
			t.Errorf("the target is %d, want only the second atomic's 5", sum)
		}
	})
	simulate(t, "but a reset requester may use the PSNs again", func(t *testing.T, r *rig) {
		a, b := start(r, ib.UC, hca.GrantReport{RequestsExecuted: 1})
		a.impair(fabric.Impairment{Delay: time.Hour})
		a.post(write(a, b, 0))
		a.impair(fabric.Impairment{})
		a.modify(ib.QPAttr{State: ib.StateReset}, 0)
		attr := a.attrTo(b)
		attr.SendPSN = attr.SendPSN.Add(1)
		a.raise(attr, ib.StateRTS)
		a.post(write(a, b, 4000))
		if b.buf[4000] != 1 {
			t.Error("a new write did not land")
		}
	})
	simulate(t, "or come round to them", func(t *testing.T, r *rig) {
		a, b := start(r, ib.RC, hca.GrantReport{RequestsExecuted: 1})
		a.post(write(a, b, 0))
		a.grantTo(&fakeGrantee{report: hca.GrantReport{PSNs: int(ib.MaxPSN) + 1 - 3}})
		a.post(write(a, b, 4000))
		if b.buf[0] != 0 || b.buf[4000] != 1 {
			t.Errorf("the writes left %d and %d, want 0 and 1", b.buf[0], b.buf[4000])
		}
	})
}
