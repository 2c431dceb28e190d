// Package conformance runs the same tests of the public packages on both back ends. It uses an
// embedded fabric unless VERBENA_TEST_SYSTEM is set. That must be the IP address of the
// machine's last adapter, and the tests then use the machine's adapters through rdma-core.
// Start reading at rig and end, which all the tests use.
package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-ib/verbena"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/system"
	"github.com/verbena-ib/verbena/verbs"
)

func TestMain(m *testing.M) {
	// Before rdma-core 52, librdmacm sorts its devices by the low 32 bits of the difference of their
	// addresses. When an adapter is plugged in again and lands in another thread's malloc arena,
	// it can lose track of all of them. glibc reads the number of arenas only at its start.
	if os.Getenv("VERBENA_TEST_SYSTEM") != "" && os.Getenv("MALLOC_ARENA_MAX") == "" {
		log.Fatal(syscall.Exec(Must(os.Executable()), os.Args, append(os.Environ(), "MALLOC_ARENA_MAX=1")))
	}
	goleak.VerifyTestMain(passes{m})
}

// passes runs the tests. They are correct programs, so on an embedded fabric it then runs them
// again on RoCE, and then under the sanitizer.
type passes struct{ *testing.M }

func (p passes) Run() int {
	status := p.M.Run()
	if status != 0 || os.Getenv("VERBENA_TEST_SYSTEM") != "" || sanitizing() {
		return status
	}
	return cmp.Or(p.runWith("VERBENA_TEST_ROCE"), p.runWith("VERBENA_TEST_SANITIZE"))
}

// runWith runs the tests while a variable is set.
func (p passes) runWith(variable string) int {
	if err := os.Setenv(variable, "1"); err != nil {
		log.Fatal(err)
	}
	defer os.Unsetenv(variable)
	fmt.Printf("again, with %s=1\n", variable)
	return p.M.Run()
}

func onRoCE() bool { return os.Getenv("VERBENA_TEST_ROCE") != "" }

func sanitizing() bool { return os.Getenv("VERBENA_TEST_SANITIZE") != "" }

// rig is the host of one test. Tests use its first adapter and its last, which may be the same.
type rig struct {
	*testing.T
	ctx      context.Context
	fabric   *verbena.Fabric // nil on the system back end
	host     *verbs.Host
	adapters []verbs.Adapter
	address  string // of the last adapter
}

func newRig(t *testing.T) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, address: os.Getenv("VERBENA_TEST_SYSTEM")}
	if r.address != "" {
		r.host = Must(system.Host())
	} else {
		r.fabric = verbena.New(t, verbena.Config{Sanitize: sanitizing(), RoCE: onRoCE()})
		r.host = r.fabric.Host("node1")
		r.address = "node1/hca1"
	}
	r.adapters = Must(r.host.Adapters())
	return r
}

func (r *rig) lastAdapter() verbs.Adapter { return r.adapters[len(r.adapters)-1] }

// ok ends the test if there is any error.
func (r *rig) ok(errs ...error) {
	r.Helper()
	if err := errors.Join(errs...); err != nil {
		r.Fatal(err)
	}
}

// want checks that an error is a *verbs.Error that matches kind, with some words in its cause.
func (r *rig) want(err, kind error, words string) {
	r.Helper()
	e, ok := errors.AsType[*verbs.Error](err)
	if !ok || !errors.Is(err, kind) || !strings.Contains(e.Cause, words) {
		r.Errorf("the error is %v, and not %v with %q", err, kind, words)
	}
}

// second returns only the error of a call with two results.
func second[T any](_ T, err error) error { return err }

// change makes or mends a fault at the first adapter: by a method on an embedded fabric, and by
// the equivalent command under `verbena run`. On other adapters it skips the test.
func (r *rig) change(command string, method func(*verbena.Fabric, string) error) {
	const place = "node1/hca0"
	r.Helper()
	if r.fabric != nil {
		r.ok(method(r.fabric, place))
		return
	}
	if _, err := os.Stat("/dev/infiniband/.verbena"); err != nil {
		r.Skip("only Verbena's adapters break on demand")
	}
	r.ok(exec.Command("verbena", append(strings.Fields(command), place)...).Run())
}

// These describe every end.
const (
	size      = 1 << 17 // of its memory
	maxSpans  = 2
	maxInline = 32
	qkey      = 7
	allRights = verbs.LocalWrite | verbs.RemoteWrite | verbs.RemoteRead | verbs.RemoteAtomic | verbs.BindWindows
)

// end is one end of a test's traffic: a QP, with a device, a PD, a CQ and a region of its own.
type end struct {
	*rig
	*verbs.QP
	device *verbs.Device
	pd     *verbs.PD
	cq     *verbs.CQ
	region *verbs.Region
	memory []byte
}

// open makes an end, which is closed with the test.
func (r *rig) open(adapter string, c verbs.QPConfig) *end {
	e := &end{rig: r, device: Must(r.host.Open(adapter)), memory: make([]byte, size)}
	r.Cleanup(func() { r.ok(e.device.Close()) })
	e.pd = Must(e.device.NewPD())
	e.cq = Must(e.device.NewCQ(0))
	e.region = Must(e.pd.Register(e.memory, allRights))
	c.CQ = e.cq
	c.Spans = maxSpans
	c.Inline = maxInline
	c.QKey = cmp.Or(c.QKey, qkey)
	e.QP = Must(e.pd.NewQP(c))
	return e
}

func (r *rig) connect(a, b *verbs.QP) {
	r.ok(a.Connect(Must(b.Endpoint())), b.Connect(Must(a.Endpoint())))
}

// pair makes an end on the first adapter and one on the last, and connects them unless they are UD.
func (r *rig) pair(transport verbs.Transport) (a, b *end) {
	a = r.open("", verbs.QPConfig{Transport: transport})
	b = r.open(r.lastAdapter().Name, verbs.QPConfig{Transport: transport})
	if transport != verbs.UD {
		r.connect(a.QP, b.QP)
	}
	return a, b
}

// span returns a list of one span.
func (e *end) span(offset, length int) []verbs.Span {
	return []verbs.Span{e.region.Span(offset, length)}
}

// next waits for a completion, which must be a success.
func (e *end) next() verbs.Completion {
	e.Helper()
	c, err := e.cq.Next(e.ctx)
	e.ok(err)
	return c
}

// do posts a request, and returns the error of the post or of the next completion.
func (e *end) do(s verbs.Send) error {
	if err := e.PostSend(s); err != nil {
		return err
	}
	return second(e.cq.Next(e.ctx))
}

// event waits for an event of one type, and skips the others.
func (e *end) event(wanted verbs.EventType) verbs.Event {
	for {
		if event := Must(e.device.NextEvent(e.ctx)); event.Type == wanted {
			return event
		}
	}
}
