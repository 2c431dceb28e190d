package verbs

import (
	"cmp"
	"context"
	"sync"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

const defaultCQDepth = 256

// CQ is a completion queue.
type CQ struct {
	o    object
	back backend.CQ
	lock sync.Locker
	err  error // set once the queue has overrun or failed

	// notified holds a token after a completion event, or when the queue can give no more.
	notified chan struct{}
	// waiter is a semaphore, held by the one goroutine that may sleep on notified.
	waiter chan struct{}
}

// NewCQ creates a completion queue with room for depth completions, or if depth is 0, for 256 or
// as many as the device allows. If it ever overruns, the queue and its QPs fail for good.
func (d *Device) NewCQ(depth int) (*CQ, error) {
	if d.isZero() {
		return nil, failed("create CQ", backend.ZeroValue("Device"))
	}
	cq := &CQ{
		lock:     d.back.NewQueueLock(),
		notified: make(chan struct{}, 1),
		waiter:   make(chan struct{}, 1),
	}
	cq.o.wake = cq.notify
	queueEvent := d.eventHandler(Event{CQ: cq})
	onError := func(t ib.EventType) {
		cq.err = refuse(syscall.EOVERFLOW, "%s has overrun or failed", cq.o.name)
		queueEvent(t)
		cq.notify()
	}
	err := d.create(&cq.o, kindCQ, func() (_ backend.Object, err error) {
		most := d.limits.Completions
		if depth < 0 || depth > most {
			return nil, invalid("the depth must be from 1 to %d (max_cqe), not %d", most, depth)
		}
		cq.back, err = d.back.NewCQ(cmp.Or(depth, min(defaultCQDepth, most)), cq.notify, onError)
		return cq.back, err
	})
	return orNil(cq, err)
}

func (cq *CQ) notify() {
	select {
	case cq.notified <- struct{}{}:
	default:
	}
}

// Close destroys the queue. It fails with EBUSY while a QP still uses it.
func (cq *CQ) Close() error {
	if cq.isZero() {
		return failed("close", backend.ZeroValue("CQ"))
	}
	return cq.o.close()
}

// Poll moves as many completions as are ready, and as fit, into a slice, and returns how many
// it has moved. It does not wait or allocate. A request that has failed is no error of Poll's:
// see [Completion.Err].
func (cq *CQ) Poll(into []Completion) (int, error) { return cq.poll(into, false) }

// poll is Poll. With arm, it first asks for a notification of the next completion.
func (cq *CQ) poll(into []Completion, arm bool) (int, error) {
	const op = "poll"
	if cq.isZero() {
		return 0, failed(op, backend.ZeroValue("CQ"))
	}
	cq.lock.Lock()
	defer cq.lock.Unlock()
	if err := cq.o.usable(); err != nil {
		return 0, failed(op, err)
	}
	if arm {
		if err := cq.back.Arm(); err != nil {
			return 0, failed(op, err)
		}
	}
	polled, err := cq.back.Poll(len(into))
	if err != nil {
		return 0, failed(op, err)
	}
	if len(polled) == 0 && cq.err != nil { // what came before a failure can still be read
		return 0, failed(op, cq.err)
	}
	for i := range polled {
		wc := &polled[i]
		into[i].set(wc)
		if wc.Status != ib.WCSuccess {
			into[i].cause = cq.o.device.back.Failure(wc.QP)
		}
	}
	return len(polled), nil
}

// Wait is like [CQ.Poll], but sleeps until there is at least one completion or the context ends.
func (cq *CQ) Wait(ctx context.Context, into []Completion) (int, error) {
	if n, err := cq.Poll(into); n > 0 || err != nil || len(into) == 0 {
		return n, err
	}
	select {
	case cq.waiter <- struct{}{}:
		defer func() { <-cq.waiter }()
	case <-ctx.Done():
		return 0, failed("wait", ctx.Err())
	}
	for {
		// Polling after arming finds a completion that came too early to be notified.
		if n, err := cq.poll(into, true); n > 0 || err != nil {
			return n, err
		}
		select {
		case <-cq.notified:
		case <-ctx.Done():
			return 0, failed("wait", ctx.Err())
		}
		if n, err := cq.poll(into, false); n > 0 || err != nil {
			return n, err
		}
	}
}

// Next waits for one completion. If that request has failed, Next returns both the completion
// and its [Completion.Err].
func (cq *CQ) Next(ctx context.Context) (Completion, error) {
	var one [1]Completion
	if _, err := cq.Wait(ctx, one[:]); err != nil {
		return Completion{}, err
	}
	return one[0], one[0].Err()
}
