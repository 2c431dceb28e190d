// Package verbena runs an InfiniBand fabric inside a test, for programs that use the
// packages verbs, cm and mad.
//
// It is pure Go and needs nothing of the machine. Fabrics share no state, so tests may
// run in parallel, and one that is started inside testing/synctest keeps simulated time.
//
// A place is HOST, HOST/ADAPTER, HOST/ADAPTER/PORT, SWITCH, SWITCH/PORT or a GUID. In
// package cm, a place also names the address of its first port, as in "node2:7471".
package verbena

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/backend/embedded"
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/verbs"
)

// Config describes a fabric in one of three ways. The zero value gives node1 and node2,
// each with hca0 and hca1, on switch1.
type Config struct {
	// Hosts and Adapters, of each host, make a fat tree.
	Hosts, Adapters int
	// File is the path of a fabric file: YAML, or a dump of a real fabric.
	File string
	// Description is the text of such a file.
	Description string

	// Seed chooses which packets impaired links harm.
	Seed uint64
}

func (c Config) topology() (*topology.Fabric, error) {
	switch sized := c.Hosts != 0 || c.Adapters != 0; {
	case c.File == "" && c.Description == "":
		return topology.FatTree(cmp.Or(c.Hosts, topology.DefaultHosts), cmp.Or(c.Adapters, topology.DefaultAdapters))
	case c.File == "" && !sized:
		return topology.Parse("description", []byte(c.Description))
	case c.Description == "" && !sized:
		return topology.Load(c.File)
	}
	return nil, errors.New("describe a fabric by only one of its size, File and Description")
}

// Fabric is a running fabric.
type Fabric struct{ back *embedded.Fabric }

// Start starts a fabric, whose ports are active when it returns.
func Start(c Config) (*Fabric, error) {
	description, err := c.topology()
	if err != nil {
		return nil, err
	}
	started, err := cluster.Start(context.Background(), description, cluster.Options{Seed: c.Seed})
	if err != nil {
		return nil, err
	}
	return &Fabric{embedded.New(started)}, nil
}

// New starts a fabric that ends with a test. The test fails if it has left anything
// open, and if it fails the last causes and what is waiting are logged.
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
	const last = 10
	var causes []string
	f.back.Net.Do(func() {
		for _, e := range f.back.Net.Causes.Last(last) {
			causes = append(causes, e.String())
		}
	})
	if causes != nil {
		t.Logf("the last things that went wrong on the fabric were:\n%s", strings.Join(causes, "\n"))
	}
	if waits := f.Waits(); waits != nil {
		t.Logf("these were waiting:\n%s", strings.Join(waits[:min(last, len(waits))], "\n"))
	}
}

// Close ends the fabric. Its error lists the devices, listeners, connections and MAD
// agents that were still open.
func (f *Fabric) Close() error {
	if leaked := f.back.Close(); leaked != nil {
		return fmt.Errorf("left open: %s", strings.Join(leaked, "; "))
	}
	return nil
}

// Host returns a host. If there is none of that name, each call on it says so.
func (f *Fabric) Host(name string) *verbs.Host {
	return (*verbs.Host)(backend.NewRef(embedded.Host{Fabric: f.back, Name: name}))
}

// Causes says why packets were dropped and requests failed, oldest first.
func (f *Fabric) Causes() (all []string) {
	f.back.Net.Do(func() {
		for _, e := range f.back.Net.Causes.Entries() {
			all = append(all, e.String())
		}
	})
	return all
}

// Waits says what is waiting now, for what and for how long, the longest wait first.
func (f *Fabric) Waits() (all []string) {
	f.back.Net.Do(func() {
		now := time.Now()
		for _, w := range f.back.Net.Causes.Waits() {
			all = append(all, w.At(now))
		}
	})
	return all
}

// change returns when a change has taken effect.
func (f *Fabric) change(do func() error) error {
	if err := f.back.Do(do); err != nil {
		return err
	}
	return f.back.Settled(context.Background())
}
