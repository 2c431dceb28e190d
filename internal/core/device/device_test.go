package device_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/testing/seeded"
)

// The tests use one goroutine and no timers, so they need not hold the Loop.

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// adapters returns adapters of two ports, with no cables.
func adapters(n int) (all []*hca.Adapter) {
	net, numbers := new(fabric.Network), new(hca.IDAllocator)
	for i := range n {
		spec := fabric.NodeSpec{Name: fmt.Sprint("hca", i), Identity: ib.Identity{Type: ib.NodeCA}, Ports: make([]fabric.PortSpec, 2)}
		all = append(all, hca.New(net.NewNode(spec), numbers))
	}
	return all
}

// storage counts its queues, and fails to make the failAt'th.
type storage struct {
	hca.Local
	made, open, failAt int
}

func (s *storage) take() error {
	if s.made++; s.made == s.failAt {
		return syscall.ENOMEM
	}
	s.open++
	return nil
}

type (
	sends struct {
		hca.SendQueue
		*storage
	}
	recvs struct {
		hca.RecvQueue
		*storage
	}
	completions struct {
		hca.CompletionQueue
		*storage
	}
)

func (q sends) Close()       { q.open-- }
func (q recvs) Close()       { q.open-- }
func (q completions) Close() { q.open-- }

func (s *storage) NewSendQueue(depth, sges, inline int) (hca.SendQueue, error) {
	return sends{must(s.Local.NewSendQueue(depth, sges, inline)), s}, s.take()
}

func (s *storage) NewRecvQueue(depth, sges int) (hca.RecvQueue, error) {
	return recvs{must(s.Local.NewRecvQueue(depth, sges)), s}, s.take()
}

func (s *storage) NewCompletionQueue(depth int) (hca.CompletionQueue, error) {
	return completions{must(s.Local.NewCompletionQueue(depth)), s}, s.take()
}

type object interface{ Destroy() error }

// populate makes one object of each kind, parents first, until one fails.
func populate(c *device.Context) (made []object, err error) {
	var parts device.QPParts
	for _, create := range []func() (object, error){
		func() (o object, err error) { parts.PD, err = c.NewPD(); return parts.PD, err },
		func() (o object, err error) {
			parts.SendCQ, err = c.NewCQ(hca.CQConfig{Depth: 1})
			parts.RecvCQ = parts.SendCQ
			return parts.SendCQ, err
		},
		func() (object, error) { return c.NewMR(parts.PD, hca.Region{Space: &mem.Buffer{}}) },
		func() (object, error) { return c.NewMW(parts.PD, ib.WindowType1) },
		func() (object, error) { return c.NewAH(parts.PD, ib.Path{Port: 2}) },
		func() (object, error) { return c.NewQP(parts, hca.QPConfig{Type: ib.RC}) },
		func() (o object, err error) {
			parts.SRQ, err = c.NewSRQ(parts.PD, hca.SRQConfig{Depth: 1})
			return parts.SRQ, err
		},
		func() (object, error) { return c.NewQP(parts, hca.QPConfig{Type: ib.UD}) },
	} {
		o, err := create()
		if err != nil {
			return made, err
		}
		made = append(made, o)
	}
	return made, nil
}

func open(host *device.Host, adapter *hca.Adapter, s hca.Storage, onEvent hca.PortHandler) *device.Context {
	return must(must(host.Add(adapter.String(), adapter)).Open(device.Owner{}, s, onEvent))
}

// Case 1: any number of adapters start in any order, each with its own QP0 and QP1.
func TestAdaptersStartInAnyOrder(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		layer := new(mad.Layer)
		host := device.NewHost("host", layer)
		for _, a := range rapid.Permutation(adapters(rapid.IntRange(1, 6).Draw(t, "n"))).Draw(t, "order") {
			c := open(host, a, hca.Local{}, nil)
			cq := must(c.NewCQ(hca.CQConfig{Depth: 1}))
			parts := device.QPParts{PD: must(c.NewPD()), SendCQ: cq, RecvCQ: cq}
			for _, port := range a.Node.EndPorts() {
				for _, typ := range []ib.QPType{ib.SMI, ib.GSI} {
					if _, err := c.NewQP(parts, hca.QPConfig{Type: typ, Port: port.Num}); !errors.Is(err, syscall.EBUSY) || layer.Port(port) == nil {
						t.Fatalf("%v: a second QP%d gave %v", port, typ, err)
					}
				}
			}
			if err := parts.PD.Destroy(); err != nil || host.Device(a.String()).Adapter != a {
				t.Fatalf("%v: freeing the PD gave %v", a, err)
			}
		}
	})
}

// Case 1: a failure at any step of starting the second adapter leaves nothing.
func TestAFailedStartLeavesNothing(t *testing.T) {
	for step := 1; ; step++ {
		all, calls := adapters(2), 0
		host := device.NewHost("host", new(mad.Layer))
		first := must(host.Add("hca0", all[0]))
		var second *device.Device
		host.Fault = func(d *device.Device, _ device.Owner, _ string) error {
			if second, calls = d, calls+1; calls == step {
				return syscall.ENOMEM
			}
			return nil
		}
		_, err := host.Add("hca1", all[1])
		if err == nil {
			if step < 12 {
				t.Errorf("starting took only %d steps", step-1)
			}
			return
		}
		if !errors.Is(err, syscall.ENOMEM) || len(second.Contexts()) != 0 || !slices.Equal(host.Devices(), []*device.Device{first}) {
			t.Fatalf("step %d: %v, leaving %d contexts and the adapters %v", step, err, len(second.Contexts()), host.Devices())
		}
		must(host.Add("hca1", all[1]))
	}
}

