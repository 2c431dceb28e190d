package hca_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

func TestTheRemoteKeyIsCheckedBeforeTheLocalOne(t *testing.T) {
	for _, op := range []ib.WROpcode{ib.OpRead, ib.OpCompareSwap, ib.OpFetchAdd} {
		simulate(t, op.String(), func(_ *testing.T, r *rig) {
			a, b := r.pair(ib.RC)
			wr := a.request(op, b, 8)
			wr.RKey, wr.SGEs[0].LKey = 0, 0
			a.post(wr)
			a.want(ib.WCRemoteAccessErr)
		})
	}
}

func TestAWriteWithImmediateAndABadKey(t *testing.T) {
	for size, status := range map[int]ib.WCStatus{1024: ib.WCLocalAccessErr, 1025: ib.WCFlushErr} {
		simulate(t, fmt.Sprint(size, " bytes"), func(_ *testing.T, r *rig) {
			a, b := r.pair(ib.RC)
			b.recv(0)
			b.recv(1)
			wr := a.request(ib.OpWriteImm, b, size)
			wr.RKey = 0
			a.post(wr)
			a.want(ib.WCRemoteAccessErr)
			b.want(status, ib.WCFlushErr)
		})
	}
}

func TestAFailedInvalidationGetsNoNAK(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		b.recv(0, b.sge(0, 8))
		a.post(a.request(ib.OpSendInvalidate, b, 8)) // the key is a region's
		b.want(ib.WCRemoteInvalidErr)
		b.wantState(ib.StateError)
		a.want()
		elapse(time.Second)
		a.want(ib.WCRetryExceededErr)
		r.wantCause("takes no packets since it failed (its key cannot be invalidated")
		r.Net.Do(func() {
			if misuses := r.Net.Causes.Misuses(); len(misuses) != 1 {
				t.Errorf("the misuses are %v", misuses)
			}
		})
	})
}

func TestAnUnreliableMessageThatIsTooLongLeavesTheQPWorking(t *testing.T) {
	for _, typ := range []ib.QPType{ib.UC, ib.UD} {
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
				a.post(a.request(ib.OpSend, b, 2001))
				var next ib.WRID
				if shared {
					b.want(ib.WCLocalLengthErr)
					next = 1
				}
				a.post(a.request(ib.OpSend, b, 8))
				if wc := b.want(ib.WCSuccess)[0]; wc.ID != next {
					t.Errorf("the next message took receive %d", wc.ID)
				}
				b.wantState(ib.StateRTS)
				r.wantCause("do not fit a receive of 2000")
			})
		}
	}
}

// unmapped is memory that can be neither read nor written.
type unmapped struct{}

func (unmapped) Read([]byte, ib.Addr) error  { return errors.New("the page is not mapped") }
func (unmapped) Write([]byte, ib.Addr) error { return errors.New("the page is not mapped") }

func TestAPayloadThatCannotBeReadFailsAtItsSender(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Millisecond} {
		simulate(t, fmt.Sprint("a send with a delay of ", delay), func(_ *testing.T, r *rig) {
			a, b := r.pair(ib.RC)
			a.useSpace(unmapped{}, 4000)
			a.impair(fabric.Impairment{Delay: delay})
			b.recv(0, b.sge(0, 4000))
			a.post(a.request(ib.OpSend, b, 4000))
			elapse(time.Second)
			a.want(ib.WCLocalProtectionErr)
			b.want()
			b.wantState(ib.StateRTS)
			r.wantCause("LOC_PROT_ERR: the page is not mapped")
		})
		simulate(t, fmt.Sprint("a read's response with a delay of ", delay), func(_ *testing.T, r *rig) {
			a, b := r.pair(ib.RC)
			b.useSpace(unmapped{}, 4000)
			b.impair(fabric.Impairment{Delay: delay})
			a.post(a.request(ib.OpRead, b, 4000))
			elapse(time.Second)
			a.want(ib.WCRemoteAccessErr)
			b.wantState(ib.StateError, ib.EventQPAccessError)
			r.wantCause("refused it: the page is not mapped on node2/hca1")
		})
	}
}
