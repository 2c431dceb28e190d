package verbs

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// CQ is a completion queue.
type CQ struct {
	o    object
	back backend.CQ
	lock sync.Locker
	err  error         // once it has failed
	turn chan struct{} // held by the one goroutine that waits for wake
	wake chan struct{}
}

// NewCQ makes a queue for so many completions, or 256 if that is 0. One too many
// breaks it and its QPs for good.
func (d *Device) NewCQ(depth int) (*CQ, error) {
	cq := &CQ{lock: d.back.NewQueueLock(), turn: make(chan struct{}, 1), wake: make(chan struct{}, 1)}
	cq.o.ended = func(error) { cq.notify() }
	report := d.handler(Event{CQ: cq})
	return orNil(cq, d.create(&cq.o, kindCQ, func() (_ backend.Object, err error) {
		if depth < 0 || depth > d.limits.Completions {
			return nil, invalid("the depth must be from 1 to %d, not %d", d.limits.Completions, depth)
		}
		cq.back, err = d.back.NewCQ(cmp.Or(depth, 256), cq.notify, func(t ib.EventType) {
			cq.err = refuse(syscall.EOVERFLOW, "%s has overrun or failed", cq.o.name)
			report(t)
			cq.notify()
		})
		return cq.back, err
	}))
}

func (cq *CQ) notify() {
	select {
	case cq.wake <- struct{}{}:
	default:
	}
}

// Close frees the queue.
func (cq *CQ) Close() error { return cq.o.close() }

// Completion is the end of a request. Unless it has succeeded, only ID, QP and Status hold.
type Completion struct {
	ID     uint64
	QP     QPN
	Status Status
	// Received is set for a receive, and Op is then what the peer did. Otherwise Op is
	// the request's, without its immediate data or invalidation.
	Received bool
	Op       Op
	// Len is the number of bytes that were received, or that the peer has written. On a UD QP
	// it includes the 40 that each receive starts with, which are kept for a global header.
	Len         int
	Imm         uint32 // with OpSendImm and OpWriteImm
	Invalidated RKey   // with OpSendInvalidate
	// The sender of a datagram.
	FromLID LID
	FromQP  QPN

	cause string
}

// Err returns nil for a success, and otherwise an *Error that wraps the status.
func (c *Completion) Err() error {
	if c.Status == Success {
		return nil
	}
	why := c.Status.Error()
	if c.cause != "" {
		why += ": " + c.cause
	}
	return &Error{Op: fmt.Sprintf("request %d on QP %v", c.ID, c.QP), Cause: why, Err: c.Status}
}

func (c *Completion) set(wc *ib.WC) {
	*c = Completion{ID: uint64(wc.ID), QP: QPN(wc.QP), Status: Status(wc.Status), Received: wc.Op >= ib.WCRecv}
	if !c.Received {
		c.Op = [16]Op{
			ib.WCWrite: OpWrite, ib.WCRead: OpRead, ib.WCCompareSwap: OpCompareSwap, ib.WCFetchAdd: OpFetchAdd,
			ib.WCBind: OpBind, ib.WCLocalInvalidate: OpInvalidate,
		}[wc.Op%16]
		return
	}
	c.Len, c.FromLID, c.FromQP = int(wc.Len), LID(wc.SLID), QPN(wc.SrcQP)
	switch {
	case wc.Flags&ib.WCWithInvalidate != 0:
		c.Op, c.Invalidated = OpSendInvalidate, RKey(wc.Invalidated)
	case wc.Op == ib.WCRecvWriteImm:
		c.Op, c.Imm = OpWriteImm, binary.BigEndian.Uint32(wc.Imm[:])
	case wc.Flags&ib.WCWithImm != 0:
		c.Op, c.Imm = OpSendImm, binary.BigEndian.Uint32(wc.Imm[:])
	}
}

// Poll fills a slice with the completions that are there, and returns how many. It does
// not wait or allocate.
func (cq *CQ) Poll(into []Completion) (int, error) { return cq.poll(into, false) }

// poll has the next completion wake the queue, if it finds none and is to arm it.
func (cq *CQ) poll(into []Completion, arm bool) (int, error) {
	cq.lock.Lock()
	defer cq.lock.Unlock()
	var polled []ib.WC
	err := cq.o.usable()
	if err == nil && arm {
		err = cq.back.Arm()
	}
	if err == nil {
		polled, err = cq.back.Poll(len(into))
	}
	for i := range polled {
		if into[i].set(&polled[i]); polled[i].Status != ib.WCSuccess {
			into[i].cause = cq.o.device.back.Failure(polled[i].QP)
		}
	}
	if len(polled) > 0 || err == nil && cq.err == nil {
		return len(polled), nil
	}
	return 0, failed("poll", cmp.Or(err, cq.err))
}

// Wait is Poll that sleeps until there is a completion.
func (cq *CQ) Wait(ctx context.Context, into []Completion) (int, error) {
	if n, err := cq.poll(into, false); n > 0 || err != nil || len(into) == 0 {
		return n, err
	}
	select {
	case cq.turn <- struct{}{}:
		defer func() { <-cq.turn }()
	case <-ctx.Done():
		return 0, failed("wait", ctx.Err())
	}
	for arm := true; ; arm = !arm {
		if n, err := cq.poll(into, arm); n > 0 || err != nil {
			return n, err
		} else if !arm {
			continue
		}
		select {
		case <-cq.wake:
		case <-ctx.Done():
			return 0, failed("wait", ctx.Err())
		}
	}
}

// Next waits for one completion, and returns its error too.
func (cq *CQ) Next(ctx context.Context) (Completion, error) {
	var one [1]Completion
	if _, err := cq.Wait(ctx, one[:]); err != nil {
		return Completion{}, err
	}
	return one[0], one[0].Err()
}
