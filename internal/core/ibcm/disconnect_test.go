package ibcm_test

import (
	"testing"

	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestEitherEndDisconnects(t *testing.T) {
	for first, second := range map[string]string{"a": "b", "b": "a"} {
		withPairFor(t, first, func(_ *testing.T, p *pair) {
			p.advanceTo(afterRTU)
			ends := map[string]*end{"a": p.a, "b": p.b}
			p.Net.Do(ends[first].Disconnect)
			p.want("DREQ to "+second, second+": disconnected")
			p.Net.Do(ends[second].Disconnect)
			p.wantInTheEnd(
				"DREP to "+first, first+": disconnected",
				after(timeWait), second+": timewait exit", first+": timewait exit",
			)
			p.wantNothingLeft()
			p.WantQuiet()
		})
	}
}

func TestBothEndsDisconnectAtOnce(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterRTU)
		p.Net.Do(func() {
			p.a.Disconnect()
			p.b.Disconnect()
		})
		p.wantInTheEnd(
			"DREQ to b", "DREQ to a",
			"b: disconnected", "a: disconnected", "DREP to a", "DREP to b",
			after(timeWait), "b: timewait exit", "a: timewait exit",
		)
		p.WantQuiet()
	})
}

func TestDisconnectDoesNothingInOtherStates(t *testing.T) {
	inEveryState(t, func(p *pair, s state, e *end) {
		if s.stage != afterRTU && s.name != "DREQ received" {
			p.Net.Do(e.Disconnect)
			p.want()
		}
	})
}

func TestADREQMayOvertakeTheRTU(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.lose("RTU", 1)
		p.advanceTo(afterRTU)
		p.Net.Do(p.a.Disconnect)
		// b no longer repeats its REP.
		p.wantWithin(responseTimeout,
			"DREQ to b", "b: disconnected", after(responseTimeout), "DREQ to b")
	})
}

func TestADREQMustNameTheConnectionAndItsQP(t *testing.T) {
	for cause, spoil := range map[string]func(*wire.DREQ){
		"must name its QP":                        func(m *wire.DREQ) { m.QPN++ },
		"no connection has its communication IDs": func(m *wire.DREQ) { m.Local += 100 },
	} {
		withPairFor(t, cause, func(_ *testing.T, p *pair) {
			p.advanceTo(afterRTU)
			dreq := wire.DREQ{CommIDs: lastMessage[wire.CommIDs](p, "RTU"), QPN: passiveQPN}
			spoil(&dreq)
			p.inject("a", "b", wire.AttrDREQ, &dreq)
			p.wantInTheEnd("DREQ to b", "DREP to a") // and neither user hears of it
			p.WantCause(cause)
		})
	}
}

func TestADREQTriesTheAlternatePath(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.request.Alternate = new(p.path("a/x/2", "b/x/2"))
		p.advanceTo(afterRTU)
		p.Change(func() { p.b.Primary.Port.SetCut(true) })
		p.Net.Do(p.a.Disconnect)
		p.wantWithin(responseTimeout, after(responseTimeout), "DREQ to b", "b: disconnected")
		p.Net.Do(p.b.Disconnect)
		p.want("DREP to a", "a: disconnected")
	})
}

func TestDestroyingAConnectedQPDisconnects(t *testing.T) {
	for host, peer := range map[string]string{"a": "b", "b": "a"} {
		withPairFor(t, host, func(_ *testing.T, p *pair) {
			// Both ends offer the QP's number, but only one of them has the QP.
			qp := p.newQP(host, ib.RC)
			p.request.QPN = qp.Num()
			p.connect()
			p.acceptWith(ibcm.Params{Offer: wire.Offer{QPN: qp.Num()}})
			p.confirm()
			p.takeTrace()
			p.Net.Do(qp.Destroy)
			p.want("DREQ to "+peer, peer+": disconnected")
		})
	}
}

func TestTimeWaitLastsAnACKTimeout(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.request.Primary.Lifetime = wire.Exact[ib.Timeout](20)
		p.advanceTo(afterDREP)
		p.wantInTheEnd(after(tick<<22), "b: timewait exit", "a: timewait exit")
	})
}
