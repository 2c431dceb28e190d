package rdmacm_test

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/mad"
	. "github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/testing/seeded"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// user is an ID, and the events that the test has not looked at yet.
type user struct {
	*ID
	f      *Fabric
	events []Event
}

func newUser(f *Fabric, place string) *user {
	u := &user{f: f}
	host := f.Device(place).Host
	f.Net.Do(func() { u.ID = f.ByAddress(host).NewID(device.Owner{}, SpaceTCP, wire.RC, u.handle) })
	return u
}

func (u *user) handle(e Event) { u.events = append(u.events, e) }

// do makes a call, which must succeed, with the Loop held.
func (u *user) do(call func() error) {
	u.f.Net.Do(func() { Must(0, call()) })
}

func (u *user) nextEvent() (e Event, ok bool) {
	u.f.Net.Lock()
	defer u.f.Net.Unlock()
	if len(u.events) == 0 {
		return Event{}, false
	}
	e = u.events[0]
	u.events = u.events[1:]
	return e, true
}

// want waits in simulated time for the next event, which must be of the given type.
func (u *user) want(t EventType) Event {
	u.f.T.Helper()
	for wait := time.Microsecond; wait < 10*time.Minute; wait += wait / 4 {
		if e, ok := u.nextEvent(); ok {
			if e.Type != t {
				u.f.T.Fatalf("got the event %+v, want %s", e, t.Name())
			}
			return e
		}
		time.Sleep(wait)
	}
	u.f.T.Fatalf("the event %s never came", t.Name())
	return Event{}
}

const listenPort = 7

func addressOf(f *Fabric, place string) Addr {
	v4, _ := f.Addresses(f.Port(place))
	return AddrOf(netip.AddrPortFrom(v4, listenPort))
}

// listen listens on host b. child waits for the next request, and returns the user of its new ID.
func listen(f *Fabric) (l *user, child func() *user) {
	l = newUser(f, "b")
	children := map[*ID]*user{}
	l.Handler = func(e Event) {
		c := &user{ID: e.Child, f: f}
		c.Handler = c.handle
		children[c.ID] = c
		l.handle(e)
	}
	wildcard := AddrOf(netip.AddrPortFrom(netip.IPv4Unspecified(), listenPort))
	l.do(func() error { return l.Bind(wildcard) })
	l.do(l.Listen)
	return l, func() (c *user) {
		id := l.want(ConnectRequest).Child
		f.Net.Do(func() { c = children[id] })
		return c
	}
}

// resolve returns a client that has resolved its server's address.
func resolve(f *Fabric, from, to string) *user {
	u := newUser(f, from)
	src, dst := addressOf(f, from), addressOf(f, to)
	src.Port = 0
	u.do(func() error { return u.ResolveAddr(src, dst, time.Second) })
	u.want(AddrResolved)
	return u
}

// route returns a client that is ready to connect.
func route(f *Fabric, from, to string) *user {
	u := resolve(f, from, to)
	u.do(func() error { return u.ResolveRoute(time.Second) })
	u.want(RouteResolved)
	return u
}

func (u *user) connect(qp ib.QPN) *user {
	u.do(func() error { return u.Connect(ibcm.Params{Offer: wire.Offer{QPN: qp}, Retries: 2}) })
	return u
}

func (u *user) accept(qp ib.QPN) {
	u.do(func() error { return u.Accept(&ibcm.Params{Offer: wire.Offer{QPN: qp}}) })
}

// confirm sends a client's RTU.
func (u *user) confirm() {
	u.do(func() error { return u.Accept(nil) })
}

// wantNothingLeft destroys the IDs, and checks that hosts a and b then have nothing left.
func wantNothingLeft(f *Fabric, users ...*user) {
	for _, u := range users {
		f.Net.Do(u.Destroy)
	}
	time.Sleep(time.Hour)
	f.Net.Do(func() {
		objects := f.Hosts[0].Devices()[0].Objects() + f.Hosts[1].Devices()[0].Objects()
		if n := f.CM.Connections() + objects; n != 0 {
			f.T.Fatalf("%d connections and objects are left", n)
		}
	})
}

// Each step happens exactly once, however slow the programs and whatever the links do.
func TestConnectionsSurviveBadLinksAndSlowPrograms(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			f := FromYAML(t, Ring)
			l, child := listen(f)
			client := route(f, "a", "b")
			random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
			bad := fabric.Impairment{Loss: 0.2, Duplicate: 0.2, Reorder: 0.2, Rand: random}
			for _, p := range []*fabric.Port{f.Port("a"), f.Port("b")} {
				f.Net.Do(func() { p.Impair(bad) })
			}
			delays := rapid.SampledFrom([]time.Duration{0, 0, time.Minute})

			client.connect(100)
			server := child()
			time.Sleep(delays.Draw(t, "delay"))
			server.accept(200)
			client.want(ConnectResponse)
			time.Sleep(delays.Draw(t, "delay"))
			client.confirm()
			server.want(Established)

			client.do(client.Disconnect)
			if rapid.Bool().Draw(t, "crossing") {
				server.do(server.Disconnect)
			}
			server.want(Disconnected)
			server.do(server.Disconnect)
			client.want(Disconnected)
			client.want(TimeWaitExit)
			server.want(TimeWaitExit)

			wantNothingLeft(f, client, server, l)
			if len(client.events)+len(server.events)+len(l.events) != 0 {
				t.Errorf("more events came: %v %v %v", client.events, server.events, l.events)
			}
		})
	})
}

func TestBacklogStaleConnectionsAndSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		l, child := listen(f)
		room := false
		l.BacklogHasRoom = func() bool { return room }
		first := route(f, "a", "b").connect(100)
		f.WantCause("backlog is full")
		f.Net.Do(func() { room = true })
		server := child()
		server.accept(200)
		first.want(ConnectResponse)
		first.confirm()
		server.want(Established)

		second := route(f, "a", "b").connect(100)
		if e := second.want(Rejected); e.Status != int(wire.RejectStale) {
			t.Errorf("a QP that is in a connection was rejected for %d", e.Status)
		}
		first.want(Disconnected)

		third := route(f, "a", "b")
		serverPort := f.Port("b")
		f.Change(func() { serverPort.SetCut(true) })
		if e := third.connect(101).want(Unreachable); !errors.Is(e.Err, syscall.ETIMEDOUT) {
			t.Errorf("a peer without a link gave %v", e.Err)
		}
		f.Net.Do(first.Device.Remove)
		third.want(DeviceRemoval)
		f.Net.Do(func() { Must(f.Hosts[0].Add("x", first.Device.Adapter)) })
		wantNothingLeft(f, first, second, third, server, l)
	})
}

func (u *user) newQP() *hca.QP {
	u.f.Net.Lock()
	defer u.f.Net.Unlock()
	adapter := u.Device.Adapter
	cq := Must(adapter.NewCQ(hca.Local{}, hca.CQConfig{Depth: 4}))
	return Must(adapter.NewQP(hca.Local{}, hca.QPConfig{
		Type: ib.RC, SendCQ: cq, RecvCQ: cq, SignalAll: true, Caps: ib.QPCaps{SendWRs: 4},
	}))
}

// ready takes a QP to RTS, as librdmacm does.
func (u *user) ready(qp *hca.QP) {
	for _, to := range []ib.QPState{ib.StateInit, ib.StateRTR, ib.StateRTS} {
		u.do(func() error {
			attr, mask, err := u.Attr(to)
			if err != nil {
				return err
			}
			return qp.Modify(attr, mask)
		})
	}
}

// wantWrite checks that an empty RDMA write succeeds.
func (u *user) wantWrite(qp *hca.QP) {
	u.do(func() error {
		defer qp.Doorbell()
		return qp.Sends.(*hca.LocalSends).Post(&ib.SendWR{Op: ib.OpWrite})
	})
	time.Sleep(time.Minute)
	u.f.Net.Do(func() {
		wc, ok := qp.Config().SendCQ.Queue.(*hca.LocalCompletions).Poll()
		if !ok || wc.Status != ib.WCSuccess {
			u.f.T.Fatalf("a write gave %+v", wc)
		}
	})
}

func TestQPsMigrateToTheAlternatePath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, TwoPorts)
		_, child := listen(f)
		client := resolve(f, "a/x/1", "b/x/1")
		paths := slices.Concat(route(f, "a/x/1", "b/x/1").Paths, route(f, "a/x/2", "b/x/2").Paths)
		client.do(func() error { return client.SetPaths(paths) })
		client.want(RouteResolved)

		clientQP := client.newQP()
		client.connect(clientQP.Num())
		server := child()
		serverQP := server.newQP()
		server.ready(serverQP)
		server.accept(serverQP.Num())
		client.want(ConnectResponse)
		client.ready(clientQP)
		client.confirm()
		server.want(Established)
		client.wantWrite(clientQP)
		server.wantWrite(serverQP)

		f.Change(func() { client.Port.SetCut(true) })
		client.wantWrite(clientQP)
		client.do(client.Disconnect)
		server.want(Disconnected)
	})
}

// FuzzConnectionManager plays any messages to a CM that has a listener and a connection. Each step
// of a script is one byte that chooses the attribute, and the data of a MAD.
func FuzzConnectionManager(f *testing.F) {
	const stepSize = 1 + wire.MADSize - wire.MADHeaderSize
	message := func(attr wire.Attribute, r wire.Record) []byte {
		data := wire.NewConnectionMAD(attr, 0, 0, r)[wire.MADHeaderSize:]
		return append([]byte{byte(attr - wire.AttrREQ)}, data...)
	}
	req := wire.REQ{
		ID:      9,
		Service: ib.ServiceID(SpaceTCP)<<16 | listenPort,
		MTU:     ib.MTU256,
		PKey:    ib.DefaultPKey,
		Primary: wire.RequestedPath{DGID: ib.NewGID(ib.LinkLocal, 0x0256420000000021)},
		Private: [92]byte{0, 0x40}, // a header with IPv4 addresses
	}
	f.Add(slices.Concat(
		message(wire.AttrREQ, &req),
		message(wire.AttrREQ, &req),
		message(wire.AttrSIDRREQ, &wire.SIDRREQ{Service: req.Service}),
	))
	for attr := wire.AttrREQ; attr <= wire.AttrSIDRREP; attr++ {
		f.Add(message(attr, &wire.DREQ{CommIDs: wire.CommIDs{Local: 1, Remote: 2}, QPN: 200}))
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			f := FromYAML(t, Ring)
			l, child := listen(f)
			client := route(f, "a", "b").connect(100)
			server := child()
			server.accept(200)
			raw := f.Agent("c", mad.Registration{QP: ib.QP1})
			for step := range slices.Chunk(script, stepSize) {
				attr := wire.AttrREQ + wire.Attribute(step[0])
				m := wire.NewConnectionMAD(attr, 0, 0, new(wire.Block))
				copy(m[wire.MADHeaderSize:], step[1:])
				raw.Post("b", m)
			}
			users := []*user{client, l, server}
			for len(l.events) > 0 {
				users = append(users, child())
			}
			wantNothingLeft(f, users...)
		})
	})
}
