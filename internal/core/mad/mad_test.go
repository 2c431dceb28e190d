package mad_test

import (
	"bytes"
	"context"
	"encoding/binary"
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

// The tests use a vendor's class, which has an OUI and RMPP.
const (
	vendorClass      = 0x32
	oui              = 0x001405
	vendorHeaderSize = 40
)

// unusedLID is a LID that no port has.
const unusedLID = 99

func vendorAgent(receive func(*mad.Message), methods ...wire.Method) mad.Registration {
	return mad.Registration{
		QP:      ib.QP1,
		Class:   vendorClass,
		Version: 1,
		OUI:     oui,
		RMPP:    true,
		Methods: mad.MethodsOf(methods...),
		Receive: receive,
	}
}

// vendorSet returns a Set request of the vendor's class.
func vendorSet() *wire.MAD {
	m := wire.NewMAD(vendorClass, wire.MethodSet, 1, 0)
	binary.BigEndian.PutUint32(m[wire.RMPPEnd:], oui)
	return m
}

// long returns an RMPP request with any amount of data.
func long(data []byte, to mad.Peer) *mad.Message {
	m := vendorSet()
	m.SetRMPP(wire.RMPP{Type: wire.RMPPData})
	return &mad.Message{Bytes: append(m[:vendorHeaderSize], data...), Peer: to}
}

func getNodeInfo() *wire.MAD {
	return wire.NewMAD(wire.ClassSubnet, wire.MethodGet, wire.AttrNodeInfo, 0)
}

func ignoreOutcome(*mad.Message, error) {}

// echo registers an agent that answers each request with the request's own data.
func echo(f *Fabric, place string) (a *Agent) {
	a = f.Agent(place, vendorAgent(func(m *mad.Message) {
		m.MAD().Answer(wire.StatusOK)
		// This fails for a duplicate request while the first response is still being sent.
		_ = a.Send(m, mad.RetryPolicy{Retries: 20}, nil)
	}, wire.MethodSet))
	return a
}

func TestCallsAreAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		smi := f.Agent("a", mad.Registration{QP: ib.QP0})
		for _, place := range []string{"a", "b", "t/0"} {
			const smpDataOffset = 64
			response := Must(smi.Ask(place, getNodeInfo()))
			info := wire.Unpack[wire.NodeInfo](response.Bytes[smpDataOffset:])
			if info.PortGUID != f.Port(place).GUID {
				t.Errorf("%s answered %+v", place, info)
			}
		}
		gsi := f.Agent("a", mad.Registration{QP: ib.QP1})
		for _, place := range []string{"b", "t/0"} {
			const unservedClass = 0x0a
			response := Must(gsi.Ask(place, wire.NewMAD(unservedClass, wire.MethodGet, 1, 0)))
			if got := response.MAD().Status(); got != wire.StatusBadAttribute {
				t.Errorf("%s answered a class that nobody serves with status %#x", place, got)
			}
		}
	})
}

func TestCallsThatAreNotAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		a := f.Agent("a", mad.Registration{})
		callNobody := func(ctx context.Context) error {
			request := mad.Single(getNodeInfo(), mad.Peer{Path: ib.Path{DLID: unusedLID}})
			_, err := a.Call(ctx, request, mad.RetryPolicy{Timeout: time.Second, Retries: 2})
			return err
		}
		begin := time.Now()
		err := callNobody(t.Context())
		if !errors.Is(err, syscall.ETIMEDOUT) || time.Since(begin) != 3*time.Second {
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
			t.Errorf("a call on an adapter that was removed gave %v", err)
		}
	})
}

