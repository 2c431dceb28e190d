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

// resized returns a slice of n elements, in the memory of s if that is large enough.
func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// cq is a backend.CQ. Its slices are reused, so that polling does not allocate.
type cq struct {
	*handle
	raw    []ibvWC
	polled []ib.WC
}

func (d *device) NewCQ(depth int, notify func(), onEvent ib.EventHandler) (backend.CQ, error) {
	const vector = 0
	h, err := d.create(d.lib.createCQ, d.lib.destroyCQ,
		ptr(d.ctx), num(depth), null(), ptr(d.channel), num(vector))
	if err != nil {
		return nil, err
	}
	h.notify = notify
	h.onEvent = onEvent
	return &cq{handle: h}, nil
}

func (c *cq) Poll(most int) ([]ib.WC, error) {
	c.raw = resized(c.raw, most)
	n := c.ctx.pollCQ.callUnpinned(addressOf(c.c), uintptr(most), addressOf(unsafe.SliceData(c.raw)))
	if n < 0 {
		return nil, syscall.EIO
	}
	c.polled = resized(c.polled, n)
	for i := range c.polled {
		wc := &c.raw[i]
		c.polled[i] = ib.WC{
			ID:          wc.id,
			Status:      wc.status,
			Op:          wc.op,
			Len:         wc.length,
			Imm:         wc.imm,
			Invalidated: ib.Key(binary.NativeEndian.Uint32(wc.imm[:])),
			QP:          wc.qp,
			SrcQP:       wc.sourceQP,
			Flags:       wc.flags,
			SLID:        wc.slid,
			SL:          wc.sl,
			PathBits:    wc.pathBits,
		}
	}
	return c.polled, nil
}

func (c *cq) Arm() error {
	const solicitedOnly = 0
	return errorOf(c.ctx.notifyCQ.callUnpinned(addressOf(c.c), solicitedOnly, 0))
}

// wrList is a linked list of work requests, in a slice that is reused so that posting does not
// allocate.
type wrList[WR ibvRecvWR | ibvSendWR] struct {
	requests []WR
	badWR    uintptr // where the library puts the address of a request that it refuses
}

// header returns the start of request i, which links it to the next.
func (l *wrList[WR]) header(i int, id ib.WRID, sges []ib.SGE) ibvRecvWR {
	h := ibvRecvWR{id: id, sges: addressOf(unsafe.SliceData(sges)), count: int32(len(sges))}
	if i+1 < len(l.requests) {
		h.next = addressOf(&l.requests[i+1])
	}
	return h
}

// post posts the list to a queue, and returns how many requests were accepted.
func (l *wrList[WR]) post(post function, queue *handle) (int, error) {
	first := addressOf(&l.requests[0])
	l.badWR = 0
	err := errorOf(post.callUnpinned(addressOf(queue.c), first, addressOf(&l.badWR)))
	switch {
	case err == nil:
		return len(l.requests), nil
	case l.badWR < first: // the library has named no request
		return 0, err
	default:
		return int((l.badWR - first) / unsafe.Sizeof(l.requests[0])), err
	}
}

// receiver is a backend.SRQ, or the receive queue of a QP.
type receiver struct {
	*handle
	postRecv function
	recvs    wrList[ibvRecvWR]
}

func (r *receiver) PostRecv(requests []ib.RecvWR) (int, error) {
	r.recvs.requests = resized(r.recvs.requests, len(requests))
	for i := range requests {
		r.recvs.requests[i] = r.recvs.header(i, requests[i].ID, requests[i].SGEs)
	}
	return r.recvs.post(r.postRecv, r.handle)
}

func (p pd) NewSRQ(depth, spans int, onEvent ib.EventHandler) (backend.SRQ, error) {
	a := &ibvSRQInitAttr{attr: ibvSRQAttr{maxWR: uint32(depth), maxSGE: uint32(spans)}}
	h, err := p.create(p.lib.createSRQ, p.lib.destroySRQ, ptr(p.c), ptr(a))
	if err != nil {
		return nil, err
	}
	h.onEvent = onEvent
	return &receiver{handle: h, postRecv: p.ctx.postSRQRecv}, nil
}

