package embedded

import (
	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// cq is a backend.CQ.
type cq struct{ *device.CQ }

func (d *openDevice) NewCQ(depth int, notify func(), onEvent ib.EventHandler) (backend.CQ, error) {
	made, err := d.ctx.NewCQ(hca.CQConfig{Depth: depth, OnCompletion: notify, OnEvent: onEvent})
	return cq{CQ: made}, err
}

func (c cq) Poll(n int) ([]ib.WC, error) {
	return c.HW().Queue.(*hca.LocalCompletions).Take(n), nil
}

func (c cq) Arm() error {
	hw, err := c.Use("arm CQ")
	if err != nil {
		return err
	}
	hw.Arm(hca.ArmNext)
	return nil
}

func postRecvs(to hca.RecvQueue, requests []ib.RecvWR) (int, error) {
	for i := range requests {
		if err := to.(*hca.LocalRecvs).Post(requests[i].ID, requests[i].SGEs...); err != nil {
			return i, err
		}
	}
	return len(requests), nil
}

// srq is a backend.SRQ.
type srq struct{ *device.SRQ }

func (p pd) NewSRQ(depth, spans int, onEvent ib.EventHandler) (backend.SRQ, error) {
	made, err := p.ctx.NewSRQ(p.PD, hca.SRQConfig{Depth: depth, SGEs: spans, OnEvent: onEvent})
	return srq{SRQ: made}, err
}

func (s srq) PostRecv(requests []ib.RecvWR) (int, error) { return postRecvs(s.HW().Queue, requests) }

func (s srq) SetLimit(n int) error {
	hw, err := s.Use("modify SRQ")
	if err != nil {
		return err
	}
	return hw.Modify(hca.SRQChange{Limit: &n})
}

// qp is a backend.QP.
type qp struct{ *device.QP }

func (p pd) NewQP(c backend.QPConfig) (backend.QP, ib.QPN, error) {
	parts := device.QPParts{PD: p.PD, SendCQ: c.SendCQ.(cq).CQ, RecvCQ: c.RecvCQ.(cq).CQ}
	if c.SRQ != nil {
		parts.SRQ = c.SRQ.(srq).SRQ
	}
	made, err := p.ctx.NewQP(parts, hca.QPConfig{Type: c.Type, Caps: c.Caps, OnEvent: c.OnEvent})
	if err != nil {
		return nil, 0, err
	}
	return qp{QP: made}, made.HW().Num(), nil
}

func (q qp) PostRecv(requests []ib.RecvWR) (int, error) {
	if q.HW().State() == ib.StateError {
		q.HW().Doorbell() // so that the adapter flushes the requests
	}
	return postRecvs(q.HW().Recvs, requests)
}

// PostSend carries plain requests out at once on the direct path, and queues the others for the
// adapter, whose doorbell takes effect when the Loop is released. The direct path never yields
// the Loop, so one call moves at most hca.SliceBytes by it.
func (q qp) PostSend(requests []backend.Send) (int, error) {
	var bytes uint64
	for i := range requests {
		wr := &requests[i]
		bytes += wr.Len()
		if bytes <= hca.SliceBytes && q.HW().TryDirect(&wr.SendWR) {
			continue
		}
		q.HW().Doorbell()
		if wr.AH != nil {
			wr.To.AH = wr.AH.(*device.AH).HW()
		}
		if err := q.HW().Sends.(*hca.LocalSends).Post(&wr.SendWR); err != nil {
			return i, err
		}
	}
	return len(requests), nil
}

func (q qp) Modify(attr ib.QPAttr, mask ib.QPAttrMask) error {
	hw, err := q.Use("modify QP")
	if err != nil {
		return err
	}
	return hw.Modify(attr, mask)
}

func (q qp) Query() (ib.QPAttr, error) {
	hw, err := q.Use("query QP")
	if err != nil {
		return ib.QPAttr{}, err
	}
	return hw.Query(), nil
}

func (q qp) Attach(group ib.GID, lid ib.LID) error {
	hw, err := q.Use("attach to a multicast group")
	if err != nil {
		return err
	}
	return hw.Attach(group, lid)
}

func (q qp) Detach(group ib.GID, _ ib.LID) error {
	hw, err := q.Use("detach from a multicast group")
	if err != nil {
		return err
	}
	return hw.Detach(group)
}
