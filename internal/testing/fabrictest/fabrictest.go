// Package fabrictest starts whole fabrics, with a subnet manager, for the tests of the packages
// that cluster is built from. A fabric uses no sockets or files, so it can run in the simulated
// time of testing/synctest. Start with FromYAML.
//
// Methods name ports by place, as the commands do: "a", "a/x" or "a/x/2" for a host's, and "s/1"
// for a switch's. They take the fabric's Loop themselves, so do not call them with it held.
package fabrictest

import (
	"context"
	"strings"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// T is what *testing.T, *testing.F and *rapid.T have in common.
type T interface {
	Helper()
	Cleanup(func())
	Context() context.Context
	Fatalf(format string, args ...any)
}

// Must returns v, or panics if err is not nil.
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

// TwoPorts has the hosts a and b on one switch, each by both ports of its adapter.
const TwoPorts = `
hosts: [{name: a, adapters: [{name: x, ports: 2}]}, {name: b, adapters: [{name: x, ports: 2}]}]
switches: [{name: s}]
cables: [[a/x/1, s/1], [a/x/2, s/2], [b/x/1, s/3], [b/x/2, s/4]]`

// Fabric is a cluster that is closed when its test ends.
type Fabric struct {
	*cluster.Cluster
	T T
}

// Start starts a fabric, and waits for its subnet manager to bring it up.
func Start(t T, description *topology.Fabric, options cluster.Options) *Fabric {
	c := Must(cluster.Start(t.Context(), description, options))
	t.Cleanup(c.Close)
	return &Fabric{Cluster: c, T: t}
}

// FromYAML starts a fabric from the text of a fabric file, without its version line.
func FromYAML(t T, text string) *Fabric {
	description := Must(topology.Parse("test", []byte("version: 1\n"+text)))
	return Start(t, description, cluster.Options{})
}

// Change calls change with the Loop held, and waits until the subnet manager has dealt with it.
func (f *Fabric) Change(change func()) {
	f.Net.Do(change)
	if err := f.Settled(f.T.Context()); err != nil {
		f.T.Fatalf("%v", err)
	}
}

// Port returns the first port at a place.
func (f *Fabric) Port(place string) *fabric.Port {
	f.Net.Lock()
	defer f.Net.Unlock()
	return Must(f.Ports(place))[0]
}

// Settings returns the settings of the first port at a place.
func (f *Fabric) Settings(place string) fabric.Settings {
	port := f.Port(place)
	f.Net.Lock()
	defer f.Net.Unlock()
	return port.Settings()
}

// Device returns the adapter at a place.
func (f *Fabric) Device(place string) *device.Device {
	host, adapter, _ := strings.Cut(f.Port(place).Node.Name, "/")
	f.Net.Lock()
	defer f.Net.Unlock()
	return f.Hosts[Must(f.HostIndex(host))].Device(adapter)
}

// Path returns the ports that a packet leaves by on its way from one place to another, or nil if
// it would not arrive.
func (f *Fabric) Path(from, to string) fabric.Route {
	source, destination := f.Port(from), f.Port(to)
	f.Net.Lock()
	defer f.Net.Unlock()
	route, reached := source.Trace(nil, destination.LID(0), ib.MTU4096, ib.DefaultPKey)
	if reached != destination {
		return nil
	}
	return route
}
