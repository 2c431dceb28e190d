package hca

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
)

// Arm says which completion will raise a CQ's next event.
type Arm uint32

// These are the arming states, weakest first.
const (
	Unarmed      Arm = iota
	ArmSolicited     // a solicited receive, or an error
	ArmNext          // any completion
)

// CQConfig describes a completion queue.
type CQConfig struct {
	Depth int
	// OnCompletion, if set, is called for a completion that the CQ was armed for, under the same rule
	// as an ib.EventHandler.
	OnCompletion func()
	OnEvent      ib.EventHandler
	Program      *Program // nil unless the CQ is sanitized
}

// CQ is a completion queue.
type CQ struct {
	Queue   CompletionQueue
	adapter *Adapter
	config  CQConfig
	overrun bool
	pushed  uint64 // how many completions the adapter has added
	created call   // if it is sanitized
}

// checkRange refuses a size that is outside its limits.
func checkRange(op, what string, n, least, most int) error {
	if n < least || n > most {
		return cause.Refuse(op, syscall.EINVAL, "%s must be from %d to %d, not %d", what, least, most, n)
	}
	return nil
}

// resizableQueue is the queue of a CQ or an SRQ.
type resizableQueue interface {
	Queue
	Resize(n int) error
}

// resize resizes a CQ's or an SRQ's queue, unless entries would be lost.
func (a *Adapter) resize(op string, q resizableQueue, depth int, most limit) error {
	a.net.RevokeGrants()
	held, err := q.Len()
	if err != nil {
		return cause.Refuse(op, syscall.EINVAL, "%v", err)
	}
	if err := a.checkLimit(op, "the depth", depth, max(1, held), most); err != nil {
		return err
	}
	return q.Resize(depth)
}

// NewCQ makes a completion queue.
func (a *Adapter) NewCQ(storage Storage, config CQConfig) (*CQ, error) {
	if err := a.checkLimit("create CQ", "cqe", config.Depth, 1, a.cqDepthLimit()); err != nil {
		return nil, err
	}
	queue, err := storage.NewCompletionQueue(config.Depth)
	if err != nil {
		return nil, err
	}
	cq := &CQ{Queue: queue, adapter: a, config: config}
	if config.Program != nil {
		cq.created = config.Program.currentCall()
	}
	return cq, nil
}

func (a *Adapter) cqDepthLimit() limit { return limit{"max_cqe", a.Limits.CQEs} }

// Depth returns how many completions the CQ is said to hold, which is within the adapter's limit
// even if its storage has rounded up past that. A sanitized CQ holds only what was asked for.
func (cq *CQ) Depth() int {
	if cq.config.Program != nil {
		return cq.config.Depth
	}
	return min(cq.Queue.Cap(), cq.adapter.Limits.CQEs)
}

// Destroy frees the queue.
func (cq *CQ) Destroy() { cq.Queue.Close() }

// Resize changes how many completions fit, which must not be fewer than it holds.
func (cq *CQ) Resize(depth int) error {
	if err := cq.adapter.resize("resize CQ", cq.Queue, depth, cq.adapter.cqDepthLimit()); err != nil {
		return err
	}
	cq.config.Depth = depth
	return nil
}

// Arm asks for one completion event, as ibv_req_notify_cq does. It never weakens an earlier
// request.
func (cq *CQ) Arm(arm Arm) { cq.Queue.Arm(arm) }

// NotifyIfNotEmpty raises the event of a CQ that is armed for any completion, if it holds one.
func (cq *CQ) NotifyIfNotEmpty() {
	if n, err := cq.Queue.Len(); err == nil && n > 0 {
		cq.raiseIf(ArmNext)
	}
}

// hasRoom reports whether one more completion fits.
func (cq *CQ) hasRoom() bool {
	n, err := cq.Queue.Len()
	return err == nil && n < cq.Queue.Cap()
}

// push adds a completion, and reports false if the CQ has overrun. An overrun is permanent.
func (cq *CQ) push(wc *ib.WC, solicited bool) bool {
	if cq.overrun {
		return false
	}
	if cq.isSanitizedAndFull() || !cq.Queue.Push(wc) {
		net := cq.adapter.net
		cq.overrun = true
		net.Causes.Logf(true, "a CQ of %d entries on %v overran with a completion of QP %v: "+
			"it must have room for every completion that has not been polled",
			cq.Depth(), cq.adapter, wc.QP)
		// Grantees must stop adding completions, but this may be the middle of a revocation.
		net.Defer(loop.Func(net.RevokeGrants))
		cq.config.OnEvent.Raise(ib.EventCQError)
		return false
	}
	cq.pushed++
	cq.notify(solicited || wc.Status != ib.WCSuccess)
	return true
}

// notify raises the completion event, if the CQ is armed for such a completion.
func (cq *CQ) notify(solicited bool) {
	if solicited {
		cq.raiseIf(ArmSolicited)
	} else {
		cq.raiseIf(ArmNext)
	}
}

// raiseIf raises the completion event and disarms the CQ, if it is armed at least so strongly.
func (cq *CQ) raiseIf(armed Arm) {
	if cq.Queue.Disarm(armed) && cq.config.OnCompletion != nil {
		cq.config.OnCompletion()
	}
}
