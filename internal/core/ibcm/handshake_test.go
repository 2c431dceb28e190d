package ibcm_test

import (
	"bytes"
	"slices"
	"syscall"
	"testing"

	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestHandshake(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.request.Options = 0x11
		p.connect()
		p.want("REQ to b", "b: request")
		req := lastMessage[wire.REQ](p, "REQ")
		if req.CMRetries != maxRetries || req.RemoteResponse.Duration() != responseTimeout {
			t.Errorf("the REQ does not announce the timers that its sender uses: %+v", req)
		}

		p.acceptWith(ibcm.Params{Options: 0x22})
		p.want("REP to a", "a: replied")
		p.confirm()
		p.wantInTheEnd("RTU to b", "b: established")
		p.WantQuiet()

		if p.b.Service != service || p.b.Transport != wire.RC {
			t.Errorf("b has service %#x and transport %v", p.b.Service, p.b.Transport)
		}
		if got := p.b.Remote; got.Options != 0x11 || got.Adapter != p.Port("a").Node.GUID {
			t.Errorf("b knows its peer as %+v", got)
		}
		if got := p.a.Remote; got.Options != 0x22 || got.Adapter != p.Port("b").Node.GUID {
			t.Errorf("a knows its peer as %+v", got)
		}
	})
}

func (p *pair) attr(e *end, to ib.QPState) (ib.QPAttr, ib.QPAttrMask) {
	p.t.Helper()
	p.Net.Lock()
	defer p.Net.Unlock()
	attr, mask, err := e.Attr(to)
	if err != nil {
		p.t.Fatal(err)
	}
	return attr, mask
}

func (p *pair) wantAttr(e *end, want ib.QPAttr) {
	p.t.Helper()
	if got, _ := p.attr(e, want.State); got != want {
		p.t.Errorf("%v has the attributes\n\t%+v\nwant\n\t%+v", e.Device, got, want)
	}
}

func TestQPAttributes(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.request.Primary = p.path("a/x/1", "b/x/2")
		p.request.Primary.SL = 3
		p.request.Params = ibcm.Params{
			Offer:   wire.Offer{QPN: activeQPN, PSN: 100, Resources: 4, Depth: 8, RNRRetries: 2},
			Retries: 5,
		}
		p.connect()
		toA := ib.Path{Port: 2, DLID: p.request.Primary.SLID, SL: 3}
		toB := ib.Path{Port: 1, DLID: p.request.Primary.DLID, SL: 3}
		// Before it accepts, b has the responder resources that a has asked for.
		p.wantAttr(p.b, ib.QPAttr{
			State: ib.StateRTR, Path: toA, MTU: ib.MTU1024, DestQP: activeQPN, DestRdAtomic: 8,
		})

		// b grants fewer reads than a has asked for, and will issue none.
		p.acceptWith(ibcm.Params{
			Offer:   wire.Offer{QPN: passiveQPN, PSN: 200, Resources: 6, RNRRetries: 3},
			Retries: 1, // only the active side's count matters
		})
		const readAndAtomic = ib.AccessRemoteRead | ib.AccessRemoteAtomic
		p.wantAttr(p.a, ib.QPAttr{State: ib.StateInit, Port: 1, Access: ib.AccessRemoteWrite})
		p.wantAttr(p.b, ib.QPAttr{
			State: ib.StateInit, Port: 2, Access: ib.AccessRemoteWrite | readAndAtomic,
		})
		p.wantAttr(p.a, ib.QPAttr{
			State: ib.StateRTR, Path: toB, MTU: ib.MTU1024, DestQP: passiveQPN, RecvPSN: 100,
		})
		p.wantAttr(p.b, ib.QPAttr{
			State: ib.StateRTR, Path: toA, MTU: ib.MTU1024, DestQP: activeQPN, RecvPSN: 200,
			DestRdAtomic: 6,
		})
		p.wantAttr(p.a, ib.QPAttr{
			State: ib.StateRTS, SendPSN: 200, Timeout: 16, Retries: 5, RNRRetries: 3, RdAtomic: 6,
		})
		p.wantAttr(p.b, ib.QPAttr{
			State: ib.StateRTS, SendPSN: 100, Timeout: 16, Retries: 5, RNRRetries: 2,
		})
	})
}

