package hca

// This file has fault injection: failures that a user asks for, to test a program.

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
)

var errInjected = errors.New("a fault was set for it")

// SetSendFault installs a hook that is called for each send request, and fails it by returning a
// status other than success. Nil removes the hook.
func (a *Adapter) SetSendFault(hook func(*QP) ib.WCStatus) {
	a.net.RevokeGrants()
	a.sendFault = hook
}

// Break gives the QP a fatal error.
func (qp *QP) Break() { qp.fatal(errInjected.Error()) }

// breakUsers gives a fatal error to the QPs that use an object, in a repeatable order.
func (a *Adapter) breakUsers(uses func(*QPConfig) bool, why string) {
	byNumber := func(x, y *QP) int { return cmp.Compare(x.num, y.num) }
	for _, qp := range slices.SortedFunc(maps.Values(a.qps), byNumber) {
		if qp.num > ib.QP1 && uses(&qp.config) {
			qp.fatal(why)
		}
	}
}

// Break gives the CQ a fatal error, and with it its QPs.
func (cq *CQ) Break() {
	cq.adapter.net.RevokeGrants()
	cq.overrun = true
	cq.config.OnEvent.Raise(ib.EventCQError)
	usesCQ := func(c *QPConfig) bool { return c.SendCQ == cq || c.RecvCQ == cq }
	cq.adapter.breakUsers(usesCQ, "a fault was set for its CQ")
}

// Break gives the SRQ a fatal error, and with it its QPs.
func (s *SRQ) Break() {
	s.config.OnEvent.Raise(ib.EventSRQError)
	s.adapter.breakUsers(func(c *QPConfig) bool { return c.SRQ == s }, "a fault was set for its SRQ")
}
