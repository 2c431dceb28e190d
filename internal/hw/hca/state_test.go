package hca_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
)

// enter returns a QP in any state.
func (r *rig) enter(typ hca.QPType, state hca.QPState) (*end, hca.QPAttr) {
	e := r.newEnd(0, typ)
	attr := e.attrTo(e)
	e.raise(attr, min(state, hca.StateRTS))
	if state == hca.StateSQE {
		e.post(hca.SendWR{Op: hca.OpRead})
	} else if state > hca.StateRTS {
		e.modify(hca.QPAttr{State: state}, 0)
	}
	e.wantState(state)
	return e, attr
}

func TestStateTable(t *testing.T) {
	allowed := map[hca.QPState][]hca.QPState{
		hca.StateReset: {hca.StateReset, hca.StateInit},
		hca.StateInit:  {hca.StateReset, hca.StateInit, hca.StateRTR, hca.StateError},
		hca.StateRTR:   {hca.StateReset, hca.StateRTS, hca.StateError},
		hca.StateRTS:   {hca.StateReset, hca.StateRTS, hca.StateSQD, hca.StateError},
		hca.StateSQD:   {hca.StateReset, hca.StateRTS, hca.StateSQD, hca.StateError},
		hca.StateSQE:   {hca.StateReset, hca.StateRTS, hca.StateError},
		hca.StateError: {hca.StateReset, hca.StateError},
	}
	for _, typ := range []hca.QPType{hca.RC, hca.UC, hca.UD} {
		simulate(t, fmt.Sprint(typ), func(t *testing.T, r *rig) {
			for from, targets := range allowed {
				for to := hca.StateReset; to <= hca.StateError+1 && (from != hca.StateSQE || typ != hca.RC); to++ {
					e, attr := r.enter(typ, from)
					attr.State = to
					set := hca.AttrState
					if to == from+1 && to <= hca.StateRTS {
						set |= steps(typ)[from]
					}
					modify := func(set hca.QPAttrMask) error { return r.try(func() error { return e.qp.Modify(attr, set) }) }
					for bit := hca.QPAttrMask(2); bit != 0; bit <<= 1 {
						if set&bit == 0 {
							continue
						}
						if err := modify(set &^ bit); !strings.HasSuffix(fmt.Sprint(err), "needs "+bit.String()) {
							t.Errorf("%v to %v without %v: %v", from, to, bit, err)
						}
					}
					if err := modify(set | 1<<19); !errors.Is(err, syscall.EINVAL) {
						t.Errorf("%v to %v with IBV_QP_CAP: %v", from, to, err)
					}
					if err := modify(set); (err == nil) != slices.Contains(targets, to) {
						t.Errorf("%v to %v: %v", from, to, err)
					}
				}
			}
		})
	}
}

func TestARefusedChangeChangesNothing(t *testing.T) {
	for cause, spoil := range map[string]func(*hca.QPAttr){
		"path_mtu":           func(a *hca.QPAttr) { a.MTU = 6 },
		"is for port 2":      func(a *hca.QPAttr) { a.Path.Port = 2 },
		"sgid_index":         func(a *hca.QPAttr) { a.Path.Global, a.Path.SGIDIndex = true, fabric.GIDTableSize },
		"max_dest_rd_atomic": func(a *hca.QPAttr) { a.DestRdAtomic = hca.MaxRdAtomic + 1 },
		"min_rnr_timer":      func(a *hca.QPAttr) { a.RNRTimer = 32 },
		"dest_qp_num":        func(a *hca.QPAttr) { a.DestQP = 1 << 24 },
	} {
		simulate(t, cause, func(t *testing.T, r *rig) {
			e, attr := r.enter(hca.RC, hca.StateInit)
			attr.State = hca.StateRTR
			spoil(&attr)
			r.Net.Do(func() {
				before := e.qp.Query()
				err := e.qp.Modify(attr, hca.AttrState|steps(hca.RC)[1])
				if !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), cause) || e.qp.Query() != before {
					t.Errorf("got %v, and %+v", err, e.qp.Query())
				}
			})
		})
	}
}

func TestAnEmptyGIDEntryIsENODATA(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		e, attr := r.enter(hca.RC, hca.StateInit)
		empty := hca.Path{Port: 1, Global: true, SGIDIndex: 1}
		attr.State = hca.StateRTR
		primary, alternate, set := attr, attr, hca.AttrState|steps(hca.RC)[1]
		primary.Path, alternate.Alt = empty, hca.AltPath{Port: 1, Path: empty}
		r.Net.Do(func() {
			before := e.qp.Query()
			_, ahErr := e.adapter.NewAH(e.pd, empty)
			for _, err := range []error{ahErr, e.qp.Modify(primary, set), e.qp.Modify(alternate, set|hca.AttrAltPath)} {
				if !errors.Is(err, syscall.ENODATA) || !strings.Contains(err.Error(), "only GID 0") {
					t.Errorf("got %v", err)
				}
			}
			if e.qp.Query() != before {
				t.Errorf("the QP changed to %+v", e.qp.Query())
			}
		})
	})
}

