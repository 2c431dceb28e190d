package ibcm_test

// These tests start and stop listeners, close connections and remove adapters.

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/core/ibcm"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestAServiceHasOneListenerOnEachHost(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		listenOn := func(host string) func() error {
			return func() error {
				_, err := p.CM.Listen(p.devices[host].Host, service, p.listen)
				return err
			}
		}
		p.wantErr(syscall.EADDRINUSE, listenOn("b"))
		p.do(listenOn("a"))

		p.Net.Do(p.stopListening)
		p.connect()
		p.want("REQ to b", "REJ to a", "a: rejected")
		p.wantReason(p.a, wire.RejectNoListener)

		p.do(listenOn("b"))
		p.connect()
		p.want("REQ to b", "b: request")
	})
}

func TestARequestOutlivesItsListener(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.advanceTo(afterREQ)
		p.Net.Do(p.stopListening)
		p.accept()
		p.confirm()
		p.want("REP to a", "a: replied", "RTU to b", "b: established")
	})
}

func TestAListenerMayDisownARequest(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.verdict = ibcm.NoListener
		p.connect()
		p.want("REQ to b", "b: request", "REJ to a", "a: rejected")
		p.wantReason(p.a, wire.RejectNoListener)
	})
}

func TestABusyListenerGetsTheRequestAgain(t *testing.T) {
	for message, transport := range map[string]wire.Transport{"REQ": wire.RC, "SIDR_REQ": wire.UD} {
		withPairFor(t, message, func(_ *testing.T, p *pair) {
			p.request.Transport = transport
			p.verdict = ibcm.Busy
			p.connect()
			p.want(message+" to b", "b: request")
			p.Net.Do(func() { p.verdict = ibcm.Taken })
			p.wantWithin(responseTimeout, after(responseTimeout), message+" to b", "b: request")
		})
	}
}

func TestClosingInEveryState(t *testing.T) {
	rejectsAt := func(host string) []string {
		return []string{"REJ to " + host, host + ": rejected"}
	}
	traces := map[string][]string{
		"REQ sent":             rejectsAt("b"),
		"REQ received":         rejectsAt("a"),
		"REP sent":             rejectsAt("a"),
		"REP received":         rejectsAt("b"),
		"established, active":  {"DREQ to b", "b: disconnected"},
		"established, passive": {"DREQ to a", "a: disconnected"},
		"DREQ received":        {"DREP to a", "a: disconnected"},
		"SIDR_REQ received":    {"SIDR_REP to a", "a: rejected"},
	}
	inEveryState(t, func(p *pair, s state, e *end) {
		p.Net.Do(e.Close)
		p.want(traces[s.name]...)
		switch s.name {
		case "REQ sent":
			p.wantReason(p.b, wire.RejectTimeout)
		case "REP received":
			p.wantReason(p.b, wire.RejectByConsumer)
		case "REQ received", "REP sent":
			p.wantReason(p.a, wire.RejectByConsumer)
		case "SIDR_REQ sent":
			p.wantInTheEnd() // it is not sent again
		}
		p.Net.Do(e.Close)
		p.want()
		p.wantNoEventsOn(s.host)
	})
}

// wantNoEventsOn lets every timer run out, and checks that a host's users have heard nothing.
func (p *pair) wantNoEventsOn(host string) {
	p.t.Helper()
	time.Sleep(time.Hour)
	trace := p.takeTrace()
	isEvent := func(line string) bool { return strings.HasPrefix(line, host+":") }
	if slices.ContainsFunc(trace, isEvent) {
		p.t.Errorf("%s still gets events: %q", host, trace)
	}
}

func TestRemovingTheAdapterInEveryState(t *testing.T) {
	inEveryState(t, func(p *pair, s state, e *end) {
		p.Change(p.devices[s.host].Remove)
		p.Net.Do(func() {
			if n := p.CM.Connections(); n != 1 {
				p.t.Errorf("there are %d connections, want only the peer's", n)
			}
		})
		// The user may still make any call, and none of them sends.
		p.wantErr(syscall.EINVAL, func() error { return e.Accept(ibcm.Params{}) })
		p.wantErr(syscall.EINVAL, func() error { return e.Reject(wire.RejectByConsumer, nil) })
		p.wantErr(syscall.EINVAL, e.Confirm)
		p.wantErr(syscall.EINVAL, e.Establish)
		p.Net.Do(e.Disconnect)
		p.want()
		p.wantNoEventsOn(s.host)
	})
}

func TestARemovedAdapterCannotConnect(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		p.Change(p.devices["a"].Remove)
		p.wantErr(syscall.ENODEV, p.tryConnect)
	})
}

func TestAListenerHearsAnAdapterThatComesBack(t *testing.T) {
	withPair(t, func(_ *testing.T, p *pair) {
		d := p.devices["b"]
		p.Change(d.Remove)
		p.connect()
		p.want("REQ to b")
		p.Change(func() { Must(d.Host.Add(d.Name, d.Adapter)) })
		p.wantWithin(responseTimeout, after(responseTimeout), "REQ to b", "b: request")
	})
}
