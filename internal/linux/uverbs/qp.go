//go:build linux

package uverbs

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
	"github.com/verbena-ib/verbena/internal/loop"
)

// qp is a queue pair, like Linux's struct ib_uqp_object.
type qp struct {
	*device.QP
	events eventSource
	direct *direct.QP
	rung   bool // it is in File.rung
}

// qpRings is struct rxe_create_qp_resp.
type qpRings struct{ Recvs, Sends abi.MapInfo }

type (
	createQPResponse   = response[abi.CreateQPResp, qpRings]
	createQPExResponse = response[extended[abi.CreateQPResp], qpRings]
)

const (
	opCreateQP = "create QP"
	opModifyQP = "modify QP"
)

// lookUpQPParts finds the PD, the CQs and the SRQ that a new QP is to use.
func (r *request) lookUpQPParts(in *abi.QPInit) (parts device.QPParts, err error) {
	pd, pdErr := r.pds.get(in.PD)
	sendCQ, sendErr := r.cqs.get(in.SendCQ)
	recvCQ, recvErr := r.cqs.get(in.RecvCQ)
	if err := cmp.Or(pdErr, sendErr, recvErr); err != nil {
		return parts, err
	}
	parts = device.QPParts{PD: pd, SendCQ: sendCQ.CQ, RecvCQ: recvCQ.CQ}
	if in.HasSRQ != 0 {
		s, err := r.srqs.get(in.SRQ)
		if err != nil {
			return parts, err
		}
		parts.SRQ = s.SRQ
	}
	return parts, nil
}

func toCaps(c abi.QPCaps) ib.QPCaps {
	return ib.QPCaps{
		SendWRs: int(c.SendWRs), RecvWRs: int(c.RecvWRs),
		SendSGEs: int(c.SendSGEs), RecvSGEs: int(c.RecvSGEs), Inline: int(c.Inline),
	}
}

func fromCaps(c ib.QPCaps) abi.QPCaps {
	return abi.QPCaps{
		SendWRs: uint32(c.SendWRs), RecvWRs: uint32(c.RecvWRs),
		SendSGEs: uint32(c.SendSGEs), RecvSGEs: uint32(c.RecvSGEs), Inline: uint32(c.Inline),
	}
}

func (r *request) createQP(in *abi.CreateQP) (out createQPResponse, err error) {
	typ := ib.QPType(in.Type)
	if typ < ib.RC {
		return out, cause.Refuse(opCreateQP, unix.EINVAL, "QP0 and QP1 are not for programs")
	}
	parts, err := r.lookUpQPParts(&in.QPInit)
	if err != nil {
		return out, err
	}
	q := &qp{events: eventSource{file: r.async, cookie: in.Cookie}}
	q.QP, err = r.ctx.NewQP(parts, hca.QPConfig{
		Type:      typ,
		Caps:      toCaps(in.Caps),
		SignalAll: in.SignalAll != 0,
		OnEvent:   q.events.postAsync,
	})
	if err != nil {
		return out, err
	}
	hw := q.HW()
	out.core = abi.CreateQPResp{Handle: r.qps.add(q), QPN: hw.Num(), Caps: fromCaps(hw.Config().Caps)}
	out.driver.Sends = mapInfo(rxe.RingOf(hw.Sends))
	if parts.SRQ == nil {
		out.driver.Recvs = mapInfo(rxe.RingOf(hw.Recvs))
	}
	q.direct = r.direct.AddQP(direct.Handle(out.core.Handle), hw, r.noticeAt != 0)
	r.notice = q.direct.CreatedNotice(in.Cookie)
	if net := r.server.net; !hw.IsSanitized() {
		hw.Continue = func() { q.nextSlice(&net.Loop) }
	}
	return out, nil
}

// nextSlice resumes a send queue that has yielded the Loop, in the way that drain runs one whose
// doorbell has rung. So a deep queue can be granted to the library again between two slices. That
// would never happen if the engine first had to empty a queue that the program keeps filling.
func (q *qp) nextSlice(l *loop.Loop) {
	q.direct.Doorbell()
	l.Defer(loop.Func(func() {
		if !q.Gone() {
			q.direct.Grant()
		}
	}))
}

func (r *request) createQPEx(in *abi.CreateQPEx) (createQPExResponse, error) {
	if in.CompMask != 0 || in.Flags != 0 {
		return createQPExResponse{}, cause.Refuse(opCreateQP, unix.EOPNOTSUPP,
			"creation flags and indirection tables are not supported")
	}
	out, err := r.createQP(&abi.CreateQP{QPInit: in.QPInit})
	return extend(out), err
}