func TestRetryCountsAreClampedToThreeBits(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.request.Retries = 8
		p.request.RNRRetries = 9
		p.connect()
		p.acceptWith(ibcm.Params{Offer: wire.Offer{RNRRetries: 10}})
		for _, e := range []*end{p.a, p.b} {
			if attr, _ := p.attr(e, ib.StateRTS); attr.Retries != 7 || attr.RNRRetries != 7 {
				t.Errorf("%v has %d and %d retries", e.Device, attr.Retries, attr.RNRRetries)
			}
		}
	})
}

func TestTheACKTimeoutCoversThePacketLifetime(t *testing.T) {
	for lifetime, want := range map[ib.Timeout]ib.AckTimeout{0: 16, 14: 16, 15: 17, 20: 22, 40: 31} {
		withPair(t, func(t *testing.T, p *pair) {
			p.request.Primary.Lifetime = wire.Exact(lifetime)
			p.advanceTo(afterREP)
			for _, e := range []*end{p.a, p.b} {
				if attr, _ := p.attr(e, ib.StateRTS); attr.Timeout != want {
					t.Errorf("lifetime %d gives %v the timeout %d", lifetime, e.Device, attr.Timeout)
				}
			}
			p.Net.Do(p.devices["a"].Remove) // the longest timewait would outlast the test
			p.Net.Do(p.devices["b"].Remove)
		})
	}
}

func (p *pair) newQP(host string, typ ib.QPType) *hca.QP {
	p.Net.Lock()
	defer p.Net.Unlock()
	adapter := p.devices[host].Adapter
	cq := Must(adapter.NewCQ(hca.Local{}, hca.CQConfig{Depth: 1}))
	return Must(adapter.NewQP(hca.Local{}, hca.QPConfig{Type: typ, SendCQ: cq, RecvCQ: cq}))
}

// An adapter refuses a transition that has too few attributes or too many, so this checks masks.
func TestTheAttributesTakeQPsToRTS(t *testing.T) {
	for typ, transport := range map[ib.QPType]wire.Transport{ib.RC: wire.RC, ib.UC: wire.UC} {
		withPair(t, func(t *testing.T, p *pair) {
			p.request.Transport = transport
			p.advanceTo(afterREP)
			for host, e := range map[string]*end{"a": p.a, "b": p.b} {
				qp := p.newQP(host, typ)
				p.do(func() error { return e.MoveToRTS(qp) })
				if qp.State() != ib.StateRTS {
					t.Errorf("the %v QP of %s is in %v", typ, host, qp.State())
				}
			}
		})
	}
}

func TestAlternatePath(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		alternate := p.path("a/x/2", "b/x/2")
		p.request.Alternate = &alternate
		p.advanceTo(afterREP)
		for e, peer := range map[*end]ib.LID{p.a: alternate.DLID, p.b: alternate.SLID} {
			want := ib.AltPath{Path: ib.Path{Port: 2, DLID: peer}, Port: 2, Timeout: 16}
			if attr, mask := p.attr(e, ib.StateRTR); attr.Alt != want || mask&ib.AttrAltPath == 0 {
				t.Errorf("%v has the alternate path %+v and the mask %v", e.Device, attr.Alt, mask)
			}
			attr, mask := p.attr(e, ib.StateRTS)
			if attr.Migration != ib.Rearm || mask&ib.AttrMigration == 0 {
				t.Errorf("%v does not arm migration", e.Device)
			}
		}
	})
}

func TestAPeerMayDeclineTheAlternatePath(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.request.Alternate = new(p.path("a/x/2", "b/x/2"))
		p.lose("REP", 1)
		p.advanceTo(afterREP)
		rep := lastMessage[wire.REP](p, "REP")
		rep.Failover = 1
		p.inject("b", "a", wire.AttrREP, &rep)
		if _, mask := p.attr(p.a, ib.StateRTR); mask&ib.AttrAltPath != 0 {
			t.Error("a still loads the alternate path")
		}
	})
}

