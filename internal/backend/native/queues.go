//go:build linux && cgo && (amd64 || arm64)

package native

import (
	"encoding/binary"
	"slices"
	"syscall"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

type cq struct {
	*handle
	raw    []ibvWC
	polled []ib.WC
}

func (d *device) NewCQ(depth int, notify func(), onEvent ib.EventHandler) (backend.CQ, error) {
	h, err := d.create(d.lib.newCQ, d.lib.destroyCQ, ptr(d.ctx), num(depth), num(0), ptr(d.channel), num(0))
	h.notify, h.onEvent = notify, onEvent
	return &cq{handle: h}, err
}

func (c *cq) Poll(most int) ([]ib.WC, error) {
	c.raw = resized(c.raw, most)
	n := c.ctx.pollCQ.fast(addressOf(c.c), uintptr(most), addressOf(unsafe.SliceData(c.raw)))
	if n < 0 {
		return nil, syscall.EIO
	}
	c.polled = resized(c.polled, n)
	for i := range c.polled {
		wc := &c.raw[i]
		c.polled[i] = ib.WC{
			ID: wc.id, Status: wc.status, Op: wc.op, Len: wc.length, Imm: wc.imm, Invalidated: ib.Key(binary.NativeEndian.Uint32(wc.imm[:])),
			QP: wc.qp, SrcQP: wc.sourceQP, Flags: wc.flags, SLID: wc.slid,
		}
	}
	return c.polled, nil
}

func (c *cq) Arm() error { return errorOf(c.ctx.notifyCQ.fast(addressOf(c.c), 0, 0)) }

// list is work requests, each of which starts with a header that links to the next.
type list[WR ibvRecvWR | ibvSendWR] struct {
	requests []WR
	bad      uintptr
}

func (l *list[WR]) header(i int, id ib.WRID, sges []ib.SGE) ibvRecvWR {
	h := ibvRecvWR{id: id, sges: addressOf(unsafe.SliceData(sges)), count: int32(len(sges))}
	if i+1 < len(l.requests) {
		h.next = addressOf(&l.requests[i+1])
	}
	return h
}

func (l *list[WR]) post(with function, to *handle) (int, error) {
	first := addressOf(&l.requests[0])
	l.bad = 0
	if err := errorOf(with.fast(addressOf(to.c), first, addressOf(&l.bad))); err != nil {
		return int((max(l.bad, first) - first) / unsafe.Sizeof(l.requests[0])), err
	}
	return len(l.requests), nil
}

// receiver is an SRQ, or part of a QP.
type receiver struct {
	*handle
	postRecv function
	recvs    list[ibvRecvWR]
}

func (r *receiver) PostRecv(requests []ib.RecvWR) (int, error) {
	r.recvs.requests = resized(r.recvs.requests, len(requests))
	for i := range requests {
		r.recvs.requests[i] = r.recvs.header(i, requests[i].ID, requests[i].SGEs)
	}
	return r.recvs.post(r.postRecv, r.handle)
}

func (p pd) NewSRQ(depth, spans int, onEvent ib.EventHandler) (backend.SRQ, error) {
	h, err := p.create(p.lib.newSRQ, p.lib.destroySRQ, ptr(p.c), ptr(&ibvSRQInitAttr{ibvSRQAttr: ibvSRQAttr{uint32(depth), uint32(spans), 0}}))
	h.onEvent = onEvent
	return &receiver{handle: h, postRecv: p.ctx.postSRQRecv}, err
}

func (r *receiver) SetLimit(n int) error {
	const setLimit = 2
	return r.lib.modifySRQ.call(ptr(r.c), ptr(&ibvSRQAttr{limit: uint32(n)}), num(setLimit))
}

type qp struct {
	receiver
	sends list[ibvSendWR]
}

func (p pd) NewQP(c backend.QPConfig) (backend.QP, ib.QPN, error) {
	a := &ibvQPInitAttr{
		sendCQ: c.SendCQ.(*cq).c, recvCQ: c.RecvCQ.(*cq).c, kind: uint32(c.Type),
		caps: [...]uint32{uint32(c.Caps.SendWRs), uint32(c.Caps.RecvWRs), uint32(c.Caps.SendSGEs), uint32(c.Caps.RecvSGEs), uint32(c.Caps.Inline)},
	}
	if c.SRQ != nil {
		a.srq = c.SRQ.(*receiver).c
	}
	h, err := p.create(p.lib.newQP, p.lib.destroyQP, ptr(p.c), ptr(a))
	if err != nil {
		return nil, 0, err
	}
	h.onEvent = c.OnEvent
	return &qp{receiver: receiver{handle: h, postRecv: p.ctx.postRecv}}, view[ibvQP](h).num, nil
}

// PostSend fills the union as a machine does whose low bytes come first.
func (q *qp) PostSend(requests []backend.Send) (int, error) {
	q.sends.requests = resized(q.sends.requests, len(requests))
	for i := range requests {
		s, wr := &requests[i], &q.sends.requests[i]
		*wr = ibvSendWR{ibvRecvWR: q.sends.header(i, s.ID, s.SGEs), flags: s.Flags, imm: s.Imm, union: [4]uint64{uint64(s.RemoteAddr), uint64(s.RKey)}}
		switch wr.op = s.Op; {
		case s.AH != nil:
			wr.union = [4]uint64{uint64(addressIn(s.AH)), uint64(s.To.QKey)<<32 | uint64(s.To.QPN)}
		case s.Op == ib.OpCompareSwap || s.Op == ib.OpFetchAdd:
			wr.union = [4]uint64{uint64(s.RemoteAddr), s.CompareAdd, s.Swap, uint64(s.RKey)}
		case s.Op == ib.OpLocalInvalidate || s.Op == ib.OpSendInvalidate:
			binary.NativeEndian.PutUint32(wr.imm[:], uint32(s.RKey))
		case s.Op == ib.OpBind:
			wr.window, wr.key, wr.region, wr.addr, wr.length, wr.rights = addressIn(s.Window), s.RKey, addressIn(s.Region), s.Bind.Addr, s.Bind.Len, s.Bind.Access
		}
	}
	n, err := q.sends.post(q.ctx.postSend, q.handle)
	for i := range n {
		if s := &requests[i]; s.Op == ib.OpBind { // the provider names a window by its last key
			view[ibvMW](s.Window.(*handle)).rkey = s.RKey
		}
	}
	return n, err
}

func (q *qp) Modify(a ib.QPAttr, mask ib.QPAttrMask) error {
	return q.lib.modifyQP.call(ptr(q.c), ptr(qpAttrOf(a)), num(mask))
}

func (q *qp) Query() (ib.QPAttr, error) {
	var a ibvQPAttr
	err := q.lib.queryQP.call(ptr(q.c), ptr(&a), num(ib.AttrDestQP<<1-1), ptr(new(ibvQPInitAttr)))
	return a.attr(), err
}
