package mad_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestHealthyTransfersAreQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		client := f.Agent("a", vendorAgent(nil))
		echo(f, "c")
		for _, size := range []int{0, 1000, 40_000} {
			request := long(make([]byte, size), f.To("c", ib.QP1))
			Must(client.Call(t.Context(), request, mad.RetryPolicy{Timeout: time.Second}))
		}
		f.WantQuiet()
		time.Sleep(time.Hour)
		f.WantQuiet()
	})
}

func TestARequestWaitsIsRetriedAndTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		a := f.Agent("a", mad.Registration{})
		ask := func() {
			m := mad.Single(getNodeInfo(), mad.Peer{Path: ib.Path{DLID: unusedLID}})
			a.Request(m, mad.RetryPolicy{Timeout: 2 * time.Second, Retries: 2}, ignoreOutcome)
		}
		f.Net.Do(ask)
		time.Sleep(3 * time.Second)
		f.WantWait("on a/x/1 has waited 3 s for LID 99 to answer SubnGet(NodeInfo)")
		f.WantCause("timed out waiting for LID 99 to answer SubnGet(NodeInfo), and sent again")
		time.Sleep(time.Minute)
		f.WantCause("try 3 timed out")
		f.WantNoWaits()

		f.Net.Do(ask)
		time.Sleep(time.Second)
		f.Net.Do(a.Ctx.Close)
		f.WantCause("was closed after it had waited 1 s for LID 99")
		f.WantNoWaits()
	})
}

func TestDroppedMADsNameTheirRule(t *testing.T) {
	data := func(segment uint32) wire.RMPP {
		return wire.RMPP{Type: wire.RMPPData, Segment: segment, First: segment == 1}
	}
	ack := wire.RMPP{Type: wire.RMPPAck, Segment: 1, Extent: 1}
	abort := wire.RMPP{Type: wire.RMPPAbort}
	// An edit turns a vendor's Set into one of the MADs that a case sends.
	type edit func(m *wire.MAD, server *Agent)
	segment := func(r wire.RMPP) edit {
		return func(m *wire.MAD, _ *Agent) { m.SetRMPP(r) }
	}
	method := func(method wire.Method) edit {
		return func(m *wire.MAD, _ *Agent) { m.SetMethod(method) }
	}
	baseVersion9 := func(m *wire.MAD, _ *Agent) { m[0] = 9 }
	smp := func(m *wire.MAD, _ *Agent) {
		m[1] = byte(wire.ClassSubnet)
		m.SetMethod(wire.MethodSend)
	}
	stray := func(m *wire.MAD, server *Agent) {
		m.SetMethod(wire.MethodGetResp)
		m.SetTID(server.TID(7))
	}
	for cause, script := range map[string][]edit{
		"refused Get(attribute 0x1) of class 0x32 from LID": {method(wire.MethodGet)},
		"no agent is registered for that method":            {method(wire.MethodSend)},
		"that one has been closed or never was":             {method(wire.MethodGetResp)},
		"has no request with that transaction id":           {stray},
		"MAD base version 9 is unknown":                     {baseVersion9},
		"QP0 is for SMPs":                                   {smp},
		"must begin with its first segment":                 {segment(data(2))},
		"segment 2 is missing":                              {segment(data(1)), segment(data(3))},
		"it repeats an RMPP segment":                        {segment(data(1)), segment(data(1))},
		"may take 40s, and segment 2 never came":            {segment(data(1))},
		"segments count from 1":                             {segment(data(0))},
		"no transfer waits for one":                         {segment(ack)},
		"none is being sent":                                {segment(abort)},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := FromYAML(t, Ring)
			server := echo(f, "b")
			raw := f.Agent("a", mad.Registration{QP: ib.QP1})
			for _, change := range script {
				m := vendorSet()
				change(m, server)
				raw.Post("b", m)
			}
			time.Sleep(time.Minute)
			f.WantCause(cause)
			f.WantNoWaits()
		})
	}
}
