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

// adapters returns n adapters, each with two ports and no cables.
func adapters(n int) (all []*hca.Adapter) {
	net := new(fabric.Network)
	ids := new(hca.IDAllocator)
	for i := range n {
		spec := fabric.NodeSpec{
			Name:     fmt.Sprint("hca", i),
			Identity: ib.Identity{Type: ib.NodeCA},
			Ports:    make([]fabric.PortSpec, 2),
		}
		all = append(all, hca.New(net.NewNode(spec), ids))
	}
	return all
}

// storage counts the queues that are open, and fails to make queue number failAt, counting from 1.
type storage struct {
	hca.Local
	made, open, failAt int
}

func (s *storage) take() error {
	s.made++
	if s.made == s.failAt {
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
	q := must(s.Local.NewSendQueue(depth, sges, inline))
	return sends{SendQueue: q, storage: s}, s.take()
}

func (s *storage) NewRecvQueue(depth, sges int) (hca.RecvQueue, error) {
	q := must(s.Local.NewRecvQueue(depth, sges))
	return recvs{RecvQueue: q, storage: s}, s.take()
}

func (s *storage) NewCompletionQueue(depth int) (hca.CompletionQueue, error) {
	q := must(s.Local.NewCompletionQueue(depth))
	return completions{CompletionQueue: q, storage: s}, s.take()
}

type object interface{ Destroy() error }

// These are the positions of some objects in what populate returns.
const (
	thePD   = 0
	theCQ   = 1
	theRCQP = 5
	theSRQ  = 6
	theUDQP = 7 // the newest, which uses the PD, the CQ and the SRQ
)

// populate makes one object of each kind, parents first, until one fails.
func populate(c *device.Context) (made []object, err error) {
	var parts device.QPParts
	for _, create := range []func() (object, error){
		func() (o object, err error) {
			parts.PD, err = c.NewPD()
			return parts.PD, err
		},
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

// open adds an adapter to a host, and opens a program's context on it.
func open(
	host *device.Host, adapter *hca.Adapter, s hca.Storage, onEvent hca.PortHandler,
) *device.Context {
	d := must(host.Add(adapter.String(), adapter))
	return must(d.Open(device.Owner{}, s, onEvent))
}

// Any number of adapters start in any order, each with its own QP0 and QP1.
func TestAdaptersStartInAnyOrder(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		layer := new(mad.Layer)
		host := device.NewHost("host", layer)
		all := adapters(rapid.IntRange(1, 6).Draw(t, "n"))
		for _, a := range rapid.Permutation(all).Draw(t, "order") {
			c := open(host, a, hca.Local{}, nil)
			cq := must(c.NewCQ(hca.CQConfig{Depth: 1}))
			parts := device.QPParts{PD: must(c.NewPD()), SendCQ: cq, RecvCQ: cq}
			for _, port := range a.Node.EndPorts() {
				for _, typ := range []ib.QPType{ib.SMI, ib.GSI} {
					_, err := c.NewQP(parts, hca.QPConfig{Type: typ, Port: port.Num})
					if !errors.Is(err, syscall.EBUSY) || layer.Port(port) == nil {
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

// A failure at any step of starting the second adapter leaves nothing of it.
func TestAFailedStartLeavesNothing(t *testing.T) {
	for step := 1; ; step++ {
		all := adapters(2)
		host := device.NewHost("host", new(mad.Layer))
		first := must(host.Add("hca0", all[0]))
		var second *device.Device
		calls := 0
		host.Fault = func(d *device.Device, _ device.Owner, _ string) error {
			second = d
			calls++
			if calls == step {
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
		onlyFirst := slices.Equal(host.Devices(), []*device.Device{first})
		if !errors.Is(err, syscall.ENOMEM) || len(second.Contexts()) != 0 || !onlyFirst {
			t.Fatalf("step %d: %v, leaving %d contexts and the adapters %v",
				step, err, len(second.Contexts()), host.Devices())
		}
		must(host.Add("hca1", all[1]))
	}
}

// A failure at any step of any create leaves the count of objects right, and the others free to
// be destroyed. The first steps fail a queue's allocation, and the rest a whole call.
func TestAFailedCreateLeavesNothing(t *testing.T) {
	const queues, creates = 5, 8
	for step := 1; step <= queues+creates; step++ {
		s := &storage{failAt: step}
		host := device.NewHost("host")
		c := open(host, adapters(1)[0], s, nil)
		calls := queues
		host.Fault = func(*device.Device, device.Owner, string) error {
			calls++
			if calls == step {
				return syscall.ENOMEM
			}
			return nil
		}
		made, err := populate(c)
		if !errors.Is(err, syscall.ENOMEM) || c.Device.Objects() != len(made) {
			t.Fatalf("step %d: %v, with %d objects counted and %d made",
				step, err, c.Device.Objects(), len(made))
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

func TestAnObjectInUseNamesItsUser(t *testing.T) {
	made := must(populate(open(device.NewHost("host"), adapters(1)[0], hca.Local{}, nil)))
	for _, parent := range []int{thePD, theCQ, theSRQ} {
		want := fmt.Sprintf("%v still uses %v", made[theUDQP], made[parent])
		err := made[parent].Destroy()
		if !errors.Is(err, syscall.EBUSY) || !strings.HasSuffix(err.Error(), want) {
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
		if err := made[thePD].Destroy(); err != nil || s.open != 0 || c.Device.Objects() != 0 {
			t.Fatalf("%v, with %d queues and %d objects left", err, s.open, c.Device.Objects())
		}
	})
}

func TestAdaptersCannotBeMixed(t *testing.T) {
	host := device.NewHost("host")
	all := adapters(2)
	a := open(host, all[0], hca.Local{}, nil)
	b := open(host, all[1], hca.Local{}, nil)
	_, err := b.NewMW(must(a.NewPD()), ib.WindowType1)
	if !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), "is on hca0, not on hca1") {
		t.Errorf("got %v", err)
	}
}

func TestLimitsAreForEachAdapter(t *testing.T) {
	host := device.NewHost("host", new(mad.Layer))
	all := adapters(2)
	a := open(host, all[0], hca.Local{}, nil)
	b := open(host, all[1], hca.Local{}, nil)
	for range hca.MaxPDs {
		must(a.NewPD())
	}
	if _, err := a.NewPD(); !errors.Is(err, syscall.ENOMEM) {
		t.Errorf("one PD too many gave %v", err)
	}
	must(b.NewPD())
}

// client logs when it attaches and detaches.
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
	host := device.NewHost("host", client{name: "a", log: &log}, client{name: "b", log: &log})
	all := adapters(2)
	other := open(host, all[1], hca.Local{}, nil)
	kept := must(populate(other))
	log = nil
	c := open(host, all[0], hca.Local{}, func(e ib.EventType, _ ib.PortNum) {
		log = append(log, fmt.Sprint("fatal: ", e == ib.EventDeviceFatal))
	})
	made := must(populate(c))
	c.Device.Remove()
	if want := []string{"+a", "+b", "-b", "-a", "fatal: true"}; !slices.Equal(log, want) {
		t.Errorf("saw %v, want %v", log, want)
	}
	if _, err := made[theRCQP].(*device.QP).Use("query"); !errors.Is(err, syscall.EIO) {
		t.Errorf("a dead handle gave %v", err)
	}
	err := made[thePD].Destroy()
	if err != nil || c.Device.Objects() != 0 || other.Device.Objects() != len(kept) {
		t.Errorf("%v, with %d objects there and %d on the other adapter",
			err, c.Device.Objects(), other.Device.Objects())
	}
	must(populate(open(host, all[0], hca.Local{}, nil)))
}
