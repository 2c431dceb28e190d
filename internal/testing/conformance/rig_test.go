// Package conformance tests the public packages alike on both back ends. It uses the
// machine's adapters if VERBENA_TEST_SYSTEM is the IP address of one of them.
package conformance

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-ib/verbena"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/system"
	"github.com/verbena-ib/verbena/verbs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a host, of which tests use the first adapter and the last.
type rig struct {
	*testing.T
	ctx      context.Context
	fabric   *verbena.Fabric // nil on the system
	host     *verbs.Host
	adapters []verbs.Adapter
	address  string
}

func newRig(t *testing.T) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, address: os.Getenv("VERBENA_TEST_SYSTEM")}
	if r.address != "" {
		r.host = Must(system.Host())
	} else {
		r.fabric = verbena.New(t, verbena.Config{})
		r.host, r.address = r.fabric.Host("node1"), "node1/hca1"
	}
	r.adapters = Must(r.host.Adapters())
	return r
}

func (r *rig) ok(errs ...error) {
	r.Helper()
	if err := errors.Join(errs...); err != nil {
		r.Fatal(err)
	}
}

// want checks that an error is of a kind, and has a cause with some words.
func (r *rig) want(err, kind error, words string) {
	r.Helper()
	if e, ok := errors.AsType[*verbs.Error](err); !ok || !errors.Is(err, kind) || !strings.Contains(e.Cause, words) {
		r.Errorf("the error is %v, and not %v with %q", err, kind, words)
	}
}

func second[T any](_ T, err error) error { return err }

// change makes a fault at the first adapter, by its command or by its method.
func (r *rig) change(command string, method func(*verbena.Fabric, string) error) {
	const place = "node1/hca0"
	r.Helper()
	if r.fabric != nil {
		r.ok(method(r.fabric, place))
	} else if _, err := os.Stat("/dev/infiniband/.verbena"); err != nil {
		r.Skip("only Verbena's adapters break on demand")
	} else {
		r.ok(exec.Command("verbena", append(strings.Fields(command), place)...).Run())
	}
}

const (
	size      = 1 << 17
	allRights = verbs.LocalWrite | verbs.RemoteWrite | verbs.RemoteRead | verbs.RemoteAtomic | verbs.BindWindows
)

// end is a device with one of each object.
type end struct {
	*rig
	*verbs.QP
	device *verbs.Device
	pd     *verbs.PD
	cq     *verbs.CQ
	region *verbs.Region
	memory []byte
}

func (r *rig) open(adapter string, c verbs.QPConfig) *end {
	e := &end{rig: r, device: Must(r.host.Open(adapter)), memory: make([]byte, size)}
	r.Cleanup(func() { r.ok(e.device.Close()) })
	e.pd, e.cq = Must(e.device.NewPD()), Must(e.device.NewCQ(0))
	c.CQ, c.Spans, c.Inline, c.QKey = e.cq, 2, 32, 7
	e.region, e.QP = Must(e.pd.Register(e.memory, allRights)), Must(e.pd.NewQP(c))
	return e
}

func (r *rig) join(a, b *verbs.QP) {
	r.ok(a.Connect(Must(b.Endpoint())), b.Connect(Must(a.Endpoint())))
}

func (r *rig) pair(transport verbs.Transport) (a, b *end) {
	a, b = r.open("", verbs.QPConfig{Transport: transport}), r.open(r.adapters[len(r.adapters)-1].Name, verbs.QPConfig{Transport: transport})
	if transport != verbs.UD {
		r.join(a.QP, b.QP)
	}
	return a, b
}

func (e *end) span(offset, length int) []verbs.Span {
	return []verbs.Span{e.region.Span(offset, length)}
}

func (e *end) next() verbs.Completion {
	e.Helper()
	c, err := e.cq.Next(e.ctx)
	e.ok(err)
	return c
}

// do posts a request, and returns how it ends.
func (e *end) do(s verbs.Send) error {
	if err := e.PostSend(s); err != nil {
		return err
	}
	return second(e.cq.Next(e.ctx))
}

func (e *end) event(wanted verbs.EventType) verbs.Event {
	for {
		if event := Must(e.device.NextEvent(e.ctx)); event.Type == wanted {
			return event
		}
	}
}
