package verbs

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Op is what a send request does.
type Op uint8

// The operations. UD has only the first two, and UC the first four.
const (
	OpSend Op = iota
	OpSendImm
	OpWrite
	OpWriteImm // takes a receive at the peer
	OpRead
	OpCompareSwap // these two put the old value in a span of 8 bytes, in the machine's order
	OpFetchAdd
	OpBind           // binds Window to the one span
	OpInvalidate     // ends the binding of this device's window with Remote.Key
	OpSendInvalidate // sends, and does that at the peer
)

// Send is a request for a send queue.
type Send struct {
	ID    uint64 // comes back in its completion
	Op    Op
	Spans []Span

	Remote        Remote
	Imm           uint32
	Compare, Swap uint64
	Add           uint64
	To            Destination // on a UD QP
	Window        *Window
	Rights        Access // that the window gives

	Unsignaled bool // it has no completion unless it fails, and holds its place until a later one has
	Inline     bool // its data is copied when it is posted
	Fence      bool // it waits for the reads and atomics before it
	Solicited  bool
}

// Destination is where a datagram goes.
type Destination struct {
	AH   *AH
	QP   QPN
	QKey QKey
}

// Recv is a request for a receive queue.
type Recv struct {
	ID    uint64
	Spans []Span
}

// elements appends checked spans. Empty ones are left out, as some adapters take them for 2 GiB.
func elements(to []ib.SGE, spans []Span, d *Device, most int) ([]ib.SGE, error) {
	if len(spans) > most {
		return to, invalid("it has %d spans, and the queue takes %d", len(spans), most)
	}
	for i := range spans {
		if element, err := spans[i].element(d); err != nil {
			return to, err
		} else if element.Len > 0 {
			to = append(to, element)
		}
	}
	return to, nil
}

// receiver is the receiving side of a QP or an SRQ.
type receiver struct {
	lock    sync.Locker
	back    backend.Receiver
	spans   int
	scratch []ib.RecvWR
}

func (r *receiver) post(o *object, requests []Recv) error {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.scratch = slices.Grow(r.scratch[:0], len(requests))[:len(requests)]
	n, err := 0, o.usable()
	for err == nil && n < len(requests) {
		wr := &r.scratch[n]
		wr.ID = ib.WRID(requests[n].ID)
		if wr.SGEs, err = elements(wr.SGEs[:0], requests[n].Spans, o.device, r.spans); err == nil {
			n++
		}
	}
	if n > 0 {
		posted, postErr := r.back.PostRecv(r.scratch[:n])
		n, err = posted, cmp.Or(postErr, err)
	}
	return failedAfter(n, "post a receive", err)
}

// PostRecv posts requests in order, until one is refused. It does not allocate.
func (qp *QP) PostRecv(requests ...Recv) error {
	if qp.config.SRQ != nil {
		return failed("post a receive", invalid("%s takes its receives from an SRQ", qp.o.name))
	}
	return qp.recvs.post(&qp.o, requests)
}

// PostSend posts requests in order, until one is refused. It does not allocate.
func (qp *QP) PostSend(requests ...Send) error {
	qp.lock.Lock()
	defer qp.lock.Unlock()
	qp.scratch = slices.Grow(qp.scratch[:0], len(requests))[:len(requests)]
	n, err := 0, qp.o.usable()
	if err == nil && qp.state < StateRTS {
		err = invalid("%s is in state %v, and not connected", qp.o.name, qp.state)
	}
	before := qp.unsignaled
	for err == nil && n < len(requests) {
		if err = qp.prepare(&qp.scratch[n], &requests[n]); err == nil {
			qp.unsignaled = unsignaledAfter(qp.unsignaled, requests[n:n+1])
			n++
		}
	}
	if n > 0 {
		posted, postErr := qp.back.PostSend(qp.scratch[:n])
		n, err = posted, cmp.Or(postErr, err)
	}
	qp.unsignaled = unsignaledAfter(before, requests[:n])
	return failedAfter(n, "post a send", err)
}

func unsignaledAfter(run int, requests []Send) int {
	for i := range requests {
		if run++; !requests[i].Unsignaled {
			run = 0
		}
	}
	return run
}