func (r *receiver) SetLimit(n int) error {
	const mask = 2 // IBV_SRQ_LIMIT
	return r.lib.modifySRQ.call(ptr(r.c), ptr(&ibvSRQAttr{limit: uint32(n)}), num(mask))
}

// qp is a backend.QP.
type qp struct {
	receiver
	sends wrList[ibvSendWR]
}

func (p pd) NewQP(c backend.QPConfig) (backend.QP, ib.QPN, error) {
	a := &ibvQPInitAttr{
		sendCQ: c.SendCQ.(*cq).c,
		recvCQ: c.RecvCQ.(*cq).c,
		qpType: uint32(c.Type),
		caps: ibvQPCap{
			sendWRs:  uint32(c.Caps.SendWRs),
			recvWRs:  uint32(c.Caps.RecvWRs),
			sendSGEs: uint32(c.Caps.SendSGEs),
			recvSGEs: uint32(c.Caps.RecvSGEs),
			inline:   uint32(c.Caps.Inline),
		},
	}
	if c.SRQ != nil {
		a.srq = c.SRQ.(*receiver).c
	}
	h, err := p.create(p.lib.createQP, p.lib.destroyQP, ptr(p.c), ptr(a))
	if err != nil {
		return nil, 0, err
	}
	h.onEvent = c.OnEvent
	return &qp{receiver: receiver{handle: h, postRecv: p.ctx.postRecv}}, structOf[ibvQP](h).num, nil
}

func (q *qp) PostSend(requests []backend.Send) (int, error) {
	q.sends.requests = resized(q.sends.requests, len(requests))
	for i := range requests {
		s := &requests[i]
		wr := &q.sends.requests[i]
		*wr = ibvSendWR{ibvRecvWR: q.sends.header(i, s.ID, s.SGEs), flags: s.Flags, imm: s.Imm}
		wr.op = s.Op
		wr.setOperands(s)
	}
	posted, err := q.sends.post(q.ctx.postSend, q.handle)
	for i := range posted {
		if s := &requests[i]; s.Op == ib.OpBind { // the provider names a window by its last key
			structOf[ibvMW](s.Window.(*handle)).rkey = s.RKey
		}
	}
	return posted, err
}

// setOperands fills in the members that depend on the operation. It lays the union out for a
// little-endian machine, as amd64 and arm64 are.
func (wr *ibvSendWR) setOperands(s *backend.Send) {
	switch {
	case s.AH != nil:
		wr.union = [4]uint64{uint64(cAddress(s.AH)), uint64(s.To.QKey)<<32 | uint64(s.To.QPN)}
	case s.Op.IsAtomic():
		wr.union = [4]uint64{uint64(s.RemoteAddr), s.CompareAdd, s.Swap, uint64(s.RKey)}
	case s.Op == ib.OpLocalInvalidate || s.Op == ib.OpSendInvalidate:
		binary.NativeEndian.PutUint32(wr.imm[:], uint32(s.RKey))
	case s.Op == ib.OpBind:
		wr.bind = ibvBindMW{
			window: cAddress(s.Window),
			rkey:   s.RKey,
			region: cAddress(s.Region),
			addr:   s.Bind.Addr,
			length: s.Bind.Len,
			rights: s.Bind.Access,
		}
	default:
		wr.union = [4]uint64{uint64(s.RemoteAddr), uint64(s.RKey)}
	}
}

func (q *qp) Modify(a ib.QPAttr, mask ib.QPAttrMask) error {
	return q.lib.modifyQP.call(ptr(q.c), ptr(qpAttrOf(a)), num(mask))
}

func (q *qp) Query() (ib.QPAttr, error) {
	const everything = ib.AttrDestQP<<1 - 1
	var a ibvQPAttr
	err := q.lib.queryQP.call(ptr(q.c), ptr(&a), num(everything), ptr(new(ibvQPInitAttr)))
	return a.attr(), err
}

func (q *qp) Attach(group ib.GID, lid ib.LID) error {
	return q.lib.attachMcast.call(ptr(q.c), ptr(&group), num(lid))
}

func (q *qp) Detach(group ib.GID, lid ib.LID) error {
	return q.lib.detachMcast.call(ptr(q.c), ptr(&group), num(lid))
}
