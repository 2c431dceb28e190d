package cluster

// This file makes programs' calls, work requests and objects fail.

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
)

// failure is a call or a completion that is to fail. Its Nth counts down as they happen.
type failure struct {
	fault.Fault
	op    string // a call's name in causes
	slots []slot
}

// coversCall reports whether the failure is set on a call's adapter. A call that is not yet tied
// to an adapter, for which d is nil, is covered by a failure on any adapter of its host.
func (f *failure) coversCall(h *device.Host, d *device.Device) bool {
	return slices.ContainsFunc(f.slots, func(s slot) bool {
		return s.host == h && (d == nil || s.adapter == d.Adapter)
	})
}

// coversQP reports whether the failure is set on a QP's send requests.
func (f *failure) coversQP(qp *hca.QP) bool {
	if f.What != fault.Completion || !f.matchesNumber(uint64(qp.Num())) {
		return false
	}
	return slices.ContainsFunc(f.slots, func(s slot) bool { return s.adapter.QP(qp.Num()) == qp })
}

func (f *failure) isOnDataPath() bool {
	return f.op == device.OpPostSend || f.op == device.OpPostRecv || f.op == device.OpPollCQ
}

func (f *failure) matchesNumber(number uint64) bool { return f.Number == 0 || f.Number == number }

func (c *Cluster) fail(slots []slot, f fault.Fault) error {
	set := &failure{Fault: f, op: fault.Calls()[f.What], slots: slots}
	switch f.What {
	case fault.QP:
		return set.breakObjects(device.KindQP)
	case fault.CQ:
		return set.breakObjects(device.KindCQ)
	case fault.SRQ:
		return set.breakObjects(device.KindSRQ)
	case fault.Nothing:
		c.failures = slices.DeleteFunc(c.failures, set.sharesAdapter)
	default:
		c.failures = append(c.failures, set)
	}
	c.installHooks()
	return nil
}

func (f *failure) sharesAdapter(other *failure) bool {
	return slices.ContainsFunc(other.slots, func(s slot) bool { return slices.Contains(f.slots, s) })
}

// installHooks leaves hooks on only those hosts and adapters that have something to fail.
func (c *Cluster) installHooks() {
	for _, s := range c.hooked {
		s.host.Fault = nil
		s.host.FailsDataPath = false
		s.adapter.SetSendFault(nil)
	}
	c.hooked = nil
	c.Net.RevokeGrants()
	for _, f := range c.failures {
		c.hooked = append(c.hooked, f.slots...)
		for _, s := range f.slots {
			if f.What == fault.Completion {
				s.adapter.SetSendFault(c.sendHook)
			} else {
				s.host.Fault = c.callHook(s.host)
				s.host.FailsDataPath = s.host.FailsDataPath || f.isOnDataPath()
			}
		}
	}
	if c.OnFailures != nil {
		c.OnFailures()
	}
}

// countDown counts a call or a request for each failure that covers it, and returns the first of
// those that is due, or nil.
func (c *Cluster) countDown(covers func(*failure) bool) (due *failure) {
	var left []*failure
	for _, f := range c.failures {
		switch {
		case !covers(f):
		case f.Nth > 1:
			f.Nth--
		case f.Nth == fault.Every:
			due = cmp.Or(due, f)
		default:
			due = cmp.Or(due, f)
			continue // it happens only once
		}
		left = append(left, f)
	}
	if len(left) < len(c.failures) {
		c.failures = left
		c.Net.Defer(loop.Func(c.installHooks))
	}
	return due
}

// callHook returns the hook that fails a host's calls. The stack's own never fail.
func (c *Cluster) callHook(h *device.Host) func(*device.Device, device.Owner, string) error {
	return func(d *device.Device, owner device.Owner, op string) error {
		if owner.Client != "" {
			return nil
		}
		due := c.countDown(func(f *failure) bool { return f.op == op && f.coversCall(h, d) })
		if due == nil {
			return nil
		}
		return &cause.Error{Op: op, Cause: "a fault was set for it", Errno: due.Errno, AskedFor: true}
	}
}

// sendHook returns the status that a QP's next send request is to get. The stack's own never fail.
func (c *Cluster) sendHook(qp *hca.QP) ib.WCStatus {
	if qp.Config().Internal {
		return ib.WCSuccess
	}
	due := c.countDown(func(f *failure) bool { return f.coversQP(qp) })
	if due == nil {
		return ib.WCSuccess
	}
	return due.Status
}

// breakable is a QP, a CQ or an SRQ.
type breakable interface{ Break() }

// breakObjects gives programs' objects of a kind a fatal event.
func (f *failure) breakObjects(kind device.Kind) error {
	var chosen []breakable
	var others []string
	for _, ctx := range programContexts(f.slots) {
		for _, o := range ctx.Objects() {
			switch {
			case o.Kind() != kind:
			case f.matchesNumber(o.Number()):
				chosen = append(chosen, o.HWObject().(breakable))
			default:
				others = append(others, o.String())
			}
		}
	}
	if chosen == nil {
		return fmt.Errorf("no program has such a %v there; those that they have are: %s",
			kind, cmp.Or(choices(others), "none"))
	}
	for _, o := range chosen {
		o.Break()
	}
	return nil
}
