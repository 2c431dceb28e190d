package mad_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/testing/seeded"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const vendorClass, oui = 0x32, 0x001405

func vendorAgent(receive func(*mad.Message), methods ...wire.Method) mad.Registration {
	return mad.Registration{QP: ib.QP1, Class: vendorClass, Version: 1, OUI: oui, RMPP: true, Methods: mad.MethodsOf(methods...), Receive: receive}
}

// long returns a request with any amount of data.
func long(data []byte, to mad.Peer) *mad.Message {
	m := wire.NewMAD(vendorClass, wire.MethodSet, 1, 0)
	m[38], m[39] = oui>>8, oui&0xff
	m.SetRMPP(wire.RMPP{Type: wire.RMPPData})
	return &mad.Message{Bytes: append(m[:40], data...), Peer: to}
}

// echo answers each request with its own data.
func echo(f *Fabric, place string) (a *Agent) {
	a = f.Agent(place, vendorAgent(func(m *mad.Message) {
		m.MAD().Answer(wire.StatusOK)
		_ = a.Send(m, mad.RetryPolicy{Retries: 20}, nil) // it may still be under way
	}, wire.MethodSet))
	return a
}

func TestCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		a := f.Agent("a", mad.Registration{})
		nodeInfo := func() *wire.MAD { return wire.NewMAD(wire.ClassSubnet, wire.MethodGet, wire.AttrNodeInfo, 0) }
		for _, place := range []string{"a", "b", "t/0"} {
			if info := wire.Unpack[wire.NodeInfo](Must(a.Ask(place, nodeInfo())).Bytes[64:]); info.PortGUID != f.Port(place).GUID {
				t.Errorf("%s answered %+v", place, info)
			}
		}
		for _, place := range []string{"b", "t/0"} {
			if got := Must(f.Agent("a", mad.Registration{QP: ib.QP1}).Ask(place, wire.NewMAD(0x0a, wire.MethodGet, 1, 0))).MAD().Status(); got != wire.StatusBadAttribute {
				t.Errorf("%s answered a class that nobody serves with status %#x", place, got)
			}
		}

		callNobody := func(ctx context.Context) error {
			_, err := a.Call(ctx, mad.Single(nodeInfo(), mad.Peer{Path: ib.Path{DLID: 99}}), mad.RetryPolicy{Timeout: time.Second, Retries: 2})
			return err
		}
		begin := time.Now()
		if err := callNobody(t.Context()); !errors.Is(err, syscall.ETIMEDOUT) || time.Since(begin) != 3*time.Second {
			t.Errorf("an unused LID gave %v after %v", err, time.Since(begin))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := callNobody(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a call that was given up gave %v", err)
		}
		d := f.Device("a")
		time.AfterFunc(time.Millisecond, func() { f.Net.Do(d.Remove) })
		if err := callNobody(t.Context()); !errors.Is(err, syscall.EIO) {
			t.Errorf("a call on an adapter that went gave %v", err)
		}
	})
}

func TestRegistrationsThatAreRefused(t *testing.T) {
	f := FromYAML(t, Ring)
	a, other := f.Agent("a", vendorAgent(nil, wire.MethodGet)), f.Agent("b", mad.Registration{})
	for name, r := range map[string]mad.Registration{
		"QP2":              {QP: 2},
		"an SMP on QP1":    {QP: ib.QP1, Class: wire.ClassSubnet},
		"no OUI":           {QP: ib.QP1, Class: vendorClass},
		"RMPP for the CM":  {QP: ib.QP1, Class: wire.ClassConnection, RMPP: true},
		"a method in use":  vendorAgent(nil, wire.MethodSet, wire.MethodGet),
		"an unknown class": {QP: ib.QP1, Class: 0x60},
	} {
		f.Net.Do(func() {
			if _, err := a.Port.Register(a.Ctx, a.Pool, r); !errors.Is(err, syscall.EINVAL) {
				t.Errorf("%s gave %v", name, err)
			}
		})
	}
	f.Net.Do(func() {
		if _, err := other.Port.Register(a.Ctx, a.Pool, mad.Registration{}); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("another adapter's port gave %v", err)
		}
		if err := a.Pool.Destroy(); !errors.Is(err, syscall.EBUSY) {
			t.Errorf("destroying an agent's pool gave %v", err)
		}
	})
}

func TestLongMessagesSurviveBadLinksBothWays(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			f := FromYAML(t, Ring)
			client, server := f.Agent("a", vendorAgent(nil)), echo(f, "b")
			random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
			data := make([]byte, rapid.OneOf(rapid.IntRange(0, 40_000), rapid.SampledFrom([]int{0, 215, 216, 217, 65 * 216})).Draw(t, "size"))
			for i := range data {
				data[i] = byte(random.Uint32())
			}
			chance := rapid.SampledFrom([]float64{0, 0.01, 0.03}).Draw(t, "chance")
			for _, p := range []*fabric.Port{f.Port("a"), f.Port("b")} {
				f.Net.Do(func() { p.Impair(fabric.Impairment{Loss: chance, Duplicate: chance, Reorder: chance, Rand: random}) })
			}
			response, err := client.Call(t.Context(), long(data, f.To("b", ib.QP1)), mad.RetryPolicy{Timeout: 100 * time.Millisecond, Retries: 200})
			if err != nil || !bytes.Equal(response.Bytes[40:], data) {
				t.Fatalf("%d bytes did not come back: %v", len(data), err)
			}
			time.Sleep(time.Minute)
			f.Net.Do(func() {
				if used := client.Pool.HW().Used() + server.Pool.HW().Used(); used != 0 {
					t.Errorf("%d bytes of the pools are still taken", used)
				}
			})
		})
	})
}

