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
	"github.com/verbena-ib/verbena/internal/ib"
)

// enter returns a QP in any state.
func (r *rig) enter(typ ib.QPType, state ib.QPState) (*end, ib.QPAttr) {
	e := r.newEnd(0, typ)
	attr := e.attrTo(e)
	e.raise(attr, min(state, ib.StateRTS))
	if state == ib.StateSQE {
		e.post(ib.SendWR{Op: ib.OpRead})
	} else if state > ib.StateRTS {
		e.modify(ib.QPAttr{State: state}, 0)
	}
	e.wantState(state)
	return e, attr
}

func TestStateTable(t *testing.T) {
	allowed := map[ib.QPState][]ib.QPState{
		ib.StateReset: {ib.StateReset, ib.StateInit},
		ib.StateInit:  {ib.StateReset, ib.StateInit, ib.StateRTR, ib.StateError},
		ib.StateRTR:   {ib.StateReset, ib.StateRTS, ib.StateError},
		ib.StateRTS:   {ib.StateReset, ib.StateRTS, ib.StateSQD, ib.StateError},
		ib.StateSQD:   {ib.StateReset, ib.StateRTS, ib.StateSQD, ib.StateError},
		ib.StateSQE:   {ib.StateReset, ib.StateRTS, ib.StateError},
		ib.StateError: {ib.StateReset, ib.StateError},
	}
	for _, typ := range []ib.QPType{ib.RC, ib.UC, ib.UD} {
		simulate(t, fmt.Sprint(typ), func(t *testing.T, r *rig) {
			for from, targets := range allowed {
				if from == ib.StateSQE && typ == ib.RC {
					continue // RC has no such state
				}
				for to := ib.StateReset; to <= ib.StateError+1; to++ {
					e, attr := r.enter(typ, from)
					attr.State = to
					set := ib.AttrState
					if to == from+1 && to <= ib.StateRTS {
						set |= steps(typ)[from]
					}
					modify := func(set ib.QPAttrMask) error {
						return r.try(func() error { return e.qp.Modify(attr, set) })
					}
					for bit := ib.QPAttrMask(2); bit != 0; bit <<= 1 {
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
	for cause, spoil := range map[string]func(*ib.QPAttr){
		"path_mtu":           func(a *ib.QPAttr) { a.MTU = 6 },
		"is for port 2":      func(a *ib.QPAttr) { a.Path.Port = 2 },
		"sgid_index":         func(a *ib.QPAttr) { a.Path.Global, a.Path.SGIDIndex = true, fabric.GIDTableSize },
		"max_dest_rd_atomic": func(a *ib.QPAttr) { a.DestRdAtomic = hca.MaxRdAtomic + 1 },
		"min_rnr_timer":      func(a *ib.QPAttr) { a.RNRTimer = 32 },
		"dest_qp_num":        func(a *ib.QPAttr) { a.DestQP = 1 << 24 },
	} {
		simulate(t, cause, func(t *testing.T, r *rig) {
			e, attr := r.enter(ib.RC, ib.StateInit)
			attr.State = ib.StateRTR
			spoil(&attr)
			r.Net.Do(func() {
				before := e.qp.Query()
				err := e.qp.Modify(attr, ib.AttrState|steps(ib.RC)[1])
				if !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), cause) || e.qp.Query() != before {
					t.Errorf("got %v, and %+v", err, e.qp.Query())
				}
			})
		})
	}
}

func TestAnEmptyGIDEntryIsENODATA(t *testing.T) {
	simulate(t, "RC", func(t *testing.T, r *rig) {
		e, attr := r.enter(ib.RC, ib.StateInit)
		empty := ib.Path{Port: 1, Global: true, SGIDIndex: 1}
		attr.State = ib.StateRTR
		primary, alternate, set := attr, attr, ib.AttrState|steps(ib.RC)[1]
		primary.Path, alternate.Alt = empty, ib.AltPath{Port: 1, Path: empty}
		r.Net.Do(func() {
			before := e.qp.Query()
			_, ahErr := e.adapter.NewAH(e.pd, empty)
			for _, err := range []error{ahErr, e.qp.Modify(primary, set), e.qp.Modify(alternate, set|ib.AttrAltPath)} {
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
		a, b := r.pair(ib.RC)
		a.impair(fabric.Impairment{Delay: time.Millisecond})
		a.post(a.request(ib.OpWrite, b, 8))
		a.modify(ib.QPAttr{State: ib.StateSQD, NotifyDrained: true}, ib.AttrNotifyDrained)
		a.post(a.request(ib.OpWrite, b, 8))
		r.Net.Do(func() {
			if err := a.qp.Modify(ib.QPAttr{State: ib.StateRTS}, ib.AttrState); !a.qp.Query().Draining || err == nil {
				t.Errorf("while draining, going back to RTS gave %v", err)
			}
		})
		elapse(time.Second)
		a.want(ib.WCSuccess)
		a.wantState(ib.StateSQD, ib.EventSQDrained)
		a.modify(ib.QPAttr{State: ib.StateRTS}, 0)
		elapse(time.Second)
		a.want(ib.WCSuccess)
	})
}

func TestSendQueueErrorLeavesReceivesAlone(t *testing.T) {
	simulate(t, "UD", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.UD)
		a.recv(0, a.sge(0, 100))
		a.post(a.request(ib.OpSend, b, 4097), a.request(ib.OpSend, b, 1))
		a.want(ib.WCLocalLengthErr, ib.WCFlushErr)
		a.wantState(ib.StateSQE)
		b.post(b.request(ib.OpSend, a, 1))
		a.want(ib.WCSuccess)
		a.modify(ib.QPAttr{State: ib.StateRTS}, 0)
		a.post(a.request(ib.OpSend, b, 4096))
		a.want(ib.WCSuccess)
	})
}

func TestErrorFlushesAndResetForgets(t *testing.T) {
	simulate(t, "RC", func(_ *testing.T, r *rig) {
		a, b := r.pair(ib.RC)
		a.recv(0)
		a.post(a.request(ib.OpSend, b, 1))
		a.modify(ib.QPAttr{State: ib.StateError}, 0)
		a.want(ib.WCFlushErr, ib.WCFlushErr)
		a.post(ib.SendWR{Op: ib.OpSend})
		a.recv(0)
		a.want(ib.WCFlushErr, ib.WCFlushErr)

		b.recv(1)
		a.modify(ib.QPAttr{State: ib.StateReset}, 0)
		b.modify(ib.QPAttr{State: ib.StateReset}, 0)
		connect(a, b)
		b.recv(2, b.sge(0, 1))
		a.post(a.request(ib.OpSend, b, 1))
		a.want(ib.WCSuccess)
		b.want(ib.WCSuccess)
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
		a, b := r.pair(ib.RC)
		for from, to := range map[*end]*end{a: b, b: a} {
			alt := ib.AltPath{Port: 2, Timeout: ackTimeout, Path: ib.Path{Port: 2, DLID: to.adapter.Port(2).LID(0)}}
			from.modify(ib.QPAttr{State: ib.StateRTS, Alt: alt, Migration: ib.Rearm}, ib.AttrAltPath|ib.AttrMigration)
		}
		a.post(a.request(ib.OpWrite, b, 8)) // arms both
		r.Net.Do(func() { a.port.SetCut(true) })
		a.post(a.request(ib.OpWrite, b, 8))
		elapse(time.Second)
		if wcs := a.want(ib.WCSuccess, ib.WCSuccess); wcs[1].Port != 2 {
			t.Errorf("completed on port %d", wcs[1].Port)
		}
		a.wantState(ib.StateRTS, ib.EventPathMigrated)
		b.wantState(ib.StateRTS, ib.EventPathMigrated)
	})
}
