// Package cluster builds a running fabric from its description: the adapters, switches and cables,
// each host's kernel clients (the MAD layer, the CM and IPoIB), and a built-in manager for each subnet.
// It also resolves places, injects faults, and changes the cabling.
//
// Start with [Start]. Unless a method says otherwise, it needs the fabric's Loop held.
package cluster

import (
	"context"
	"sync/atomic"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sanitizer"
	"github.com/verbena-ib/verbena/internal/sm/partition"
)

// Options are the choices that a description leaves open.
type Options struct {
	// NoManager leaves the ports in Initializing until a program manages them.
	NoManager bool
	// Seed decides which packets impaired links harm, and the sanitizer's choices.
	Seed uint64
	// Reports, if set, has programs sanitized, and takes what is found.
	Reports *sanitizer.Log
	// Memlock, if set, limits the memory that each process can register.
	Memlock *device.MemoryLimit
	// Tap, if set, sees every packet from the first on.
	Tap *fabric.Tap
	// StackOf, if set, returns a host's IP stack, which then gets IPoIB interfaces.
	StackOf func(*fabric.Network, *device.Host) (ipoib.Stack, error)
	// NewNetdev, which goes with StackOf or Outside, gives Ethernet ports their interfaces.
	NewNetdev NetdevMaker
	// Outside says that those are the machine's own, on a real network.
	Outside bool
}

// Cluster is a running fabric. Using its parts needs Net's Loop held.
type Cluster struct {
	Net               *fabric.Network
	Hosts             []*device.Host // also those that have been removed; see roster.go
	Switches, Routers []*fabric.Node
	MAD               *mad.Layer
	CM                *ibcm.Layer
	SA                *saclient.Layer
	IPoIB             *ipoib.Layer // nil without Options.StackOf

	// These are for the layer that serves programs. They are nil unless the Options ask for them.
	Sanitizer *hca.Sanitizer
	Memlock   *device.MemoryLimit
	// Outside says that the one host is the machine itself, on a real network.
	Outside bool

	// Machines, if set, takes part in the crash of a host.
	Machines Machines
	// OnPlug, if set, is called when an adapter has been added or removed.
	OnPlug func()
	// OnFailures, if set, is called when a host's FailsDataPath may have changed.
	OnFailures func()

	ids        hca.IDAllocator
	slots      [][]slot // by host
	positions  map[*fabric.Port]position
	interfaces map[*fabric.Port][]ipoib.Config // those that the description gives
	rdmaCMs    map[*device.Host]*rdmacm.Host   // made when first wanted

	clients  []device.Client // of every host
	roster   atomic.Pointer[Roster]
	lastGUID ib.GUID // the highest that a node has had, of those that Verbena chooses

	subnets    map[*fabric.Port]*subnet // by end port
	managers   []*manager               // the oldest first
	stopping   []*manager               // those that have been stopped, and may still be in a sweep
	noManager  bool
	partitions partition.Policy // of every subnet

	seed        uint64
	impairments uint64     // counts them, so that each gets random numbers of its own
	failures    []*failure // those that have yet to happen
	hooked      []slot     // the adapters that have hooks for them
}

// position is where an adapter's port is in the fabric's description: the number of its host, and
// its number among all of that host's ports. Both count from 1.
type position struct{ host, port int }

// Start builds a fabric and has the subnet manager bring it up. Ports that the manager cannot
// reach stay in the state that their cable gives them. It takes the Loop itself.
func Start(ctx context.Context, description *topology.Fabric, options Options) (*Cluster, error) {
	c := &Cluster{
		Net:        new(fabric.Network),
		MAD:        new(mad.Layer),
		positions:  map[*fabric.Port]position{},
		interfaces: map[*fabric.Port][]ipoib.Config{},
		rdmaCMs:    map[*device.Host]*rdmacm.Host{},
		noManager:  options.NoManager,
		lastGUID:   topology.BaseGUID,
		seed:       options.Seed,
		Memlock:    options.Memlock,
		Outside:    options.Outside,
		ids:        hca.IDAllocator{Random: options.Outside},
	}
	if options.Reports != nil {
		c.Sanitizer = hca.NewSanitizer(c.Net, options.Reports, options.Seed)
	}
	c.CM = ibcm.New(c.MAD)
	c.SA = saclient.New(c.MAD)
	err := c.changeAndSettle(ctx, func() error {
		if err := c.build(description, options); err != nil {
			return err
		}
		c.degradeFromStart(description.Faults)
		return nil
	})
	if err == nil && description.Faults != nil {
		err = c.changeAndSettle(ctx, func() error { return c.schedule(description.Faults) })
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) changeAndSettle(ctx context.Context, change func() error) (err error) {
	c.Net.Do(func() { err = change() })
	if err != nil {
		return err
	}
	return c.Settled(ctx)
}

// Settled waits until the built-in subnet managers have dealt with every change that they have heard
// of, and IPoIB has joined the groups that it can. It takes the Loop itself.
func (c *Cluster) Settled(ctx context.Context) error {
	if err := c.managersSettled(ctx); err != nil || c.IPoIB == nil {
		return err
	}
	c.Net.Do(c.IPoIB.RetryJoinsNow)
	return c.managersSettled(ctx)
}

// ByAddress returns a host's rdma_cm, which makes connections by IP address.
func (c *Cluster) ByAddress(h *device.Host) *rdmacm.Host {
	if c.rdmaCMs[h] == nil {
		var network rdmacm.Network = loopback{c, h}
		if c.IPoIB != nil {
			network = overNetdevs{overIPoIB{c.IPoIB, h}}
		} else if c.Outside {
			network = overUplinks{h}
		}
		c.rdmaCMs[h] = rdmacm.NewHost(h, c.Net, c.CM, c.SA, network)
	}
	return c.rdmaCMs[h]
}

// Close removes every adapter and stops the timers. It takes the Loop itself.
func (c *Cluster) Close() {
	c.Net.Do(func() {
		c.Net.Close()
		for _, m := range c.managers {
			if m.onSwitch != nil {
				removeAdapters(m.onSwitch)
			}
		}
		for _, h := range c.Hosts {
			removeAdapters(h)
		}
	})
	_ = c.Settled(context.Background()) // it fails only when its context ends
}

func removeAdapters(h *device.Host) {
	for _, d := range h.Devices() {
		d.Remove()
	}
}