func TestAReceiverWithoutRoomStopsTheSender(t *testing.T) {
	f := FromYAML(t, Ring)
	server := echo(f, "b")
	f.Net.Do(func() { _ = server.Pool.HW().Take(8<<20 - 4096) })
	_, err := f.Agent("a", vendorAgent(nil)).Call(t.Context(), long(make([]byte, 10_000), f.To("b", ib.QP1)), mad.RetryPolicy{Timeout: time.Minute})
	if !errors.Is(err, syscall.ECONNABORTED) {
		t.Errorf("the send gave %v", err)
	}
}

// Closing a context frees each of its objects once, in whatever order they were
// made, and ends each send that is in flight once.
func TestClosingWithMADObjectsOpen(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		f := FromYAML(t, Ring)
		a, d := f.Agent("a", vendorAgent(nil)), f.Device("a")
		pools, agents, ended := []*mad.Pool{a.Pool}, []*mad.Endpoint{a.Endpoint}, []int(nil)
		var objects []*device.Object
		f.Net.Do(func() {
			pd, cq := Must(a.Ctx.NewPD()), Must(a.Ctx.NewCQ(hca.CQConfig{Depth: 1}))
			for _, step := range rapid.SliceOf(rapid.IntRange(0, 4)).Draw(t, "steps") {
				switch step {
				case 0:
					pools = append(pools, Must(mad.NewPool(a.Ctx, 1<<20)))
				case 1:
					agents = append(agents, Must(a.Port.Register(a.Ctx, rapid.SampledFrom(pools).Draw(t, "pool"), vendorAgent(nil))).HW())
				case 2:
					Must(a.Ctx.NewAH(pd, ib.Path{Port: 1}))
				case 3:
					Must(a.Ctx.NewQP(device.QPParts{PD: pd, SendCQ: cq, RecvCQ: cq}, hca.QPConfig{Type: ib.UD}))
				default:
					i := len(ended)
					ended = append(ended, 0)
					m := long(make([]byte, 1000), mad.Peer{Path: ib.Path{DLID: 99}, QPN: ib.QP1})
					agents[rapid.IntRange(0, len(agents)-1).Draw(t, "agent")].Request(m, mad.RetryPolicy{Timeout: time.Hour}, func(*mad.Message, error) { ended[i]++ })
				}
			}
			objects = a.Ctx.Objects()
			if rapid.Bool().Draw(t, "remove") {
				d.Remove()
			}
			a.Ctx.Close()
			a.Ctx.Close()
		})
		if d.Objects() != 0 || slices.ContainsFunc(objects, func(o *device.Object) bool { return !o.Gone() || o.Users() != nil }) ||
			slices.ContainsFunc(pools, func(p *mad.Pool) bool { return p.HW().Used() != 0 }) || slices.ContainsFunc(ended, func(n int) bool { return n != 1 }) {
			t.Fatalf("%d objects are left, and the sends ended %v times", d.Objects(), ended)
		}
	})
}

// FuzzRMPP plays any segments to an agent in the middle of a transfer of its own.
func FuzzRMPP(f *testing.F) {
	segment := func(r wire.RMPP) []byte {
		var m wire.MAD
		m[1] = vendorClass
		m.SetRMPP(r)
		return append([]byte{byte(r.Type)}, m[wire.MADHeaderSize:wire.RMPPEnd]...)
	}
	f.Add(slices.Concat(segment(wire.RMPP{Type: wire.RMPPData, First: true, Segment: 1}), segment(wire.RMPP{Type: wire.RMPPData, Last: true, Segment: 2, Extent: 9})))
	f.Add(slices.Concat(segment(wire.RMPP{Type: wire.RMPPAck, Segment: 1, Extent: 3}), segment(wire.RMPP{Type: wire.RMPPAbort})))
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			f := FromYAML(t, Ring)
			victim, raw := echo(f, "b"), f.Agent("a", mad.Registration{QP: ib.QP1})
			own, toVictim := long(make([]byte, 2000), f.To("a", ib.QP1)), f.To("b", ib.QP1)
			own.MAD().SetMethod(wire.MethodSend)
			f.Net.Do(func() { victim.Request(own, mad.RetryPolicy{Timeout: time.Second}, func(*mad.Message, error) {}) })
			for step := range slices.Chunk(script, 13) {
				m := new(*own.MAD())
				m.SetMethod([]wire.Method{wire.MethodGetResp, wire.MethodSet}[step[0]&1])
				copy(m[wire.MADHeaderSize:], step[1:])
				f.Net.Do(func() { _ = raw.Send(mad.Single(m, toVictim), mad.RetryPolicy{}, nil) })
			}
			time.Sleep(5 * time.Minute)
			f.Net.Do(func() {
				if used := victim.Pool.HW().Used(); used != 0 {
					t.Errorf("%d bytes of the pool are still taken", used)
				}
			})
			Must(f.Agent("c", vendorAgent(nil)).Call(t.Context(), long(make([]byte, 999), toVictim), mad.RetryPolicy{Timeout: time.Second}))
		})
	})
}