func TestPrivateDataLimits(t *testing.T) {
	connect := func(transport wire.Transport) func(*pair, []byte) error {
		return func(p *pair, data []byte) error {
			p.request.Transport = transport
			p.request.Private = data
			return p.tryConnect()
		}
	}
	accept := func(p *pair, data []byte) error { return p.b.Accept(ibcm.Params{Private: data}) }
	reject := func(p *pair, data []byte) error { return p.b.Reject(wire.RejectByConsumer, data) }
	atListener := func(p *pair) []byte { return p.b.Remote.Private }
	inReply := func(p *pair) []byte { return p.a.Remote.Private }
	inEvent := func(p *pair) []byte { return p.a.last.Private }
	for _, test := range []struct {
		message  string
		limit    int
		before   []stage
		send     func(*pair, []byte) error
		received func(*pair) []byte
	}{
		{"REQ", 92, nil, connect(wire.RC), atListener},
		{"REP", 196, []stage{afterREQ}, accept, inReply},
		{"REJ", 148, []stage{afterREQ}, reject, inEvent},
		{"SIDR_REQ", 216, nil, connect(wire.UD), atListener},
		{"SIDR_REP", 136, []stage{afterSIDRREQ}, accept, inReply},
		{"SIDR_REP that rejects", 136, []stage{afterSIDRREQ}, reject, inEvent},
	} {
		withPairFor(t, test.message, func(t *testing.T, p *pair) {
			for _, s := range test.before {
				p.advanceTo(s)
			}
			data := bytes.Repeat([]byte{0xa5}, test.limit+1)
			p.wantErr(syscall.EINVAL, func() error { return test.send(p, data) })
			p.want()

			// The refusal has changed nothing, so the call can be made again.
			data = data[:test.limit]
			p.do(func() error { return test.send(p, data) })
			if got := test.received(p); !bytes.Equal(got, data) {
				t.Errorf("the peer got %x", got)
			}
		})
	}
}

func TestConnectRefusesPathsThatAreNotTheAdapters(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		good, foreign := p.request.Primary, p.path("b", "a")
		p.request.Primary = foreign
		p.wantErr(syscall.EINVAL, p.tryConnect)

		p.request.Primary = good
		p.request.Primary.PKey = 0x8123
		p.wantErr(syscall.ENOENT, p.tryConnect)

		p.request.Primary = good
		p.request.Alternate = &foreign
		p.wantErr(syscall.EINVAL, p.tryConnect)
		p.want()
		p.wantNothingLeft()
	})
}

func TestEstablishOvertakesTheRTU(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterREP)
		p.do(p.b.Establish)
		p.wantInTheEnd("b: established") // and the REP is not sent again
		p.confirm()
		p.want("RTU to b")
		p.WantQuiet()
	})
}

func TestCallsInTheWrongStateAreRefused(t *testing.T) {
	handshake := []string{"REQ sent", "REQ received", "REP sent", "REP received"}
	established := []string{"established, active", "established, passive"}
	attr := func(to ib.QPState) func(*end) error {
		return func(e *end) error {
			_, _, err := e.Attr(to)
			return err
		}
	}
	for name, test := range map[string]struct {
		call    func(*end) error
		allowed []string
	}{
		"Accept": {
			call:    func(e *end) error { return e.Accept(ibcm.Params{}) },
			allowed: []string{"REQ received", "SIDR_REQ received"},
		},
		"Reject": {
			call:    func(e *end) error { return e.Reject(wire.RejectByConsumer, nil) },
			allowed: slices.Concat(handshake, []string{"SIDR_REQ received"}),
		},
		"Confirm":      {call: (*end).Confirm, allowed: []string{"REP received"}},
		"Establish":    {call: (*end).Establish, allowed: []string{"REP sent"}},
		"Attr of Init": {call: attr(ib.StateInit), allowed: slices.Concat(handshake, established)},
		"Attr of RTS": {
			call:    attr(ib.StateRTS),
			allowed: slices.Concat(handshake[1:], established),
		},
		"Attr of Reset": {call: attr(ib.StateReset)},
	} {
		t.Run(name, func(t *testing.T) {
			inEveryState(t, func(p *pair, s state, e *end) {
				call := func() error { return test.call(e) }
				switch {
				case slices.Contains(test.allowed, s.name):
					p.do(call)
					return
				case name == "Establish" && s.stage == afterRTU:
					p.wantErr(syscall.EISCONN, call)
				default:
					p.wantErr(syscall.EINVAL, call)
				}
				p.want()
			})
		})
	}
}
