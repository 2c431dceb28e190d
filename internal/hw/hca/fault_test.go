package hca_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/hca"
)

func TestTheRemoteKeyIsCheckedBeforeTheLocalOne(t *testing.T) {
	for _, op := range []hca.WROpcode{hca.OpRead, hca.OpCompareSwap, hca.OpFetchAdd} {
		simulate(t, op.String(), func(_ *testing.T, r *rig) {
			a, b := r.pair(hca.RC)
			wr := a.request(op, b, 8)
			wr.RKey, wr.SGEs[0].LKey = 0, 0
			a.post(wr)
			a.want(hca.WCRemoteAccessErr)
		})
	}
}

func TestAWriteWithImmediateAndABadKey(t *testing.T) {
	for size, status := range map[int]hca.WCStatus{1024: hca.WCLocalAccessErr, 1025: hca.WCFlushErr} {
		simulate(t, fmt.Sprint(size, " bytes"), func(_ *testing.T, r *rig) {
			a, b := r.pair(hca.RC)
			b.recv(0)
			b.recv(1)
			wr := a.request(hca.OpWriteImm, b, size)
			wr.RKey = 0
			a.post(wr)
			a.want(hca.WCRemoteAccessErr)
			b.want(status, hca.WCFlushErr)
		})
	}
}

func TestAFailedInvalidationGetsNoNAK(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		a, b := r.pair(hca.RC)
		b.recv(0, b.sge(0, 8))
		a.post(a.request(hca.OpSendInvalidate, b, 8)) // the key is a region's
		b.want(hca.WCRemoteInvalidErr)
		b.wantState(hca.StateError)
		a.want()
		elapse(time.Second)
		a.want(hca.WCRetryExceededErr)
		r.wantCause("takes no packets since it failed (its key cannot be invalidated")
		r.Net.Do(func() {
			if misuses := r.Net.Causes.Misuses(); len(misuses) != 1 {
				t.Errorf("the misuses are %v", misuses)
			}
		})
	})
}

func TestAnUnreliableMessageThatIsTooLongLeavesTheQPWorking(t *testing.T) {
	for _, typ := range []hca.QPType{hca.UC, hca.UD} {
		for _, shared := range []bool{false, true} {
			simulate(t, fmt.Sprint(typ, " with an SRQ: ", shared), func(t *testing.T, r *rig) {
				a := r.newEnd(0, typ)
				b := r.newEnd(1, typ, func(e *end, config *hca.QPConfig) {
					if shared {
						config.SRQ, _ = e.adapter.NewSRQ(hca.Local{}, hca.SRQConfig{PD: e.pd, Depth: 2})
					}
				})
				connect(a, b)
				b.recv(0, b.sge(0, 2000))
				b.recv(1, b.sge(0, 2000))
				a.post(a.request(hca.OpSend, b, 2001))
				var next hca.WRID
				if shared {
					b.want(hca.WCLocalLengthErr)
					next = 1
				}
				a.post(a.request(hca.OpSend, b, 8))
				if wc := b.want(hca.WCSuccess)[0]; wc.ID != next {
					t.Errorf("the next message took receive %d", wc.ID)
				}
				b.wantState(hca.StateRTS)
				r.wantCause("do not fit a receive of 2000")
			})
		}
	}
}