func (r *request) modifyQP(in *abi.ModifyQP) error {
	q, hw, err := use[*hca.QP](&r.qps, in.Handle, opModifyQP)
	if err != nil {
		return err
	}
	mask := ib.QPAttrMask(in.Mask)
	if mask&ib.AttrQKey != 0 {
		if err := r.server.QKeys.Check(r.thread, r.device.Host, opModifyQP, in.QKey); err != nil {
			return err
		}
	}
	defer q.direct.Refresh()
	if err := hw.Modify(toQPAttr(in), mask); err != nil {
		return err
	}
	if hw.State() == ib.StateReset {
		r.notice = q.direct.EmptiedNotice()
	}
	return nil
}

func toQPAttr(in *abi.ModifyQP) ib.QPAttr {
	return ib.QPAttr{
		State:         ib.QPState(in.State),
		CurrentState:  ib.QPState(in.CurrentState),
		NotifyDrained: in.Drain != 0,
		Access:        ib.Access(in.Access),
		PKeyIndex:     in.PKeyIndex,
		Port:          in.Port,
		QKey:          in.QKey,
		Path:          toPath(in.Dest),
		MTU:           in.MTU,
		DestQP:        in.DestQP,
		RecvPSN:       in.RecvPSN,
		SendPSN:       in.SendPSN,
		Timeout:       ib.AckTimeout(in.Timeout),
		Retries:       in.Retries,
		RNRRetries:    in.RNRRetries,
		RNRTimer:      ib.RNRTimer(in.RNRTimer),
		RdAtomic:      in.RdAtomic,
		DestRdAtomic:  in.DestRdAtomic,
		Migration:     ib.MigrationState(in.Migration),
		Alt: ib.AltPath{
			Path:      toPath(in.AltDest),
			PKeyIndex: in.AltPKeyIndex,
			Port:      in.AltPort,
			Timeout:   ib.AckTimeout(in.AltTimeout),
		},
	}
}

func fromQPAttr(a ib.QPAttr) abi.QPAttr {
	return abi.QPAttr{
		State:        uint8(a.State),
		CurrentState: uint8(a.CurrentState),
		Drain:        abi.Flag(a.Draining),
		Access:       uint32(a.Access),
		PKeyIndex:    a.PKeyIndex,
		Port:         a.Port,
		QKey:         a.QKey,
		MTU:          a.MTU,
		DestQP:       a.DestQP,
		RecvPSN:      a.RecvPSN,
		SendPSN:      a.SendPSN,
		Timeout:      uint8(a.Timeout),
		Retries:      a.Retries,
		RNRRetries:   a.RNRRetries,
		RNRTimer:     uint8(a.RNRTimer),
		RdAtomic:     a.RdAtomic,
		DestRdAtomic: a.DestRdAtomic,
		Migration:    uint8(a.Migration),
		AltPKeyIndex: a.Alt.PKeyIndex,
		AltPort:      a.Alt.Port,
		AltTimeout:   uint8(a.Alt.Timeout),
	}
}

func (r *request) queryQP(in *abi.HandleArgs) (abi.QueryQPResp, error) {
	_, hw, err := use[*hca.QP](&r.qps, in.Handle, "query QP")
	if err != nil {
		return abi.QueryQPResp{}, err
	}
	attr := hw.Query()
	config := hw.Config()
	return abi.QueryQPResp{
		QPAttr:    fromQPAttr(attr),
		Dest:      fromPath(attr.Path),
		AltDest:   fromPath(attr.Alt.Path),
		Caps:      fromCaps(config.Caps),
		SignalAll: config.SignalAll,
	}, nil
}

// destroyQP destroys a QP, and returns how many of its events the program has read.
func (r *request) destroyQP(in *abi.HandleArgs) (uint32, error) {
	q, err := destroy(&r.qps, in.Handle)
	if err != nil {
		return 0, err
	}
	q.direct.Remove()
	r.notice = q.direct.EmptiedNotice()
	return q.events.withdraw(), nil
}

func (r *request) attachMcast(in *abi.Mcast) error {
	_, hw, err := use[*hca.QP](&r.qps, in.QP, "attach to a multicast group")
	if err != nil {
		return err
	}
	return hw.Attach(in.GID, in.LID)
}

func (r *request) detachMcast(in *abi.Mcast) error {
	_, hw, err := use[*hca.QP](&r.qps, in.QP, "detach from a multicast group")
	if err != nil {
		return err
	}
	return hw.Detach(in.GID)
}
