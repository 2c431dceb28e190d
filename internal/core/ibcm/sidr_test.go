package ibcm_test

import (
	"testing"

	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestSIDRFindsAService(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.request.Transport = wire.UD
		p.connect()
		p.want("SIDR_REQ to b", "b: request")
		if p.b.Transport != wire.UD || p.b.Primary.DLID != p.request.Primary.SLID {
			t.Errorf("the listener got a request for %v by %+v", p.b.Transport, p.b.Primary)
		}
		p.acceptWith(ibcm.Params{Offer: wire.Offer{QPN: passiveQPN, QKey: 0x77}})
		p.wantInTheEnd("SIDR_REP to a", "a: established") // and neither end has a timewait exit
		if got := p.a.Remote; got.QPN != passiveQPN || got.QKey != 0x77 {
			t.Errorf("a found %+v", got.Offer)
		}
		p.wantNothingLeft()
		p.WantQuiet()
	})
}

func TestSIDRRefusals(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.advanceTo(afterSIDRREQ)
		p.reject(p.b)
		p.want("SIDR_REP to a", "a: rejected")
		if got := p.a.last.Status; got != wire.SIDRRejected {
			t.Errorf("a rejection has status %d", got)
		}

		p.request.Service++
		p.connect()
		p.wantInTheEnd("SIDR_REQ to b", "SIDR_REP to a", "a: rejected")
		if got := p.a.last.Status; got != wire.SIDRUnsupported {
			t.Errorf("an unknown service has status %d", got)
		}
		p.wantNothingLeft()
	})
}

func TestASIDRREQThatIsNeverAnsweredTimesOut(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.request.Transport = wire.UD
		p.lose("SIDR_REQ", 100)
		p.connect()
		p.wantInTheEnd(append(allRetriesLost("SIDR_REQ"), "a: unreachable, timed out")...)
		p.wantNothingLeft()
	})
}

func TestTheListenerSeesARepeatedSIDRREQOnce(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterSIDRREQ)
		p.wantWithin(responseTimeout, after(responseTimeout), "SIDR_REQ to b")
		p.lose("SIDR_REP", 1)
		p.accept()
		p.wantInTheEnd("SIDR_REP lost",
			after(responseTimeout), "SIDR_REQ to b", "SIDR_REP to a", "a: established")
	})
}

func TestADuplicateSIDRREPRaisesNoSecondEvent(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterSIDRREQ)
		p.duplicate("SIDR_REP")
		p.accept()
		p.want("SIDR_REP to a", "SIDR_REP to a", "a: established")
	})
}
