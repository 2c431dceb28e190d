package hca

// This file has the failures that are asked for.

import (
	"errors"
	"maps"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
)

var errInjected = errors.New("a fault was set for it")

// SetSendFault has doom decide the status of each send request, or stops that if it is nil.
func (a *Adapter) SetSendFault(doom func(*QP) ib.WCStatus) {
	a.net.RevokeGrants()
	a.sendFault = doom
}

// Break gives the QP a fatal error.
func (qp *QP) Break() { qp.fatal(errInjected.Error()) }

func (a *Adapter) breakUsers(uses func(*QPConfig) bool, why string) {
	for _, qp := range slices.SortedFunc(maps.Values(a.qps), func(x, y *QP) int { return int(x.num) - int(y.num) }) {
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
	cq.adapter.breakUsers(func(c *QPConfig) bool { return c.SendCQ == cq || c.RecvCQ == cq }, "a fault was set for its CQ")
}

// Break gives the SRQ a fatal error, and with it its QPs.
func (s *SRQ) Break() {
	s.config.OnEvent.Raise(ib.EventSRQError)
	s.adapter.breakUsers(func(c *QPConfig) bool { return c.SRQ == s }, "a fault was set for its SRQ")
}