func TestSendQueueDrains(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		a, b := r.pair(hca.RC)
		a.impair(fabric.Impairment{Delay: time.Millisecond})
		a.post(a.request(hca.OpWrite, b, 8))
		a.modify(hca.QPAttr{State: hca.StateSQD, NotifyDrained: true}, hca.AttrNotifyDrained)
		a.post(a.request(hca.OpWrite, b, 8))
		r.Net.Do(func() {
			if err := a.qp.Modify(hca.QPAttr{State: hca.StateRTS}, hca.AttrState); !a.qp.Query().Draining || err == nil {
				t.Errorf("while draining, going back to RTS gave %v", err)
			}
		})
		elapse(time.Second)
		a.want(hca.WCSuccess)
		a.wantState(hca.StateSQD, hca.EventSQDrained)
		a.modify(hca.QPAttr{State: hca.StateRTS}, 0)
		elapse(time.Second)
		a.want(hca.WCSuccess)
	})
}

func TestSendQueueErrorLeavesReceivesAlone(t *testing.T) {
	simulate(t, "UD", func(_ *testing.T, r *rig) {
		a, b := r.pair(hca.UD)
		a.recv(0, a.sge(0, 100))
		a.post(a.request(hca.OpSend, b, 4097), a.request(hca.OpSend, b, 1))
		a.want(hca.WCLocalLengthErr, hca.WCFlushErr)
		a.wantState(hca.StateSQE)
		b.post(b.request(hca.OpSend, a, 1))
		a.want(hca.WCSuccess)
		a.modify(hca.QPAttr{State: hca.StateRTS}, 0)
		a.post(a.request(hca.OpSend, b, 4096))
		a.want(hca.WCSuccess)
	})
}

func TestErrorFlushesAndResetForgets(t *testing.T) {
	simulate(t, "RC", func(_ *testing.T, r *rig) {
		a, b := r.pair(hca.RC)
		a.recv(0)
		a.post(a.request(hca.OpSend, b, 1))
		a.modify(hca.QPAttr{State: hca.StateError}, 0)
		a.want(hca.WCFlushErr, hca.WCFlushErr)
		a.post(hca.SendWR{Op: hca.OpSend})
		a.recv(0)
		a.want(hca.WCFlushErr, hca.WCFlushErr)

		b.recv(1)
		a.modify(hca.QPAttr{State: hca.StateReset}, 0)
		b.modify(hca.QPAttr{State: hca.StateReset}, 0)
		connect(a, b)
		b.recv(2, b.sge(0, 1))
		a.post(a.request(hca.OpSend, b, 1))
		a.want(hca.WCSuccess)
		b.want(hca.WCSuccess)
	})
}

func TestMigrationToTheOtherPort(t *testing.T) {
	description, err := topology.Parse("test", []byte(`
version: 1
hosts:
  - {name: a, adapters: [{name: hca, ports: 2}]}
  - {name: b, adapters: [{name: hca, ports: 2}]}
switches: [{name: s}]
cables: [[a/hca/1, s/1], [a/hca/2, s/2], [b/hca/1, s/3], [b/hca/2, s/4]]`))
	if err != nil {
		t.Fatal(err)
	}
	simulate(t, "RC", func(t *testing.T, _ *rig) {
		r := newRigOf(t, description)
		a, b := r.pair(hca.RC)
		for from, to := range map[*end]*end{a: b, b: a} {
			alt := hca.AltPath{Port: 2, Timeout: ackTimeout, Path: hca.Path{Port: 2, DLID: to.adapter.Port(2).LID(0)}}
			from.modify(hca.QPAttr{State: hca.StateRTS, Alt: alt, Migration: hca.Rearm}, hca.AttrAltPath|hca.AttrMigration)
		}
		a.post(a.request(hca.OpWrite, b, 8)) // arms both
		r.Net.Do(func() { a.port.SetCut(true) })
		a.post(a.request(hca.OpWrite, b, 8))
		elapse(time.Second)
		if wcs := a.want(hca.WCSuccess, hca.WCSuccess); wcs[1].Port != 2 {
			t.Errorf("completed on port %d", wcs[1].Port)
		}
		a.wantState(hca.StateRTS, hca.EventPathMigrated)
		b.wantState(hca.StateRTS, hca.EventPathMigrated)
	})
}
