package rdmacm_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/core/mad"
	. "github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestAHealthyConnectionIsQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, TwoPorts)
		l, child := listen(f)
		client := route(f, "a", "b").connect(10)
		server := child()
		server.accept(20)
		client.want(ConnectResponse)
		client.confirm()
		server.want(Established)
		f.WantQuiet()
		client.do(func() error { return errors.Join(client.Disconnect(), server.Disconnect()) })
		wantNothingLeft(f, l, client, server)
		f.WantQuiet()
	})
}

func TestEachStageOfASlowConnectionWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, TwoPorts)
		l, child := listen(f)
		client := route(f, "a", "b").connect(10)
		server := child()
		time.Sleep(3 * time.Second)
		f.WantWait("port 7) has waited 3 s for the listener's program to accept or reject its REQ")
		f.WantWait("port 7) has waited 3 s for its program to accept or reject it")
		f.WantCause("sent its CM REQ again")
		f.WantCause("got an MRA")

		server.accept(20)
		time.Sleep(2 * time.Second)
		f.WantWait("2 s for the peer's program to take its REP")
		f.WantWait("2 s for its program to take the peer's REP")
		client.confirm()
		f.WantNoWaits()

		client.do(client.Disconnect)
		time.Sleep(5 * time.Second)
		f.WantWait("5 s for a DREP")
		f.WantCause("left a repeated DREQ unanswered")
		time.Sleep(time.Minute)
		f.WantCause("gave up waiting for a DREP")
		f.WantNoWaits()

		killed := route(f, "a", "b").connect(11)
		time.Sleep(4 * time.Second)
		f.Net.Do(killed.Destroy)
		f.WantCause("was closed after it had waited 4 s for the listener's program")
		wantNothingLeft(f, l, client, server, child())
		f.WantNoWaits()
	})
}

func TestARouteWaitsForASilentManager(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, TwoPorts)
		client := resolve(f, "a", "b")
		port := f.Port("a")
		client.do(func() error {
			s := port.Settings()
			s.SMLID = 99
			port.Configure(s)
			return client.ResolveRoute(time.Minute)
		})
		time.Sleep(3 * time.Second)
		f.WantWait("on a has waited 3 s for the subnet administrator to give a route to 127.1.2.1")
		f.WantWait("LID 99 to answer SubnAdmGet(PathRecord)")
		client.want(RouteError)
		f.WantNoWaits()
	})
}

func TestAListenerSaysWhyARequestIsNotForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, TwoPorts)
		l := newUser(f, "b")
		at := addressOf(f, "b/x/2")
		l.do(func() error { return l.Bind(at) })
		l.do(l.Listen)
		route(f, "a", "b/x/1").connect(10).want(Rejected)
		f.WantCause("it is bound to b/x/2, and the request came by b/x/1")
	})
}

func TestStrayMessagesHaveCauses(t *testing.T) {
	f := FromYAML(t, TwoPorts)
	raw := f.Agent("a", mad.Registration{QP: ib.QP1})
	const loadAlternatePath = 0x19
	for attr, cause := range map[wire.Attribute]string{
		wire.AttrMRA:      "ignored a CM MRA from",
		wire.AttrREJ:      "ignored a CM REJ from",
		wire.AttrREP:      "ignored a CM REP from",
		wire.AttrRTU:      "ignored a CM RTU from",
		wire.AttrDREQ:     "ignored a CM DREQ from",
		wire.AttrDREP:     "ignored a CM DREP from",
		wire.AttrSIDRREP:  "ignored a CM SIDR_REP from",
		loadAlternatePath: "does not implement that message",
	} {
		raw.Post("b", wire.NewConnectionMAD(attr, 1, 0, &wire.CommIDs{Local: 5, Remote: 6}))
		f.WantCause(cause)
	}
}
