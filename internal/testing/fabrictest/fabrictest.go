// Package fabrictest starts fabrics for the tests of the packages below cluster.
package fabrictest

import (
	"context"
	"strings"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// T is what *testing.T, *testing.F and *rapid.T have in common.
type T interface {
	Helper()
	Cleanup(func())
	Context() context.Context
	Fatalf(format string, args ...any)
}

// Must returns a value that must have come without an error.
func Must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

// Ring has the hosts a, b and c on three switches in a ring, one of which is cabled to itself.
const Ring = `
hosts:
  - {name: a, adapters: [{name: x}]}
  - {name: b, adapters: [{name: x, guid: 0xb0}]}
  - {name: c, adapters: [{name: x, rate: 4xFDR}]}
switches: [{name: s, ports: 6}, {name: t, ports: 6}, {name: u, ports: 6}]
cables: [[a/x, s/1], [b/x, u/1], [c/x, t/1], [s/2, t/2], [t/3, u/3], [u/4, s/4], [t/5, t/6]]`

// Fabric is a cluster that ends with its test. Its methods take the Loop themselves.
type Fabric struct {
	*cluster.Cluster
	T T
}

// Start starts a fabric.
func Start(t T, description *topology.Fabric, options cluster.Options) *Fabric {
	c := Must(cluster.Start(t.Context(), description, options))
	t.Cleanup(c.Close)
	return &Fabric{c, t}
}

// FromYAML starts the fabric of a file's text, less its version.
func FromYAML(t T, text string) *Fabric {
	return Start(t, Must(topology.Parse("test", []byte("version: 1\n"+text))), cluster.Options{})
}

// Change changes the fabric, and waits for the manager.
func (f *Fabric) Change(change func()) {
	f.Net.Do(change)
	if err := f.Settled(f.T.Context()); err != nil {
		f.T.Fatalf("%v", err)
	}
}

// Port returns the first port at a place.
func (f *Fabric) Port(place string) (p *fabric.Port) {
	f.Net.Do(func() { p = Must(f.Ports(place))[0] })
	return p
}

// Settings returns those of the first port at a place.
func (f *Fabric) Settings(place string) (s fabric.Settings) {
	p := f.Port(place)
	f.Net.Do(func() { s = p.Settings() })
	return s
}

// Device returns the adapter at a place.
func (f *Fabric) Device(place string) (d *device.Device) {
	host, name, _ := strings.Cut(f.Port(place).Node.Name, "/")
	f.Net.Do(func() { d = f.Hosts[Must(f.HostIndex(host))].Device(name) })
	return d
}

// Path returns the ports that packets leave by from one place to another, or nil if they do not arrive.
func (f *Fabric) Path(from, to string) (route fabric.Route) {
	a, b := f.Port(from), f.Port(to)
	f.Net.Do(func() {
		var reached *fabric.Port
		if route, reached = a.Trace(nil, b.LID(0), ib.MTU4096, ib.DefaultPKey); reached != b {
			route = nil
		}
	})
	return route
}

// WantCause fails the test unless a cause has some words.
func (f *Fabric) WantCause(part string) {
	f.T.Helper()
	var all []string
	f.Net.Do(func() {
		for _, e := range f.Net.Causes.Entries() {
			all = append(all, e.Text)
		}
	})
	if log := strings.Join(all, "\n"); !strings.Contains(log, part) {
		f.T.Fatalf("no cause says %q:\n%s", part, log)
	}
}

// Agent is a MAD agent with a context and a pool of its own.
type Agent struct {
	*mad.Endpoint
	Fabric *Fabric
	Ctx    *device.Context
	Pool   *mad.Pool
}

// Agent registers an agent at a place.
func (f *Fabric) Agent(place string, r mad.Registration) *Agent {
	a, d, port := &Agent{Fabric: f}, f.Device(place), f.Port(place)
	f.Net.Do(func() {
		a.Ctx = Must(d.Open(device.Owner{}, hca.Local{}, nil))
		a.Pool = Must(mad.NewPool(a.Ctx, 8<<20))
		a.Endpoint = Must(f.MAD.Port(port).Register(a.Ctx, a.Pool, r)).HW()
	})
	return a
}

// To returns the way to a QP at a place.
func (f *Fabric) To(place string, qp ib.QPN) mad.Peer {
	return mad.Peer{Path: ib.Path{DLID: f.Settings(place).LID}, QPN: qp}
}

// Ask sends a request to a place, and waits a second for the response.
func (a *Agent) Ask(place string, m *wire.MAD) (*mad.Message, error) {
	return a.Call(a.Fabric.T.Context(), mad.Single(m, a.Fabric.To(place, a.QP)), mad.RetryPolicy{Timeout: time.Second})
}