func flag(set bool, f ib.SendFlags) ib.SendFlags {
	if set {
		return f
	}
	return 0
}

func (qp *QP) prepare(wr *backend.Send, s *Send) (err error) {
	d, transport := qp.o.device, qp.config.Transport
	if s.Op > [...]Op{RC: OpSendInvalidate, UC: OpWriteImm, UD: OpSendImm}[transport] {
		return invalid("a %v QP has no operation %d", transport, s.Op)
	}
	if qp.unsignaled >= qp.config.SendDepth { // software adapters would let it pass, and hardware would not
		return refuse(syscall.ENOMEM, "the queue is full of unsignalled requests, which only a signalled one frees")
	}
	wr.ID, wr.RemoteAddr, wr.RKey = ib.WRID(s.ID), ib.Addr(s.Remote.Addr), ib.Key(s.Remote.Key)
	wr.Op = [...]ib.WROpcode{
		ib.OpSend, ib.OpSendImm, ib.OpWrite, ib.OpWriteImm, ib.OpRead, ib.OpCompareSwap, ib.OpFetchAdd,
		ib.OpBind, ib.OpLocalInvalidate, ib.OpSendInvalidate,
	}[s.Op]
	wr.Flags = flag(!s.Unsignaled, ib.SendSignaled) | flag(s.Inline, ib.SendInline) | flag(s.Fence, ib.SendFence) | flag(s.Solicited, ib.SendSolicited)
	binary.BigEndian.PutUint32(wr.Imm[:], s.Imm)
	if wr.CompareAdd, wr.Swap, wr.Inline = s.Compare, s.Swap, wr.Inline[:0]; s.Op == OpFetchAdd {
		wr.CompareAdd = s.Add
	}
	if wr.SGEs, err = elements(wr.SGEs[:0], s.Spans, d, qp.config.Spans); err == nil && s.Inline {
		err = qp.inline(wr, s)
	}
	switch {
	case err != nil:
	case s.Op == OpBind:
		err = bind(wr, s, d)
	case (s.Op == OpCompareSwap || s.Op == OpFetchAdd) && (len(wr.SGEs) != 1 || wr.SGEs[0].Len != 8):
		err = invalid("an atomic needs one span of 8 bytes")
	case transport == UD && s.To.AH == nil:
		err = invalid("a datagram needs an address handle")
	case transport == UD:
		if err = s.To.AH.o.usableOn(d); err == nil {
			wr.AH, wr.To.QPN, wr.To.QKey = s.To.AH.o.back, ib.QPN(s.To.QP), ib.QKey(s.To.QKey)
		}
	}
	return err
}

func (qp *QP) inline(wr *backend.Send, s *Send) error {
	if s.Op > OpWriteImm && s.Op != OpSendInvalidate {
		return invalid("only sends and writes can be inline")
	}
	for _, span := range s.Spans {
		if span.Len > qp.config.Inline-len(wr.Inline) {
			return invalid("the QP takes at most %d bytes inline", qp.config.Inline)
		}
		wr.Inline = append(wr.Inline, span.Region.memory[span.Offset:][:span.Len]...)
	}
	return nil
}

func bind(wr *backend.Send, s *Send, d *Device) error {
	w := s.Window
	if w == nil || len(s.Spans) != 1 || len(wr.SGEs) != 1 || s.Rights&^remoteRights != 0 {
		return invalid("a bind needs a window, one span and remote rights")
	}
	if err := w.o.usableOn(d); err != nil {
		return err
	}
	old, at := ib.Key(w.key.Load()), wr.SGEs[0]
	wr.RKey, wr.SGEs, wr.Window, wr.Region = old&^0xff|(old+1)&0xff, wr.SGEs[:0], w.o.back, s.Spans[0].Region.o.back
	wr.Bind = ib.WindowBinding{Window: old, Region: at.LKey, Addr: at.Addr, Len: uint64(at.Len), Access: ib.Access(s.Rights)}
	w.key.Store(uint32(wr.RKey))
	w.addr.Store(uint64(at.Addr))
	return nil
}
