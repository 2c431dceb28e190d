package hca

// This file finds the requests that fail because an object was destroyed after they had been posted.
// Destroying it is no mistake until then, since programs tear down what they have no more use for.

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// objectID identifies an object as requests name it. One of its fields is set.
type objectID struct {
	key ib.Key
	qp  ib.QPN
	ah  *AH
}

func (id objectID) String() string {
	switch {
	case id.ah != nil:
		return "its address handle"
	case id.qp != 0:
		return fmt.Sprintf("its peer, QP %v,", id.qp)
	}
	return fmt.Sprintf("the region or window of its key %v", id.key)
}

// destroyedObjects remembers the calls that have destroyed the last few objects.
type destroyedObjects struct {
	calls map[objectID]call
	order ring[objectID]
}

func (d *destroyedObjects) add(id objectID, destroying call) {
	const remembered = 1 << 16
	if d.calls == nil {
		d.calls = map[objectID]call{}
		d.order.limit = remembered
	}
	if d.order.count == remembered {
		delete(d.calls, *d.order.at(0))
		d.order.Pop()
	}
	*d.order.add() = id
	d.calls[id] = destroying
}

// Destroyable is any of an adapter's objects.
type Destroyable interface{ Destroy() }

// NoteDestroy is called just before an object is destroyed by its verb, and not with its context. It
// does nothing for a nil Program.
func (p *Program) NoteDestroy(object Destroyable) {
	if p == nil {
		return
	}
	switch o := object.(type) {
	case *MR:
		p.destroyed.add(objectID{key: o.key}, p.currentCall())
	case *MW:
		p.destroyed.add(objectID{key: o.key}, p.currentCall())
	case *AH:
		p.destroyed.add(objectID{ah: o}, p.currentCall())
	case *QP:
		if o.attr.State >= ib.StateRTR && o.attr.State != ib.StateError { // else it had been disconnected
			p.destroyed.add(objectID{qp: o.num}, p.currentCall())
		}
	}
}

// checkDestroyed reports a request that has failed for want of some objects, if one of them was
// destroyed after its post.
func (s *Sanitizer) checkDestroyed(who string, posting call, status ib.WCStatus, ids ...objectID) {
	for _, id := range ids {
		if destroying := s.destroyed.calls[id]; destroying.serial > posting.serial {
			what := fmt.Sprintf("%s failed with %v, since %v was destroyed while it was in flight", who, status, id)
			s.report(sanitizer.DestroyedInFlight, what, posting.as(rolePost), destroying.as("the object was destroyed"))
			return
		}
	}
}

func keysOf(sges []ib.SGE) (ids []objectID) {
	for _, sge := range sges {
		ids = append(ids, objectID{key: sge.LKey})
	}
	return ids
}

// checkFailedSend is called when a send request completes with an error.
func (qp *QP) checkFailedSend(p *post, status ib.WCStatus) {
	var needed []objectID
	switch status {
	case ib.WCLocalProtectionErr:
		needed = keysOf(p.SGEs)
	case ib.WCRemoteAccessErr:
		needed = []objectID{{key: p.RKey}}
	case ib.WCBindErr:
		needed = []objectID{{key: p.Bind.Region}, {key: p.Bind.Window}}
	case ib.WCLocalQPOpErr:
		needed = []objectID{{ah: handleOf(&p.To)}}
	case ib.WCRetryExceededErr:
		needed = []objectID{{qp: qp.attr.DestQP}}
	default:
		return
	}
	qp.sanitized.program.checkDestroyed(qp.describe(p), p.call, status, needed...)
}

// checkFailedRecv is called when the current receive's keys turn out to be bad.
func (qp *QP) checkFailedRecv() {
	if qp.sanitized == nil {
		return
	}
	keys := keysOf(qp.resp.recv.SGEs)
	qp.sanitized.program.checkDestroyed(qp.describeRecv(), qp.resp.recvPosted, ib.WCLocalProtectionErr, keys...)
}
