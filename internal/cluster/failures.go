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

// failure is a call or a completion that is to fail.
type failure struct {
	fault.Fault
	op    string
	slots []slot
}

func (c *Cluster) fail(slots []slot, f fault.Fault) error {
	switch f.What {
	case fault.QP, fault.CQ, fault.SRQ:
		return breakObjects(slots, f)
	case fault.Nothing:
		c.failures = slices.DeleteFunc(c.failures, func(set *failure) bool {
			return slices.ContainsFunc(set.slots, func(s slot) bool { return slices.Contains(slots, s) })
		})
	default:
		c.failures = append(c.failures, &failure{f, fault.Calls()[f.What], slots})
	}
	c.armFailures()
	return nil
}

// armFailures hooks into only those hosts and adapters that have something to fail.
func (c *Cluster) armFailures() {
	for _, s := range c.armed {
		s.host.Fault = nil
		s.adapter.SetSendFault(nil)
	}
	c.armed = nil
	c.Net.RevokeGrants()
	for _, f := range c.failures {
		for _, s := range f.slots {
			if c.armed = append(c.armed, s); f.What == fault.Completion {
				s.adapter.SetSendFault(c.doom)
			} else {
				s.host.Fault = c.refusal(s.host)
			}
		}
	}
}

// due counts an occasion for the failures that it concerns, and returns one whose turn it is, or nil.
func (c *Cluster) due(concerns func(*failure) bool) (now *failure) {
	before := len(c.failures)
	c.failures = slices.DeleteFunc(c.failures, func(f *failure) bool {
		if !concerns(f) {
			return false
		}
		if f.Nth > 1 {
			f.Nth--
			return false
		}
		now = cmp.Or(now, f)
		return f.Nth == 1
	})
	if len(c.failures) < before {
		c.Net.Defer(loop.Func(c.armFailures))
	}
	return now
}

// refusal also takes the calls that are not yet tied to an adapter, whichever of the host's a failure is set on.
func (c *Cluster) refusal(h *device.Host) func(*device.Device, device.Owner, string) error {
	return func(d *device.Device, owner device.Owner, op string) error {
		f := c.due(func(f *failure) bool {
			return f.op == op && owner.Client == "" && slices.ContainsFunc(f.slots, func(s slot) bool { return s.host == h && (d == nil || s.adapter == d.Adapter) })
		})
		if f == nil {
			return nil
		}
		return &cause.Error{Op: op, Cause: "a fault was set for it", Errno: f.Errno, AskedFor: true}
	}
}

func (c *Cluster) doom(qp *hca.QP) ib.WCStatus {
	f := c.due(func(f *failure) bool {
		return f.What == fault.Completion && !qp.Config().Own && (f.Number == 0 || f.Number == uint64(qp.Num())) &&
			slices.ContainsFunc(f.slots, func(s slot) bool { return s.adapter.QP(qp.Num()) == qp })
	})
	if f == nil {
		return ib.WCSuccess
	}
	return f.Status
}

func breakObjects(slots []slot, f fault.Fault) error {
	kind := map[string]device.Kind{fault.QP: device.KindQP, fault.CQ: device.KindCQ, fault.SRQ: device.KindSRQ}[f.What]
	var others []string
	var chosen []interface{ Break() }
	for _, ctx := range programContexts(slots) {
		for _, o := range ctx.Objects() {
			if o.Kind() == kind && (f.Number == 0 || f.Number == o.Number()) {
				chosen = append(chosen, o.HWObject().(interface{ Break() }))
			} else if o.Kind() == kind {
				others = append(others, o.String())
			}
		}
	}
	for _, o := range chosen {
		o.Break()
	}
	if chosen == nil {
		return fmt.Errorf("no program has such a %v there; those that they have are: %s", kind, cmp.Or(choices(others), "none"))
	}
	return nil
}