func TestRegistrationsThatAreRefused(t *testing.T) {
	f := FromYAML(t, Ring)
	a := f.Agent("a", vendorAgent(nil, wire.MethodGet))
	other := f.Agent("b", mad.Registration{})
	for name, r := range map[string]mad.Registration{
		"QP2":              {QP: 2},
		"an SMP on QP1":    {QP: ib.QP1, Class: wire.ClassSubnet},
		"no OUI":           {QP: ib.QP1, Class: vendorClass},
		"RMPP for the CM":  {QP: ib.QP1, Class: wire.ClassCM, RMPP: true},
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
		_, err := other.Port.Register(a.Ctx, a.Pool, mad.Registration{})
		if !errors.Is(err, syscall.EINVAL) {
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
			client := f.Agent("a", vendorAgent(nil))
			server := echo(f, "b")
			random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
			const segment = wire.MADSize - vendorHeaderSize
			edges := rapid.SampledFrom([]int{0, segment - 1, segment, segment + 1, 65 * segment})
			data := make([]byte, rapid.OneOf(rapid.IntRange(0, 40_000), edges).Draw(t, "size"))
			for i := range data {
				data[i] = byte(random.Uint32())
			}
			chance := rapid.SampledFrom([]float64{0, 0.01, 0.03}).Draw(t, "chance")
			bad := fabric.Impairment{Loss: chance, Duplicate: chance, Reorder: chance, Rand: random}
			for _, p := range []*fabric.Port{f.Port("a"), f.Port("b")} {
				f.Net.Do(func() { p.Impair(bad) })
			}

			policy := mad.RetryPolicy{Timeout: 100 * time.Millisecond, Retries: 200}
			response, err := client.Call(t.Context(), long(data, f.To("b", ib.QP1)), policy)
			if err != nil || !bytes.Equal(response.Bytes[vendorHeaderSize:], data) {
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
	f.Net.Do(func() { _ = server.Pool.HW().Reserve(PoolSize - 4096) })
	client := f.Agent("a", vendorAgent(nil))
	request := long(make([]byte, 10_000), f.To("b", ib.QP1))
	_, err := client.Call(t.Context(), request, mad.RetryPolicy{Timeout: time.Minute})
	if !errors.Is(err, syscall.ECONNABORTED) {
		t.Errorf("the send gave %v", err)
	}
}

// Closing a context frees each of its objects once, in whatever order they were
// made, and ends each send that is in flight once.
func TestClosingWithMADObjectsOpen(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		f := FromYAML(t, Ring)
		a := f.Agent("a", vendorAgent(nil))
		pools := []*mad.Pool{a.Pool}
		agents := []*mad.Endpoint{a.Endpoint}
		var ended []int // how often each send has ended
		var objects []*device.Object
		f.Net.Do(func() {
			pd := Must(a.Ctx.NewPD())
			cq := Must(a.Ctx.NewCQ(hca.CQConfig{Depth: 1}))
			steps := rapid.SampledFrom([]string{"pool", "agent", "AH", "QP", "send"})
			for _, step := range rapid.SliceOf(steps).Draw(t, "steps") {
				switch step {
				case "pool":
					pools = append(pools, Must(mad.NewPool(a.Ctx, 1<<20)))
				case "agent":
					pool := rapid.SampledFrom(pools).Draw(t, "pool")
					agent := Must(a.Port.Register(a.Ctx, pool, vendorAgent(nil)))
					agents = append(agents, agent.HW())
				case "AH":
					Must(a.Ctx.NewAH(pd, ib.Path{Port: 1}))
				case "QP":
					parts := device.QPParts{PD: pd, SendCQ: cq, RecvCQ: cq}
					Must(a.Ctx.NewQP(parts, hca.QPConfig{Type: ib.UD}))
				case "send":
					i := len(ended)
					ended = append(ended, 0)
					agent := agents[rapid.IntRange(0, len(agents)-1).Draw(t, "agent")]
					nobody := mad.Peer{Path: ib.Path{DLID: unusedLID}, QPN: ib.QP1}
					request := long(make([]byte, 1000), nobody)
					agent.Request(request, mad.RetryPolicy{Timeout: time.Hour},
						func(*mad.Message, error) { ended[i]++ })
				}
			}
			objects = a.Ctx.Objects()
			if rapid.Bool().Draw(t, "remove") {
				a.Ctx.Device.Remove()
			}
			a.Ctx.Close()
			a.Ctx.Close()
		})

		if n := a.Ctx.Device.Objects(); n != 0 {
			t.Fatalf("%d objects are left", n)
		}
		for _, o := range objects {
			if !o.Gone() || o.Users() != nil {
				t.Fatalf("%v is left, or still has users", o)
			}
		}
		for _, pool := range pools {
			if used := pool.HW().Used(); used != 0 {
				t.Fatalf("%d bytes of a pool are still taken", used)
			}
		}
		if slices.ContainsFunc(ended, func(n int) bool { return n != 1 }) {
			t.Fatalf("the sends ended %v times", ended)
		}
	})
}

// FuzzRMPP plays any segments to an agent in the middle of a transfer of its own. Each step of a
// script is one byte that chooses between a response and a request, and an RMPP header.
func FuzzRMPP(f *testing.F) {
	const stepSize = 1 + wire.RMPPEnd - wire.MADHeaderSize
	segment := func(r wire.RMPP) []byte {
		m := vendorSet()
		m.SetRMPP(r)
		return append([]byte{byte(r.Type)}, m[wire.MADHeaderSize:wire.RMPPEnd]...)
	}
	f.Add(slices.Concat(
		segment(wire.RMPP{Type: wire.RMPPData, First: true, Segment: 1}),
		segment(wire.RMPP{Type: wire.RMPPData, Last: true, Segment: 2, Extent: 9}),
	))
	f.Add(slices.Concat(
		segment(wire.RMPP{Type: wire.RMPPAck, Segment: 1, Extent: 3}),
		segment(wire.RMPP{Type: wire.RMPPAbort}),
	))
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			f := FromYAML(t, Ring)
			server := echo(f, "b")
			raw := f.Agent("a", mad.Registration{QP: ib.QP1})
			policy := mad.RetryPolicy{Timeout: time.Second}
			own := long(make([]byte, 2000), f.To("a", ib.QP1))
			own.MAD().SetMethod(wire.MethodSend)
			f.Net.Do(func() { server.Request(own, policy, ignoreOutcome) })
			for step := range slices.Chunk(script, stepSize) {
				m := new(*own.MAD())
				m.SetMethod(wire.MethodGetResp)
				if step[0]&1 != 0 {
					m.SetMethod(wire.MethodSet)
				}
				copy(m[wire.MADHeaderSize:], step[1:])
				raw.Post("b", m)
			}
			time.Sleep(5 * time.Minute)
			f.Net.Do(func() {
				if used := server.Pool.HW().Used(); used != 0 {
					t.Errorf("%d bytes of the pool are still taken", used)
				}
			})
			// The agent still works.
			request := long(make([]byte, 999), f.To("b", ib.QP1))
			Must(f.Agent("c", vendorAgent(nil)).Call(t.Context(), request, policy))
		})
	})
}
