package embedded

import (
	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// cq is a backend.CQ.
type cq struct {
	*device.CQ
	device *openDevice
}

func (d *openDevice) NewCQ(depth int, notify func(), onEvent ib.EventHandler) (backend.CQ, error) {
	made, err := d.ctx.NewCQ(hca.CQConfig{Depth: depth, OnCompletion: notify, OnEvent: onEvent})
	return cq{CQ: made, device: d}, err
}

func (c cq) Poll(n int) ([]ib.WC, error) {
	if err := c.device.ctx.CheckDataPath(device.OpPollCQ); err != nil {
		return nil, err
	}
	polled := c.HW().Queue.(*hca.LocalCompletions).Take(n)
	if c.device.ctx.Program != nil {
		c.device.fabric.notePoll(len(polled))
	}
	return polled, nil
}

func (c cq) Arm() error {
	hw, err := c.Use("arm CQ")
	if err != nil {
		return err
	}
	hw.Arm(hca.ArmNext)
	return nil
}

// recvQueue is an SRQ, or a QP that has none.
type recvQueue interface{ NoteRecvs() }

func postRecvs(ctx *device.Context, owner recvQueue, to hca.RecvQueue, requests []ib.RecvWR) (int, error) {
	if err := ctx.CheckDataPath(device.OpPostRecv); err != nil {
		return 0, err
	}
	if ctx.Program != nil {
		owner.NoteRecvs()
	}
	for i := range requests {
		if err := to.(*hca.LocalRecvs).Post(requests[i].ID, requests[i].SGEs...); err != nil {
			return i, err
		}
	}
	return len(requests), nil
}

// srq is a backend.SRQ.
type srq struct {
	*device.SRQ
	ctx *device.Context
}

func (p pd) NewSRQ(depth, spans int, onEvent ib.EventHandler) (backend.SRQ, error) {
	made, err := p.ctx.NewSRQ(p.PD, hca.SRQConfig{Depth: depth, SGEs: spans, OnEvent: onEvent})
	return srq{SRQ: made, ctx: p.ctx}, err
}

func (s srq) PostRecv(requests []ib.RecvWR) (int, error) {
	return postRecvs(s.ctx, s.HW(), s.HW().Queue, requests)
}

func (s srq) SetLimit(n int) error {
	hw, err := s.Use("modify SRQ")
	if err != nil {
		return err
	}
	return hw.Modify(hca.SRQChange{Limit: &n})
}

// qp is a backend.QP.
type qp struct {
	*device.QP
	ctx *device.Context
}

func (p pd) NewQP(c backend.QPConfig) (backend.QP, ib.QPN, error) {
	parts := device.QPParts{PD: p.PD, SendCQ: c.SendCQ.(cq).CQ, RecvCQ: c.RecvCQ.(cq).CQ}
	if c.SRQ != nil {
		parts.SRQ = c.SRQ.(srq).SRQ
	}
	made, err := p.ctx.NewQP(parts, hca.QPConfig{Type: c.Type, Caps: c.Caps, OnEvent: c.OnEvent})
	if err != nil {
		return nil, 0, err
	}
	return qp{QP: made, ctx: p.ctx}, made.HW().Num(), nil
}

func (q qp) PostRecv(requests []ib.RecvWR) (int, error) {
	if q.HW().State() == ib.StateError {
		q.HW().Doorbell() // so that the adapter flushes the requests
	}
	return postRecvs(q.ctx, q.HW(), q.HW().Recvs, requests)
}

// PostSend carries plain requests out at once on the direct path, and queues the others for the
// adapter, whose doorbell takes effect when the Loop is released. The direct path never yields
// the Loop, so one call moves at most hca.SliceBytes by it.
func (q qp) PostSend(requests []backend.Send) (int, error) {
	if err := q.ctx.CheckDataPath(device.OpPostSend); err != nil {
		return 0, err
	}
	var bytes uint64
	for i := range requests {
		wr := &requests[i]
		bytes += wr.Len()
		if bytes <= hca.SliceBytes && q.HW().TryDirect(&wr.SendWR) {
			continue
		}
		if err := q.queue(wr); err != nil {
			return i, err
		}
	}
	return len(requests), nil
}

// queue leaves a request to the adapter.
func (q qp) queue(wr *backend.Send) error {
	hw := q.HW()
	if wr.AH != nil {
		wr.To.AH = wr.AH.(*device.AH).HW()
	}
	if wr.Flags&ib.SendInline != 0 {
		wr.SGEs = wr.SGEs[:0] // the data has been copied, so the buffers are the program's again
	}
	if err := hw.Sends.(*hca.LocalSends).Post(&wr.SendWR); err != nil {
		return err
	}
	if !hw.IsSanitized() {
		hw.Doorbell()
		return nil
	}
	_, err := hw.Admit(hca.AdmitSome)
	return err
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
