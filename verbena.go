// Package verbena runs an InfiniBand fabric inside a test, for programs that use the packages
// verbs, cm and mad. [New] starts one, and [Fabric.Host] gives a host to the code under test.
// The other methods of [Fabric] do what the verbena command does: they inject faults, change
// partitions, and show what is happening.
//
// It is pure Go, and needs no privilege, kernel module or C library. Fabrics share no state, so
// tests may run in parallel. One that is started inside testing/synctest keeps simulated time.
//
// Methods name the parts of a fabric by place: HOST, HOST/ADAPTER, HOST/ADAPTER/PORT, SWITCH,
// SWITCH/PORT or a GUID. In package cm, a place also names the IP address of its first port, as
// in "node2:7471".
package verbena

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/backend/embedded"
	"github.com/verbena-ib/verbena/internal/hw/capture"
	"github.com/verbena-ib/verbena/internal/service"
	"github.com/verbena-ib/verbena/verbs"
)

// Fabric is a running fabric, as made by [New] or [Start]. Its methods may be called from any goroutine.
type Fabric struct {
	service *service.Local
	back    *embedded.Fabric
	strict  bool
	capture *capture.Capture // of Config.Capture, or nil
	closing sync.Once
}

// Start starts a fabric. When it returns, the subnet manager has made every port active that it
// can reach.
func Start(c Config) (*Fabric, error) {
	config, err := c.forService()
	if err != nil {
		return nil, err
	}
	f := &Fabric{strict: c.Strict}
	if c.Capture != "" {
		output, err := capture.Create(c.Capture)
		if err != nil {
			return nil, err
		}
		f.capture = capture.New(output, nil)
		config.Tap = &f.capture.Tap
	}
	f.service, err = service.Start(context.Background(), config)
	if err != nil {
		return nil, errors.Join(err, f.closeCapture())
	}
	f.back = embedded.New(f.service.Cluster)
	f.service.SetPrograms(thisProgram{back: f.back})
	return f, nil
}

var errNotStarted = errors.New("a Fabric must come from New or Start")

func (f *Fabric) isZero() bool { return f == nil || f.service == nil }

// running returns the fabric's service. That of a zero Fabric refuses every call.
func (f *Fabric) running() service.Service {
	if f.isZero() {
		return service.Client{Dial: func() (io.ReadWriteCloser, error) { return nil, errNotStarted }}
	}
	return f.service
}

// thisProgram is the service.Programs of the library's back end.
type thisProgram struct {
	service.NoProcesses
	back *embedded.Fabric
}

// Close reports what the program has left open.
func (p thisProgram) Close() error {
	if leaked := p.back.Close(); leaked != nil {
		return fmt.Errorf("left open: %s", strings.Join(leaked, "; "))
	}
	return nil
}

// New starts a fabric that ends with a test. The test fails if [Fabric.Close] gives an error, as
// it does when something has been left open. If the test fails, the last causes and waits are logged.
func New(t testing.TB, c Config) *Fabric {
	t.Helper()
	f, err := Start(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			f.explain(t)
		}
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	})
	return f
}

func (f *Fabric) explain(t testing.TB) {
	const most = 10
	outcome := f.service.Outcome(time.Time{}, most)
	if causes := causeTexts(outcome.Causes); causes != nil {
		t.Logf("the last things that went wrong on the fabric were:\n%s", strings.Join(causes, "\n"))
	}
	if waits := waitTexts(outcome.Waits); waits != nil {
		t.Logf("these were waiting:\n%s", strings.Join(waits[:min(most, len(waits))], "\n"))
	}
	if outcome.Liberties != nil {
		t.Logf("as hardware may, the sanitizer has:\n%s", strings.Join(outcome.Liberties, "\n"))
	}
}

// Close ends the fabric. Its error lists the devices, listeners, connections, multicast memberships
// and MAD agents that were still open, the misuses of [Config.Strict], and the reports of
// [Config.Sanitize]. Closing it again does nothing.
func (f *Fabric) Close() (err error) {
	if f.isZero() {
		return errNotStarted
	}
	f.closing.Do(func() {
		misused := f.checkStrict()
		leaked := f.service.Close()
		err = errors.Join(leaked, misused, f.reportsError(), f.closeCapture())
	})
	return err
}

func (f *Fabric) checkStrict() error {
	if !f.strict {
		return nil
	}
	if misuses := causeTexts(f.service.Outcome(time.Time{}, 0).Misuses); misuses != nil {
		return fmt.Errorf("Config.Strict found: %s", strings.Join(misuses, "; "))
	}
	return nil
}

func (f *Fabric) closeCapture() error {
	if f.capture == nil {
		return nil
	}
	if err := f.capture.Close(nil); err != nil {
		return fmt.Errorf("write the capture: %w", err)
	}
	return nil
}

// Hosts returns the names of the hosts, in the order in which the fabric got them.
func (f *Fabric) Hosts() []string {
	names, _ := f.running().Hosts() // it fails only for a zero Fabric, which has none
	return names
}

// Host returns the host of a name. If there is none, each call on the result says so.
func (f *Fabric) Host(name string) *verbs.Host {
	if f.isZero() {
		return new(verbs.Host)
	}
	return (*verbs.Host)(backend.NewRef(embedded.Host{Fabric: f.back, Name: name}))
}
