package ibcm_test

// These tests lose and duplicate each message, and keep the users waiting.

import (
	"slices"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// allRetriesLost is the trace of a message that never arrives, up to the moment that its sender
// gives up.
func allRetriesLost(message string) []string {
	return times(1+maxRetries, message+" lost", after(responseTimeout))
}

func TestALostREQIsSentAgain(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.lose("REQ", maxRetries) // the last try arrives
		p.connect()
		lost := times(maxRetries, "REQ lost", after(responseTimeout))
		p.wantWithin(maxRetries*responseTimeout, append(lost, "REQ to b", "b: request")...)
		p.accept()
		p.want("REP to a", "a: replied")
	})
}

func TestAREQThatIsNeverAnsweredTimesOut(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.lose("REQ", 100)
		p.connect()
		p.wantInTheEnd(append(allRetriesLost("REQ"), "a: unreachable, timed out")...)
		p.WantCause("gave up waiting for an answer to its REQ")
		p.wantNothingLeft()
	})
}

func TestALostREPIsSentAgainForARepeatedREQ(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterREQ)
		p.wantWithin(responseTimeout / 2) // so that a's timer is the first to fire
		p.lose("REP", 1)
		p.accept()
		p.wantWithin(responseTimeout/2,
			"REP lost", after(responseTimeout/2), "REQ to b", "REP to a", "a: replied")
	})
}

func TestALostRTUIsSentAgainForARepeatedREP(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterREP)
		p.lose("RTU", 1)
		p.confirm()
		p.wantInTheEnd("RTU lost", after(responseTimeout), "REP to a", "RTU to b", "b: established")
	})
}

func TestAREPThatIsNeverConfirmedTimesOut(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterREP)
		p.lose("RTU", 100)
		p.confirm()
		p.wantInTheEnd(slices.Concat(
			times(maxRetries, "RTU lost", after(responseTimeout), "REP to a"),
			[]string{"RTU lost", after(responseTimeout), "b: unreachable, timed out"},
		)...)
	})
}

func TestALostREJIsSentAgainDuringTimeWait(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.request.Primary.Lifetime = wire.Exact[ib.Timeout](18) // timewait outlasts a retry
		p.advanceTo(afterREQ)
		p.lose("REJ", 1)
		p.reject(p.b)
		p.wantWithin(responseTimeout,
			"REJ lost", after(responseTimeout), "REQ to b", "REJ to a", "a: rejected")
		p.wantReason(p.a, wire.RejectByConsumer)
	})
}

func TestALostDREQIsSentAgain(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterRTU)
		p.lose("DREQ", 1)
		p.Net.Do(p.a.Disconnect)
		p.wantWithin(responseTimeout,
			"DREQ lost", after(responseTimeout), "DREQ to b", "b: disconnected")
	})
}

func TestADREQThatIsNeverAnsweredStillDisconnects(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterRTU)
		p.lose("DREQ", 1+maxRetries)
		p.Net.Do(p.a.Disconnect)
		p.wantInTheEnd(append(allRetriesLost("DREQ"),
			"a: disconnected, timed out", after(timeWait), "a: timewait exit")...)
	})
}

func TestALostDREPIsSentAgainEvenAfterTimeWait(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterDREQ)
		p.lose("DREP", 1)
		p.Net.Do(p.b.Disconnect)
		p.wantInTheEnd(
			"DREP lost",
			after(timeWait), "b: timewait exit",
			after(responseTimeout-timeWait), "DREQ to b", "DREP to a", "a: disconnected",
			after(timeWait), "a: timewait exit",
		)
	})
}

func TestDuplicatesRaiseNoSecondEvent(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		for _, name := range []string{"REQ", "REP", "RTU", "DREQ", "DREP"} {
			p.duplicate(name)
		}
		p.connect()
		p.want("REQ to b", "REQ to b", "b: request", "MRA to a")
		p.accept()
		p.want("REP to a", "REP to a", "a: replied", "MRA to b")
		p.confirm()
		p.want("RTU to b", "RTU to b", "b: established")
		p.WantCause("ignored a CM RTU, which it does not expect while it is established")
		p.Net.Do(p.a.Disconnect)
		p.want("DREQ to b", "DREQ to b", "b: disconnected")
		p.Net.Do(p.b.Disconnect)
		p.want("DREP to a", "DREP to a", "a: disconnected")
	})
}

func TestADuplicateREJRaisesNoSecondEvent(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterREQ)
		p.duplicate("REJ")
		p.reject(p.b)
		p.want("REJ to a", "REJ to a", "a: rejected")
	})
}

func TestALateDuplicateREQStartsNoNewConnection(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterDREP)
		p.inject("a", "b", wire.AttrREQ, new(lastMessage[wire.REQ](p, "REQ")))
		p.want("REQ to b")
		p.WantCause("ignored a CM REQ")
	})
}

func TestMRAsGiveASlowUserMoreTime(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		// Without MRAs, all retries would be over long before this.
		const delay = responseTimeout + serviceTimeout
		p.advanceTo(afterREQ)
		p.wantWithin(delay,
			after(responseTimeout), "REQ to b", "MRA to a",
			after(serviceTimeout), "REQ to b", "MRA to a")
		p.accept()
		p.wantWithin(delay,
			"REP to a", "a: replied",
			after(responseTimeout), "REP to a", "MRA to b",
			after(serviceTimeout), "REP to a", "MRA to b")
		p.confirm()
		p.wantInTheEnd("RTU to b", "b: established")

		// A DREQ starts from the short timeout again.
		p.Net.Do(p.b.Disconnect)
		p.wantWithin(responseTimeout,
			"DREQ to a", "a: disconnected", after(responseTimeout), "DREQ to a")
	})
}

func TestMRAsDoNotPutTheTimeoutOffForever(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterREQ)
		p.wantInTheEnd(slices.Concat(
			[]string{after(responseTimeout)},
			times(maxRetries, "REQ to b", "MRA to a", after(serviceTimeout)),
			[]string{"a: unreachable, timed out"},
		)...)
	})
}

func TestAnMRASetsTheTimeout(t *testing.T) {
	for _, test := range []struct {
		name string
		mra  wire.MRA
		want time.Duration
	}{
		{"as it asks", wire.MRA{Answers: wire.AnswersREQ, Time: 20}, tick << 20},
		{"up to a limit", wire.MRA{Answers: wire.AnswersREQ, Time: 31}, serviceTimeout},
		{"unless it is for a REP", wire.MRA{Answers: wire.AnswersREP, Time: 20}, responseTimeout},
	} {
		withPairFor(t, test.name, func(_ *testing.T, p *pair) {
			p.lose("REQ", 2)
			p.advanceTo(afterREQ)
			test.mra.Remote = lastMessage[wire.REQ](p, "REQ").ID
			p.inject("b", "a", wire.AttrMRA, &test.mra)
			p.wantWithin(test.want, "MRA to a", after(test.want), "REQ lost")
		})
	}
}
