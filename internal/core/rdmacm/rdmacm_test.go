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

const twoPorts = `
hosts: [{name: a, adapters: [{name: x, ports: 2}]}, {name: b, adapters: [{name: x, ports: 2}]}]
switches: [{name: s}]
cables: [[a/x/1, s/1], [a/x/2, s/2], [b/x/1, s/3], [b/x/2, s/4]]`

// user is an id, and the events that it has not looked at.
type user struct {
	*ID
	f      *Fabric
	events []Event
}

func newUser(f *Fabric, place string) *user {
	u, host := &user{f: f}, f.Device(place).Host
	f.Net.Do(func() { u.ID = f.ByAddress(host).NewID(device.Owner{}, SpaceTCP, wire.RC, u.take) })
	return u
}

func (u *user) take(e Event) { u.events = append(u.events, e) }

func (u *user) do(call func() error) {
	u.f.Net.Do(func() { Must(0, call()) })
}

// want waits for the next event, for up to ten minutes of simulated time.
func (u *user) want(t EventType) (e Event) {
	u.f.T.Helper()
	for wait := time.Microsecond; wait < 10*time.Minute; wait += wait / 4 {
		got := false
		u.f.Net.Do(func() {
			if got = len(u.events) > 0; got {
				e, u.events = u.events[0], u.events[1:]
			}
		})
		if got && e.Type != t {
			u.f.T.Fatalf("got event %+v, want type %d", e, t)
		} else if got {
			return e
		}
		time.Sleep(wait)
	}
	u.f.T.Fatalf("event %d never came", t)
	return e
}

func addressOf(f *Fabric, place string) Addr {
	v4, _ := f.Addresses(f.Port(place))
	return AddrOf(netip.AddrPortFrom(v4, 7))
}

// listen has children keep their events for child to find.
func listen(f *Fabric) (l *user, child func() *user) {
	const place = "b"
	l, children := newUser(f, place), map[*ID]*user{}
	l.Handler = func(e Event) {
		c := &user{ID: e.Child, f: f}
		children[c.ID], c.Handler = c, c.take
		l.take(e)
	}
	l.do(func() error { return errors.Join(l.Bind(AddrOf(netip.MustParseAddrPort("0.0.0.0:7"))), l.Listen()) })
	return l, func() (c *user) {
		id := l.want(ConnectRequest).Child
		f.Net.Do(func() { c = children[id] })
		return c
	}
}

func resolve(f *Fabric, from, to string) *user {
	u, src, dst := newUser(f, from), addressOf(f, from), addressOf(f, to)
	src.Port = 0
	u.do(func() error { return u.ResolveAddr(src, dst, time.Second) })
	u.want(AddrResolved)
	return u
}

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

func wantNothingLeft(f *Fabric, users ...*user) {
	for _, u := range users {
		f.Net.Do(u.Destroy)
	}
	time.Sleep(time.Hour)
	f.Net.Do(func() {
		if n := f.CM.Connections() + f.Hosts[0].Devices()[0].Objects() + f.Hosts[1].Devices()[0].Objects(); n != 0 {
			f.T.Fatalf("%d connections and objects are left", n)
		}
	})
}

// Each step happens exactly once, however slow the programs and whatever the links do.
func TestConnectionsSurviveBadLinksAndSlowPrograms(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			f, random := FromYAML(t, Ring), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
			l, child := listen(f)
			near := route(f, "a", "b")
			for _, p := range []*fabric.Port{f.Port("a"), f.Port("b")} {
				f.Net.Do(func() { p.Impair(fabric.Impairment{Loss: 0.2, Duplicate: 0.2, Reorder: 0.2, Rand: random}) })
			}
			dawdle := func() { time.Sleep(rapid.SampledFrom([]time.Duration{0, 0, time.Minute}).Draw(t, "delay")) }
			near.connect(100)
			far := child()
			dawdle()
			far.accept(200)
			near.want(ConnectResponse)
			dawdle()
			near.do(func() error { return near.Accept(nil) })
			far.want(Established)
			if near.do(near.Disconnect); rapid.Bool().Draw(t, "crossing") {
				far.do(far.Disconnect)
			}
			far.want(Disconnected)
			far.do(far.Disconnect)
			near.want(Disconnected)
			near.want(TimeWaitExit)
			far.want(TimeWaitExit)
			if wantNothingLeft(f, near, far, l); len(near.events)+len(far.events)+len(l.events) != 0 {
				t.Errorf("more events came: %v %v %v", near.events, far.events, l.events)
			}
		})
	})
}

func TestBacklogStaleConnectionsAndSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, room := FromYAML(t, Ring), false
		l, child := listen(f)
		l.Room = func() bool { return room }
		first := route(f, "a", "b").connect(100)
		f.WantCause("backlog is full")
		f.Net.Do(func() { room = true })
		far := child()
		far.accept(200)
		first.want(ConnectResponse)
		first.do(func() error { return first.Accept(nil) })
		far.want(Established)

		second := route(f, "a", "b").connect(100)
		if e := second.want(Rejected); e.Status != int(wire.RejectStale) {
			t.Errorf("a QP that is in a connection was rejected for %d", e.Status)
		}
		first.want(Disconnected)

		third, b := route(f, "a", "b"), f.Port("b")
		f.Change(func() { b.SetCut(true) })
		if e := third.connect(101).want(Unreachable); !errors.Is(e.Err, syscall.ETIMEDOUT) {
			t.Errorf("a peer without a link gave %v", e.Err)
		}
		f.Net.Do(first.Device.Remove)
		third.want(DeviceRemoval)
		f.Net.Do(func() { Must(f.Hosts[0].Add("x", first.Device.Adapter)) })
		wantNothingLeft(f, first, second, third, far, l)
	})
}

func TestQPsMigrateToTheAlternatePath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, twoPorts)
		_, child := listen(f)
		near, paths := resolve(f, "a/x/1", "b/x/1"), slices.Concat(route(f, "a/x/1", "b/x/1").Paths, route(f, "a/x/2", "b/x/2").Paths)
		near.do(func() error { return near.SetPaths(paths) })
		near.want(RouteResolved)
		newQP := func(u *user) (qp *hca.QP) {
			f.Net.Do(func() {
				cq := Must(u.Device.Adapter.NewCQ(hca.Local{}, hca.CQConfig{Depth: 4}))
				qp = Must(u.Device.Adapter.NewQP(hca.Local{}, hca.QPConfig{Type: ib.RC, SendCQ: cq, RecvCQ: cq, SignalAll: true, Caps: ib.QPCaps{SendWRs: 4}}))
			})
			return qp
		}
		ready := func(u *user, qp *hca.QP) {
			for _, to := range []ib.QPState{ib.StateInit, ib.StateRTR, ib.StateRTS} {
				u.do(func() error { attr, mask, err := u.Attr(to); return errors.Join(err, qp.Modify(attr, mask)) })
			}
		}
		write := func(qp *hca.QP) {
			near.do(func() error { qp.Doorbell(); return qp.Sends.(*hca.LocalSends).Post(&ib.SendWR{Op: ib.OpWrite}) })
			time.Sleep(time.Minute)
			f.Net.Do(func() {
				if wc, ok := qp.Config().SendCQ.Queue.(*hca.LocalCompletions).Poll(); !ok || wc.Status != ib.WCSuccess {
					t.Errorf("a write gave %+v", wc)
				}
			})
		}
		qp := newQP(near)
		near.connect(qp.Num())
		far := child()
		farQP := newQP(far)
		ready(far, farQP)
		far.accept(farQP.Num())
		near.want(ConnectResponse)
		ready(near, qp)
		near.do(func() error { return near.Accept(nil) })
		far.want(Established)
		write(qp)
		write(farQP)
		f.Change(func() { near.Port.SetCut(true) })
		write(qp)
		near.do(near.Disconnect)
		far.want(Disconnected)
	})
}

// FuzzConnectionManager plays any messages to a manager that has a listener and a connection.
func FuzzConnectionManager(f *testing.F) {
	const size = 1 + wire.MADSize - wire.MADHeaderSize
	message := func(attr wire.Attribute, r wire.Record) []byte {
		return append([]byte{byte(attr - wire.AttrREQ)}, wire.NewConnectionMAD(attr, 0, 0, r)[wire.MADHeaderSize:]...)
	}
	gid := ib.NewGID(ib.LinkLocal, 0x0256420000000021)
	req := wire.REQ{ID: 9, Service: 0x01060007, MTU: ib.MTU256, PKey: ib.DefaultPKey, Primary: wire.RequestedPath{DGID: gid}, Private: [92]byte{0, 0x40}}
	f.Add(slices.Concat(message(wire.AttrREQ, &req), message(wire.AttrREQ, &req), message(wire.AttrSIDRREQ, &wire.SIDRREQ{Service: req.Service})))
	for attr := wire.AttrREQ; attr <= wire.AttrSIDRREP; attr++ {
		f.Add(message(attr, &wire.DREQ{CommIDs: wire.CommIDs{Local: 1, Remote: 2}, QPN: 200}))
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			f := FromYAML(t, Ring)
			l, child := listen(f)
			near, raw, to := route(f, "a", "b").connect(100), f.Agent("c", mad.Registration{QP: ib.QP1}), f.To("b", ib.QP1)
			users := []*user{near, l, child()}
			users[2].accept(200)
			for b := range slices.Chunk(script, size) {
				m := wire.NewConnectionMAD(wire.AttrREQ+wire.Attribute(b[0]), 0, 0, new(wire.Block))
				copy(m[wire.MADHeaderSize:], b[1:])
				l.do(func() error { return raw.Send(mad.Single(m, to), mad.RetryPolicy{}, nil) })
			}
			for len(l.events) > 0 {
				users = append(users, child())
			}
			wantNothingLeft(f, users...)
		})
	})
}
