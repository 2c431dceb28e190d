package ibcm_test

import (
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/wire"
)

func (p *pair) reject(e *end) {
	p.do(func() error { return e.Reject(wire.RejectByConsumer, nil) })
}

func TestTheCMRejectsBadRequestsItself(t *testing.T) {
	const reliableDatagram wire.Transport = 2 << 5
	for reason, spoil := range map[wire.RejectReason]func(*pair){
		wire.RejectNoListener:   func(p *pair) { p.request.Service++ },
		wire.RejectBadTransport: func(p *pair) { p.request.Transport = reliableDatagram },
		wire.RejectBadMTU:       func(p *pair) { p.request.Primary.MTU.Value = 6 },
		wire.RejectBadGID:       func(p *pair) { p.request.Primary.DGID[8]++ },
		wire.RejectBadAltGID:    func(p *pair) { p.request.Alternate = new(p.path("a/x/2", "a")) },
	} {
		withPairFor(t, reason.String(), func(t *testing.T, p *pair) {
			spoil(p)
			p.connect()
			p.want("REQ to b", "REJ to a", "a: rejected")
			p.wantReason(p.a, reason)
			p.WantCause("rejected a REQ: " + reason.String())
			p.Net.Do(func() {
				if n := p.CM.Connections(); n != 1 {
					t.Errorf("there are %d connections, want only a's", n)
				}
			})
			p.wantInTheEnd(after(timeWait), "a: timewait exit")
			p.wantNothingLeft()
		})
	}
}

func TestEitherUserRejects(t *testing.T) {
	for _, test := range []struct {
		name     string
		stage    stage
		from, to string
		answers  wire.Answered
	}{
		{"b refuses the REQ", afterREQ, "b", "a", wire.AnswersREQ},
		{"a refuses the REP", afterREP, "a", "b", wire.AnswersREP},
		{"b withdraws its REP", afterREP, "b", "a", wire.AnswersOther},
	} {
		withPairFor(t, test.name, func(t *testing.T, p *pair) {
			p.advanceTo(test.stage)
			ends := map[string]*end{"a": p.a, "b": p.b}
			p.do(func() error { return ends[test.from].Reject(wire.RejectVendorOptions, nil) })
			p.want("REJ to "+test.to, test.to+": rejected")
			p.wantReason(ends[test.to], wire.RejectVendorOptions)
			if rej := lastMessage[wire.REJ](p, "REJ"); rej.Answers != test.answers {
				t.Errorf("the REJ says that it rejects message %d", rej.Answers)
			}
			p.wantInTheEnd(after(timeWait), test.from+": timewait exit", test.to+": timewait exit")
			p.wantNothingLeft()
		})
	}
}

func TestAREPForAConnectionThatHasEndedIsRejected(t *testing.T) {
	for name, elapse := range map[string]bool{"in timewait": false, "after timewait": true} {
		withPairFor(t, name, func(_ *testing.T, p *pair) {
			p.advanceTo(afterREQ)
			p.lose("REJ", 1)
			p.Net.Do(p.a.Close)
			p.want("REJ lost")
			if elapse {
				p.wantInTheEnd()
			}
			p.accept()
			p.want("REP to a", "REJ to b", "b: rejected")
			p.wantReason(p.b, wire.RejectBadID)
		})
	}
}

func TestAREQFromAConnectedQPEndsTheStaleConnection(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterRTU)
		first := p.a
		p.connect()
		p.want("REQ to b", "DREQ to a", "REJ to a", "a: disconnected", "a: rejected")
		p.wantReason(p.a, wire.RejectStale)
		p.WantCause("is stale")

		p.Net.Do(first.Disconnect)
		p.want("DREP to b", "b: disconnected")
	})
}

func TestAREPFromAConnectedQPEndsTheStaleConnection(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterRTU)
		p.request.QPN++
		p.advanceTo(afterREQ)
		p.accept()
		p.want("REP to a", "a: rejected", "DREQ to b", "REJ to b", "b: disconnected", "b: rejected")
		p.wantReason(p.a, wire.RejectStale)
		p.wantReason(p.b, wire.RejectStale)
	})
}

func TestConnectionsOfOtherQPsAreIndependent(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterRTU)
		first := p.a
		p.request.QPN++
		p.advanceTo(afterREQ)
		p.acceptWith(ibcm.Params{Offer: wire.Offer{QPN: passiveQPN + 1}})
		p.Net.Do(first.Disconnect)
		p.confirm()
		p.want("REP to a", "a: replied",
			"DREQ to b", "b: disconnected", "RTU to b", "b: established")
		p.WantWait("for a DREP")
	})
}

func TestQPsConnectAgainAfterTimeWait(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterDREP)
		p.wantWithin(timeWait, after(timeWait), "b: timewait exit", "a: timewait exit")
		p.connect()
		p.accept()
		p.want("REQ to b", "b: request", "REP to a", "a: replied")
	})
}

func TestQPsConnectAgainWhileTheOldConnectionIsInTimeWait(t *testing.T) {
	for name, endFirstConnection := range map[string]func(*pair){
		"after a rejected REQ": func(p *pair) {
			p.advanceTo(afterREQ)
			p.reject(p.b)
		},
		"after a rejected REP": func(p *pair) {
			p.advanceTo(afterREP)
			p.reject(p.a)
		},
		"after disconnecting": func(p *pair) { p.advanceTo(afterDREP) },
	} {
		withPairFor(t, name, func(_ *testing.T, p *pair) {
			endFirstConnection(p)
			p.takeTrace()
			p.connect()
			p.want("REQ to b", "b: request")
			p.accept()
			p.confirm()
			p.want("REP to a", "a: replied", "RTU to b", "b: established")

			// The end of the old connection's timewait leaves the new one its claim to the QP.
			time.Sleep(timeWait)
			p.connect()
			p.wantReason(p.a, wire.RejectStale)
		})
	}
}
