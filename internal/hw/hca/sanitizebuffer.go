package hca

// This file checks the memory that a sanitized QP's requests use.

import (
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// rolePost is the role of the first call in most findings.
const rolePost = "the request was posted"

func (s *Sanitizer) report(kind sanitizer.Kind, what string, calls ...sanitizer.Call) {
	s.Log.Add(sanitizer.Finding{Kind: kind, What: what, Calls: calls})
}

// Inspector is a region's mem.Space that knows more of its memory than the adapter does.
type Inspector interface {
	// Inspect returns what is wrong with using some bytes now, or nil. The finding's What goes on from
	// "uses", as in "memory that has been freed".
	Inspect(addr ib.Addr, n int) *sanitizer.Finding
}

// inspectSpan reports what is wrong with a request's use of some memory. who names the request.
func (s *Sanitizer) inspectSpan(span mem.Span, posting call, who func() string) {
	inspector, ok := span.Space.(Inspector)
	if !ok {
		return
	}
	if f := inspector.Inspect(span.Addr, span.Len); f != nil {
		s.report(f.Kind, who()+" uses "+f.What, slices.Insert(f.Calls, 0, posting.as(rolePost))...)
	}
}

// inspectSGEs does that for the elements whose keys are good. The transport fails on the others.
func (qp *QP) inspectSGEs(pd PD, sges []ib.SGE, posting call, who func() string) {
	for _, sge := range sges {
		if span, err := qp.adapter.localSpan(pd, sge, 0); err == nil {
			qp.sanitized.program.inspectSpan(span, posting, who)
		}
	}
}

// describe names one of the QP's send requests.
func (qp *QP) describe(p *post) string { return fmt.Sprintf("%v %#x on %v", p.Op, uint64(p.ID), qp) }

func (qp *QP) describeRecv() string {
	return fmt.Sprintf("receive %#x on %v", uint64(qp.resp.recv.ID), qp)
}

// inspectRecv is called when a part of a message is about to land in the current receive.
func (qp *QP) inspectRecv() {
	if qp.sanitized == nil || qp.resp.recvInspected {
		return
	}
	qp.resp.recvInspected = true
	qp.inspectSGEs(qp.recvPD(), qp.resp.recv.SGEs, qp.resp.recvPosted, qp.describeRecv)
}

// inspectRemote is called when a peer's request starts to use some of the responder's memory.
func (qp *QP) inspectRemote(p *fabric.Packet, span mem.Span) {
	peer, request := qp.postOf(p)
	if request == nil {
		who := func() string { return fmt.Sprintf("a request from %s to %v", p.Source(), qp) }
		qp.sanitized.program.inspectSpan(span, call{}, who)
		return
	}
	who := func() string { return fmt.Sprintf("%s, at %v,", peer.describe(request), qp.adapter) }
	qp.sanitized.program.inspectSpan(span, request.call, who)
}

// postOf returns the request that a packet for the responder is part of, if its sender still has it.
func (qp *QP) postOf(p *fabric.Packet) (peer *QP, request *post) {
	peer = qp.destination()
	if peer == nil || peer.sanitized == nil {
		return nil, nil
	}
	started := &peer.req.started
	for i := started.count - 1; i >= 0; i-- {
		if w := started.at(i); p.PSN.Since(w.first.psn()) < int(w.end-w.first) {
			return peer, peer.sanitized.at(i)
		}
	}
	return nil, nil
}

// inspectSend is called when the adapter is about to use a request's buffers.
func (qp *QP) inspectSend(p *post) {
	if p.inspected {
		return
	}
	p.inspected = true
	qp.inspectSGEs(qp.pd, p.SGEs, p.call, func() string { return qp.describe(p) })
	if p.overtaken == nil && qp.hasChanged(p) {
		what := fmt.Sprintf("the %d bytes of %s, at %v, changed between its post and the adapter's read",
			p.Len(), qp.describe(p), p.SGEs[0].Addr)
		qp.sanitized.program.report(sanitizer.BufferChanged, what, p.as(rolePost))
	}
}

// inspectAgain is called after an RNR NAK. The peer has taken none of the requests that are to be sent again,
// so their buffers are still the adapter's.
func (qp *QP) inspectAgain() {
	if s := qp.sanitized; s != nil {
		for i := range qp.req.started.count {
			s.at(i).inspected = false
		}
	}
}

// checkFence is called when a request completes, and so after the read or the atomic that it could overtake.
func (qp *QP) checkFence(p *post) {
	if p.overtaken != nil && qp.hasChanged(p) {
		what := fmt.Sprintf("%s sends bytes that the %v before it stores, and has no fence",
			qp.describe(p), p.overtaken.Op)
		qp.sanitized.program.report(sanitizer.MissingFence, what,
			p.as(rolePost), p.overtaken.as("the earlier request was posted"))
	}
}

// recordBuffer keeps a checksum of what a new request is to send, unless the adapter itself is to change
// that first.
func (qp *QP) recordBuffer(p *post) {
	if factsOf(p.Op).kind != sendOrWriteOp || len(p.SGEs) == 0 {
		return
	}
	source, fenced := qp.sanitized.sourceOf(p)
	if source != nil && fenced {
		return
	}
	p.overtaken = source
	p.checksum, p.hasChecksum = qp.checksumOf(p)
}

// sourceOf returns the last outstanding read or atomic that stores into a new request's buffers, or nil.
// It also reports whether there is a fence after that.
func (s *sanitizedQP) sourceOf(p *post) (source *post, fenced bool) {
	fenced = p.Flags&ib.SendFence != 0
	for i := s.posts.count - 1; i >= 0 && s.results > 0; i-- {
		earlier := s.at(i)
		if storesResult(earlier.Op) && overlap(earlier.SGEs, p.SGEs) {
			return earlier, fenced
		}
		fenced = fenced || earlier.Flags&ib.SendFence != 0
	}
	return nil, false
}

func overlap(some, others []ib.SGE) bool {
	for _, a := range some {
		for _, b := range others {
			if max(a.Addr, b.Addr) < min(a.Addr+ib.Addr(a.Len), b.Addr+ib.Addr(b.Len)) {
				return true
			}
		}
	}
	return false
}

func (qp *QP) hasChanged(p *post) bool {
	if !p.hasChecksum {
		return false
	}
	now, ok := qp.checksumOf(p)
	return ok && now != p.checksum
}

// checksumOf fails if the bytes cannot be read. The transport reports that.
func (qp *QP) checksumOf(p *post) (sum checksum, ok bool) {
	c := &qp.sanitized.program.checksums
	view, err := qp.adapter.localView(&c.list, qp.pd, p.SGEs, 0)
	if err != nil {
		return 0, false
	}
	return c.sum(view)
}

// checksum stands for the contents of a buffer.
type checksum uint64

// maxChecked is how much of a message its checksum covers. Reading it holds the Loop for some 10 ms.
const maxChecked = 64 << 20

// checksummer has the working storage for checksums.
type checksummer struct {
	hash  maphash.Hash
	list  mem.List
	chunk []byte
}

func newChecksummer() checksummer { return checksummer{chunk: make([]byte, 256<<10)} }

func (c *checksummer) sum(view mem.View) (sum checksum, ok bool) {
	c.hash.Reset()
	length := min(view.Len(), maxChecked)
	for offset := 0; offset < length; offset += len(c.chunk) {
		chunk := c.chunk[:min(len(c.chunk), length-offset)]
		if view.Slice(offset, len(chunk)).Peek(chunk) != nil {
			return 0, false
		}
		_, _ = c.hash.Write(chunk) // it never fails
	}
	return checksum(c.hash.Sum64()), true
}
