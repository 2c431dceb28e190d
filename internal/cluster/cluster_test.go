package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-ib/verbena/internal/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mad"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/topology"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T, description *topology.Fabric) *Cluster {
	c := must(Start(t.Context(), description))
	t.Cleanup(c.Close)
	return c
}

func fromYAML(t *testing.T, text string) *Cluster {
	return start(t, must(topology.Parse("test", []byte("version: 1\n"+text))))
}

func (c *Cluster) port(place string) *fabric.Port { return must(c.Ports(place))[0] }

func TestFatTreesRouteEveryPairByAShortestPath(t *testing.T) {
	for _, size := range []struct{ hosts, adapters, longest int }{{1, 1, 0}, {2, 2, 2}, {18, 2, 2}, {37, 1, 4}, {100, 3, 4}, {649, 1, 6}} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			c := start(t, must(topology.FatTree(size.hosts, size.adapters)))
			ports, longest := must(c.Ports("")), 0
			var route fabric.Route
			for _, from := range ports {
				for _, to := range ports {
					var reached *fabric.Port
					if route, reached = from.Trace(route[:0], to.LID(0), ib.MTU4096); reached != to {
						t.Fatalf("from %v, the LID of %v leads to %v", from, to, reached)
					}
					longest = max(longest, len(route))
				}
			}
			if len(ports) != size.hosts*size.adapters || longest != size.longest {
				t.Errorf("%d ports are at most %d cables apart", len(ports), longest)
			}
		})
	}
}

func TestPortsThatCannotBeReachedWait(t *testing.T) {
	c := fromYAML(t, `
hosts:
  - {name: a, adapters: [{name: x, ports: 2}, {name: y}]}
  - {name: b, adapters: [{name: x, ports: 2, rate: 2xHDR}, {name: y}]}
cables: [[a/x/2, b/x/1], [a/y, b/y]]`)
	for place, want := range map[string]ib.PortState{"a/x/1": ib.PortDown, "a/x/2": ib.PortActive, "b/x/1": ib.PortActive, "a/y": ib.PortInit} {
		if got := c.port(place).Settings().State; got != want {
			t.Errorf("%s is %v, want %v", place, got, want)
		}
	}
	if got := c.port("a/x/2").Rate().String(); got != "2xEDR" {
		t.Errorf("the link came up at %s", got)
	}
	if got := fromYAML(t, "hosts: [{name: a, adapters: [{name: x}]}]").port("a").Settings().State; got != ib.PortDown {
		t.Errorf("a lone port is %v", got)
	}
}

const ring = `
hosts: [{name: a, adapters: [{name: x}]}, {name: b, adapters: [{name: x, guid: 0xb0}]}]
switches: [{name: s, ports: 6}, {name: t, ports: 6}, {name: u, ports: 6}]
cables: [[a/x, s/1], [b/x, u/1], [s/2, t/2], [t/3, u/3], [u/4, s/4], [t/5, t/6]]`

func TestASweepSurvivesLostSMPs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, random := fromYAML(t, ring), rand.New(rand.NewPCG(1, 2))
		a, b, far := c.port("a"), c.port("b"), c.port("u/1")
		for range 20 {
			c.Net.Do(func() {
				b.Disconnect()
				fabric.Connect(b, far)
				b.Impair(fabric.Impairment{Loss: 0.3, Rand: random})
			})
			if err := c.Sweep(t.Context()); err != nil {
				t.Fatal(err)
			}
			if route, reached := a.Trace(nil, b.LID(0), ib.MTU4096); reached != b || len(route) != 3 {
				t.Fatalf("the way to b is %v", route)
			}
		}
	})
}

func TestCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fromYAML(t, ring)
		from, patience := c.MAD.Port(c.port("a")), mad.Patience{Timeout: time.Second, Retries: 2}
		call := func(ctx context.Context, class wire.Class, to mad.Address) (*wire.MAD, error) {
			return from.Call(ctx, wire.NewMAD(class, wire.MethodGet, wire.AttrNodeInfo, 0), to, patience)
		}
		for _, place := range []string{"a", "b", "t/0"} {
			to := c.port(place)
			if info := (*wire.SMP)(must(call(t.Context(), wire.ClassSubnet, mad.Address{LID: to.LID(0)}))).Data().NodeInfo(); info.PortGUID != to.GUID {
				t.Errorf("%s answered %+v", place, info)
			}
		}
		const vendorClass = 0x0a
		if got := must(call(t.Context(), vendorClass, mad.Address{LID: c.port("b").LID(0), QPN: ib.QP1})).Status(); got != wire.StatusBadAttribute {
			t.Errorf("QP1 answered a class that nobody serves with status %#x", got)
		}

		begin := time.Now()
		if _, err := call(t.Context(), wire.ClassSubnet, mad.Address{LID: 99}); !errors.Is(err, syscall.ETIMEDOUT) || time.Since(begin) != 3*time.Second {
			t.Errorf("an unused LID gave %v after %v", err, time.Since(begin))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := call(ctx, wire.ClassSubnet, mad.Address{LID: 99}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a call that was given up gave %v", err)
		}
		time.AfterFunc(time.Millisecond, func() { c.Net.Do(c.Hosts[0].Devices()[0].Remove) })
		if _, err := call(t.Context(), wire.ClassSubnet, mad.Address{LID: 99}); !errors.Is(err, syscall.EIO) {
			t.Errorf("a call on an adapter that went gave %v", err)
		}
	})
}

func TestPlaces(t *testing.T) {
	c := fromYAML(t, ring)
	for place, want := range map[string]string{
		"b": "[b/x/1]", "a/x/1": "[a/x/1]", "t/5": "[t/5]", "0000:0000:0000:00b0": "[b/x/1]",
		"c": "the choices are a, b, s, t, u", "a/y": "the choices are a/x", "a/x/2": "the choices are a/x/1",
	} {
		got, err := c.Ports(place)
		if fmt.Sprint(got) != want && !strings.HasSuffix(fmt.Sprint(err), want) {
			t.Errorf("%s is %v, %v; want %s", place, got, err, want)
		}
	}
}

// FuzzManagement sends any bytes to QP0 and QP1. Whatever they do to the ports'
// settings, the agents still answer afterwards.
func FuzzManagement(f *testing.F) {
	for attr := wire.AttrNodeDescription; attr <= wire.AttrMulticastTable; attr++ {
		f.Add(wire.NewDirectedSMP(wire.MethodSet, attr, 1, []ib.PortNum{1, 2})[:], uint8(0))
		f.Add(wire.NewMAD(wire.ClassSubnet, wire.MethodGet, attr, 0)[:], uint8(attr))
	}
	f.Add(make([]byte, 300), uint8(3))
	f.Fuzz(func(t *testing.T, payload []byte, to uint8) {
		c := fromYAML(t, ring)
		from := c.port("a")
		p := fabric.Packet{Payload: mem.Bytes(payload[:min(len(payload), ib.MTU4096.Bytes())]), MTU: ib.MTU4096}
		p.LRH = wire.LRH{SLID: from.LID(0), DLID: ib.LID(to>>1%8) - 1}
		p.BTH = wire.BTH{Transport: wire.UD, Op: wire.SendOnly, PKey: ib.DefaultPKey, DestQP: ib.QPN(to & 1)}
		if p.QKey, p.SrcQP = ib.GSIQKey, p.DestQP; p.DestQP == ib.QP0 {
			p.VL = wire.ManagementVL
		}
		c.Net.Do(func() { from.Send(&p) })
		smp := wire.NewDirectedSMP(wire.MethodGet, wire.AttrNodeInfo, 0, []ib.PortNum{1, 4, 1})
		answer, err := c.MAD.Port(from).Call(t.Context(), smp.MAD(), mad.Address{LID: ib.PermissiveLID}, mad.Patience{Timeout: time.Second})
		if err != nil || (*wire.SMP)(answer).Data().NodeInfo().NodeGUID != 0xb0 {
			t.Errorf("b no longer answers: %v", err)
		}
	})
}