// Case 1: a failure at any step of any create leaves the count, and the PD frees.
func TestAFailedCreateLeavesNothing(t *testing.T) {
	const queues, creates = 5, 8
	for step := 1; step <= queues+creates; step++ {
		s, host, calls := &storage{failAt: step}, device.NewHost("host"), queues
		c := open(host, adapters(1)[0], s, nil)
		host.Fault = func(*device.Device, device.Owner, string) error {
			if calls++; calls == step {
				return syscall.ENOMEM
			}
			return nil
		}
		made, err := populate(c)
		if !errors.Is(err, syscall.ENOMEM) || c.Device.Objects() != len(made) {
			t.Fatalf("step %d: %v, with %d objects counted and %d made", step, err, c.Device.Objects(), len(made))
		}
		for _, o := range slices.Backward(made) {
			if err := o.Destroy(); err != nil {
				t.Errorf("step %d: %v", step, err)
			}
		}
		if s.open != 0 || c.Device.Objects() != 0 {
			t.Errorf("step %d left %d queues and %d objects", step, s.open, c.Device.Objects())
		}
	}
}

// Case 12.
func TestAnObjectInUseNamesItsUser(t *testing.T) {
	made := must(populate(open(device.NewHost("host"), adapters(1)[0], hca.Local{}, nil)))
	for _, parent := range []int{0, 1, 6} {
		want := fmt.Sprintf("%v still uses %v", made[7], made[parent])
		if err := made[parent].Destroy(); !errors.Is(err, syscall.EBUSY) || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %v, want EBUSY and %q", err, want)
		}
	}
}

func TestEverythingIsFreedOnce(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		s := new(storage)
		c := open(device.NewHost("host"), adapters(1)[0], s, nil)
		made := append(must(populate(c)), must(populate(c))...)
		for _, o := range rapid.SliceOf(rapid.SampledFrom(made)).Draw(t, "destroyed") {
			if err := o.Destroy(); err != nil && !errors.Is(err, syscall.EBUSY) {
				t.Fatal(err)
			}
		}
		c.Close()
		c.Close()
		if err := made[0].Destroy(); err != nil || s.open != 0 || c.Device.Objects() != 0 {
			t.Fatalf("%v, with %d queues and %d objects left", err, s.open, c.Device.Objects())
		}
	})
}

func TestAdaptersCannotBeMixed(t *testing.T) {
	host, all := device.NewHost("host"), adapters(2)
	a, b := open(host, all[0], hca.Local{}, nil), open(host, all[1], hca.Local{}, nil)
	if _, err := b.NewMW(must(a.NewPD()), 1); !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), "is on hca0, not on hca1") {
		t.Errorf("got %v", err)
	}
}

func TestLimitsAreForEachAdapter(t *testing.T) {
	host, all := device.NewHost("host", new(mad.Layer)), adapters(2)
	a, b := open(host, all[0], hca.Local{}, nil), open(host, all[1], hca.Local{}, nil)
	for range hca.MaxPDs {
		must(a.NewPD())
	}
	if _, err := a.NewPD(); !errors.Is(err, syscall.ENOMEM) {
		t.Errorf("one PD too many gave %v", err)
	}
	must(b.NewPD())
}

type client struct {
	name string
	log  *[]string
}

func (c client) Attach(*device.Device) (func(), error) {
	*c.log = append(*c.log, "+"+c.name)
	return func() { *c.log = append(*c.log, "-"+c.name) }, nil
}

func TestRemovalWaitsForNobody(t *testing.T) {
	var log []string
	host, all := device.NewHost("host", client{"a", &log}, client{"b", &log}), adapters(2)
	other := open(host, all[1], hca.Local{}, nil)
	kept := must(populate(other))
	log = nil
	c := open(host, all[0], hca.Local{}, func(e ib.EventType, _ ib.PortNum) { log = append(log, fmt.Sprint(e == ib.EventDeviceFatal)) })
	made := must(populate(c))
	c.Device.Remove()
	if want := []string{"+a", "+b", "-b", "-a", "true"}; !slices.Equal(log, want) {
		t.Errorf("saw %v, want %v", log, want)
	}
	if _, err := made[5].(*device.QP).Use("query"); !errors.Is(err, syscall.EIO) {
		t.Errorf("a dead handle gave %v", err)
	}
	if err := made[0].Destroy(); err != nil || c.Device.Objects() != 0 || other.Device.Objects() != len(kept) {
		t.Errorf("%v, with %d objects there and %d on the other adapter", err, c.Device.Objects(), other.Device.Objects())
	}
	must(populate(open(host, all[0], hca.Local{}, nil)))
}
